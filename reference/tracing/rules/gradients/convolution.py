"""The gradients of a convolution. Two are sums of products, and that of the bias is a sum."""

from functools import partial
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.reducing.along_axes import sum_of
from opcert.reference.tracing.rules.reducing.contractions import contracted, run_in_double
from opcert.reference.tracing.rules.step import Step, rule

#: The positions of the gradients among the results.
_OF_INPUT, _OF_WEIGHT, _OF_BIAS = range(3)


@rule("convolution_backward")
def convolution(step: Step, grad: Node, input: Node, weight: Node, **geometry: Any) -> Real:
    """One of the three gradients: the one that `step.node.output` names.

    The input's gradient contracts grad with the weight, and the weight's contracts grad with the
    input. Open: a NaN or ∞ that one kernel multiplies by the zeros of padding or of a stride's
    gaps, and another skips. Each output plane that it reaches is open.
    """
    wanted, space = step.node.output, tuple(range(2, len(grad.shape)))
    if wanted == _OF_BIAS:
        return sum_of(step.real(grad), (0, *space))
    name, other = ("weight", weight) if wanted == _OF_INPUT else ("input", input)
    only = [k == wanted for k in (_OF_INPUT, _OF_WEIGHT, _OF_BIAS)]
    # PyTorch's own operator, run in float64 as a function of the two factors.
    bilinear = partial(run_in_double, step, ("grad_output", name), output_mask=only)
    y = contracted(step, bilinear, grad, other)
    # One factor acts as the filter, and slides over the other. Only it is multiplied by padding.
    other_slides = wanted == _OF_INPUT or geometry["transposed"]
    marks = ~np.isfinite(step.real(other if other_slides else grad).value)
    if not marks.any():
        return y
    # A *plane* is all the spatial positions of one channel. Run the operator on ones and zeros, to
    # see which output planes are reached from the planes that contain a NaN or ∞.
    planes = marks.any(space, keepdims=True)
    first, second = np.ones(grad.shape), np.ones(other.shape)
    if other_slides:
        second = np.where(planes, second, 0)
    else:
        first = np.where(planes, first, 0)
    return y.open_where((bilinear(first, second) > 0).any(space, keepdims=True))
