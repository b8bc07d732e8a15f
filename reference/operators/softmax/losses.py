"""NLLLoss and CrossEntropyLoss.

Each row of scores has a *target*, which is the index of its right class, and each class may have a
weight. A row whose target is `ignore_index` does not count. targets.py has the shapes and the aims.
"""

from typing import NamedTuple

import numpy as np

from opcert.reference import Attr, Real, Shapes, concatenate, operator, quotient, total, where
from opcert.reference.arithmetic.combining import also, undefined
from opcert.reference.domain import scores
from opcert.reference.operators.shared.cann import fixed_attrs
from opcert.reference.operators.softmax import targets
from opcert.reference.primitives.contractions import matmul
from opcert.reference.primitives.reductions import largest
from opcert.reference.primitives.softmax import fused_log_softmax
from opcert.reference.primitives.sums import summed
from opcert.specs.dtypes import Array
from opcert.specs.entry import Entry

#: The roundings of a term (1 - ε)·w·loss / Σw or ε/C·loss / Σw, in any order: one for ε, one for
#: 1 - ε or 1/C, and three for the steps.
_FACTOR_ROUNDINGS = 5


class _Picked(NamedTuple):
    """For each target: whether it counts, and the score and the weight of its class.

    All three are flat. The score and the weight are 0 where the target is ignored.
    """

    is_counted: Array
    score: Real
    weight: Real


def _picked(x: Real, target: Array, weight: Real | None, ignore_index: int) -> _Picked:
    """Look up each target's class in the scores x and in the weights. The default weight is 1."""
    (axis,) = targets.class_axis(x)
    classes = target.astype(np.int64).ravel()
    is_counted = classes != ignore_index
    classes = np.where(is_counted, classes, 0)
    has_batch = x.ndim > 1
    at = np.expand_dims(classes.reshape(target.shape if has_batch else ()), axis)
    score = x.moved(lambda x: np.take_along_axis(x, at, axis).ravel())
    weights = x.lift(np.ones(classes.size)) if weight is None else weight[classes]
    return _Picked(is_counted, where(is_counted, score, 0), where(is_counted, weights, 0))


def _mean(loss: Real, picked: _Picked) -> Real:
    """The summed loss, divided by the total weight of the targets that count.

    A kernel may divide each term first, so one underflow is allowed for each.
    """
    y = quotient(loss, total(picked.weight, 0).reshape(loss.shape))
    return y.within(lambda: np.count_nonzero(picked.is_counted) * y.precision.underflow)


@operator(
    "NLLLoss",
    shapes=Shapes(targets.with_targets, ranks=(1, 4)),
    attrs=targets.ATTRS,
    outputs=2,
    aims={
        "visible terms": targets.visible_losses,
        "few targets": targets.labelled(scores.masked_start, sparse=True),
        "contenders": targets.labelled(scores.contenders),
    },
    filler="visible terms",
    valid=targets.in_range,
)
def nll_loss(
    x: Real, target: Array, weight: Real | None, reduction: str, ignore_index: int
) -> tuple[Real, Real]:
    """-weight[t]·x[t] for each target t, or 0 if t is ignore_index; then their sum, or that over
    total_weight, the sum of their weights. Sums may be in any order. The mean of no targets is
    NaN. Open: total_weight, if reduction is "none".
    """
    picked = _picked(x, target, weight, ignore_index)
    if reduction == "none":
        losses = -picked.score * picked.weight
        return losses.reshape(target.shape if x.ndim > 1 else ()), undefined(x, ())
    factors = [-picked.score.value, picked.weight.value]
    total_weight = total(picked.weight, 0)
    if reduction == "sum":
        return summed(factors, x.precision), total_weight.reshape(())
    # The sum, computed as a mean times the count. A mean's bounds allow scaling each term first.
    loss = summed(factors, x.precision, mean=True) * target.size
    return _mean(loss, picked), total_weight.reshape(())


def _asks_for_zloss(entry: Entry) -> str | None:
    asked = any("zloss" in name and value for name, value in fixed_attrs(entry).items())
    return "CANN does not implement the z-loss" if asked else None


@operator(
    "CrossEntropyLoss",
    shapes=Shapes(targets.with_targets, ranks=(2, 2)),
    attrs=targets.ATTRS
    | {
        "label_smoothing": Attr(0.0, 0.1, 1.0),
        "lse_square_scale_for_zloss": Attr(0.0),
        "return_zloss": Attr(False),
    },
    outputs=4,
    aims={name: targets.labelled(pattern) for name, pattern in scores.PATTERNS.items()}
    | {"few targets": targets.labelled(scores.contenders, sparse=True)},
    filler="contenders",
    valid=targets.in_range,
    refuses=_asks_for_zloss,
    masks=["input"],
)
def cross_entropy_loss(
    input: Real,
    target: Array,
    weight: Real | None,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    lse_square_scale_for_zloss: float,
    return_zloss: bool,
) -> tuple[Real, Real, Real, Real]:
    """NLLLoss of log_prob = x - lse, where lse = log Σ exp(x) may be rounded. With label_smoothing
    ε, a row's loss is 1 - ε of that, and ε/C of -Σ weight·log_prob over its C classes. Open: the
    two z-loss outputs, which CANN does not implement, a loss whose terms may overflow, and a
    smoothed mean over weights that total 0.
    """
    classes = input.shape[1]
    log_prob = fused_log_softmax(input, 1)
    picked = _picked(log_prob, target, weight, ignore_index)

    # A row's loss has a hard part, which is the loss of the target's class. With smoothing it also
    # has a soft part, which is that of all classes. `magnitudes` bounds each part before scaling.
    hard = -picked.score * picked.weight
    parts, magnitudes = [hard * (1 - label_smoothing)], [np.abs(hard.value)]
    if label_smoothing:
        # A bound on |lse|: lse is at least the row's maximum, and at most log C above it.
        lse_bound = np.abs(largest(input, 1).value) + np.log(classes)
        soft, soft_magnitude = _over_all_classes(log_prob, weight, lse_bound)
        parts.append(where(picked.is_counted, soft, 0) * (label_smoothing / classes))
        magnitudes.append(np.where(picked.is_counted, soft_magnitude, 0))

    # Both arrays have the axes (part, row).
    terms = concatenate([part[None] for part in parts], 0).within_roundings(_FACTOR_ROUNDINGS)
    term_magnitudes = np.where(np.isfinite(magnitudes), magnitudes, 0)
    axes = (0,) if reduction == "none" else (0, 1)
    loss = total(terms, axes).reshape(-1)

    # Do not judge a loss that may overflow: a kernel may add the terms before it scales them. The
    # factor 2 leaves a margin for rounding.
    open = 2 * term_magnitudes.sum(axes) >= input.precision.max
    if label_smoothing == 1:  # an infinite hard part times 0 is NaN, but a kernel may skip it
        open |= np.isinf(hard.value)[None].any(axes)
    if reduction == "mean":
        loss = _mean(loss, picked)
        if label_smoothing and picked.is_counted.any():
            # A kernel may divide each part by the total weight before scaling it. That may
            # overflow, or be 0/0 if the weights total 0.
            total_weight = abs(picked.weight.value.sum())
            open |= 2 * term_magnitudes.sum() >= total_weight * input.precision.max
    if label_smoothing and weight is not None and np.isinf(weight.value).any():
        # As lse·Σ weight - Σ weight·x, the soft part may then be ∞ - ∞.
        loss = also(loss, np.isinf(loss.value), loss.lift(np.nan))
    return loss.open_where(open), log_prob, undefined(input, (1,)), undefined(input, (1,))


def _over_all_classes(log_prob: Real, weight: Real | None, lse_bound: Array) -> tuple[Real, Array]:
    """-Σ weight·log_prob for each row, and a bound on the magnitudes of its partial sums.

    A kernel may compute it as lse·Σ weight - Σ weight·x. As |x| ≤ |log_prob| + |lse|, the terms of
    those two sums are larger by up to 2·|lse|·Σ|weight| in total, which is `more`. The C + 1
    roundings of the sums may each err by u times that much more.
    """
    classes, u = log_prob.shape[1], log_prob.precision.u
    weights = log_prob.lift(np.ones(classes)) if weight is None else weight
    more = 2 * lse_bound[:, 0] * np.abs(weights.value).sum()
    soft = -matmul(log_prob, weights[:, None]).reshape(-1)
    magnitude = np.nan_to_num(np.abs(log_prob.value), posinf=0) @ np.abs(weights.value) + more
    return soft.within(lambda more: (classes + 1) * u * more, more), magnitude
