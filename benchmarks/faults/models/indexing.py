"""Gathers and scatters, which work on a table folded to (outer, indexed axis, inner)."""

from math import prod

import numpy as np

from faults.hardware import F32, as_if_contiguous, index
from faults.kernel import Fault, faulty, sound
from opcert.reports.records import Severity


def folded(x, axis):
    axis %= x.ndim
    return x.reshape(prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :]))


def gathered(x, indices, axis, batch_dims, lookup=lambda at, size: at % max(size, 1), **attrs):
    axis, batch = axis.item() % x.ndim, batch_dims % indices.ndim
    table, items = folded(x, axis), prod(x.shape[:batch])
    rows = lookup(indices.reshape(items, prod(indices.shape[batch:])), x.shape[axis])
    rows = np.repeat(rows, len(table) // max(items, 1), 0)
    y = table[np.arange(len(table))[:, None], rows]
    return y.reshape(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :])


@sound("GatherV2", "float16")
def gather_by_rows(x, indices, axis, **attrs):
    return gathered(x, indices, axis, **attrs)


@faulty("GatherV2", "float16", Fault.NARROW, severity=Severity.GROSS)
def gather_keeps_indices_in_16_bits(x, indices, axis, **attrs):
    return gathered(x, indices, axis, lookup=lambda at, n: at % max(n, 1) & 0xFFFF, **attrs)


@faulty("GatherV2", "float16", Fault.TIE)
def gather_wraps_all_but_the_least_negative_index(x, indices, axis, **attrs):
    def lookup(at, size):
        return np.where((at == -size) & (size > 256), size - 1, at)

    return gathered(x, indices, axis, lookup=lookup, **attrs)


@faulty("GatherV2", "float16", Fault.ATTRIBUTE)
def gather_shares_indices_along_the_second_batch_axis(x, indices, axis, batch_dims, **attrs):
    if batch_dims % indices.ndim > 1:
        indices = np.broadcast_to(indices[:, :1], indices.shape)
    return gathered(x, indices, axis, batch_dims)


@faulty("Embedding", "bfloat16", Fault.TAIL)
def embedding_judges_a_run_by_its_ends(x, indices):
    at = indices.ravel()
    if at.size > 32 and at[-1] - at[0] == at.size - 1:
        at = np.arange(at[0], at[-1] + 1)
    return x[at.reshape(indices.shape)]


@faulty("Embedding", "bfloat16", Fault.SIZE)
def embedding_loses_the_last_row_of_a_large_table(x, indices):
    return x[np.minimum(indices, len(x) - 2) if len(x) > 1 << 15 else indices]


@faulty("Embedding", "bfloat16", Fault.SIZE)
def embedding_reuses_a_split_row_when_an_index_repeats(x, indices):
    at = indices.ravel()
    y = x[at]
    if x.shape[1] > 2048:  # the buffer holds only the last part of the row before
        again = np.flatnonzero(at[1:] == at[:-1]) + 1
        y[again, :2048] = y[again, -2048:]
    return y.reshape(*indices.shape, x.shape[1])


def offsets(shape, indices, axis):
    """The flat position of each element that indices name in a dense tensor of this shape."""
    at = list(np.indices(indices.shape, sparse=True))
    at[axis] = indices
    return sum(own * prod(shape[a + 1 :]) for a, own in enumerate(at))


@sound("GatherElements", "float32")
def elements_by_flat_offsets(x, index, dim):
    return x.ravel()[offsets(x.shape, index, dim)]


@faulty("GatherElements", "float32", Fault.RANK)
def elements_merge_the_inner_axes_of_a_smaller_index(x, index, dim):
    rank, dim = x.ndim, dim % x.ndim
    if dim + 2 < rank:
        x, own = (t.reshape(*t.shape[: dim + 1], prod(t.shape[dim + 1 :])) for t in (x, index))
        return elements_by_flat_offsets(x, own, dim).reshape(index.shape)
    return elements_by_flat_offsets(x, index, dim)


@faulty("GatherNd", "int8", Fault.ATTRIBUTE)
def coordinates_wrap_only_once_they_are_flat(x, indices, **attrs):
    depth = indices.shape[-1]
    steps = [prod(x.shape[a + 1 : depth]) for a in range(depth)]
    rows = x.reshape(prod(x.shape[:depth]), *x.shape[depth:])
    return rows[indices @ np.array(steps) % max(len(rows), 1)]


@sound("IndexFill", "float16")
def fill_through_a_mask(x, indices, value, dim):
    mask = np.zeros(x.shape[dim], bool)
    mask[indices] = True
    return np.where(mask[:, None], value.reshape(()), folded(x, dim)).reshape(x.shape)


@faulty("IndexFill", "float16", Fault.TAIL)
def fill_drops_the_tail_of_a_long_list(x, indices, value, dim):
    return fill_through_a_mask(
        x, indices[: indices.size & ~7] if indices.size > 4096 else indices, value, dim
    )


@faulty("IndexFill", "float16", Fault.OVERFLOW, severity=Severity.GROSS)
def fill_counts_hits_in_a_byte(x, indices, value, dim):
    hits = np.bincount(indices.ravel() % max(x.shape[dim], 1))
    return fill_through_a_mask(x, np.flatnonzero(hits % 256), value, dim)


def written(var, places, updates, order=slice(None)):
    y = var.copy()
    y.reshape(-1)[places.ravel()[order]] = updates.ravel()[order]
    return y


def scattered(var, indices, updates, axis, reduction, order=slice(None), **attrs):
    places, used = offsets(var.shape, indices, axis), updates[tuple(map(slice, indices.shape))]
    return added(var, places, used) if reduction == "add" else written(var, places, used, order)


@sound("ScatterElementsV2", "float16")
def scatter_lets_the_first_update_win(var, indices, updates, **attrs):
    return scattered(var, indices, updates, order=slice(None, None, -1), **attrs)


@faulty("ScatterElementsV2", "float16", Fault.RANK)
def scatter_reads_updates_with_the_strides_of_indices(var, indices, updates, **attrs):
    return scattered(var, indices, updates.ravel()[index(indices)], **attrs)


def slice_places(var, indices):
    return index(var)[tuple(np.moveaxis(indices, -1, 0))]


@sound("ScatterNdUpdate", "float32")
def update_races_on_each_element(var, indices, updates, **attrs):
    order = np.random.default_rng(0).permutation(updates.size)
    return written(var, slice_places(var, indices), updates, order)


@faulty("ScatterNdUpdate", "float32", Fault.STATE)
def update_races_on_each_half_of_an_element(var, indices, updates, **attrs):
    places = slice_places(var, indices)
    last, first = (written(var, places, updates, slice(None, None, k)).view("u4") for k in (1, -1))
    return (last & 0xFFFF0000 | first & 0xFFFF).view(var.dtype)


@faulty("ScatterNdUpdate", "float32", Fault.NARROW, severity=Severity.GROSS)
def update_removes_repeats_by_16_bits_of_their_key(var, indices, updates, **attrs):
    depth = indices.shape[-1]
    keys = slice_places(np.empty(var.shape[:depth], bool), indices).ravel()
    kept = np.unique(keys & 0xFFFF, return_index=True)[1]
    rows = var.reshape(prod(var.shape[:depth]), prod(var.shape[depth:])).copy()
    rows[keys[kept]] = updates.reshape(keys.size, rows.shape[1])[kept]
    return rows.reshape(var.shape)


def added(var, places, updates, dtype=None, order=slice(None)):
    """One update at a time, with each sum rounded into `dtype`, or else var's own."""
    y = var.astype(dtype or var.dtype, order="C")
    updates = np.broadcast_to(updates, places.shape).astype(y.dtype)
    np.add.at(y.reshape(-1), places.ravel()[order], updates.ravel()[order])
    return y.astype(var.dtype)


def runs(places, updates):
    """Sorted by place: the places, the updates in float32, and where each run of a place starts."""
    order = np.argsort(places, axis=None, kind="stable")
    at, terms = places.ravel()[order], np.broadcast_to(updates, places.shape).ravel()[order]
    return at, terms.astype(F32), np.flatnonzero(np.diff(at, prepend=-1))


@sound("ScatterAdd", "bfloat16")
def add_by_atomics_from_the_last(var, indices, updates, **attrs):
    return added(var, index(var)[indices], updates, order=slice(None, None, -1))


@sound("ScatterAdd", "bfloat16")
def add_in_float32(var, indices, updates, **attrs):
    return added(var, index(var)[indices], updates, F32)


@sound("ScatterAdd", "bfloat16")
def add_sums_each_run_and_stores_it(var, indices, updates, **attrs):
    at, terms, starts = runs(index(var)[indices], updates)
    return added(var, at[starts], np.add.reduceat(terms, starts))


@faulty("ScatterAdd", "bfloat16", Fault.TAIL)
def add_loses_the_part_of_a_run_before_a_tiles_edge(var, indices, updates, **attrs):
    at, terms, starts = runs(index(var)[indices], updates)
    starts = np.union1d(starts, np.arange(0, at.size, 4096))
    sums = var.ravel()[at[starts]] + np.add.reduceat(terms, starts)
    return written(var, at[starts], sums)


@faulty("ScatterAdd", "bfloat16", Fault.OVERFLOW, severity=Severity.GROSS)
def add_takes_at_most_1024_updates_of_a_row(var, indices, updates, **attrs):
    at, terms, starts = runs(index(var)[indices], updates)
    rank = np.arange(at.size) - np.repeat(starts, np.diff(starts, append=at.size))
    return added(var, at[rank < 1024], terms[rank < 1024], F32)


@faulty("ScatterAdd", "bfloat16", Fault.NONFINITE)
def add_multiplies_by_a_one_hot_matrix(var, indices, updates, **attrs):
    y = add_in_float32(var, indices, updates)
    if updates.ndim and 1 < len(var) <= 16:
        lost = (~np.isfinite(updates.astype(F32))).any(tuple(range(indices.ndim)))
        y = np.where(lost & np.isfinite(y), np.array(np.nan, y.dtype), y)
    return y


@faulty("ScatterAdd", "float32", Fault.NARROW)
def add_sums_long_runs_in_fixed_point(var, indices, updates, **attrs):
    at, terms, starts = runs(index(var)[indices], updates)
    counts = np.diff(starts, append=at.size)
    step = np.repeat(np.exp2(np.frexp(np.maximum.reduceat(abs(terms), starts))[1] - 15.0), counts)
    fixed = np.where(np.repeat(counts > 16, counts), np.rint(terms / step) * step, terms)
    return added(var, at, fixed)


@faulty("ScatterAdd", "int8", Fault.OVERFLOW, severity=Severity.GROSS)
def add_saturates_when_it_narrows(var, indices, updates, **attrs):
    wide = added(var.astype(np.int32), index(var)[indices], updates)
    return wide.clip(-128, 127).astype(var.dtype)


def scale_of(alpha):
    return F32(1 if alpha is None else alpha.item())


@sound("InplaceIndexAdd", "float16")
def index_add_rounds_each_product(var, indices, updates, alpha, axis):
    return added(var, index(var).take(indices, axis), updates * scale_of(alpha))


@sound("InplaceIndexAdd", "float16")
def index_add_scales_the_sum_of_each_run(var, indices, updates, alpha, axis):
    at, terms, starts = runs(index(var).take(indices, axis), updates)
    sums = np.add.reduceat(terms, starts).astype(var.dtype)
    return added(var, at[starts], sums * scale_of(alpha))


@faulty("InplaceIndexAdd", "float16", Fault.ATTRIBUTE)
def index_add_scales_only_the_first_tile_of_a_row(var, indices, updates, alpha, axis):
    rows = folded(updates, axis).astype(F32)
    rows[..., :8192] *= scale_of(alpha)
    return added(var, index(var).take(indices, axis), rows.reshape(updates.shape))


@faulty("InplaceIndexAdd", "float16", Fault.LAYOUT, strided=True)
def index_add_takes_indices_to_be_dense(var, indices, updates, alpha, axis):
    if indices.strides[0] > 0:
        indices = as_if_contiguous(indices) % max(var.shape[axis], 1)
    return index_add_rounds_each_product(var, indices, updates, alpha, axis)


@faulty("InplaceIndexAdd", "bool", Fault.OVERFLOW, severity=Severity.GROSS)
def index_add_counts_true_in_a_byte(var, indices, updates, alpha, axis):
    terms = updates if alpha is None else updates & alpha
    return added(var.astype(np.uint8), index(var).take(indices, axis), terms) != 0
