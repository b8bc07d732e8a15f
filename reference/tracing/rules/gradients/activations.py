"""Slopes that are chosen by a comparison.

Open: the input is NaN. A kernel may test for either side, and PyTorch's own loops differ.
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

#: A kernel that has Elu's forward pass too may take e^x from its result, e^x - 1. There expm1 has
#: 3 ULP, which is 6 roundings, and the two products and the sum have one each.
_ROUNDINGS_FROM_THE_RESULT = 9


def _by_comparison(step: Step, x: Node, test: str, limit: Any, passed: Real, failed: Real) -> Real:
    """`passed` where x compares with the limit as the ATen operator `test` says, else `failed`."""
    real = step.real(x)
    condition = compared(step, test, real, step.real(limit))
    return chosen(condition, passed, failed).open_where(np.isnan(real.value))


@rule("hardtanh_backward", exact=True)
def hardtanh(step: Step, grad: Node, self: Node, min_val: float, max_val: float) -> Real:
    zero = step.real(0)
    below = _by_comparison(step, self, "lt", max_val, passed=step.unrounded(grad), failed=zero)
    return _by_comparison(step, self, "gt", min_val, passed=below, failed=zero)


@rule("hardshrink_backward", "softshrink_backward", exact=True)
def shrink(step: Step, grad: Node, self: Node, lambd: float) -> Real:
    dy = step.unrounded(grad)
    not_above = _by_comparison(step, self, "lt", -lambd, passed=dy, failed=step.real(0))
    return _by_comparison(step, self, "gt", lambd, passed=dy, failed=not_above)


@rule("hardswish_backward")
def hardswish(step: Step, grad: Node, self: Node) -> Real:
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
    dy, x = step.real(grad), step.real(self_or_result)
    slope = elu_slope(x, step.real(alpha), step.real(scale), step.factor(input_scale), is_result)
    if step.node.is_backward and not is_result:
        *constants, exponential = slope.factors
        slope = Slope((*constants, cancelled(exponential, _ROUNDINGS_FROM_THE_RESULT)))
    return _by_comparison(
        step, self_or_result, "gt", 0, passed=dy * step.real(scale), failed=slope.times(dy)
    )
