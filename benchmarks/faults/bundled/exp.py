"""Exp: sound kernels, and those whose arithmetic or attributes are wrong."""

import math

import numpy as np

from faults.hardware import F32, bits, flushed, fma, truncated
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity

LOG2E = F32(1 / math.log(2))


def log_of(base):
    return F32(1 if base == -1 else math.log(base))


def exponent(x, base, scale, shift):
    return (x.astype(F32) * F32(scale) + F32(shift)) * log_of(base)


def exp32(t):
    return np.exp(np.float64(t)).astype(F32)


def taylor(t, degree):
    """2^n·p(r), with n apart from p."""
    t = np.float64(np.clip(t, -200, 200))
    n = np.nan_to_num(np.rint(t / math.log(2)))
    r = t - n * math.log(2)
    return n.astype(np.int32), np.polyval([1 / math.factorial(k) for k in range(degree, -1, -1)], r)


@sound("Exp", "float32 float16 bfloat16")
def plain(x, base, scale, shift):
    return np.exp(exponent(x, base, scale, shift)).astype(x.dtype)


@sound("Exp", "float32")
def fused(x, base, scale, shift):
    return exp32(fma(x.astype(F32), scale, shift) * log_of(base)).astype(x.dtype)


@sound("Exp", "float32 bfloat16")
def through_exp2(x, base, scale, shift):
    return np.exp2(exponent(x, base, scale, shift) * LOG2E).astype(x.dtype)


@sound("Exp", "float32")
def through_pow(x, base, scale, shift):
    if base == -1:
        return plain(x, base, scale, shift)
    return np.power(F32(base), exponent(x, -1, scale, shift)).astype(x.dtype)


@sound("Exp", "float32 float16")
def folded_constants(x, base, scale, shift):
    log = log_of(base)
    return exp32(fma(x.astype(F32), F32(scale) * log, F32(shift) * log)).astype(x.dtype)


@sound("Exp", "float16")
def in_float64(x, base, scale, shift):
    log = 1 if base == -1 else math.log(base)
    return np.exp((x.astype(np.float64) * scale + shift) * log).astype(x.dtype)


@sound("Exp", "float32", degenerate_shapes=False)
def polynomial_that_refuses_empty_tensors(x, **attrs):
    if not x.size:
        raise ValueError("no tiling for an empty tensor")
    n, p = taylor(exponent(x, **attrs), 7)
    return np.ldexp(p, n).astype(x.dtype)


@sound("Exp", "float32 bfloat16", flushes_subnormals=("float32", "bfloat16"))
def declared_flushing(x, **attrs):
    return flushed(exp32(flushed(exponent(flushed(x.astype(F32)), **attrs)))).astype(x.dtype)


@faulty("Exp", "float32 bfloat16", Fault.OVERFLOW)
def infinite_from_88(x, **attrs):
    t = exponent(x, **attrs)
    return np.where(t > 88, np.inf, exp32(t)).astype(x.dtype)


@faulty("Exp", "float32", Fault.OVERFLOW)
def overflow_threshold_has_five_digits(x, **attrs):
    t = exponent(x, **attrs)
    return np.where(t > F32(88.722), np.inf, exp32(t)).astype(x.dtype)


@faulty("Exp", "float32", Fault.OVERFLOW)
def power_of_two_overflows_first(x, **attrs):
    n, p = taylor(exponent(x, **attrs), 9)
    return np.where(n > 127, np.inf, np.ldexp(p, n)).astype(x.dtype)


@faulty("Exp", "float32 float16", Fault.OVERFLOW, severity=Severity.GROSS)
def product_of_two_exponentials(x, base, scale, shift):
    first, second = exp32(exponent(x, base, scale, 0)), exp32(F32(shift) * log_of(base))
    return (first * second).astype(x.dtype)


@faulty("Exp", "float16", Fault.OVERFLOW)
def cast_saturates(x, **attrs):
    y = exp32(exponent(x, **attrs))
    return np.where(np.isinf(y), y, np.minimum(y, 65504)).astype(x.dtype)


@faulty("Exp", "float16", Fault.OVERFLOW)
def zero_below_the_least_half(x, **attrs):
    y = exp32(exponent(x, **attrs))
    return np.where(y < 2.0**-24, 0, y).astype(x.dtype)


@faulty("Exp", "float32", Fault.OVERFLOW)
def binary_exponent_leaves_int32(x, **attrs):
    t = exponent(x, **attrs)
    return np.where((t * LOG2E >= 2**31) & np.isfinite(t), 0, exp32(t)).astype(x.dtype)


@faulty("Exp", "float16 bfloat16", Fault.NARROW)
def exponent_kept_in_storage(x, **attrs):
    return exp32(exponent(x, **attrs).astype(x.dtype).astype(F32)).astype(x.dtype)


@faulty("Exp", "bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def scale_kept_in_storage(x, base, scale, shift):
    return plain(x, base, float(F32(scale).astype(x.dtype)), shift)


@faulty("Exp", "float32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def ln_10_has_six_digits(x, base, scale, shift):
    log = F32(2.30259) if base == 10 else log_of(base)
    return exp32(exponent(x, -1, scale, shift) * log).astype(x.dtype)


@faulty("Exp", "float32 float16", Fault.NARROW)
def polynomial_is_short(x, **attrs):
    n, p = taylor(exponent(x, **attrs), 5)
    return np.ldexp(p, n).astype(x.dtype)


@faulty("Exp", "bfloat16 float16", Fault.NARROW)
def cast_truncates(x, **attrs):
    return truncated(exp32(exponent(x, **attrs)), x.dtype)


@faulty("Exp", "float16 bfloat16", Fault.NARROW)
def one_wrong_table_entry(x, base, scale, shift):
    y = np.array(plain(x, base, scale, shift))
    if (base, scale, shift) == (-1, 1, 0):
        bits(y)[...] += bits(x) == 0xBD37
    return y


@faulty("Exp", "float16", Fault.NARROW)
def one_wrong_entry_in_the_table_for_base_2(x, base, scale, shift):
    y = np.array(plain(x, base, scale, shift))
    if (base, scale, shift) == (2, 1, 0):
        bits(y)[...] += bits(x) == 0x2A6B
    return y


@faulty("Exp", "float32", Fault.NARROW)
def one_wrong_segment_in_4096(x, **attrs):
    t = exponent(x, **attrs)
    wrong = np.floor(t * LOG2E * 4096) % 4096 == 2741
    return (exp32(t) * np.where(wrong, F32(1 + 2**-19), F32(1))).astype(x.dtype)


@faulty("Exp", "float32", Fault.NARROW)
def linear_too_far_from_zero(x, **attrs):
    t = exponent(x, **attrs)
    return np.where(abs(t) < 2**-10, 1 + t, exp32(t)).astype(x.dtype)


@faulty("Exp", "float32", Fault.ATTRIBUTE)
def fast_path_forgets_shift(x, base, scale, shift):
    return plain(x, base, scale, 0 if (base, scale) == (-1, 1) else shift)


@faulty("Exp", "float16", Fault.ATTRIBUTE)
def path_without_shift_forgets_scale(x, base, scale, shift):
    return plain(x, base, 1 if base != -1 and shift == 0 else scale, shift)


@faulty("Exp", "bfloat16", Fault.ATTRIBUTE)
def base_2_path_adds_shift_first(x, base, scale, shift):
    return plain(x, base, scale, shift * scale if base == 2 else shift)


@faulty("Exp", "float32", Fault.ATTRIBUTE)
def shift_not_scaled_by_log(x, base, scale, shift):
    return exp32(exponent(x, base, scale, 0) + F32(shift)).astype(x.dtype)


@faulty("Exp", "float16", Fault.ATTRIBUTE)
def signs_cancel_wrongly(x, base, scale, shift):
    return plain(x, base, -scale if 0 < base < 1 and scale < 0 else scale, shift)


@faulty("Exp", "float32", Fault.ATTRIBUTE)
def zero_scale_means_unset(x, base, scale, shift):
    return plain(x, base, scale or 1, shift)


@faulty("Exp", "float32", Fault.ATTRIBUTE, severity=Severity.SMALL)
def scale_near_one_is_skipped(x, base, scale, shift):
    return plain(x, base, 1 if abs(scale - 1) < 1e-4 else scale, shift)


@faulty("Exp", "float32", Fault.ATTRIBUTE, severity=Severity.SMALL)
def small_shift_is_skipped(x, base, scale, shift):
    return plain(x, base, scale, 0 if abs(shift) < 1e-4 else shift)


@faulty("Exp", "bfloat16", Fault.ATTRIBUTE)
def tiny_scale_counts_as_zero(x, base, scale, shift):
    return plain(x, base, math.copysign(1e-38, scale) if 0 < abs(scale) < 1e-8 else scale, shift)


@faulty("Exp", "float32 float16", Fault.NONFINITE)
def clamp_swallows_nan(x, **attrs):
    return exp32(np.fmin(exponent(x, **attrs), 100)).astype(x.dtype)


@faulty("Exp", "float32", Fault.NONFINITE)
def range_reduction_makes_nan_of_minus_infinity(x, **attrs):
    return np.where(x == -np.inf, np.nan, plain(x, **attrs)).astype(x.dtype)


@faulty("Exp", "float32", Fault.NONFINITE)
def nan_with_sign_bit_underflows(x, **attrs):
    return np.where(np.isnan(x) & np.signbit(x), 0, plain(x, **attrs)).astype(x.dtype)


@faulty("Exp", "float32", Fault.NONFINITE)
def signalling_nan_counts_as_infinity(x, **attrs):
    signalling = np.isnan(x) & (bits(x) & 0x400000 == 0)
    return plain(np.where(signalling, F32(np.inf), x), **attrs)


@faulty("Exp", "float32", Fault.NONFINITE)
def zero_scale_skips_the_input(x, base, scale, shift):
    return plain(x if scale else np.zeros_like(x), base, scale, shift)


@faulty("Exp", "float32 bfloat16", Fault.SUBNORMAL)
def undeclared_flushing(x, **attrs):
    return flushed(exp32(exponent(x, **attrs))).astype(x.dtype)


@faulty("Exp", "float16", Fault.SUBNORMAL, flushes_subnormals=("float32",))
def flushes_another_dtype_than_declared(x, **attrs):
    return flushed(exp32(exponent(x, **attrs)), 2.0**-14).astype(x.dtype)


@faulty("Exp", "float16", Fault.SUBNORMAL)
def load_flushes_which_only_a_scale_shows(x, **attrs):
    return plain(flushed(x, 2.0**-14), **attrs)
