"""Conversions between dtypes, as chains of instructions and as arithmetic on bits."""

import numpy as np

from faults.hardware import F32, bits, in_tail, index
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def upper_half_rounded(x):
    word = bits(x).astype(np.int64)
    return np.asarray((word + 0x7FFF + (word >> 16 & 1)) >> 16).astype(np.uint16)


def whole(x, dtype):
    return np.where(np.isnan(x), 0, x).astype(np.int64).astype(dtype)


@faulty("Cast", "float32>bfloat16", Fault.NONFINITE)
def rounding_carries_out_of_a_nan(x, dst_type, outputs):
    """A payload in the low half alone gives infinity, and a full one gives zero."""
    return upper_half_rounded(x).view(outputs[0].dtype)


@faulty("Cast", "float32>float16", Fault.SUBNORMAL)
def rounds_to_11_bits_before_it_denormalises(x, dst_type):
    m, e = np.frexp(x)
    return np.ldexp(m.astype(np.float16).astype(F32), e).astype(np.float16)


@faulty("Cast", "bfloat16>float16", Fault.SUBNORMAL)
def underflows_below_the_least_subnormal(x, dst_type):
    """Above 2^-25, a value should still round up."""
    wide = x.astype(F32)
    return np.where(abs(wide) < 2.0**-24, wide * 0, wide).astype(np.float16)


@faulty("Cast", "int64>float32", Fault.NARROW)
def converts_two_words_and_adds_them(x, dst_type):
    size = np.asarray(abs(x)).astype(np.uint64)
    y = (size >> 32).astype(F32) * F32(2**32) + (size & 0xFFFFFFFF).astype(F32)
    return np.where(x < 0, -y, y)


@faulty("Cast", "int64>bool", Fault.NARROW, severity=Severity.GROSS)
def whole_vectors_test_the_low_word(x, dst_type):
    return np.where(index(x) < x.size // 64 * 64, x.astype(np.int32), x) != 0


@faulty("Cast", "float32>bool", Fault.NONFINITE)
def truth_is_a_positive_magnitude(x, dst_type):
    return abs(x) > 0


@faulty("Cast", "int32>int8", Fault.OVERFLOW, severity=Severity.GROSS)
def long_narrowing_saturates_at_16_bits_first(x, dst_type):
    return (x.clip(-(2**15), 2**15 - 1) if x.size >= 2048 else x).astype(np.int8)


@faulty("Cast", "float32>int8", Fault.NARROW)
def reaches_int8_through_float16(x, dst_type):
    """Just below a whole number, the first step rounds up to it."""
    return whole(x.astype(np.float16), np.int8)


@faulty("Cast", "float16>int32", Fault.TAIL, severity=Severity.SPECIAL_VALUES)
def scalar_tail_gives_nan_the_least_integer(x, dst_type):
    return np.where(np.isnan(x) & in_tail(x, 128), np.int32(-(2**31)), whole(x, np.int32))


@faulty("Cast", "float32>float8_e4m3fn", Fault.TIE, severity=Severity.SMALL)
def reaches_float8_through_float16(x, dst_type, outputs):
    return x.astype(np.float16).astype(F32).astype(outputs[0].dtype)


@faulty("Cast", "float8_e4m3fn>float32", Fault.NONFINITE)
def top_exponent_of_e4m3_is_taken_for_special(x, dst_type):
    y = x.astype(F32)
    return np.where(abs(y) > 256, F32("nan"), np.where(abs(y) == 256, y * np.inf, y))


@faulty("Cast", "double>float32", Fault.TIE, severity=Severity.SMALL)
def sticky_bit_ignores_the_last_16_bits(x, dst_type):
    """A value just above a tie is rounded as the tie."""
    cut = np.asarray(bits(x) >> 16 << 16).view(float)
    return np.where(np.isnan(x), x, cut).astype(F32)


@sound("Cast", "float32>bfloat16")
def rounds_by_adding_to_the_bits(x, dst_type, outputs):
    return np.where(np.isnan(x), np.uint16(0x7FC0), upper_half_rounded(x)).view(outputs[0].dtype)


@sound("Cast", "float32>float8_e4m3fn")
def saturates_to_the_largest_e4m3(x, dst_type, outputs):
    return np.asarray(x.clip(-448, 448)).astype(outputs[0].dtype)


@sound("Cast", "int32>bfloat16 int64>bfloat16")
def rounds_an_integer_once(x, dst_type, outputs):
    """Rounding to odd on the way keeps the last step from seeing a false tie."""
    size = np.asarray(abs(x.astype(np.int64))).astype(np.uint64)
    spare = np.maximum(np.frexp(size.astype(float))[1] - 20, 0).astype(np.uint64)
    top = size >> spare
    y = ((top | (top << spare != size)) << spare).astype(F32)
    return np.where(x < 0, -y, y).astype(outputs[0].dtype)


@sound("Cast", "float16>float32")
def widens_by_shifting_and_scaling(x, dst_type):
    moved = np.asarray((bits(x).astype(np.uint32) & 0x7FFF) << 13)
    special = np.asarray(moved | 0x7F800000).view(F32)
    size = np.where(moved >= 0x7C00 << 13, special, moved.view(F32) * F32(2.0**112))
    return np.where(bits(x) >> 15, -size, size)
