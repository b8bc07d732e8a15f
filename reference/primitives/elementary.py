"""Elementary functions of `Real`s, each with the error that a right kernel may add.

Each budget in ULP is from the OpenCL C specification's table "ULP Values for Single-Precision
Built-in Math Functions", for the full profile. The budget of exp is TOSA's and WGSL's.

`sign_preserving_error` allows some ULP, but no change of sign. `with_fast_error` allows an absolute
error as well, but only under the allowance for fast functions.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opcert.reference.arithmetic.budgets import sign_preserving_error, with_fast_error
from opcert.reference.arithmetic.combining import either, where
from opcert.reference.arithmetic.erf import complementary_error_function, error_function
from opcert.reference.arithmetic.real import Real, open_in
from opcert.reference.arithmetic.subsets import Interval, Subset, ends_of
from opcert.reference.primitives.elementwise import DIVISION_ULPS, quotient, reciprocal
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array

#: Past this |t|, exp(t) is 0 or infinite in float32: ln(2^150) is 103.97.
SATURATED = 104
#: The absolute errors that CUDA's programming guide gives for __logf, __sinf and __tanhf.
FAST_LOG_ERROR = 2.0**-21
_FAST_SIN_ERROR = 2.0**-21
_FAST_TANH_ERROR = 2.0**-11


def _monotonic(x: Real, function: Callable[[Array], Array], ulps: float) -> Real:
    """A function that only rises or only falls, with its budget."""
    return sign_preserving_error(x.apply(function), ulps)


def exp_budget(t: Array) -> Array:
    """The budget of exp(t) in ULP, each of which is a relative error of at most 2u."""
    return np.asarray(3 + 2 * np.fmin(abs(t), SATURATED))


def exp(t: Real) -> Real:
    """Within 3 + 2|t| ULP, which admits exp2(t·log2(e)). exp(-∞) is exactly 0."""
    y = t.apply(np.exp).within_ulps(exp_budget, t)
    return where(t.value == -np.inf, 0, y.clamp(low=0))


def expm1(x: Real) -> Real:
    return _monotonic(x, np.expm1, ulps=3)


def log(x: Real) -> Real:
    return with_fast_error(_monotonic(x, np.log, ulps=3), FAST_LOG_ERROR)


def log1p(x: Real) -> Real:
    return with_fast_error(_monotonic(x, np.log1p, ulps=2), FAST_LOG_ERROR)


def log2(x: Real) -> Real:
    return _logarithm(x, np.log2, base=2)


def log10(x: Real) -> Real:
    return _logarithm(x, np.log10, base=10)


def _logarithm(x: Real, function: Callable[[Array], Array], base: int) -> Real:
    """log2 or log10. A kernel may multiply another logarithm by a constant: two more roundings."""
    y = _monotonic(x, function, ulps=3).within_roundings(2)
    return with_fast_error(y, FAST_LOG_ERROR / math.log(base))


def sqrt(x: Real) -> Real:
    return _monotonic(x, np.sqrt, ulps=3)


def rsqrt(x: Real) -> Real:
    """1/√x as one function, within 2 ULP."""
    return _monotonic(x, lambda x: 1 / np.sqrt(x), ulps=2)


def reciprocal_of_root(x: Real) -> Real:
    """1/√x in two steps, as norms often take it. Their error also admits `rsqrt`."""
    return reciprocal(sqrt(x))


def power(base: Real, exponent: Real) -> Real:
    """base^exponent, within 16 ULP, or 3 + 7·|ln y| ULP for a result y if that is more.

    The second budget admits exp(exponent·ln base). The special cases of C's pow, (±1)^p and x^0,
    are exact. Open: the exponent may be negative, and the bounds of the base span 0.
    """
    precision = base.precision
    value = _power_as_in_c(base.value, exponent.value)

    def bounds(select: Subset) -> list[Interval]:
        bases, exponents = base.as_operand(select), exponent.as_operand(select)
        spans_zero = (bases[0] < 0) & (bases[1] > 0)
        select.leave_open(spans_zero & (exponents[0] < 0))
        # The extremes are at the ends of the two intervals, or at a base of 0 if that lies between.
        corners = [*ends_of(bases), np.where(spans_zero, 0, bases[0])]
        return [select.span([_power_as_in_c(x, p) for x in corners for p in ends_of(exponents)])]

    def ulps(select: Subset) -> Array:
        abs_y = abs(select(value))
        # In exp(p·ln x), the ln has 3 ULP, which is 6u, and the product adds u. So the exponent is
        # off by 7u·|ln y|, which exp turns into a relative error of y. Below the normal range, that
        # is worth fewer ULP. exp then adds 3 ULP of its own.
        inherited = 7 * np.fmin(abs(np.log(abs_y)), SATURATED) * np.fmin(abs_y / precision.tiny, 1)
        count = np.fmax(16, 3 + inherited)
        if base.is_exact:
            count = np.where(abs(select(base.value)) == 1, 0, count)
        if exponent.is_exact:
            count = np.where(select(exponent.value) == 0, 0, count)
        return np.asarray(count)

    is_exact = base.is_exact and exponent.is_exact
    y = Real(value, precision, None if is_exact else bounds, open_in(base, exponent))
    return sign_preserving_error(y, ulps)


def _power_as_in_c(base: Array, exponent: Array) -> Array:
    # NumPy takes a scalar exponent of 0.5 for a square root, which has no value at -∞.
    y = np.where(np.isinf(base) & (exponent == 0.5), np.inf, np.power(base, exponent))
    return np.where((exponent == 0) | (base == 1), 1, y)  # even for a signalling NaN


def constant_power(x: Real, exponent: Real) -> Real:
    """`power`, for a single exponent that is known when the kernel is written.

    A kernel computes the common exponents as products and roots, so they get those bounds. Open:
    (-∞)^±0.5, which is NaN as a root, but a number in C's pow.
    """
    match exponent.value.item() if exponent.is_exact else None:
        case 1:
            return x
        case 2:
            return x * x
        case -1:
            return reciprocal(x)
        case -2:
            return reciprocal(x * x)
        case 0.5:
            return sqrt(x).open_where(x.value == -np.inf)
        case -0.5:
            return reciprocal_of_root(x).open_where(x.value == -np.inf)
    return power(x, exponent)


def erf(x: Real) -> Real:
    return _monotonic(x, error_function, ulps=16)


def erfc(x: Real) -> Real:
    return _monotonic(x, complementary_error_function, ulps=16)


def sin(x: Real) -> Real:
    return _wave(x, np.sin, turns=[math.pi / 2, -math.pi / 2])


def cos(x: Real) -> Real:
    return _wave(x, np.cos, turns=[0, math.pi])


def _wave(x: Real, function: Callable[[Array], Array], turns: Sequence[float]) -> Real:
    """sin or cos, within 4 ULP. `turns` are its maximum and its minimum within one period."""
    y = sign_preserving_error(x.apply(function, turns=turns, period=2 * math.pi), ulps=4)
    # A fast function reduces the angle with a π of working precision, so its error grows with it.
    return with_fast_error(y, _FAST_SIN_ERROR * np.maximum(abs(x.value) / math.pi, 1))


def tan(x: Real) -> Real:
    """Within 5 ULP. Open: x carries so much error that it may lie on either side of a pole."""

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = x.as_operand(select)
        low, high = np.tan(lo), np.tan(hi)
        # tan rises between its poles, which are π apart. So each of these shows a pole in between.
        select.leave_open((low > high) | (hi - lo >= math.pi))
        return [select.span([low, high])]

    y = sign_preserving_error(Real(np.tan(x.value), x.precision, bounds, x.open), ulps=5)
    if Allowance.FAST_FUNCTIONS in x.precision.allowances:  # __tanf divides __sinf by __cosf
        return either(y, quotient(sin(x), cos(x)))
    return y


def asin(x: Real) -> Real:
    return _monotonic(x, np.arcsin, ulps=4)


def acos(x: Real) -> Real:
    return _monotonic(x, np.arccos, ulps=4)


def atan(x: Real) -> Real:
    return _monotonic(x, np.arctan, ulps=5)


def sinh(x: Real) -> Real:
    return _monotonic(x, np.sinh, ulps=4)


def cosh(x: Real) -> Real:
    return _monotonic(abs(x), np.cosh, ulps=4)


def tanh(x: Real) -> Real:
    return with_fast_error(_monotonic(x, np.tanh, ulps=5), _FAST_TANH_ERROR)


def asinh(x: Real) -> Real:
    return _monotonic(x, np.arcsinh, ulps=4)


def acosh(x: Real) -> Real:
    return _monotonic(x, np.arccosh, ulps=4)


def atanh(x: Real) -> Real:
    return _monotonic(x, np.arctanh, ulps=5)


def sigmoid(x: Real) -> Real:
    """1 / (1 + e^-x), or e^x / (1 + e^x). Where e^-x may overflow, the result may be 0.

    It is bounded in one step, which is several times quicker than in three.
    """
    precision = x.precision
    y = x.apply(lambda x: 1 / (1 + np.exp(-x)))
    division_ulps = min(DIVISION_ULPS, precision.budget)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        exp_ulps = np.minimum(exp_budget(select(x.value)), precision.budget)
        # A relative error of exp changes y by (1 - y) times as much. The sum adds 0.5 ULP.
        ulps = exp_ulps * (1 - lo) + 0.5 + division_ulps
        underflow = np.where(hi > 0, division_ulps * precision.underflow, 0)
        error = 2 * precision.u * ulps * hi + underflow
        lo = lo - error
        # A result below 1 / (the greatest float) means that e^-x may overflow, which gives 0.
        return [(np.where(lo * precision.max < 1, 0, lo), np.minimum(hi + error, 1))]

    return with_fast_error(y.with_bounds(bounds), _FAST_TANH_ERROR / 2)  # as (1 + tanh(x/2)) / 2
