"""Kernels for the reductions, scans and orderings."""

import numpy as np

from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity

FLOATS, HALVES = "float16 bfloat16 float32", "float16 bfloat16"
SINGLE = np.float32


def by_rows(function, x, axes, keep_dims=False, noop_with_empty_axes=False):
    """Reduce with a function of a 2-D array that gives one result for each row."""
    taken = sorted(axis % x.ndim for axis in np.ravel(axes).tolist())
    taken = taken or ([] if noop_with_empty_axes else list(range(x.ndim)))
    shape = [1 if a in taken else n for a, n in enumerate(x.shape) if keep_dims or a not in taken]
    sizes = int(np.prod(shape)), int(np.prod([x.shape[axis] for axis in taken]))
    return function(np.moveaxis(x, taken, range(-len(taken), 0)).reshape(sizes)).reshape(shape)


def in_single(function, x, *axes, **attrs):
    return by_rows(function, x.astype(SINGLE), *axes, **attrs).astype(x.dtype)


def tiles(rows, size, padding=0):
    count = -(-rows.shape[1] // size)
    padded = np.full((len(rows), count * size), padding, rows.dtype)
    padded[:, : rows.shape[1]] = rows
    return padded.reshape(len(rows), count, size)


def in_turn(rows):
    """One term after another, which is the least accurate order."""
    return np.cumsum(rows, -1)[:, -1] if rows.size else rows.sum(-1)


def losing_one(rows, past=1 << 20):
    """Very long rows are split in three, and the second part starts one element late."""
    return np.delete(rows, rows.shape[1] // 3, -1) if rows.shape[1] > past else rows


@sound("ReduceSum", FLOATS)
def sum_in_turn_from_the_end(x, axes, **attrs):
    return in_single(lambda rows: in_turn(rows[:, ::-1]), x, axes, **attrs)


@sound("ReduceSum", FLOATS)
def sum_of_each_sign_apart(x, axes, **attrs):
    def total(rows):
        return in_turn(np.maximum(rows, 0)) + in_turn(np.minimum(rows, 0))

    return in_single(total, x, axes, **attrs)


@sound("ReduceSum", "float32", flushes_subnormals=("float32",))
def sum_in_lanes_flushing(x, axes, **attrs):
    def flushed(values):
        return np.where(abs(values) < np.finfo(SINGLE).tiny, 0, values)

    def total(rows):
        return flushed(flushed(tiles(flushed(rows), 8).sum(1)).sum(-1))

    return in_single(total, x, axes, **attrs)


@faulty("ReduceSum", FLOATS, Fault.SIZE)
def sum_loses_one_of_a_million(x, axes, **attrs):
    return in_single(lambda rows: losing_one(rows).sum(-1), x, axes, **attrs)


@faulty("ReduceSum", HALVES, Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def sum_stores_each_cores_share_in_16_bits(x, axes, **attrs):
    def total(rows):
        if rows.shape[1] <= 1 << 14:
            return rows.sum(-1)
        return tiles(rows, 1 << 14).sum(-1).astype(x.dtype).astype(SINGLE).sum(-1)

    return in_single(total, x, axes, **attrs)


@faulty("ReduceSum", "int64", Fault.NARROW, severity=Severity.GROSS)
def sum_of_integers_in_double(x, axes, **attrs):
    return by_rows(lambda rows: rows.sum(-1, float), x, axes, **attrs).astype(x.dtype)


@faulty("ReduceSum", "float32", Fault.ATTRIBUTE)
def sum_ignores_noop(x, axes, keep_dims, noop_with_empty_axes):
    return in_single(lambda rows: rows.sum(-1), x, axes, keep_dims)


@sound("ReduceMean", FLOATS)
def mean_scales_each_term_first(x, axes, **attrs):
    def mean(rows):
        scale = 1 / SINGLE(rows.shape[1])
        return np.ascontiguousarray(rows * scale).sum(-1) if rows.size else rows.sum(-1) * scale

    return in_single(mean, x, axes, **attrs)


@sound("ReduceMean", FLOATS)
def mean_of_scaled_terms_in_turn(x, axes, **attrs):
    def mean(rows):
        scale = 1 / SINGLE(rows.shape[1])
        return in_turn(rows * scale) if rows.size else rows.sum(-1) * scale

    return in_single(mean, x, axes, **attrs)


@sound("ReduceMean", FLOATS)
def mean_by_a_reciprocal(x, axes, **attrs):
    return in_single(lambda rows: in_turn(rows) * (1 / SINGLE(rows.shape[1])), x, axes, **attrs)


@faulty("ReduceMean", FLOATS, Fault.SIZE)
def mean_loses_one_of_a_million(x, axes, **attrs):
    return in_single(lambda rows: losing_one(rows).sum(-1) / rows.shape[1], x, axes, **attrs)


@faulty("ReduceMean", "float16", Fault.OVERFLOW, severity=Severity.GROSS)
def mean_counts_in_16_bits(x, axes, **attrs):
    return in_single(lambda rows: rows.sum(-1) / x.dtype.type(rows.shape[1]), x, axes, **attrs)


@sound("ReduceProd", FLOATS)
def product_from_the_least(x, axes, **attrs):
    def product(rows):
        return np.take_along_axis(rows, np.argsort(abs(rows)), -1).prod(-1)

    return in_single(product, x, axes, **attrs)


@sound("ReduceProd", FLOATS)
def product_in_lanes(x, axes, **attrs):
    return in_single(lambda rows: tiles(rows, 4, 1).prod(1).prod(-1), x, axes, **attrs)


@faulty("ReduceProd", "bfloat16 float32 int32", Fault.SIZE)
def product_loses_one_of_a_million(x, axes, **attrs):
    wide = x if x.dtype.kind == "i" else x.astype(SINGLE)
    return by_rows(lambda rows: losing_one(rows).prod(-1), wide, axes, **attrs).astype(x.dtype)


@faulty("ReduceProd", "float32", Fault.NONFINITE)
def product_stops_at_a_zero(x, axes, **attrs):
    return by_rows(lambda rows: np.where((rows == 0).any(-1), 0, rows.prod(-1)), x, axes, **attrs)


@faulty("ReduceMax", "float32 int32", Fault.TAIL)
def max_pads_long_rows_with_zero(x, axes, **attrs):
    def greatest(rows):
        return tiles(rows, 64).max((1, 2)) if rows.shape[1] > 1024 else rows.max(-1)

    return by_rows(greatest, x, axes, **attrs)


@faulty("ReduceMax", "float32", Fault.NONFINITE)
def max_loses_nan_between_cores(x, axes, **attrs):
    def greatest(rows):
        return np.fmax.reduce(tiles(rows, min(rows.shape[1], 1 << 15), -np.inf).max(-1), -1)

    return by_rows(greatest, x, axes, **attrs)


@faulty("ReduceMin", "float16 int32", Fault.SIZE)
def min_loses_one_of_a_thousand(x, axes, **attrs):
    """Only on the path for the last axis."""
    past = 1000 if axes.ravel().tolist() in ([-1], [x.ndim - 1]) else x.size
    return by_rows(lambda rows: losing_one(rows, past).min(-1), x, axes, **attrs)


@faulty("ReduceAny", "bool", Fault.SIZE)
def any_loses_one_of_a_thousand(x, axes, keep_dims):
    return by_rows(lambda rows: losing_one(rows, 1000).any(-1), x, axes, keep_dims)


@faulty("ReduceAny", "bool", Fault.SIZE)
def any_skips_the_tail_of_a_million(x, axes, keep_dims):
    def some(rows):
        return (rows[:, : rows.shape[1] & ~31] if rows.shape[1] > 1 << 20 else rows).any(-1)

    return by_rows(some, x, axes, keep_dims)


@faulty("ReduceAll", "bool", Fault.NARROW, severity=Severity.GROSS)
def all_counts_in_16_bits(x, axes, keep_dims):
    return by_rows(lambda rows: (~rows).sum(-1, np.uint16) == 0, x, axes, keep_dims)


@faulty("ArgMaxV2", "bfloat16 float32 int32", Fault.TIE)
def arg_max_prefers_the_later_core(x, dimension, dtype):
    def index(rows):
        half = rows.shape[1] // 2
        if half < 1 << 14:
            return rows.argmax(-1)
        late = rows[:, half:].max(-1) >= rows[:, :half].max(-1)
        return np.where(late, half + rows[:, half:].argmax(-1), rows.argmax(-1))

    return by_rows(index, x.astype(float), dimension)


@sound("ArgMin", "float16 int32")
def arg_min_takes_the_last(x, dimension, dtype):
    return by_rows(lambda rows: rows.shape[1] - 1 - rows[:, ::-1].argmin(-1), x, dimension)


@faulty("ArgMinWithValue", "float32 int64", Fault.SIZE)
def arg_min_keeps_indices_in_16_bits(x, dimension, keep_dims, indice_dtype):
    indices = x.argmin(dimension, keepdims=keep_dims).astype(np.uint16)
    return indices.astype(np.int32), x.min(dimension, keepdims=keep_dims)


def scan(function, x, axis, exclusive, reverse):
    rows = np.moveaxis(x.astype(SINGLE), axis.item(), -1)[..., :: -1 if reverse else 1]
    rows = np.insert(rows, 0, 0, -1)[..., :-1] if exclusive else rows
    sums = function(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape) if x.size else rows
    return np.moveaxis(sums[..., :: -1 if reverse else 1], -1, axis.item()).astype(x.dtype)


@sound("Cumsum", FLOATS)
def scan_by_doubling(x, axis, **attrs):
    def running(rows):
        sums = rows.copy()
        for step in 1 << np.arange((rows.shape[1] - 1).bit_length()):
            sums[:, step:] += sums[:, :-step].copy()
        return sums

    return scan(running, x, axis, **attrs)


@faulty("Cumsum", HALVES, Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def scan_carries_in_16_bits(x, axis, **attrs):
    def running(rows):
        sums = tiles(rows, min(rows.shape[1], 4096)).cumsum(-1)
        sums[:, 1:] += sums[:, :-1, -1:].cumsum(1).astype(x.dtype).astype(SINGLE)
        return sums.reshape(len(rows), -1)[:, : rows.shape[1]]

    return scan(running, x, axis, **attrs)


@faulty("Cumsum", "float32", Fault.ATTRIBUTE, severity=Severity.SPECIAL_VALUES)
def exclusive_scan_by_subtracting(x, axis, exclusive, reverse):
    sums = scan(lambda rows: rows.cumsum(-1), x, axis, False, reverse)
    return sums - x if exclusive else sums


def order(x, axis, descending, late_first=False):
    """A stable order, or its opposite among equal elements. NumPy puts NaN last."""
    flip = descending != late_first
    wide = x.astype(float)
    indices = np.argsort(np.flip(wide, axis) if flip else wide, axis, kind="stable")
    indices = x.shape[axis] - 1 - indices if flip else indices
    return np.flip(indices, axis) if descending else indices


def gathered(x, indices, axis, dtype=np.int64):
    return np.take_along_axis(x, indices, axis), indices.astype(dtype)


@sound("Sort", "float16 int32")
def sort_reverses_ties_unless_stable(x, axis, descending, stable, y2_dtype):
    return gathered(x, order(x, axis, descending, late_first=not stable), axis)


@faulty("Sort", "bfloat16 int32", Fault.TIE)
def sort_descends_by_reversing(x, axis, descending, stable, y2_dtype):
    return gathered(x, order(x, axis, descending, late_first=descending), axis)


@faulty("Sort", "float32", Fault.NONFINITE)
def sort_descends_by_negating(x, axis, descending, stable, y2_dtype):
    return gathered(x, order(-x if descending else x, axis, False), axis)


@sound("TopKV2", "bfloat16 int32")
def top_k_takes_the_last_of_ties(x, k, sorted, dim, largest, indices_dtype):
    indices = np.take(order(x, dim, largest, late_first=True), np.arange(k), dim)
    return gathered(x, indices if sorted else np.sort(indices, dim), dim, np.int32)


@faulty("TopKV2", "float16 int32", Fault.TIE)
def top_k_names_a_tied_element_twice(x, k, sorted, dim, largest, indices_dtype):
    values, indices = gathered(x, np.take(order(x, dim, largest), np.arange(k), dim), dim, np.int32)
    v, i = np.moveaxis(values, dim, 0), np.moveaxis(indices, dim, 0)
    i[1:] = np.where(v[1:] == v[:-1], i[:-1], i[1:])
    return values, indices


@sound("Dot", FLOATS)
def dot_in_turn(x, y):
    return in_turn((x.astype(SINGLE) * y.astype(SINGLE))[None]).reshape(()).astype(x.dtype)


@faulty("Dot", FLOATS, Fault.SIZE)
def dot_loses_one_of_a_million(x, y):
    return np.asarray(losing_one((x.astype(SINGLE) * y.astype(SINGLE))[None]).sum(), x.dtype)


@faulty("Dot", HALVES, Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def dot_rounds_each_product(x, y):
    return np.asarray((x * y).astype(SINGLE).sum(), x.dtype)


@faulty("AddN", HALVES, Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def add_n_rounds_after_every_eight(*x, N):
    total = np.zeros_like(x[0])
    for start in range(0, N, 8):
        total = np.sum([total, *x[start : start + 8]], 0, SINGLE).astype(total.dtype)
    return np.asarray(total)
