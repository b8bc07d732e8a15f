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
    """The words for these scales and offsets."""
    scale_bits = scale.astype(np.float32).view(np.uint32) & np.uint32(_SCALE_BITS)
    offset_bits = (offset.astype(np.int64) & _OFFSET_BITS) << _OFFSET_AT
    return np.asarray(scale_bits | offset_bits | _SIGNED)


def scale_in(words: Array) -> Array:
    """The scale in each word. Given the bits of a float32, it keeps the top 19 of them."""
    return np.asarray(words.astype(np.uint32) & np.uint32(_SCALE_BITS)).view(np.float32)


def offset_in(words: Array) -> Array:
    """The offset in each word, as an int8. Past that range, saturating first would differ."""
    return np.asarray(words >> _OFFSET_AT).astype(np.int8)


def well_formed(words: Array, with_offset: bool) -> Array:
    """Each word that packs no normal scale is replaced by one that does, from 2^-14 to 4."""
    scale, offset = scale_in(words), offset_in(words)
    is_normal = np.isfinite(scale) & (np.abs(scale) >= np.finfo(np.float32).tiny)
    is_kept = is_normal & (packed(scale, offset) == words.astype(np.int64))
    other_scale, other_offset = _from_hash(words)
    scale = np.where(is_kept, scale, other_scale)
    offset = np.where(is_kept, offset, other_offset)
    return packed(scale, offset if with_offset else np.zeros_like(offset))


def _from_hash(words: Array) -> tuple[Array, Array]:
    """A scale and an offset that look random, but depend on the word alone, so a case replays."""
    hashed = (words.astype(np.uint64) * _MIXER >> np.uint64(32)).astype(np.int64)

    def field(start: int, width: int) -> Array:
        return np.asarray((hashed >> start) % 2**width)

    mantissa = 1 + field(start=22, width=10) / 2**10
    exponent = field(start=18, width=4) - 14
    sign = np.where(field(start=17, width=1), -1, 1)
    return sign * np.ldexp(mantissa, exponent), field(start=8, width=8).astype(np.int8)


def from_int32(sums: Array, precision: Precision) -> Real:
    """Whole sums, which may round on their way into float32. Open: they do not fit in int32."""
    exact = Real(sums, precision)
    return constant(sums, exact).open_where((sums < -(2**31)) | (sums >= 2**31))


def to_int8(y: Real, offset: Any = 0) -> Any:
    """Rounded to nearest even, before or after the offset is added, and saturated."""
    rounded_first = y.apply(np.rint) + offset
    added_first = (y + offset).apply(np.rint)
    return either(clip(rounded_first, -128, 127), clip(added_first, -128, 127))
