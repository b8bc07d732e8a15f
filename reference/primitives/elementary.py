"""Functions of `Real`s, element by element, each with the error that a right kernel may add.

The budgets are OpenCL's for single precision, and for exp that of TOSA and WGSL.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import cycle
from math import pi
from typing import Any

import numpy as np

from opcert.reference.arithmetic.erf import complementary_error_function, error_function
from opcert.reference.arithmetic.precision import FLOAT64
from opcert.reference.arithmetic.real import Real, Settled, open_in, settled_later, where
from opcert.reference.arithmetic.subsets import Block, Interval, Subset, ends_of
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array

#: Past this |t|, exp(t) is 0 or infinite in float32: ln(2^150) is 103.97.
SATURATED = 104
#: The absolute errors that CUDA's programming guide gives for __tanhf, and for __logf and __sinf.
_FAST_TANH, FAST_OTHERS = 2.0**-11, 2.0**-21


def constant(value: Any, like: Real) -> Real:
    """A number that a kernel may first round to its working precision, such as 1/√2."""
    return like.lift(value).within_ulps(0)


def sign_preserving_error(y: Real, ulps: float) -> Real:
    """Allow this many ULP of error, but never a change of sign or an inexact zero."""
    precision = y.precision
    count = min(ulps, precision.budget)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        below, above = lo - count * precision.ulp(lo), hi + count * precision.ulp(hi)
        return [
            (
                np.where(lo >= 0, below.clip(min=0), below),
                np.where(hi <= 0, above.clip(max=0), above),
            )
        ]

    return Real(y.value, precision, bounds, y.open)


def quotient(x1: Any, x2: Any) -> Real:
    """x1 / x2, within 2.5 ULP in float32, which admits x1·(1/x2). In double it must be exact."""
    y: Real = x1 / x2
    return y if y.precision.working == FLOAT64 else sign_preserving_error(y, 2.5)


def exp_budget(t: Array) -> Array:
    """In ULP, each of which is a relative error of at most 2u."""
    return np.asarray(3 + 2 * np.fmin(abs(t), SATURATED))


def exp(t: Real) -> Real:
    """Within 3 + 2|t| ULP, which admits exp2(t·log2(e)). exp(-∞) is exactly 0."""
    y = t.apply(np.exp).within_ulps(exp_budget, t)
    return where(t.value == -np.inf, 0, y.clamp(low=0))


def expm1(x: Real) -> Real:
    return sign_preserving_error(x.apply(np.expm1), 3)


def log(x: Real) -> Real:
    return with_fast_error(sign_preserving_error(x.apply(np.log), 3), FAST_OTHERS)


def log1p(x: Real) -> Real:
    return with_fast_error(sign_preserving_error(x.apply(np.log1p), 2), FAST_OTHERS)


def sqrt(x: Real) -> Real:
    return sign_preserving_error(x.apply(np.sqrt), 3)


def rsqrt(x: Real) -> Real:
    """Within 2 ULP."""
    return sign_preserving_error(x.apply(lambda x: 1 / np.sqrt(x)), 2)


def tanh(x: Real) -> Real:
    return with_fast_error(sign_preserving_error(x.apply(np.tanh), 5), _FAST_TANH)


def erf(x: Real) -> Real:
    return sign_preserving_error(x.apply(error_function), 16)


def erfc(x: Real) -> Real:
    return sign_preserving_error(x.apply(complementary_error_function), 16)


def sin(x: Real) -> Real:
    return _wave(x, np.sin, [pi / 2, -pi / 2])


def cos(x: Real) -> Real:
    return _wave(x, np.cos, [0, pi])


def _wave(x: Real, function: Callable[[Array], Array], turns: Sequence[float]) -> Real:
    y = sign_preserving_error(x.apply(function, turns=turns, period=2 * pi), 4)
    return with_fast_error(y, fast_wave_error(x.value))


def fast_wave_error(angle: Array) -> Array:
    """The angle is reduced with a π of working precision, so the error grows past one turn."""
    return np.asarray(FAST_OTHERS * np.maximum(abs(angle) / pi, 1))


def sigmoid(x: Real) -> Real:
    """1 / (1 + e^-x), or e^x / (1 + e^x). Where e^-x may overflow, the result may be 0.

    It is bounded in one step, which is several times quicker than in three.
    """
    precision, y = x.precision, x.apply(lambda x: 1 / (1 + np.exp(-x)))
    division = min(2.5, precision.budget)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        # exp's error reaches the result 1 - y times over. Then come the sum and the division.
        ulps = np.minimum(exp_budget(select(x.value)), precision.budget) * (1 - lo) + 0.5 + division
        error = 2 * precision.u * ulps * hi + np.where(hi > 0, division * precision.underflow, 0)
        lo = lo - error
        return [(np.where(lo * precision.max < 1, 0, lo), np.minimum(hi + error, 1))]

    bounded = Real(y.value, precision, bounds, y.open)
    return with_fast_error(bounded, _FAST_TANH / 2)  # as (1 + tanh(x/2)) / 2


def with_fast_error(y: Real, error: Any) -> Real:
    """With this absolute error more, if fast functions are allowed."""
    fast = Allowance.FAST_FUNCTIONS in y.precision.allowances
    return y.within(lambda error: error, error) if fast else y


def maximum(a: Any, b: Any) -> Any:
    """The greater of two, exactly. NaN wins."""
    return _extreme(np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    return _extreme(np.minimum, a, b)


def clip(x: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(x, low), high)


def _extreme(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    if not (isinstance(left, Real) or isinstance(right, Real)):
        return ufunc(left, right)
    a, b = _lifted(left, right)

    def bounds(select: Subset) -> list[Interval]:
        (lo, hi), (low, high) = a.as_operand(select), b.as_operand(select)
        return [(ufunc(lo, low), ufunc(hi, high))]

    exact = a.is_exact and b.is_exact
    return Real(ufunc(a.value, b.value), a.precision, None if exact else bounds, open_in(a, b))


def product(*factors: Any) -> Any:
    """Of three or more factors, in any order. Open: only some orders overflow or make NaN."""
    if not any(isinstance(factor, Real) for factor in factors):
        return reduce(np.multiply, factors)
    reals = _lifted(*factors)
    precision, steps = reals[0].precision, len(reals) - 1

    def bounds(select: Subset) -> list[Interval]:
        def times(a: Interval, b: Interval) -> Interval:
            return select.span([x * y for x in ends_of(a) for y in ends_of(b)])

        operands = [real.as_operand(select) for real in reals]
        lo, hi = reduce(times, operands)
        sizes = [reduce(np.maximum, map(np.abs, ends_of(operand))) for operand in operands]
        # The last rounding is allowed by all bounds.
        error = np.expm1((steps - 1) * precision.u) * np.maximum(-lo, hi)
        # No partial product is larger than `most`, or smaller than `least` unless it is 0.
        most = reduce(np.multiply, (np.where(size < np.inf, size, 1).clip(1) for size in sizes))
        least = reduce(np.multiply, (np.where(size > 0, size, 1).clip(max=1) for size in sizes))
        if (vanishes := least < precision.tiny).any():
            # What an underflow loses is scaled by the factors that are left.
            left = np.minimum(most, reduce(np.maximum, sizes) ** (steps - 1))
            error = error + np.where(vanishes, (steps - 1) * precision.underflow * left, 0)
            select.leave_open(vanishes & np.isinf(reduce(np.maximum, sizes)))
        if (overflows := precision.overflows(most)).any():
            may_be_small = ((low < 1) & (high > -1) for low, high in operands)
            select.leave_open(overflows & reduce(np.logical_or, may_be_small))
        error = np.where(np.isfinite(error), error, 0)
        select.leave_open((lo == -np.inf) & (hi == np.inf))  # ∞ times a factor that may be 0
        return [(lo - error, hi + error)]

    value = reduce(np.multiply, (real.value for real in reals))
    return Real(value, precision, bounds, open_in(*reals))


def concatenate(parts: Sequence[Any], axis: int) -> Any:
    if not any(isinstance(part, Real) for part in parts):
        return np.concatenate(parts, axis)
    reals = _lifted(*parts)
    value, precision = np.concatenate([real.value for real in reals], axis), reals[0].precision
    if all(real.is_exact and real.open is None for real in reals):
        return Real(value, precision)

    def settle() -> Settled:
        ends = zip(*(real.settled() for real in reals), strict=True)
        return Settled(*(np.concatenate(end, axis) for end in ends))

    whole = settled_later(value, precision, settle)

    def bounds(select: Subset) -> Sequence[Interval]:
        # An output needs bounds only where a kernel is inexact, which in 16 bits is seldom.
        if isinstance(select, Block) or select.shape != value.shape or not select.flat.size:
            return whole.intervals(select)
        return _gathered_from(reals, axis, select)

    opens = [np.broadcast_to(False if r.open is None else r.open, r.shape) for r in reals]
    return Real(value, precision, bounds).open_where(np.concatenate(opens, axis))


def _gathered_from(parts: Sequence[Real], axis: int, select: Subset) -> list[Interval]:
    """The intervals of some elements of a concatenation, each from its own part."""
    index, start = list(np.unravel_index(select.flat, select.shape)), 0
    along, open, found = index[axis], np.zeros(select.gathered, bool), []
    for part in parts:
        if (own := (along >= start) & (along < start + part.shape[axis])).any():
            index[axis] = along - start
            inner = Subset(part.shape, np.ravel_multi_index([i[own] for i in index], part.shape))
            found.append((own, part.intervals(inner)))
            open[own] = inner.open
        start += part.shape[axis]
    select.leave_open(open)
    count = max(len(intervals) for _, intervals in found)
    ends = np.empty((count, 2, *select.gathered), parts[0].precision.exact)
    for own, intervals in found:
        for k, (lo, hi) in zip(range(count), cycle(intervals)):
            ends[k, 0, own], ends[k, 1, own] = lo, hi
    return [(lo, hi) for lo, hi in ends]


def _lifted(*operands: Any) -> list[Real]:
    first = next(operand for operand in operands if isinstance(operand, Real))
    return [first.lift(operand) for operand in operands]
