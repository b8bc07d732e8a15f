"""The factors of the main shape. shapes.py turns a row of them into a shape.

A row may fix an axis at 0 or 1, or give it a *class of size*, which is a range such as 17 to 64.
The other axes are *free*: they grow until the shape has the row's TOTAL of elements.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from opcert.specs.dtypes import Shape
from opcert.strategies.factors.rows import Factor, Row

RANK = Factor("rank")
#: The axes of size 0 or 1, as pairs of an axis and its size. Such an axis can hide the fault that
#: another factor would show, so most rows set this factor to ().
DEGENERATE = Factor("degenerate axes")
#: The free axes grow until the case has more elements than this. With the level None, the total is
#: a random one of CHEAP_TOTALS.
TOTAL = Factor("total")
#: A tuple of axes, or None. Only these axes then grow, until their product alone exceeds the total.
GROWING = Factor("growing axes")
#: How the sizes are rounded up. Its levels are those of `Rounding`.
ROUNDING = Factor("rounding")
#: A limit on the cost of a case's bounds. The shape is halved until the part that needs bounds
#: costs no more. In a large case that repeats a small one, that part is the small case.
MOST_BOUNDED = Factor("most bounded")
_SIZE = "size"


class Span(NamedTuple):
    """A class of size: the closed range in which an axis's size lies."""

    low: int
    high: int
    #: With a step, the sizes are `low` and those a whole number of steps past it.
    step: int | None = None


class Rounding(StrEnum):
    VARIED = "varied"  #: each axis has a rounding of its own, or none
    ODD = "odd"  #: so there is a tail
    ALIGNED = "aligned"  #: whole vectors: a multiple of 8, or of 32
    POWER = "power of two"
    EQUAL = "equal"  #: the free axes have one size


#: Rows that set only the rounding.
ODD: Row = {ROUNDING: Rounding.ODD}
ALIGNED: Row = {ROUNDING: Rounding.ALIGNED}
VARIED: Row = {ROUNDING: Rounding.VARIED}
EQUAL: Row = {ROUNDING: Rounding.EQUAL}

#: Kernels change their method at powers of two, so each class begins just past one.
SIZE_CLASSES = [
    Span(2, 4),
    Span(5, 16),
    Span(17, 64),
    Span(65, 256),
    Span(257, 1024),
    Span(1025, 4096),
    Span(4097, 12288),
]
_AROUND_POWERS_OF_TWO = [2**k + step for k in range(2, 16) for step in (-1, 0, 1)]
#: The sizes of heads, layers and vocabularies, for which libraries have special kernels.
_SIZES_IN_MODELS = [6, 12, 24, 48, 80, 96, 100, 192, 384, 768, 1000, 1280, 3072, 11008, 50257]
EXACT_SIZES = _AROUND_POWERS_OF_TWO + _SIZES_IN_MODELS

#: Levels of TOTAL that cost little more than the call itself. With TINY, free axes are at most 7.
TINY, SMALL, MEDIUM, ROOMY = 0, 1 << 6, 1 << 9, 1 << 11
CHEAP_TOTALS = [TINY, SMALL, MEDIUM, ROOMY]
#: Keeps a row from being packed into a large case, where a kernel may take quite another path.
CHEAP: Row = {TOTAL: None}
#: A size at which a grid of blocks ends, a 16-bit index wraps, and libraries begin to use threads.
LIMIT = 1 << 16
#: A tensor with more elements fits no on-chip buffer.
LARGE = 1 << 20

#: Gives the number of elements that a main shape stands for, in memory or in time.
CostOfShape = Callable[[Shape], int]


@cache
def size(axis: int) -> Factor:
    """The factor whose level is the `Span` of one axis."""
    return Factor(_SIZE, axis)


def is_size(factor: Factor) -> bool:
    return factor.name == _SIZE


def only(length: int) -> Span:
    """The class that has just this one size."""
    return Span(length, length)


def size_classes(low: int, high: int = SIZE_CLASSES[-1].high) -> list[Span]:
    """The classes of size that lie within a closed range."""
    return [span for span in SIZE_CLASSES if low <= span.low and span.high <= high]


def exactly(shape: Shape) -> Row:
    """The row of a case that has this main shape."""
    spans = {size(axis): only(length) for axis, length in enumerate(shape)}
    return {RANK: len(shape), **spans, TOTAL: None, ROUNDING: Rounding.VARIED}


def each_axis(rank: int, spans: Sequence[Span]) -> list[Row]:
    """Rows that put each axis in turn in each of these classes, the last span first."""
    return [
        {size(axis): span, TOTAL: None, GROWING: None}
        for span in reversed(spans)
        for axis in range(rank)
    ]


def degenerate(axes: Iterable[int], length: int) -> Row:
    """The row in which these axes have this length, which is 0 or 1."""
    return {DEGENERATE: tuple((axis, length) for axis in axes)}


def each_unit_axis(rank: int) -> list[Row]:
    """Rows in which each axis in turn has size 1. There are none below rank 2."""
    if rank < 2:
        return []
    return [degenerate([axis], length=1) for axis in range(rank)]


def highest_cost(row: Row, cost: CostOfShape) -> int:
    """The cost of the largest shape in the row's classes of size, if its free axes have size 2."""
    return cost(tuple(row.get(size(axis), only(2)).high for axis in range(row[RANK])))
