"""Bugs that kernel libraries had in scatters."""

import numpy as np

from reported.bug import Crash, reported
from reported.frameworks.helpers import GITHUB, axis_of, ints, memory_at, spoil
from reported.models.helpers import normal, ones
from reported.runtimes.helpers import ceil_div, element_strides


@reported(
    "InplaceIndexAdd",
    "float32",
    GITHUB + "torch/cutorch/issues/320",
    lambda: ([ones(1, 257), ints([0, 0]), ones(2, 257), None], {"axis": 0}),
)
def more_indices_than_slices_shrink_the_grid(inputs, attrs, right):
    """A thread serves one place in every slice, but the threads are counted as var's size over the
    number of indices, rounded up to 256. With more indices than slices, the later places get
    nothing. The trigger is inferred from one case and the launch that the fix replaced."""
    var, indices = inputs[:2]
    if not var.ndim or not var.size or not indices.size:
        return None
    axis = axis_of(var, attrs["axis"])
    threads = ceil_div(var.size, indices.size * 256) * 256
    places = var.size // var.shape[axis]
    if threads >= places:
        return None
    shape = (*var.shape[:axis], 1, *var.shape[axis + 1 :])
    return spoil(right[0], np.arange(places).reshape(shape) >= threads, var)


@reported(
    "ScatterNdUpdate",
    "float32",
    GITHUB + "ROCm/AMDMIGraphX/pull/4919",
    lambda: (
        [normal(2, 2), ints([[0, 0], [1, 0]], np.int32).T, normal(2, seed=1)],
        {"use_locking": False},
    ),
    strided=True,
)
def coordinates_are_read_as_adjacent(inputs, attrs, right):
    """An index's first coordinate is found by the strides, but the others are taken to follow it in
    memory. One that this puts out of range is a memory fault."""
    var, indices, updates = inputs
    if not updates.size or not indices.ndim or indices.shape[-1] < 2:
        return None
    *steps, last = element_strides(indices)
    if last == 1:
        return None
    places = zip(np.indices(indices.shape, sparse=True), [*steps, 1], strict=True)
    misread = memory_at(indices, sum(place * step for place, step in places))
    if np.any((misread < 0) | (misread >= var.shape[: indices.shape[-1]])):
        raise Crash("a memory fault")
    y = var.copy()
    y[tuple(np.moveaxis(misread, -1, 0))] = updates
    return [y]
