"""The main shape that a row stands for. What the row does not fix is drawn at random.

sizes.py defines the factors. A row may fix an axis at 0 or 1 (DEGENERATE), or give it a range of
sizes (a `Span`). The other axes are *free*, and grow until the shape's cost exceeds the row's
TOTAL. For example, rank 2 with a total of 512 and odd sizes may give (17, 31).
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from math import prod

from opcert.specs.dtypes import Shape
from opcert.strategies.factors.rows import Row, any_of
from opcert.strategies.factors.sizes import (
    DEGENERATE,
    GROWING,
    RANK,
    ROUNDING,
    TINY,
    TOTAL,
    CostOfShape,
    Rounding,
    Span,
    size,
)
from opcert.strategies.valid.choices import LOG_SCALE_STEPS, RandInt, with_item

#: A shape is cut only if it costs more than 2^20, and more than 4 times its row's total.
_AFFORDABLE_COST, _AFFORDABLE_OVERSHOOT = 1 << 20, 4
#: Under `Rounding.VARIED`, half of the axes are not rounded.
_VARIED_ROUNDINGS = [None, None, Rounding.ODD, Rounding.ALIGNED]


def shape_of(row: Row, cost: CostOfShape, randint: RandInt) -> Shape:
    """A random main shape for a row that gives a rank, a total, a rounding and degenerate axes."""
    rank = row[RANK]
    sizes: dict[int, int] = dict(row[DEGENERATE])
    for axis in range(rank):
        if axis not in sizes and size(axis) in row:
            sizes[axis] = _size_in(row[size(axis)], row[ROUNDING], randint)
    if row.get(GROWING):  # only those axes grow, so the others get the size 2
        for axis in range(rank):
            if axis not in row[GROWING]:
                sizes.setdefault(axis, 2)

    free = [axis for axis in row.get(GROWING) or range(rank) if axis not in sizes]
    if free and row[TOTAL] == TINY:
        sizes |= _tiny_sizes(row, free, randint)
    elif free:
        sizes |= _grown_sizes(row, sizes, free, cost, randint)
    return tuple(sizes[axis] for axis in range(rank))


def affordable(shape: Shape, cost: CostOfShape, total: int, cut_to: int | None) -> Shape:
    """The shape with its longest axes halved, if its cost far exceeds `total`.

    That happens where the cost grows faster than the number of elements. A shape that is cut no
    longer has the sizes that its row asked for. So it is then cut down to `cut_to`, if that is
    given.
    """
    limit = _AFFORDABLE_COST
    while cost(shape) > max(limit, _AFFORDABLE_OVERSHOOT * total, prod(shape)) and max(shape) > 1:
        shape = halved(shape)
        limit = cut_to or limit
    return shape


def halved(shape: Shape) -> Shape:
    """The shape with its longest axis halved, rounding up."""
    longest = max(shape)
    return with_item(shape, shape.index(longest), (longest + 1) // 2)


def _tiny_sizes(row: Row, free: Sequence[int], randint: RandInt) -> dict[int, int]:
    """Short sizes for the free axes. They differ, so that one axis taken for another shows."""
    rank = row[RANK]
    if rank < 4:
        lengths = [2, 3, 4, 5, 7]
    elif rank == 4:
        lengths = [2, 3, 4, 5]
    else:  # five or more different sizes would not be tiny
        lengths = [4, *[2, 3] * rank][:rank]
    if row[ROUNDING] is Rounding.EQUAL:
        return dict.fromkeys(free, any_of(lengths[:3], randint))
    return {axis: lengths.pop(randint(0, len(lengths) - 1)) for axis in free}


def _grown_sizes(
    row: Row, fixed: Mapping[int, int], free: Sequence[int], cost: CostOfShape, randint: RandInt
) -> dict[int, int]:
    """Random sizes for the free axes, with which the cost just exceeds the row's total."""
    if row[ROUNDING] is Rounding.EQUAL:
        return dict.fromkeys(free, _size_past_total(row, fixed, free, cost))
    sizes = dict(fixed)
    remaining = list(free)
    while remaining:
        even_share = _size_past_total(row, sizes, remaining, cost)
        if len(remaining) > 1:  # the later axes make up for this one
            length = _log_uniform(max(even_share // 4, 2), 2 * even_share, randint)
        else:  # the last axis makes the cost exceed the total by only a little
            length = _log_uniform(even_share, even_share + min(even_share // 8, 64), randint)
        axis = any_of(remaining, randint)
        sizes[axis] = _rounded(length, row[ROUNDING], randint)
        remaining.remove(axis)
    return sizes


def _size_past_total(
    row: Row, fixed: Mapping[int, int], axes: Sequence[int], cost: CostOfShape
) -> int:
    """The least size, from 2 up, with which the cost exceeds the total if all `axes` have it."""
    total: int = row[TOTAL]
    growing = row.get(GROWING)

    def cost_with(length: int) -> int:
        # An empty axis counts as 1, or no size would exceed the total.
        shape = [length if axis in axes else fixed[axis] or 1 for axis in range(row[RANK])]
        return prod([shape[axis] for axis in growing]) if growing else cost(tuple(shape))

    # The cost is usually the product of the sizes. Then a root gives the answer with no search.
    length = int((total / max(cost_with(1), 1)) ** (1 / len(axes))) + 1
    if cost_with(length) <= total:
        length = bisect_right(range(total + 2), total, lo=length, key=cost_with)
    elif cost_with(length - 1) > total:
        length = bisect_right(range(length), total, key=cost_with)
    return max(length, 2)


def _log_uniform(low: int, high: int, randint: RandInt) -> int:
    """A random integer from a closed range, spread evenly on a logarithmic scale."""
    if low == high:
        return low
    fraction = randint(0, LOG_SCALE_STEPS) / LOG_SCALE_STEPS
    return min(int(low * ((high + 1) / low) ** fraction), high)


def _size_in(span: Span, rounding: Rounding, randint: RandInt) -> int:
    """A random size within the span, rounded as far as the span allows."""
    if span.step:
        return span.low + span.step * randint(0, (span.high - span.low) // span.step)
    high = span.high
    if rounding is Rounding.ODD:  # leave room to round up
        high = max(high - 1, span.low)
    return min(_rounded(_log_uniform(span.low, high, randint), rounding, randint), span.high)


def _rounded(length: int, rounding: Rounding, randint: RandInt) -> int:
    """The length, rounded up to an odd number, a whole number of vectors, or a power of two."""
    chosen = any_of(_VARIED_ROUNDINGS, randint) if rounding is Rounding.VARIED else rounding
    match chosen:
        case Rounding.ODD if length > 2:
            return length | 1
        case Rounding.ALIGNED if length > 4:
            vector = 32 if length > 16 else 8
            return length + -length % vector
        case Rounding.POWER | Rounding.ALIGNED:
            return 1 << (length - 1).bit_length()
    return length
