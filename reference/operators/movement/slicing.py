"""StridedSlice, which is Python's indexing with slices, spelt as three lists and five masks.

Item i of the index is begin[i]:end[i]:strides[i], unless bit i of a mask says otherwise. So
x[2:, ..., 3] has bit 0 set in end_mask, bit 1 in ellipsis_mask and bit 2 in shrink_axis_mask. A
case is drawn as a Python index, and then encoded.
"""

from collections.abc import Sequence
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
#: How an axis is sliced.
_WHOLE, _FORWARD, _BACKWARD = 0, 1, 2


def _range(n: int, first: int, last: int, step: int, spelling: str) -> slice:
    """A slice of an axis of length n, over the positions `first` to `last` inclusive.

    With a negative step it runs from `last` back to `first`. `spelling` says how its ends are
    written. For all of an axis of 5, "plain" gives 0:5, "from the end" gives -5:5, "masked" gives
    None:None, and "past the ends" gives -_FAR:_FAR.
    """

    def spelt(at: int, outermost: bool, far: int) -> int | None:
        """The number to write for the position `at`, or None if a mask is to stand for it.

        `outermost` says that the slice reaches this end of the axis. `far` is far beyond that end.
        """
        if outermost and spelling == "masked":
            return None
        if outermost and spelling == "past the ends":
            return far
        if at < 0:  # the stop before element 0 cannot be written as -1, which is the last element
            return at - n
        return at - n if spelling == "from the end" and at < n else at

    if step > 0:
        return slice(spelt(first, first == 0, -_FAR), spelt(last + 1, last == n - 1, _FAR), step)
    return slice(spelt(last, last == n - 1, _FAR), spelt(first - 1, first == 0, -_FAR), step)


def _strided_slices(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. This draws a Python index, as in x[1:5, ..., 2], and encodes it."""
    axes = range(len(shape))
    directions = draw.per_axis("whole, forward or backward", [(_WHOLE, _BACKWARD)] * len(shape))
    heads = draw.per_axis("cut from the start", [(0, n // 2) for n in shape])
    tails = draw.per_axis("cut from the end", [(0, max(n - 1, 0) // 2) for n in shape])
    outer_step, last_step = draw.pick("steps", _STEPS)
    spelling = draw.pick("spelling", ["plain", "from the end", "masked", "past the ends"])
    dropped = _dropped_axes(axes, draw)
    # In one case of eight the ends of the slices change places, which mostly makes them empty.
    swapped = draw.degenerate and draw.pick("ends change places", [*[False] * 7, True])

    items: list[Any] = []
    for axis, (n, direction) in enumerate(zip(shape, directions, strict=True)):
        first, last = heads[axis], n - 1 - tails[axis]
        step = last_step if axis == axes[-1] else outer_step
        if axis in dropped and n:
            items.append(first - n if spelling == "from the end" else first)
        elif direction == _WHOLE:
            items.append(_range(n, 0, n - 1, 1, spelling))
        else:
            if swapped:
                first, last = last, first
            items.append(_range(n, first, last, step if direction == _FORWARD else -step, spelling))

    whole = [directions[axis] == _WHOLE and isinstance(items[axis], slice) for axis in axes]
    items = _abridged(items, whole, draw.pick("whole axes", ["listed", "ellipsis", "left out"]))
    return _encoded(shape, _with_new_axes(items, len(shape), draw))


def _dropped_axes(axes: range, draw: Draw) -> Sequence[int]:
    """The axes that get a single index in place of a slice. In three cases of seven, none does."""
    # Only a backend that takes degenerate shapes is asked for a result with no axes.
    first = axes[:1] if len(axes) > 1 else ()
    last = axes[-1:] if len(axes) > 1 else ()
    most = axes if draw.degenerate else axes[1:]
    every_other = axes[1::2]
    return draw.pick("dropped axes", [(), (), (), first, last, every_other, most])


def _abridged(items: list[Any], whole: list[bool], how: str) -> list[Any]:
    """The index, written more briefly. `whole` says which items take their whole axis.

    `how` is "listed" for no change, "ellipsis" to put ... in place of the first run of whole axes,
    or "left out" to drop the whole axes at the end.
    """
    if how == "left out":
        needed = max((at + 1 for at, is_whole in enumerate(whole) if not is_whole), default=1)
        return items[:needed]
    # If no axis is whole, the ellipsis goes last and stands for no axis.
    start = whole.index(True) if any(whole) else len(whole)
    if how == "listed" or start == MAX_RANK:
        return items
    stop = start
    while stop < len(whole) and whole[stop]:
        stop += 1
    return [*items[:start], ..., *items[stop:]]


def _with_new_axes(items: list[Any], rank: int, draw: Draw) -> list[Any]:
    """The index, perhaps with a new axis (None) at the start, the end, the middle or both ends.

    Only as many are added as keep the result and the index within MAX_RANK.
    """
    end = len(items)
    places = draw.pick("new axes", [(), (), (0,), (end,), (end // 2,), (end, 0)])
    room = MAX_RANK - max(rank, end)
    items = list(items)
    for at in places[:room]:
        items.insert(at, None)
    return items


def _encoded(shape: Shape, items: list[Any]) -> Form:
    """The items of an index as begin, end, strides and the masks.

    A begin or an end that a mask overrides is 1, so that a kernel that reads it goes wrong.
    """
    rows = []
    masks = dict.fromkeys(_MASKS, 0)
    for at, item in enumerate(items):
        bit = 1 << at
        if isinstance(item, slice):
            if item.start is None:
                masks["begin_mask"] |= bit
            if item.stop is None:
                masks["end_mask"] |= bit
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
        is_set = {name: bool(mask & (1 << i)) for name, mask in masks.items()}
        if is_set["ellipsis_mask"]:
            return ...
        if is_set["new_axis_mask"]:
            return np.newaxis
        if is_set["shrink_axis_mask"]:
            return begin[i]
        start = None if is_set["begin_mask"] else begin[i]
        stop = None if is_set["end_mask"] else end[i]
        return slice(start, stop, strides[i])

    index = tuple(item(i) for i in range(len(begin)))
    return np.array(x[index], order="C")
