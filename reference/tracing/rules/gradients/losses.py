"""The gradient of the negative log-likelihood, which is the last step of cross entropy."""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementwise import product, quotient
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.integers import doubt, plain
from opcert.reference.tracing.rules.step import Step, rule

_MEAN = 1  # among ATen's reductions


@rule("nll_loss_backward", "nll_loss2d_backward")
def likelihood(
    step: Step, grad: Node, self: Node, target: Node, weight: Node | None, **others: Any
) -> Real:
    """It is 0 at the other classes. PyTorch's decomposition has 0·grad there, which may be NaN."""
    shape = (self.shape[0], 1, *self.shape[2:]) if len(self.shape) > 1 else (1,)
    classes = self.shape[len(shape) > 1]
    chosen = plain(step, target).numpy().reshape(shape).astype(np.intp)
    kept, dy = chosen != others["ignore_index"], step.real(grad)
    factors = [-dy.reshape(shape if dy.size > 1 else ())] if dy.size else [dy.lift(0)]
    if weight:
        factors.append(step.real(weight)[np.where(kept, chosen, 0)])
    if others["reduction"] == _MEAN:
        factors.append(quotient(1, step.real(others["total_weight"])).within_roundings(2))
    hot = kept & (chosen == np.arange(classes).reshape(-1, *[1] * (len(shape) - 2)))
    y = product(*factors) if len(factors) > 1 else factors[0]
    return where(hot, y, 0).open_where(doubt(step, target).any())
