"""Bugs that kernel libraries had in sorting and top-k."""

import numpy as np

from reported.bug import reported
from reported.frameworks.helpers import GITHUB, axis_of, floats, ints, noise
from reported.runtimes.helpers import MLX

ASCENDING = {"axis": -1, "descending": False, "stable": False, "y2_dtype": 9}
CANDIDATES = 4096


@reported(
    "Sort",
    "float32",
    GITHUB + "numpy/numpy/issues/20778",
    lambda: ([floats(0, 1, 0)], ASCENDING | {"descending": True, "stable": True}),
)
def descending_sort_reverses_ties(inputs, attrs, right):
    """A stable descending sort is an ascending one turned round, so equal elements are reversed."""
    (x,) = inputs
    if not attrs["descending"] or not attrs["stable"] or x.size < 2:
        return None
    axis = axis_of(x, attrs["axis"])
    values = np.moveaxis(right[0], axis, 0)
    if not np.any((values[1:] == values[:-1]) | np.isnan(values[1:])):
        return None
    order = np.flip(np.argsort(x, axis, kind="stable"), axis)
    return [np.take_along_axis(x, order, axis), order.astype(right[1].dtype)]


@reported(
    "Sort",
    "float32",
    MLX + "pull/4366",
    lambda: ([noise(2, 2, 2).swapaxes(0, 1)], ASCENDING),
    strided=True,
)
def rows_are_sorted_in_memory_order(inputs, attrs, right):
    """A view without gaps has its rows taken in the order of memory. If its other axes are
    transposed among themselves, each row of the result is sorted but belongs elsewhere."""
    (x,) = inputs
    if x.ndim < 3 or x.flags.c_contiguous:
        return None
    if not x.transpose(np.argsort(x.strides)).flags.f_contiguous:
        return None
    axis = axis_of(x, attrs["axis"])
    others = [other for other in range(x.ndim) if other != axis and x.shape[other] > 1]
    stored = sorted(others, key=lambda other: -x.strides[other])
    if stored == others:
        return None
    shape = np.moveaxis(x, axis, -1).shape
    rows = (np.moveaxis(y, [*stored, axis], [*range(len(stored)), -1]) for y in right)
    return [np.moveaxis(y.reshape(shape), -1, axis).copy() for y in rows]


def coarse_keys(x):
    """The top 8 bits of each value as float16, in a form that orders as the values do."""
    bits = x.astype(np.float16).view(np.uint16)
    return np.where(bits >> 15, ~bits, bits | 0x8000) >> 8


@reported(
    "TopKV2",
    "float32",
    GITHUB + "sgl-project/sglang/issues/36807",
    lambda: (
        [np.linspace(1, 1.2, CANDIDATES + 1, dtype=np.float32), ints(2048, np.int32)],
        {"sorted": False, "dim": -1, "largest": True, "indices_dtype": 3},
    ),
)
def crowded_bucket_overflows_the_candidates(inputs, attrs, right):
    """The kernels for the 512 and the 2,048 greatest bucket a row by coarse keys, and keep only
    4,096 of the bucket that holds the last winner. Which ones is a race; here it is the first."""
    x, k = inputs[0], int(inputs[1].item())
    if k not in (512, 2048) or not attrs["largest"] or not x.size or x.shape[-1] <= CANDIDATES:
        return None
    if axis_of(x, attrs["dim"]) != x.ndim - 1:
        return None
    rows = x.reshape(-1, x.shape[-1])
    values, indices = (y.reshape(-1, k) for y in right)
    contested = coarse_keys(rows) == coarse_keys(values).min(1, keepdims=True)
    crowded = np.flatnonzero(contested.sum(1) > CANDIDATES)
    if not crowded.size:
        return None
    for row in crowded:
        kept = np.delete(np.arange(rows.shape[1]), np.flatnonzero(contested[row])[CANDIDATES:])
        indices[row] = kept[np.argsort(rows[row, kept])[: -k - 1 : -1]]
        values[row] = rows[row, indices[row]]
    return [y.reshape(right[0].shape) for y in (values, indices)]
