"""A 16-bit kernel may round the operands of a matrix product or a convolution to 16 bits.

A reference may compute an operand in float32, as in (x.float() * gate) @ w. A tensor core takes
only 16-bit operands, so a right kernel rounds there although its reference does not.
"""

from math import prod

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.attention import SCORE_ROUNDINGS
from opcert.reference.tracing.graph import COPIES, INPUT, SCORING, SOFTMAXES, Node
from opcert.reference.tracing.rules.freedoms.rearranging import as_multiple, constants_after
from opcert.reference.tracing.rules.step import Step, stored
from opcert.specs.dtypes import DType, is_float, limits, rounded

#: The rules of these operators already allow for rounding their results to 16 bits.
_ROUNDED_BY_THEIR_RULES = SOFTMAXES | {"_softmax_backward_data"}


def as_multiplied(step: Step, x: Node, y: Node) -> tuple[Real, Real]:
    """The two operands of a contraction, with the roundings that a kernel may give them.

    A kernel counts as a 16-bit one if its first float input has 16 bits.
    """
    float_inputs = (node for node in step.held if node.op == INPUT and is_float(node.dtype))
    dtype = next((node.dtype for node in float_inputs), step.precision.working)
    if dtype.itemsize != 2:
        return step.real(x), step.real(y)

    if _is_decomposed_attention(step, x, y):
        a, b = step.real(x), step.real(y)  # a kernel takes the caller's 16-bit queries and keys
    else:
        a, b = _maybe_rounded(step, x, dtype), _maybe_rounded(step, y, dtype)

    # In attention, a kernel may multiply the queries by the scale, and then round them to 16 bits.
    # The scale is the keys' constant factor times the constants that follow the product.
    gives_scores = step.node.goes_into(SOFTMAXES, through=SCORING)
    if gives_scores:
        scale = _last_factor(step, y) * prod(constants_after(step, step.node, through=COPIES))
        if scale != 1:
            a = _maybe_scaled_and_rounded(a, scale, dtype)
    return a, b


def _is_decomposed_attention(step: Step, queries: Node, keys: Node) -> bool:
    """Whether this is q·kᵀ in PyTorch's own decomposition of scaled_dot_product_attention.

    That multiplies both operands by √scale, and goes on to `_safe_softmax`.
    """
    if not step.node.goes_into(["_safe_softmax"], through=SCORING):
        return False
    root = _last_factor(step, queries)
    return root != 1 and root == _last_factor(step, keys)


def _last_factor(step: Step, operand: Node) -> float:
    """The magnitude of the constant by which an operand was last multiplied, or 1."""
    multiple = as_multiple(step, operand.comes_from(("mul", "div")))
    return multiple.factor if multiple else 1


def _maybe_rounded(step: Step, operand: Node, dtype: DType) -> Real:
    """An operand that may be rounded into `dtype`, unless its bounds have that rounding already."""
    real = step.real(operand)
    source = operand
    while source.op in COPIES and source.dtype != dtype:  # look behind views and conversions
        source = source.first
    if source.dtype == dtype or source.op in _ROUNDED_BY_THEIR_RULES:
        return real
    if real.is_exact and np.array_equal(rounded(real.value, dtype), real.value, equal_nan=True):
        return real
    is_weights = operand.comes_from(["exp"], through=SCORING) and step.node.op != "convolution"
    if not is_weights:
        return real.maybe_stored(dtype)
    # These are the weights of an attention that the reference spells out with exp. A kernel may
    # divide them by their maximum or their sum before it rounds them. An underflow then loses up to
    # the least subnormal times that sum, but never more than the weight itself.
    lost = limits(dtype).least * np.nansum(np.abs(real.value), -1, keepdims=True)
    return stored(real, dtype).within(lambda x, lost: np.minimum(abs(x), lost), real, lost)


def _maybe_scaled_and_rounded(queries: Real, scale: float, dtype: DType) -> Real:
    """Widens the queries' bounds, for a kernel that rounds queries·scale into `dtype`."""
    scaled = (queries * scale).within_roundings(SCORE_ROUNDINGS)

    def bounds(select: Subset) -> list[Interval]:
        # The reference applies the scale later, so it is divided out again.
        ends = (rounded(end, dtype).astype(end.dtype) / scale for end in scaled.hull(select))
        return [select.span([*queries.hull(select), *ends])]

    return queries.with_bounds(bounds)
