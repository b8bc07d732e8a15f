"""Unary kernels: the shortcuts that real ones take, and sound ones that compute another way."""

import math

import numpy as np

from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity

FLOATS = "float16 bfloat16 float32"
F = np.float32


def single(x):
    return x.astype(F)


def stored(y, like):
    return np.asarray(y).astype(like.dtype)


@faulty("Rint", "float32", Fault.TIE, severity=Severity.SMALL)
def rint_by_magic_number(x):
    """Right up to 2^22, where adding 1.5·2^23 starts to leave its binade."""
    magic = F(1.5 * 2**23)
    return np.where(abs(x) < 2**23, x + magic - magic, x)


@faulty("Floor", "bfloat16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
def floor_through_int32(x):
    return stored(np.where(np.isfinite(x), np.floor(single(x)).clip(-(2**31), 2**31), x), x)


@faulty("Ceil", FLOATS, Fault.SUBNORMAL)
def ceil_of_flushed_input(x):
    tiny = 2.0**-14 if x.dtype == np.float16 else 2.0**-126
    return stored(np.ceil(np.where(abs(single(x)) < tiny, 0, single(x))), x)


@faulty("Abs", "int32", Fault.NARROW, severity=Severity.GROSS)
def abs_through_float32(x):
    return stored(abs(single(x)).astype(np.int64), x)


@faulty("Sqrt", FLOATS, Fault.NONFINITE)
def sqrt_as_x_times_rsqrt(x):
    """Zero is guarded, but infinity times 0 is not."""
    return stored(np.where(x == 0, 0, single(x) * (1 / np.sqrt(single(x)))), x)


@faulty("Rsqrt", "bfloat16 float32", Fault.OVERFLOW)
def rsqrt_of_reciprocal(x):
    return stored(np.where(x == 0, 1 / single(x), np.sqrt(1 / single(x))), x)


@faulty("Log1p", "float32", Fault.NARROW)
def log1p_with_early_switch(x):
    return np.where(abs(x) < 2**-3, np.log1p(x.astype(float)), np.log(1 + x)).astype(F)


@faulty("Expm1", "float32", Fault.OVERFLOW)
def expm1_overflows_early(x):
    return np.where(x > 88.7, np.inf, np.expm1(x.astype(float))).astype(F)


@faulty("Log", FLOATS, Fault.ATTRIBUTE)
def log2_fast_path_ignores_shift(x, base, scale, shift):
    t = single(x) if (base, scale) == (2, 1) else single(x) * F(scale) + F(shift)
    return stored(np.log(t.astype(float)) / (1 if base == -1 else math.log(base)), x)


@faulty("Sin", FLOATS, Fault.NARROW)
def sin_reduced_by_float32_pi(x):
    return stored(np.sin(np.fmod(x.astype(float), float(F(2 * math.pi)))), x)


@faulty("Cos", "float32", Fault.NARROW)
def cos_reduced_by_double_pi(x):
    """Wrong only for huge x, and next to the zeros of large x."""
    return stored(np.cos(np.fmod(x.astype(float), 2 * math.pi)), x)


@faulty("Tanh", "float32", Fault.OVERFLOW, severity=Severity.SMALL)
def tanh_saturates_early(x):
    return np.where(abs(x) > 7.5, np.sign(x), np.tanh(x.astype(float))).astype(F)


@faulty("Erf", "bfloat16 float32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def erf_as_one_minus_erfc(x):
    erfc = np.vectorize(math.erfc, [F])(abs(x).astype(float))
    return stored(np.copysign(1 - erfc, single(x)), x)


@faulty("Acos", "float32", Fault.NARROW)
def acos_as_complement_of_asin(x):
    return F(math.pi / 2) - np.arcsin(x.astype(float)).astype(F)


@faulty("Sinc", "float16 float32", Fault.TIE, severity=Severity.SMALL)
def sinc_with_wide_guard(x):
    return stored(np.where(abs(single(x)) < 0.02, 1, np.sinc(x.astype(float))), x)


@faulty("IsNan", "float32", Fault.NONFINITE)
def is_nan_reads_upper_half(x):
    return (x.view(np.uint32) >> 16 & 0x7FFF) > 0x7F80


@faulty("IsFinite", FLOATS, Fault.NONFINITE)
def is_finite_while_doubling_fits(x):
    return np.isfinite(x + x)


@faulty("Signbit", FLOATS, Fault.TIE, severity=Severity.SPECIAL_VALUES)
def signbit_by_comparison(x):
    return x < 0


@faulty("NanToNum", FLOATS, Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def nan_to_num_in_turn(x, nan, posinf, neginf):
    y = np.where(np.isnan(x), F(nan), single(x))
    y = np.where(y == np.inf, F(posinf), y)
    return stored(np.where(y == -np.inf, F(neginf), y), x)


@faulty("Muls", "float16 bfloat16", Fault.NARROW)
def muls_with_narrow_scalar(x, value):
    return stored(single(x) * single(stored(F(value), x)), x)


@faulty("Adds", "int32", Fault.ATTRIBUTE)
def adds_truncates_value_first(x, value):
    return stored(x.astype(np.int64) + int(value), x)


@faulty("ZerosLike", FLOATS, Fault.NONFINITE)
def zeros_by_subtraction(x):
    return x - x


@faulty("Cast", "float32 int32", Fault.TIE, severity=Severity.SMALL)
def cast_ties_away(x, dst_type):
    return (x.astype(float) * (1 + 2.0**-40)).astype(np.float16)


@faulty("Cast", "float32 int32", Fault.OVERFLOW)
def cast_overflows_past_largest(x, dst_type):
    """Up to 65520, values still round to 65504."""
    return np.where(abs(single(x)) > 65504, single(x) * np.inf, single(x)).astype(np.float16)


@faulty("Cast", "double", Fault.NARROW)
def cast_to_integer_through_float32(x, dst_type):
    return np.nan_to_num(single(x)).astype(np.int32)


@sound("Rint", FLOATS)
def rint_by_signed_magic_number(x):
    magic = np.copysign(F(2**23), single(x))
    return stored(np.where(abs(single(x)) < 2**23, single(x) + magic - magic, single(x)), x)


@sound("Rsqrt", FLOATS)
def rsqrt_in_two_steps(x):
    return stored(1 / np.sqrt(single(x)), x)


@sound("Log", FLOATS)
def log_through_log2_with_fma(x, base, scale, shift):
    t = (x.astype(float) * scale + shift).astype(F)
    factor = F(math.log(2) / (1 if base == -1 else math.log(base)))
    return stored(np.log2(t.astype(float)).astype(F) * factor, x)


@sound("Log", "float32")
def log_as_quotient(x, base, scale, shift):
    y = np.log((x * F(scale) + F(shift)).astype(float)).astype(F)
    return y if base == -1 else y / F(math.log(base))


@sound("Tanh", FLOATS)
def tanh_through_expm1(x):
    e = np.expm1(-2 * abs(x.astype(float))).astype(F)
    return stored(np.copysign(-e / (e + 2), single(x)), x)


@sound("Asin", FLOATS)
def asin_through_atan2(x):
    cosine = np.sqrt((1 - single(x)) * (1 + single(x)))
    return stored(np.arctan2(x.astype(float), cosine).astype(F), x)


@sound("Sinc", FLOATS)
def sinc_of_rounded_angle(x):
    angle = F(math.pi) * single(x)
    sine = np.sin(angle.astype(float)).astype(F)
    return stored(np.where(x == 0, 1, sine / angle), x)


@sound("Muls", "int32")
def muls_in_float32_saturating(x, value):
    return stored((single(x) * F(value)).astype(float).clip(-(2**31), 2**31 - 1), x)


@sound("Adds", "int32")
def adds_in_double_wrapping(x, value):
    return stored((x.astype(float) + value).astype(np.int64), x)


@sound("Cast", "double")
def cast_to_integer_saturating(x, dst_type):
    return np.nan_to_num(x).clip(-(2**31), 2**31 - 1).astype(np.int32)
