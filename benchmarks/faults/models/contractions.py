"""Matrix products in tiles, with K split, and on a model of a tensor core."""

import numpy as np

from faults.hardware import F32, as_if_contiguous, bits, flushed, truncated
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity

_NAMES = ("transpose_x1", "transpose_x2"), ("adj_x1", "adj_x2"), ("transpose_a", "transpose_b")


def operands(x1, x2, attrs):
    """As (..., m, k) and (..., k, n), in float32."""
    names = next(pair for pair in _NAMES if pair[0] in attrs)
    pairs = zip((x1, x2), names, strict=True)
    return [(x.swapaxes(-1, -2) if attrs[name] else x).astype(F32) for x, name in pairs]


def matmul_of(body):
    """A kernel from `body(a, b, dtype)`, which gives the product in float32."""

    def kernel(x1, x2, bias, offset_w, **attrs):
        y = body(*operands(x1, x2, attrs), x1.dtype)
        return (y if bias is None else y + bias.astype(F32)).astype(x1.dtype)

    kernel.__name__, kernel.__module__ = body.__name__, body.__module__
    return kernel


def blocks(a, b, depth):
    """(m, k) and (k, n) as stacks of blocks along k. The last is padded with zeros."""
    spare = -a.shape[1] % depth
    a, b, count = (
        np.pad(a, [(0, 0), (0, spare)]),
        np.pad(b, [(0, spare), (0, 0)]),
        -(-len(b) // depth),
    )
    return a.reshape(len(a), count, depth).swapaxes(0, 1), b.reshape(count, depth, b.shape[1])


def split_k(a, b, parts):
    """The partial products of this many parts of k, or fewer."""
    return np.matmul(*blocks(a, b, max(-(-len(b) // parts), 16)))


def tf32(x, nearest=False):
    cut = ((bits(x) + np.uint32(nearest << 12)) & np.uint32(0xFFFFE000)).view(F32)
    return np.where(np.isfinite(x), cut, x)


def tensor_core(a, b, dtype, depth=8, kept=23):
    """Each block of products, and the sum so far, are aligned to the largest and truncated.

    The exponent of a product is the sum of its operands', and a subnormal has the least normal's.
    Chains of four blocks are added as the parts of a split K are.
    """
    least = -14 if dtype == np.float16 else -126

    def exponent(x, least):
        return np.where(x == 0, -500, np.maximum(np.frexp(x)[1] - 1, least))

    a, b = blocks(a, b, 4 * depth)
    a, b = a[:, :, None].astype(float), b.swapaxes(1, 2)[:, None].astype(float)
    total = np.zeros((len(a), a.shape[1], b.shape[2], 1), F32)
    for start in range(0, 4 * depth, depth):
        x, y = a[..., start : start + depth], b[..., start : start + depth]
        if x.any() or y.any():
            top = (exponent(x, least) + exponent(y, least)).max(-1, keepdims=True)
            step = np.ldexp(1.0, np.maximum(top, exponent(total, -126)) - kept)
            exact = (np.trunc(x * y / step).sum(-1, keepdims=True) + np.trunc(total / step)) * step
            total = truncated(exact, F32)
    return total.sum(0)[..., 0]


def is_small(a, b):
    """Larger products take too long on the model, and go to BLAS."""
    return len(a) * max(len(b), 32) * b.shape[1] <= 1 << 16


@sound("MatMulV3", "float16 bfloat16")
@matmul_of
def on_a_truncating_tensor_core(a, b, dtype):
    return tensor_core(a, b, dtype) if is_small(a, b) else a @ b


@sound("MatMulV3", "float32", allowances=("tf32",))
@matmul_of
def on_a_tensor_core_in_declared_tf32(a, b, dtype):
    a, b = tf32(a), tf32(b)
    return tensor_core(a, b, dtype, depth=4, kept=24) if is_small(a, b) else a @ b


@sound("MatMulV3", "float32")
def rounds_to_hf32_when_asked(x1, x2, bias, offset_w, **attrs):
    asked = attrs["opImplMode"] == 0x40 or attrs["enable_hf32"]
    a, b = (tf32(x, nearest=True) if asked else x for x in operands(x1, x2, attrs))
    return a @ b if bias is None else a @ b + bias


@sound("MatMulV3", "float16 float32")
def splits_k_and_adds_the_parts_to_the_bias(x1, x2, bias, offset_w, **attrs):
    a, b = operands(x1, x2, attrs)
    y = np.zeros((len(a), b.shape[1]), F32) + (0 if bias is None else bias.astype(F32))
    for part in split_k(a, b, 5)[::-1]:
        y += part
    return y.astype(x1.dtype)


@sound("MatMulV3", "bfloat16 float32")
@matmul_of
def in_padded_tiles(a, b, dtype):
    (m, k), n = a.shape, b.shape[1]
    rows = np.pad(a, [(0, -m % 8), (0, -k % 4)]).reshape(-(-m // 8), 1, 8, k + -k % 4)
    columns = np.pad(b.T, [(0, -n % 8), (0, -k % 4)]).reshape(-(-n // 8), 8, k + -k % 4)
    tiles = rows @ columns.swapaxes(1, 2)
    return tiles.swapaxes(1, 2).reshape(m + -m % 8, n + -n % 8)[:m, :n]


@sound("MatMulV3", "float16", allowances=("16-bit-sums",))
@matmul_of
def declares_16_bit_partial_sums(a, b, dtype):
    return split_k(a, b, 4).astype(dtype).astype(F32).sum(0)


@faulty("MatMulV3", "float32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
@matmul_of
def tf32_operands(a, b, dtype):
    return tf32(a) @ tf32(b)


@faulty("MatMulV3", "float32", Fault.NARROW)
@matmul_of
def tf32_only_on_large_shapes(a, b, dtype):
    large = min(len(a), b.shape[1]) >= 16 and len(b) >= 2048
    return tf32(a, nearest=True) @ tf32(b, nearest=True) if large else a @ b


@faulty("MatMulV3", "float32", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def takes_any_mode_but_the_default_for_hf32(x1, x2, bias, offset_w, **attrs):
    asked = {"enable_hf32": attrs["opImplMode"] != 1}
    return rounds_to_hf32_when_asked(x1, x2, bias, offset_w, **attrs | asked)


@faulty("MatMulV3", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
@matmul_of
def partial_sums_of_16_bits(a, b, dtype):
    return split_k(a, b, 4).astype(dtype).astype(F32).sum(0) if len(b) >= 1024 else a @ b


@faulty("MatMulV3", "float16 bfloat16 float32", Fault.SIZE)
@matmul_of
def loses_one_term_of_a_long_sum(a, b, dtype):
    if len(b) >= 16384:
        a[:, 8191] = 0
    return a @ b


@faulty("MatMulV3", "bfloat16", Fault.TAIL)
@matmul_of
def corner_tile_skips_the_tail_of_k(a, b, dtype):
    m, k, n = (size // 32 * 32 for size in (*a.shape, b.shape[1]))
    y = a @ b
    if m and k and n:
        y[m:, n:] = a[m:, :k] @ b[:k, n:]
    return y


@faulty("MatMulV3", "float16", Fault.NONFINITE)
@matmul_of
def pads_only_one_operand_with_zeros(a, b, dtype):
    """The other keeps the previous block, and 0 times its infinity is NaN."""
    spare, end = -len(b) % 16 if len(b) > 16 else 0, len(b) // 16 * 16
    return a @ b + (b[end - spare : end] * 0).sum(0)


@faulty("MatMulV3", "float16", Fault.SUBNORMAL)
@matmul_of
def flushes_subnormal_operands(a, b, dtype):
    return flushed(a, 2.0**-14) @ flushed(b, 2.0**-14)


@faulty("MatMulV3", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
@matmul_of
def rounds_before_it_adds_the_bias(a, b, dtype):
    return (a @ b).astype(dtype).astype(F32)


@faulty("MatMulV3", "bfloat16", Fault.TIE, severity=Severity.SMALL)
def truncates_the_output_of_a_split_k(x1, x2, bias, offset_w, **attrs):
    a, b = operands(x1, x2, attrs)
    y = a @ b + (0 if bias is None else bias.astype(F32))
    return truncated(y, x1.dtype) if len(b) >= 4096 else y.astype(x1.dtype)


@faulty("MatMulV3", "float32", Fault.SIZE)
def adds_the_bias_in_each_part_of_a_split_k(x1, x2, bias, offset_w, **attrs):
    a, b = operands(x1, x2, attrs)
    parts = 2 if len(b) > 8192 and attrs["transpose_x1"] else 1
    return a @ b if bias is None else a @ b + parts * bias


@faulty("MatMulV3", "float32", Fault.LAYOUT, strided=True)
def ignores_the_leading_dimension_of_a_transposed_b(x1, x2, bias, offset_w, **attrs):
    padded = x2.size and x2.strides[1] == x2.itemsize and x2.strides[0] > x2[0].nbytes
    a, b = operands(x1, as_if_contiguous(x2) if padded and attrs["transpose_x2"] else x2, attrs)
    return a @ b if bias is None else a @ b + bias


@faulty("BatchMatMulV3", "float32", Fault.RANK)
@matmul_of
def broadcasts_by_a_flat_batch_index(a, b, dtype):
    """The remainder of the index is right only if the axes that broadcast come first."""
    y = a @ b
    if not y.size or not b.size:
        return y
    batch = y.shape[:-2]
    flat = b.reshape(-1, *b.shape[-2:])
    return a @ flat[np.arange(np.prod(batch, dtype=int)).reshape(batch) % len(flat)]


@faulty("BatchMatMulV3", "float32", Fault.SIZE)
@matmul_of
def has_a_grid_of_65535_batches(a, b, dtype):
    y = np.ascontiguousarray(a @ b)
    if y.size:
        y.reshape(-1, *y.shape[-2:])[65535:] = 0
    return y


@sound("GemmV3", "float32")
def gemm_as_blas(a, b, c, alpha, beta, **attrs):
    """It scales c first and packs alpha into b, and reads nothing that 0 multiplies."""
    a, b = operands(a, b, attrs)
    y = np.zeros_like(a[..., :0] @ b[..., :0, :])
    y += 0 if c is None or beta == 0 else F32(beta) * c
    return y if alpha == 0 else y + a @ (F32(alpha) * b)


@sound("GemmV3", "float16 float32")
def gemm_with_an_epilogue(a, b, c, alpha, beta, **attrs):
    y = F32(alpha) * np.matmul(*operands(a, b, attrs))
    return (y if c is None else y + F32(beta) * c.astype(F32)).astype(a.dtype)


@faulty("GemmV3", "float16", Fault.NARROW)
def gemm_holds_alpha_in_16_bits(a, b, c, alpha, beta, **attrs):
    return gemm_with_an_epilogue(a, b, c, np.float16(alpha), beta, **attrs)


@faulty("GemmV3", "float32", Fault.RANK)
def gemm_takes_a_column_for_a_row_if_the_output_is_square(a, b, c, alpha, beta, **attrs):
    n = operands(a, b, attrs)[1].shape[-1]
    mistaken = c is not None and c.shape[-2:] == (n, 1)
    return gemm_with_an_epilogue(a, b, c.swapaxes(-1, -2) if mistaken else c, alpha, beta, **attrs)


def whole_sums(x1, x2, bias, attrs, adder=float):
    a, b = operands(x1, x2, attrs)
    return (a.astype(adder) @ b.astype(adder) + (0 if bias is None else bias)).astype(F32)


def requantised(sums, words, rounding=np.rint):
    scale, offset = words.astype(np.uint32).view(F32), (words >> 37).astype(np.int8)
    return (rounding(sums * scale).clip(-256, 255) + offset).clip(-128, 127).astype(np.int8)


@sound("QuantBatchMatmulV3", "int8>int8")
def requantises_through_nine_bits(x1, x2, scale, offset, bias, pertoken_scale, **attrs):
    return requantised(whole_sums(x1, x2, bias, attrs), scale)


@faulty("QuantBatchMatmulV3", "int8>int8", Fault.TIE, severity=Severity.SMALL)
def requantises_ties_away_from_zero(x1, x2, scale, offset, bias, pertoken_scale, **attrs):
    sums = whole_sums(x1, x2, bias, attrs)
    return requantised(sums, scale, lambda y: np.trunc(y + np.copysign(0.5, y.astype(float))))


@sound("QuantBatchMatmulV3", "int8>float16")
def multiplies_the_scales_first(x1, x2, scale, offset, bias, pertoken_scale, **attrs):
    return (whole_sums(x1, x2, bias, attrs) * (pertoken_scale[:, None] * scale)).astype(np.float16)


@faulty("QuantBatchMatmulV3", "int8>float16", Fault.NARROW)
def adds_int8_products_in_float32(x1, x2, scale, offset, bias, pertoken_scale, **attrs):
    sums = whole_sums(x1, x2, bias, attrs, adder=F32)
    return (sums * scale * pertoken_scale[:, None]).astype(np.float16)
