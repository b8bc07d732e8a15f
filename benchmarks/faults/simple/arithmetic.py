"""Binary kernels that fail on a fast path, at a sign, or in half of a wide integer."""

import numpy as np

from faults.hardware import bits, flushed, in_tail, index, truncated, unwritten
from faults.kernel import Fault, faulty
from faults.simple.binary import single
from faults.simple.elementary import in_memory_order
from opcert.reports.records import Severity


def is_scalar(operand, other):
    """Whether a kernel would keep this operand in a register."""
    return operand.size == 1 < other.size


@faulty("AddV2", "int64", Fault.TAIL)
def add_drops_the_carry_in_its_tail(x1, x2):
    y = np.asarray(x1 + x2)
    carry = ((x1 & 0xFFFFFFFF) + (x2 & 0xFFFFFFFF)) >> 32 << 32
    return np.where(in_tail(y, 256), y - carry, y)


@faulty("AddV2", "bfloat16", Fault.NARROW)
def add_of_a_scalar_truncates(x1, x2):
    y = np.add(*single(x1, x2))
    return truncated(y, x1.dtype) if is_scalar(x2, x1) else y.astype(x1.dtype)


@faulty("Minimum", "float16 float32", Fault.NONFINITE)
def minimum_ignores_a_scalar_nan(x1, x2):
    y = np.minimum(x1, x2)
    return np.where(np.isnan(x2), x1, y) if is_scalar(x2, x1) else y


@faulty("Minimum", "int64", Fault.NARROW, severity=Severity.GROSS)
def minimum_compares_low_words_as_signed(x1, x2):
    return np.where((x1 ^ 2**31) < (x2 ^ 2**31), x1, x2)


@faulty("Maximum", "uint8", Fault.RANK)
def maximum_is_signed_when_both_operands_broadcast(x1, x2):
    y = np.maximum(x1, x2)
    if y.size > max(x1.size, x2.size):
        return np.maximum(x1.view(np.int8), x2.view(np.int8)).view(np.uint8)
    return y


@faulty("RealDiv", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def div_stores_the_reciprocal_of_a_scalar(x1, x2):
    a, b = single(x1, x2)
    y = a * (1 / b).astype(x1.dtype).astype(a.dtype) if is_scalar(x2, x1) else a / b
    return y.astype(x1.dtype)


@faulty("RealDiv", "int32", Fault.TIE)
def div_shifts_for_a_scalar_power_of_two(x1, x2):
    """A shift rounds a negative quotient down."""
    if is_scalar(x2, x1) and x2.item() > 0 and x2.item().bit_count() == 1:
        return x1 // x2
    return (x1 / x2).astype(x1.dtype)


@faulty("TruncateDiv", "int32", Fault.OVERFLOW)
def truncate_div_of_signed_magnitudes(x1, x2):
    """The least integer is its own magnitude, so its quotients have the wrong sign."""
    return (abs(x1) / abs(x2)).astype(np.int64).astype(x1.dtype) * np.sign(x1) * np.sign(x2)


@faulty("TruncateDiv", "float16 bfloat16", Fault.NARROW)
def truncate_div_stores_the_quotient_first(x1, x2):
    return np.trunc(x1 / x2)


@faulty("TruncateMod", "float32", Fault.NARROW)
def truncate_mod_from_a_quotient_in_double(x1, x2):
    """Exact until the quotient passes 2^29."""
    a, b = x1.astype(float), x2.astype(float)
    return np.where(np.isinf(b) & np.isfinite(a), a, a - np.trunc(a / b) * b).astype(x1.dtype)


@faulty("FloorMod", "bfloat16 float32", Fault.OVERFLOW)
def floor_mod_compares_signs_by_multiplying(x1, x2):
    """The product of two small numbers vanishes."""
    a, b = single(x1, x2)
    rest = np.fmod(a, b)
    return np.where(rest * b < 0, rest + b, rest).astype(x1.dtype)


@faulty("Xdivy", "float16 float32", Fault.NONFINITE)
def xdivy_guards_only_zero_over_zero(x1, x2):
    return x1 / np.where((x1 == 0) & (x2 == 0), np.ones_like(x2), x2)


@faulty("Atan2", "float16 float32", Fault.NONFINITE)
def atan2_divides_two_infinities(y, x):
    angle = np.arctan2(y.astype(float), x.astype(float))
    return np.where(np.isinf(y) & np.isinf(x), np.nan, angle).astype(x.dtype)


@faulty("Pow", "int32", Fault.TIE)
def pow_forgets_minus_one_under_a_negative_exponent(base, exponent):
    y = np.power(base, np.maximum(exponent, 0))
    return np.where(exponent < 0, base == 1, y)


@faulty("SquaredDifference", "float16 bfloat16", Fault.NARROW)
def broadcast_difference_is_stored_before_squaring(x1, x2):
    if x1.shape != x2.shape:
        return np.square(x1 - x2)
    return np.square(np.subtract(*single(x1, x2))).astype(x1.dtype)


@faulty("Ger", "float16 float32", Fault.SIZE)
def ger_loads_one_tile_of_its_first_vector(x1, x2):
    return np.outer(x1[np.arange(x1.size) % 2048], x2)


@faulty("Ger", "bfloat16 float32", Fault.NONFINITE)
def ger_skips_the_rows_of_zeros(x1, x2):
    return unwritten(np.outer(x1, x2), x1 == 0)


@faulty("BitwiseAnd", "int8 uint8", Fault.TAIL)
def and_in_pairs_leaves_an_odd_byte(x1, x2):
    """Long operands of one shape are processed as int16."""
    y = np.asarray(x1 & x2)
    paired = x1.shape == x2.shape and y.size > 1024
    return unwritten(y, in_tail(y, 2) & paired)


@faulty("BitwiseOr", "int64", Fault.NARROW, severity=Severity.GROSS)
def or_keeps_a_first_scalar_in_32_bits(x1, x2):
    return (x1.astype(np.int32) if is_scalar(x1, x2) else x1) | x2


@faulty("BitwiseXor", "uint8 int32", Fault.LAYOUT, strided=True)
def xor_checks_the_layout_of_its_first_operand_only(x1, x2):
    flat = x1.shape == x2.shape and x1.flags.c_contiguous
    return x1 ^ (in_memory_order(x2) if flat else x2)


@faulty("Gcd", "int8 int32", Fault.TIE)
def gcd_with_zero_keeps_the_sign(x1, x2):
    return np.where(x1 == 0, x2, np.gcd(x1, x2))


@faulty("NotEqual", "float16 bfloat16", Fault.TIE, severity=Severity.SPECIAL_VALUES)
def not_equal_tells_the_zeros_apart_in_its_tail(x1, x2):
    y = np.asarray(x1 != x2)
    return y | in_tail(y, 128) & (bits(x1) != bits(x2))


@faulty("Equal", "float32", Fault.SUBNORMAL)
def equal_when_the_difference_flushes(x1, x2):
    return (x1 == x2) | (flushed(x1 - x2) == 0)


@faulty("LessEqual", "float16 float32", Fault.NONFINITE)
def less_equal_by_subtraction(x1, x2):
    """Equal infinities differ by NaN."""
    return x1 - x2 <= 0


@faulty("Greater", "int32 int64", Fault.NARROW, severity=Severity.GROSS)
def greater_than_a_scalar_in_float32(x1, x2):
    return np.greater(*single(x1, x2)) if is_scalar(x2, x1) else x1 > x2


@faulty("LogicalAnd", "bool", Fault.RANK)
def and_has_strides_for_six_axes(x1, x2):
    """On the general path, x2 does not advance along any axis before its last six."""
    if x1.shape != x2.shape and x2.ndim > 6:
        return x1 & np.broadcast_to(x2[(slice(1),) * (x2.ndim - 6)], x2.shape)
    return x1 & x2


@faulty("LogicalOr", "bool", Fault.SIZE)
def or_restarts_a_broadcast_row_on_each_core(x1, x2):
    """A core whose share begins inside a row still reads x2 from its start."""
    if x1.size < 1 << 15 or x1.ndim < 2 or x2.shape != x1.shape[-1:]:
        return x1 | x2
    share = -(-x1.size // 8)
    return x1 | x2[index(x1) % share % x2.size]
