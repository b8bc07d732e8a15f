"""Scaled dot-product attention, computed whole or block by block as flash attention does.

A *score* is one element of q·kᵀ·scale + bias, and its *weight* is exp(score - the row's maximum). A
key is *hidden* from a query if it is masked out. docs/families/attention.md derives the bounds.
"""

from math import ceil, copysign, sqrt
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.contractions import matmul
from opcert.reference.primitives.elementary import tanh
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.reductions import total
from opcert.reference.primitives.softmax import (
    MOST_ERROR_OF_MAXIMUM,
    Exponentials,
    exponentials,
    normalised,
)
from opcert.specs.dtypes import Array, limits

#: The roundings whose error is proportional to the score. A kernel computes exp2(s·c - max·c),
#: where c = scale·log2(e) has three and each of the two products has one. Two more come from
#: merging the parts of a split row by their log-sum-exp.
SCORE_ROUNDINGS = 7


def attention(
    q: Real,
    k: Real,
    v: Real,
    scale: float,
    allowed: Any = True,
    bias: Real | None = None,
    softcap: float = 0.0,
) -> Real:
    """softmax(q·kᵀ·scale + bias)·v over the last two axes. The other axes broadcast.

    A query sees only the keys that are `allowed` and whose bias is not -∞, and gives 0 if there are
    none. With a `softcap` c, a score s becomes c·tanh(s/c) before the bias is added.

    Open: results that a hidden NaN or infinity could reach, since a kernel may skip a hidden key or
    multiply it by a weight of 0. Also results that may overflow, and rows that have unmasked keys
    but only scores of -∞.
    """
    scores = _scores(q, k, scale, bias, softcap)
    if bias is not None:
        allowed = allowed & (bias.value != -np.inf)
    hidden = ~np.broadcast_to(allowed, scores.shape)
    parts = exponentials(where(hidden, -np.inf, scores), -1)
    weights = stored_weights(parts)
    # The divisor may be the sum of the weights before they were rounded, or after.
    y = normalised(matmul(weights, v), total(weights, -1))
    # If the weights are normalised first, the product for each key may underflow.
    y = y.within(lambda: v.shape[-2] * v.precision.underflow)
    sees_nothing = hidden.all(-1, keepdims=True)
    has_no_weight = (hidden | (scores.value == -np.inf)).all(-1, keepdims=True)
    is_all_minus_infinity = has_no_weight & ~sees_nothing
    open = is_all_minus_infinity | _reached_if_not_skipped(hidden, scores.value, v.value)
    return where(sees_nothing, 0, y).open_where(open | _may_overflow(q, k, v, scale))


def _scores(q: Real, k: Real, scale: float, bias: Real | None, softcap: float) -> Real:
    """q·kᵀ·scale + bias. The scale may be applied to q, to k, to both or to their product."""
    # To cover each of those, both operands get √scale and half of the roundings.
    root = sqrt(abs(scale))
    roundings = ceil(SCORE_ROUNDINGS / 2)  # for each of the two operands
    queries = (q * copysign(root, scale)).within_roundings(roundings)
    keys = (k.swapaxes(-1, -2) * root).within_roundings(roundings)
    bias = None if bias is None else bias.within_roundings(SCORE_ROUNDINGS)
    scores: Real = matmul(queries, keys, plus=None if softcap else bias)
    if not softcap:
        return scores
    capped = (softcap * tanh(quotient(scores, softcap))).within_roundings(SCORE_ROUNDINGS)
    return capped if bias is None else capped + bias


def stored_weights(parts: Exponentials) -> Real:
    """The weights, with the error of rounding them to the inputs' dtype for the product with v.

    A kernel may round them before or after it divides them by their sum.
    """
    summands, precision = parts.summands, parts.summands.precision
    storage = limits(precision.storage)
    # A normalised weight that underflows loses half of the least subnormal. The weights here are
    # not normalised, so that is multiplied by their sum. A kernel's sum may be larger by a factor
    # of e^MOST_ERROR_OF_MAXIMUM, since its row maximum may be off by that much.
    least = max(storage.least / 2, precision.underflow)
    lost = least * parts.total.value * np.exp(MOST_ERROR_OF_MAXIMUM)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = summands.hull(select)
        # Rounding to nearest errs by no more than the weight itself.
        error = np.minimum(hi, hi * 2.0**-storage.digits + select(lost))
        return [(np.maximum(lo - error, 0), hi + error)]

    return summands.with_bounds(bounds)


def _reached_if_not_skipped(hidden: Array, scores: Array, v: Array) -> Array:
    """Marks the results that a hidden NaN or ∞ reaches, if a kernel does not skip its key."""
    reached = (hidden & ~(scores < np.inf)).any(-1, keepdims=True)
    nonfinite = ~np.isfinite(v)
    if nonfinite.any():
        reached = reached | (hidden.astype(np.float32) @ nonfinite.astype(np.float32) > 0)
    return np.asarray(reached)


def _may_overflow(q: Real, k: Real, v: Real, scale: float) -> Array:
    """Marks the results for which an intermediate may overflow.

    That is either a score, before or after scaling, or a running sum of v. In the worst case every
    weight in that sum is still 1, because the row's maximum has not been seen yet.
    """
    queries, keys, values = (np.where(np.isfinite(x.value), abs(x.value), 0) for x in (q, k, v))
    factor = q.shape[-1] * max(2 * abs(scale), 1)  # log2(e) is less than 2
    growth = np.exp(MOST_ERROR_OF_MAXIMUM)
    largest_score = queries.max(initial=1) * keys.max(initial=1) * factor
    # The extremes of the whole tensors decide nearly every case, at little cost.
    if max(largest_score, values.sum() * growth) < q.precision.max:
        return np.asarray(False)
    most = queries.max(-1, keepdims=True, initial=1) * keys.max((-2, -1), keepdims=True, initial=1)
    sums = values.sum(-2, keepdims=True) * growth
    return np.asarray((most * factor >= q.precision.max) | (sums >= q.precision.max))
