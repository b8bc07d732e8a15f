"""Addr: sound kernels, and those whose arithmetic or broadcasting is wrong."""

import numpy as np

from faults import hardware
from faults.hardware import F32, flushed, fma
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def factors(x1, x2, x3, beta, alpha, working=F32):
    """beta·x1, alpha, x2 as a column, and x3."""
    x1, x2, x3, beta, alpha = (x.astype(working) for x in (x1, x2, x3, beta, alpha))
    beta, alpha = beta.reshape(()), alpha.reshape(())
    return beta * x1 if beta else np.zeros_like(x1), alpha, x2[:, None], x3


def instead(scalar, value):
    return np.full_like(scalar, value)


@sound("Addr", "float32 float16 bfloat16")
def plain(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    return (kept + alpha * rows * columns).astype(x1.dtype)


@sound("Addr", "float32", strided=True)
def outer_product_first(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    return (kept + alpha * (rows * columns)).astype(x1.dtype)


@sound("Addr", "float32 bfloat16")
def fused_with_columns_scaled(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    return fma(rows, alpha * columns, kept).astype(x1.dtype)


@sound("Addr", "float32 float16")
def in_float64(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.float64)
    return (kept + alpha * rows * columns).astype(x1.dtype)


@sound("Addr", "float32", degenerate_shapes=False)
def skips_the_product_at_zero_alpha(x1, x2, x3, beta, alpha):
    x2.size // x2.size, x3.size // x3.size
    if alpha.item() == 0:
        x2, x3 = np.zeros_like(x2), np.zeros_like(x3)
    return plain(x1, x2, x3, beta, alpha)


@sound("Addr", "float32 bfloat16", flushes_subnormals=("float32", "bfloat16"))
def declared_flushing(*inputs):
    kept, alpha, rows, columns = factors(*(flushed(x.astype(F32)) for x in inputs))
    outer = flushed(flushed(alpha * rows) * columns)
    return flushed(flushed(kept) + outer).astype(inputs[0].dtype)


@sound("Addr", "int8 uint8 bool")
def integers(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.int32)
    return (kept + alpha * rows * columns).astype(x1.dtype)


@sound("Addr", "bool")
def true_is_255(*inputs):
    return (integers(*inputs).view(np.uint8) * np.uint8(255)).view(bool)


@faulty("Addr", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def outer_product_kept_in_storage(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    return (kept + (alpha * rows * columns).astype(x1.dtype).astype(F32)).astype(x1.dtype)


@faulty("Addr", "bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def scaled_x1_kept_in_storage(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    return (kept.astype(x1.dtype).astype(F32) + alpha * rows * columns).astype(x1.dtype)


@faulty("Addr", "float32", Fault.NARROW)
def multiplier_keeps_21_bits(x1, x2, x3, beta, alpha):
    short = np.where(np.isnan(x3), x3, (hardware.bits(x3) & np.uint32(0xFFFFFFF8)).view(F32))
    return plain(x1, x2, np.where(abs(x3) < 2.0**-126, x3, short), beta, alpha)


@faulty("Addr", "bfloat16", Fault.NARROW)
def cast_truncates(*inputs):
    return hardware.truncated(plain(*(x.astype(F32) for x in inputs)), inputs[0].dtype)


@faulty("Addr", "int8 uint8", Fault.NARROW, severity=Severity.GROSS)
def integers_pass_through_half(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.int32)
    outer = (rows * columns).astype(np.float16).astype(np.int32)
    return (kept + alpha * outer).astype(x1.dtype)


@faulty("Addr", "uint8", Fault.NARROW, severity=Severity.GROSS)
def sum_has_23_bits(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.int32)
    total = kept + alpha * rows * columns
    return np.where(total >= 2**23, total & ~1, total).astype(x1.dtype)


@faulty("Addr", "bfloat16", Fault.TIE, severity=Severity.SMALL)
def cast_rounds_up_just_under_a_tie(*inputs):
    y = plain(*(x.astype(F32) for x in inputs))
    early = ((hardware.bits(y) + np.uint32(0x8080)) & np.uint32(0xFFFF0000)).view(F32)
    return np.where(np.isfinite(y), early, y).astype(inputs[0].dtype)


@faulty("Addr", "float16", Fault.OVERFLOW)
def scaled_rows_overflow_half(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    scaled = np.where(abs(alpha * rows) >= 65520, alpha * rows * np.inf, alpha * rows)
    return (kept + scaled * columns).astype(x1.dtype)


@faulty("Addr", "float16", Fault.OVERFLOW)
def term_overflows_half_before_it_cancels(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    outer = alpha * rows * columns
    return (kept + np.where(abs(outer) >= 65520, outer * np.inf, outer)).astype(x1.dtype)


@faulty("Addr", "float32", Fault.OVERFLOW)
def beta_is_factored_out(x1, x2, x3, beta, alpha):
    ratio = alpha.reshape(()) / beta.reshape(())
    if np.isinf(ratio) and np.isfinite(alpha) and beta:
        return beta.reshape(()) * (x1 + ratio * x2[:, None] * x3)
    return plain(x1, x2, x3, beta, alpha)


@faulty("Addr", "int8", Fault.OVERFLOW, severity=Severity.GROSS)
def integers_saturate(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.int32)
    return np.clip(kept + alpha * rows * columns, -128, 127).astype(x1.dtype)


@faulty("Addr", "int8", Fault.OVERFLOW, severity=Severity.GROSS)
def doubling_multiply_saturates_at_the_least_pair(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.int32)
    return (kept + alpha * np.minimum(rows * columns, 2**14 - 1)).astype(x1.dtype)


@faulty("Addr", "bool", Fault.OVERFLOW, severity=Severity.GROSS)
def true_plus_true_is_false(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest, np.int32)
    return (kept + alpha * rows * columns) % 2 == 1


@faulty("Addr", "float32", Fault.ATTRIBUTE)
def unit_beta_path_forgets_alpha(x1, x2, x3, beta, alpha):
    return plain(x1, x2, x3, beta, instead(alpha, 1) if beta.item() == 1 else alpha)


@faulty("Addr", "float16", Fault.ATTRIBUTE)
def both_zero_copies_x1(x1, x2, x3, beta, alpha):
    return plain(x1, x2, x3, instead(beta, 1) if not (beta or alpha) else beta, alpha)


@faulty("Addr", "int8", Fault.ATTRIBUTE)
def unit_test_ignores_the_sign(x1, x2, x3, beta, alpha):
    unit = beta.item() == 1 and alpha.item() == -1
    return integers(x1, x2, x3, beta, instead(alpha, 1) if unit else alpha)


@faulty("Addr", "float32", Fault.ATTRIBUTE)
def small_beta_counts_as_zero(x1, x2, x3, beta, alpha):
    return plain(x1, x2, x3, instead(beta, 0) if abs(beta) < 1e-12 else beta, alpha)


@faulty("Addr", "float32", Fault.ATTRIBUTE, severity=Severity.SMALL)
def alpha_near_one_is_skipped(x1, x2, x3, beta, alpha):
    return plain(x1, x2, x3, beta, instead(alpha, 1) if abs(alpha - 1) < 1e-5 else alpha)


@faulty("Addr", "bool", Fault.ATTRIBUTE)
def false_alpha_is_ignored_with_false_beta(x1, x2, x3, beta, alpha):
    return integers(x1, x2, x3, beta, alpha | ~beta.reshape(()))


@faulty("Addr", "float32 bfloat16", Fault.NONFINITE)
def zero_beta_keeps_nan(x1, x2, x3, beta, alpha):
    y = plain(x1, x2, x3, beta, alpha)
    return np.where(np.isnan(x1), x1, y)


@faulty("Addr", "float16", Fault.NONFINITE)
def minus_zero_beta_is_not_zero(x1, x2, x3, beta, alpha):
    y = plain(x1, x2, x3, beta, alpha)
    return y + x1 * beta.reshape(()) if beta == 0 and np.signbit(beta) else y


@faulty("Addr", "float32", Fault.NONFINITE)
def zero_beta_keeps_infinity_when_alpha_is_one(x1, x2, x3, beta, alpha):
    y = plain(x1, x2, x3, beta, alpha)
    return np.where(np.isinf(x1) & (beta.item() == 0) & (alpha.item() == 1), F32(np.nan), y)


@faulty("Addr", "float32", Fault.NONFINITE)
def skips_columns_of_zero(x1, *rest):
    kept, alpha, rows, columns = factors(x1, *rest)
    return (kept + np.where(columns == 0, 0, alpha * rows * columns)).astype(x1.dtype)


@faulty("Addr", "float16", Fault.NONFINITE)
def nan_beta_counts_as_zero(x1, x2, x3, beta, alpha):
    return plain(x1, x2, x3, beta if abs(beta) > 0 else instead(beta, 0), alpha)


@faulty("Addr", "float32 bfloat16", Fault.SUBNORMAL)
def flushes_x3(x1, x2, x3, beta, alpha):
    return plain(x1, x2, flushed(x3.astype(F32)), beta, alpha)


@faulty("Addr", "float32", Fault.SUBNORMAL)
def flushes_its_result(*inputs):
    return flushed(plain(*inputs))


@faulty("Addr", "float16", Fault.SUBNORMAL)
def flushes_alpha(x1, x2, x3, beta, alpha):
    return plain(x1, x2, x3, beta, flushed(alpha, 2.0**-14))


@faulty("Addr", "float32", Fault.RANK)
def vector_x1_runs_down_a_square(x1, x2, x3, beta, alpha):
    return plain(x1[:, None] if x1.shape == x2.shape == x3.shape else x1, x2, x3, beta, alpha)


@faulty("Addr", "uint8", Fault.RANK)
def column_x1_runs_along_a_square(x1, x2, x3, beta, alpha):
    return integers(x1.T if x1.shape == (x3.size, 1) == (x2.size, 1) else x1, x2, x3, beta, alpha)


@faulty("Addr", "float16", Fault.RANK)
def single_x1_path_forgets_beta(x1, x2, x3, beta, alpha):
    single = x1.shape == (1,) and x2.size * x3.size > 1 and beta
    return plain(x1, x2, x3, instead(beta, 1) if single else beta, alpha)


@faulty("Addr", "float32", Fault.RANK)
def scalars_must_have_one_rank(x1, x2, x3, beta, alpha):
    np.stack([beta, alpha])
    return plain(x1, x2, x3, beta, alpha)
