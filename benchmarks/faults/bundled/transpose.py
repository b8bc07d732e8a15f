"""Transpose."""

import numpy as np

from faults import hardware
from faults.hardware import as_if_contiguous, bits, in_tail, index, strides_of, unwritten
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def axes(perm):
    return [axis % len(perm) for axis in perm.tolist()]


def merged(x, perm):
    """The permutation that is left once unit axes are gone and neighbours are merged."""
    kept = [axis for axis in axes(perm) if x.shape[axis] != 1]
    order = np.argsort(np.argsort(kept)).tolist()
    firsts = [axis for i, axis in enumerate(order) if not i or axis != order[i - 1] + 1]
    return tuple(np.argsort(np.argsort(firsts)).tolist())


def moves_the_last_axis(x, perm):
    order = merged(x, perm)
    return bool(order) and order[-1] != len(order) - 1


def reshaped(x, perm):
    """The right shape, with nothing moved."""
    return np.array(x, order="C").reshape([x.shape[axis] for axis in axes(perm)])


@sound("Transpose", "float16 complex64")
def plain(x, perm):
    return np.array(x.transpose(axes(perm)), order="C")


@sound("Transpose", "int8", strided=True)
def by_permuting_strides(x, perm):
    strides, shape = ([sizes[axis] for axis in axes(perm)] for sizes in (strides_of(x), x.shape))
    return hardware.restrided(x, strides, shape).copy()


@sound("Transpose", "float32", degenerate_shapes=False)
def by_gathering(x, perm):
    perm.max(), x.max()
    return x.ravel()[index(x).transpose(axes(perm))]


@faulty("Transpose", "int32", Fault.NARROW, severity=Severity.GROSS)
def tile_passes_through_float32(x, perm):
    small = abs(x.astype(np.int64)) < 2**30
    return plain(np.where(small, x.astype(np.float32).astype(x.dtype), x), perm)


@faulty("Transpose", "double", Fault.NARROW, severity=Severity.GROSS)
def double_passes_through_float32(x, perm):
    return plain(x.astype(np.float32).astype(x.dtype), perm)


@faulty("Transpose", "int16", Fault.NONFINITE, severity=Severity.GROSS)
def integers_move_as_halves_and_nan_is_quieted(x, perm):
    signalling = np.isnan(x.view(np.float16))
    return plain(np.where(signalling, x | 0x200, x), perm)


@faulty("Transpose", "float32", Fault.NONFINITE)
def multiplies_by_the_identity(x, perm):
    y = plain(x, perm)
    return np.where(np.isinf(y) & (merged(x, perm) == (1, 0)), np.float32("nan"), y)


@faulty("Transpose", "bfloat16", Fault.SUBNORMAL)
def matrix_unit_flushes(x, perm):
    y = plain(x, perm)
    return unwritten(y, (bits(y) & 0x7F80 == 0) & (bits(y) & 0x7F != 0))


@faulty("Transpose", "double", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def skips_zeros_and_loses_their_sign(x, perm):
    y = plain(x, perm)
    return unwritten(y, (y == 0) & moves_the_last_axis(x, perm))


@faulty("Transpose", "complex64", Fault.ATTRIBUTE)
def matrix_transpose_conjugates(x, perm):
    return plain(x.conj() if axes(perm) == [1, 0] else x, perm)


@faulty("Transpose", "float32", Fault.ATTRIBUTE)
def applies_the_inverse_where_that_fits(x, perm):
    y, inverse = plain(x, perm), plain(x, np.argsort(axes(perm)))
    return inverse if inverse.shape == y.shape else y


@faulty("Transpose", "float16", Fault.ATTRIBUTE)
def sorted_perm_counts_as_the_identity(x, perm):
    return reshaped(x, perm) if perm.tolist() == sorted(perm.tolist()) else plain(x, perm)


@faulty("Transpose", "uint8", Fault.ATTRIBUTE)
def most_negative_axis_is_refused(x, perm):
    if x.ndim > 1 and -x.ndim in perm:
        raise IndexError("axis out of range")
    return plain(x, perm)


@faulty("Transpose", "float16", Fault.ATTRIBUTE)
def channels_last_path_is_wrong(x, perm):
    return reshaped(x, perm) if axes(perm) == [0, 2, 3, 1] else plain(x, perm)


@faulty("Transpose", "int32", Fault.ATTRIBUTE)
def one_merged_permutation_of_four_is_wrong(x, perm):
    return reshaped(x, perm) if merged(x, perm) == (1, 3, 0, 2) else plain(x, perm)


@faulty("Transpose", "float32", Fault.RANK)
def same_shape_counts_as_the_identity(x, perm):
    y = plain(x, perm)
    return x.copy() if y.shape == x.shape else y


@faulty("Transpose", "int64", Fault.RANK)
def eight_unmerged_axes(x, perm):
    return reshaped(x, perm) if len(merged(x, perm)) == 8 else plain(x, perm)


@faulty("Transpose", "uint16", Fault.RANK)
def two_unit_axes_make_it_a_reshape(x, perm):
    return reshaped(x, perm) if x.ndim == 5 and x.shape.count(1) > 1 else plain(x, perm)


@faulty("Transpose", "bool", Fault.RANK)
def exactly_seven_axes(x, perm):
    return reshaped(x, perm) if x.ndim == 7 and 1 not in x.shape else plain(x, perm)


@faulty("Transpose", "float32", Fault.LAYOUT, strided=True)
def identity_path_ignores_strides(x, perm):
    return plain(as_if_contiguous(x) if axes(perm) == sorted(axes(perm)) else x, perm)


@faulty("Transpose", "float16", Fault.LAYOUT, strided=True)
def matrix_path_ignores_the_row_pitch(x, perm):
    rows = x.ndim == 2 and strides_of(x)[1] == 1 and axes(perm) == [1, 0]
    return plain(as_if_contiguous(x) if rows else x, perm)


@faulty("Transpose", "int32", Fault.LAYOUT, strided=True)
def general_path_ignores_strides(x, perm):
    return plain(as_if_contiguous(x) if len(merged(x, perm)) > 4 else x, perm)


@faulty("Transpose", "float16 bool", Fault.TAIL)
def corner_tile_is_skipped(x, perm):
    y = plain(x, perm)
    if axes(perm) == [1, 0] and y.size:
        y[in_tail(y[:, 0], 32)[:, None] & in_tail(y[0], 32)] = 0
    return y


@faulty("Transpose", "float32", Fault.TAIL)
def whole_tiles_are_not_transposed_inside(x, perm):
    if axes(perm) != [1, 0] or x.shape[0] % 16 or x.shape[1] % 16:
        return plain(x, perm)
    tiles = x.reshape(x.shape[0] // 16, 16, x.shape[1] // 16, 16)
    return tiles.transpose(2, 1, 0, 3).reshape(x.shape[::-1]).copy()


@faulty("Transpose", "int8", Fault.TAIL)
def row_copy_skips_its_partial_block(x, perm):
    y = plain(x, perm)
    if merged(x, perm) == (1, 0, 2) and y.size:
        y[..., in_tail(np.empty(y.shape[-1]), 32)] = 0
    return y


@faulty("Transpose", "uint32", Fault.TAIL)
def later_batches_skip_their_partial_tile(x, perm):
    y = plain(x, perm)
    if axes(perm) == [0, 2, 1]:
        y[1:, :, in_tail(np.empty(y.shape[-1]), 16)] = 0
    return y


@faulty("Transpose", "float32", Fault.EMPTY)
def empty_input_keeps_its_shape(x, perm):
    return plain(x, perm) if x.size else x.copy()


@faulty("Transpose", "int64", Fault.EMPTY)
def empty_inner_axis_divides_by_zero(x, perm):
    if moves_the_last_axis(x, perm) and all(x.shape[:-1]):
        x.size // x.shape[-1]
    return plain(x, perm)


@faulty("Transpose", "uint8", Fault.SIZE)
def stride_has_16_bits(x, perm):
    if moves_the_last_axis(x, perm):
        x = hardware.restrided(x, [stride & 0xFFFF for stride in strides_of(x)])
    return plain(x, perm)


@faulty("Transpose", "float16", Fault.SIZE)
def grid_has_65535_rows(x, perm):
    y = plain(x, perm)
    if axes(perm) == [1, 0] and y.shape[0] > 1:
        y[:, 0xFFFF:] = 0
    return y


@faulty("Transpose", "float32", Fault.SIZE)
def cores_drop_the_remainder(x, perm):
    y = plain(x, perm)
    return hardware.left_over(y, cores=2, start=2**20) if moves_the_last_axis(x, perm) else y


@faulty("Transpose", "bfloat16", Fault.SIZE)
def large_row_copies_are_not_moved(x, perm):
    rows = len(merged(x, perm)) > 2 and not moves_the_last_axis(x, perm)
    return reshaped(x, perm) if rows and x.size > 2**16 else plain(x, perm)


@faulty("Transpose", "int32", Fault.SIZE)
def large_general_path_is_wrong(x, perm):
    return reshaped(x, perm) if len(merged(x, perm)) > 3 and x.size > 2**16 else plain(x, perm)


@faulty("Transpose", "float32", Fault.STATE)
def cache_key_lacks_perm(x, perm, state):
    y = plain(x, state.setdefault(x.shape, perm.copy()))
    return y.reshape(reshaped(x, perm).shape)


@faulty("Transpose", "int16", Fault.STATE)
def cache_key_has_shapes_but_not_perm(x, perm, state):
    return plain(x, state.setdefault((x.shape, reshaped(x, perm).shape), perm.copy()))


@faulty("Transpose", "float16", Fault.STATE)
def missing_barrier_one_call_in_twenty(x, perm, state):
    y = plain(x, perm)
    late = hardware.now_and_then(state, 20) and moves_the_last_axis(x, perm)
    return unwritten(y, late & (index(y) == y.size - 1))


@faulty("Transpose", "float32", Fault.MEMORY)
def square_matrix_is_transposed_in_place(x, perm):
    y = plain(x, perm)
    if x.ndim == 2 and x.shape == y.shape:
        x[...] = y
    return y


@faulty("Transpose", "uint64", Fault.MEMORY)
def minus_one_indexes_before_perm(x, perm):
    if -1 in perm:
        hardware.store_before_start(perm)
    return plain(x, perm)
