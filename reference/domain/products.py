"""Hard values for the two operands of a matrix product or a convolution.

With k random terms, the allowed rounding error of a sum grows like k², but the sum only like √k. So
in a long sum, the bounds would hide a lost term or a loss of precision. `visible_terms` shows lost
terms, by making every sum exact. The sparse patterns show low precision, by giving each sum only
one or two terms that are not 0.

Each pattern returns an (m, k) and an (n, k) array. A result is the inner product of a row of the
first with a row of the second.
"""

from collections.abc import Callable
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from opcert.reference.domain.patterns import anywhere
from opcert.specs.dtypes import Array, DType, Shape, is_float, limits


class Sizes(NamedTuple):
    """The sizes of the two operands, which are (m, k) and (n, k)."""

    m: int
    n: int
    k: int
    #: A result adds this many inner products: in a convolution, one for each tap of the filter.
    taps: int = 1


#: Makes the m rows and the n rows, for operands of a dtype.
Operands = Callable[[Generator, Sizes, DType], tuple[Array, Array]]

#: The largest magnitude of the factors that do not cancel. Three such products and a bias of SMALL²
#: total at most 196, and even bfloat16 has every integer up to 256.
SMALL = 7


def visible_terms(rng: Generator, sizes: Sizes, dtype: DType) -> tuple[Array, Array]:
    """Whole numbers, none of them 0, of whose products all but a few cancel in pairs.

    For example, (5, 9, 2, -9, -5, 3)·(4, 7, 1, 7, 4, -2) is 20 + 63 + 2 - 63 - 20 - 6 = -4.
    A sum climbs through the first half of a row and falls through the second. So it needs more
    than 16 bits, stays exact in float32, and ends so small that any one term changes the output.
    """
    m, n, k, taps = sizes
    pairs = max(k - 2, 0) // 2  # so two or three products are left over
    most = _largest_factor(k * taps, dtype)
    # The left-over products of all taps add up to about small²·√taps, which this keeps near SMALL².
    small = max(int(SMALL / taps**0.25), 1)
    left_over = np.zeros(k, bool)
    left_over[rng.choice(k, k - 2 * pairs, replace=False)] = True
    rising, falling = np.flatnonzero(~left_over).reshape(2, pairs)
    # A row is made as its rising half, its falling half and the rest, and then put in this order.
    positions = np.concatenate([rising, rng.permutation(falling), np.flatnonzero(left_over)])
    order = np.empty(k, np.intp)
    order[positions] = np.arange(k)

    def rows(count: int, sign: int) -> Array:
        """`count` rows, whose falling half is their rising half times `sign`."""
        half = rng.integers(1, most + 1, (count, pairs), np.int8) * signs(rng, (count, 1))
        rest = whole(rng, (count, k - 2 * pairs), small)
        return np.concatenate([half, sign * half, rest], axis=1).take(order, axis=1)

    return rows(m, -1), rows(n, 1)


def _largest_factor(terms: int, dtype: DType) -> int:
    """The largest factor with which `terms` products, and a bias, still add up exactly."""
    if is_float(dtype):
        exact_sums = 1 << 24  # in float32
        factor_bits = min(limits(dtype).digits, 6)
    else:
        exact_sums = 1 << 31  # in int32
        factor_bits = 7  # of an int8
    return max(min((1 << factor_bits) - 1, isqrt(exact_sums // (terms + SMALL**2))), 1)


def sparse_rows(rng: Generator, sizes: Sizes, dtype: DType) -> tuple[Array, Array]:
    """Every digit is in use, but each of the m rows has one or two values that are not 0."""
    m, n, k, _ = sizes
    rows = np.zeros((m, k), np.float32)
    for step in 1, 2:  # every row gets a value, and every other row a second one
        chosen = np.arange(0, m, step)
        rows[chosen, anywhere(rng, chosen.size, k)] = full_width(rng, chosen.shape, dtype)
    return rows, full_width(rng, (n, k), dtype)


def sparse_columns(rng: Generator, sizes: Sizes, dtype: DType) -> tuple[Array, Array]:
    """Like `sparse_rows`, with the two operands swapped."""
    columns, rows = sparse_rows(rng, sizes._replace(m=sizes.n, n=sizes.m), dtype)
    return rows, columns


def same_sign(rng: Generator, sizes: Sizes, dtype: DType) -> tuple[Array, Array]:
    """Nothing cancels, so errors that lean one way add up. Sums stay within float16's range."""
    m, n, k, taps = sizes
    first, second = (full_width(rng, (count, k), dtype) for count in (m, n))
    if not is_float(dtype):
        return np.abs(first).clip(max=np.iinfo(dtype).max), -np.abs(second)
    # Each operand is scaled by about 1/√(number of terms), so the sum does not grow with its
    # length.
    scale = 2.0 ** -((k * taps).bit_length() // 2)
    return np.abs(first) * scale, np.abs(second) * (scale * signs(rng, ()))


def full_width(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Values of either sign that use all the digits of a dtype. Floats are from 1/2 to 4."""
    if not is_float(dtype):
        info = np.iinfo(dtype)
        return rng.integers(info.min, info.max, shape, dtype, endpoint=True).astype(float)
    return np.asarray((0.5 + 3.5 * rng.random(shape, np.float32)) * signs(rng, shape))


def whole(rng: Generator, shape: Shape, most: int) -> Array:
    """Random integers from -most to most, none of them 0."""
    numbers = rng.integers(-most, most, shape, np.int8)
    return np.asarray(numbers + (numbers >= 0))


def signs(rng: Generator, shape: Shape) -> Array:
    return whole(rng, shape, 1)


PATTERNS: dict[str, Operands] = {
    "visible terms": visible_terms,
    "sparse rows": sparse_rows,
    "sparse columns": sparse_columns,
    "same sign": same_sign,
}
