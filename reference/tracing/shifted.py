"""Numbers of any magnitude, written as mantissa·e^shift, since exp(710) overflows even float64.

The mantissa is a `Real` near 1, so each step on it has its usual error and stays in range. The
shift is a plain array. A product adds the shifts, and a sum first brings both terms to the larger
shift, as floating point does with exponents:

    2·e^1000 × 3·e^500 = 6·e^1500
    2·e^1000 + 3·e^999 = (2 + 3/e)·e^1000

unlimited.py computes the steps of a reference on these numbers.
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
_MOST_LOG_OF_MANTISSA = 8
#: The budget of `elementary.log`.
_LOG_ULPS = 3


@dataclass(frozen=True)
class Shifted:
    """An array of numbers, each mantissa·e^(shift ± shift_error)."""

    mantissa: Real
    #: The shift and its error are finite, and have the mantissa's shape.
    shift: Array
    #: How far a kernel's shift may be off. An exponent near 10^9 may be off by 64 in float32, and
    #: a factor of e^64 is too much to keep in the bounds of a mantissa.
    shift_error: Array

    @classmethod
    def of(cls, real: Real, shift: Any = 0, error: Any = 0) -> "Shifted":
        """real·e^(shift ± error). Where |real| is far from 1, its logarithm moves to the shift."""
        zeros = np.zeros_like(real.value)
        shift, error = zeros + shift, zeros + error
        log_magnitude = np.log(np.abs(real.value))
        is_far = np.isfinite(log_magnitude) & (np.abs(log_magnitude) > _MOST_LOG_OF_MANTISSA)
        if not is_far.any():
            return cls(real, shift, error)
        new_shift = np.where(is_far, shift + log_magnitude, shift)
        return cls(_times_exp(real, shift - new_shift, error=0), new_shift, error)

    def at(self, shift: Any = 0, error: Any = 0) -> Real:
        """The mantissa that this number has if it is written with another shift.

        With the default shift of 0, that is the number itself, which may overflow.
        """
        mantissa, difference, difference_error = _with_shift_subtracted(
            self.mantissa, self.shift, self.shift_error, shift, error
        )
        return _times_exp(mantissa, difference, difference_error)

    @property
    def weight(self) -> Array:
        """Roughly log|x|, by which terms are compared: the shift, or -∞ for a zero."""
        return np.where(self.mantissa.value == 0, -np.inf, self.shift)

    def heaviest(self, axes: tuple[int, ...]) -> tuple[Array, Array]:
        """The shift and the error of the largest term along some axes, which are kept as size 1."""
        top = self.weight.max(axes, keepdims=True, initial=-np.inf)
        # Several terms may tie for the largest shift, with different errors. The sum covers each.
        error = np.where(self.weight == top, self.shift_error, 0).sum(axes, keepdims=True)
        return np.where(np.isfinite(top), top, 0), error

    def with_mantissa(self, function: Callable[[Real], Real]) -> "Shifted":
        """The same shift, with `function` applied to the mantissa."""
        return replace(self, mantissa=function(self.mantissa))


def _with_shift_subtracted(
    x: Real, shift: Array, error: Array, other: Any, other_error: Any
) -> tuple[Real, Array, Array]:
    """The mantissa, the shift and the error of x·e^(shift - other)."""
    # Two shifts that agree in value and in error count as the same number, so the error cancels.
    is_same_number = (shift == other) & (error == other_error)
    error = np.where(is_same_number, 0, error + other_error)

    # Shifts can be so large that even this subtraction, in float64, has a large rounding error.
    # Knuth's TwoSum finds that error, `lost`. It goes into the mantissa as a factor e^lost if that
    # is well within range, and otherwise into the error of the shift.
    difference = shift - other
    part = difference - shift
    lost = (shift - (difference - part)) - (other + part)
    fits = np.abs(lost) < np.log(np.finfo(lost.dtype).max) / 2
    error = np.where(fits, error, 2 * np.maximum(error, np.abs(lost)))
    return _times_exp(x, np.where(fits, lost, 0), error=0), difference, error


def _times_exp(x: Real, shift: Array, error: Any) -> Real:
    """x·e^(shift ± error), with no rounding."""
    if not (np.any(shift) or np.any(error)) and x.shape == np.shape(shift):
        return x

    def times(values: Array, exponent: Array) -> Array:
        factor, root = np.exp(exponent), np.exp(exponent / 2)
        # The factor may overflow although its product with a tiny value does not. It is then
        # applied as two square roots.
        scaled = np.where(np.isinf(factor), values * root * root, values * factor)
        return np.where((values == 0) | np.isinf(values), values, scaled)

    def bounds(select: Subset) -> list[Interval]:
        exponents = select(shift) - select(error), select(shift) + select(error)
        x_lo, x_hi = x.hull(select)
        lo, hi = select.span([times(end, e) for end in (x_lo, x_hi) for e in exponents])
        # A value that underflows here may be scaled up again later. So an outer bound that was not
        # 0 must not become 0.
        tiny = np.finfo(lo.dtype).tiny
        lo = np.where(x_lo < 0, np.minimum(lo, -tiny), lo)
        hi = np.where(x_hi > 0, np.maximum(hi, tiny), hi)
        return [(lo, hi)]

    return Real(times(x.value, shift), x.precision, bounds, x.open)


def _infinite_shift(precision: Precision) -> Any:
    """The finite shift that stands for e^∞: far above any input, but far from overflowing."""
    return np.sqrt(np.finfo(precision.exact).max)


def exp(t: Real) -> Shifted:
    """e^t, with the budget of `elementary.exp`. The shift is t, so the exact mantissa is 1.

    A small error of t goes into the bounds of the mantissa, and a large one into `shift_error`.
    e^∞ is taken as a very large number, so that a ratio of such numbers has its limit.
    """
    shift = np.where(np.isfinite(t.value), t.value, 0)
    # `error` is the distance from t to its furthest bound where that is large, and 0 elsewhere.
    error = np.zeros(t.shape)
    if not t.is_exact:
        lo, hi, _ = t.settled()
        radius = np.maximum(hi - shift, shift - lo)
        error = np.where(np.isfinite(radius) & (radius > MOST_ERROR_OF_MAXIMUM), radius, 0)

    def bounds(select: Subset) -> list[Interval]:
        # The mantissa is e^(t - shift), where t is anywhere within its bounds.
        is_error_in_shift = select(error) > 0
        lo, hi = (
            np.where(is_error_in_shift, 0, end - select(shift)) for end in t.as_operand(select)
        )
        # Each ULP is a relative error of at most 2u.
        ulps = np.minimum(elementary.exp_budget(select(shift)), t.precision.budget)
        relative = 2 * t.precision.u * ulps
        return [(np.exp(lo - relative), np.exp(hi + relative))]

    mantissa = Real(np.exp(t.value - shift), t.precision, bounds, t.open)
    is_infinite = t.value == np.inf
    shift = np.where(is_infinite, _infinite_shift(t.precision), shift)
    return Shifted.of(where(is_infinite, 1, mantissa), shift, error)


def log(x: Shifted) -> Real:
    """log(mantissa) + shift, where the sum is one more step that may round."""
    y = x.mantissa.apply(np.log) + x.shift
    y = y.within(lambda error: error, x.shift_error)
    y = with_fast_error(sign_preserving_error(y, _LOG_ULPS), elementary.FAST_LOG_ERROR)
    # Only a number that was made from e^∞ comes this close to the shift of e^∞.
    is_infinite = np.abs(y.value) > _infinite_shift(y.precision) * y.precision.u
    return where(is_infinite, y.value * np.inf, y)


def multiply(a: Shifted, b: Shifted) -> Shifted:
    mantissa, shift, error = _with_shift_subtracted(
        a.mantissa * b.mantissa, a.shift, a.shift_error, -b.shift, b.shift_error
    )
    return Shifted.of(mantissa, shift, error)


def divide(a: Shifted, b: Shifted) -> Shifted:
    mantissa, shift, error = _with_shift_subtracted(
        elementwise.quotient(a.mantissa, b.mantissa), a.shift, a.shift_error, b.shift, b.shift_error
    )
    return Shifted.of(mantissa, shift, error)


def add(a: Shifted, b: Shifted) -> Shifted:
    """a + b, written with the larger of the two shifts."""
    a_is_heavier = a.weight >= b.weight
    return _under_one_shift(Real.__add__, a_is_heavier, a, b)


def negative(x: Shifted) -> Shifted:
    return x.with_mantissa(Real.__neg__)


def maximum(a: Shifted, b: Shifted) -> Shifted:
    a_is_greater = add(a, negative(b)).mantissa.value >= 0
    return _under_one_shift(elementwise.maximum, a_is_greater, a, b)


def minimum(a: Shifted, b: Shifted) -> Shifted:
    return negative(maximum(negative(a), negative(b)))


def picked(mask: Array, a: Shifted, b: Shifted) -> Shifted:
    """`a` where the mask is set, and `b` elsewhere."""
    return _under_one_shift(lambda x, y: where(mask, x, y), mask, a, b)


def _under_one_shift(
    function: Callable[[Real, Real], Real], takes_shift_of_a: Array, a: Shifted, b: Shifted
) -> Shifted:
    """`function` of the mantissas, once both numbers are written with the shift of one of them."""
    shift = np.where(takes_shift_of_a, a.shift, b.shift)
    error = np.where(takes_shift_of_a, a.shift_error, b.shift_error)
    return Shifted.of(function(a.at(shift, error), b.at(shift, error)), shift, error)
