"""Expand."""

import numpy as np

from faults import hardware
from faults.hardware import F32, as_if_contiguous, in_tail, index, strides_of, unwritten
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def padded(x, shape):
    return x.reshape((1,) * (len(shape) - x.ndim) + x.shape)


def target(x, shape):
    sizes = zip(padded(x, shape).shape, shape.tolist(), strict=True)
    return tuple(own if abs(size) == 1 else size for own, size in sizes)


def runs(x, shape):
    """(is it broadcast, size) for each axis, once unit axes are gone and like ones are merged."""
    merged = []
    for own, size in zip(padded(x, shape).shape, target(x, shape), strict=True):
        if size > 1 and merged and merged[-1][0] == (own == 1):
            merged[-1] = (own == 1, merged[-1][1] * size)
        elif size > 1:
            merged.append((own == 1, size))
    return merged


def pattern(x, shape):
    """Such as "bk": a broadcast axis, then a kept one."""
    return "".join("b" if broadcast else "k" for broadcast, _ in runs(x, shape))


def tiled(x, shape):
    """Whole copies of x, end to end: right only when every broadcast axis leads."""
    return np.resize(x, target(x, shape))


@sound("Expand", "float32 bool")
def plain(x, shape):
    return np.array(np.broadcast_to(x, target(x, shape)), order="C")


@sound("Expand", "int64", strided=True)
def by_zero_strides(x, shape):
    x = padded(x, shape)
    strides = [s if size > 1 else 0 for s, size in zip(strides_of(x), x.shape, strict=True)]
    return hardware.restrided(x, strides, target(x, shape)).copy()


@sound("Expand", "float16", degenerate_shapes=False)
def by_repeating_and_quieting_nan(x, shape):
    shape.max()
    y = padded(x, shape)
    for axis, size in enumerate(target(x, shape)):
        y = y.repeat(size // y.shape[axis], axis)
    return np.where(np.isnan(y), y.dtype.type("nan"), y)


@faulty("Expand", "int64", Fault.NARROW, severity=Severity.GROSS)
def passes_through_double(x, shape):
    return plain(np.where(abs(x) < 2**62, x.astype(np.float64).astype(x.dtype), x), shape)


@faulty("Expand", "int64", Fault.NARROW, severity=Severity.GROSS)
def fill_path_takes_an_int32(x, shape):
    return plain(x.astype(np.int32).astype(x.dtype) if pattern(x, shape) == "b" else x, shape)


@faulty("Expand", "float32 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def adds_to_zeros_and_loses_minus_zero(x, shape):
    return plain((x.astype(F32) + F32(0)).astype(x.dtype), shape)


@faulty("Expand", "float32", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def fill_of_zero_is_a_memset(x, shape):
    return plain(np.zeros_like(x) if pattern(x, shape) == "b" and x.item() == 0 else x, shape)


@faulty("Expand", "float32", Fault.SUBNORMAL)
def multiplies_by_ones_and_flushes(x, shape):
    return plain(hardware.flushed(x), shape)


@faulty("Expand", "float16", Fault.NONFINITE)
def inner_broadcast_saturates_infinity(x, shape):
    return plain(np.clip(x, -65504, 65504) if pattern(x, shape).endswith("kb") else x, shape)


@faulty("Expand", "int32", Fault.ATTRIBUTE)
def one_does_not_keep_a_size(x, shape):
    cut = tuple(slice(1) if size == 1 else slice(None) for size in shape.tolist())
    return plain(padded(x, shape)[cut], shape)


@faulty("Expand", "uint8", Fault.ATTRIBUTE)
def minus_one_is_refused_on_a_new_axis(x, shape):
    if -1 in shape[: len(shape) - x.ndim]:
        raise ValueError("-1 on a leading axis")
    return plain(x, shape)


@faulty("Expand", "float32", Fault.ATTRIBUTE)
def minus_one_counts_axes_from_the_left(x, shape):
    sizes = [x.shape[i] if n == -1 and i < x.ndim else n for i, n in enumerate(shape.tolist())]
    return plain(x, np.array(sizes, shape.dtype))


@faulty("Expand", "int8", Fault.RANK)
def same_size_is_returned_as_it_is(x, shape):
    y = plain(x, shape)
    return x.copy() if y.size == x.size > 1 else y


@faulty("Expand", "float16", Fault.RANK)
def aligns_to_the_left_when_that_fits(x, shape):
    sizes = target(x, shape)
    if sizes[: x.ndim] == x.shape:
        return plain(x.reshape(x.shape + (1,) * (len(sizes) - x.ndim)), np.array(sizes))
    return plain(x, shape)


@faulty("Expand", "int32", Fault.RANK)
def merged_axes_stop_at_five(x, shape):
    return tiled(x, shape) if len(runs(x, shape)) > 5 else plain(x, shape)


@faulty("Expand", "bool", Fault.RANK)
def eight_alternating_axes(x, shape):
    return tiled(x, shape) if pattern(x, shape) == "kb" * 4 else plain(x, shape)


@faulty("Expand", "bfloat16", Fault.RANK)
def middle_broadcast_is_tiled(x, shape):
    return tiled(x, shape) if pattern(x, shape) == "kbk" else plain(x, shape)


@faulty("Expand", "float32", Fault.RANK)
def scalar_result_becomes_a_vector(x, shape):
    return np.atleast_1d(plain(x, shape))


@faulty("Expand", "float32", Fault.LAYOUT, strided=True)
def copy_path_ignores_strides(x, shape):
    return plain(as_if_contiguous(x) if pattern(x, shape) == "k" else x, shape)


@faulty("Expand", "int32", Fault.LAYOUT, strided=True)
def new_axes_reset_the_strides(x, shape):
    return plain(as_if_contiguous(x) if len(shape) > x.ndim > 1 else x, shape)


@faulty("Expand", "uint8", Fault.TAIL)
def doubling_copy_stops_at_a_power_of_two(x, shape):
    y = plain(x, shape)
    if pattern(x, shape) != "bk" or (copies := y.size // x.size) < 16:
        return y
    return unwritten(y, index(y) >= x.size << copies.bit_length() - 1)


@faulty("Expand", "float16", Fault.TAIL)
def inner_broadcast_skips_its_partial_block(x, shape):
    y = plain(x, shape)
    if pattern(x, shape).endswith("kb"):
        length = runs(x, shape)[-1][1]
        y.reshape(-1, length)[:, in_tail(np.empty(length), 128)] = 0
    return y


@faulty("Expand", "int8", Fault.TAIL)
def whole_blocks_lose_their_last_row(x, shape):
    y = plain(x, shape)
    aligned = pattern(x, shape) == "bk" and x.size % 32 == 0
    return unwritten(y, aligned & (index(y) >= y.size - x.size))


@faulty("Expand", "int32", Fault.SIZE)
def repeat_count_has_16_bits(x, shape):
    y = plain(x, shape)
    long = any(broadcast and size > 0xFFFF for broadcast, size in runs(x, shape))
    return unwritten(y, index(y) > y.size // 2) if long else y


@faulty("Expand", "float32", Fault.SIZE)
def source_index_has_16_bits(x, shape):
    if "b" in pattern(x, shape):
        x = x.ravel()[index(x) & 0xFFFF]
    return plain(x, shape)


@faulty("Expand", "bool uint8", Fault.SIZE)
def cores_drop_the_remainder(x, shape):
    return hardware.left_over(plain(x, shape), cores=48, start=2**20)


@faulty("Expand", "float16", Fault.SIZE)
def parallel_path_tiles_an_inner_broadcast(x, shape):
    y = plain(x, shape)
    return tiled(x, shape) if y.size > 2**16 and pattern(x, shape).endswith("kb") else y


@faulty("Expand", "int64", Fault.SIZE)
def parallel_path_tiles_a_middle_broadcast(x, shape):
    y = plain(x, shape)
    return tiled(x, shape) if y.size > 2**16 and "kbk" in pattern(x, shape) else y


@faulty("Expand", "float32", Fault.STATE)
def cache_key_lacks_the_target(x, shape, state):
    return plain(x, state.setdefault((x.shape, len(shape)), shape.copy()))


@faulty("Expand", "int32", Fault.STATE)
def cache_key_has_only_the_size_of_x(x, shape, state):
    return plain(x.reshape(state.setdefault((x.size, target(x, shape)), x.shape)), shape)


@faulty("Expand", "int8", Fault.MEMORY)
def resolves_minus_one_in_place(x, shape):
    shape[...] = np.where(shape == -1, target(x, shape), shape)
    return plain(x, shape)
