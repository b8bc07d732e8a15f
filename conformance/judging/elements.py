"""Single elements of an output: the inputs that they come from, and their records in a report."""

from collections.abc import Iterator

import numpy as np

from opcert.reference.acceptance.expected import Expected
from opcert.reference.domain.forms import Data
from opcert.reports.records import Mismatch, Worst
from opcert.reports.text.numbers import attribute_texts, excerpts, number
from opcert.specs.call import Case, grouped, output_slots
from opcert.specs.dtypes import Array, Shape, spacing
from opcert.strategies.valid.space import Space


def lined_up(case: Case, space: Space, output: int) -> Iterator[tuple[int, Array]]:
    """The inputs that have one value for each element of an output, by position, in its shape."""
    if space.operator.meaning.moves:
        return
    shape = case.call.outputs[output].shape
    if set(case.counts) != {1}:
        yield from _of_a_list(case, space, output, shape)
        return
    form = space.ranks[max(space.ranks)].form
    for i in space.data:
        x, slot = case.call.inputs[i], form.inputs[i]
        if x is None:
            continue
        if isinstance(slot, Data) and slot.along and x.ndim == len(slot.along) <= len(shape):
            x = np.expand_dims(x, tuple(a for a in range(len(shape)) if a not in slot.along))
        sizes = zip(x.shape[::-1], shape[::-1], strict=False)
        if x.ndim <= len(shape) and all(own in (1, size) for own, size in sizes):
            yield i, np.broadcast_to(x, shape)


def _of_a_list(case: Case, space: Space, output: int, shape: Shape) -> Iterator[tuple[int, Array]]:
    """Each tensor of a list of results comes from the tensors and scalars in the same place."""
    _, spec, item = [slot for slot in output_slots(case.call) if slot.spec][output]
    inputs = grouped(case.call.entry.inputs, case.counts, case.call.inputs)
    for i, x in enumerate(inputs if spec and spec.dynamic else []):
        if isinstance(x, list) and item < len(x) and x[item].shape == shape:
            yield i, x[item]
        elif i in space.scalars and np.shape(x) == (max(case.counts),) and item < len(x):
            yield i, np.broadcast_to(x[item], shape)


def mismatch_at(case: Case, output: int, got: Array, right: Expected, flat: int) -> Mismatch:
    at = tuple(map(int, np.unravel_index(flat, right.shape)))
    accepted = tuple((number(lo), number(hi)) for lo, hi in right.accepted(flat))
    inputs = {
        excerpt.name: number(array[at])
        for excerpt, array in zip(excerpts(case), case.arrays, strict=True)
        if array.shape == right.shape
    }
    specs = [slot.spec for slot in output_slots(case.call) if slot.spec]
    is_plain = len({spec.name for spec in specs}) == 1 and specs[output].overwrites is None
    name = "" if is_plain else specs[output].name
    if not right.has_bounds:
        return Mismatch(output, at, number(got[at]), accepted, inputs=inputs, name=name)
    exact = right.exact_at(np.array([flat]))[0]
    with np.errstate(all="ignore"):
        ulps = float(abs(got[at].astype(exact.dtype) - exact) / spacing(exact, right.dtype))
    finite = ulps if np.isfinite(ulps) else None
    return Mismatch(output, at, number(got[at]), accepted, str(exact), finite, inputs, name)


def worst_at(case: Case, output: int, got: Array, right: Expected, flat: int) -> Worst:
    shapes = tuple(array.shape for array in case.arrays)
    return Worst(mismatch_at(case, output, got, right, flat), shapes, attribute_texts(case))
