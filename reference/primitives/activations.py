"""Activation functions of `Real`s, whose bounds admit each of the usual ways to write them.

Many of them are x times a *gate*, which is a factor from 0 to 1, such as sigmoid(x). A formula for
a gate may cancel in the negative tail, and is right all the same. In float32, (1 + tanh(-10)) / 2
is 0, though its true value is 2e-9. `cancelled` allows for that. u is the largest relative error of
one rounding.
"""

import math
from typing import Any

import numpy as np

from opcert.reference.arithmetic.budgets import constant, sign_preserving_error, with_fast_error
from opcert.reference.arithmetic.combining import also, either, where
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.elementary import (
    FAST_LOG_ERROR,
    erfc,
    exp,
    exp_budget,
    expm1,
    sigmoid,
    tanh,
)
from opcert.reference.primitives.elementwise import DIVISION_ULPS, clip, maximum

#: Gelu's tanh form is x·sigmoid(LINEAR·x + CUBIC·x³), since (1 + tanh(t)) / 2 = sigmoid(2t).
LINEAR = math.sqrt(8 / math.pi)
CUBIC = 0.044715 * LINEAR
#: FastGelu is x·sigmoid(FAST·x).
FAST = 1.702


def cancelled(y: Real, roundings: float) -> Real:
    """Widens the bounds of a y ≥ 0 that a kernel may compute from terms near 1 that cancel.

    The terms have an absolute error of `roundings` times u, and so has y, however small it is.
    There is one exception. If y is below u², the terms have rounded to exactly 1, so a kernel may
    give 0 but cannot give a result as large as u. The upper bound is tighter there.
    """
    u = y.precision.u
    # The unit roundoffs in which a kernel may work: double's, float32's and the working one.
    units = sorted({min(unit, u) for unit in (2.0**-53, 2.0**-24, u)})

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        # The largest of the `units` for which y ≥ unit², so that the terms may still differ from 1.
        coarsest = np.zeros(())
        for unit in units:
            coarsest = np.where(hi >= unit * unit, unit, coarsest)
        # The error upwards. For a tiny y, 0 is accepted, so 2y is too: it is just as far from y.
        above = np.maximum(roundings * coarsest, np.minimum(hi, roundings * u))
        return [((lo - roundings * u).clip(min=0), hi + above)]

    return y.with_bounds(bounds)


def by_sign(x: Real, positive: Real, other: Real) -> Real:
    """`positive` where x > 0, else `other`. Where x's bounds span 0, either one is accepted."""
    if x.is_exact:
        return where(x.value > 0, positive, other)
    lo, hi, _ = x.settled()
    return either(*(where(side > 0, positive, other) for side in (x.value, lo, hi)))


def relu(x: Any) -> Any:
    return maximum(x, 0)


def leaky_relu(x: Real, slope: Real) -> Real:
    """x if x > 0, and otherwise slope·x. For -∞·0, both NaN and the 0 of Relu are accepted."""
    return also(by_sign(x, x, x * slope), (x.value == -np.inf) & (slope.value == 0), 0)


def elu(x: Real, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Real:
    """scale·x if x > 0, and otherwise alpha·scale·(e^(input_scale·x) - 1)."""
    t = x if input_scale == 1 else x * constant(input_scale, x)
    curve = where(t.value == 0, 0, either(expm1(t), exp(t) - 1))
    if (alpha, scale) == (1, 1):
        return by_sign(x, x, curve)
    # The constants may be multiplied first, or one after the other, which is one more rounding.
    # In a working precision below float32, each constant may round too.
    roundings = 3 if x.precision.working.itemsize < 4 else 1
    negative = (curve * (alpha * scale)).within_roundings(roundings)
    # curve·alpha may overflow before the scale brings it back into range.
    negative = also(negative, x.precision.overflows(curve.value * alpha), negative.value * np.inf)
    return by_sign(x, x * constant(scale, x), negative)


def hard_sigmoid(x: Real, alpha: float = 1 / 6, beta: float = 0.5) -> Real:
    """alpha·x + beta, clipped to the range from 0 to 1."""
    # The extra roundings admit the form (x + 3) / 6, which may round the sum, 1/6 and the product.
    line = (x * alpha).within_roundings(2) + constant(beta, x)
    gate: Real = clip(line.within_roundings(2), 0, 1)
    return gate


def hard_swish(x: Real) -> Real:
    # x·min(max(x + 3, 0), 6) / 6 multiplies by 6 first, which may overflow.
    return also(gated(x, hard_sigmoid(x)), x.precision.overflows(6 * x.value.clip(0)), np.inf)


def gated(x: Real, gate: Real) -> Real:
    """x·gate, or x / (1/gate) within 2.5 ULP. For ∞·0, both NaN and the limit 0 are accepted."""
    y = sign_preserving_error(x * gate.clamp(0, 1), DIVISION_ULPS)
    return also(y, np.isinf(x.value) & (gate.value == 0), 0)


def scaled(x: Real, scale: float) -> Real:
    """scale·x. Open: 0·∞, since a kernel may have a path of its own for a scale of 0."""
    if scale == 1:
        return x
    return (x * constant(scale, x)).open_where(scale == 0 and np.isinf(x.value))


def swish(x: Real, scale: float = 1) -> Real:
    return gated(x, sigmoid(scaled(x, scale)))


def softplus(x: Real) -> Real:
    """ln(1 + e^x), with the budgets of exp and log. The result is finite even if e^x overflows."""
    u, budget = x.precision.u, x.precision.budget
    # A relative error in e^x is an absolute one in x.
    shifted = x.within(lambda x: 2 * u * np.minimum(exp_budget(x), budget), x)
    y = shifted.apply(lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))))
    y = with_fast_error(sign_preserving_error(y, ulps=3), FAST_LOG_ERROR)  # the budget of log
    # 1 + e^x rounds, and so does one more sum below 2 if a kernel adds and subtracts ln 2.
    return cancelled(y, roundings=2)


def mish(x: Real) -> Real:
    return gated(x, tanh(softplus(x)))


def normal_cdf(x: Real) -> Real:
    """The standard normal distribution Φ(x), as erfc(-x/√2) / 2 or (1 + erf(x/√2)) / 2."""
    root_of_half = np.sqrt(x.precision.exact.type(0.5))
    t = (x * -root_of_half).within_roundings(1)
    # In the second form, erf has 16 ULP and the sum one rounding, and then both are halved.
    erf_ulps = min(16, x.precision.budget)
    return cancelled(erfc(t) * 0.5, roundings=(erf_ulps + 1) / 2)


def gelu_exponent(x: Real) -> Real:
    """t = LINEAR·x + CUBIC·x³, the argument of the sigmoid in Gelu's tanh form.

    Both terms have the sign of x, so they cannot cancel, and the error is relative. The 8 roundings
    are those of three constants and five steps.
    """
    return x.apply(lambda x: x * (LINEAR + CUBIC * x * x)).within_roundings(8)


def tanh_gate(t: Real) -> Real:
    """sigmoid(t), or (1 + tanh(t/2)) / 2."""
    # In the second form, tanh has 5 ULP and the sum one rounding, and then both are halved.
    return cancelled(sigmoid(t), roundings=3)


def gelu(x: Real, approximate: str = "none") -> Real:
    """x·Φ(x) if `approximate` is "none", or its approximation if that is "tanh"."""
    return gated(x, tanh_gate(gelu_exponent(x)) if approximate == "tanh" else normal_cdf(x))
