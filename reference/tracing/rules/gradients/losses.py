"""The gradient of the negative log-likelihood, which is the last step of cross entropy."""

from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementwise import product, quotient
from opcert.reference.tracing.graph import LIKELIHOODS, Node
from opcert.reference.tracing.rules.integers import exact_tensor, uncertain
from opcert.reference.tracing.rules.step import Step, rule

#: The value of ATen's argument `reduction` that means "mean".
_MEAN = 1


@rule(*LIKELIHOODS)
def likelihood(
    step: Step, grad: Node, self: Node, target: Node, weight: Node | None, **others: Any
) -> Real:
    """-grad·weight at each target's class, and exactly 0 at the other classes.

    For a mean, it is also divided by the total weight. PyTorch's decomposition is not used, because
    it has 0·grad at the other classes, which may be NaN.
    """
    class_axis = 1 if len(self.shape) > 1 else 0
    classes = self.shape[class_axis]
    # The shape of the input, with the class axis as size 1, so that the targets broadcast over it.
    shape = (*self.shape[:class_axis], 1, *self.shape[class_axis + 1 :])
    chosen = exact_tensor(step, target).numpy().reshape(shape).astype(np.intp)
    kept = chosen != others["ignore_index"]
    dy = step.real(grad) if prod(grad.shape) else step.real(0)
    factors = [-dy.reshape(shape if dy.size > 1 else ())]
    if weight:
        factors.append(step.real(weight)[np.where(kept, chosen, 0)])
    if others["reduction"] == _MEAN:
        factors.append(quotient(1, step.real(others["total_weight"])).within_roundings(2))
    is_target = kept & (chosen == np.arange(classes).reshape(-1, *[1] * (len(shape) - 2)))
    y = product(*factors) if len(factors) > 1 else factors[0]
    return where(is_target, y, 0).open_where(uncertain(step, target).any())
