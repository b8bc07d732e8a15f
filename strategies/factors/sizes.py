"""The factors of the main shape, and the shape that a row of them stands for."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from enum import StrEnum
from math import prod
from typing import NamedTuple

from opcert.specs.dtypes import Shape
from opcert.strategies.factors.rows import Factor, Row, any_of
from opcert.strategies.valid.choices import RandInt

RANK = Factor("rank")
#: The axes of size 0 or 1, as pairs of an axis and its size. They hide other factors, so they
#: have a factor of their own, which most rows set to ().
DEGENERATE = Factor("degenerate axes")
#: The free axes grow until the case has more elements than this. None is any cheap total.
TOTAL = Factor("total")
#: Unless it is None, only these axes grow, and it is their product that passes the total.
GROWING = Factor("growing axes")
ROUNDING = Factor("rounding")


class Span(NamedTuple):
    """A class of size. Each ends at a power of two, where kernels change their method."""

    low: int
    high: int


class Rounding(StrEnum):
    VARIED = "varied"  #: each axis has a rounding of its own, or none
    ODD = "odd"  #: so there is a tail
    ALIGNED = "aligned"  #: whole vectors: a multiple of 8, or of 32
    POWER = "power of two"
    EQUAL = "equal"  #: the free axes have one size


SPANS = [Span(2, 4), *(Span(4**k + 1, 4 ** (k + 1)) for k in range(1, 6)), Span(4097, 12288)]
#: Each 2^k with its neighbours, and then the sizes of heads, layers and vocabularies.
EXACT_SIZES = [2**k + step for k in range(2, 16) for step in (-1, 0, 1)]
EXACT_SIZES += [6, 12, 24, 48, 80, 96, 100, 192, 384, 768, 1000, 1280, 3072, 11008, 50257]
#: Totals up to the last of these cost little more than a tiny case does.
CHEAP_TOTALS = [0, 1 << 6, 1 << 9, 1 << 11]

#: Two axes with classes of their own share a case only if it has no more elements than this.
MOST_SHARED = 1 << 15
_MOST_COST = 1 << 20
_STEPS = 4095

#: The number of elements that a main shape stands for.
Cost = Callable[[Shape], int]


def size(axis: int) -> Factor:
    return Factor("size", axis)


def exactly(shape: Shape) -> Row:
    spans = {size(axis): Span(n, n) for axis, n in enumerate(shape)}
    return {RANK: len(shape), **spans, TOTAL: None, ROUNDING: Rounding.VARIED}


def unit_axes(rank: int) -> list[Row]:
    """Each axis in turn has size 1, beside at least one that does not."""
    return [{DEGENERATE: ((axis, 1),)} for axis in range(rank) if rank > 1]


def most_cost(row: Row, cost: Cost) -> int:
    """That of the largest shape with the row's classes, if its free axes are short."""
    return cost(tuple(row.get(size(axis), Span(2, 2)).high for axis in range(row[RANK])))


def shape_of(row: Row, cost: Cost, randint: RandInt) -> Shape:
    rank, rounding, total = row[RANK], row[ROUNDING], row[TOTAL]
    sizes, growing = dict(row[DEGENERATE]), row.get(GROWING)
    for axis in range(rank):
        if axis not in sizes and (span := row.get(size(axis))):
            sizes[axis] = _in_span(span, rounding, randint)
    free = [axis for axis in growing or range(rank) if axis not in sizes]
    if growing:
        sizes = dict.fromkeys(set(range(rank)) - set(free), 2) | sizes

    def enough(axes: Sequence[int]) -> int:
        """The least size that passes the total, if all these axes have it."""

        def spent(trial: int) -> int:
            shape = tuple(trial if axis in axes else sizes.get(axis) or 1 for axis in range(rank))
            return prod(shape[axis] for axis in growing) if growing else cost(shape)

        # A product is the usual cost, and needs no search.
        guess = int((total / max(spent(1), 1)) ** (1 / len(axes))) + 1
        if not spent(guess - 1) <= total < spent(guess):
            guess = bisect_right(range(total + 2), total, key=spent)
        return max(guess, 2)

    short = [2, 3, 4, 5, 7][: 4 + (rank < 4)] if rank <= 4 else [4, *[2, 3] * rank][:rank]
    if free and rounding is Rounding.EQUAL:
        sizes |= dict.fromkeys(free, enough(free) if total else any_of(short[:3], randint))
        free = []
    while free:
        if total:
            even = enough(free)
            reach = (even, even + min(even // 8, 64)) if len(free) == 1 else (even // 4, 2 * even)
            spread = _within(max(reach[0], 2), reach[1], randint)
            axis, length = any_of(free, randint), _rounded(spread, rounding, randint)
        else:  # no two alike, so that one axis taken for another shows
            axis, length = free[0], short.pop(randint(0, len(short) - 1))
        sizes[axis] = length
        free.remove(axis)
    return tuple(sizes[axis] for axis in range(rank))


def affordable(shape: Shape, cost: Cost, total: int, cut_to: int | None) -> Shape:
    """With its longest axes halved, if its cost grows so fast that it is far past the total."""
    sizes, most = list(shape), _MOST_COST
    while cost(tuple(sizes)) > max(most, 4 * total, prod(sizes)) and max(sizes) > 1:
        most = cut_to or most
        sizes[sizes.index(max(sizes))] = (max(sizes) + 1) // 2
    return tuple(sizes)


def _within(low: int, high: int, randint: RandInt) -> int:
    """Even on a logarithmic scale."""
    if low == high:
        return low
    return min(int(low * ((high + 1) / low) ** (randint(0, _STEPS) / _STEPS)), high)


def _in_span(span: Span, rounding: Rounding, randint: RandInt) -> int:
    # An odd size is rounded up to, so the last size of the span is not drawn for it.
    high = max(span.high - (rounding is Rounding.ODD), span.low)
    return min(_rounded(_within(span.low, high, randint), rounding, randint), span.high)


def _rounded(length: int, rounding: Rounding, randint: RandInt) -> int:
    if rounding is Rounding.VARIED:
        rounding = any_of([rounding, rounding, Rounding.ODD, Rounding.ALIGNED], randint)
    match rounding:
        case Rounding.ODD:
            return length | (length > 2)
        case Rounding.ALIGNED if length > 4:
            return length + -length % (32 if length > 16 else 8)
        case Rounding.POWER | Rounding.ALIGNED:
            return 1 << (length - 1).bit_length()
    return length
