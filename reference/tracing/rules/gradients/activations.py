"""The gradients of piecewise activations, whose slope is chosen by comparing x with a threshold.

Open: x is NaN. A kernel may test x > t or x <= t, which differ there, and so do PyTorch's own
loops.
"""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.activations import cancelled
from opcert.reference.primitives.slopes import Slope, elu_slope, hard_swish_slope
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.elementwise.choices import chosen
from opcert.reference.tracing.rules.elementwise.comparisons import compared
from opcert.reference.tracing.rules.step import Step, rule

#: A kernel that also computes Elu's forward pass may recover e^x from its result, e^x - 1. That has
#: this absolute error, in u: 6 for expm1's 3 ULP, and 1 each for two products and a sum.
_ROUNDINGS_FROM_THE_RESULT = 9


def _by_comparison(step: Step, x: Node, test: str, limit: Any, passed: Real, failed: Real) -> Real:
    """`passed` where x meets the `test` against `limit`, such as "lt", and `failed` elsewhere."""
    real = step.real(x)
    condition = compared(step, test, real, step.real(limit))
    return chosen(condition, passed, failed).open_where(np.isnan(real.value))


@rule("hardtanh_backward", exact=True)
def hardtanh(step: Step, grad: Node, self: Node, min_val: float, max_val: float) -> Real:
    """grad where min_val < x < max_val, and 0 elsewhere."""
    zero = step.real(0)
    below = _by_comparison(step, self, "lt", max_val, passed=step.unrounded(grad), failed=zero)
    return _by_comparison(step, self, "gt", min_val, passed=below, failed=zero)


@rule("hardshrink_backward", "softshrink_backward", exact=True)
def shrink(step: Step, grad: Node, self: Node, lambd: float) -> Real:
    """grad where |x| > lambd, and 0 elsewhere."""
    dy = step.unrounded(grad)
    not_above = _by_comparison(step, self, "lt", -lambd, passed=dy, failed=step.real(0))
    return _by_comparison(step, self, "gt", lambd, passed=dy, failed=not_above)


@rule("hardswish_backward")
def hardswish(step: Step, grad: Node, self: Node) -> Real:
    """0 up to x = -3, grad·(x/3 + 1/2) between, and grad from x = 3."""
    dy = step.real(grad)
    slope = hard_swish_slope(step.real(self))
    above = _by_comparison(step, self, "lt", 3, passed=dy * slope, failed=dy)
    return _by_comparison(step, self, "gt", -3, passed=above, failed=step.real(0))


@rule("elu_backward")
def elu(
    step: Step,
    grad: Node,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    self_or_result: Node,
) -> Real:
    """grad·scale above 0, and grad times the exponential slope elsewhere.

    With `is_result`, the last argument is Elu's output, and otherwise its input.
    """
    dy, x = step.real(grad), step.real(self_or_result)
    slope = elu_slope(x, step.real(alpha), step.real(scale), step.factor(input_scale), is_result)
    if step.node.is_backward and not is_result:
        *constants, exponential = slope.factors
        slope = Slope((*constants, cancelled(exponential, _ROUNDINGS_FROM_THE_RESULT)))
    return _by_comparison(
        step, self_or_result, "gt", 0, passed=dy * step.real(scale), failed=slope.times(dy)
    )
