"""A smaller case from a given one, without running either.

These functions reuse the `Cutter` of shrinking, which knows how to cut all inputs consistently.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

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
    """A contiguous case that computes only the output element at the index `at`.

    `right` is that element's expected value, and the small case must have the same. Gives None if
    there is no such case, as when the element is a sum.
    """
    if len(at) != len(case.recipe.shape):
        return None
    cutter = _adopting_every_change(space, accuracy, case)
    cutter.cut_to_index(at)
    data = cutter.best.data
    if space.operator.meaning.moves:  # its source index is unknown, so the input gets its value
        data = {
            place: np.full_like(x, right) for place, x in data.items() if x.dtype == right.dtype
        }
    cutter.attempt(arrays=data, strides=(Strides.CONTIGUOUS,) * len(case.recipe.strides))
    alone = cutter.best
    return alone if alone.expected[0].values.tobytes() == right.tobytes() else None


def contiguous(case: GeneratedCase) -> GeneratedCase:
    """The same case, with no input a view."""
    return replace(case, layouts=(None,) * len(case.layouts))


def cut_to_positions(
    space: Space, accuracy: Accuracy, case: GeneratedCase, kept: Sequence[Array], flatten: bool
) -> GeneratedCase:
    """The case with only the indices `kept[a]` along each main axis a, if that is valid.

    With `flatten`, a case of one element loses its axes too.
    """
    cutter = _adopting_every_change(space, accuracy, case)
    arrays = {}
    for place, array, main_axes in cutter.tensors():
        for axis, main_axis in enumerate(main_axes):
            lines_up = main_axis >= 0 and array.shape[axis] == case.recipe.shape[main_axis]
            if lines_up and kept[main_axis].size < array.shape[axis]:
                array = array.take(kept[main_axis], axis)
                arrays[place] = array
    cutter.attempt(tuple(positions.size for positions in kept), arrays=arrays)
    if flatten and prod(cutter.shape) == 1:
        cutter.drop_axes()
    return cutter.best


def _adopting_every_change(space: Space, accuracy: Accuracy, case: GeneratedCase) -> Cutter:
    """A cutter that runs no kernel, and keeps every valid change.

    Its `fails` always gives (), which means "fails, at no particular index". None would be a pass.
    """
    return Cutter(space, accuracy, case, wrong_index=(), fails=lambda _: (), deadline=inf)
