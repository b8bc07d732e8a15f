"""Kernels that sort, take the top k, or find where an extreme lies."""

import numpy as np

from faults.hardware import F32
from faults.kernel import Fault, faulty, sound
from faults.simple.identities import ordered
from faults.simple.reductions import gathered
from opcert.reports.records import Severity


def keys(x, signed_zeros=False):
    """Integers in the order that Sort defines, with every NaN greatest."""
    if x.dtype.kind == "i":
        return x
    plain = ordered(x) if signed_zeros else np.where(x == 0, 0, ordered(x))
    return np.where(np.isnan(x), np.iinfo(plain.dtype).max, plain)


def ranked(key, axis, descending):
    return np.argsort(~key if descending else key, axis, kind="stable")


def first_k(key, k, dim, largest):
    return np.take(ranked(key, dim, largest), np.arange(k.item()), dim)


def with_value(x, indices, dimension, keep_dims):
    """`indices` has kept the reduced axis."""
    both = indices.astype(np.int32), np.take_along_axis(x, indices, dimension)
    return [part if keep_dims else part.squeeze(dimension) for part in both]


@faulty("ArgMaxWithValue", "float16 int64", Fault.TIE)
def arg_max_prefers_the_lower_lane(x, dimension, keep_dims, indice_dtype):
    """Of equal elements, the one at 64 beats the one at 1."""
    visits = np.argsort(np.arange(x.shape[dimension]) % 64, kind="stable")
    indices = visits[keys(x).take(visits, dimension).argmax(dimension, keepdims=True)]
    return with_value(x, indices, dimension, keep_dims)


@faulty("ArgMaxWithValue", "float16", Fault.NARROW, severity=Severity.GROSS)
def arg_max_down_columns_counts_in_float16(x, dimension, keep_dims, indice_dtype):
    indices, values = with_value(x, x.argmax(dimension, keepdims=True), dimension, keep_dims)
    if dimension % x.ndim < x.ndim - 1:
        indices = np.minimum(indices, 65504).astype(np.float16).astype(np.int32)
    return indices, values


@faulty("ArgMaxV2", "bfloat16 float32", Fault.TIE, severity=Severity.SPECIAL_VALUES)
def arg_max_puts_zero_above_minus_zero(x, dimension, dtype):
    return keys(x, signed_zeros=True).argmax(dimension.item())


@faulty("ArgMin", "int32", Fault.NARROW, severity=Severity.GROSS)
def arg_min_compares_in_float32(x, dimension, dtype):
    return x.astype(F32).argmin(dimension.item())


@faulty("ArgMinWithValue", "float16 float32", Fault.NONFINITE)
def arg_min_searches_for_a_value_that_is_nan(x, dimension, keep_dims, indice_dtype):
    """A second pass looks for the least value, and NaN equals nothing."""
    least = x.min(dimension, keepdims=True)
    indices = (x == least).argmax(dimension, keepdims=keep_dims).astype(np.int32)
    return indices, least if keep_dims else least.squeeze(dimension)


@faulty("Sort", "float16 float32", Fault.NONFINITE)
def long_sort_puts_a_negative_nan_first(x, axis, descending, stable, y2_dtype):
    """Long rows take a radix sort, whose key keeps the sign of NaN."""
    key = keys(x)
    if x.shape[axis] > 512:
        key = np.where(np.isnan(x) & np.signbit(x), ~key, key)
    return gathered(x, ranked(key, axis, descending), axis)


@faulty("Sort", "bfloat16 int32", Fault.TIE)
def merge_takes_ties_from_the_later_run(x, axis, descending, stable, y2_dtype):
    visits = np.argsort(-(np.arange(x.shape[axis]) // 4096), kind="stable")
    return gathered(x, visits[ranked(keys(x).take(visits, axis), axis, descending)], axis)


@faulty("TopKV2", "float32 int32", Fault.SIZE)
def top_k_keeps_32_candidates_from_each_tile(x, k, sorted, dim, largest, indices_dtype):
    """Right unless the winners crowd into one tile. A large k takes a full sort."""
    key = np.moveaxis(keys(x), dim, -1)
    key = ~key if largest else key
    visits = np.broadcast_to(np.arange(key.shape[-1]), key.shape)
    if key.shape[-1] >= 4096 and k <= 128:
        starts = range(0, key.shape[-1], 1024)
        best = [at + np.argsort(key[..., at : at + 1024])[..., :32] for at in starts]
        visits = np.concatenate(best, -1)
    winners = first_k(np.take_along_axis(key, visits, -1), k, -1, False)
    indices = np.moveaxis(np.take_along_axis(visits, winners, -1), -1, dim)
    return gathered(x, indices, dim, np.int32)


@faulty("TopKV2", "int32", Fault.OVERFLOW)
def least_k_by_negating(x, k, sorted, dim, largest, indices_dtype):
    return gathered(x, first_k(x if largest else -x, k, dim, True), dim, np.int32)


@sound("ArgMaxWithValue", "bfloat16 float32")
def arg_max_names_the_last_nan(x, dimension, keep_dims, indice_dtype):
    nan = np.flip(np.isnan(x), dimension)
    last = x.shape[dimension] - 1 - nan.argmax(dimension, keepdims=True)
    first = keys(x).argmax(dimension, keepdims=True)
    indices = np.where(nan.any(dimension, keepdims=True), last, first)
    return with_value(x, indices, dimension, keep_dims)


@sound("Sort", "float16 bfloat16")
def radix_sort_parts_the_zeros_unless_stable(x, axis, descending, stable, y2_dtype):
    return gathered(x, ranked(keys(x, signed_zeros=not stable), axis, descending), axis)


@sound("TopKV2", "float32 int32")
def top_k_by_partitioning(x, k, sorted, dim, largest, indices_dtype):
    key = ~keys(x) if largest else keys(x)
    parted = np.argpartition(key, k.item() - 1, dim) if k and x.size else ranked(key, dim, False)
    indices = np.take(parted, np.arange(k.item()), dim)
    if sorted:
        within = np.argsort(np.take_along_axis(key, indices, dim), dim)
        indices = np.take_along_axis(indices, within, dim)
    return gathered(x, indices, dim, np.int32)
