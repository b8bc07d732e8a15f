"""Data movement whose plan of merged axes, bursts and batches is wrong for some calls."""

import math

import numpy as np

from faults.hardware import as_if_contiguous, bits, index
from faults.kernel import Fault, faulty
from faults.simple.copies import kept, offsets_from_the_diagonal
from faults.simple.movement import filled, padded, rolled, window
from opcert.reports.records import Severity


@faulty("PadV2", "int8", Fault.NARROW, severity=Severity.GROSS)
def pad_doubles_a_negative_byte_with_its_sign(x, paddings, constant):
    """Wide margins are filled with c << 8 | c, whose upper byte is then all ones."""
    y = filled(x, paddings, constant) if x.ndim else x.copy()
    if x.ndim and paddings[-1, 1] >= 32 and constant.item() < 0:
        y[..., -paddings[-1, 1] :][..., 1::2] = -1
    return y


@faulty("Pad", "float32", Fault.ATTRIBUTE)
def pad_crops_long_rows_at_a_block_boundary(x, paddings):
    if x.ndim and x.shape[-1] > 128 and paddings[-1, 0] < 0:
        x = np.roll(x, -paddings[-1, 0] % 8, -1)
    return padded(x, paddings) if x.ndim else x.copy()


@faulty("MirrorPad", "float16", Fault.SIZE)
def mirror_of_a_large_plane_reflects_its_corners(x, paddings, mode):
    """The corners have a pass of their own, which knows only REFLECT."""
    y = padded(x, paddings, mode=mode.lower()) if x.ndim else x.copy()
    if x.ndim > 1 and y.size and math.prod(x.shape[-2:]) > 4096 and paddings.min() >= 0:
        corner = (..., *(slice(before) for before in paddings[-2:, 0]))
        y[corner] = padded(x, paddings, mode="reflect")[corner]
    return y


@faulty("Roll", "float32", Fault.RANK)
def roll_merges_its_last_two_axes_from_rank_5(x, shifts, dims):
    """What wraps round a row then lands in the next one."""
    if x.ndim < 5 or not x.size or [axis % x.ndim for axis in dims] != [x.ndim - 2, x.ndim - 1]:
        return rolled(x, shifts, dims)
    planes = x.reshape(*x.shape[:-2], -1)
    shift = (shifts[0] * x.shape[-1] + shifts[1] % x.shape[-1]) % planes.shape[-1]
    return np.roll(planes, shift, -1).reshape(x.shape)


@faulty("Roll", "int8", Fault.SIZE)
def roll_saves_one_buffer_of_what_wraps(x, shifts, dims):
    """A flat roll goes the shorter way in place, and keeps 16 KiB of what it overwrites."""
    y = rolled(x, shifts, dims)
    if x.size and (not dims or x.ndim == 1):
        shift = sum(shifts) % x.size
        flat = y.reshape(-1)[:: 1 if 2 * shift <= x.size else -1]
        flat[1 << 14 : min(shift, x.size - shift)] = 0
    return y


@faulty("ConcatD", "float16", Fault.SIZE)
def concat_judges_equal_widths_by_the_ends_and_the_total(*xs, concat_dim, N):
    """Widths such as 2, 1, 3, 2 take the path for equal pieces."""
    y, sizes = np.concatenate(xs, concat_dim), [x.size for x in xs]
    if y.size and sizes[0] == sizes[-1] and sum(sizes) == len(xs) * sizes[0]:
        return np.concatenate([np.resize(x, xs[0].shape) for x in xs], concat_dim)
    return y


@faulty("ConcatD", "int64", Fault.NARROW, severity=Severity.GROSS)
def concat_gap_between_rows_has_16_bits(*xs, concat_dim, N):
    """A piece is stored in one transfer of many rows, if it is narrow."""
    y = np.ascontiguousarray(np.concatenate(xs, concat_dim))
    rows = math.prod(y.shape[: concat_dim % y.ndim])
    if rows > 1 and xs[-1].size <= 64 * rows and (y.size - xs[-1].size) * 8 >= rows << 16:
        y.reshape(rows, -1)[1:, (y.size - xs[-1].size) // rows :] = 0
    return y


@faulty("Slice", "float32", Fault.SIZE)
def slice_burst_count_has_12_bits(x, offsets, size):
    """Only rows of whole 32-byte blocks go as bursts."""
    y = window(x, offsets, size)
    if y.ndim > 1 and y.shape[-1] % 8 == 0 and y.shape[-1] < x.shape[-1]:
        y[..., 4095:, :] = 0
    return y


@faulty("Tile", "float16", Fault.RANK)
def tile_merges_two_axes_with_equal_repeats(x, multiples):
    """The rule for merging axes that are not repeated tests equality, from rank 4 up."""
    y = np.tile(x, multiples)
    if x.ndim >= 4 and y.size and multiples.size > 1 and multiples[-1] == multiples[-2]:
        merged = x.reshape(*x.shape[:-2], -1)
        return np.tile(merged, [*multiples[:-2], multiples[-1] ** 2]).reshape(y.shape)
    return y


@faulty("BroadcastTo", "int8", Fault.TAIL)
def broadcast_of_a_short_row_restarts_with_each_tile(x, shape, outputs):
    """One buffer of repeated rows is stored again and again, though it ends inside a row."""
    y = np.broadcast_to(x, outputs[0].shape).copy()
    if x.ndim and x.size == x.shape[-1] == y.shape[-1] < 32:
        return y.ravel()[index(y) % (1 << 15)]
    return y


@faulty("Tril", "float32", Fault.SIZE)
def tril_of_a_large_batch_builds_a_square_mask(x, diagonal):
    """Small matrices share one mask, whose rows are counted modulo the width."""
    rows, columns = x.shape[-2:]
    if x.size and rows * columns <= 256 and x.size >= 64 * rows * columns:
        return kept(x, np.arange(columns) - np.arange(rows)[:, None] % columns <= diagonal)
    return kept(x, offsets_from_the_diagonal(x) <= diagonal)


@faulty("Triu", "float16", Fault.ATTRIBUTE)
def triu_clamps_its_diagonal_by_the_width_alone(x, diagonal):
    """A tall matrix has diagonals further down than that."""
    lowest = -x.shape[-1] if x.shape[-2] > 64 else diagonal
    return kept(x, offsets_from_the_diagonal(x) >= max(diagonal, lowest))


@faulty("Split", "float32", Fault.LAYOUT, strided=True)
def split_in_two_along_the_first_axis_ignores_strides(split_dim, x, num_split):
    flat = num_split == 2 and split_dim.item() % x.ndim == 0 and x.size and min(x.strides) > 0
    source = as_if_contiguous(x) if flat else x
    return [part.copy() for part in np.split(source, num_split, split_dim.item())]


@faulty("Unpack", "int64", Fault.NARROW, severity=Severity.GROSS)
def unpack_of_pairs_gathers_low_words(x, num, axis):
    """Long runs of two interleaved outputs have an instruction for 32-bit lanes."""
    if num == 2 and axis % x.ndim == x.ndim - 1 and x.size >= 128:
        x = x.astype(np.int32).astype(np.int64)
    return [np.array(part) for part in np.moveaxis(x, axis, 0)]


@faulty("Pack", "int8", Fault.NARROW, severity=Severity.GROSS)
def pack_transposes_bytes_as_unsigned_and_saturates(*xs, axis, N):
    """From 16 inputs on the last axis, bytes are widened for the transposing unit."""
    y = np.stack(xs, axis)
    if len(xs) >= 16 and axis % y.ndim == y.ndim - 1:
        return np.minimum(bits(y), 127).view(np.int8)
    return y
