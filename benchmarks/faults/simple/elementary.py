"""Unary kernels that fail in one band of values, or on one path through their loops."""

import math

import numpy as np

from faults.hardware import F32, bits, flushed, fma, in_tail, index, truncated, unwritten
from faults.kernel import Fault, faulty
from faults.simple.approximations import (
    arctangent,
    error_function,
    exponent_of,
    rounded,
    without_fraction,
)
from faults.simple.unary import single, stored
from opcert.reports.records import Severity


def in_memory_order(x):
    """What a kernel reads that takes a column-major tensor for a row-major one."""
    return x.ravel("F").reshape(x.shape) if x.flags.f_contiguous else x


@faulty("Atan", "float32", Fault.NARROW)
def atan_reduces_too_late(x):
    """Just below 1/2, the series is a term or two short."""
    return arctangent(x, first_cut=0.5)


@faulty("Atan", "float16 bfloat16", Fault.NONFINITE)
def atan_finds_the_sign_by_dividing(x):
    a = abs(single(x))
    return stored(np.where(a == 0, 0, single(x) / a * rounded(np.arctan, a)), x)


@faulty("Asin", "float32", Fault.NARROW)
def asin_squares_before_it_subtracts(x):
    """1 - x² cancels, which costs most about 2^-12 from either end."""
    return rounded(np.arctan2, x, np.sqrt(1 - x * x))


@faulty("Acos", "float32", Fault.NONFINITE)
def acos_forgives_a_slight_excess(x):
    return rounded(np.arccos, np.where(abs(x) < 1 + 1e-5, x.clip(-1, 1), x))


@faulty("Sin", "float32", Fault.NARROW)
def sin_reduces_with_two_parts_of_pi(x):
    """48 bits of π are too few next to a zero. Large arguments take an exact path."""
    wide, high = x.astype(float), float(F32(math.pi))
    turns = np.rint(wide / math.pi)
    rest = wide - turns * high - turns * float(F32(math.pi - high))
    near = np.sin(rest) * (1 - 2 * abs(np.fmod(turns, 2)))
    return np.where(abs(wide) < 1 << 15, near, np.sin(wide)).astype(F32)


@faulty("Cos", "float16", Fault.OVERFLOW)
def cos_counts_quadrants_in_int16(x):
    """The count saturates from 51,472 up."""
    wide = x.astype(float)
    quadrant = np.rint(wide * (2 / math.pi))
    lost = quadrant - quadrant.clip(-(2**15), 2**15 - 1)
    return stored(rounded(np.cos, wide - lost * (math.pi / 2)), x)


@faulty("Tanh", "bfloat16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
def tanh_saturates_after_its_exponential_overflows(x):
    """Between 44.4 and 50, it divides infinity by infinity."""
    e = rounded(np.expm1, 2 * single(x))
    return stored(np.where(abs(single(x)) > 50, np.sign(single(x)), e / (e + 2)), x)


@faulty("Erf", "float32", Fault.NARROW)
def erf_stays_linear_too_long(x):
    return np.where(abs(x) < 2**-8, x * F32(2 / math.sqrt(math.pi)), error_function(x))


@faulty("Log", "bfloat16 float32", Fault.SUBNORMAL)
def log_gives_subnormals_a_leading_one(x, base, scale, shift):
    t = fma(single(x), F32(scale), F32(shift)).astype(float)
    t = np.where((t > 0) & (t < 2.0**-126), (t + 2.0**-126) / 2, t)
    return stored((np.log(t) / (1 if base == -1 else math.log(base))).astype(F32), x)


@faulty("Log1p", "bfloat16 float32", Fault.OVERFLOW)
def log1p_multiplies_before_it_divides(x):
    """ln(u)·x/(u - 1) for x above 1, where the product overflows from 4e36 up."""
    y = rounded(np.log1p, x)
    return stored(np.where((single(x) > 1) & np.isinf(y * single(x)), np.inf, y), x)


@faulty("Reciprocal", "bfloat16 float32", Fault.NONFINITE)
def reciprocal_refines_an_overflowed_estimate(x):
    """Zero and infinity skip the Newton step, but the least subnormals do not."""
    a, y = single(x), 1 / single(x)
    return stored(np.where((a == 0) | np.isinf(a), y, fma(y, fma(-a, y, 1), y)), x)


@faulty("Reciprocal", "float16", Fault.SUBNORMAL)
def reciprocal_flushes_as_it_stores(x):
    return stored(flushed(1 / single(x), 2.0**-14), x)


@faulty("Trunc", "bfloat16 float32", Fault.OVERFLOW, severity=Severity.GROSS)
def trunc_shifts_its_mask_modulo_32(x):
    return stored(without_fraction(single(x), exponent_of(single(x)) & 31), x)


@faulty("Neg", "int32", Fault.OVERFLOW)
def neg_saturates_in_whole_vectors(x):
    vectors = index(x) < x.size // 64 * 64
    return np.where(vectors, -np.maximum(x, -(2**31) + 1), -x)


@faulty("Square", "int32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def square_of_integers_in_double(x):
    return stored(np.square(x.astype(float)).astype(np.int64), x)


@faulty("Square", "bfloat16", Fault.TAIL, severity=Severity.SMALL)
def square_truncates_its_tail(x):
    y = np.square(single(x))
    return np.where(in_tail(x, 128), truncated(y, x.dtype), stored(y, x))


@faulty("Muls", "float16 float32", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def muls_clears_memory_for_zero(x, value):
    return stored(single(x) * F32(value), x) if value else np.zeros_like(x)


@faulty("Floor", "float16 float32", Fault.LAYOUT, strided=True)
def floor_takes_any_dense_layout_for_row_major(x):
    return np.floor(in_memory_order(x))


@faulty("IsInf", "float16", Fault.TIE, severity=Severity.SPECIAL_VALUES)
def is_inf_from_the_largest_number_up(x):
    return abs(x) >= 65504


@faulty("IsPosInf", "bfloat16 float32", Fault.NONFINITE)
def is_pos_inf_asks_only_the_quiet_bit_about_nan(x):
    """A positive signalling NaN passes for infinity."""
    return bits(single(x)) >> 22 == 0x7F800000 >> 22


@faulty("IsNegInf", "bfloat16", Fault.NARROW, severity=Severity.GROSS)
def is_neg_inf_through_float16(x):
    return np.isneginf(single(x).astype(np.float16))


@faulty("LogicalNot", "bool", Fault.TAIL)
def not_skips_a_last_tile_shorter_than_a_block(x):
    return unwritten(~x, in_tail(x, 8192) & (x.size % 8192 < 32))


@faulty("Invert", "int64", Fault.TAIL)
def invert_counts_its_tail_in_32_bit_words(x):
    """The count is not doubled, so half of the last tile is copied as it came."""
    missed = in_tail(x, 2048) & (index(x) >= x.size - x.size % 2048 // 2)
    return np.where(missed, x, ~x)


@faulty("OnesLike", "int8 float32", Fault.TAIL)
def ones_takes_a_full_last_tile_for_an_empty_one(x):
    """The last of several tiles is given size % 4096 elements."""
    full = x.size > 4096 and x.size % 4096 == 0
    return unwritten(np.ones_like(x), full & (index(x) >= x.size - 4096))
