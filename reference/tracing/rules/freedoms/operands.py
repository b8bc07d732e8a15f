"""The operands of a contraction in a 16-bit kernel, which a tensor core takes in that dtype."""

from math import prod

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.attention import SCORE_ROUNDINGS
from opcert.reference.tracing.graph import COPIES, INPUT, SCORING, SOFTMAXES, Node
from opcert.reference.tracing.rules.freedoms.rearranging import constants_after, scaling
from opcert.reference.tracing.rules.step import Step, stored
from opcert.specs.dtypes import DType, is_float, limits, rounded

#: The rules of these operators have allowed for the rounding already.
_ROUNDED_BY_THEIR_RULES = SOFTMAXES | {"_softmax_backward_data"}


def as_multiplied(step: Step, x: Node, y: Node) -> tuple[Real, Real]:
    """Two operands as a kernel may multiply them. A 16-bit kernel may round them to its dtype.

    That is a kernel whose first float input has 16 bits.
    """
    inputs = (node.dtype for node in step.held if node.op == INPUT and is_float(node.dtype))
    dtype = next(inputs, step.precision.working)
    if dtype.itemsize != 2:
        return step.real(x), step.real(y)
    # PyTorch's decomposition of attention multiplies both operands by the root of its scale. A
    # kernel takes the caller's operands, which have 16 bits already.
    if step.node.goes_into(["_safe_softmax"], SCORING) and _scale(step, x) == _scale(step, y) != 1:
        a, b = step.real(x), step.real(y)
    else:
        a, b = _maybe_rounded(step, x, dtype), _maybe_rounded(step, y, dtype)
    if step.node.goes_into(SOFTMAXES, SCORING):
        scale = _scale(step, y) * prod(constants_after(step, step.node, COPIES))
        if scale != 1:
            a = _maybe_scaled_and_rounded(a, scale, dtype)
    return a, b


def _scale(step: Step, operand: Node) -> float:
    """The size of the constant by which an operand was last multiplied, or 1."""
    scaled = scaling(step, operand.comes_from(("mul", "div")))
    return scaled.factor if scaled else 1


def _maybe_rounded(step: Step, operand: Node, dtype: DType) -> Real:
    real = step.real(operand)
    source = operand
    while source.op in COPIES and source.dtype != dtype:
        source = source.first
    if source.dtype == dtype or source.op in _ROUNDED_BY_THEIR_RULES:
        return real
    if real.is_exact and np.array_equal(rounded(real.value, dtype), real.value, equal_nan=True):
        return real
    if not operand.comes_from(["exp"], SCORING) or step.node.op == "convolution":
        return real.maybe_stored(dtype)
    # These are the weights of an attention that is written out. A kernel may round them after it
    # has divided them by their greatest or by their sum, and an underflow is then in those units.
    lost = limits(dtype).least * np.nansum(np.abs(real.value), -1, keepdims=True)
    return stored(real, dtype).within(lambda x, lost: np.minimum(abs(x), lost), real, lost)


def _maybe_scaled_and_rounded(queries: Real, scale: float, dtype: DType) -> Real:
    """The scale of attention may go on the queries, which are then the operand that is rounded."""
    scaled = (queries * scale).within_roundings(SCORE_ROUNDINGS)

    def bounds(select: Subset) -> list[Interval]:
        ends = (rounded(end, dtype).astype(end.dtype) / scale for end in scaled.hull(select))
        return [select.span([*queries.hull(select), *ends])]

    return queries.with_bounds(bounds)
