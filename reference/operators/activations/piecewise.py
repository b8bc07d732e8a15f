"""Activations that are made of straight lines or a parabola, and their gradients.

`by_sign(x, a, b)` is a where x > 0, and b elsewhere.
"""

from typing import Any

import numpy as np

from opcert.reference import Attr, Real, clip, either, elementwise, where
from opcert.reference.arithmetic.budgets import constant
from opcert.reference.arithmetic.combining import also
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.operands import NUMBERS, converted, unmixed
from opcert.reference.operators.shared.values import both_signs, greatest_values
from opcert.reference.primitives import activations
from opcert.reference.primitives.activations import by_sign
from opcert.reference.primitives.slopes import hard_swish_slope
from opcert.specs.dtypes import DType

# A slope above 1 catches a kernel that computes max(x, slope·x). 0.01 and 1e-8 catch one that
# rounds the slope to float16, which represents neither.
_SLOPE = {"negative_slope": Attr(0.0, 0.01, 0.2, 1.0, 2.5, -0.5, 1e-8, magnitudes=(1e-6, 1e3))}
_LINE = {
    "alpha": Attr(1 / 6, 0.2, 1.0, -0.25, 0.0, magnitudes=(1e-4, 1e2)),
    "beta": Attr(0.5, 0.6, 0.0, 1.0, -2.0, magnitudes=(1e-2, 1e2)),
}


def corners(dtype: DType, alpha: float, beta: float) -> list[float]:
    """HardSigmoid's landmarks: the x at which alpha·x + beta is 0 and 1, and x = 0."""
    return [(end - beta) / (alpha or 1) for end in (0, 1)] + [0]


def swish_corners(dtype: DType) -> list[float]:
    """HardSwish's landmarks: its corners ±3, its minimum at -1.5, 0, 6, and where 6x or x²
    overflows.
    """
    largest = greatest_values(dtype)
    return both_signs(3, 0, 1.5, 6, *largest / 6, *largest**0.5)


def blocked(dy: Real) -> Real:
    """The gradient where the slope is 0. A kernel may select 0, or multiply dy by 0 and get NaN."""
    return also(dy.exactly(np.zeros(dy.shape)), ~np.isfinite(dy.value), np.nan)


@unmixed("Relu", dtypes=NUMBERS, landmarks=[0.0, -0.0], monotonic=True)
def relu(x: Any) -> Any:
    """max(x, 0), exactly. NaN stays NaN."""
    return activations.relu(x)


@unmixed("ReluGrad", dtypes=NUMBERS, landmarks=[0.0, -0.0])
def relu_grad(gradients: Any, features: Any) -> Any:
    """gradients where features > 0, and otherwise 0 or gradients·0. Open: features is NaN."""
    if not isinstance(features, Real):
        return np.where(features > 0, gradients, 0)
    return by_sign(features, gradients, blocked(gradients)).open_where(np.isnan(features.value))


@pointwise("LeakyRelu", attrs=_SLOPE, landmarks=[0.0, -0.0], monotonic=True)
def leaky_relu(x: Real, negative_slope: float) -> Real:
    """x if x > 0, and otherwise negative_slope·x, rounded once. -∞·0 may be NaN or 0."""
    return activations.leaky_relu(x, constant(negative_slope, x))


@pointwise("LeakyReluGrad", attrs=_SLOPE, landmarks=[0.0, -0.0])
def leaky_relu_grad(gradients: Real, features: Real, negative_slope: float) -> Real:
    """gradients where features > 0, and otherwise negative_slope·gradients, rounded once.

    Open: features is NaN.
    """
    leak = gradients * constant(negative_slope, gradients) if negative_slope else blocked(gradients)
    return by_sign(features, gradients, leak).open_where(np.isnan(features.value))


@unmixed("HardSigmoid", attrs=_LINE, dtypes=NUMBERS, landmarks=corners, monotonic=True)
def hard_sigmoid(x: Any, alpha: float, beta: float, precision: Precision) -> Real:
    """alpha·x + beta, clipped to [0, 1]. It may be computed as (x + 3) / 6.

    Integers may pass through float32, and the result is truncated.
    """
    if isinstance(x, Real):
        return activations.hard_sigmoid(x, alpha, beta)
    gate: Real = clip(converted(x, precision) * alpha + beta, 0, 1)
    return gate.apply(np.trunc)


@pointwise(
    "HardSigmoidGrad",
    shapes=elementwise(2),
    attrs=_LINE,
    landmarks=corners,
)
def hard_sigmoid_grad(grads: Real, x: Real, alpha: float, beta: float) -> Real:
    """alpha·grads where 0 < alpha·x + beta < 1, and otherwise 0 or grads·0.

    Where rounding decides which it is, either is accepted. Open: alpha·x is NaN.
    """
    line = x * constant(alpha, x) + constant(beta, x)
    passed = (grads * constant(alpha, x)).within_roundings(1)  # as grads / 6
    # Decide the branch from the exact line and from each of its bounds, and accept all three.
    lo, hi, _ = line.settled()
    sides = (where((at > 0) & (at < 1), passed, blocked(grads)) for at in (line.value, lo, hi))
    return either(*sides).open_where(np.isnan(line.value))


@pointwise("HardSwish", landmarks=swish_corners)
def hard_swish(x: Real) -> Real:
    """x·min(max(x/6 + 1/2, 0), 1), or x·min(max(x + 3, 0), 6) / 6, which may overflow at 6x.

    -∞ may give NaN or 0.
    """
    return activations.hard_swish(x)


def hard_swish_gradient(dy: Real, x: Real, bends: Any) -> Real:
    """dy times HardSwish's slope.

    `bends` is a mask of the elements on the parabola. Elsewhere the slope is 1 if x > 0, else 0.
    """
    outside = by_sign(x, dy, blocked(dy))
    return where(bends, dy * hard_swish_slope(x), outside).open_where(np.isnan(x.value))


@pointwise("HardSwishGrad", shapes=elementwise(2), landmarks=swish_corners)
def hard_swish_grad(grad: Real, x: Real) -> Real:
    """grad·(x/3 + 1/2) if |x| <= 3, grad above that, and 0 or grad·0 below. Open: x is NaN."""
    return hard_swish_gradient(grad, x, abs(x.value) <= 3)


@pointwise("HardSwishGradV2", shapes=elementwise(2), landmarks=swish_corners)
def hard_swish_grad_v2(grad: Real, x: Real) -> Real:
    """As HardSwishGrad, but the slope is 0 at -3 and 1 at 3."""
    return hard_swish_gradient(grad, x, abs(x.value) < 3)
