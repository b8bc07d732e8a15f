"""Quantisers whose scales are inputs, and those that find a scale for each row."""

import ml_dtypes
import numpy as np

from faults.hardware import F32, fma, in_tail
from faults.kernel import Fault, faulty, sound
from faults.simple.reductions import tiles
from opcert.reports.records import Severity

ROUNDINGS = {"round": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}


def range_of(dtype):
    info = np.iinfo(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype)
    return float(info.min), float(info.max)


def stored(y, outputs, rounding=np.rint):
    """Rounded and saturated. NaN gives 0."""
    dtype = outputs[0].dtype
    y = rounding(y) if dtype.kind in "iu" else y
    y = y.astype(float) if dtype.itemsize > 1 else y
    return np.where(np.isnan(y), 0, y.clip(*range_of(dtype))).astype(dtype)


def operands(x, scales, points, axis):
    """In float32, and in shapes that broadcast."""
    shape = [scales.size if a == axis % x.ndim else 1 for a in range(x.ndim)]
    points = F32(0) if points is None else points.astype(F32).reshape(shape)
    return x.astype(F32), scales.astype(F32).reshape(shape), points


def divided(x, scales, points, axis):
    x, scales, points = operands(x, scales, points, axis)
    return x / scales + points


@sound("Quantize", "float32>int8 float32>int32 float16>float8_e4m3fn")
def divides(*inputs, dtype, axis, outputs):
    return stored(divided(*inputs, axis), outputs)


@sound("Quantize", "float32>int8 float16>float8_e4m3fn")
def fuses_a_reciprocal_unless_the_scale_is_extreme(*inputs, dtype, axis, outputs):
    x, scales, points = operands(*inputs, axis)
    safe = (abs(scales) > 2.0**-126) & (abs(scales) < 2.0**126)
    return stored(np.where(safe, fma(x, 1 / scales, points), x / scales + points), outputs)


@sound("Quantize", "float32>int8")
def rounds_by_adding_a_large_number(*inputs, dtype, axis, outputs):
    y, magic = divided(*inputs, axis).clip(-128, 127), F32(3 << 22)
    return stored(y + magic - magic, outputs, np.trunc)


@faulty("Quantize", "float32>int8", Fault.TIE, severity=Severity.SMALL)
def ties_go_away_from_zero(*inputs, dtype, axis, outputs):
    y = divided(*inputs, axis).astype(float)
    return stored(np.trunc(y + np.copysign(0.5, y)), outputs)


@faulty("Quantize", "float32>int8", Fault.TIE, severity=Severity.SMALL)
def ties_go_up_in_the_tail(*inputs, dtype, axis, outputs):
    y = divided(*inputs, axis).astype(float)
    return stored(np.where(in_tail(y, 64), np.floor(y + 0.5), y), outputs)


@faulty("Quantize", "float32>int8", Fault.TIE, severity=Severity.SMALL)
def rounds_before_adding_the_zero_point(*inputs, dtype, axis, outputs):
    x, scales, points = operands(*inputs, axis)
    return stored(np.rint(x / scales) + points, outputs)


@faulty("Quantize", "float32>int8", Fault.OVERFLOW, severity=Severity.GROSS)
def wraps_in_int32_before_it_saturates(*inputs, dtype, axis, outputs):
    y = np.rint(divided(*inputs, axis))
    return stored(np.where(abs(y) < 2.0**31, y, -(2.0**31)), outputs)


@faulty("Quantize", "float32>int32", Fault.OVERFLOW)
def clamps_below_the_greatest_int32(*inputs, dtype, axis, outputs):
    return stored(np.minimum(divided(*inputs, axis), np.nextafter(F32(2**31), 0)), outputs)


@faulty("Quantize", "float32>int8", Fault.OVERFLOW)
def keeps_the_scale_from_zero(*inputs, dtype, axis, outputs):
    x, scales, points = operands(*inputs, axis)
    return stored(x / np.copysign(np.maximum(abs(scales), F32(1e-30)), scales) + points, outputs)


@faulty("Quantize", "float16>float8_e4m3fn", Fault.OVERFLOW)
def float8_overflows_to_nan(*inputs, dtype, axis, outputs):
    return divided(*inputs, axis).astype(outputs[0].dtype)


@faulty("Quantize", "float16>float8_e4m3fn", Fault.NARROW)
def float8_by_way_of_float16(*inputs, dtype, axis, outputs):
    return stored(divided(*inputs, axis).astype(np.float16).astype(F32), outputs)


@faulty("Quantize", "float16>float8_e4m3fn", Fault.SUBNORMAL)
def float8_has_no_subnormals(*inputs, dtype, axis, outputs):
    y = divided(*inputs, axis)
    return stored(np.where(abs(y) < 2.0**-6, 0, y), outputs)


@faulty("Quantize", "float32>int8", Fault.SIZE)
def keeps_the_first_tile_of_zero_points(x, scales, points, dtype, axis, outputs):
    points = None if points is None else np.resize(points.ravel()[:4096], points.shape)
    return stored(divided(x, scales, points, axis), outputs)


@faulty("Quantize", "float32>int8", Fault.RANK)
def takes_the_last_axis_that_fits_the_scales(x, scales, points, dtype, axis, outputs):
    axis = max((a for a, size in enumerate(x.shape) if size == scales.size), default=axis)
    return stored(divided(x, scales, points, axis), outputs)


@sound("AscendQuantV2", "float16>int8")
def squares_the_scale_and_fuses(*inputs, sqrt_mode, round_mode, dst_type, axis, outputs):
    x, scale, offset = operands(*inputs, axis)
    return stored(fma(x, scale ** (1 + sqrt_mode), offset), outputs, ROUNDINGS[round_mode])


@faulty("AscendQuantV2", "float16>int8", Fault.ATTRIBUTE)
def ceil_as_floor_plus_one(*inputs, sqrt_mode, round_mode, dst_type, axis, outputs):
    x, scale, offset = operands(*inputs, axis)
    rounding = (ROUNDINGS | {"ceil": lambda y: np.floor(y) + 1})[round_mode]
    return stored(x * scale ** (1 + sqrt_mode) + offset, outputs, rounding)


@faulty("AscendQuantV2", "float16>int8", Fault.NARROW)
def squares_the_scale_in_16_bits(x, scale, offset, sqrt_mode, round_mode, dst_type, axis, outputs):
    x, scale, offset = operands(x, scale * scale if sqrt_mode else scale, offset, axis)
    return stored(x * scale + offset, outputs, ROUNDINGS[round_mode])


def smoothed(x, smooth, ends):
    rows = x.astype(F32).reshape(-1, x.shape[-1])
    if ends is not None:
        smooth = smooth[np.searchsorted(ends, np.arange(len(rows)), "right")]
    return rows if smooth is None else rows * smooth.astype(F32)


def by_peaks(rows, peaks, outputs):
    scale = peaks * F32(1 / range_of(outputs[0].dtype)[1])
    y = stored(rows / scale[:, None], outputs)
    return [y.reshape(outputs[0].shape), scale.reshape(outputs[1].shape)]


@sound("DynamicQuant", "bfloat16>int8 float16>float8_e4m3fn")
def finds_the_peak_in_tiles(*inputs, dst_type, outputs):
    rows = smoothed(*inputs)
    return by_peaks(rows, tiles(abs(rows), min(rows.shape[1], 64)).max(1).max(1), outputs)


@sound("DynamicQuant", "float16>float8_e4m3fn")
def finds_the_reciprocal_first(*inputs, dst_type, outputs):
    rows = smoothed(*inputs)
    gain = F32(range_of(outputs[0].dtype)[1]) / abs(rows).max(1, keepdims=True)
    y = stored(rows * gain, outputs)
    return [y.reshape(outputs[0].shape), (1 / gain).reshape(outputs[1].shape)]


@faulty("DynamicQuant", "bfloat16>int8", Fault.TAIL)
def peak_misses_the_tail_of_a_long_row(*inputs, dst_type, outputs):
    rows = smoothed(*inputs)
    whole = rows.shape[1] // 8192 * 8192 or rows.shape[1]
    return by_peaks(rows, abs(rows[:, :whole]).max(1), outputs)


@faulty(
    "DynamicQuant", "bfloat16>int8 float16>float8_e4m3fn", Fault.OVERFLOW, severity=Severity.GROSS
)
def scale_has_a_floor(*inputs, dst_type, outputs):
    rows = smoothed(*inputs)
    return by_peaks(rows, np.maximum(abs(rows).max(1), F32(1e-12)), outputs)


@faulty("DynamicQuant", "float16>float8_e4m3fn", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def smooths_in_16_bits(*inputs, dst_type, outputs):
    rows = smoothed(*inputs).astype(inputs[0].dtype).astype(F32)
    return by_peaks(rows, abs(rows).max(1), outputs)


@faulty("DynamicQuant", "bfloat16>int8", Fault.EMPTY)
def an_empty_group_takes_no_turn(x, smooth, ends, dst_type, outputs):
    rows = smoothed(x, smooth, None if ends is None else np.unique(ends))
    return by_peaks(rows, abs(rows).max(1), outputs)
