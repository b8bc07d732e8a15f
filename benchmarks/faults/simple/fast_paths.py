"""Elementwise kernels with a shortcut that their shapes, attributes or data select."""

import math

import numpy as np

from faults.hardware import F32, bits, fma, index
from faults.kernel import Fault, faulty
from faults.simple.approximations import rounded
from faults.simple.arithmetic import is_scalar
from faults.simple.binary import single
from faults.simple.reductions import tiles
from faults.simple.several_inputs import interpolated
from opcert.reports.records import Severity


def of_its_tile(function, x, size):
    """For each element, what `function` reduces its tile to. The last tile is padded with 0."""
    return function(tiles(x.reshape(1, -1), size)[0], -1)[index(x) // size]


def periodic(function, x, careful):
    """The cheap reduction, by 2π in double, serves for small x, and loses all from 2^55 up."""
    wide = x.astype(float)
    return rounded(function, np.where(careful | (abs(wide) < 8), wide, np.fmod(wide, 2 * math.pi)))


@faulty("Sin", "float32", Fault.NARROW)
def sin_picks_a_tiles_reduction_by_its_signed_maximum(x):
    return periodic(np.sin, x, ~(of_its_tile(np.max, x, 256) < 100))


@faulty("Cos", "float32", Fault.NONFINITE)
def cos_lets_a_nan_hide_a_tiles_large_arguments(x):
    return periodic(np.cos, x, of_its_tile(np.max, abs(x), 256) > 100)


@faulty("Rsqrt", "float32", Fault.SUBNORMAL)
def rsqrt_halves_a_subnormal_for_its_newton_step(x):
    y = 1 / np.sqrt(x.astype(float))
    return np.where((x > 0) & (x < np.inf), y * (1.5 - x / 2 * y * y), y).astype(F32)


@faulty("Expm1", "float32", Fault.OVERFLOW, severity=Severity.GROSS)
def expm1_builds_a_power_of_two_with_no_lower_clamp(x):
    """The exponent field wraps from -88.4 down to -104, where the result is set to -1."""
    wraps = (np.rint(x / F32(math.log(2))) < -127) & (x > -104)
    return rounded(np.expm1, np.where(wraps, x + 256 * math.log(2), x))


@faulty("Log", "float16 float32", Fault.ATTRIBUTE)
def log_without_a_shift_adds_the_log_of_its_scale(x, base, scale, shift):
    """Wrong where the scale is negative."""
    wide = x.astype(float)
    y = np.log(wide * scale + shift) if shift else np.log(wide) + np.log(float(scale))
    return (y / (1 if base == -1 else math.log(base))).astype(F32).astype(x.dtype)


@faulty("NanToNum", "float32", Fault.NONFINITE)
def nan_to_num_copies_a_tile_whose_maximum_is_finite(x, nan, posinf, neginf):
    y = np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    return np.where(np.isfinite(of_its_tile(np.max, x, 1024)), x, y)


@faulty("Muls", "int32", Fault.ATTRIBUTE)
def muls_shifts_for_a_negative_power_of_two(x, value):
    """A shift rounds a negative product down."""
    y = x.astype(float) * value
    return (np.floor(y) if math.frexp(value)[0] == 0.5 else y).astype(np.int64).astype(x.dtype)


@faulty("Mul", "int64", Fault.OVERFLOW, severity=Severity.GROSS)
def mul_of_small_operands_has_a_32_bit_product(x1, x2):
    small = all((x == x.astype(np.int32)).all() for x in (x1, x2))
    return (x1 * x2).astype(np.int32 if small else np.int64).astype(np.int64)


@faulty("Div", "int32", Fault.NARROW, severity=Severity.GROSS)
def div_by_a_scalar_has_a_short_magic_multiplier(x1, x2):
    """Right while x1·x2 stays below 2^32."""
    if not is_scalar(x2, x1) or x2.item() < 2:
        return x1 // x2
    sign = x1 >> 31
    return ((x1 ^ sign).astype(np.int64) * -(-(2**32) // x2.astype(int)) >> 32).astype("i4") ^ sign


@faulty("FloorMod", "float16 int32", Fault.TIE)
def floor_mod_by_a_negative_scalar_corrects_a_zero(x1, x2):
    y = np.mod(x1, x2)
    return np.where((y == 0) & (x1 > 0) & (x2 < 0) & is_scalar(x2, x1), x2, y)


@faulty("Pow", "float32", Fault.NONFINITE)
def pow_takes_the_log_of_a_positive_scalar_base_once(base, exponent):
    """1 to an infinite power gives NaN."""
    a, n = base.astype(float), exponent.astype(float)
    if is_scalar(base, exponent) and 0 < base.item() < np.inf:
        return np.exp(n * np.log(a)).astype(F32)
    return np.where(np.isinf(a) & (n == 0.5), np.inf, a**n).astype(F32)


@faulty("Pow", "float32", Fault.OVERFLOW)
def pow_inverts_the_square_for_a_scalar_minus_two(base, exponent):
    """A square that overflows loses a subnormal result."""
    y = np.where(np.isinf(base) & (exponent == 0.5), np.inf, rounded(np.power, base, exponent))
    return np.where((exponent == -2) & (exponent.size == 1), 1 / (base * base), y)


@faulty("Less", "float16 int64", Fault.TIE)
def less_swaps_a_first_scalar_into_greater_equal(x1, x2):
    return x2 >= x1 if is_scalar(x1, x2) and x2.size >= 256 else x1 < x2


@faulty("RightShift", "int8", Fault.TAIL)
def shift_by_a_scalar_moves_whole_words_without_signs(x, count):
    words = (index(x) < x.size // 256 * 256) & is_scalar(count, x)
    return np.where(words, np.asarray(bits(x) >> bits(count)).view(np.int8), x >> count)


@faulty("DivNoNan", "float32", Fault.NONFINITE)
def div_no_nan_tests_the_bits_of_a_rows_divisor(x1, x2):
    """One divisor a row is tested in the scalar unit, where -0 is not 0."""
    by_row = x2.ndim > 1 and x2.shape[-1] == 1 and x1.ndim and x1.shape[-1] > 1
    return np.where(bits(x2) == 0 if by_row else x2 == 0, 0, x1 / x2)


@faulty("SquaredDifference", "float32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def squared_difference_of_all_pairs_is_expanded(x1, x2):
    """a² - 2ab + b², as for a matrix of distances."""
    y = np.square(x1 - x2)
    return (
        x1 * x1 - 2 * x1 * x2 + x2 * x2
        if y.size == x1.size * x2.size > 8 * max(x1.size, x2.size)
        else y
    )


@faulty("Add", "float32", Fault.STATE)
def add_caches_its_broadcast_by_sizes(x1, x2, state):
    """A column and a row of the same length share a plan."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    planned = state.setdefault((shape, x1.shape, x2.size), x2.shape)
    return x1 + x2.reshape(planned)


@faulty("ClipByValue", "float16 int32", Fault.RANK)
def clip_takes_both_limits_for_scalars_if_the_lower_is(x, low, high):
    if low.size == 1 and high.shape == x.shape and x.size >= 512:
        high = high.flat[0]
    return np.maximum(np.minimum(x, high), low)


@faulty("Lerp", "float16", Fault.NARROW)
def lerp_stores_the_complement_of_its_weight(start, end, weight):
    """The complement is exact for weights from 1/2 to 2,048."""
    a, b, w, rest = single(start, end, weight, 1 - weight)
    return interpolated(a, b, np.where(abs(w) < 0.5, w, 1 - rest), b - a).astype(start.dtype)


@faulty("Addcmul", "float32", Fault.NONFINITE)
def addcmul_copies_its_term_for_a_zero_value(term, x1, x2, value):
    y = fma(x1 * x2, value.reshape(()), term)
    return y if value.any() or term.shape != y.shape else term.copy()


@faulty("Addcmul", "int32", Fault.NARROW, severity=Severity.GROSS)
def addcmul_passes_an_integer_value_as_float32(term, x1, x2, value):
    return term + value.reshape(()).astype(F32).astype(np.int64).astype(np.int32) * x1 * x2


@faulty("Addcdiv", "bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def addcdiv_folds_a_scalar_divisor_into_its_value(term, x1, x2, value):
    a, b, c, scale = single(term, x1, x2, value.reshape(()))
    if is_scalar(x2, x1):
        return (a + (scale / c).astype(term.dtype).astype(F32) * b).astype(term.dtype)
    return (a + scale * b / c).astype(term.dtype)


@faulty("SelectV2", "int8 float32", Fault.NARROW, severity=Severity.GROSS)
def select_counts_a_tiles_conditions_in_a_byte(condition, x1, x2):
    """A tile with none set is copied from x2, and so is one with all 256 set."""
    condition, x1, x2 = np.broadcast_arrays(condition, x1, x2)
    return np.where(condition & (of_its_tile(np.sum, condition, 256) < 256), x1, x2)


@faulty("MaskedFill", "float16", Fault.RANK)
def masked_fill_repeats_a_mask_over_the_wrong_outer_axis(x, mask, value):
    """A mask of shape (batch, 1, rows, columns) is read as if it lacked the first axis."""
    if x.ndim == 4 and mask.shape == (x.shape[0], 1, *x.shape[2:]):
        mask = np.resize(mask, x.shape)
    return np.where(mask, value.reshape(()), x)


@faulty("AddN", "float32", Fault.LAYOUT, strided=True)
def add_n_checks_the_layouts_of_its_first_four_inputs(*x, N):
    dense = all(term.flags.c_contiguous for term in x[:4])
    return np.sum([term.ravel("K" if dense else "C") for term in x], 0).reshape(x[0].shape)
