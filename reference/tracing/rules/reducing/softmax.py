"""Softmax and its relatives, in one pass or in several, alone or inside attention.

The inputs of a softmax are its *scores*, and its results are *weights*.
"""

from math import log as ln
from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.primitives.attention import SCORE_ROUNDINGS, stored_weights
from opcert.reference.primitives.elementary import log
from opcert.reference.primitives.reductions import any_in_rows, folded, largest, total
from opcert.reference.primitives.softmax import (
    MOST_ERROR_OF_MAXIMUM,
    exponentials,
    fused_log_softmax,
    log_softmax,
    normalised,
)
from opcert.reference.tracing.graph import CONTRACTIONS, SCORING, Node
from opcert.reference.tracing.rules.step import Step, axes_of, rule
from opcert.reference.tracing.sources import ancestors
from opcert.specs.dtypes import limits


@rule("_softmax", "_safe_softmax")
def softmax(step: Step, x: Node, dim: int, half_to_float: bool = False) -> Real:
    """Softmax along `dim`. `_safe_softmax` gives 0, and not NaN, for a row that is all -∞.

    If a contraction uses the weights, they get the wider bounds of flash attention.
    """
    axes, scores = axes_of(dim, x), step.real(x)
    # A kernel may merge the scores' scale into its exponential, which rounds differently.
    if x.comes_from(CONTRACTIONS | {"mul", "div"}, SCORING):
        scores = scores.within_roundings(SCORE_ROUNDINGS)
    parts = exponentials(scores, axes)
    if step.node.goes_into(CONTRACTIONS):
        # The weights may be rounded to the inputs' dtype, before or after they are summed.
        weights = stored_weights(parts)
        y = normalised(weights, total(weights, axes))
    else:
        y = normalised(parts.terms, parts.total)
    y = _bounded_as_weights(y, scores, axes)
    if step.node.goes_into(CONTRACTIONS) and step.node.goes_into(["_softmax_backward_data"]):
        # In a row of NaN, the backward pass may still skip the masked weights.
        y = y.open_where(np.isnan(y.value) & (scores.value == -np.inf))
    has_no_score = parts.top.value == -np.inf
    if not has_no_score.any():
        return y
    if step.node.op == "_safe_softmax":
        y = where(has_no_score, 0, y)
    return y.open_where(has_no_score & _has_infinite_product(step, x, axes))


def _has_infinite_product(step: Step, x: Node, axes: tuple[int, ...]) -> Any:
    """Marks the rows of an attention in which q·kᵀ itself has an infinity, before any mask.

    If all scores of such a row are -∞, the formula gives NaN. But a kernel may take it for a fully
    masked row, and give 0.
    """
    products = (ancestor for ancestor in ancestors(x) if ancestor.node.op in ("mm", "bmm"))
    product = next(products, None)
    if product is None or not step.node.goes_into(CONTRACTIONS):
        return False
    is_infinite = np.isinf(step.real(product.node).value).ravel()[product.places()]
    return is_infinite.any(axes, keepdims=True)


def _bounded_as_weights(y: Real, scores: Real, axes: tuple[int, ...]) -> Real:
    """Gives loose bounds to a row that would be open only because its maximum is uncertain.

    Whatever maximum a kernel finds, each weight is between 0 and e^MOST_ERROR_OF_MAXIMUM, and a
    masked one is 0. So NaN and large values still fail.
    """
    if scores.is_exact:
        return y

    def settle() -> Settled:
        lo, hi, open = y.settled()
        if not open.any():
            return Settled(lo, hi, open)
        low, high, unsure = scores.settled()
        ends = (folded(np.maximum, end, axes, -np.inf) for end in (low, high))
        # Above 1/u, one rounding of the maximum can exceed 1, so those rows stay open.
        moderate = np.maximum(*map(np.abs, ends)) * y.precision.u < 1
        known = open & moderate & ~any_in_rows(unsure, axes)
        most = np.where(high == -np.inf, 0, np.exp(MOST_ERROR_OF_MAXIMUM))
        return Settled(np.where(known, 0, lo), np.where(known, most, hi), open & ~known)

    return settled_later(y.value, y.precision, settle, y.open)


@rule("_log_softmax")
def log_softmax_(step: Step, x: Node, dim: int, half_to_float: bool) -> Real:
    primitive = log_softmax if step.is_alone else fused_log_softmax
    return primitive(step.real(x), axes_of(dim, x))


@rule("logsumexp")
def logsumexp(step: Step, x: Node, dim: Any) -> Real:
    """max + log Σ e^(x - max), or the maximum itself if that is infinite."""
    axes, scores = axes_of(dim, x), step.real(x)
    parts = exponentials(scores, axes)
    top, logs = parts.top.value, log(parts.total)
    if step.node.dtype.itemsize < 4:
        # In a narrow dtype, PyTorch rounds four times. The exponentials and their sum each add one
        # rounding to the log's absolute error. The differences and the log each add up to ln(n).
        length = max(prod(x.shape[axis] for axis in axes), 1)
        error = 2.0 ** -limits(step.node.dtype).digits * (2 + 2 * ln(length))
        logs = logs.within(lambda: error)
    return where(np.isinf(top), largest(scores, axes), logs + top)
