"""Kernels of the elementwise operators with three or more inputs."""

import numpy as np

from faults.hardware import F32, bits, flushed, fma, in_tail, index
from faults.kernel import Fault, faulty, sound
from faults.simple.binary import single
from faults.simple.elementary import in_memory_order
from faults.simple.movement import leading
from opcert.reports.records import Severity


def two_sum(a, b):
    """The rounded sum, and exactly what it lost."""
    total = a + b
    late = total - a
    return total, (a - (total - late)) + (b - late)


def interpolated(start, end, weight, span):
    return np.where(abs(weight) < 0.5, start + weight * span, end - (1 - weight) * span)


@faulty("ClipByValueV2", "float16 float32", Fault.NONFINITE)
def clip_takes_a_scalar_nan_for_no_limit(x, low, high):
    if low.size == high.size == 1:
        return np.where(np.isnan(x), x, np.fmin(np.fmax(x, low), high))
    return np.minimum(np.maximum(x, low), high)


@faulty("ClipByValueV2", "int32 int64", Fault.ATTRIBUTE)
def clip_tests_the_lower_limit_first_in_its_tail(x, low, high):
    """Crossed limits give `low` there."""
    y = np.asarray(np.minimum(np.maximum(x, low), high))
    return np.where(in_tail(y, 64) & (x < low), low, y)


@faulty("ClipByValue", "int64", Fault.NARROW, severity=Severity.GROSS)
def clip_holds_scalar_limits_in_double(x, low, high):
    if low.size == high.size == 1:
        low, high = (
            v.astype(float).clip(None, 2.0**63 - 1024).astype(x.dtype) for v in (low, high)
        )
    return np.maximum(np.minimum(x, high), low)


@faulty("Lerp", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def lerp_by_a_scalar_stores_the_span(start, end, weight):
    a, b, w = single(start, end, weight)
    span = (end - start).astype(F32) if weight.size == 1 else b - a
    return interpolated(a, b, w, span).astype(start.dtype)


@faulty("Lerp", "float16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
def lerp_never_extrapolates_backward(start, end, weight):
    a, b, w = single(start, end, weight)
    return interpolated(a, b, np.maximum(w, 0), b - a).astype(start.dtype)


@faulty("Addcdiv", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def addcdiv_by_one_is_two_stored_steps(term, x1, x2, value):
    a, b, c, scale = single(term, x1, x2, value.reshape(()))
    return term + x1 / x2 if scale == 1 else (a + scale * b / c).astype(term.dtype)


@faulty("Addcdiv", "float32", Fault.NARROW, severity=Severity.GROSS)
def addcdiv_steadies_its_divisor(term, x1, x2, value):
    """An epsilon against division by zero, which shows for divisors below about 1e-6."""
    return term + value.reshape(()) * x1 / (x2 + np.copysign(F32(1e-12), x2))


@faulty("Addcmul", "float16 float32", Fault.RANK)
def addcmul_takes_a_column_term_for_a_row(term, x1, x2, value):
    """Only where the result is square, so that the sizes agree."""
    a, b, c, scale = single(term, x1, x2, value.reshape(()))
    product = scale * b * c
    if a.ndim == 2 and a.shape[1] == 1 and product.shape == (a.size, a.size):
        a = a.T
    return (a + product).astype(term.dtype)


@faulty("Addcmul", "float32", Fault.SUBNORMAL)
def addcmul_flushes_its_term(term, x1, x2, value):
    return flushed(term) + value.reshape(()) * x1 * x2


@faulty("AddN", "float32 int32", Fault.TAIL)
def add_n_drops_a_lone_input_after_groups_of_eight(*x, N):
    return np.sum(x[:-1] if N > 8 and N % 8 == 1 else x, 0, x[0].dtype)


@faulty("AddN", "int32", Fault.NARROW, severity=Severity.GROSS)
def add_n_of_many_integers_in_float32(*x, N):
    """Up to four inputs have unrolled kernels of their own."""
    return np.sum(x, 0, F32 if N > 4 else np.int64).astype(np.int64).astype(np.int32)


@faulty("AddN", "float16 float32", Fault.SIZE)
def add_n_keeps_its_accumulator_for_a_short_last_tile(*x, N):
    total = np.sum(x, 0, F32).ravel()
    tail = np.flatnonzero(in_tail(total, 1 << 14))
    total[tail] += total[tail - (1 << 14)]
    return total.reshape(x[0].shape).astype(x[0].dtype)


@faulty("Select", "int8 float16", Fault.SIZE)
def select_advances_its_row_with_each_tile(condition, x1, x2):
    """A row longer than one tile takes the next row's condition from there on."""
    if condition.ndim != 1 or x1.ndim < 2 or condition.size < 2 or not x1.size:
        return np.where(leading(condition, x1), x1, x2)
    row, column = np.divmod(index(x1), x1[0].size)
    return np.where(condition[(row + column // 4096) % condition.size], x1, x2)


@faulty("SelectV2", "int64", Fault.NARROW, severity=Severity.GROSS)
def select_keeps_a_scalar_alternative_in_32_bits(condition, x1, x2):
    return np.where(condition, x1, x2.astype(np.int32) if x2.size == 1 < x1.size else x2)


@faulty("MaskedFill", "bfloat16 float32", Fault.LAYOUT, strided=True)
def masked_fill_reads_its_mask_in_memory_order(x, mask, value):
    return np.where(in_memory_order(mask), value.reshape(()), x)


@faulty("MaskedFill", "int8 float32", Fault.TAIL)
def masked_fill_skips_a_tile_by_its_whole_words(x, mask, value):
    """A tile with no mask set is copied, and the test misses the bytes after the last word."""
    x, mask = np.broadcast_arrays(x, mask)
    flat = mask.flatten()
    tile, words = x.size // 256 * 256, x.size // 8 * 8
    if tile < words and not flat[tile:words].any():
        flat[words:] = False
    return np.where(flat.reshape(x.shape), value.reshape(()), x)


@sound("ClipByValueV2", "bfloat16 int64")
def clip_by_comparing_and_selecting(x, low, high):
    raised = np.where((x < low) | (low != low), low, x)
    return np.where((raised > high) | (high != high), high, raised)


@sound("Lerp", "float16 float32")
def lerp_with_fma_from_the_nearer_end(start, end, weight):
    a, b, w = single(start, end, weight)
    near = abs(w) < 0.5
    return fma(np.where(near, w, w - 1), b - a, np.where(near, a, b)).astype(start.dtype)


@sound("Lerp", "bfloat16 float32")
def lerp_in_double(start, end, weight):
    a, b, w = (x.astype(float) for x in (start, end, weight))
    return (a + w * (b - a)).astype(F32).astype(start.dtype)


@sound("Addcmul", "float16 float32")
def addcmul_fuses_the_scaling(term, x1, x2, value):
    a, b, c, scale = single(term, x1, x2, value.reshape(()))
    return fma(b * c, scale, a).astype(term.dtype)


@sound("Addcdiv", "float16 float32")
def addcdiv_by_a_scaled_reciprocal_and_fma(term, x1, x2, value):
    a, b, c, scale = single(term, x1, x2, value.reshape(()))
    (m1, e1), (m2, e2) = np.frexp(b), np.frexp(c)
    return fma(np.ldexp(m1 * (1 / m2), e1 - e2), scale, a).astype(term.dtype)


@sound("AddN", "bfloat16 float32")
def add_n_compensated(*x, N):
    total, *rest = single(*x)
    lost = np.zeros_like(total)
    for term in rest:
        total, error = two_sum(total, term)
        lost = lost + error
    return np.where(np.isfinite(lost), total + lost, total).astype(x[0].dtype)


@sound("Select", "bfloat16 int64")
def select_by_toggling_bits(condition, x1, x2):
    toggles = (bits(x1) ^ bits(x2)) * leading(condition, x1)
    return np.asarray(bits(x2) ^ toggles).view(x1.dtype)


@sound("MaskedFill", "bool float16", strided=True)
def masked_fill_by_scattering(x, mask, value):
    x, mask = np.broadcast_arrays(x, mask)
    y = x.flatten()
    y[np.flatnonzero(mask)] = value.reshape(())
    return y.reshape(x.shape)
