"""Activations that are built on e^x, and their gradients.

In primitives/, activations.py has their bounds, and slopes.py their derivatives (*slopes*):
`slope.times(dy)` is the gradient. domain.py here has the hard inputs. The aims in this file give a
gradient the inputs that a forward pass could have saved.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, dimensions, elementwise, product
from opcert.reference.arithmetic.budgets import constant
from opcert.reference.arithmetic.combining import also
from opcert.reference.declaration import pointwise
from opcert.reference.operators.activations.domain import (
    DY,
    X,
    exponent_marks,
    multipliers,
    over_the_curve,
    whole_range,
    whole_slope,
)
from opcert.reference.primitives import activations, elementary
from opcert.reference.primitives.activations import by_sign, scaled
from opcert.reference.primitives.elementwise import minimum
from opcert.reference.primitives.slopes import elu_slope, mish_slope, swish_slope
from opcert.specs.dtypes import Array, DType, Shape

# Selu has the second alpha and scale. Celu's input_scale is 1/alpha.
_ELU = {
    "alpha": Attr(1.0, 1.6732632, 0.0, -2.0, magnitudes=(1e-3, 1e2)),
    "scale": Attr(1.0, 1.050701, -0.5, magnitudes=(1e-3, 1e2)),
    "input_scale": Attr(1.0, 0.3, -2.0, magnitudes=(1e-3, 1e2)),
}
# CANN's kernel has paths of its own for 0 and -1.
_SWISH = {"scale": Attr(1.0, 1.702, -1.0, 0.0, 0.1, magnitudes=(1e-3, 1e2))}


def elu_marks(dtype: DType, input_scale: float, **attrs: Any) -> list[float]:
    """Elu's landmarks: those of e^(input_scale·x)."""
    return exponent_marks(dtype, input_scale)


def from_x_or_result(shape: Shape, draw: Draw) -> Form:
    """The shape family of EluGradV2, whose second input is x or, with is_result, Elu's result.

    With is_result, alpha is never negative. Otherwise the result would not tell the sign of x.
    """
    is_result = draw.pick("is_result", [False, True])
    alpha = draw.pick("alpha of a result", [1.0, float(np.float32(1.6732632)), 0.0, 0.125])
    if is_result:
        return Form([Data(shape)] * 2, attrs={"is_result": True, "alpha": alpha})
    return Form([Data(shape)] * 2, attrs={"is_result": False})


def sigmoid_results(rng: Generator, y: Array, dy: Array) -> dict[str, Array]:
    """Values of y that a sigmoid could have given."""
    return {"y": 1 / (1 + np.exp(-over_the_curve(rng, y.shape))), "dy": multipliers(rng, dy.shape)}


def elu_results(
    rng: Generator, dy: Array, y: Array, alpha: float = 1, scale: float = 1, **attrs: Any
) -> dict[int, Array]:
    """Values of y that Elu gives for a negative x.

    Inputs are given by position, since EluGrad and EluGradV2 name them differently.
    """
    negative = alpha * scale * np.expm1(-abs(over_the_curve(rng, y.shape)))
    return {DY: multipliers(rng, dy.shape), X: negative}


def with_tanhx(rng: Generator, dy: Array, x: Array, tanhx: Array | None) -> dict[str, Array]:
    """x over the whole curve, with the tanhx that the forward pass would have saved."""
    x = over_the_curve(rng, x.shape)
    return {"grad": multipliers(rng, dy.shape), "x": x, "tanhx": np.tanh(np.logaddexp(0, x))}


@pointwise("Sigmoid", landmarks=exponent_marks, aims=whole_range(), monotonic=True)
def sigmoid(x: Real) -> Real:
    """1 / (1 + e^-x), with the budgets of exp and division. It may be 0 where e^-x overflows."""
    return elementary.sigmoid(x).clamp(0, 1)


@pointwise(
    "SigmoidGrad", shapes=elementwise(2), landmarks=[0, 1, 0.5], aims={"sigmoids": sigmoid_results}
)
def sigmoid_grad(y: Real, dy: Real) -> Real:
    """dy·y·(1 - y), multiplied in any order, or dy·(y - y²). Open: only some orders overflow."""
    # `rest` is 1 - y. In dy·(y - y²) the square rounds by up to u·y², unless y is 1. That is the
    # same as an error of u·y in 1 - y, so allow that much more.
    rest = (1 - y).within(lambda at: y.precision.u * abs(at) * (at != 1), y)
    # For an infinite y, y - y² may be ∞ - ∞.
    return also(product(dy, y, rest), np.isinf(y.value), np.nan)


@pointwise("Elu", attrs=_ELU, landmarks=elu_marks, aims=whole_range(scale_attr="input_scale"))
def elu(x: Real, alpha: float, scale: float, input_scale: float) -> Real:
    """scale·x if x > 0, and otherwise alpha·scale·(e^(input_scale·x) - 1), by exp or by expm1."""
    return activations.elu(x, alpha, scale, input_scale)


@pointwise("EluGrad", shapes=elementwise(2), landmarks=[0, -0.0, -1], aims={"results": elu_results})
def elu_grad(grads: Real, y: Real) -> Real:
    """grads·(min(y, 0) + 1), where y is Elu's result. Open: y is NaN."""
    return (grads * (y.lift(minimum(y, 0)) + 1)).open_where(np.isnan(y.value))


@pointwise(
    "EluGradV2",
    shapes=Shapes(from_x_or_result),
    attrs={**_ELU, "is_result": Attr(False)},
    landmarks=elu_marks,
    aims={**whole_slope(scale_attr="input_scale"), "results": elu_results},
)
def elu_grad_v2(
    grads: Real, x: Real, alpha: float, scale: float, input_scale: float, is_result: bool
) -> Real:
    """grads·scale if x > 0, and otherwise grads·input_scale·alpha·scale·e^(input_scale·x).

    With is_result, x is Elu's result, alpha is not negative, and the latter is
    grads·input_scale·(x + alpha·scale). Factors may be multiplied in any order.
    Open: x is NaN, or only some orders overflow.
    """
    alpha_, scale_, rate = (constant(value, x) for value in (alpha, scale, input_scale))
    below = elu_slope(x, alpha_, scale_, rate, is_result).times(grads)
    # `by_sign` takes its second argument where x > 0, and its third elsewhere.
    return by_sign(x, grads * scale_, below).open_where(np.isnan(x.value))


@pointwise("Swish", attrs=_SWISH, landmarks=exponent_marks, aims=whole_range(scale_attr="scale"))
def swish(x: Real, scale: float) -> Real:
    """x·sigmoid(scale·x), or x / (1 + e^(-scale·x)). For ∞·0 it may be NaN or 0."""
    return activations.swish(x, scale)


@pointwise(
    "SwishGrad",
    shapes=elementwise(3),
    attrs=_SWISH,
    landmarks=exponent_marks,
    aims=whole_slope(scale_attr="scale"),
)
def swish_grad(grad: Real, x: Real, y: Real, scale: float) -> Real:
    """As SiluGrad, at scale·x. y is not read."""
    return swish_slope(scaled(x, scale)).times(grad)


@pointwise("SiluGrad", shapes=elementwise(2), landmarks=exponent_marks, aims=whole_slope())
def silu_grad(dy: Real, x: Real) -> Real:
    """dy·s·(1 + x·(1 - s)), where s = sigmoid(x). An infinite x may give NaN or the limit."""
    return swish_slope(x).times(dy)


@pointwise("Softplus", landmarks=exponent_marks, aims=whole_range(), monotonic=True)
def softplus(x: Real) -> Real:
    """ln(1 + e^x), with the budgets of exp and log. The sum may round, but may not overflow."""
    return activations.softplus(x)


@pointwise("SoftplusGrad", landmarks=exponent_marks, aims=whole_slope())
def softplus_grad(gradients: Real, features: Real) -> Real:
    """gradients·sigmoid(features), or gradients / (1 + e^-features)."""
    return activations.gated(gradients, elementary.sigmoid(features))


@pointwise("Mish", landmarks=exponent_marks, aims=whole_range())
def mish(x: Real) -> Real:
    """x·tanh(softplus(x)), or the same as a ratio of exponentials. -∞ may give NaN or 0."""
    return activations.mish(x)


@pointwise(
    "MishGrad",
    shapes=dimensions("..., ..., ...?"),
    landmarks=exponent_marks,
    aims={"whole range": with_tanhx},
)
def mish_grad(grad: Real, x: Real, tanhx: Real | None) -> Real:
    """grad·(t + x·sigmoid(x)·(1 - t²)), where t is tanhx, or without it tanh(softplus(x))."""
    return mish_slope(x, tanhx).times(grad)
