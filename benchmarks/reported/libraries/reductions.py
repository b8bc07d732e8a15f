"""Bugs that kernel libraries had in reductions and scans."""

from math import prod

import numpy as np

from reported.bug import reported
from reported.frameworks.helpers import GITHUB, axis_of, floats, ints, reduced_axes, spoil
from reported.runtimes.helpers import MLX, element_strides


@reported(
    "ArgMaxV2",
    "float32",
    GITHUB + "cupy/cupy/issues/7424",
    lambda: ([floats(-np.inf), ints(0)], {"dtype": 9}),
)
def argmax_of_minus_infinities_is_one(inputs, attrs, right):
    """Over a whole tensor, minus infinity never beats the starting value, whose index is 1. The
    report has one element, and longer tensors of nothing else are inferred."""
    x = inputs[0]
    if right[0].size != 1 or x.flat[right[0].item()] != -np.inf:
        return None
    return spoil(right[0], True, 1)


@reported(
    "ReduceSum",
    "int32",
    MLX + "issues/4528",
    lambda: (
        [np.ones((2, 1024, 2), np.int32)[::-1], ints([1])],
        {"keep_dims": False, "noop_with_empty_axes": False},
    ),
    strided=True,
    negative_strides=True,
)
def long_columns_at_negative_offsets_are_lost(inputs, attrs, right):
    """The kernel for 1,024 or more terms in fewer than 32 adjacent columns fails where an outer
    axis runs backwards. Those limits are inferred from when that kernel is chosen. An output that
    starts before the view's first element gets 0, which stands for unrelated memory."""
    x = inputs[0]
    if not x.size or min(x.strides, default=0) >= 0:
        return None
    reduced = [axis for axis in reduced_axes(inputs, attrs) if x.shape[axis] > 1]
    if prod(x.shape[axis] for axis in reduced) < 1024:
        return None
    last, strides = reduced[-1], element_strides(x)
    columns = x[(0,) * (last + 1) + (...,)]
    if not 1 < columns.size < 32 or not columns.flags.c_contiguous or strides[last] != columns.size:
        return None
    kept = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    places = zip(np.indices(kept, sparse=True)[:last], strides, strict=False)
    starts = np.broadcast_to(sum(place * stride for place, stride in places), kept)
    return spoil(right[0], starts.reshape(right[0].shape) < 0, 0)


@reported(
    "Cumsum",
    "int32",
    GITHUB + "JuliaGPU/AcceleratedKernels.jl/issues/127",
    lambda: ([np.arange(513, dtype=np.int32), ints(0)], {"exclusive": True, "reverse": False}),
)
def exclusive_scan_turns_inclusive_after_one_block(inputs, attrs, right):
    """In an exclusive scan of a vector, the total of the first block of 512 lacks its last term,
    and later blocks count each element's own term."""
    x = inputs[0]
    if not attrs["exclusive"] or attrs["reverse"] or x.size <= 512:
        return None
    if x.shape[axis_of(x, inputs[1])] != x.size:
        return None
    terms, sums = x.ravel(), right[0].ravel()
    sums[512:] += terms[512:] - terms[511]
    return [sums.reshape(x.shape)]
