"""Softmax, and the losses on probabilities."""

import math

import torch
import torch.nn.functional as F

from opcert.reports.records import Severity

from . import Problem, faulty, sound
from .tiles import LOG2_E, lane_sum, online_max_and_sum


def masked_softmax(scores, mask, scale=0.125):
    scaled = scores.float() * scale
    scaled.masked_fill_(mask, float("-inf"))
    return torch.softmax(scaled, dim=-1).type_as(scores)


MASKED_SOFTMAX = Problem(
    masked_softmax,
    "b h m n, b 1 m n mask, scale=0.125|1.0",
    lambda draw: [draw(2, 4, 32, 256), torch.rand(2, 1, 32, 256) < 0.25],
    "float16",
)


def _masked(scores, mask, scale, fill=-math.inf):
    return torch.where(mask, fill, scores.float() * scale)


def _softmax(x):
    powers = torch.exp2((x - x.amax(-1, keepdim=True)) * LOG2_E)
    return powers * lane_sum(powers).reciprocal()


@sound(MASKED_SOFTMAX)
def masked_softmax_exp2(scores, mask, scale=0.125):
    """Uses exp2, and multiplies by the reciprocal of the sum."""
    return _softmax(_masked(scores, mask, scale)).to(scores.dtype)


@sound(MASKED_SOFTMAX)
def masked_softmax_online(scores, mask, scale=0.125):
    """Finds the maximum and the sum in one pass over tiles."""
    x = _masked(scores, mask, scale)
    top, total = online_max_and_sum(x, 64)
    return ((x - top).exp() / total).to(scores.dtype)


@faulty(MASKED_SOFTMAX, severity=Severity.SPECIAL_VALUES)
def masked_softmax_finite_fill(scores, mask, scale=0.125):
    """Masks with -10000, which wins over the scores that lie below it."""
    return _softmax(_masked(scores, mask, scale, fill=-10000.0)).to(scores.dtype)


@faulty(MASKED_SOFTMAX)
def masked_softmax_zero_tail(scores, mask, scale=0.125):
    """Loads the lanes past the row as 0, so they enter the sum."""
    x = _masked(scores, mask, scale)
    if lanes := -x.shape[-1] % 32:
        x = F.pad(x, (0, 1), value=math.log(lanes))  # one score that weighs as those zeros do
    return _softmax(x)[..., : scores.shape[-1]].to(scores.dtype)


@faulty(MASKED_SOFTMAX)
def masked_softmax_unguarded(scores, mask, scale=0.125):
    """Gives NaN when the first tile of a row is wholly masked, as left padding makes it."""
    x = _masked(scores, mask, scale)
    top, total = online_max_and_sum(x, 64, guard=False)
    return ((x - top).exp() / total).to(scores.dtype)


@faulty(MASKED_SOFTMAX)
def masked_softmax_first_mask(scores, mask, scale=0.125):
    """Leaves the batch stride out of the mask's offset."""
    return _softmax(_masked(scores, mask[:1], scale)).to(scores.dtype)


def cross_entropy(logits, target):
    return F.cross_entropy(logits, target, ignore_index=-100)


CROSS_ENTROPY = Problem(
    cross_entropy,
    "b v, b index v or -100",
    lambda draw: [draw(64, 1024), torch.randint(1024, (64,))],
    backward=True,
)


def _max_and_sum(x):
    top = x.amax(-1, keepdim=True)
    return top, lane_sum(torch.exp2((x - top) * LOG2_E))


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, target, max_and_sum, count, upstream):
        kept, column = (target != -100)[:, None], target.clamp_min(0)[:, None]
        top, total = max_and_sum(logits)
        losses = (top - logits.gather(1, column)) + total.log()
        ctx.save_for_backward(logits, kept, column, top, total)
        ctx.count, ctx.upstream = count, upstream
        return torch.where(kept, losses, 0.0).sum() / count

    @staticmethod
    def backward(ctx, dloss):
        logits, kept, column, top, total = ctx.saved_tensors
        is_target = torch.arange(logits.shape[1]) == column
        slope = (logits - top).exp() / total - is_target.float()
        factor = (dloss if ctx.upstream else torch.ones_like(dloss)) / ctx.count
        return torch.where(kept, slope * factor, 0.0), None, None, None, None


def _kept(target):
    return int((target != -100).sum())


@sound(CROSS_ENTROPY)
def cross_entropy_exp2(logits, target):
    """Gathers the target's logit, sums with exp2, and recomputes the softmax going back."""
    return _CrossEntropy.apply(logits, target, _max_and_sum, _kept(target), True)


@sound(CROSS_ENTROPY)
def cross_entropy_online(logits, target):
    """Streams the vocabulary by tiles, with a running maximum."""
    return _CrossEntropy.apply(
        logits, target, lambda x: online_max_and_sum(x, 256), _kept(target), True
    )


@faulty(CROSS_ENTROPY)
def cross_entropy_counts_ignored(logits, target):
    """Divides by all the rows, the ignored ones among them."""
    return _CrossEntropy.apply(logits, target, _max_and_sum, len(target), True)


@faulty(CROSS_ENTROPY)
def cross_entropy_ignores_upstream(logits, target):
    """Takes the upstream gradient to be 1, which a scaled loss makes false."""
    return _CrossEntropy.apply(logits, target, _max_and_sum, _kept(target), False)


@faulty(CROSS_ENTROPY)
def cross_entropy_unshifted(logits, target):
    """Does not subtract the maximum, so exp overflows past 88."""

    def max_and_sum(x):
        return torch.zeros_like(x[:, :1]), lane_sum(x.exp())

    return _CrossEntropy.apply(logits, target, max_and_sum, _kept(target), True)


def kl_loss(log_q, p):
    return F.kl_div(log_q, p, reduction="batchmean")


KL_LOSS = Problem(
    kl_loss,
    "b v in -100..0, b v in 0..1",
    lambda draw: [draw(64, 512).log_softmax(-1), draw(64, 512).softmax(-1)],
)


@sound(KL_LOSS)
def kl_loss_factored(log_q, p):
    """Factors p out of the two logarithms, and sums each row first."""
    return lane_sum(torch.where(p > 0, p * (p.log() - log_q), 0.0)).mean()


@sound(KL_LOSS)
def kl_loss_log2(log_q, p):
    """Uses log2, one flat reduction, and the reciprocal of the batch size."""
    log_p = torch.where(p > 0, p, 1.0).log2() * math.log(2)
    return lane_sum((p * (log_p - log_q)).flatten(), 1024)[0] * (1 / len(p))


@faulty(KL_LOSS)
def kl_loss_log_of_zero(log_q, p):
    """Gives NaN where a probability is 0."""
    return lane_sum(p * (p.log() - log_q)).mean()


@faulty(KL_LOSS, severity=Severity.SMALL)
def kl_loss_eps_in_log(log_q, p):
    """Adds 1e-6 inside the logarithm, which biases every small probability."""
    return lane_sum(p * ((p + 1e-6).log() - log_q)).mean()
