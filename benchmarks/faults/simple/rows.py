"""Sums, products, extremes and scans of rows that are cut into tiles, lanes and passes."""

import numpy as np

from faults.hardware import F32, fma, restrided
from faults.kernel import Fault, faulty, sound
from faults.simple.reductions import by_rows, in_single, in_turn, scan, tiles
from faults.simple.several_inputs import two_sum
from opcert.reports.records import Severity


def reduced_axes(x, axes):
    return sorted(axis % x.ndim for axis in axes.ravel().tolist())


def halves(rows, padding=0):
    pairs = tiles(rows, 2, padding)
    return pairs[..., 0], pairs[..., 1]


def compensated(rows):
    """A pairwise sum, and the total of what its additions lost."""
    lost = np.zeros(len(rows), F32)
    while rows.shape[1] > 1:
        rows, errors = two_sum(*halves(rows))
        lost += errors.sum(-1)
    return rows.sum(-1), lost


def untiled(tiled, rows):
    return tiled.reshape(len(rows), -1)[:, : rows.shape[1]]


@faulty("ReduceMin", "int32 int64", Fault.OVERFLOW)
def min_as_negated_max(x, axes, **attrs):
    return by_rows(lambda rows: -(-rows).max(-1), x, axes, **attrs)


@faulty("ReduceMin", "float16 float32", Fault.NONFINITE)
def min_pads_with_the_largest_finite_number(x, axes, **attrs):
    def least(rows):
        if rows.shape[1] <= 16:
            return rows.min(-1)
        return tiles(rows, 16, np.finfo(x.dtype).max).min((1, 2))

    return by_rows(least, x, axes, **attrs)


@faulty("ReduceMin", "bfloat16 float32", Fault.NONFINITE)
def min_down_columns_keeps_only_a_leading_nan(x, axes, **attrs):
    def least(rows):
        return np.where(np.isnan(rows[:, 0]), rows[:, 0], np.fmin.reduce(rows, -1))

    columns = axes.size and x.ndim - 1 not in reduced_axes(x, axes)
    return in_single(least if columns else lambda rows: rows.min(-1), x, axes, **attrs)


@faulty("ReduceMax", "int64", Fault.NARROW, severity=Severity.GROSS)
def max_compares_in_double(x, axes, **attrs):
    return by_rows(
        lambda rows: rows[np.arange(len(rows)), rows.astype(float).argmax(-1)], x, axes, **attrs
    )


@faulty("ReduceSum", "float16 bfloat16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def sum_is_stored_between_axes_that_do_not_touch(x, axes, **attrs):
    taken = reduced_axes(x, axes)
    if len(taken) > 1 and taken[-1] - taken[-2] > 1:
        x = x.astype(F32).sum(taken[-1], keepdims=True).astype(x.dtype)
    return in_single(lambda rows: rows.sum(-1), x, axes, **attrs)


@faulty("ReduceSum", "int32", Fault.OVERFLOW)
def sum_saturates_between_cores(x, axes, **attrs):
    def total(rows):
        if rows.shape[1] <= 4096:
            return rows.sum(-1)
        return tiles(rows, 4096).sum(-1, np.int32).sum(-1).clip(-(2**31), 2**31 - 1)

    return by_rows(total, x, axes, **attrs).astype(x.dtype)


@faulty("ReduceSum", "float16 float32", Fault.NONFINITE)
def long_sum_compensates_an_infinity(x, axes, **attrs):
    def total(rows):
        return np.add(*compensated(rows)) if rows.shape[1] > 256 else rows.sum(-1)

    return in_single(total, x, axes, **attrs)


@faulty("ReduceMean", "float16 float32", Fault.TAIL)
def mean_weighs_a_short_tile_like_the_rest(x, axes, **attrs):
    def mean(rows):
        n = rows.shape[1]
        if n <= 8192:
            return rows.sum(-1) / F32(n)
        lengths = np.minimum(n - np.arange(0, n, 8192), 8192).astype(F32)
        return (tiles(rows, 8192).sum(-1) / lengths).mean(-1)

    return in_single(mean, x, axes, **attrs)


@faulty("ReduceProd", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def product_stores_each_tiles_share(x, axes, **attrs):
    def product(rows):
        return tiles(rows, 128, 1).prod(-1).astype(x.dtype).astype(F32).prod(-1)

    return in_single(product, x, axes, **attrs)


@faulty("ReduceAll", "bool", Fault.TAIL)
def all_folds_a_long_row_without_its_middle(x, axes, keep_dims):
    def every(rows):
        n = rows.shape[1]
        return (np.delete(rows, n // 2, -1) if n > 512 and n % 2 else rows).all(-1)

    return by_rows(every, x, axes, keep_dims)


@faulty("ReduceAny", "bool", Fault.NARROW, severity=Severity.GROSS)
def any_adds_bytes_down_columns(x, axes, keep_dims):
    """A multiple of 256 true elements adds up to none."""
    columns = axes.size and x.ndim - 1 not in reduced_axes(x, axes)
    return by_rows(lambda rows: rows.sum(-1, np.uint8 if columns else int) > 0, x, axes, keep_dims)


@faulty("Cumsum", "float16 float32", Fault.NONFINITE)
def scan_by_a_triangular_matrix(x, axis, **attrs):
    """A later infinity in the same tile is multiplied by 0."""

    def running(rows):
        if rows.shape[1] < 64:
            return rows.cumsum(-1)
        sums = tiles(rows, 16).reshape(-1, 16) @ np.triu(np.ones((16, 16), F32))
        sums = sums.reshape(len(rows), -1, 16)
        sums[:, 1:] += sums[:, :-1, -1:].cumsum(1)
        return untiled(sums, rows)

    return scan(running, x, axis, **attrs)


@faulty("Cumsum", "int32", Fault.ATTRIBUTE)
def exclusive_scan_carries_its_last_output(x, axis, exclusive, reverse):
    """So the last term of each tile is missing from the tiles after it."""
    step = -1 if reverse else 1
    terms = np.moveaxis(x, axis.item(), -1)[..., ::step].copy()
    if exclusive:
        terms[..., 2047::2048] = 0
    sums = terms.cumsum(-1, x.dtype) - terms * exclusive
    return np.moveaxis(sums[..., ::step], -1, axis.item()).copy()


@faulty("Dot", "float16 float32", Fault.LAYOUT, strided=True)
def dot_steps_both_vectors_by_the_lesser_stride(x, y):
    step = min(x.strides[0], y.strides[0]) // x.itemsize
    a, b = (restrided(v, [step]).astype(F32) for v in (x, y))
    return np.asarray((a * b).sum(), x.dtype)


@sound("ReduceSum", "bfloat16 float32")
def sum_pairwise_and_compensated(x, axes, **attrs):
    def total(rows):
        sums, lost = compensated(rows)
        return np.where(np.isfinite(lost), sums + lost, sums)

    return in_single(total, x, axes, **attrs)


@sound("ReduceMean", "float16 float32")
def mean_adds_the_scaled_shares_of_four_cores(x, axes, **attrs):
    def mean(rows):
        a, b, c, d = (in_turn(part) / F32(rows.shape[1]) for part in np.array_split(rows, 4, -1))
        return (a + b) + (c + d)

    return in_single(mean, x, axes, **attrs)


@sound("ReduceProd", "bfloat16 float32")
def product_keeps_its_exponent_apart(x, axes, **attrs):
    """No partial product overflows or underflows."""

    def product(rows):
        rows, exponents = np.frexp(rows)
        total = exponents.sum(-1)
        while rows.shape[1] > 1:
            rows, exponents = np.frexp(np.multiply(*halves(rows, 1)))
            total += exponents.sum(-1)
        return np.ldexp(rows.prod(-1), total.clip(-999, 999).astype(np.int32))

    return in_single(product, x, axes, **attrs)


@sound("ReduceMin", "int32 int64")
def min_as_inverted_max(x, axes, **attrs):
    return by_rows(lambda rows: ~(~rows).max(-1), x, axes, **attrs)


@sound("Cumsum", "float16 float32")
def scan_of_tiles_and_then_of_their_totals(x, axis, **attrs):
    def running(rows):
        sums = tiles(rows, min(rows.shape[1], 32)).cumsum(-1)
        sums[:, 1:] += sums[:, :-1, -1:].cumsum(1)
        return untiled(sums, rows)

    return scan(running, x, axis, **attrs)


@sound("Dot", "bfloat16 float32")
def dot_fuses_pairs_of_products(x, y):
    (x0, x1), (y0, y1) = (halves(v.astype(F32)[None]) for v in (x, y))
    return np.asarray(tiles(fma(x0, y0, x1 * y1), 32).sum(1).sum(), x.dtype)
