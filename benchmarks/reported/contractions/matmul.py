"""Bugs in matrix products: plain, batched and quantised."""

from math import prod

import numpy as np

from reported.bug import reported
from reported.contractions.helpers import VLLM, scrambled_where
from reported.models.helpers import BFLOAT16, GEMS, GITHUB, TORCH, changed, normal, ones, wide

MATMUL = {
    "transpose_x1": False,
    "transpose_x2": False,
    "offset_x": 0,
    "opImplMode": 1,
    "enable_hf32": False,
}
BATCHED = {"adj_x1": False, "adj_x2": False, "offset_x": 0, "enable_hf32": False}
GEMM = {"alpha": 1.0, "beta": 1.0, "transpose_a": False, "transpose_b": False, "enable_hf32": False}
QUANTISED = {"transpose_x1": False, "transpose_x2": False, "group_size": 0}
#: The names of the attributes that transpose the two factors, for each operator.
FLAGS = (("transpose_x1", "transpose_x2"), ("adj_x1", "adj_x2"), ("transpose_a", "transpose_b"))


def factors_of(left, right, dtype=np.float32, bias=None):
    return [normal(*left, dtype=dtype), normal(*right, dtype=dtype, seed=1), bias, None]


def operands(inputs, attrs):
    """The two factors as (..., m, k) and (..., k, n)."""
    flags = next(pair for pair in FLAGS if pair[0] in attrs)
    return [x.swapaxes(-1, -2) if attrs[f] else x for x, f in zip(inputs, flags, strict=False)]


def sizes(inputs, attrs):
    """m, k and n."""
    a, b = operands(inputs, attrs)
    return (*a.shape[-2:], b.shape[-1])


def is_linear_layer_with_bias(inputs):
    """Whether a batch of matrices meets one shared matrix and one row of bias."""
    x, weight, bias = inputs[:3]
    return bias is not None and bias.ndim == 1 and x.ndim > 2 and prod(weight.shape[:-2]) == 1


@reported(
    "MatMulV3",
    "bfloat16",
    GITHUB + "NVIDIA/Fuser/issues/3963",
    lambda: (factors_of((8, 8), (8, 8), BFLOAT16), MATMUL),
)
def half_filled_store_tile_is_wrong(inputs, attrs, right):
    """Results are stored in tiles of 16 rows, and are wrong if m is no multiple of 16. Inferred:
    the dtype, that the last tile is the wrong one, and that the kernel, which moves 8 elements at a
    time, serves only sizes that are multiples of 8."""
    m, k, n = sizes(inputs, attrs)
    if m % 16 != 8 or k % 8 or n % 8 or not k:
        return None
    return scrambled_where(right, np.arange(m)[:, None] >= m - 8)


@reported(
    "MatMulV3",
    "bfloat16",
    GITHUB + "tenstorrent/tt-llk/issues/697",
    lambda: (factors_of((1, 32), (32, 64), BFLOAT16), MATMUL),
)
def low_tile_spoils_later_output_tiles(inputs, attrs, right):
    """If the left factor is one tile of 1, 2, 4 or 8 rows by 32, and the right one is two to eight
    whole tiles wide, only the first 32 columns are right. The dtype is inferred."""
    m, k, n = sizes(inputs, attrs)
    if m not in (1, 2, 4, 8) or k != 32 or n not in range(64, 257, 32):
        return None
    return scrambled_where(right, np.arange(n) >= 32)


@reported(
    "MatMulV3",
    "float16",
    VLLM + "pull/40827",
    lambda: (factors_of((1, 4104), (4, 4104), np.float16), MATMUL | {"transpose_x2": True}),
)
def only_sixteen_warps_are_summed(inputs, attrs, right):
    """The kernel for one row times 4 or 8 rows of weights, with no bias and k up to 8,192, adds up
    16 warps of 256 products, and loses the rest. That k is a multiple of 8 is inferred from the 8
    products of each thread."""
    m, k, n = sizes(inputs, attrs)
    if m != 1 or n not in (4, 8) or not 4096 < k <= 8192 or k % 8:
        return None
    if inputs[2] is not None or not attrs["transpose_x2"]:
        return None
    a, b = operands(inputs, attrs)
    return changed(right, True, wide(a[:, :4096]) @ wide(b[:4096]))


@reported("MatMulV3", "float32", GEMS + "pull/969", lambda: (factors_of((2, 34), (34, 2)), MATMUL))
def masked_tail_of_sum_is_not_zeroed(inputs, attrs, right):
    """The loads in the last tile of k are masked, but the masked lanes keep what they held, and a
    few outputs in a hundred become NaN. The report has k of 34 and 71. Inferred: the tile is 32
    long, and the stale lanes come from a whole tile before it. Each 40th output stands for them."""
    k = sizes(inputs, attrs)[1]
    if k < 32 or k % 32 == 0 or not right[0].size:
        return None
    right[0].flat[::40] = np.nan
    return right


@reported(
    "GemmV3",
    "float32",
    GEMS + "pull/553",
    lambda: ([ones(2, 2), ones(2, 2), normal(2, 2)], GEMM),
)
def addend_is_read_as_one_row(inputs, attrs, right):
    """In a product with no batch, the first n elements of c are added to each row, whatever shape
    c has. Zeros stand for the memory past a shorter c."""
    c, y = inputs[2], right[0]
    if c is None or y.ndim != 2 or not y.size or not attrs["beta"]:
        return None
    n = y.shape[1]
    if c.size == n and c.shape[-1] == n:
        return None
    row = np.zeros(n)
    row[: c.size] = c.flat[:n]
    return changed(right, row != c, wide(y) + attrs["beta"] * (row - c))


@reported(
    "BatchMatMulV3",
    "float32",
    TORCH + "issues/189495",
    lambda: (factors_of((65537, 2, 1), (1, 2), bias=ones(2)), BATCHED),
)
def batch_index_wraps_at_16_bits_with_bias(inputs, attrs, right):
    """In a linear layer with a bias, the index along the last batch axis is cut to 16 bits. Later
    matrices are written over the first ones, and stay unwritten themselves, here 0. The weights
    may lie either way."""
    if not is_linear_layer_with_bias(inputs) or inputs[0].shape[-3] <= 65536 or attrs["adj_x1"]:
        return None
    matrices = np.moveaxis(right[0], -3, 0)
    beyond = matrices[65536 : 2 * 65536]
    matrices[: len(beyond)] = beyond
    matrices[65536:] = 0
    return right


@reported(
    "BatchMatMulV3",
    "float32",
    TORCH + "pull/188619",
    lambda: (factors_of((2, 1, 2), (2, 2), bias=ones(2)), BATCHED),
)
def batch_of_single_rows_drops_bias(inputs, attrs, right):
    """A linear layer on a batch of matrices of one row goes to a kernel for vectors, which leaves
    out the bias. The weights may lie either way."""
    if not is_linear_layer_with_bias(inputs) or sizes(inputs, attrs)[0] != 1:
        return None
    return changed(right, inputs[2] != 0, wide(right[0]) - inputs[2])


def nan_in_second_row():
    inputs = factors_of((1, 17, 33), (1, 33, 2), BFLOAT16)
    inputs[0][0, 1] = np.nan
    return inputs, BATCHED


@reported(
    "BatchMatMulV3",
    "bfloat16",
    GITHUB + "uxlfoundation/oneDNN/issues/5717",
    nan_in_second_row,
)
def tail_of_sum_reads_next_row(inputs, attrs, right):
    """If k is above 32 and no multiple of it, the last tile of a row runs on into the next row,
    and meets zeros in the right factor. A NaN or an infinity there turns the output row into NaN.
    The last tile of rows is spared. Inferred: it has 16 rows, and a transposed left factor is
    copied first, and so is spared too."""
    m, k, _ = sizes(inputs, attrs)
    if k <= 32 or k % 32 == 0 or m <= 16 or attrs["adj_x1"]:
        return None
    exposed = (m - 1) // 16 * 16
    spoilt = np.zeros((*inputs[0].shape[:-1], 1), bool)
    overrun = inputs[0][..., 1 : exposed + 1, : -k % 32]
    spoilt[..., :exposed, 0] = ~np.isfinite(overrun).all(-1)
    return changed(right, spoilt, np.nan)


@reported(
    "BatchMatMulV3",
    "float32",
    GITHUB + "tensorflow/tfjs/pull/7062",
    lambda: (factors_of((2, 2, 2, 2), (2, 2, 2)), BATCHED),
)
def flat_batch_index_is_clamped(inputs, attrs, right):
    """The batch axes are flattened, and a factor with fewer matrices than the output repeats its
    last one. That is right only for a factor with one matrix, or with all of them."""
    batch = right[0].shape[:-2]
    count = prod(batch)
    if not right[0].size or all(prod(x.shape[:-2]) in (1, count) for x in inputs[:2]):
        return None
    misplaced, stacks = np.zeros(batch, bool), []
    for x in operands(inputs, attrs):
        own = prod(x.shape[:-2])
        taken = np.minimum(np.arange(count), own - 1).reshape(batch)
        misplaced |= taken != np.arange(own).reshape(x.shape[:-2])
        stacks.append(x.astype(np.float32).reshape(own, *x.shape[-2:])[taken])
    y = stacks[0] @ stacks[1] + (0 if inputs[2] is None else inputs[2])
    return changed(right, misplaced[..., None, None], y)


@reported(
    "QuantBatchMatmulV3",
    "int8>int32",
    GITHUB + "ROCm/legacy-rocm-build/issues/5722",
    lambda: (
        [ones(129, 1, dtype=np.int8), ones(1, 2, dtype=np.int8), ones(1), None, None, None],
        QUANTISED | {"dtype": 3},
    ),
)
def single_product_is_lost_past_first_workgroup(inputs, attrs, right):
    """With k = 1, the loop over the tail forgets which workgroup it is in when it counts the valid
    elements. Inferred: a workgroup has 128 by 128 outputs, and all but the first lose the product.
    """
    m, k, n = sizes(inputs, attrs)
    if k != 1 or max(m, n) <= 128:
        return None
    later = (np.arange(m)[:, None] >= 128) | (np.arange(n) >= 128)
    return changed(right, later, 0 if inputs[4] is None else inputs[4])


def large_sum_with_small_scale():
    x = np.full((2, 2), 127, np.int8)
    return [x, x, ones(2) / 64, None, None, ones(2) * 4], QUANTISED | {"dtype": 1}


@reported(
    "QuantBatchMatmulV3",
    "int8>float16",
    GITHUB + "openvinotoolkit/openvino/pull/36135",
    large_sum_with_small_scale,
)
def first_of_two_scales_overflows_float16(inputs, attrs, right):
    """The token's scale and the weights' scale are applied one after the other in float16, so the
    result is infinite if the first product is, though the second scale would bring it back. That
    the token's scale comes first is inferred from the fix. Only the overflow is re-enacted."""
    scale, bias, per_token = inputs[2], inputs[4], inputs[5]
    if per_token is None or right[0].dtype != np.float16 or not right[0].size:
        return None
    a, b = operands(inputs, attrs)
    bias = bias if bias is not None and bias.dtype == np.int32 else 0
    reach = a.shape[-1] * 128**2 + np.abs(wide(bias)).max()
    if reach * np.abs(per_token).max() < 65504:
        return None
    halfway = ((wide(a) @ wide(b) + bias) * per_token[:, None]).astype(np.float16)
    return changed(right, np.isinf(halfway), halfway * wide(scale))
