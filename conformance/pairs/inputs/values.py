"""Making generated values valid for a tensor's signature: its range, mask or structure.

Values that are valid already stay as they are, so a stored or shrunk case does not change.
"""

from math import ceil, floor
from typing import Any

import numpy as np

from opcert.conformance.pairs.inputs.signature import Signature, Structure, TensorInput
from opcert.reference.domain.axes import NamedSizes
from opcert.specs.dtypes import Array, DType, bits, is_float, limits, rounded

#: Positive values, as logarithms and roots need. Their count is a prime, so rows seldom repeat.
_ORDINARY = np.random.default_rng(0).uniform(0.25, 0.875, 1021)
#: Magnitudes are clipped to this range before they are scaled to probabilities, so that the small
#: ones do not vanish.
_LEAST_WEIGHT, _LARGEST_WEIGHT = 2.0**-14, 2.0**8


def valid_inputs(signature: Signature, /, *inputs: Array, **scalars: Any) -> dict[int, Array]:
    """New values, by position, for the inputs of a case that the signature restricts."""
    sizes = signature.sizes_in([x.shape for x in inputs])
    replaced = {}
    for i, tensor in enumerate(signature.tensors):
        valid = valid_values(tensor, inputs[i], sizes)
        if valid is not inputs[i]:
            replaced[i] = valid
    return replaced


def valid_values(tensor: TensorInput, x: Array, sizes: NamedSizes) -> Array:
    """`x`, with other values in place of those that the tensor may not have."""
    if tensor.index and tensor.ignore_index is not None:
        size = tensor.index.size(sizes)
        wrapped = x.astype(np.int64) % (size + size // 4 + 1)  # so about a fifth are ignored
        is_ignored = (x == tensor.ignore_index) | (wrapped >= size)
        return np.where(is_ignored, tensor.ignore_index, wrapped)
    if tensor.mask and x.dtype != bool:
        return _additive_mask(x) if is_float(x.dtype) else x & 1
    if tensor.structure:
        return _structured(tensor, x)
    return _within(x, *tensor.range) if tensor.range else x


def other_values(tensor: TensorInput, x: Array, sizes: NamedSizes) -> Array:
    """Valid, ordinary values for a second call of a kernel. Nearly all differ from those of x."""
    if tensor.index:
        return ((x.astype(np.int64) + 1) % max(tensor.index.size(sizes), 1)).astype(x.dtype)
    if x.dtype == bool:
        other = np.asarray(~x)
    elif is_float(x.dtype):
        other = np.resize(_ORDINARY.astype(x.dtype), x.shape)
    else:  # reuse the same integers, since a new one may be invalid, as a divisor of 0 is
        other = np.roll(x, 1)
    return np.asarray(valid_values(tensor, other, sizes)).astype(x.dtype, copy=False)


def holds_some(dtype: DType, low: float, high: float) -> bool:
    """Whether a range has a finite value of the dtype in it."""
    if is_float(dtype):
        return low <= _first_value(low, dtype, direction=1) <= high
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(np.ceil(max(low, least)) <= min(high, most))


def _additive_mask(x: Array) -> Array:
    """x turned into a mask of 0, which shows an element, and -∞. About a third are hidden."""
    # 0 and -∞ stay as they are. Any other value is hidden if its bits are a multiple of 3.
    shown = (x == 0) | ((bits(x) % 3 > 0) & (x != -np.inf))
    return np.where(shown, 0, -np.inf)


def _within(x: Array, low: float, high: float) -> Array:
    """x with each value that is outside the range moved into it."""
    if x.dtype == bool:
        return np.clip(x, low > 0, high >= 1)
    if is_float(x.dtype):
        return _floats_within(x, low, high)
    info = np.iinfo(x.dtype)
    low, high = ceil(max(low, info.min)), floor(min(high, info.max))
    if high - low >= info.max:  # the count of its values could overflow
        return np.clip(x, low, high)
    return np.where((x >= low) & (x <= high), x, low + x.astype(np.int64) % (high - low + 1))


def _floats_within(x: Array, low: float, high: float) -> Array:
    """x with each value outside the range reflected into it, as by a mirror at each end.

    In the range 0..1, -0.25 becomes 0.25, and 1.25 becomes 0.75. So a tiny value stays tiny, which
    clipping would not achieve. NaN and the infinities go to an end of the range.
    """
    low = _first_value(low, x.dtype, direction=1)
    high = _first_value(high, x.dtype, direction=-1)
    wide = x.astype(float)
    width = high - low
    if width > limits(x.dtype).max:  # one reflection is enough
        moved = np.where(wide < low, 2 * low - wide, 2 * high - wide)
    else:
        distance = np.abs(wide - low)
        # The remainder would round a small distance away, so only far values are folded.
        folded = np.abs(np.remainder(wide - low + width, 2 * width) - width)
        moved = low + np.where(distance <= width, distance, folded)
    moved = np.where(np.isfinite(moved), moved, np.where(wide > 0, high, low)).clip(low, high)
    return np.where((wide >= low) & (wide <= high), x, rounded(moved, x.dtype))


def _first_value(end: float, dtype: DType, direction: int) -> float:
    """The first finite value of the dtype from the end of a range, going up (1) or down (-1)."""
    largest = limits(dtype).max
    near = rounded(np.array(np.clip(end, -largest, largest)), dtype)
    if (float(near) - end) * direction < 0:
        near = np.nextafter(near, np.array(direction * largest, dtype))
    return float(near)


def _structured(tensor: TensorInput, x: Array) -> Array:
    """x made triangular, symmetric or whatever else the tensor's `structure` says."""
    match tensor.structure:
        case Structure.UPPER_TRIANGULAR:
            return np.triu(x)
        case Structure.LOWER_TRIANGULAR:
            return np.tril(x)
        case Structure.SYMMETRIC if x.shape[-1] != x.shape[-2]:  # only some rows of it
            return x
        case Structure.SYMMETRIC:
            return np.where(np.tri(x.shape[-1], dtype=bool), x, x.swapaxes(-1, -2))
        case Structure.TWO_VALUES:
            assert tensor.range
            low, high = tensor.range
            return np.where((x == high) | ((x > 0) & (x != low)), high, low)
    return _probabilities(x)


def _probabilities(x: Array) -> Array:
    """Each row that does not hold probabilities is replaced by its magnitudes over their sum."""
    wide = x.astype(float)
    tolerance = 2.0 ** (2 - limits(x.dtype).digits)  # 2 ULP of 1, for the rounding of the terms
    sums_to_one = np.abs(wide.sum(-1, keepdims=True) - 1) < tolerance
    is_valid = sums_to_one & np.all(x >= 0, -1, keepdims=True)
    weights = np.nan_to_num(np.abs(wide), nan=1, posinf=1).clip(_LEAST_WEIGHT, _LARGEST_WEIGHT)
    return np.where(is_valid, x, rounded(weights / weights.sum(-1, keepdims=True), x.dtype))
