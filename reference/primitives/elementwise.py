"""Quotients, products, extrema, signs and interpolation, element by element."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from opcert.reference.arithmetic.budgets import sign_preserving_error
from opcert.reference.arithmetic.combining import also, either, where
from opcert.reference.arithmetic.precision import FLOAT64
from opcert.reference.arithmetic.real import (
    Real,
    as_operands,
    lifted,
    open_in,
)
from opcert.reference.arithmetic.subsets import Interval, Subset, ends_of
from opcert.specs.dtypes import Array

#: OpenCL's budget for a division in single precision. It admits x1·(1/x2).
DIVISION_ULPS = 2.5


def quotient(x1: Any, x2: Any) -> Real:
    """x1 / x2, within 2.5 ULP in float32. In double it must be correctly rounded."""
    y: Real = x1 / x2
    return y if y.precision.working == FLOAT64 else sign_preserving_error(y, DIVISION_ULPS)


def reciprocal(x: Real) -> Real:
    return quotient(1, x)


def truncated_quotient(x1: Real, x2: Real) -> Real:
    return _whole_part(x1 / x2, np.trunc)


def floored_quotient(x1: Real, x2: Real) -> Real:
    """floor(x1 / x2). A finite x1 over an infinity of the other sign gives 0, or Python's -1."""
    is_just_below_zero = np.isinf(x2.value) & np.isfinite(x1.value) & (x1.value * x2.value < 0)
    return also(_whole_part(x1 / x2, np.floor), is_just_below_zero, -1)


def _whole_part(q: Real, rounding: Callable[[Array], Array]) -> Real:
    """The quotient q rounded to a whole number by `rounding`, which is np.trunc or np.floor.

    A kernel may do that before or after q is rounded to a float. Both results are accepted, but
    nothing between. The division gets no budget in ULP here, or 6 / 3 could come out as 1.
    """
    y, precision = q.apply(rounding), q.precision

    def candidates(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        # A careful kernel computes (x1 - remainder) / x2, takes 1 off if need be, and rounds to the
        # nearest integer. That has a relative error of 2u, so from 1/(4u) up it may miss the right
        # integer. With the last two steps, it is then within 3 ULP.
        is_large = abs(lo) >= 0.25 / precision.u
        margin = 3 * precision.ulp(lo)
        # Two intervals are returned: the lower candidates, from `first` to `last`, and hi itself.
        first = np.where(is_large, np.ceil(lo - margin), lo)
        # If the operands carry error, there may be more whole numbers between lo and hi.
        last = np.where(is_large, hi + margin, np.maximum(lo, hi - 1))
        return [(first, last), (hi, hi)]

    return y.with_bounds(candidates)


def sign(x: Real) -> Real:
    """-1, 0 or 1. NaN gives 0, as in PyTorch and Huawei's CANN library, or NaN, as in NumPy."""
    return either(x.apply(lambda x: np.nan_to_num(np.sign(x))), x.apply(np.sign))


def lerp(start: Real, end: Real, weight: Real) -> Real:
    """start + weight·(end - start). Two other forms are accepted where they are no less accurate.

    `backward` starts from the end, and is accepted for |weight| ≥ 0.5. `weighted` is a weighted sum
    of both ends, and is accepted where `is_stable`.
    """
    span, w = end - start, weight.value
    forward = start + weight * span
    backward = end + (weight - 1) * span
    weighted = either((1 - weight) * start + weight * end, start - weight * start + weight * end)
    # The weight is from 0 to 1, or the ends differ in sign. Anywhere else the two terms of
    # `weighted` cancel, and may be far larger than the result.
    is_stable = ((w >= 0) & (w <= 1)) | (np.sign(start.value) * np.sign(end.value) <= 0)
    return either(
        forward, where(abs(w) >= 0.5, backward, forward), where(is_stable, weighted, forward)
    )


def maximum(a: Any, b: Any) -> Any:
    """The greater of two `Real`s or arrays, exactly. It is NaN if either is NaN."""
    return _extreme(np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    """The lesser of two `Real`s or arrays, exactly. It is NaN if either is NaN."""
    return _extreme(np.minimum, a, b)


def clip(x: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(x, low), high)


def _extreme(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    if not (isinstance(left, Real) or isinstance(right, Real)):
        return ufunc(left, right)
    a, b = lifted(left, right)

    def bounds(select: Subset) -> list[Interval]:
        a_lo, a_hi = a.as_operand(select)
        b_lo, b_hi = b.as_operand(select)
        return [(ufunc(a_lo, b_lo), ufunc(a_hi, b_hi))]

    exact = a.is_exact and b.is_exact
    return Real(ufunc(a.value, b.value), a.precision, None if exact else bounds, open_in(a, b))


def product(*factors: Any) -> Any:
    """The product of three or more factors, in any order. Open: only some orders overflow."""
    if not any(isinstance(factor, Real) for factor in factors):
        return reduce(np.multiply, factors)
    reals = lifted(*factors)
    precision = reals[0].precision
    # The multiplications before the last. Whatever uses the result adds the last one's rounding.
    inner_steps = len(reals) - 2

    def bounds(select: Subset) -> list[Interval]:
        def times(a: Interval, b: Interval) -> Interval:
            return select.span([x * y for x in ends_of(a) for y in ends_of(b)])

        operands = as_operands(select, *reals)
        lo, hi = reduce(times, operands)
        error = np.expm1(inner_steps * precision.u) * np.maximum(-lo, hi)

        # In any order, every partial product is at most `most`, the product of the factors above 1.
        # Unless it is 0, it is at least `least`, the product of the factors below 1.
        magnitudes = [reduce(np.maximum, map(np.abs, ends_of(operand))) for operand in operands]
        most = reduce(np.multiply, (np.where((m > 1) & (m < np.inf), m, 1) for m in magnitudes))
        least = reduce(np.multiply, (np.where((m > 0) & (m < 1), m, 1) for m in magnitudes))
        underflows = least < precision.tiny
        if np.count_nonzero(underflows):
            # The error of an underflow is multiplied by the remaining factors, at most `to_come`.
            largest_factor = reduce(np.maximum, magnitudes)
            to_come = np.minimum(most, largest_factor**inner_steps)
            error = error + np.where(underflows, inner_steps * precision.underflow * to_come, 0)
            select.leave_open(underflows & np.isinf(largest_factor))
        overflows = precision.overflows(most)
        if np.count_nonzero(overflows):  # an order that takes a small factor early may not overflow
            may_be_small = ((low < 1) & (high > -1) for low, high in operands)
            select.leave_open(overflows & reduce(np.logical_or, may_be_small))

        error = np.where(np.isfinite(error), error, 0)
        select.leave_open((lo == -np.inf) & (hi == np.inf))  # ∞ times a factor that may be 0
        return [(lo - error, hi + error)]

    value = reduce(np.multiply, (real.value for real in reals))
    return Real(value, precision, bounds, open_in(*reals))
