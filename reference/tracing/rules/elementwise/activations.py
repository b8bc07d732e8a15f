"""Activation functions and their derivatives, in each of their usual forms."""

from collections.abc import Callable

from opcert.reference.arithmetic.combining import either
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives import activations, slopes
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.elementwise.choices import chosen
from opcert.reference.tracing.rules.elementwise.comparisons import compared
from opcert.reference.tracing.rules.step import Step, rule

_WITHOUT_ARGUMENTS: dict[str, Callable[[Real], Real]] = {
    "silu": activations.swish,
    "mish": activations.mish,
    "hardsigmoid": activations.hard_sigmoid,
    "hardswish": activations.hard_swish,
}


@rule(*_WITHOUT_ARGUMENTS)
def without_arguments(step: Step, x: Node) -> Real:
    return _WITHOUT_ARGUMENTS[step.node.op](step.real(x))


@rule("gelu")
def gelu(step: Step, x: Node, approximate: str) -> Real:
    return activations.gelu(step.real(x), approximate)


@rule("leaky_relu")
def leaky_relu(step: Step, x: Node, negative_slope: float) -> Real:
    return activations.leaky_relu(step.real(x), step.real(negative_slope))


@rule("elu")
def elu(step: Step, x: Node, alpha: float, scale: float, input_scale: float) -> Real:
    return activations.elu(step.real(x), alpha, scale, input_scale)


@rule("softplus")
def softplus(step: Step, x: Node, beta: float, threshold: float) -> Real:
    """ln(1 + e^(beta·x)) / beta, or x itself where beta·x is above the threshold."""
    real = step.real(x)
    t = activations.scaled(real, beta)
    y = activations.softplus(t)
    if beta != 1:
        y = quotient(y, step.real(beta))
    # Past the usual threshold of 20, x and the formula differ by far less than a rounding. So a
    # kernel may use the formula there too, with 3 ULP for its logarithm and 1 for its sum.
    linear = compared(step, "gt", t, t.lift(threshold))
    return chosen(linear, real.within_ulps(4), y)


@rule("gelu_backward")
def gelu_backward(step: Step, grad: Node, self: Node, approximate: str) -> Real:
    return _times(step, slopes.gelu_slope(step.real(self), approximate), grad)


@rule("silu_backward", "mish_backward")
def gate_backward(step: Step, grad: Node, self: Node) -> Real:
    slope = slopes.swish_slope if step.node.op == "silu_backward" else slopes.mish_slope
    return _times(step, slope(step.real(self)), grad)


def _times(step: Step, slope: slopes.Slope, grad: Node) -> Real:
    """The incoming gradient times an activation's slope, which is its derivative.

    In a gated unit such as SwiGLU, the gradient is itself a product. A kernel may then multiply its
    two factors and the slope in any order.
    """
    y = slope.times(step.real(grad))
    if grad.op != "mul":
        return y
    return either(y, slope.times(*map(step.real, grad.args.values())))
