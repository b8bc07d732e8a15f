"""The subtraction in the gradient of cross entropy, whose two terms share an error."""

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.tracing.graph import LIKELIHOODS
from opcert.reference.tracing.rules.step import Step

#: Below this, the underflow of p·g in float32 may be more than its rounding.
_FAR_FROM_UNDERFLOW = 2.0**-100


def with_one_incoming_error(step: Step, difference: Real) -> Real:
    """Tightens g - p·Σg, the gradient of a log-softmax, where g is that of a 16-bit likelihood.

    A row of g has one number, at its target, so there the gradient is g·(1 - p). The rounding of g
    is then a relative error. As two terms, each would have it, and as p nears 1 any result up to
    2^-7·g would pass. Other steps are returned unchanged.
    """
    operands = step.node.operands
    if [x.op for x in operands] != ["_to_copy", "mul"]:
        return difference
    g, scaled = operands
    if g.operands[0].op not in LIKELIHOODS or [x.op for x in scaled.operands] != ["exp", "sum"]:
        return difference
    p, total = scaled.operands
    if total.operands[0] is not g:
        return difference
    incoming = step.real(g)
    # A kernel may still subtract the two terms, each with up to four roundings of its own.
    factored = (1 - step.real(p).within_roundings(8)) * incoming
    is_target = (incoming.value == step.real(total).value) & np.isfinite(difference.value)
    return where(is_target & (np.abs(incoming.value) > _FAR_FROM_UNDERFLOW), factored, difference)
