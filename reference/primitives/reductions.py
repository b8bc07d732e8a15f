"""Reductions of values that may carry error. Each keeps the axes that it reduces, with size 1.

A *row* is the elements that go into one result. Each function computes the exact result at once.
Its inner `settle` computes the bounds later, from the interval (lo, hi) of every element. u is the
largest relative error of one rounding. sums.py has tighter bounds for terms that carry no error.
In this file, a `size` is a magnitude: |term| for one term, and Σ|term| for a row.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import log, prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.sums import common_quantum, summed
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array

Axes = int | Sequence[int]

#: `folded` loops over the columns if the rows are at most `_SHORT_ROW` long, and the tensor has
#: more than `_MANY_ELEMENTS` elements.
_SHORT_ROW = 8
_MANY_ELEMENTS = 1 << 10


def axes_in(axis: Axes) -> tuple[int, ...]:
    return (int(axis),) if isinstance(axis, int | np.integer) else tuple(axis)


def folded(ufunc: np.ufunc, terms: Array, axes: tuple[int, ...], start: float) -> Array:
    """`ufunc.reduce` of a plain array along the axes, from the initial value `start`."""
    is_last = axes in ((-1,), (terms.ndim - 1,))
    is_count = terms.dtype == bool and ufunc is np.add
    if is_last and terms.size > _MANY_ELEMENTS and terms.shape[-1] <= _SHORT_ROW and not is_count:
        # NumPy starts a loop for each row, which takes far longer than a short row does.
        columns = (terms[..., k : k + 1] for k in range(terms.shape[-1]))
        return np.asarray(reduce(ufunc, columns, start))
    return np.asarray(ufunc.reduce(terms, axes, keepdims=True, initial=start))


def any_in_rows(mask: Array, axes: tuple[int, ...]) -> Array:
    """Marks the rows that have a marked element. Most masks have none, which is quick to see."""
    if not np.count_nonzero(mask):
        reduced = {axis % mask.ndim for axis in axes}
        return np.zeros([1 if k in reduced else size for k, size in enumerate(mask.shape)], bool)
    return folded(np.logical_or, mask, axes, False)


class _Rows:
    """Reduces arrays of x's shape along the given axes. `open` marks rows with an open element."""

    def __init__(self, x: Real, axis: Axes) -> None:
        self.axes = axes_in(axis)
        self.length = prod(x.shape[axis] for axis in self.axes)
        self.open = None if x.open is None else self.any(x.open_mask)

    def fold(self, ufunc: np.ufunc, terms: Array, start: float) -> Array:
        return folded(ufunc, terms, self.axes, start)

    def sum(self, terms: Array) -> Array:
        return self.fold(np.add, terms, 0)

    def mean(self, terms: Array) -> Array:
        return self.sum(terms) / np.float64(self.length)

    def any(self, mask: Array) -> Array:
        return any_in_rows(mask, self.axes)


class _Segments:
    """As `_Rows`, for a scatter: element k of the last axis goes into result `places[k]`.

    There are `count` results. A place of -1 drops the element.
    """

    def __init__(self, x: Real, places: Array, count: int) -> None:
        # An extra result at index 0 collects the dropped elements, and `sum` cuts it off.
        self._shape = (*x.shape[:-1], count + 1)
        self._terms = x.shape
        starts = np.arange(prod(x.shape[:-1])).reshape(*x.shape[:-1], 1) * (count + 1)
        self._places = (starts + places + 1).ravel()
        self.length = self.sum(np.ones(()))
        self.open = None if x.open is None else self.any(x.open)

    def sum(self, terms: Array) -> Array:
        sums = np.zeros(prod(self._shape), terms.dtype)
        np.add.at(sums, self._places, np.broadcast_to(terms, self._terms).ravel())
        return sums.reshape(self._shape)[..., 1:]

    def any(self, mask: Array) -> Array:
        return self.sum(mask.astype(float)) > 0


def total_into(x: Real, places: Array, count: int) -> Real:
    """A scatter-add along the last axis, in any order, into `count` results.

    x[k] is added to result places[k], or dropped if that is -1. For example, (a, b, c) with places
    (1, -1, 1) and a count of 2 gives (0, a + c).
    """
    into, precision = _Segments(x, places, count), x.precision

    def settle() -> Settled:
        lo, hi, open = x.settled()
        size = into.sum(_finite_sizes(lo, hi))
        additions = np.maximum(into.length - 1, 0)
        # Each addition rounds, and where subnormals are flushed it may also lose one.
        flushed = np.where(size > 0, precision.underflow, 0) if precision.flushes else 0
        error = additions * (precision.u * size + flushed)
        return within_range(into.sum(lo), into.sum(hi), size, error, into.any(open), precision)

    return settled_later(into.sum(x.value), precision, settle, into.open)


def _finite_sizes(lo: Array, hi: Array) -> Array:
    """The larger of |lo| and |hi| for each term, where an end that is not finite counts as 0."""
    return np.asarray(np.maximum(*(np.where(np.isfinite(end), abs(end), 0) for end in (lo, hi))))


def total(x: Any, axis: Axes) -> Any:
    """The sum, in any order. Integers wrap."""
    if not isinstance(x, Real):
        return np.sum(x, axis if isinstance(axis, int) else tuple(axis), x.dtype, keepdims=True)
    rows, precision = _Rows(x, axis), x.precision
    if x.is_exact:
        return summed([x.value], precision, rows.fold).open_where(rows.open)
    return _sum_of(x, rows, may_be_exact=True)


def _sum_of(x: Real, rows: _Rows, may_be_exact: bool) -> Real:
    """The sum of each row, in any order.

    With `may_be_exact`, a row has no error if every partial sum of it is representable.
    """
    precision, u = x.precision, x.precision.u

    def settle() -> Settled:
        lo, hi, open = x.settled()
        sizes = np.maximum(-lo, hi)
        size = rows.sum(sizes)
        if not np.isfinite(size).all():
            sizes = _finite_sizes(lo, hi)
            size = rows.sum(sizes)
        # An addition errs by at most u·Σ|term|, and by no more than its smaller operand. There is
        # one term more than there are additions, so each term may also be rounded once. `growth`
        # allows for the earlier errors that a partial sum has gathered.
        growth = 1 + 2 * rows.length * u
        error = growth * rows.sum(np.minimum(u * size / growth, sizes))
        # Every partial sum is a multiple of the quantum, the largest power of two that divides all
        # the terms. So it is exact up to quantum/u.
        if may_be_exact and np.array_equal(lo, hi):
            error = np.where(size * u <= common_quantum(lo), 0, error)
        if precision.flushes:
            error = error + np.where(size > 0, rows.length * precision.underflow, 0)
        return within_range(rows.sum(lo), rows.sum(hi), size, error, rows.any(open), precision)

    return settled_later(rows.sum(x.value), precision, settle, rows.open)


def total_of_exact_products(x: Real, y: Real, axis: Axes) -> Real:
    """Σ x·y in any order, for operands that carry no error."""
    return summed([x.value, y.value], x.precision, _Rows(x, axis).fold)


def within_range(
    lo: Array, hi: Array, size: Array, error: Array, open: Array, precision: Precision
) -> Settled:
    """The bounds of a sum, from lo - error to hi + error, with overflow taken into account.

    `size` is Σ|term| over the finite terms. If the positive terms alone may overflow, the upper
    bound is +∞, and likewise for the negative ones. If both may, or if a term is infinite as well,
    the sum may be NaN, and is open.
    """
    open = open | (np.isnan(lo) != np.isnan(hi))
    lo, hi = lo - error, hi + error
    large = size + error >= precision.max
    if large.any():
        # The positive terms total (size + sum) / 2, and the negative ones (size - sum) / 2.
        may_overflow_up = large & ~((size + hi) / 2 + error < precision.max) & ~np.isnan(hi)
        may_overflow_down = large & ~((size - lo) / 2 + error < precision.max) & ~np.isnan(lo)
        has_infinite_term = (np.isinf(lo) | np.isinf(hi)) & (lo == hi)
        open = open | (large & has_infinite_term)
        lo = np.where(may_overflow_down, -np.inf, lo)
        hi = np.where(may_overflow_up, np.inf, hi)
    return Settled(lo, hi, open | ((lo == -np.inf) & (hi == np.inf)))


def mean(x: Real, axis: Axes) -> Real:
    """The sum divided by n. A kernel may multiply the sum, or each term, by a rounded 1/n."""
    rows = _Rows(x, axis)
    y = _sum_of(x, rows, may_be_exact=False) / rows.length

    @cache
    def nonzero_terms() -> Any:
        return rows.sum(x.value != 0) if x.is_exact else rows.length

    def bounds(select: Subset) -> list[Interval]:
        # If the terms are scaled first, each one that is not 0 may underflow.
        lost = select(nonzero_terms()) * x.precision.underflow
        return [(lo - lost, hi + lost) for lo, hi in y.intervals(select)]

    return y.with_bounds(bounds).within_roundings(2)  # 1/n, and the product with it


def product_by(x: Real, fold: Callable[[np.ufunc, Array], Array]) -> Real:
    """Products of x's elements, in any order. Open: some order overflows, or meets 0·∞.

    `fold(ufunc, array)` reduces an array of x's shape to one value for each result. So it says
    which elements are multiplied, as for prod or for cumprod.
    """
    precision = x.precision
    value = fold(np.multiply, x.value)

    def settle() -> Settled:
        lo, hi, open = x.settled()
        radii = np.nan_to_num(np.maximum(hi - x.value, x.value - lo), posinf=np.inf)
        sizes = abs(x.value) + radii
        steps = fold(np.add, np.ones(x.shape))  # the number of factors in each result
        # No partial product is larger than `most`, or smaller than `least` unless it is 0.
        most = fold(np.multiply, np.where(np.isfinite(x.value), np.maximum(sizes, 1), 1))
        least = fold(np.multiply, np.where(sizes > 0, np.minimum(sizes, 1), 1))
        # The product of the largest magnitudes, rounded up at every step, less the exact one.
        rounding = fold(np.multiply, sizes) * np.exp(steps * precision.u) - abs(value)
        error = np.where(np.isfinite(value), rounding + steps * precision.underflow * most, 0)
        may_overflow = ~(most * 2 < precision.max)
        may_meet_zero_times_infinity = ~np.isfinite(value) & (least < precision.tiny)
        open = (fold(np.add, open) > 0) | may_overflow | may_meet_zero_times_infinity
        return Settled(value - error, value + error, open)

    open = None if x.open is None else fold(np.add, x.open_mask) > 0
    return settled_later(value, precision, settle, open)


def largest(x: Any, axis: Axes) -> Any:
    """The maximum of each row, exactly. It is NaN if any element is, and -∞ for no floats."""
    if not isinstance(x, Real):
        return np.max(x, axis if isinstance(axis, int) else tuple(axis), keepdims=True)
    rows = _Rows(x, axis)
    value = rows.fold(np.maximum, x.value, -np.inf)
    if x.is_exact:
        return Real(value, x.precision, None, rows.open)

    def settle() -> Settled:
        lo, hi, open = x.settled()
        lo, hi = (rows.fold(np.maximum, end, -np.inf) for end in (lo, hi))
        return Settled(lo, hi, rows.any(open))

    return settled_later(value, x.precision, settle, rows.open)


def moments(x: Real, axis: Axes) -> tuple[Real, Real]:
    """The mean, and the variance about it with no correction for bias.

    The bounds are valid for two passes, for Welford's method and for merged blocks. They are
    derived in docs/families/norms.md. Open: the mean of a row with an infinity and no NaN, and rows
    whose sums, or the square of whose mean, may overflow.
    """
    rows, precision = _Rows(x, axis), x.precision
    centre = rows.mean(x.value)
    variance = rows.mean(np.square(x.value - centre))
    settle_both = cache(lambda: _bounds_of_moments(x, rows, centre, variance))
    return (
        settled_later(centre, precision, lambda: settle_both()[0], rows.open),
        settled_later(variance, precision, lambda: settle_both()[1], rows.open),
    )


def _bounds_of_moments(
    x: Real, rows: _Rows, centre: Array, variance: Array
) -> tuple[Settled, Settled]:
    """The bounds of the mean and the variance, which docs/families/norms.md derives.

    A is the mean of |x| over a row of n elements, and σ is the row's standard deviation.
    """
    precision = x.precision
    n, u = rows.length, precision.u
    lo, hi, open = x.settled()
    sizes = np.maximum(-lo, hi)
    mean_size = rows.mean(sizes)  # A
    is_finite = np.isfinite(centre)
    underflow = (n + 2) * np.where(mean_size > 0, precision.underflow, 0)

    # Each element may already be off by its *radius*. That moves the mean by at most the mean of
    # the radii, and σ by at most their root mean square.
    mean_radius = rms_radius = np.zeros(())
    if not x.is_exact:
        radii = np.maximum(hi - x.value, x.value - lo)
        mean_radius = rows.mean(radii)
        rms_radius = np.sqrt(rows.mean(np.square(radii)))

    # δ = (n + 2 + 3·ln n)·u·A + 3u·max|x| bounds a kernel's rounding error in the mean of any part
    # of the row. The last term is for a long block that is merged into a short one.
    delta = np.expm1((n + 2 + 3 * log(n or 1)) * u) * mean_size + underflow
    delta = delta + 3 * u * rows.fold(np.maximum, sizes, 0)
    mean_error = np.where(is_finite, mean_radius + delta, 0)

    # The variance may be off by 3δ·σ + 2δ², and then by n + 7 roundings of itself.
    least_sigma = np.maximum(np.sqrt(variance) - rms_radius, 0)
    greatest_sigma = np.sqrt(variance) + rms_radius
    error = 3 * delta * greatest_sigma + 2 * delta**2
    error = error + np.expm1((n + 7) * u) * (greatest_sigma**2 + error) + underflow
    least_variance = 0.0

    # The largest intermediate that a kernel may compute. The difference of two elements may be
    # twice a deviation, so the squares total up to 4n·σ². And merging a block into an empty one
    # squares the block's mean, before it multiplies that by 0.
    largest_met = 4 * n * (greatest_sigma**2 + error)
    largest_met = np.maximum(
        largest_met, np.square(abs(centre) + mean_error + np.sqrt(largest_met))
    )

    if Allowance.ONE_PASS_VARIANCE in precision.allowances:  # E[x²] - E[x]²
        mean_square = rows.mean(np.square(sizes))
        one_pass_error = np.expm1((3 * n + 6) * u) * mean_square + underflow
        error = np.maximum(error, one_pass_error)
        least_variance = -np.inf  # the difference may come out negative
        largest_met = np.maximum(largest_met, n * (mean_square + one_pass_error))

    sum_may_overflow = is_finite & ~(2 * n * mean_size < precision.max)
    squares_may_overflow = is_finite & ~(largest_met < precision.max)
    open = rows.any(open) | sum_may_overflow
    return (
        Settled(centre - mean_error, centre + mean_error, open | np.isinf(mean_size)),
        Settled(
            np.maximum(least_sigma**2 - error, least_variance),
            greatest_sigma**2 + error,
            open | squares_may_overflow,
        ),
    )
