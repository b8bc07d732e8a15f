"""Where the windows of a convolution or a pooling lie, and the sums that are taken over them.

A *tap* is one element of a window. For example, an axis of size 5 with 3 taps and stride 2 has two
windows, which cover the positions (0, 1, 2) and (2, 3, 4).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.sums import summed
from opcert.specs.dtypes import Array

#: A window with no more taps than this is reduced one tap at a time, which NumPy does faster.
_FEW_TAPS = 16


@dataclass(frozen=True)
class Windows:
    """The windows along one axis of an image."""

    #: The length of the axis, without its padding.
    size: int
    #: How many elements a window takes.
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    #: The amounts of padding.
    before: int = 0
    after: int = 0
    #: A last window may reach past the padding, if it starts before the image ends.
    ceil_mode: bool = False

    @property
    def reach(self) -> int:
        """The length that one window spans."""
        return self.dilation * (self.taps - 1) + 1

    @property
    def padded_size(self) -> int:
        return self.before + self.size + self.after

    @property
    def nominal_count(self) -> int:
        """How many windows there are, if a last one that starts past the image is counted."""
        overhang = self.stride - 1 if self.ceil_mode else 0
        return (self.padded_size + overhang - self.reach) // self.stride + 1

    @property
    def count(self) -> int:
        """How many windows there are. In `ceil_mode`, one that starts past the image is dropped."""
        if not self.ceil_mode:
            return self.nominal_count
        return min(self.nominal_count, (self.before + self.size - 1) // self.stride + 1)

    @property
    def end(self) -> int:
        """Where the last window ends, counted from the start of the padding."""
        return (self.count - 1) * self.stride + self.reach

    def padded_as(self, mode: str) -> "Windows":
        """With the padding of one of ONNX's modes: VALID, SAME, SAME_UPPER or SAME_LOWER.

        The SAME modes give ⌈size/stride⌉ windows. If the total padding is odd, SAME_LOWER puts the
        extra element before the image, and the other two put it after.
        """
        if mode == "VALID":
            return replace(self, before=0, after=0)
        total = max(self.reach - (self.size % self.stride or self.stride), 0)
        before = (total + 1) // 2 if mode == "SAME_LOWER" else total // 2
        return replace(self, before=before, after=total - before)

    def elements(self, with_padding: bool) -> Array:
        """How many elements each undilated window covers, with or without those of the padding.

        In `ceil_mode` a window may reach past the padding, and that part never counts.
        """
        starts = np.arange(self.count) * self.stride - self.before
        first, last = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        return np.asarray(np.minimum(starts + self.taps, last) - starts.clip(first))


#: The windows along each spatial axis of an array, by the axis's position, which is not negative.
Grid = Mapping[int, Windows]


def unfolded(x: Array, grid: Grid, padding: Any) -> Array:
    """The windows of x, after padding it with the value `padding`.

    Each axis of the grid then runs over the windows, and has a new last axis for its taps. With 3
    taps and stride 2 on axis 1, an x of shape (8, 5) gives (8, 2, 3).
    """
    shape = list(x.shape)
    image = [slice(None)] * x.ndim
    starts = [slice(None)] * x.ndim
    for axis, along in grid.items():
        shape[axis] = max(along.end, along.before + along.size)
        image[axis] = slice(along.before, along.before + along.size)
        starts[axis] = slice(0, along.count * along.stride, along.stride)
    padded = np.full_like(x, padding, np.result_type(x, padding), shape=shape)
    padded[tuple(image)] = x
    view = sliding_window_view(padded, [along.reach for along in grid.values()], tuple(grid))
    taps = [slice(None, None, along.dilation) for along in grid.values()]
    return view[*starts, *taps]


def positions(axes: Sequence[Windows]) -> Array:
    """The flat positions in the image of each window's elements, with -1 for padding.

    The result has an axis for the windows along each of `axes`, and one last axis for all taps.
    """
    sizes = [along.size for along in axes]
    image = np.arange(prod(sizes)).reshape(sizes)
    windows = unfolded(image, dict(enumerate(axes)), -1)
    return windows.reshape(*(along.count for along in axes), -1)


def pooled(grid: Grid, ufunc: np.ufunc, terms: Array, start: Any) -> Array:
    """Reduces each window with a ufunc, one axis at a time. The padding has the value `start`."""
    for axis, along in grid.items():
        windows = unfolded(terms, {axis: along}, start)
        if along.taps > _FEW_TAPS:
            terms = ufunc.reduce(windows, -1, windows.dtype)
        else:
            terms = reduce(ufunc, np.moveaxis(windows, -1, 0))
    return terms


def divisors(grid: Grid, rank: int, with_padding: bool) -> Array:
    """How many elements each window covers, shaped to broadcast against results of this rank."""
    counts = np.ones((), int)
    for axis, along in grid.items():
        counts = counts * along.elements(with_padding).reshape(-1, *[1] * (rank - 1 - axis))
    return counts


def average_pool(x: Real, grid: Grid, divisor: int | Array) -> Real:
    """The sum of each window of an exact x, divided by `divisor`, with the bounds of a mean."""
    return summed([x.value], x.precision, partial(pooled, grid), divisor=divisor)


def correlate(
    axes: Sequence[Windows], groups: int, x: Array, filter: Array, padding: float = 0
) -> Array:
    """A convolution of plain arrays, in float64. `padding` is the value of the padding.

    x is (batch, channels, ...), `filter` is (output channels, channels of a group, ...), and the
    result is (batch, output channels, ...).
    """
    rank = len(axes)
    windows = unfolded(x.astype(float, copy=False), dict(enumerate(axes, 2)), padding)
    # This is im2col: each window becomes a column, and each group is then one matrix product.
    taps_first = np.moveaxis(windows, range(-rank, 0), range(2, 2 + rank))
    columns = taps_first.reshape(len(x), groups, filter[0].size, -1)
    y = filter.reshape(groups, -1, filter[0].size) @ columns
    return np.asarray(y.reshape(len(x), len(filter), *(along.count for along in axes)))
