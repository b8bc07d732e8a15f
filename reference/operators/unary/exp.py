"""Exp, which in CANN is base^(scale·x + shift).

That is e^t for t = (scale·x + shift)·ln(base). The landmarks and the aim choose values of t, and
work back to x.
"""

import math
from typing import Any

import numpy as np

from opcert.reference import Attr, Real
from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.values import range_limits
from opcert.reference.primitives import elementary
from opcert.reference.primitives.elementary import SATURATED
from opcert.reference.primitives.scaling import affine
from opcert.specs.dtypes import Array, DType, limits


def log_of(base: float) -> float:
    """ln(base), where -1 means e."""
    return 1.0 if base == -1 else math.log(base)


def input_for(t: Array, base: float, scale: float, shift: float) -> Array:
    """The x at which the exponent is t."""
    return (t / (log_of(base) or 1) - shift) / (scale or 1)


def thresholds(dtype: DType, **attrs: float) -> Array:
    """Exp's landmarks: the x at which the result is 1, overflows, turns subnormal or reaches 0.

    They are given both for this dtype and for float32.
    """
    logs = np.log(range_limits(dtype))
    # Add each limit's half too. A result rounds to 0 from half the smallest subnormal, and near
    # overflow kernels compute half of the result and then double it.
    return input_for(np.concatenate([[0], logs, logs - math.log(2)]), **attrs)


def whole_range(rng: np.random.Generator, x: Array, **attrs: float) -> dict[str, Array]:
    """An aim: x for which t is spread over all finite results, whatever the attributes are."""
    # The limit of |t|: results near 1, over float16's range, or over float32's (SATURATED is 104).
    reach = rng.choice([1, 18, SATURATED], x.shape)
    return {"x": input_for(rng.uniform(-1, 1, x.shape) * reach, **attrs)}


@pointwise(
    "Exp",
    attrs={
        "base": Attr(-1.0, 2.0, 10.0, 0.5, 1.0, math.e, magnitudes=(2e-6, 1e30), signed=False),
        "scale": Attr(1.0, 2.0, -1.0, 0.5, 0.0, -0.3, magnitudes=(2e-30, 5e29)),
        "shift": Attr(0.0, 1.0, -2.5, 100.1, magnitudes=(2e-30, 5e29)),
    },
    landmarks=thresholds,
    aims={"whole range": whole_range},
    monotonic=True,
)
def exp(x: Real, base: float, scale: float, shift: float) -> Real:
    """base^(scale·x + shift), where base -1 means e."""
    if (base, scale, shift) == (-1, 1, 0):
        return elementary.exp(x)
    # t = (scale·x + shift)·ln(base), with at most six roundings: the product, the sum, ln(base),
    # the product with it, and a change to base 2 (a constant and a product).
    t = affine(x, scale, shift, times=log_of(base), roundings=6)
    return elementary.exp(t.open_where(_depends_on_the_method(x, base, scale, shift, t)))


def _depends_on_the_method(x: Real, base: float, scale: float, shift: float, t: Real) -> Any:
    """A mask of the elements to leave unjudged, or False if there are none.

    There, valid ways to compute t give results so different that no one bound covers them.
    """
    precision = x.precision
    # Whether a kernel may compute in float16. bfloat16 has nearly float32's range.
    is_narrow = precision.max < limits(FLOAT32).max / 2
    if base != 1 and not is_narrow:
        return False
    product = scale * x.value
    power = product + shift
    depends: Any = False
    if base == 1:  # infinity·0 is NaN, but pow(1, anything) is 1
        depends = ~np.isfinite(power) | precision.overflows(power)
    if is_narrow:  # a float16 step may overflow while e^t is still in range
        step_overflows = precision.overflows(product) | precision.overflows(power)
        depends = depends | (step_overflows & (abs(t.value) < SATURATED))
    return depends
