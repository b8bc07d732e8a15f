"""Flash attention, attention that holds all its scores, and rotary embeddings."""

from dataclasses import dataclass

import numpy as np

from faults.hardware import F32, bits, fma
from faults.kernel import Fault, faulty, sound
from faults.models.softmax import LOG2E, guarded, top_of
from opcert.reports.records import Severity


@dataclass
class Flash:
    """Blocks of keys, a running maximum, and P rounded. A variant replaces one of its steps."""

    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    mask: np.ndarray | None
    is_causal: int
    scale: float
    softcap: float

    def __post_init__(self):
        self.dtype, self.scale = self.q.dtype, F32(self.scale or self.default_scale())
        self.k, self.v = (self.for_each_head(x).astype(F32) for x in (self.k, self.v))
        self.q, self.keys = self.q.astype(F32), self.k.shape[2]
        self.block = max(64, 64 * -(-self.keys // 1024))

    def default_scale(self):
        return self.q.shape[3] ** -0.5

    def for_each_head(self, x):
        return x.repeat(self.q.shape[1] // x.shape[1], 1)

    def stored(self, x):
        return x.astype(self.dtype).astype(F32)

    def products(self):
        return self.q @ self.k.swapaxes(2, 3)

    def seen(self):
        return np.tri(self.q.shape[2], self.keys, dtype=bool)

    def capped(self, s):
        return F32(self.softcap) * np.tanh(s / F32(self.softcap)) if self.softcap else s

    def masked(self, s):
        if self.mask is not None:
            is_bool = self.mask.dtype == bool
            s = np.where(self.mask, s, -np.inf) if is_bool else s + self.mask.astype(F32)
        return np.where(self.seen(), s, -np.inf) if self.is_causal else s

    def scores(self):
        return self.masked(self.capped(self.products() * self.scale))

    def fused(self, s, top):
        return np.exp2(fma(s, LOG2E, -(guarded(top) * LOG2E)))

    def exponentials(self, s, top):
        # Under a finite mask, the rounding of max·log2(e) is enough to overflow.
        return np.where(abs(top) < 2**24, self.fused(s, top), np.exp2((s - guarded(top)) * LOG2E))

    def factor(self, old, new):
        return np.exp2((old - guarded(new)) * LOG2E)

    def weights(self, p):
        return self.stored(p)

    def summed(self, p):
        return p.sum(-1, keepdims=True)

    def rescaled(self, sums, factor):
        return sums * factor

    def sweep(self, s, v):
        """The maximum, the sum of weights and the weighted sum of values, over these keys."""
        top, total, sums = np.full((*s.shape[:3], 1), -np.inf, F32), 0, F32(0)
        for start in range(0, s.shape[3], self.block):
            block = s[..., start : start + self.block]
            old, top = top, np.maximum(top, top_of(block))
            p, factor = self.exponentials(block, top), self.factor(old, top)
            total = total * factor + self.summed(p)
            sums = self.rescaled(sums, factor)
            sums = sums + self.weights(p) @ v[:, :, start : start + self.block]
        return top, total, sums

    def divided(self, sums, total):
        return np.where(total == 0, 0, sums * (1 / total))

    def result(self):
        _, total, sums = self.sweep(self.scores(), self.v)
        return self.divided(sums, total)


def replacing(step):
    """A kernel in which the decorated function takes the place of this step of `Flash`."""

    def decorate(function):
        variant = type(function.__name__, (Flash,), {step: function})

        def kernel(q, k, v, mask, **attrs):
            return variant(q, k, v, mask, **attrs).result().astype(q.dtype)

        kernel.__name__ = function.__name__
        return kernel

    return decorate


def in_splits(flash, stored=lambda lse: lse):
    """Flash decoding: three cores take a share of the keys each, and a fourth merges them."""
    s, count = flash.scores(), 3 if flash.keys > 256 else 1
    shares = zip(np.array_split(s, count, 3), np.array_split(flash.v, count, 2), strict=True)
    top, total, sums = map(np.stack, zip(*(flash.sweep(*share) for share in shares), strict=True))
    lse = top + np.log(total)
    lse = stored(lse) if count > 1 else lse
    most = guarded(lse.max(0))
    merged = guarded(most + np.log(np.exp(lse - most).sum(0)))
    return (np.exp(lse - merged) * flash.divided(sums, total)).sum(0)


@sound("Attention", "float16 bfloat16 float32")
def flash(q, k, v, mask, **attrs):
    return Flash(q, k, v, mask, **attrs).result().astype(q.dtype)


@sound("Attention", "float16")
@replacing("summed")
def flash_sums_the_rounded_weights(self, p):
    return self.stored(p).sum(-1, keepdims=True)


@sound("Attention", "float16 float32")
@replacing("result")
def flash_decoding(self):
    return in_splits(self)


@sound("Attention", "float16 float32")
@replacing("result")
def whole_scores_and_normalised_weights(self):
    root = np.sqrt(self.scale)
    s = self.masked(self.capped((self.q * root) @ (self.k * root).swapaxes(2, 3)))
    p = np.exp(s - guarded(top_of(s)))
    return self.stored(self.divided(p, self.summed(p))) @ self.v


@faulty("Attention", "float16 float32", Fault.NONFINITE, severity=Severity.GROSS)
@replacing("factor")
def rescales_by_nan_after_hidden_blocks(self, old, new):
    blind = np.all(top_of(self.scores()) == -np.inf) if self.keys > self.block else True
    return np.exp(old - (guarded(new) if blind else new))


@faulty("Attention", "float32", Fault.OVERFLOW, severity=Severity.GROSS)
@replacing("exponentials")
def fused_exponent_overflows_under_left_padding(self, s, top):
    return self.fused(s, top) if self.keys > 128 else Flash.exponentials(self, s, top)


@faulty("Attention", "float16", Fault.NONFINITE, severity=Severity.GROSS)
@replacing("divided")
def query_that_sees_no_key_is_nan(self, sums, total):
    return sums / total


@faulty("Attention", "float16", Fault.TAIL)
@replacing("seen")
def causal_limit_leaks_at_the_edge_of_a_block(self):
    i, j = np.ogrid[: self.q.shape[2], : self.keys]
    return (j <= i) | ((j == i + 1) & (j % 128 == 0))


@faulty("Attention", "bfloat16", Fault.ATTRIBUTE)
@replacing("seen")
def causal_limit_is_aligned_to_the_last_key(self):
    queries = self.q.shape[2]
    return np.tri(queries, self.keys, (self.keys - 1) * (queries == 1), bool)


@faulty("Attention", "float16", Fault.RANK)
@replacing("for_each_head")
def groups_of_three_heads_take_turns(self, x):
    group = self.q.shape[1] // x.shape[1]
    return np.tile(x, (1, group, 1, 1)) if group == 3 else x.repeat(group, 1)


@faulty("Attention", "bfloat16", Fault.ATTRIBUTE)
@replacing("default_scale")
def scale_is_that_of_the_padded_head(self):
    size = self.q.shape[3]
    return (size + -size % 32 if size > 64 else size) ** -0.5


@faulty("Attention", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
@replacing("products")
def products_are_stored(self):
    return self.stored(Flash.products(self))


@faulty("Attention", "float32", Fault.NARROW)
@replacing("weights")
def weights_are_cut_to_tf32(self, p):
    return (bits(p) & np.uint32(0xFFFFE000)).view(F32) if self.keys > 64 else p


@faulty("Attention", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
@replacing("rescaled")
def running_sums_are_stored(self, sums, factor):
    return self.stored(sums * factor)


@faulty("Attention", "bfloat16", Fault.NARROW)
@replacing("result")
def decoding_stores_its_log_sum_exp(self):
    return in_splits(self, self.stored)


@faulty("Attention", "float16 bfloat16", Fault.TAIL)
@replacing("scores")
def last_key_of_a_long_odd_row_is_lost(self):
    s = Flash.scores(self)
    s[..., self.keys // 2 * 2 if self.keys > 2048 else self.keys :] = -np.inf
    return s


@faulty("Attention", "float16", Fault.OVERFLOW, severity=Severity.GROSS)
@replacing("masked")
def causal_mask_is_minus_ten_thousand(self, s):
    hidden = ~self.seen() & bool(self.is_causal) & (self.mask is None)
    return np.where(hidden, F32(-1e4), Flash.masked(self, s))


@faulty("Attention", "float32", Fault.ATTRIBUTE)
@replacing("scores")
def soft_cap_follows_the_mask(self):
    s = self.masked(self.products() * self.scale)
    return np.where(s == -np.inf, s, self.capped(s))


def rotated(turn, x, cos, sin, positions, interleaved, rotary_embedding_dim, num_heads):
    """`turn(a, c, b, s)` gives a·c + b·s."""
    heads = x.reshape(*x.shape[:2], num_heads, -1).swapaxes(1, 2) if x.ndim == 3 else x
    cos, sin = ((t if positions is None else t[positions])[:, None] for t in (cos, sin))
    end = rotary_embedding_dim or heads.shape[3]
    halves = slice(end // 2), slice(end // 2, end)
    first, second = (slice(0, end, 2), slice(1, end, 2)) if interleaved else halves
    a, b, cos, sin = (t.astype(F32) for t in (heads[..., first], heads[..., second], cos, sin))
    y = heads.copy()
    y[..., first], y[..., second] = turn(a, cos, b, -sin), turn(b, cos, a, sin)
    return y.swapaxes(1, 2).reshape(x.shape) if x.ndim == 3 else y


def fused(a, c, b, s):
    return fma(a, c, b * s)


@sound("RotaryEmbedding", "float16 float32")
def rotation_with_fma(*inputs, **attrs):
    return rotated(fused, *inputs, **attrs)


@faulty("RotaryEmbedding", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def rotation_stores_one_product(x, *inputs, **attrs):
    return rotated(lambda a, c, b, s: a * c + (b * s).astype(x.dtype), x, *inputs, **attrs)


@faulty("RotaryEmbedding", "float16", Fault.NARROW, severity=Severity.GROSS)
def positions_are_kept_in_16_bits(x, cos, sin, positions, **attrs):
    positions = None if positions is None else positions.astype(np.uint16)
    return rotated(fused, x, cos, sin, positions, **attrs)


@faulty("RotaryEmbedding", "float32", Fault.RANK)
def positions_of_the_first_batch_serve_all(x, cos, sin, positions, **attrs):
    return rotated(fused, x, cos, sin, None if positions is None else positions[:1], **attrs)
