"""StridedSlice, which is Python's indexing with slices, spelt as three lists and five masks."""

from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Index, Shapes
from opcert.reference.declaration import moving
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import Array, Shape

_MASKS = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"
#: Each pair is the step on the outer axes, and that on the last one.
_STEPS = [(2, 1), (1, 1), (1, 2), (2, 2), (3, 5), (33, 17), (1, 1 << 16)]
#: An index past the end of every axis.
_FAR = (1 << 31) - 1


def _range(n: int, first: int, last: int, step: int, spelling: str) -> slice:
    """From `first` to `last` inclusive, or from `last` back to `first` if the step is negative."""

    def spelt(at: int, outermost: bool, far: int) -> int | None:
        """How an end of the slice is written. `outermost`: it is also an end of the axis."""
        if outermost and spelling in ("masked", "past the ends"):
            return None if spelling == "masked" else far
        return at - n if at < 0 or (spelling == "from the end" and at < n) else at

    if step > 0:
        return slice(spelt(first, first == 0, -_FAR), spelt(last + 1, last == n - 1, _FAR), step)
    return slice(spelt(last, last == n - 1, _FAR), spelt(first - 1, first == 0, -_FAR), step)


def _strided_slices(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. This draws a Python index, as in x[1:5, ..., 2], and encodes it."""
    axes = range(len(shape))
    directions = draw.per_axis("whole, forward or backward", [(0, 2)] * len(shape))
    heads = draw.per_axis("cut from the start", [(0, n // 2) for n in shape])
    tails = draw.per_axis("cut from the end", [(0, max(n - 1, 0) // 2) for n in shape])
    outer_step, last_step = draw.pick("steps", _STEPS)
    spelling = draw.pick("spelling", ["plain", "from the end", "masked", "past the ends"])
    most = axes if draw.degenerate else axes[1:]
    # These get a single index in place of a slice: none, the first, the last, every other, or most.
    dropped = draw.pick(
        "dropped axes", [(), (), (), axes[:-1][:1], axes[1:][-1:], axes[1::2], most]
    )
    # With its ends swapped, a slice is mostly empty.
    swapped = draw.degenerate and draw.pick("ends change places", [*[False] * 7, True])
    items: list[Any] = []
    for axis, (n, direction) in enumerate(zip(shape, directions, strict=True)):
        first, last = heads[axis], n - 1 - tails[axis]
        step = last_step if axis == axes[-1] else outer_step
        if axis in dropped and n:
            items.append(first - n if spelling == "from the end" else first)
        elif direction:
            ends = (last, first) if swapped else (first, last)
            items.append(_range(n, *ends, step if direction == 1 else -step, spelling))
        else:
            items.append(_range(n, 0, n - 1, 1, spelling))
    whole = [not directions[axis] and isinstance(items[axis], slice) for axis in axes]
    items = _abridged(items, whole, draw.pick("whole axes", ["listed", "ellipsis", "left out"]))
    places = [(), (), (0,), (len(items),), (len(items) // 2,), (len(items), 0)]
    for at in draw.pick("new axes", places)[: MAX_RANK - max(len(shape), len(items))]:
        items.insert(at, None)
    return _encoded(shape, items)


def _abridged(items: list[Any], whole: list[bool], how: str) -> list[Any]:
    """With an ellipsis for the first run of whole axes, or without the last run."""
    if how == "left out":
        needed = max((at + 1 for at, is_whole in enumerate(whole) if not is_whole), default=1)
        return items[:needed]
    start = [*whole, True].index(True)
    if how == "listed" or start == MAX_RANK:
        return items
    stop = [*whole, False].index(False, start)
    return [*items[:start], ..., *items[stop:]]


def _encoded(shape: Shape, items: list[Any]) -> Form:
    """The items of an index as begin, end, strides and the masks.

    A begin or an end that a mask overrides is 1, so that a kernel that reads it goes wrong.
    """
    rows = []
    masks = dict.fromkeys(_MASKS, 0)
    for at, item in enumerate(items):
        bit = 1 << at
        if isinstance(item, slice):
            masks["begin_mask"] |= bit if item.start is None else 0
            masks["end_mask"] |= bit if item.stop is None else 0
            rows.append([1 if n is None else n for n in (item.start, item.stop, item.step)])
        elif isinstance(item, int):
            masks["shrink_axis_mask"] |= bit
            rows.append([item, item + 1, 1])
        else:
            masks["ellipsis_mask" if item is ... else "new_axis_mask"] |= bit
            rows.append([1, 1, 1])
    begin, end, strides = (Index(list(column)) for column in zip(*rows, strict=True))
    return Form([Data(shape), begin, end, strides], attrs=masks)


@moving(
    "StridedSlice",
    shapes=Shapes(_strided_slices, ranks=ANY_RANK),
    attrs=dict.fromkeys(_MASKS, Attr(0)),
)
def strided_slice(x: Array, begin: Array, end: Array, strides: Array, **masks: int) -> Array:
    """x[begin[0]:end[0]:strides[0], ...] as in Python. Bit-exact. Bit i of a mask leaves out item
    i's begin or end, or makes that item an ellipsis, a new axis, or the single index begin[i].
    """

    def item(i: int) -> Any:
        if masks["ellipsis_mask"] >> i & 1:
            return ...
        if masks["new_axis_mask"] >> i & 1:
            return np.newaxis
        if masks["shrink_axis_mask"] >> i & 1:
            return begin[i]
        start = None if masks["begin_mask"] >> i & 1 else begin[i]
        stop = None if masks["end_mask"] >> i & 1 else end[i]
        return slice(start, stop, strides[i])

    return np.array(x[tuple(map(item, range(len(begin))))], order="C")
