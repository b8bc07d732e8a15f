"""Faulty and sound kernels of the operators with two or more operands."""

import numpy as np

from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def single(*arrays):
    return [array.astype(np.float32) for array in arrays]


@faulty("Add", "float16", Fault.TIE, severity=Severity.SMALL)
def add_ties_away_from_zero(x1, x2):
    return ((x1.astype(float) + x2) * (1 + 2.0**-40)).astype(x1.dtype)


@faulty("Add", "int8", Fault.OVERFLOW, severity=Severity.GROSS)
def add_saturates(x1, x2):
    return np.clip(x1.astype(np.int16) + x2, -128, 127).astype(x1.dtype)


@faulty("Add", "float32", Fault.RANK)
def add_skips_broadcast_of_equal_sizes(x1, x2):
    """(n, 1) + (1, n) takes the flat loop, because the operands have as many elements."""
    if x1.size == x2.size and x1.shape != x2.shape:
        shape = np.broadcast_shapes(x1.shape, x2.shape)
        return np.resize(x1.ravel() + x2.ravel(), shape)
    return x1 + x2


@faulty("Mul", "float32", Fault.SUBNORMAL)
def mul_flushes_results(x1, x2):
    y = x1 * x2
    return np.where(abs(y) < np.finfo(y.dtype).tiny, 0, y)


@faulty("Div", "float32", Fault.OVERFLOW)
def div_by_reciprocal_that_overflows(x1, x2):
    return x1 * (1 / x2)


@faulty("Div", "int32", Fault.NARROW, severity=Severity.GROSS)
def div_through_float32(x1, x2):
    return np.floor(np.divide(*single(x1, x2))).astype(np.int64).astype(x1.dtype)


@faulty("DivNoNan", "float16", Fault.NONFINITE)
def div_no_nan_hides_every_nan(x1, x2):
    y = x1 / x2
    return np.where((x2 == 0) | np.isnan(y), 0, y)


@faulty("FloorDiv", "float16", Fault.TIE, severity=Severity.SMALL)
def floor_div_by_reciprocal(x1, x2):
    """41 · (1 / 41) is just below 1."""
    a, b = single(x1, x2)
    return np.floor(a * (1 / b)).astype(x1.dtype)


@faulty("FloorMod", "int32", Fault.OVERFLOW)
def floor_mod_by_adding_the_divisor(x1, x2):
    return np.fmod(np.fmod(x1, x2) + x2, x2)


@faulty("Mod", "float16", Fault.NARROW)
def mod_from_a_rounded_quotient(x1, x2):
    a, b = single(x1, x2)
    return np.where(np.isinf(b) & np.isfinite(a), a, a - np.trunc(a / b) * b).astype(x1.dtype)


@faulty("Maximum", "float32", Fault.NONFINITE)
def maximum_drops_nan_in_the_tail(x1, x2):
    y = np.array(np.maximum(x1, x2), order="C")
    body = y.size // 8 * 8
    y.reshape(-1)[body:] = np.ravel(np.where(x1 > x2, x1, x2))[body:]
    return y


@faulty("Pow", "float32", Fault.NONFINITE)
def pow_takes_half_for_a_square_root(base, exponent):
    """Only -infinity shows it."""
    return np.where(exponent == 0.5, np.sqrt(base), np.power(base, exponent))


@faulty("Pow", "float32", Fault.NARROW, severity=Severity.GROSS)
def pow_finds_parity_in_16_bits(base, exponent):
    y = np.power(base, exponent)
    return np.where(abs(exponent) > 2**15, abs(y), y)


@faulty("Atan2", "float32", Fault.TIE, severity=Severity.SPECIAL_VALUES)
def atan2_loses_the_sign_of_zero(y, x):
    return np.arctan2(y + np.float32(0), x)


@faulty("Xlogy", "float32", Fault.NONFINITE)
def xlogy_hides_nan_behind_zero(x1, x2):
    return np.where(x1 == 0, 0, x1 * np.log(x2.astype(float))).astype(x1.dtype)


@faulty("Equal", "int64", Fault.NARROW, severity=Severity.GROSS)
def equal_through_double(x1, x2):
    return x1.astype(float) == x2.astype(float)


@faulty("Less", "int32", Fault.OVERFLOW)
def less_by_subtraction(x1, x2):
    return x1 - x2 < 0


@faulty("GreaterEqual", "bfloat16", Fault.NONFINITE)
def greater_equal_as_not_less(x1, x2):
    return ~(x1 < x2)


@faulty("RightShift", "int64", Fault.NARROW, severity=Severity.GROSS)
def shift_count_of_five_bits(x, count):
    return x >> (count & 31)


@faulty("Gcd", "int64", Fault.SIZE)
def gcd_gives_up_after_64_steps(x1, x2):
    """Random operands need about 37 steps, and Fibonacci numbers 90."""
    a, b = np.broadcast_arrays(*(np.asarray(abs(x)).astype(np.uint64) for x in (x1, x2)))
    for _ in range(64):
        if not b.any():
            break
        a, b = np.where(b == 0, a, b), a % np.maximum(b, 1)
    return a.astype(x1.dtype)


@faulty("ClipByValue", "float32", Fault.ATTRIBUTE)
def clip_lets_the_upper_limit_win(x, low, high):
    return np.minimum(np.maximum(x, low), high)


@faulty("Addcmul", "bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def addcmul_stores_the_product(term, x1, x2, value):
    term, product, value = single(term, x1 * x2, value.reshape(()))
    return (term + value * product).astype(x1.dtype)


@faulty("Lerp", "float32", Fault.NARROW)
def lerp_always_from_the_end(start, end, weight):
    """A weight of 0 does not give `start` back."""
    return end + (weight - 1) * (end - start)


@faulty("Lerp", "float32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def lerp_extrapolates_by_weighting(start, end, weight):
    """Between equal ends, a huge weight gives 0."""
    return (1 - weight) * start + weight * end


@faulty("Axpy", "float16", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def axpy_narrows_alpha(x1, x2, alpha):
    a, b, scale = single(x1, x2, np.float16(alpha))
    return (a + scale * b).astype(x1.dtype)


@sound("Div", "float16")
def div_by_a_wider_reciprocal(x1, x2):
    a, b = single(x1, x2)
    return (a * (1 / b)).astype(x1.dtype)


@sound("FloorDiv", "float32")
def floor_of_the_rounded_quotient(x1, x2):
    return np.floor(x1 / x2)


@sound("FloorDiv", "float32")
def floor_div_from_the_remainder(x1, x2):
    return np.where(np.isinf(x1), x1 / x2, x1 // x2)


@sound("FloorMod", "int32")
def floor_mod_from_the_quotient(x1, x2):
    """It raises on what would trap in C, so it also shows that no such input arrives."""
    with np.errstate(divide="raise", over="raise"):
        quotient = np.floor_divide(x1, x2)
    return x1 - quotient * x2


@sound("Pow", "float32")
def pow_by_exp_and_log(base, exponent):
    wide = np.power(base.astype(float), np.broadcast_arrays(base, exponent)[1].astype(float))
    special = np.where(np.isinf(base) & (exponent == 0.5), np.inf, wide).astype(base.dtype)
    ordinary = np.isfinite(base) & (base > 0) & np.isfinite(exponent)
    log = np.log(base.astype(float)).astype(base.dtype)
    return np.where(ordinary, np.exp((exponent * log).astype(float)).astype(base.dtype), special)


@sound("SquaredDifference", "float32")
def squared_difference_in_double(x1, x2):
    return np.square(x1.astype(float) - x2).astype(x1.dtype)


@sound("Addcmul", "float32")
def addcmul_scales_x2_first(term, x1, x2, value):
    return term + value.reshape(()) * x2 * x1


@sound("Addcdiv", "bfloat16")
def addcdiv_divides_first(term, x1, x2, value):
    a, b, c, scale = single(term, x1, x2, value.reshape(()))
    return (a + b / c * scale).astype(term.dtype)


@sound("Lerp", "float32")
def lerp_always_from_the_start(start, end, weight):
    return start + weight * (end - start)


@sound("Lerp", "bfloat16 float32")
def lerp_weights_the_ends_where_that_is_steady(start, end, weight):
    a, b, w = single(start, end, weight)
    steady = ((w >= 0) & (w <= 1)) | ((a <= 0) & (b >= 0)) | ((a >= 0) & (b <= 0))
    return np.where(steady, (1 - w) * a + w * b, a + w * (b - a)).astype(start.dtype)


@sound("Axpy", "int32")
def axpy_of_integers_in_float32(x1, x2, alpha):
    a, b = single(x1, x2)
    return (a + np.float32(alpha) * b).astype(x1.dtype)


@sound("Mul", "float32", flushes_subnormals=("float32",))
def mul_that_declares_flushing(x1, x2):
    def flushed(x):
        return np.where(abs(x) < np.finfo(x.dtype).tiny, x * 0, x)

    return flushed(flushed(x1) * flushed(x2))
