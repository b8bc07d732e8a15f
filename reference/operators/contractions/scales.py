"""Scaling a quantised sum, and the 64-bit words in which CANN packs a scale and an offset.

Bits 13 to 31 of a word are the top 19 bits of a float32. Bits 37 to 45 are a signed offset, and
bit 46 says that the output is signed.
"""

from typing import Any

import numpy as np

from opcert.reference import Real, clip, either
from opcert.reference.arithmetic.budgets import constant
from opcert.reference.arithmetic.precision import Precision
from opcert.specs.dtypes import Array

_SCALE_BITS = 0xFFFFE000
_OFFSET_AT, _OFFSET_BITS = 37, 0x1FF
_SIGNED = 1 << 46
#: 2^64 over the golden ratio. Multiplying by it spreads any word over the high bits.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def packed(scale: Array, offset: Array) -> Array:
    low = scale.astype(np.float32).view(np.uint32) & np.uint32(_SCALE_BITS)
    return np.asarray(low | (offset.astype(np.int64) & _OFFSET_BITS) << _OFFSET_AT | _SIGNED)


def scale_in(words: Array) -> Array:
    """The scale in each word. Given the bits of a float32, it keeps the top 19 of them."""
    return np.asarray(words.astype(np.uint32) & np.uint32(_SCALE_BITS)).view(np.float32)


def offset_in(words: Array) -> Array:
    """The offset in each word, as an int8. Past that range, saturating first would differ."""
    return np.asarray(words >> _OFFSET_AT).astype(np.int8)


def well_formed(words: Array, with_offset: bool) -> Array:
    """Each word that packs no normal scale is replaced by one that does, from 2^-14 to 4."""
    scale, offset = scale_in(words), offset_in(words)
    normal = np.isfinite(scale) & (np.abs(scale) >= np.finfo(np.float32).tiny)
    sound = normal & (packed(scale, offset) == words.astype(np.int64))
    # The replacement comes from a 32-bit hash of the word. From the top, it has 10 bits for the
    # mantissa, 4 for the exponent and 1 for the sign. Bits 8 to 15 are the offset.
    noise = (words.astype(np.uint64) * _MIXER >> np.uint64(32)).astype(np.int64)
    mantissa, exponent = 1 + (noise >> 22) / 1024, (noise >> 18 & 15) - 14
    other = np.ldexp(mantissa, exponent) * np.where(noise >> 17 & 1, -1, 1)
    offset = np.where(sound, offset, (noise >> 8).astype(np.int8))
    return packed(np.where(sound, scale, other), offset if with_offset else np.zeros_like(offset))


def from_int32(sums: Array, precision: Precision) -> Real:
    """Whole sums, which may round on their way into float32. Open: they do not fit in int32."""
    exact = Real(sums, precision)
    return constant(sums, exact).open_where((sums < -(2**31)) | (sums >= 2**31))


def to_int8(y: Real, offset: Any = 0) -> Any:
    """Rounded to nearest even, before or after the offset is added, and saturated."""
    rounded_first, added_first = y.apply(np.rint) + offset, (y + offset).apply(np.rint)
    return either(clip(rounded_first, -128, 127), clip(added_first, -128, 127))
