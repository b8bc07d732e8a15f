"""The derivatives of the activation functions, which are called *slopes* here.

A gradient is the incoming gradient times the slope. A slope is kept as factors, since a kernel may
multiply in any order: that of a sigmoid s is (s, 1 - s). A *gate* is the factor from 0 to 1 by
which an activation multiplies x. `cancelled`, from activations.py, allows the absolute error of a
formula such as 1 - s, whose terms cancel.
"""

from typing import Any, NamedTuple

import numpy as np

from opcert.reference.arithmetic.combining import also
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.activations import (
    CUBIC,
    LINEAR,
    cancelled,
    gelu_exponent,
    normal_cdf,
    softplus,
    tanh_gate,
)
from opcert.reference.primitives.elementary import exp, sigmoid, tanh
from opcert.reference.primitives.elementwise import clip, product

#: Beyond this |x|, each slope here is 0 or 1 even in double: e^-1024 is 2^-1477.
_FLAT = 1024


class Slope(NamedTuple):
    """A derivative, as the factors whose product it is."""

    factors: tuple[Real, ...]
    #: Marks where the usual formula meets ∞·0. Both NaN and the limit are accepted there.
    undefined: Any = False

    def times(self, *gradient: Real) -> Real:
        """The product of the slope and the incoming gradient, which may have factors too."""
        factors = (*gradient, *self.factors)
        y = product(*factors) if len(factors) > 2 else factors[0] * factors[1]
        return also(y, self.undefined, np.nan)


def complement(t: Real) -> Real:
    """sigmoid(-t), or 1 - sigmoid(t).

    Near 1, a sigmoid is off by 2.5u from its division and u from its sum. Multiplied out, as in
    1 + (t - t·sigmoid(t)), the formula has two more roundings of terms of size t.
    """
    return cancelled(sigmoid(-t), roundings=5.5)


def sigmoid_slope(x: Real) -> Slope:
    return Slope((sigmoid(x), complement(x)))


def swish_slope(t: Real) -> Slope:
    """The slope of x·sigmoid(t), where t is a multiple of x."""
    clipped = _clipped(t)
    return Slope(
        _gate_slope(sigmoid(clipped), t=clipped, rate=clipped),
        undefined=_may_be_infinite(t, t.value),
    )


def gelu_slope(x: Real, approximate: str = "none") -> Slope:
    """Gelu's slope: Φ(x) + x·φ(x), for the normal distribution Φ and its density φ.

    If `approximate` is "tanh", it is the slope of that approximation.
    """
    clipped = _clipped(x)
    if approximate == "tanh":
        t = gelu_exponent(clipped)
        # x·dt/dx has the 8 roundings of t, and one more for the factor 3.
        rate = clipped.apply(lambda x: x * (LINEAR + 3 * CUBIC * x * x)).within_roundings(9)
        cube = x.value * x.value * x.value
        return Slope(_gate_slope(tanh_gate(t), t, rate), undefined=_may_be_infinite(x, cube))
    # As (x/√2)², the exponent has 4 roundings: the constant and the product, doubled by the square.
    bell = exp(clipped.apply(lambda x: -x * x / 2, turns=[0]).within_roundings(4))
    two_pi = 8 * np.arctan(x.precision.exact.type(1))  # math.pi is too short for judging double
    # 1/√(2π) may be the product of two rounded constants, so φ has four roundings more.
    density = (bell * (1 / np.sqrt(two_pi))).within_roundings(4)
    # A kernel may add x·φ to erf before it adds the 1, which rounds among terms near 1.
    term = clipped * cancelled(density, roundings=1)
    return Slope((normal_cdf(clipped) + term,), undefined=np.isinf(x.value))


def mish_slope(x: Real, gate: Real | None = None) -> Slope:
    """Mish's slope: gate + x·sigmoid(x)·(1 - gate²), where gate = tanh(softplus(x)).

    Pass `gate` if the kernel gets it as an input. Otherwise it is computed from x.
    """
    if gate is not None:
        # As (1 - gate)·(1 + gate), the last factor has three roundings.
        return Slope((gate + product(x, sigmoid(x), (1 - gate * gate).within_roundings(3)),))
    clipped = _clipped(x)
    soft = softplus(clipped)
    # 1 - tanh² has tanh's 5 ULP twice, and the rounding of the square.
    sech_squared = cancelled(soft.apply(lambda t: np.cosh(t) ** -2), roundings=11)
    return Slope(
        (tanh(soft) + product(clipped, sigmoid(clipped), sech_squared),),
        undefined=np.isinf(x.value),
    )


def hard_swish_slope(x: Real) -> Real:
    """x/3 + 1/2, which is the slope from -3 to 3."""
    # The extra roundings admit two other forms. In (2x + 3) / 6, the constant 1/6 and the product
    # round after the sum. Autograd adds dy·(x + 3)/6 to dy·x/6, each of which has up to three
    # roundings before they cancel.
    return ((x / 3).within_roundings(3) + 0.5).within_roundings(2)


def elu_slope(x: Real, alpha: Real, scale: Real, rate: Real, is_result: bool) -> Slope:
    """Elu's slope below 0: rate·alpha·scale·e^(rate·x), where `rate` is Elu's `input_scale`.

    With `is_result`, x is Elu's output instead, and the same slope is rate·(x + alpha·scale).
    """
    if is_result:
        return Slope((rate, x + alpha * scale))
    return Slope((rate, alpha, scale, exp(x * rate)))


def _gate_slope(gate: Real, t: Real, rate: Real) -> tuple[Real, Real]:
    """gate·(1 + rate·(1 - gate)): the slope of x·gate, where gate = sigmoid(t), rate = x·dt/dx."""
    # Multiplied out, the second term has two more products.
    return gate, 1 + (rate * complement(t)).within_roundings(2)


def _clipped(x: Real) -> Real:
    """x, clipped to where the slopes are flat, so that an infinite x gives the limit."""
    clipped: Real = clip(x, -_FLAT, _FLAT)
    return clipped


def _may_be_infinite(x: Real, intermediate: Any) -> Any:
    """Marks where an intermediate value is infinite, or may overflow in x's precision."""
    return np.isinf(intermediate) | x.precision.overflows(intermediate)
