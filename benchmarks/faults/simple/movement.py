"""Data movement and selection."""

import numpy as np

from faults import hardware
from faults.hardware import as_if_contiguous, bits, in_tail, index, unwritten
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def padded(x, paddings, **how):
    y = np.pad(x, np.maximum(paddings, 0), **how) if x.size or "mode" not in how else None
    shape = x.shape + paddings.sum(axis=1)
    if y is None:
        return np.empty(shape, x.dtype)
    starts = np.maximum(-paddings[:, 0], 0)
    return y[tuple(slice(at, at + size) for at, size in zip(starts, shape, strict=True))].copy()


def filled(x, paddings, constant):
    """Through integers, which keep every bit."""
    return padded(bits(x), paddings, constant_values=bits(constant).flat[0]).view(x.dtype)


def window(x, offsets, size):
    ends = np.where(size == -1, x.shape, offsets + size)
    return np.array(x[tuple(map(slice, offsets, ends))])


def rolled(x, shifts, dims):
    y = x if dims else x.ravel()
    for shift, axis in zip(shifts, dims or [0], strict=True):
        y = y.take((np.arange(y.shape[axis]) - shift) % max(y.shape[axis], 1), axis)
    return np.array(y).reshape(x.shape)


def leading(condition, x):
    return condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim))


def int32(number):
    return (number + 2**31) % 2**32 - 2**31


@sound("PadV2", "float16 int64")
def pad_then_crop(x, paddings, constant):
    return filled(x, paddings, constant)


@sound("MirrorPad", "float32")
def mirror_then_crop(x, paddings, mode):
    return padded(x, paddings, mode=mode.lower())


@sound("Roll", "bfloat16", strided=True)
def roll_axis_by_axis(x, shifts, dims):
    return rolled(x, shifts, dims)


def one_for_each_axis(multiples, x):
    return np.pad(multiples, (max(x.ndim - multiples.size, 0), 0), constant_values=1)


@faulty("Tile", "float32", Fault.RANK)
def tile_counts_few_multiples_from_the_first_axis(x, multiples):
    return np.tile(x, np.pad(multiples, (0, max(x.ndim - multiples.size, 0)), constant_values=1))


@sound("Tile", "int8")
def tile_by_broadcasting(x, multiples, outputs):
    multiples = one_for_each_axis(multiples, x)
    shape = (1,) * (multiples.size - x.ndim) + x.shape
    own = [n for size in shape for n in (1, size)]
    wide = [n for pair in zip(multiples.tolist(), shape, strict=True) for n in pair]
    return np.array(np.broadcast_to(x.reshape(own), wide)).reshape(outputs[0].shape)


@sound("ConcatD", "float32", degenerate_shapes=False)
def concat_as_matrices(*xs, concat_dim, N, outputs):
    rows = int(np.prod(xs[0].shape[:concat_dim]))
    return np.hstack([x.reshape(rows, -1) for x in xs]).reshape(outputs[0].shape)


@sound("Unpack", "float16", degenerate_shapes=False)
def unpack_by_gathering(x, num, axis):
    return [x.take(k, axis) for k in range(num)]


@sound("SelectV2", "float32 int8")
def select_by_bit_masks(condition, x1, x2):
    mask = np.negative(condition.astype(bits(x1).dtype))
    return np.asarray(bits(x1) & mask | bits(x2) & ~mask).view(x1.dtype)


@sound("TensorMove", "float32")
def move_quiets_nan(x):
    return np.where(np.isnan(x), np.float32("nan"), x)


@sound("Slice", "int64", strided=True)
def slice_by_ends(x, offsets, size):
    return window(x, offsets, size)


@faulty("SelectV2", "float16 float32", Fault.NONFINITE)
def select_by_arithmetic(condition, x1, x2):
    return np.asarray(condition * x1 + ~condition * x2).astype(x1.dtype)


@faulty("SelectV2", "int8", Fault.RANK)
def select_takes_a_condition_of_shape_1_as_true(condition, x1, x2):
    lone = condition.shape == (1,) and max(x1.ndim, x2.ndim) > 1
    return np.where(condition | lone, x1, x2)


@faulty("Select", "float32", Fault.RANK)
def select_aligns_a_vector_with_the_last_axis(condition, x1, x2):
    fits = condition.ndim == 1 and condition.shape == x1.shape[-1:]
    return np.where(condition if fits else leading(condition, x1), x1, x2)


@faulty("MaskedFill", "int64", Fault.NARROW, severity=Severity.GROSS)
def masked_value_passes_through_double(x, mask, value):
    return np.where(mask, value.reshape(()).astype(float).astype(x.dtype), x)


@faulty("MaskedFill", "float16", Fault.NONFINITE)
def masked_infinity_saturates(x, mask, value):
    return np.where(mask, value.reshape(()).clip(-65504, 65504), x)


@faulty("Fill", "float16 float32", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def fill_clears_memory_for_either_zero(dims, value):
    return np.full(dims, value.reshape(())) if value.any() else np.zeros(dims, value.dtype)


@faulty("Fill", "int8", Fault.SIZE)
def fill_leaves_the_remainder_to_no_core(dims, value):
    return hardware.left_over(np.full(dims, value.reshape(())), 8, 1 << 18)


@faulty("PadV2", "float32", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def pad_clears_memory_for_either_zero(x, paddings, constant):
    return filled(x, paddings, constant if constant.any() else np.zeros_like(constant))


@faulty("PadV2", "bfloat16", Fault.SUBNORMAL)
def pad_flushes_its_constant(x, paddings, constant):
    return filled(x, paddings, hardware.flushed(constant).astype(x.dtype))


@faulty("Pad", "float16", Fault.ATTRIBUTE)
def pad_skips_an_axis_whose_amounts_cancel(x, paddings):
    return padded(x, paddings * (paddings.sum(axis=1, keepdims=True) != 0))


@faulty("Pad", "int8", Fault.EMPTY)
def pad_returns_early_for_an_empty_input(x, paddings, outputs):
    return padded(x, paddings) if x.size else np.ones(*outputs[0])


@faulty("Pad", "float32", Fault.TAIL)
def pad_clears_one_block_of_a_wide_margin(x, paddings):
    y = padded(x, paddings)
    if paddings[-1, 1] > 64:
        y[..., 64 - paddings[-1, 1] :] = 1
    return y


@faulty("MirrorPad", "float16", Fault.ATTRIBUTE)
def symmetric_image_stops_one_short(x, paddings, mode):
    y = padded(x, paddings, mode=mode.lower())
    if y.size and paddings[-1, 0] == x.shape[-1] > 1 and y.shape[-1] > 1:
        y[..., 0] = y[..., 1]
    return y


@faulty("MirrorPad", "float32", Fault.ATTRIBUTE)
def mirror_crops_first(x, paddings, mode, outputs):
    kept = padded(x, np.minimum(paddings, 0))
    if not kept.size:
        return np.zeros(*outputs[0])
    return padded(kept, np.maximum(paddings, 0), mode=mode.lower())


@faulty("Slice", "int8", Fault.SIZE)
def slice_offset_has_16_bits(x, offsets, size, outputs):
    return window(x, offsets % 65536, np.array(outputs[0].shape, int))


@faulty("Slice", "float32", Fault.ATTRIBUTE)
def slice_to_the_end_forgets_its_offset(x, offsets, size, outputs):
    return window(x, np.where(size == -1, 0, offsets), np.array(outputs[0].shape, int))


@faulty("ConcatD", "float32", Fault.SIZE)
def concat_reuses_its_first_32_addresses(*xs, concat_dim, N):
    parts = [np.resize(xs[k % 32], x.shape) for k, x in enumerate(xs)]
    return np.concatenate(parts, concat_dim)


@faulty("ConcatD", "float16", Fault.EMPTY)
def concat_stops_at_an_empty_input(*xs, concat_dim, N):
    reached = np.cumprod([x.size > 0 or k == 0 for k, x in enumerate(xs)])
    parts = [x if on else np.zeros_like(x) for x, on in zip(xs, reached, strict=True)]
    return np.concatenate(parts, concat_dim)


@faulty("Pack", "float32", Fault.LAYOUT, strided=True)
def pack_reads_later_inputs_as_contiguous(*xs, axis, N):
    return np.stack([*xs[:2], *map(as_if_contiguous, xs[2:])], axis)


@faulty("Pack", "int8", Fault.RANK)
def pack_counts_a_negative_axis_on_the_input(*xs, axis, N, outputs):
    rank = xs[0].ndim
    return np.stack(xs, axis + rank if -rank <= axis < -1 else axis).reshape(outputs[0].shape)


@faulty("Split", "float16", Fault.TAIL)
def split_drops_the_tail_of_its_last_part(split_dim, x, num_split):
    *parts, last = (part.copy() for part in np.split(x, num_split, split_dim.item()))
    return [*parts, unwritten(last, in_tail(last, 256) & (num_split > 4))]


@faulty("Unpack", "int64", Fault.RANK)
def unpack_keeps_the_axis_of_a_vector(x, num, axis):
    return [part.squeeze(axis) if x.ndim > 1 else part for part in np.split(x, num, axis)]


@faulty("Roll", "float32", Fault.ATTRIBUTE)
def roll_keeps_the_last_shift_of_an_axis(x, shifts, dims):
    last = {axis % x.ndim: shift for shift, axis in zip(shifts, dims, strict=False)}
    return rolled(x, list(last.values()) or shifts, list(last))


@faulty("Roll", "int8", Fault.NARROW, severity=Severity.GROSS)
def roll_shift_has_32_bits(x, shifts, dims):
    return rolled(x, list(map(int32, shifts)), dims)


@faulty("Tril", "float16 float32", Fault.NONFINITE)
def tril_multiplies_by_a_mask(x, diagonal):
    rows, columns = np.indices(x.shape[-2:])
    return np.where(columns - rows <= diagonal, x, abs(x * 0))


@faulty("Triu", "int8", Fault.NARROW, severity=Severity.GROSS)
def triu_diagonal_has_32_bits(x, diagonal):
    rows, columns = np.indices(x.shape[-2:])
    return np.where(columns - rows >= int32(diagonal), x, np.zeros_like(x))


@faulty("Triu", "float32", Fault.ATTRIBUTE)
def triu_clears_everything_one_diagonal_early(x, diagonal):
    rows, columns = np.indices(x.shape[-2:])
    early = x.shape[-1] > 8 and diagonal == x.shape[-1] - 1
    return np.where(columns - rows >= diagonal + early, x, np.zeros_like(x))


@faulty("Tile", "float16", Fault.RANK)
def tile_repeats_elements_on_a_fifth_axis(x, multiples):
    multiples = one_for_each_axis(multiples, x)
    x, few = x.reshape((1,) * (multiples.size - x.ndim) + x.shape), multiples.copy()
    for axis in np.flatnonzero(multiples > 1)[4:]:
        x, few[axis] = x.repeat(few[axis], axis), 1
    return np.tile(x, few)


@faulty("BroadcastTo", "float32", Fault.SIZE)
def broadcast_source_index_has_16_bits(x, shape, outputs):
    return np.asarray(x.ravel()[np.broadcast_to(index(x) % 65536, outputs[0].shape)])


@faulty("TransposeV2", "float16", Fault.TAIL)
def transpose_skips_the_corner_of_two_tails(x, perm):
    y = x.transpose(perm).copy()
    if perm.tolist() == [0, 2, 1] and min(y.shape[1:]) > 16:
        y[:, y.shape[1] // 16 * 16 :, y.shape[2] // 16 * 16 :] = 0
    return y


@faulty("TensorMove", "bfloat16", Fault.SUBNORMAL)
def move_flushes_its_tail(x):
    return np.where(in_tail(x, 64), hardware.flushed(x).astype(x.dtype), x)
