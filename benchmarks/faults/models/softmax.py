"""Softmax and its gradients, in two passes and online."""

import numpy as np

from faults.hardware import F32, flushed, fma
from faults.kernel import Fault, faulty, sound
from faults.simple.reductions import in_turn, tiles
from opcert.reports.records import Severity

LOG2E = F32(np.log2(np.e))


def along(function, axes, *inputs):
    """`function` takes and gives float32 arrays with one row for each softmax."""
    x, last = inputs[0], range(-len(axes), 0)
    if not x.size:
        return x.copy()
    moved = [np.moveaxis(one, axes, last) for one in inputs]
    length = np.prod(moved[0].shape[-len(axes) :])
    y = function(*(one.astype(F32).reshape(-1, length) for one in moved))
    return np.moveaxis(y.reshape(moved[0].shape), last, axes).astype(x.dtype, order="C")


def top_of(rows):
    return rows.max(-1, keepdims=True)


def divided(terms):
    return terms / terms.sum(-1, keepdims=True)


def guarded(top):
    return np.where(top == -np.inf, 0, top)


def online(rows, tile, guard=guarded, exp=np.exp):
    """The running maximum and sum, after the last tile. A long row has at most 64 tiles."""
    blocks = tiles(rows, max(min(tile, rows.shape[1]), -(-rows.shape[1] // 64)), -np.inf)
    tops = np.maximum.accumulate(blocks.max(-1), -1)
    sums = exp(blocks - guard(tops)[..., None]).sum(-1)
    factors, total = exp(tops[:, :-1] - guard(tops[:, 1:])), sums[:, 0]
    for factor, part in zip(factors.T, sums.T[1:], strict=True):
        total = total * factor + part
    return tops[:, -1:], total[:, None]


@sound("SoftmaxV2", "float16 float32")
def online_with_exp2(x, axes, **attrs):
    def exp(t):
        return np.exp2(t * LOG2E)

    def softmax(rows):
        top, total = online(rows, 1, exp=exp)
        return exp(rows - top) * (1 / total)

    return along(softmax, axes, x)


@sound("SoftmaxV2", "float32")
def tiles_keep_their_own_maxima(x, axes, **attrs):
    def softmax(rows):
        blocks = tiles(rows, min(32, rows.shape[1]), -np.inf)
        tops = top_of(blocks)
        terms, factors = np.exp(blocks - guarded(tops)), np.exp(tops - tops.max(1, keepdims=True))
        total = in_turn(terms.sum(-1) * factors[..., 0])[:, None, None]
        return (terms * factors / total).reshape(len(rows), -1)[:, : rows.shape[1]]

    return along(softmax, axes, x)


@sound("SoftmaxV2", "float32")
def as_exp_of_log_softmax(x, axes, **attrs):
    def softmax(rows):
        shifted = rows - top_of(rows)
        return np.exp(shifted - np.log(in_turn(np.exp(shifted)))[:, None])

    return along(softmax, axes, x)


@sound("SoftmaxV2", "float32", flushes_subnormals=("float32",))
def flushing(x, axes, **attrs):
    def softmax(rows):
        rows = flushed(rows)
        return flushed(divided(flushed(np.exp(flushed(rows - top_of(rows))))))

    return along(softmax, axes, x)


@faulty("SoftmaxV2", "float16 float32", Fault.NONFINITE)
def online_is_nan_after_a_first_block_of_minus_infinity(x, axes, **attrs):
    def softmax(rows):
        top, total = online(rows, 1024, guard=lambda top: top)
        return np.exp(rows - top) / total

    return along(softmax, axes, x)


@faulty("SoftmaxV2", "float16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
def maximum_of_a_long_row_skips_its_tail(x, axes, **attrs):
    def softmax(rows):
        n = rows.shape[1]
        return divided(np.exp(rows - top_of(rows[:, : n - n % 8 if n > 2048 else n])))

    return along(softmax, axes, x)


@faulty("SoftmaxV2", "float16 float32", Fault.TAIL)
def tail_is_padded_with_minus_ten_thousand(x, axes, **attrs):
    def softmax(rows):
        padded = tiles(rows, 16, -1e4).reshape(len(rows), -1) if rows.shape[1] > 16 else rows
        return divided(np.exp(padded - top_of(padded)))[:, : rows.shape[1]]

    return along(softmax, axes, x)


@faulty("SoftmaxV2", "float16 float32", Fault.SIZE)
def split_row_loses_one_term(x, axes, **attrs):
    """The second core starts one element late."""

    def softmax(rows):
        terms, n = np.exp(rows - top_of(rows)), rows.shape[1]
        return terms / (np.delete(terms, 4096, -1) if n > 8192 else terms).sum(-1, keepdims=True)

    return along(softmax, axes, x)


@faulty("SoftmaxV2", "float16", Fault.NARROW)
def long_row_stores_its_exponentials(x, axes, **attrs):
    def softmax(rows):
        terms = np.exp(rows - top_of(rows))
        stored = terms.astype(x.dtype).astype(F32) if rows.shape[1] > 4096 else terms
        return stored / terms.sum(-1, keepdims=True)

    return along(softmax, axes, x)


@faulty("SoftmaxV2", "float32", Fault.OVERFLOW)
def exponent_is_clamped_at_minus_eighty(x, axes, **attrs):
    def softmax(rows):
        shifted = rows - top_of(rows)
        return divided(np.where(shifted < -80, 0, np.exp(shifted)))

    return along(softmax, axes, x)


@sound("LogSoftmaxV2", "float32")
def log_softmax_online(x, axes):
    def log_softmax(rows):
        top, total = online(rows, 16)
        return (rows - top) - np.log2(total) * F32(np.log(2))

    return along(log_softmax, axes, x)


@faulty("LogSoftmaxV2", "float32", Fault.NARROW)
def log_softmax_adds_the_maximum_to_the_log(x, axes):
    def log_softmax(rows):
        top, total = online(rows, 512)
        return rows - (top + np.log(total))

    return along(log_softmax, axes, x)


@sound("SoftmaxGrad", "float32")
def gradient_as_a_fused_difference(y, grad, axes):
    return along(lambda y, dy: fma(-y, in_turn(y * dy)[:, None], y * dy), axes, y, grad)


@faulty("SoftmaxGrad", "float32", Fault.TAIL)
def gradient_down_columns_drops_an_odd_last_row(y, grad, axes):
    def gradient(p, dy):
        n = p.shape[1]
        end = n - n % 2 if n > 256 and axes[0] % y.ndim != y.ndim - 1 else n
        return p * (dy - (p * dy)[:, :end].sum(-1, keepdims=True))

    return along(gradient, axes, y, grad)


@faulty("LogSoftmaxGrad", "bfloat16", Fault.NARROW)
def log_gradient_stores_its_sum(grad, x, axis):
    def gradient(dy, rows):
        return dy - np.exp(rows) * dy.sum(-1, keepdims=True).astype(x.dtype).astype(F32)

    return along(gradient, axis, grad, x)


def masked(x, mask, scale, fill):
    scores = x.astype(F32) * F32(scale)
    return scores if mask is None else fill(scores, mask)


@sound("ScaledMaskedSoftmaxV2", "float32")
def masked_with_log2e_in_the_scale(x, mask, scale, **attrs):
    scores = masked(x, mask, F32(scale) * LOG2E, lambda s, m: np.where(m, F32(-1e4) * LOG2E, s))
    return along(lambda rows: divided(np.exp2(rows - top_of(rows))), [-1], scores).astype(x.dtype)


@faulty("ScaledMaskedSoftmaxV2", "float32", Fault.ATTRIBUTE)
def mask_is_added_and_not_selected(x, mask, scale, **attrs):
    scores = masked(x, mask, scale, lambda s, m: np.where(m, np.nan_to_num(s) - F32(1e4), s))
    return along(lambda rows: divided(np.exp(rows - top_of(rows))), [-1], scores).astype(x.dtype)


@faulty("ScaledMaskedSoftmaxV2", "float32", Fault.RANK)
def mask_shared_by_the_batch_is_read_by_batch(x, mask, scale, **attrs):
    if mask is not None and mask.shape[0] == 1 < x.shape[0] == mask.shape[1]:
        mask = mask.swapaxes(0, 1)
    scores = masked(x, mask, scale, lambda s, m: np.where(m, F32(-1e4), s))
    return along(lambda rows: divided(np.exp(rows - top_of(rows))), [-1], scores).astype(x.dtype)
