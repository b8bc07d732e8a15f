"""Keeping a tensor's values to what its signature says. Values that keep to it stay as they are."""

from math import ceil, floor

import numpy as np

from opcert.conformance.pairs.inputs.signature import Sizes, Structure, Tensor
from opcert.specs.dtypes import Array, DType, bits, is_float, limits, rounded

#: They are positive, as logarithms and roots need, and too many to repeat from row to row.
_ORDINARY = np.random.default_rng(0).uniform(0.25, 0.875, 1021)


def valid_values(tensor: Tensor, x: Array, sizes: Sizes) -> Array:
    if tensor.index and tensor.also is not None:
        size = tensor.index.size(sizes)
        wrapped = x.astype(np.int64) % (size + size // 4 + 1)
        return np.where((x == tensor.also) | (wrapped >= size), tensor.also, wrapped)
    if tensor.mask and x.dtype != bool:
        return _additive_mask(x) if is_float(x.dtype) else x & 1
    if tensor.structure:
        return _structured(tensor, x)
    return _within(x, *tensor.range) if tensor.range else x


def other_values(tensor: Tensor, x: Array, sizes: Sizes) -> Array:
    """Ordinary values that keep to the signature. Nearly all differ from those of `x`."""
    if tensor.index:
        return ((x.astype(np.int64) + 1) % max(tensor.index.size(sizes), 1)).astype(x.dtype)
    if x.dtype == bool:
        other = np.asarray(~x)
    elif is_float(x.dtype):
        other = np.resize(_ORDINARY.astype(x.dtype), x.shape)
    else:  # a new integer may be one that no kernel survives, as a divisor of 0 is
        other = np.roll(x, 1)
    return np.asarray(valid_values(tensor, other, sizes)).astype(x.dtype, copy=False)


def holds_some(dtype: DType, low: float, high: float) -> bool:
    """Whether a range has a finite value of the dtype in it."""
    if is_float(dtype):
        return low <= _inward(low, dtype, 1) <= high
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(np.ceil(max(low, least)) <= min(high, most))


def _additive_mask(x: Array) -> Array:
    """0 shows an element, and -∞ hides it. About a third are hidden."""
    shown = (x == 0) | ((bits(x) % 3 > 0) & (x != -np.inf))
    return np.where(shown, 0, -np.inf)


def _within(x: Array, low: float, high: float) -> Array:
    if x.dtype == bool:
        return np.clip(x, low > 0, high >= 1)
    if not is_float(x.dtype):
        info = np.iinfo(x.dtype)
        low, high = ceil(max(low, info.min)), floor(min(high, info.max))
        if high - low >= info.max:
            return np.clip(x, low, high)
        return np.where((x >= low) & (x <= high), x, low + x.astype(np.int64) % (high - low + 1))
    low, high = _inward(low, x.dtype, 1), _inward(high, x.dtype, -1)
    wide = x.astype(float)
    # Reflected at the ends, so that small values stay near 0, and -x becomes x.
    width = high - low
    moved = np.abs(np.remainder(wide - low + width, 2 * width) - width) + low
    moved = np.where(np.abs(wide - low) <= width, np.abs(wide - low) + low, moved)
    if width > limits(x.dtype).max:
        moved = np.where(wide < low, 2 * low - wide, 2 * high - wide)
    moved = np.where(np.isfinite(moved), moved, np.where(wide > 0, high, low)).clip(low, high)
    return np.where((wide >= low) & (wide <= high), x, rounded(moved, x.dtype))


def _inward(end: float, dtype: DType, way: int) -> float:
    """The last finite value of the dtype that is inside a range."""
    largest = limits(dtype).max
    near = rounded(np.array(np.clip(end, -largest, largest)), dtype)
    if (float(near) - end) * way < 0:
        near = np.nextafter(near, np.array(way * largest, dtype))
    return float(near)


def _structured(tensor: Tensor, x: Array) -> Array:
    match tensor.structure:
        case Structure.UPPER_TRIANGULAR:
            return np.triu(x)
        case Structure.LOWER_TRIANGULAR:
            return np.tril(x)
        case Structure.SYMMETRIC if x.shape[-1] != x.shape[-2]:  # it is a sample of the rows
            return x
        case Structure.SYMMETRIC:
            return np.where(np.tri(x.shape[-1], dtype=bool), x, x.swapaxes(-1, -2))
        case Structure.TWO_VALUES:
            assert tensor.range
            low, high = tensor.range
            return np.where((x == high) | ((x > 0) & (x != low)), high, low)
    weights = np.nan_to_num(np.abs(x.astype(float)), nan=1, posinf=1).clip(min=2.0**-14, max=2.0**8)
    sums = x.astype(float).sum(-1, keepdims=True)
    valid = (np.abs(sums - 1) < 2.0 ** (2 - limits(x.dtype).digits)) & np.all(
        x >= 0, -1, keepdims=True
    )
    return np.where(valid, x, rounded(weights / weights.sum(-1, keepdims=True), x.dtype))
