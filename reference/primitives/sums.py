"""Bounds on sums and products that hold for every order in which a kernel may take the terms.

The terms here are plain arrays, which carry no error. reductions.py has the same for `Real`s.

u is the largest relative error of one rounding. The *quantum* of some numbers is the largest power
of two that divides them all: that of 1.5, 4 and -2.5 is 0.5. Every partial sum is then a multiple
of the quantum, so it is exact as long as it stays below quantum/u. In this file, a `size` is a
magnitude.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.specs.dtypes import Array

#: `fold(ufunc, terms, start)` reduces the terms of each result with a ufunc, from an initial value.
#: So a fold says which terms go into which result: whole rows, prefixes or windows.
Fold = Callable[[np.ufunc, Array, float], Array]

#: A product of this many numbers from [0.5, 1) is at least 2^-512, so float64 cannot underflow.
_BLOCK = 512
#: A mask for the 52 fraction bits of a float64.
_FRACTION_OF_DOUBLE = (1 << 52) - 1


def whole_rows(ufunc: np.ufunc, terms: Array, start: float) -> Array:
    """The fold that reduces the last axis."""
    return np.asarray(ufunc.reduce(terms, axis=-1, initial=start))


def running(axis: int, exclusive: bool = False, reverse: bool = False) -> Fold:
    """The fold of a cumulative sum. If `exclusive`, no result has its own element as a term."""

    def fold(ufunc: np.ufunc, terms: Array, start: float) -> Array:
        direction = -1 if reverse else 1
        rows = np.moveaxis(terms, axis, -1)[..., ::direction]
        if exclusive:
            rows = np.insert(rows, 0, start, axis=-1)[..., :-1]
        results = ufunc.accumulate(rows, axis=-1)
        return np.moveaxis(results[..., ::direction], -1, axis)

    return fold


def summed(
    factors: Sequence[Array],
    precision: Precision,
    fold: Fold = whole_rows,
    mean: bool = False,
    divisor: int | Array | None = None,
) -> Real:
    """The sum, or the mean, of terms that are each the elementwise product of the `factors`.

    A `divisor` makes it a mean that divides by that number, and not by the last axis's length.

    A sum of m non-zero terms, in any order, errs by at most (m - 1)·u·Σ|term|, or by m·u·Σ|term| if
    the terms are products. That is true for every m, as docs/families/sums.md proves. But there is
    no error if neither the positive nor the negative terms total more than quantum/u.
    """
    terms = reduce(np.multiply, factors)
    u = precision.u
    if mean and divisor is None:
        divisor = terms.shape[-1]
    total = fold(np.add, terms, 0)
    value = np.asarray(total if divisor is None else total / divisor)

    @cache
    def ends() -> list[Interval]:
        """The accepted intervals of all results: the usual one, and +∞, -∞ and NaN if possible."""
        finite = np.where(np.isfinite(terms), terms, 0)
        # The total size of the positive terms, and that of the negative ones.
        positive = fold(np.add, np.maximum(finite, 0), 0)
        negative = fold(np.add, np.maximum(-finite, 0), 0)
        size = positive + negative
        count = fold(np.add, finite != 0, 0)
        quantum = fold(np.minimum, reduce(np.multiply, map(_lowest_bit, factors)), np.inf)
        is_exact = np.maximum(positive, negative) * u <= quantum

        # Whatever uses the result adds the last rounding, so a sum of two has no error here.
        are_products = len(factors) > 1
        roundings = count if are_products else np.where(count > 2, count - 1, 0)
        error = np.where(is_exact, 0, roundings * u * size)
        # A product may underflow. A subnormal sum is exact, unless it is flushed to 0.
        underflows = 2 * count if precision.flushes else count
        error = error + np.where(quantum < precision.underflow, underflows * precision.underflow, 0)

        # Whether some partial sum may be +∞, and whether some may be -∞.
        above = (positive + error > precision.max) | (fold(np.add, terms == np.inf, 0) > 0)
        below = (negative + error > precision.max) | (fold(np.add, terms == -np.inf, 0) > 0)
        if divisor is not None:
            cancels = is_exact & (np.minimum(positive, negative) >= size / 4)
            error = _mean_error(error, cancels, quantum, count, size, divisor, precision)
        error = np.where(np.isfinite(value), error, 0)
        usual = value - error, value + error
        return [
            usual,
            _also(np.inf, above & np.isfinite(value), usual),
            _also(-np.inf, below & np.isfinite(value), usual),
            _also(np.nan, above & below, usual),
        ]

    return _bounded(value, precision, ends)


def _mean_error(
    error: Array,
    cancels: Array,
    quantum: Array,
    count: Array,
    size: Array,
    length: int | Array,
    precision: Precision,
) -> Array:
    """The error of a mean, given the `error` of its sum. `length` is the divisor n.

    The sum has `count` non-zero terms, and Σ|term| is `size`. `cancels` marks the sums that have
    no error, and in which each sign has at least a quarter of `size`. A kernel may multiply the
    sum, or each term, by a rounded 1/n.
    """
    u = precision.u
    # If each term is scaled first, 1/n and the product add two roundings to the sum's count - 1.
    # One more covers the products of those errors.
    scaled_first = (count + 2) * u * size
    # On a long row, that much error would hide a lost term. So where the plain sum is exact, the
    # error is capped at quantum/2, which is less than any term. The cap is never below 4u·size,
    # which is twice the two roundings. Terms of one sign get no cap: their running sum only grows,
    # and so do the errors of a right kernel that scales them first.
    capped = np.minimum(scaled_first, np.maximum(quantum / 2, 4 * u * size))
    error = np.maximum(error, np.where(cancels, capped, scaled_first))
    underflows = quantum / length < precision.tiny
    return np.asarray(error / length + np.where(underflows, (count + 1) * precision.underflow, 0))


def multiplied(factors: Array, precision: Precision) -> Real:
    """The product along the last axis, in any order.

    Multiplying by a power of two is exact. So m factors that are not powers of two cause m - 1
    roundings. There are none if the factors' odd parts multiply to less than 1/u, where the *odd
    part* of 1.5 = 3/2 is 3.

    In magnitude, every partial product lies between the product of the factors below 1 and the
    product of those above 1. That shows whether some order overflows or underflows. Open: one order
    may overflow, and another underflow.
    """
    value = _product(factors)
    u = precision.u
    sizes = np.where(np.isfinite(factors) & (factors != 0), np.abs(factors), 1)
    # Partial products are compared with the range by their logarithms, which cannot overflow.
    logs = np.log2(sizes)
    steps = np.count_nonzero(logs, axis=-1)  # the factors that change the magnitude
    log_error = 1.5 * u * steps  # a rounding moves the log2 of a product by at most u/ln(2)
    log_of_greatest = np.maximum(logs, 0).sum(-1) + log_error
    log_of_least = np.minimum(logs, 0).sum(-1) - log_error
    overflows = (steps > 1) & (log_of_greatest >= np.log2(precision.max))
    underflows = (steps > 1) & (log_of_least <= np.log2(precision.tiny))
    has_zero, has_infinity = (factors == 0).any(-1), np.isinf(factors).any(-1)

    @cache
    def ends() -> list[Interval]:
        odd_parts = sizes / _lowest_bit(sizes)  # 1 for a power of two
        count = np.count_nonzero(odd_parts > 1, axis=-1)
        is_exact = np.log2(odd_parts).sum(-1) < -np.log2(u)
        # Whatever uses the result adds the last rounding, so a product of two has no error here.
        growth = np.where(is_exact | (count <= 2), 0, np.expm1((count - 1) * u))
        # The error of an underflow is then multiplied by at most the factors above 1.
        lost = steps * precision.underflow * np.exp2(log_of_greatest)
        size = np.abs(value)
        error = np.where(size > 0, size * growth, 0) + np.where(underflows, lost, 0)
        error = np.where(np.isfinite(value) & ~has_zero, error, 0)
        low, high = np.maximum(size - error, 0), size + error
        negative = np.signbit(value)
        usual = np.where(negative, -high, low), np.where(negative, -low, high)
        return [
            usual,
            _also(np.copysign(np.inf, value), overflows & ~has_zero & ~np.isnan(value), usual),
            _also(np.nan, (overflows & has_zero) | (underflows & has_infinity), usual),
        ]

    # A factor of 0, ∞ or NaN leaves only a few possible results, which `ends` lists.
    is_decided = has_zero | has_infinity | np.isnan(value)
    return _bounded(value, precision, ends).open_where(overflows & underflows & ~is_decided)


def _product(factors: Array) -> Array:
    """The product of each row. Exponents are added separately, so only the result can overflow."""
    fractions, exponents = np.frexp(factors)
    exponent = exponents.sum(-1, dtype=np.int64)
    while fractions.shape[-1] > _BLOCK:
        starts = np.arange(0, fractions.shape[-1], _BLOCK)
        blocks = np.multiply.reduceat(fractions, starts, axis=-1)
        fractions, exponents = np.frexp(blocks)
        exponent = exponent + exponents.sum(-1)
    # ldexp takes 32 bits, and 2^20 is past the range of any float.
    return np.asarray(np.ldexp(fractions.prod(-1), np.clip(exponent, -(1 << 20), 1 << 20)))


def _lowest_bit(values: Array) -> Array:
    """The largest power of two that divides each value. Infinity for 0, ±∞ and NaN."""
    usable = np.isfinite(values) & (values != 0)
    if values.dtype == np.float64:  # this is several times as fast as frexp and ldexp
        sizes = np.asarray(np.abs(values))
        bits = sizes.view(np.int64)
        # bits & (bits - 1) clears the lowest set bit, so the difference of the two floats is that
        # bit's value: 1.5 - 1.0 = 0.5. A power of two has no fraction bit to clear, and is its own
        # answer, so 0 is subtracted from it.
        has_fraction = (bits & _FRACTION_OF_DOUBLE) != 0
        without_last_one = np.asarray((bits & (bits - 1)) * has_fraction).view(np.float64)
        return np.where(usable, sizes - without_last_one, np.inf)
    fractions, exponents = np.frexp(np.where(usable, values, 1))
    digits = (fractions * 2.0**53).astype(np.int64)  # no input has more digits than double
    last_one = (digits & -digits).astype(values.dtype)
    return np.where(usable, np.ldexp(last_one, exponents - 53), np.inf)


def common_quantum(values: Array) -> float:
    """The quantum of all the values, ignoring 0, ±∞ and NaN. Infinity if no value is left."""
    return float(_lowest_bit(values).min(initial=np.inf))


def _also(value: float | Array, where: Array, usual: Interval) -> Interval:
    """An interval that is the point `value` where the mask is set, and `usual` elsewhere."""
    return np.where(where, value, usual[0]), np.where(where, value, usual[1])


def _bounded(value: Array, precision: Precision, ends: Callable[[], list[Interval]]) -> Real:
    """A `Real` whose intervals `ends` computes, for all elements at once."""

    def bounds(select: Subset) -> list[Interval]:
        return [(select(low), select(high)) for low, high in ends()]

    return Real(value, precision, bounds)
