"""The gradients of a convolution. Two are sums of products, and that of the bias is a sum."""

from functools import partial
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.reducing.along_axes import sum_of
from opcert.reference.tracing.rules.reducing.contractions import contracted, in_double
from opcert.reference.tracing.rules.step import Step, rule


@rule("convolution_backward")
def convolution(step: Step, grad: Node, input: Node, weight: Node, **geometry: Any) -> Real:
    """Open: a factor that is not finite may meet padding or the gaps of a stride, or skip them."""
    wanted, space = step.node.output, tuple(range(2, len(grad.shape)))
    if wanted == 2:
        return sum_of(step.real(grad), (0, *space))
    name, other = ("weight", weight) if wanted == 0 else ("input", input)
    only = [k == wanted for k in range(3)]
    bilinear = partial(in_double, step, ("grad_output", name), output_mask=only)
    y = contracted(step, bilinear, grad, other)
    # The factor that slides over the other one.
    slides = 1 if wanted == 0 or geometry["transposed"] else 0
    marks = ~np.isfinite(step.real((grad, other)[slides]).value)
    if not marks.any():
        return y
    factors = [np.ones(grad.shape), np.ones(other.shape)]
    factors[slides] *= marks.any(space, keepdims=True)
    return y.open_where((bilinear(*factors) > 0).any(space, keepdims=True))
