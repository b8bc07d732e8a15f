"""Choosing among `Real`s, accepting several of them, and joining them. None adds any error.

A `Real` accepts a list of intervals for each element, and a result may lie in any of them. An
*open* element is not judged. subsets.py explains `bounds(select)`.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import (
    Real,
    lifted,
    open_in,
    rearranged,
)
from opcert.reference.arithmetic.subsets import Block, Interval, Subset
from opcert.specs.dtypes import Array, Shape


def where(mask: Any, chosen: Any, other: Any) -> Real:
    """`chosen` where the mask is set, and `other` elsewhere. One of the two must be a Real."""
    a, b = lifted(chosen, other)
    if not np.any(mask) and b.shape == np.broadcast_shapes(np.shape(mask), a.shape, b.shape):
        return b

    def bounds(select: Subset) -> list[Interval]:
        picked = select(mask)
        # An element is open only if the side that is picked for it is. `apart` returns each side's
        # open elements, and does not yet mark them in `select`.
        left, left_open = select.apart(a.intervals)
        right, right_open = select.apart(b.intervals)
        select.leave_open(np.where(picked, left_open, right_open))
        # Each side may have several intervals. Taking all pairs keeps every one of them.
        pairs = [(x, y) for x in left for y in right]
        return [(np.where(picked, x[0], y[0]), np.where(picked, x[1], y[1])) for x, y in pairs]

    open = None
    if a.open is not None or b.open is not None:
        open = np.where(mask, a.open_mask, b.open_mask)
    is_exact = a.is_exact and b.is_exact
    return Real(np.where(mask, a.value, b.value), a.precision, None if is_exact else bounds, open)


def either(first: Real, *others: Any) -> Real:
    """Accept whatever any argument accepts, but nothing between. The first is the exact result."""
    forms = lifted(first, *others)

    def bounds(select: Subset) -> list[Interval]:
        return [interval for form in forms for interval in form.intervals(select)]

    return Real(first.value, first.precision, bounds, open_in(*forms))


def also(y: Real, mask: Any, other: Any) -> Real:
    """Accept y everywhere, and `other` too where the mask is set."""
    return either(y, where(mask, other, y)) if np.any(mask) else y


def or_nonfinite(y: Real, mask: Any) -> Real:
    """Accept y everywhere, and NaN or either infinity too where the mask is set."""
    if not np.any(mask):
        return y

    def bounds(select: Subset) -> list[Interval]:
        return with_nonfinite(y.intervals(select), select(mask))

    return y.with_bounds(bounds)


def with_nonfinite(intervals: Sequence[Interval], mask: Array) -> list[Interval]:
    """As `or_nonfinite`, on the intervals of some elements."""
    accepted = list(intervals)
    if mask.any():
        # Where the mask is not set, each new interval is a copy of the first, so it adds nothing.
        lo, hi = intervals[0]
        for special in (np.nan, np.inf, -np.inf):
            accepted.append((np.where(mask, special, lo), np.where(mask, special, hi)))
    return accepted


def undefined(like: Real, shape: Shape) -> Real:
    """An output to which an operator's definition gives no values. Only its shape is judged."""
    return like.lift(np.zeros(shape)).open_where(True)


def concatenate(parts: Sequence[Any], axis: int) -> Any:
    """As NumPy's, for `Real`s too."""
    if not any(isinstance(part, Real) for part in parts):
        return np.concatenate(parts, axis)
    reals = lifted(*parts)
    whole = rearranged(lambda *arrays: np.concatenate(arrays, axis), *reals)
    if whole.is_exact:
        return whole

    def bounds(select: Subset) -> Sequence[Interval]:
        # `whole.intervals` bounds every element of every part. That is needed for a whole block, or
        # if the result is being broadcast into a larger one.
        if isinstance(select, Block) or select.shape != whole.shape or not select.flat.size:
            return whole.intervals(select)
        # Otherwise bound only the selected elements. They are those where the kernel is inexact,
        # which in 16 bits are few.
        return _gathered_from(reals, axis, select)

    return whole.with_bounds(bounds)


def _gathered_from(parts: Sequence[Real], axis: int, select: Subset) -> list[Interval]:
    """The intervals of some elements of a concatenation, each from the part that holds it."""
    index = list(np.unravel_index(select.flat, select.shape))
    along = index[axis]
    open = np.zeros(select.gathered, bool)
    found = []  # for each part: a mask of the selected elements in it, and their intervals
    start = 0
    for part in parts:
        in_part = (along >= start) & (along < start + part.shape[axis])
        if in_part.any():
            index[axis] = along - start
            flat = np.ravel_multi_index([positions[in_part] for positions in index], part.shape)
            inner = Subset(part.shape, flat)
            found.append((in_part, part.intervals(inner)))
            open[in_part] = inner.open
        start += part.shape[axis]
    select.leave_open(open)
    # A part that has fewer intervals than another repeats them.
    count = max(len(intervals) for _, intervals in found)
    lows, highs = np.empty((2, count, *select.gathered), parts[0].precision.exact)
    for in_part, intervals in found:
        for k, (lo, hi) in zip(range(count), cycle(intervals)):
            lows[k, in_part], highs[k, in_part] = lo, hi
    return list(zip(lows, highs, strict=True))
