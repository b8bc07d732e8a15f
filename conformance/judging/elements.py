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
    """The inputs that have one value for each element of an output, such as both inputs of Add.

    Each comes with its position in the entry, and is broadcast to the output's shape. So `x[index]`
    is the input of the output element at that index. Inputs whose shapes do not fit are skipped.
    """
    if space.operator.meaning.moves:  # an element then comes from some other index
        return
    shape = case.call.outputs[output].shape
    # `counts` has the number of tensors for each input of the entry.
    has_lists = set(case.counts) != {1}
    if has_lists:
        yield from _lined_up_in_lists(case, space, output)
        return
    # Any valid form will do to show which axes each input runs along.
    form = space.ranks[max(space.ranks)].form
    for i in space.data:  # the inputs that are tensors of values
        x, slot = case.call.inputs[i], form.inputs[i]
        if x is None:
            continue
        # An input such as a bias for each channel names the output's axes that it runs along.
        if isinstance(slot, Data) and slot.along and x.ndim == len(slot.along) <= len(shape):
            x = np.expand_dims(x, tuple(a for a in range(len(shape)) if a not in slot.along))
        if _broadcasts_to(x.shape, shape):
            yield i, np.broadcast_to(x, shape)


def _broadcasts_to(shape: Shape, target: Shape) -> bool:
    sizes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, full) for size, full in sizes)


def _lined_up_in_lists(case: Case, space: Space, output: int) -> Iterator[tuple[int, Array]]:
    """As `lined_up`, for a call whose inputs include lists of tensors.

    Item k of a list of results comes from item k of each list of tensors or of scalars.
    """
    shape = case.call.outputs[output].shape
    _, spec, item = [slot for slot in output_slots(case.call) if slot.spec][output]
    if not (spec and spec.dynamic):
        return
    for i, x in enumerate(grouped(case.call.entry.inputs, case.counts, case.call.inputs)):
        if isinstance(x, list) and item < len(x) and x[item].shape == shape:
            yield i, x[item]
        elif i in space.scalars and np.shape(x) == (max(case.counts),) and item < len(x):
            yield i, np.broadcast_to(x[item], shape)


def mismatch_at(case: Case, output: int, got: Array, right: Expected, flat: int) -> Mismatch:
    """The report's record of the element at a flat index: its value, and what is accepted there."""
    at = tuple(map(int, np.unravel_index(flat, right.shape)))
    exact_text = ulps = None
    if right.has_bounds:
        exact = right.exact_at(np.array([flat]))[0]
        with np.errstate(all="ignore"):
            error = float(abs(got[at].astype(exact.dtype) - exact) / spacing(exact, right.dtype))
        exact_text = str(exact)
        ulps = error if np.isfinite(error) else None
    return Mismatch(
        output=output,
        index=at,
        got=number(got[at]),
        accepted=tuple((number(lo), number(hi)) for lo, hi in right.accepted(flat)),
        exact=exact_text,
        ulps=ulps,
        inputs={
            excerpt.name: number(array[at])
            for excerpt, array in zip(excerpts(case), case.arrays, strict=True)
            if array.shape == right.shape
        },
        name=_name_if_needed(case, output),
    )


def _name_if_needed(case: Case, output: int) -> str:
    """The output's name, or "" if it is the only output and does not overwrite an input."""
    specs = [slot.spec for slot in output_slots(case.call) if slot.spec]
    is_the_only_result = len({spec.name for spec in specs}) == 1
    return "" if is_the_only_result and specs[output].overwrites is None else specs[output].name


def worst_at(case: Case, output: int, got: Array, right: Expected, flat: int) -> Worst:
    """The record of one element, with the shapes and attributes of its case."""
    shapes = tuple(array.shape for array in case.arrays)
    return Worst(mismatch_at(case, output, got, right, flat), shapes, attribute_texts(case))
