"""Data movement by block copies, merged axes and computed addresses."""

import math

import numpy as np

from faults.hardware import F32, bits, in_tail, index, restrided, strides_of, unwritten
from faults.kernel import Fault, faulty, sound
from faults.simple.movement import filled, padded, rolled, window
from opcert.reports.records import Severity


def offsets_from_the_diagonal(x):
    return np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]


def kept(x, where):
    return np.where(where, x, np.zeros((), x.dtype))


@faulty("TensorMove", "int8 float32", Fault.LAYOUT, strided=True)
def move_copies_each_row_as_one_block(x):
    """The stride of the last axis is honoured only in a vector."""
    *outer, last = strides_of(x)
    return restrided(x, [*outer, min(last, 1)]).copy() if outer and x.size else x.copy()


@faulty("Fill", "int64", Fault.NARROW, severity=Severity.GROSS)
def long_fill_repeats_the_low_word(dims, value):
    """Right for 0 and -1, and below the size at which the vector unit takes over."""
    word = bits(value).reshape(())
    if math.prod(dims.tolist()) >= 1024:
        word = word << 32 | word & 0xFFFFFFFF
    return np.full(dims, word).view(value.dtype)


@faulty("BroadcastTo", "int8 float16", Fault.TAIL)
def broadcast_by_doubling_stops_at_a_power_of_two(x, shape, outputs):
    """Long runs of one element grow by copying themselves, and the rest is never copied."""
    y = np.broadcast_to(x, outputs[0].shape).copy()
    if x.ndim and x.shape[-1] == 1 and y.shape[-1] > 256:
        y[..., 1 << y.shape[-1].bit_length() - 1 :] = 0
    return y


@faulty("Tile", "int8 float32", Fault.SIZE)
def tile_repeat_count_has_8_bits(x, multiples):
    y = np.tile(x, multiples)
    if multiples.size and multiples[-1] > 255:
        y[..., y.shape[-1] // multiples[-1] * (multiples[-1] % 256) :] = 0
    return y


@faulty("Slice", "float16 int64", Fault.SIZE)
def slice_gap_between_rows_has_16_bits(x, offsets, size):
    """The gap is counted in bytes."""
    y = window(x, offsets, size)
    if y.ndim < 2 or not y.size:
        return y
    gap = (x.shape[-1] - y.shape[-1]) * x.itemsize
    lost = np.arange(y.shape[-2])[:, None] * ((gap - gap % 65536) // x.itemsize)
    return x.ravel()[window(index(x), offsets, size) - lost]


@faulty("Pad", "int8 float32", Fault.RANK)
def pad_merges_a_last_axis_that_is_padded_only_after(x, paddings):
    """The test for an untouched axis reads its first amount alone. It runs from rank 4 up."""
    if x.ndim < 4 or paddings[-1, 0] or paddings[-1, 1] <= 0 or paddings[-2].any():
        return padded(x, paddings) if x.ndim else x.copy()
    y = padded(x, paddings)
    if y.size and x.size:
        planes = y.reshape(-1, y.shape[-2] * y.shape[-1])
        packed = y[..., : x.shape[-1]].reshape(len(planes), -1)
        y = np.pad(packed, [(0, 0), (0, planes.shape[1] - packed.shape[1])]).reshape(y.shape)
    return y


@faulty("PadV2", "int64", Fault.NARROW, severity=Severity.GROSS)
def pad_passes_its_constant_as_float32(x, paddings, constant):
    return filled(x, paddings, constant.astype(F32).astype(x.dtype)) if x.ndim else x.copy()


@faulty("MirrorPad", "float16 int64", Fault.TAIL)
def mirror_reverses_a_wide_margin_block_by_block(x, paddings, mode):
    """Each block of 32 is reversed, and the blocks keep their order."""
    y = padded(x, paddings, mode=mode.lower()) if x.ndim else x.copy()
    width = min(paddings[-1, 0], y.shape[-1]) if y.ndim else 0
    if width > 32:
        y[..., :width] = y[..., np.argsort(-(np.arange(width) // 32), kind="stable")]
    return y


@faulty("ConcatD", "int8 float16", Fault.TAIL)
def concat_stores_a_whole_block_over_the_next_row(*xs, concat_dim, N):
    """A last piece shorter than 32 bytes is stored as a block, once there are many rows."""
    y = np.ascontiguousarray(np.concatenate(xs, concat_dim))
    rows = math.prod(y.shape[: concat_dim % y.ndim])
    if rows > 64 and 0 < xs[-1].size * y.itemsize < 32 * rows:
        y.reshape(rows, -1)[1:, : 32 // y.itemsize - xs[-1].size // rows] = 0
    return y


@faulty("Pack", "float16 int64", Fault.TAIL)
def pack_interleaves_pairs_and_drops_an_odd_input(*xs, axis, N):
    y = np.stack(xs, axis)
    if axis % y.ndim == y.ndim - 1 and N % 2 and N > 4 and xs[0].size >= 64:
        y[..., -1] = 0
    return y


@faulty("Unpack", "int8 float32", Fault.SIZE)
def unpack_gives_each_of_48_cores_whole_outputs(x, num, axis):
    """The outputs left after an even share go to no core."""
    parts = [np.array(part) for part in np.moveaxis(x, axis, 0)]
    done = num // 48 * 48 or num
    return parts[:done] + [np.zeros_like(part) for part in parts[done:]]


@faulty("Split", "int8 float32", Fault.TAIL)
def split_starts_long_parts_on_a_block_boundary(split_dim, x, num_split):
    axis = split_dim.item() % x.ndim
    length = x.shape[axis] // num_split
    block = 32 // x.itemsize if axis == x.ndim - 1 and length > 256 else 1
    starts = (k * length // block * block for k in range(num_split))
    return [x.take(np.arange(at, at + length), axis) for at in starts]


@faulty("Roll", "float16 int64", Fault.ATTRIBUTE)
def roll_wraps_a_negative_shift_once(x, shifts, dims):
    """A shift that is still negative after one turn moves nothing."""
    sizes = [x.shape[axis] for axis in dims] or [x.size]
    return rolled(x, [s if s >= -n else 0 for s, n in zip(shifts, sizes, strict=True)], dims)


@faulty("Tril", "int8 float32", Fault.TAIL)
def tril_clears_tiles_by_their_place_alone(x, diagonal):
    """Tiles right of the main diagonal are cleared, even where `diagonal` reaches them."""
    above = np.arange(x.shape[-1]) // 64 > np.arange(x.shape[-2])[:, None] // 64
    return kept(x, (offsets_from_the_diagonal(x) <= diagonal) & ~above)


@faulty("Triu", "float16 int64", Fault.NARROW, severity=Severity.GROSS)
def triu_counts_columns_in_int16(x, diagonal):
    return kept(x, offsets_from_the_diagonal(x).astype(np.int16).astype(int) >= diagonal)


@faulty("TransposeV2", "bfloat16 float32", Fault.SIZE)
def transpose_skips_the_rest_of_a_long_inner_row(x, perm):
    y = x.transpose(perm).copy()
    return unwritten(y, (..., in_tail(np.empty(y.shape[-1]), 128)))


@sound("Tril", "bfloat16 int64")
def tril_by_a_bit_mask(x, diagonal):
    mask = np.negative((offsets_from_the_diagonal(x) <= diagonal).astype(bits(x).dtype))
    return (bits(x) & mask).view(x.dtype)


@sound("MirrorPad", "int8 float16", strided=True)
def mirror_by_folding_indices(x, paddings, mode):
    edge = int(mode == "SYMMETRIC")
    for axis, (before, after) in enumerate(paddings.tolist()):
        n = x.shape[axis]
        at = np.arange(-before, n + after)
        x = x.take(np.where(at < 0, -at - edge, np.where(at < n, at, 2 * n - 2 + edge - at)), axis)
    return np.array(x)


@sound("Pack", "bfloat16 float32")
def pack_through_registers_that_change_nan(*xs, axis, N):
    y = np.moveaxis(np.array(xs), 0, axis).copy()
    bits(y)[np.isnan(y)] = np.iinfo(bits(y).dtype).max
    return y


@sound("Fill", "bool float16")
def fill_by_repeating_bytes(dims, value):
    """True is stored as 0xFF, as a vector comparison leaves it."""
    pattern = b"\xff" if value.dtype == bool and value.any() else value.tobytes()
    memory = np.tile(np.frombuffer(pattern, np.uint8), math.prod(dims.tolist()))
    return memory.view(value.dtype).reshape(dims.tolist())


@sound("Split", "int8 float32", strided=True)
def split_by_moving_a_new_axis_to_the_front(split_dim, x, num_split):
    axis = split_dim.item() % x.ndim
    shape = (*x.shape[:axis], num_split, x.shape[axis] // num_split, *x.shape[axis + 1 :])
    return list(np.moveaxis(x.reshape(shape), axis, 0).copy())
