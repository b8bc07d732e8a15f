"""Pairs of operands whose sums of products show what a worst-case bound would hide.

On random values the bound grows with the square of the number of terms, and a result only with its
root. So structure is tested where the bound is 0, and precision where there are few terms.
"""

from collections.abc import Callable
from math import isqrt

import numpy as np
from numpy.random import Generator

from opcert.reference.domain.patterns import anywhere
from opcert.specs.dtypes import Array, DType, Shape, is_float, limits

#: Makes m rows and n rows, each of k values of a dtype. Each of the m meets each of the n.
Factors = Callable[[Generator, int, int, int, DType], tuple[Array, Array]]

_EXACT = 1 << 24  # float32 holds every integer up to this
#: This many products of factors up to this size, and a bias, stay within bfloat16's 256 integers.
_LEFT_OVER, SMALL = 3, 7


def visible_terms(rng: Generator, m: int, n: int, k: int, dtype: DType) -> tuple[Array, Array]:
    """Whole numbers, none of them 0, of whose products all but a few cancel in pairs.

    A sum climbs through the first half of a row and falls through the second. So it passes what 16
    bits hold, stays exact in float32, and ends so small that any one term changes the output.
    """
    pairs, most = max(k - _LEFT_OVER + 1, 0) // 2, largest_factor(k, dtype)
    left_over = np.zeros(k, bool)
    left_over[rng.choice(k, k - 2 * pairs, replace=False)] = True
    rising, falling = np.flatnonzero(~left_over).reshape(2, pairs)
    order = np.argsort(np.concatenate([rising, rng.permutation(falling), *left_over.nonzero()]))

    def rows(count: int, sign: int) -> Array:
        half = rng.integers(1, most + 1, (count, pairs), np.int8) * signs(rng, (count, 1))
        rest = whole(rng, (count, k - 2 * pairs), SMALL)
        return np.concatenate([half, sign * half, rest], axis=1).take(order, axis=1)

    return rows(m, -1), rows(n, 1)


def largest_factor(terms: int, dtype: DType) -> int:
    """Such that all the products total less than 2^24. Some have more digits than float16 has."""
    digits = limits(dtype).digits if is_float(dtype) else 8
    return max(min(63, 2**digits, isqrt(_EXACT // (terms + _LEFT_OVER * SMALL**2))), 1)


def sparse_rows(rng: Generator, m: int, n: int, k: int, dtype: DType) -> tuple[Array, Array]:
    """Every digit is in use, but each of the m rows has one or two values that are not 0."""
    rows = np.zeros((m, k), np.float32)
    for step in 1, 2:
        chosen = np.arange(0, m, step)
        rows[chosen, anywhere(rng, chosen.size, k)] = full_width(rng, chosen.shape, dtype)
    return rows, full_width(rng, (n, k), dtype)


def sparse_columns(rng: Generator, m: int, n: int, k: int, dtype: DType) -> tuple[Array, Array]:
    columns, rows = sparse_rows(rng, n, m, k, dtype)
    return rows, columns


def same_sign(rng: Generator, m: int, n: int, k: int, dtype: DType) -> tuple[Array, Array]:
    """Nothing cancels, so errors that lean one way add up. Sums stay within float16's range."""
    scale = 2.0 ** -(k.bit_length() // 2) if is_float(dtype) else 1
    first, second = (np.abs(full_width(rng, (count, k), dtype)) * scale for count in (m, n))
    return first * signs(rng, (m, 1)), second


def full_width(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Values of either sign that use all the digits of a dtype. Floats are from 1/2 to 4."""
    if not is_float(dtype):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True) * 1.0
    return np.asarray((0.5 + 3.5 * rng.random(shape, np.float32)) * signs(rng, shape))


def whole(rng: Generator, shape: Shape, most: int) -> Array:
    """Whole numbers of either sign, none of them 0."""
    numbers = rng.integers(-most, most, shape, np.int8)
    return np.asarray(numbers + (numbers >= 0))


def signs(rng: Generator, shape: Shape) -> Array:
    return whole(rng, shape, 1)


FACTORS: dict[str, Factors] = {
    "visible terms": visible_terms,
    "sparse rows": sparse_rows,
    "sparse columns": sparse_columns,
    "same sign": same_sign,
}
