"""Log, which in CANN is the logarithm of t = scale·x + shift to any base.

The landmarks and the aim choose values of t, and work back to x.
"""

import math

import numpy as np

from opcert.reference import Attr, Real
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.operands import attribute
from opcert.reference.operators.shared.values import range_limits
from opcert.reference.primitives import elementary
from opcert.specs.dtypes import Array, DType


def input_for(t: Array, base: float, scale: float, shift: float) -> Array:
    """The x at which the logarithm's argument is t."""
    return (t - shift) / (scale or 1)


def thresholds(dtype: DType, **attrs: float) -> Array:
    """Log's landmarks: the x at which t is 0, 1, 2, an end of the range, √(1/2) or √2.

    Kernels reduce the mantissa to the interval between the last two.
    """
    return input_for(np.array([0, 1, 0.5**0.5, 2**0.5, 2, *range_limits(dtype)]), **attrs)


def positive(rng: np.random.Generator, x: Array, **attrs: float) -> dict[str, Array]:
    """An aim: x for which t is positive, and so has a logarithm, whatever the attributes are."""
    # The limit of |log2 t|: t is near 1, or anywhere in float16's range, or in float32's.
    reach = rng.choice([0.1, 15, 127], x.shape)
    return {"x": input_for(2 ** (rng.uniform(-1, 1, x.shape) * reach), **attrs)}


@pointwise(
    "Log",
    attrs={
        "base": Attr(-1.0, 2.0, 10.0, 0.5, math.e, magnitudes=(2e-6, 1e30), signed=False),
        "scale": Attr(1.0, 2.0, -1.0, 0.3, 0.0, magnitudes=(2e-30, 5e29)),
        "shift": Attr(0.0, 1.0, -2.5, 100.1, magnitudes=(2e-30, 5e29)),
    },
    landmarks=thresholds,
    aims={"positive": positive},
    monotonic=True,
)
def log(x: Real, base: float, scale: float, shift: float) -> Real:
    """The logarithm of scale·x + shift, where base -1 means e and any other is positive and not 1.

    The product and the sum may round, then ln has 3 ULP, and another base adds a second ln and a
    division of 2.5 ULP (OpenCL). Open: the argument overflows, or may round to or across 0.
    """
    t, precision = x, x.precision
    if (scale, shift) != (1, 0):
        t = x * attribute(scale, x) + attribute(shift, x)
        exact = t.value
        # opcert's own float64 sum rounds too. Allow for that, since the logarithm of a sum near 1
        # magnifies it.
        t = t.within(lambda t: np.finfo(precision.exact).eps * abs(t), t)
        overflows = precision.overflows(exact) | precision.overflows(x.value * scale)
        may_vanish = (exact != 0) & (abs(exact) < precision.underflow)
        t = t.open_where((overflows & (exact > 0)) | may_vanish)
    y = elementary.log(t)
    if base == -1:
        return y
    return (y / attribute(base, x).apply(np.log, ulps=3)).within_ulps(2.5)
