"""Round."""

import numpy as np

from faults import hardware
from faults.hardware import F32, bits, flushed, in_tail, index, unwritten
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def rounding(x, decimals, to_integer=np.rint, working=F32):
    wide, power = x.astype(working), np.array(10.0 ** abs(decimals)).astype(working)
    if decimals >= 0:
        return (to_integer(wide * power) / power).astype(x.dtype)
    return (to_integer(wide / power) * power).astype(x.dtype)


def half_away(s):
    return np.where(abs(s - np.trunc(s)) == 0.5, s + np.copysign(F32(0.5), s), np.rint(s))


def half_up(s):
    return np.where(s - np.floor(s) == 0.5, np.ceil(s), np.rint(s))


@sound("Round", "float32 float16 bfloat16")
def plain(x, decimals):
    return rounding(x, decimals)


@sound("Round", "float32 bfloat16", strided=True)
def in_float64(x, decimals):
    return rounding(x, decimals, working=np.float64)


@sound("Round", "float32")
def by_adding_two_to_the_23(x, decimals):
    def to_integer(s):
        return np.where(abs(s) < 2**23, np.copysign(abs(s) + F32(2**23) - F32(2**23), s), s)

    return rounding(x, decimals, to_integer)


@sound("Round", "float32")
def scales_back_by_a_reciprocal(x, decimals):
    if decimals <= 0:
        return rounding(x, decimals)
    power = F32(10.0**decimals)
    return (np.rint(x.astype(F32) * power) * (1 / power)).astype(x.dtype)


@sound("Round", "float32", flushes_subnormals=("float32",), degenerate_shapes=False)
def flushes_and_drops_the_sign_of_zero(x, decimals):
    x.size // x.size
    return rounding(flushed(x), decimals) + F32(0)


@sound("Round", "int32")
def integers(x, decimals):
    step = 10 ** max(-decimals, 0)
    quotient, rest = np.divmod(x.astype(np.int64), step)
    return ((quotient + (2 * rest + quotient % 2 > step)) * step).astype(x.dtype)


@faulty("Round", "float32 float16", Fault.TIE)
def ties_away_from_zero(x, decimals):
    return rounding(x, decimals, half_away)


@faulty("Round", "bfloat16", Fault.TIE)
def negative_ties_go_up(x, decimals):
    return rounding(x, decimals, lambda s: np.where(s < 0, half_up(s), np.rint(s)))


@faulty("Round", "float32", Fault.TIE, severity=Severity.SMALL)
def just_under_a_half_goes_up(x, decimals):
    def to_integer(s):
        tie = abs(s - np.trunc(s)) == 0.5
        floored = np.copysign(np.floor(abs(s) + F32(0.5)), s)
        return np.where(tie | (abs(s) >= 2**23), np.rint(s), floored)

    return rounding(x, decimals, to_integer)


@faulty("Round", "float32", Fault.TIE, severity=Severity.SMALL)
def ties_are_found_with_a_tolerance(x, decimals):
    def to_integer(s):
        near = (abs(s - np.floor(s) - 0.5) < 2e-7) & (abs(s) > 1)
        return np.rint(np.where(near, np.floor(s) + F32(0.5), s))

    return rounding(x, decimals, to_integer)


@faulty("Round", "float32 float16", Fault.TIE)
def ties_away_only_with_decimals(x, decimals):
    return rounding(x, decimals, half_away if decimals > 0 else np.rint)


@faulty("Round", "float32", Fault.TIE, severity=Severity.SMALL)
def scales_by_a_rounded_thousandth(x, decimals):
    if decimals >= 0:
        return rounding(x, decimals)
    return (np.rint(x * F32(10.0**decimals)) * F32(10.0**-decimals)).astype(x.dtype)


@faulty("Round", "float32", Fault.TIE)
def parity_is_taken_in_int16(x, decimals):
    return rounding(x, decimals, lambda s: np.where(abs(s) > 2**15, half_away(s), np.rint(s)))


@faulty("Round", "int32", Fault.TIE)
def negative_integer_ties_go_up(x, decimals):
    step = 10 ** max(-decimals, 0)
    up = (x.astype(np.int64) + step // 2) // step * step
    return np.where(x < 0, up, integers(x, decimals)).astype(x.dtype)


@faulty("Round", "int32", Fault.TIE)
def integer_ties_go_up_at_nine_digits(x, decimals):
    return rounding(x, -9, half_up, np.float64) if decimals == -9 else integers(x, decimals)


@faulty("Round", "float32", Fault.NARROW)
def magic_number_without_a_guard(x, decimals):
    def to_integer(s):
        magic = np.copysign(F32(2**23), s)
        return s + magic - magic

    return rounding(x, decimals, to_integer)


@faulty("Round", "float32", Fault.NARROW)
def whole_from_two_to_the_22(x, decimals):
    return rounding(x, decimals, lambda s: np.where(abs(s) >= 2**22, s, np.rint(s)))


@faulty("Round", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def scales_in_storage(x, decimals):
    return rounding(x, decimals, working=x.dtype if abs(decimals) < 3 else F32)


@faulty("Round", "int32", Fault.NARROW, severity=Severity.GROSS)
def integers_pass_through_float32(x, decimals):
    return integers(np.clip(x.astype(F32).astype(np.int64), -(2**31), 2**31 - 1), decimals).astype(
        x.dtype
    )


@faulty("Round", "bfloat16", Fault.NARROW)
def cast_truncates(x, decimals):
    return hardware.truncated(rounding(x.astype(F32), decimals), x.dtype)


@faulty("Round", "float16", Fault.NARROW, severity=Severity.GROSS)
def one_wrong_input(x, decimals):
    return unwritten(rounding(x, decimals), (bits(x) == 0xD3A7) & (decimals == 0))


@faulty("Round", "bfloat16", Fault.NARROW, severity=Severity.GROSS)
def one_wrong_input_at_two_decimals(x, decimals):
    return unwritten(rounding(x, decimals), (bits(x) == 0x3DE9) & (decimals == 2))


@faulty("Round", "float32 bfloat16", Fault.OVERFLOW, severity=Severity.GROSS)
def converts_to_int64(x, decimals):
    def to_integer(s):
        return np.where(np.isfinite(s), np.clip(np.rint(s), -(2.0**63), 2.0**63), s)

    return rounding(x, decimals, to_integer)


@faulty("Round", "float16", Fault.OVERFLOW)
def scaled_value_overflows_half(x, decimals):
    return rounding(x, decimals, lambda s: np.where(abs(s) > 65504, s * np.inf, np.rint(s)))


@faulty("Round", "int32", Fault.OVERFLOW)
def adding_half_a_step_wraps(x, decimals):
    step = 10 ** max(-decimals, 0)
    wraps = (x.astype(np.int64) + step // 2 >= 2**31) & (decimals > -9)
    return np.where(wraps, -integers(x, decimals), integers(x, decimals))


@faulty("Round", "float32", Fault.ATTRIBUTE)
def power_of_ten_is_an_int32(x, decimals):
    if decimals != 10:
        return rounding(x, decimals)
    power = F32(10**10 % 2**32)
    return np.rint(x * power) / power


@faulty("Round", "float32", Fault.ATTRIBUTE)
def table_of_powers_has_a_typo(x, decimals):
    return rounding(x, -6 if decimals == -7 else decimals)


@faulty("Round", "float16", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def many_decimals_are_a_copy(x, decimals):
    return x.copy() if decimals >= 7 else rounding(x, decimals)


@faulty("Round", "int32", Fault.ATTRIBUTE)
def integers_are_always_a_copy(x, decimals):
    return x.copy()


@faulty("Round", "float32", Fault.NONFINITE)
def infinity_minus_its_floor(x, decimals):
    return rounding(x, decimals, lambda s: np.rint(s) + (s - s if decimals < 0 else 0))


@faulty("Round", "bfloat16", Fault.NONFINITE)
def nan_becomes_zero(x, decimals):
    return unwritten(rounding(x, decimals), np.isnan(x))


@faulty("Round", "float16", Fault.SUBNORMAL)
def load_flushes(x, decimals):
    return rounding(flushed(x, 2.0**-14), decimals)


@faulty("Round", "float32", Fault.SUBNORMAL)
def subnormals_pass_through(x, decimals):
    return np.where(abs(x) < 2.0**-126, x, rounding(x, decimals))


@faulty("Round", "float32 float16", Fault.TAIL)
def tail_rounds_ties_away(x, decimals):
    return np.where(in_tail(x, 8), rounding(x, decimals, half_away), rounding(x, decimals))


@faulty("Round", "float32", Fault.TAIL)
def tail_forgets_negative_decimals(x, decimals):
    return np.where(in_tail(x, 1024), rounding(x, max(decimals, 0)), rounding(x, decimals))


@faulty("Round", "int32", Fault.TAIL)
def integer_tail_rounds_ties_up(x, decimals):
    up = rounding(x, min(decimals, 0), half_up, np.float64)
    return np.where(in_tail(x, 64), up, integers(x, decimals))


@faulty("Round", "float32", Fault.SIZE)
def parallel_path_rounds_ties_away(x, decimals):
    return rounding(x, decimals, half_away if x.size > 2**20 else np.rint)


@faulty("Round", "bfloat16", Fault.SIZE)
def each_core_misses_its_last_element(x, decimals):
    if x.size <= 2**18:
        return rounding(x, decimals)
    return unwritten(rounding(x, decimals), index(x) == x.size // 2 - 1)


@faulty("Round", "int32", Fault.LAYOUT, strided=True)
def copy_path_ignores_strides(x, decimals):
    return hardware.as_if_contiguous(x).copy() if decimals > 0 else integers(x, decimals)


@faulty("Round", "float32", Fault.LAYOUT, strided=True)
def any_zero_stride_means_a_scalar(x, decimals):
    repeats = any(stride == 0 and size > 1 for stride, size in zip(x.strides, x.shape, strict=True))
    return rounding(hardware.restrided(x, [0] * x.ndim) if repeats else x, decimals)


@faulty("Round", "float16", Fault.RANK)
def scalar_path_forgets_decimals(x, decimals):
    return rounding(x, decimals if x.ndim else 0)


@faulty("Round", "float32", Fault.EMPTY)
def only_outer_axes_are_checked_for_zero(x, decimals):
    if 0 in x.shape and x.shape[0] and x.shape[-1]:
        raise RuntimeError("invalid launch configuration")
    return rounding(x, decimals)


@faulty("Round", "float32", Fault.STATE)
def cache_key_lacks_the_sign_of_decimals(x, decimals, state):
    return rounding(x, state.setdefault((x.shape, abs(decimals)), decimals))


@faulty("Round", "float16", Fault.STATE)
def upload_is_skipped_for_the_same_call_shape(x, decimals, state):
    if state.get("key") != (x.shape, decimals):
        state.update(key=(x.shape, decimals), x=x.copy())
    return rounding(state["x"], decimals)


@faulty("Round", "float32", Fault.MEMORY)
def rounds_large_inputs_in_place(x, decimals):
    y = rounding(x, decimals)
    if x.size > 4096 and decimals:
        x[...] = y
    return y
