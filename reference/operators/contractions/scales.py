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

#: The mask of bits 13 to 31: a float32's sign, its exponent, and 10 bits of its mantissa.
_SCALE_BITS = 0xFFFFE000
_OFFSET_AT, _OFFSET_BITS = 37, 0x1FF
_SIGNED = 1 << 46
#: 2^64 divided by the golden ratio, a usual multiplier for hashing: the high bits of the product
#: depend on all the bits of the word.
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
    """The low 8 of the 9 bits of each word's offset, as an int8.

    Larger offsets are not tested. With them, the result would depend on whether a kernel saturates
    before or after it adds the offset.
    """
    return np.asarray(words >> _OFFSET_AT).astype(np.int8)


def well_formed(words: Array, with_offset: bool) -> Array:
    """The words, made valid. Without `with_offset`, every offset becomes 0.

    A word is kept if its scale is a normal float and `packed` could have made it. Any other word
    gets a scale of magnitude 2^-14 to 4, and an offset, from its hash.
    """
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
        """`width` bits of the 32-bit hash, from bit `start` up."""
        return np.asarray((hashed >> start) % 2**width)

    mantissa = 1 + field(start=22, width=10) / 2**10
    exponent = field(start=18, width=4) - 14
    sign = np.where(field(start=17, width=1), -1, 1)
    return sign * np.ldexp(mantissa, exponent), field(start=8, width=8).astype(np.int8)


def from_int32(sums: Array, precision: Precision) -> Real:
    """Integer sums as a `Real`, which a kernel may round to float32. Open: int32 overflows."""
    exact = Real(sums, precision)
    return constant(sums, exact).open_where((sums < -(2**31)) | (sums >= 2**31))


def to_int8(y: Real, offset: Any = 0) -> Any:
    """y + offset, rounded to nearest even and saturated. A kernel may round before it adds."""
    rounded_first = y.apply(np.rint) + offset
    added_first = (y + offset).apply(np.rint)
    return either(clip(rounded_first, -128, 127), clip(added_first, -128, 127))
