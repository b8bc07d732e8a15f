"""NLLLoss and CrossEntropyLoss."""

import numpy as np

from faults.hardware import F32
from faults.kernel import Fault, faulty, sound
from faults.models.softmax import online
from faults.simple.reductions import in_turn
from opcert.reports.records import Severity


def picked(x, target, weight, ignored):
    """For each target in turn: its score, its weight, and whether it counts."""
    rows = np.moveaxis(x, min(x.ndim - 1, 1), -1)
    rows, counts = rows.reshape(-1, rows.shape[-1]), ~ignored.ravel()
    classes = np.where(counts, target.ravel(), 0)
    weights = np.ones(len(rows), F32) if weight is None else weight[classes].astype(F32)
    score = rows[np.arange(len(rows)), classes].astype(F32)
    return np.where(counts, score, 0), np.where(counts, weights, 0), counts


def reduced(losses, divisor, reduction, add=np.sum):
    return losses if reduction == "none" else add(losses) / (divisor if reduction == "mean" else 1)


def nll(x, target, weight, reduction, ignored, add=np.sum):
    score, weights, _ = picked(x, target, weight, ignored)
    y = reduced(-score * weights, add(weights), reduction, add)
    shape = target.shape if reduction == "none" and x.ndim > 1 else ()
    return np.asarray(y, x.dtype).reshape(shape), np.asarray(add(weights), x.dtype)


@sound("NLLLoss", "float16 float32")
def nll_in_turn(x, target, weight, reduction, ignore_index):
    return nll(x, target, weight, reduction, target == ignore_index, lambda t: in_turn(t[None])[0])


@faulty("NLLLoss", "float32", Fault.ATTRIBUTE)
def nll_ignores_only_an_index_out_of_range(x, target, weight, reduction, ignore_index):
    classes = x.shape[min(x.ndim - 1, 1)]
    return nll(x, target, weight, reduction, (target < 0) | (target >= classes))


@faulty("NLLLoss", "float32", Fault.NARROW, severity=Severity.GROSS)
def nll_keeps_its_targets_in_16_bits(x, target, weight, reduction, ignore_index):
    return nll(x, target.astype(np.uint16), weight, reduction, target == ignore_index)


@faulty("NLLLoss", "float16 float32", Fault.SIZE)
def nll_leaves_the_rest_of_a_split_batch(x, target, weight, reduction, ignore_index):
    def add(terms):
        return terms[: terms.size // 8 * 8 if terms.size > 16384 else None].sum()

    return nll(x, target, weight, reduction, target == ignore_index, add)


def statistics(x):
    rows = x.astype(F32)
    top, total = online(rows, 256) if x.size else (rows[:, :1], rows[:, :1])
    return rows, top, np.log(total)


def outputs_of(x, loss, log_prob):
    unused = np.zeros(1, x.dtype)
    return np.reshape(loss, -1).astype(x.dtype), log_prob.astype(x.dtype), unused, unused


def cross_entropy(x, target, weight, attrs, spread=None, divisor=None, add=np.sum):
    rows, top, log = statistics(x)
    log_prob, smoothing = rows - top - log, F32(attrs["label_smoothing"])
    score, weights, counts = picked(log_prob, target, weight, target == attrs["ignore_index"])
    losses = -score * weights
    if smoothing:
        every = np.ones(x.shape[1], F32) if weight is None else weight
        soft = spread(log_prob, weights) if spread else log_prob @ every
        losses = (1 - smoothing) * losses - np.where(counts, soft, 0) * (smoothing / x.shape[1])
    total = divisor(counts) if divisor else weights.sum()
    return outputs_of(x, reduced(losses, total, attrs["reduction"], add), log_prob)


@sound("CrossEntropyLoss", "bfloat16 float32")
def entropy_from_log_probabilities(x, target, weight, **attrs):
    return cross_entropy(x, target, weight, attrs)


@sound("CrossEntropyLoss", "float32")
def entropy_from_the_log_sum_exp(x, target, weight, reduction, ignore_index, **attrs):
    """Each row's loss is scaled before the sum, and no log_prob enters it."""
    (rows, top, log), smoothing = statistics(x), F32(attrs["label_smoothing"])
    lse = top + log
    score, weights, counts = picked(rows, target, weight, target == ignore_index)
    losses = (lse[:, 0] - score) * weights
    if smoothing:
        every = np.ones(x.shape[1], F32) if weight is None else weight
        soft = lse[:, 0] * every.sum() - rows @ every
        losses = losses * (1 - smoothing) + soft * (smoothing / x.shape[1])
    losses = np.where(counts, losses, 0)
    if reduction == "mean" and weights.sum() > 1:
        losses, reduction = losses / weights.sum(), "sum"
    return outputs_of(x, reduced(losses, weights.sum(), reduction), rows - lse)


@faulty("CrossEntropyLoss", "bfloat16 float32", Fault.ATTRIBUTE)
def smoothing_takes_the_weight_of_the_target(x, target, weight, **attrs):
    return cross_entropy(x, target, weight, attrs, spread=lambda lp, w: lp.sum(-1) * w)


@faulty("CrossEntropyLoss", "float32", Fault.ATTRIBUTE)
def mean_is_over_the_count_and_not_the_weights(x, target, weight, **attrs):
    return cross_entropy(x, target, weight, attrs, divisor=lambda counts: F32(counts.sum()))


@faulty("CrossEntropyLoss", "bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def each_rows_loss_is_stored_before_the_sum(x, target, weight, **attrs):
    return cross_entropy(x, target, weight, attrs, add=lambda t: t.astype(x.dtype).sum(dtype=F32))
