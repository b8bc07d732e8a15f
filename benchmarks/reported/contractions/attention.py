"""Bugs in attention."""

import numpy as np

from reported.bug import Crash, reported
from reported.contractions.helpers import VLLM, scrambled_where
from reported.models.helpers import BFLOAT16, GITHUB, MLX, TORCH, changed, normal, scrambled

PLAIN = {"is_causal": 0, "scale": 0.0, "softcap": 0.0}
CAUSAL = PLAIN | {"is_causal": 1}


def attention_of(queries, keys, size, dtype=np.float32, heads=(1, 1), mask=None):
    """`heads` has the number of heads of Q, and that of K and V."""
    q = normal(1, heads[0], queries, size, dtype=dtype)
    return [q, *(normal(1, heads[1], keys, size, dtype=dtype, seed=seed) for seed in (1, 2)), mask]


def scale_of(inputs, attrs):
    return attrs["scale"] or inputs[0].shape[3] ** -0.5


def products_of(q, k):
    """Q·Kᵀ before it is scaled."""
    k = k.astype(np.float32).repeat(q.shape[1] // k.shape[1], axis=1)
    return q.astype(np.float32) @ k.swapaxes(2, 3)


def reach_of(q, k):
    """A bound on the size of `products_of`, which costs far less."""
    peaks = [np.fmax.reduce(np.abs(x.astype(np.float32)), axis=None, initial=0) for x in (q, k)]
    return float(peaks[0]) * float(peaks[1]) * q.shape[3]


def seen_keys(inputs, attrs):
    q, k, _, mask = inputs
    seen = np.tri(q.shape[2], k.shape[2], dtype=bool) if attrs["is_causal"] else np.True_
    return seen if mask is None else seen & (mask if mask.dtype == bool else mask != -np.inf)


def with_first_elements(inputs, of_q, of_k):
    """Sets the first element of each query and each key."""
    inputs[0][..., 0], inputs[1][..., 0] = of_q, of_k
    return inputs


@reported(
    "Attention",
    "float16",
    GITHUB + "intel/torch-xpu-ops/issues/5090",
    lambda: (attention_of(2, 2, 4, np.float16, (4, 2), np.ones((1, 4, 2, 2), bool)), PLAIN),
)
def grouped_heads_refuse_mask_for_each_head(inputs, attrs, right):
    """The call fails if heads of Q share a head of K and V, and the mask differs by head. The
    report's mask is additive. That a bool one fails too is inferred, as its shape is the cause."""
    q, k, _, mask = inputs
    if mask is not None and mask.ndim >= 3 and mask.shape[-3] > 1 and q.shape[1] != k.shape[1]:
        raise Crash("the mask does not fit the grouped heads")


@reported(
    "Attention",
    "bfloat16",
    MLX + "issues/3360",
    lambda: (attention_of(9, 32770, 2, BFLOAT16, mask=np.arange(32770)[None] >= 32768), PLAIN),
)
def mask_column_wraps_at_15_bits(inputs, attrs, right):
    """The mask's column is a signed 16-bit number, so keys from 32,768 on get their mask from other
    memory. Here that memory hides them. Inferred: bool masks are read as additive ones are, and
    eight queries or fewer go to another kernel."""
    q, k, v, mask = inputs
    if mask is None or k.shape[2] <= 32768 or q.shape[2] <= 8 or not right[0].size:
        return None
    seen = seen_keys(inputs, attrs)
    touched = seen[..., 32768:].any(-1, keepdims=True)
    if not touched.any():
        return None
    scores = products_of(q, k[:, :, :32768]) * np.float32(scale_of(inputs, attrs))
    if mask.dtype != bool:
        scores += mask[..., :32768].astype(np.float32)
    scores = np.where(seen[..., :32768], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    values = v[:, :, :32768].astype(np.float32).repeat(q.shape[1] // v.shape[1], axis=1)
    return changed(right, touched, np.nan_to_num(weights @ values / weights.sum(-1, keepdims=True)))


@reported(
    "Attention",
    "float32",
    VLLM + "issues/56578",
    lambda: (with_first_elements(attention_of(1, 2, 4), 100, 100), PLAIN | {"softcap": 50.0}),
)
def soft_cap_overflows_in_exponentials(inputs, attrs, right):
    """tanh is a ratio of exponentials in float32. A seen score of more than about 88.7 times the
    cap, of either sign, makes that infinity over infinity, and the query's result NaN."""
    if not attrs["softcap"] or not right[0].size:
        return None
    limit = 88.73 * attrs["softcap"] / scale_of(inputs, attrs)
    if reach_of(*inputs[:2]) <= limit:
        return None
    overflows = (np.abs(products_of(*inputs[:2])) > limit) & seen_keys(inputs, attrs)
    return changed(right, overflows.any(-1, keepdims=True), np.nan)


@reported(
    "Attention",
    "bfloat16",
    GITHUB + "flashinfer-ai/flashinfer/issues/4267",
    lambda: (with_first_elements(attention_of(1, 1, 4, BFLOAT16), 256, -256), PLAIN),
)
def running_maximum_starts_at_minus_50000(inputs, attrs, right):
    """The running maximum of the unscaled scores starts at -50,000. If all the scores that a query
    sees are so far below this that their weights underflow, its result is 0."""
    if not right[0].size or reach_of(*inputs[:2]) <= 5e4:
        return None
    products = np.where(seen_keys(inputs, attrs), products_of(*inputs[:2]), -np.inf)
    highest = products.max(-1, keepdims=True, initial=-np.inf)
    return changed(right, (highest + 5e4) * scale_of(inputs, attrs) < -88, 0)


@reported(
    "Attention",
    "bfloat16",
    GITHUB + "FlashML-org/FreeToken/pull/177",
    lambda: (attention_of(1, 2, 4, BFLOAT16, (34, 2)), PLAIN),
)
def tile_of_heads_crosses_into_next_group(inputs, attrs, right):
    """For one query, heads are taken 16 at a time, and each tile uses one head of K and V. In
    groups of more than 16 that are no multiple of 16, some get the wrong one. The dtype is
    inferred."""
    q, k = inputs[:2]
    if q.shape[2] != 1 or not right[0].size:
        return None
    group = q.shape[1] // k.shape[1]
    if group <= 16 or group % 16 == 0:
        return None
    heads = np.arange(q.shape[1])[:, None, None]
    return scrambled_where(right, heads // 16 // -(-group // 16) != heads // group)


@reported(
    "Attention",
    "float32",
    TORCH + "pull/176843",
    lambda: ([*attention_of(2, 2, 4)[:2], normal(1, 1, 2, 2), None], PLAIN),
)
def result_takes_head_size_of_queries(inputs, attrs, right):
    """The result is given the shape of Q, even if the heads of V have another size."""
    if inputs[2].shape[3] != inputs[0].shape[3]:
        raise Crash("the result has the wrong shape")


@reported(
    "Attention",
    "bfloat16",
    TORCH + "issues/174861",
    lambda: (attention_of(1, 1024, 64, BFLOAT16), PLAIN),
)
def two_passes_overrun_16_bit_statistics(inputs, attrs, right):
    """From 1,024 keys up, the decoding kernel takes two passes, and writes float32 sums and maxima
    to buffers sized for the 16-bit dtype. It serves up to 8 queries with heads of 64, 96 or 128,
    if they are not causal and have no additive mask. That heads need not be grouped is inferred."""
    q, k, v, mask = inputs
    if k.shape[2] < 1024 or q.shape[2] > 8 or q.itemsize != 2 or attrs["is_causal"]:
        return None
    if q.shape[3] not in (64, 96, 128) or v.shape[3] != q.shape[3]:
        return None
    return scrambled(right) if mask is None or mask.dtype == bool else None


@reported(
    "Attention",
    "float16",
    GITHUB + "triton-lang/triton/issues/621",
    lambda: (attention_of(2, 2, 128, np.float16), CAUSAL),
)
def head_size_is_fixed_at_64(inputs, attrs, right):
    """The kernel is built for heads of 64, and is wrong for any other size. Inferred: it serves
    only causal attention with no mask, on Q, K and V of one shape."""
    q, k, v, mask = inputs
    if not attrs["is_causal"] or mask is not None or not q.shape == k.shape == v.shape:
        return None
    return scrambled(right) if q.shape[3] != 64 else None


@reported(
    "Attention",
    "float16",
    TORCH + "pull/192138",
    lambda: (attention_of(33, 40, 4, np.float16, (2, 1)), CAUSAL),
)
def lone_last_query_sees_past_the_diagonal(inputs, attrs, right):
    """If all heads share one K and V, and the last block of queries has one row, its heads are
    run as rows with no causal mask. That query then sees keys up to the end of its block, if there
    are more keys than queries. The dtype and the block of 32 are inferred."""
    q, k, v, mask = inputs
    queries = q.shape[2]
    if not attrs["is_causal"] or queries % 32 != 1 or k.shape[2] <= queries:
        return None
    if k.shape[1] != 1 or q.shape[1] == 1 or not right[0].size:
        return None
    keys = slice(queries + 31)
    scores = products_of(q[:, :, -1:], k[:, :, keys]) * scale_of(inputs, attrs)
    if mask is not None:
        row = mask[..., -1:, keys]
        scores = scores + (np.where(row, 0, -np.inf) if row.dtype == bool else row)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    y = weights @ v[:, :, keys].astype(np.float32) / weights.sum(-1, keepdims=True)
    right[0][:, :, -1:] = np.where(np.isneginf(scores).all(-1, keepdims=True), 0, y)
    return right
