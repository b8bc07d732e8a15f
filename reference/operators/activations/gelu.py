"""Gelu, its two approximations, and their gradients.

In primitives/, activations.py has their bounds, and slopes.py their derivatives (*slopes*):
`slope.times(dy)` is the gradient. `FAST` is 1.702, the scale of x in FastGelu's sigmoid.
"""

from functools import partial

from opcert.reference import Attr, Real, elementwise
from opcert.reference.declaration import pointwise
from opcert.reference.domain.families import broadcast
from opcert.reference.domain.forms import Data, Draw, Form, Shapes
from opcert.reference.operators.activations.domain import (
    exponent_marks,
    gelu_marks,
    whole_range,
    whole_slope,
)
from opcert.reference.primitives import activations
from opcert.reference.primitives.activations import FAST, scaled
from opcert.reference.primitives.slopes import gelu_slope, swish_slope
from opcert.specs.dtypes import Shape

_APPROXIMATE = {"approximate": Attr("none", "tanh")}
_fast_marks = partial(exponent_marks, scale=FAST)


def with_unread_result(shape: Shape, draw: Draw) -> Form:
    """dy and x broadcast against each other, and y has the output's shape."""
    return Form([*broadcast(2).form(shape, draw).inputs, Data(shape)])


@pointwise("GeluV2", attrs=_APPROXIMATE, landmarks=gelu_marks, aims=whole_range())
def gelu_v2(x: Real, approximate: str) -> Real:
    """x·(1 + erf(x/√2))/2, or with "tanh", x·(1 + tanh(√(2/π)·(x + 0.044715x³)))/2.

    The sum may cancel, or give way to erfc or a sigmoid. -∞ may give NaN or 0.
    """
    return activations.gelu(x, approximate)


@pointwise("Gelu", landmarks=gelu_marks, aims=whole_range())
def gelu(x: Real) -> Real:
    """GeluV2 with "tanh"."""
    return activations.gelu(x, "tanh")


@pointwise("FastGelu", landmarks=_fast_marks, aims=whole_range())
def fast_gelu(x: Real) -> Real:
    """Swish with a scale of 1.702."""
    return activations.swish(x, FAST)


@pointwise("GeluGradV2", attrs=_APPROXIMATE, landmarks=gelu_marks, aims=whole_slope())
def gelu_grad_v2(dy: Real, x: Real, approximate: str) -> Real:
    """dy times GeluV2's slope. It may be NaN where x is infinite, or with "tanh" where x³ is."""
    return gelu_slope(x, approximate).times(dy)


@pointwise("GeluGrad", shapes=Shapes(with_unread_result), landmarks=gelu_marks, aims=whole_slope())
def gelu_grad(dy: Real, x: Real, y: Real) -> Real:
    """GeluGradV2 with "tanh". y is not read."""
    return gelu_slope(x, "tanh").times(dy)


@pointwise("FastGeluGrad", shapes=elementwise(2), landmarks=_fast_marks, aims=whole_slope())
def fast_gelu_grad(dy: Real, x: Real) -> Real:
    """SwishGrad with a scale of 1.702."""
    return swish_slope(scaled(x, FAST)).times(dy)
