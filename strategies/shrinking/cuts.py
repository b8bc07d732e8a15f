"""A smaller case from a given one, without running either."""

import math
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import Array, Shape
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.recipe import Strides
from opcert.strategies.shrinking.cutter import Cutter
from opcert.strategies.valid.space import Space


def cut_to_element(
    space: Space, accuracy: Accuracy, case: GeneratedCase, at: Shape, right: Array
) -> GeneratedCase | None:
    """A contiguous case of only the output element at this index, whose right value is `right`.

    None if there is no such case, as when the element is a sum.
    """
    if len(at) != len(case.recipe.shape):
        return None
    cutter = Cutter(space, accuracy, case, at, lambda _: at, math.inf)
    cutter.cut({axis: slice(i, i + 1) for axis, i in enumerate(at)})
    data = cutter.best.data
    if space.operator.meaning.moves:  # the element may have come from anywhere
        data = {p: np.full_like(x, right) if x.dtype == right.dtype else x for p, x in data.items()}
    cutter.attempt(arrays=data, strides=(Strides.CONTIGUOUS,) * len(case.recipe.strides))
    alone = cutter.best
    return alone if alone.expected[0].values.tobytes() == right.tobytes() else None


def contiguous(case: GeneratedCase) -> GeneratedCase:
    """The same values, with no input a view."""
    return replace(case, layouts=(None,) * len(case.layouts))


def cut_to_positions(
    space: Space, accuracy: Accuracy, case: GeneratedCase, kept: Sequence[Array], flatten: bool
) -> GeneratedCase:
    """Only these positions along each axis of the main shape, if the entry admits that.

    With `flatten`, a case of one element loses its axes too.
    """
    cutter = Cutter(space, accuracy, case, (), lambda _: (), math.inf)
    arrays = {}
    for place, array, along in cutter.tensors():
        for own, axis in enumerate(along):
            if axis >= 0 and array.shape[own] == case.recipe.shape[axis] > kept[axis].size:
                arrays[place] = array = array.take(kept[axis], own)
    cutter.attempt(tuple(positions.size for positions in kept), arrays=arrays)
    if flatten and prod(cutter.shape) == 1:
        cutter.drop_axes()
    return cutter.best
