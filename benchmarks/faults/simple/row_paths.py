"""Reductions, scans and sorts that fail on the path for one geometry of rows."""

import numpy as np

from faults.hardware import F32
from faults.kernel import Fault, faulty
from faults.simple.orderings import first_k, keys, ranked, with_value
from faults.simple.reductions import by_rows, gathered, in_single, scan, tiles
from faults.simple.rows import reduced_axes
from opcert.reports.records import Severity


def down_columns(x, axes):
    return axes.size and x.ndim - 1 not in reduced_axes(x, axes)


@faulty("ReduceSum", "float32", Fault.TAIL)
def sum_merges_cores_in_whole_vectors_of_columns(x, axes, **attrs):
    """Where both sizes are large, the last few columns keep the first core's share."""

    def total(rows):
        sums, done = rows.sum(-1), len(rows) // 64 * 64
        if down_columns(x, axes) and done and rows.shape[1] > 1024:
            sums[done:] = rows[done:, :1024].sum(-1)
        return sums

    return in_single(total, x, axes, **attrs)


@faulty("ReduceSum", "bool", Fault.NARROW, severity=Severity.GROSS)
def count_keeps_a_byte_in_each_of_32_lanes(x, axes, **attrs):
    return by_rows(lambda rows: tiles(rows, 32).sum(1, np.uint8).sum(-1, int), x, axes, **attrs)


@faulty("ReduceMax", "float16 int32", Fault.ATTRIBUTE)
def max_sorts_its_axes_before_it_wraps_them(x, axes, outputs, **attrs):
    """Axes go one at a time from the last, so a negative one among others is misplaced."""
    listed = sorted(axes.ravel().tolist(), reverse=True)
    if len(listed) < 2 or attrs["keep_dims"] or not x.size:
        return by_rows(lambda rows: rows.max(-1), x, axes, **attrs)
    for axis in [axis % x.ndim for axis in listed]:
        x = x.max(min(axis, x.ndim - 1))
    return np.resize(x, outputs[0].shape)


@faulty("ReduceMax", "int64", Fault.NARROW, severity=Severity.GROSS)
def max_down_columns_starts_from_the_least_int32(x, axes, **attrs):
    start = -(2**31) if down_columns(x, axes) else -(2**63)
    return by_rows(lambda rows: rows.max(-1, initial=start), x, axes, **attrs)


@faulty("ReduceMean", "float16", Fault.OVERFLOW)
def mean_of_many_rows_clamps_the_sum_to_its_dtype(x, axes, **attrs):
    def mean(rows):
        sums = rows.sum(-1)
        clamped = np.isfinite(sums) & (len(rows) >= 64)
        return np.where(clamped, sums.clip(-65504, 65504), sums) / F32(rows.shape[1])

    return in_single(mean, x, axes, **attrs)


@faulty("ReduceProd", "float32", Fault.EMPTY)
def product_over_several_axes_clears_an_empty_result(x, axes, **attrs):
    start = F32(x.size > 0 or axes.size < 2)
    return by_rows(lambda rows: rows.prod(-1, initial=start), x, axes, **attrs)


@faulty("ReduceAny", "float32", Fault.OVERFLOW)
def any_of_a_long_row_sums_squares(x, axes, keep_dims):
    def some(rows):
        return (rows * rows).sum(-1) != 0 if rows.shape[1] >= 64 else rows.any(-1)

    return by_rows(some, x, axes, keep_dims)


@faulty("ReduceAll", "float16", Fault.TIE, severity=Severity.SPECIAL_VALUES)
def all_down_columns_takes_minus_zero_for_true(x, axes, keep_dims):
    truth = x.view(np.uint16) if down_columns(x, axes) else x
    return by_rows(lambda rows: rows.all(-1), truth, axes, keep_dims)


@faulty("ArgMaxV2", "float32 int32", Fault.TAIL)
def arg_max_forgets_that_its_last_tile_was_moved_back(x, dimension, dtype):
    """With many rows, a last tile overlaps the one before, and the index ignores that."""

    def find(rows):
        at, n = rows.argmax(-1), rows.shape[1]
        return at + (at >= n // 256 * 256) * (-n % 256) if n > 256 and len(rows) >= 32 else at

    return by_rows(find, x, dimension)


@faulty("ArgMinWithValue", "float32", Fault.NONFINITE)
def arg_min_of_a_long_row_of_infinities_finds_nothing(x, dimension, keep_dims, indice_dtype):
    indices, values = with_value(x, x.argmin(dimension, keepdims=True), dimension, keep_dims)
    return np.where((values == np.inf) & (x.shape[dimension] > 64), -1, indices), values


@faulty("Cumsum", "float32", Fault.SIZE)
def reverse_scan_keeps_its_carry_for_a_cores_next_row(x, axis, exclusive, reverse):
    """It takes more rows than the 40 cores, and rows of several tiles."""

    def running(rows):
        sums = rows.cumsum(-1)
        if reverse and rows.shape[1] > 512:
            sums[40:] += sums[:-40, -1:].copy()
        return sums

    return scan(running, x, axis, exclusive, reverse)


@faulty("Sort", "float16 float32", Fault.NONFINITE)
def sort_network_pads_with_infinity(x, axis, descending, stable, y2_dtype):
    """On ascending rows from 33 to 256 long, the padding comes before a NaN."""
    n, widths = x.shape[axis], [(0, 0)] * x.ndim
    widths[axis] = (0, -n % 32 if 32 < n <= 256 and not descending else 0)
    wide = np.pad(x, widths, constant_values=np.inf)
    return gathered(wide, ranked(keys(wide), axis, descending).take(np.arange(n), axis), axis)


@faulty("Sort", "int64", Fault.NARROW, severity=Severity.GROSS)
def long_sort_skips_the_high_word_by_the_maximum_alone(x, axis, descending, stable, y2_dtype):
    """Large negative keys among small ones are sorted by their low words."""
    short = x.size and x.shape[axis] > 256 and -(2**31) <= x.max() < 2**31
    return gathered(x, ranked(x.astype(np.int32) if short else x, axis, descending), axis)


@faulty("TopKV2", "float16 int32", Fault.TIE)
def top_k_takes_the_first_k_to_reach_its_threshold(x, k, sorted, dim, largest, indices_dtype):
    """In a long row, ties with the kth element crowd out a better one that comes later."""
    key = ~keys(x) if largest else keys(x)
    indices = first_k(key, k, dim, False)
    if x.shape[dim] > 2048 and k:
        threshold = np.take_along_axis(key, indices.take([-1], dim), dim)
        indices = first_k(key > threshold, k, dim, False)
        within = ranked(np.take_along_axis(key, indices, dim), dim, False)
        indices = np.take_along_axis(indices, within, dim)
    return gathered(x, indices, dim, np.int32)


@faulty("TopKV2", "float32", Fault.NONFINITE)
def least_one_is_an_arg_min(x, k, sorted, dim, largest, indices_dtype):
    """To an arg min, NaN is least."""
    if k == 1 and not largest:
        return gathered(x, x.argmin(dim, keepdims=True), dim, np.int32)
    return gathered(x, first_k(keys(x), k, dim, largest), dim, np.int32)


@faulty("Dot", "float32", Fault.NONFINITE)
def dot_masks_one_operand_of_its_last_vector(x, y):
    """The other holds the previous vector's elements, and 0 times their infinity is NaN."""
    spare, end = -x.size % 64 if x.size > 64 else 0, x.size // 64 * 64
    return np.asarray((x * y).sum() + (y[end - spare : end] * 0).sum())
