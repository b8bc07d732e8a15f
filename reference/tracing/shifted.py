"""Numbers of any size, held as mantissa·e^shift, since even float64 cannot hold exp(710).

The mantissa is a `Real` near 1, so each step on it has its usual error and stays in range.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opcert.reference.arithmetic.budgets import sign_preserving_error, with_fast_error
from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives import elementary, elementwise
from opcert.reference.primitives.softmax import MOST_ERROR_OF_MAXIMUM
from opcert.specs.dtypes import Array

#: A mantissa is kept within e^±8 of 1. That is inside the normal range of float16, e^-9.7 to e^11.
_REACH = 8


@dataclass(frozen=True)
class Shifted:
    mantissa: Real
    #: The shift and its error are finite, and have the mantissa's shape.
    shift: Array
    #: How far a kernel's shift may be off. It holds error that is too large for a mantissa.
    shift_error: Array

    @classmethod
    def of(cls, real: Real, shift: Any = 0, error: Any = 0) -> "Shifted":
        """real·e^shift. A size that is far from 1 goes from `real` into the shift."""
        shift, error = (np.zeros_like(real.value) + part for part in (shift, error))
        size = np.log(np.abs(real.value))
        far = np.isfinite(size) & (np.abs(size) > _REACH)
        if far.any():
            moved = np.where(far, shift + size, shift)
            return cls(_times_exp(real, shift - moved, 0), moved, error)
        return cls(real, shift, error)

    def at(self, shift: Any = 0, error: Any = 0) -> Real:
        """This number's mantissa under another shift. By default, that is the number itself."""
        return _times_exp(
            *_with_shift_subtracted(self.mantissa, self.shift, self.shift_error, shift, error)
        )

    @property
    def weight(self) -> Array:
        """The shift, by which terms are compared. A zero weighs nothing."""
        return np.where(self.mantissa.value == 0, -np.inf, self.shift)

    def heaviest(self, axes: tuple[int, ...]) -> tuple[Array, Array]:
        """The shift and the error of the largest term along some axes, which are kept."""
        top = self.weight.max(axes, keepdims=True, initial=-np.inf)
        # The errors of terms that tie need not be alike, so their errors are added.
        error = np.where(self.weight == top, self.shift_error, 0).sum(axes, keepdims=True)
        return np.where(np.isfinite(top), top, 0), error

    def with_mantissa(self, function: Callable[[Real], Real]) -> "Shifted":
        return replace(self, mantissa=function(self.mantissa))


def _with_shift_subtracted(
    x: Real, shift: Array, error: Array, other: Any, other_error: Any
) -> tuple[Real, Array, Array]:
    """The mantissa, the shift and the error of x·e^(shift - other).

    Two shifts that agree in value and in error are one number, whose error cancels.
    """
    result = shift - other
    part = result - shift
    lost = (shift - (result - part)) - (other + part)  # Knuth's TwoSum
    error = np.where((shift == other) & (error == other_error), 0, error + other_error)
    # What the difference lost goes into the mantissa if that can hold it, and else into the error.
    fits = np.abs(lost) < np.log(np.finfo(lost.dtype).max) / 2
    error = np.where(fits, error, 2 * np.maximum(error, np.abs(lost)))
    return _times_exp(x, np.where(fits, lost, 0), 0), result, error


def _times_exp(x: Real, shift: Array, error: Any) -> Real:
    """x·e^(shift ± error), with no rounding."""
    if not (np.any(shift) or np.any(error)) and x.shape == np.shape(shift):
        return x

    def times(values: Array, exponent: Array) -> Array:
        factor, root = np.exp(exponent), np.exp(exponent / 2)
        # A subnormal value times a factor past the range may still be within the range.
        scaled = np.where(np.isinf(factor), values * root * root, values * factor)
        return np.where((values == 0) | np.isinf(values), values, scaled)

    def bounds(select: Subset) -> list[Interval]:
        exponents = select(shift) - select(error), select(shift) + select(error)
        ends = x.hull(select)
        lo, hi = select.span([times(end, e) for end in ends for e in exponents])
        # What vanishes here may matter again under another shift, so its bounds keep clear of 0.
        tiny = np.finfo(lo.dtype).tiny
        lo = np.where(ends[0] < 0, np.minimum(lo, -tiny), lo)
        return [(lo, np.where(ends[1] > 0, np.maximum(hi, tiny), hi))]

    return Real(times(x.value, shift), x.precision, bounds, x.open)


def _infinite_shift(precision: Precision) -> Any:
    """The shift of e^∞. It is far above any input, and far below what the reference can hold."""
    return np.sqrt(np.finfo(precision.exact).max)


def exp(t: Real) -> Shifted:
    """With the budget of `elementary.exp`. e^∞ is a very large number, so a ratio has its limit."""
    shift = np.where(np.isfinite(t.value), t.value, 0)
    error = np.zeros(t.shape)
    if not t.is_exact:
        lo, hi, _ = t.settled()
        radius = np.maximum(hi - shift, shift - lo)
        error = np.where(np.isfinite(radius) & (radius > MOST_ERROR_OF_MAXIMUM), radius, 0)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = (end - select(shift) for end in t.as_operand(select))
        lo, hi = (np.where(select(error) > 0, 0, end) for end in (lo, hi))
        # Each ULP is a relative error of at most 2u.
        ulps = np.minimum(elementary.exp_budget(select(shift)), t.precision.budget)
        relative = 2 * t.precision.u * ulps
        return [(np.exp(lo - relative), np.exp(hi + relative))]

    mantissa = Real(np.exp(t.value - shift), t.precision, bounds, t.open)
    is_infinite = t.value == np.inf
    shift = np.where(is_infinite, _infinite_shift(t.precision), shift)
    return Shifted.of(where(is_infinite, 1, mantissa), shift, error)


def log(x: Shifted) -> Real:
    """With the budget of `elementary.log`, and a rounding for the sum with the shift."""
    y = x.mantissa.apply(np.log) + x.shift
    y = sign_preserving_error(y.within(lambda error: error, x.shift_error), 3)
    y = with_fast_error(y, elementary.FAST_LOG_ERROR)
    is_infinite = np.abs(y.value) > _infinite_shift(y.precision) * y.precision.u
    return where(is_infinite, y.value * np.inf, y)


def multiply(a: Shifted, b: Shifted) -> Shifted:
    return Shifted.of(
        *_with_shift_subtracted(
            a.mantissa * b.mantissa, a.shift, a.shift_error, -b.shift, b.shift_error
        )
    )


def divide(a: Shifted, b: Shifted) -> Shifted:
    mantissa = elementwise.quotient(a.mantissa, b.mantissa)
    return Shifted.of(
        *_with_shift_subtracted(mantissa, a.shift, a.shift_error, b.shift, b.shift_error)
    )


def add(a: Shifted, b: Shifted) -> Shifted:
    return _under_one_shift(Real.__add__, a.weight >= b.weight, a, b)


def negative(x: Shifted) -> Shifted:
    return x.with_mantissa(Real.__neg__)


def maximum(a: Shifted, b: Shifted) -> Shifted:
    return _under_one_shift(elementwise.maximum, add(a, negative(b)).mantissa.value >= 0, a, b)


def minimum(a: Shifted, b: Shifted) -> Shifted:
    return negative(maximum(negative(a), negative(b)))


def picked(mask: Array, a: Shifted, b: Shifted) -> Shifted:
    """`a` where the mask is set, and `b` elsewhere."""
    return _under_one_shift(lambda x, y: where(mask, x, y), mask, a, b)


def _under_one_shift(
    function: Callable[[Real, Real], Real], mask: Array, a: Shifted, b: Shifted
) -> Shifted:
    """`function` of the mantissas, under a's shift where the mask is set, and b's elsewhere."""
    shift, error = np.where(mask, a.shift, b.shift), np.where(mask, a.shift_error, b.shift_error)
    return Shifted.of(function(a.at(shift, error), b.at(shift, error)), shift, error)
