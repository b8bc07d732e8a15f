"""Bits and divisors of two integers. All are exact."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from opcert.reference import Values
from opcert.reference.operators.shared.operands import unmixed
from opcert.reference.operators.shared.values import signs
from opcert.specs.dtypes import Array, DType


@unmixed("BitwiseAnd", dtypes=["integer"], filler=Values.BITS)
def bitwise_and(x1: Array, x2: Array) -> Array:
    """The bits that are set in both operands."""
    return np.asarray(x1 & x2)


@unmixed("BitwiseOr", dtypes=["integer"], filler=Values.BITS)
def bitwise_or(x1: Array, x2: Array) -> Array:
    """The bits that are set in either operand."""
    return np.asarray(x1 | x2)


@unmixed("BitwiseXor", dtypes=["integer"], filler=Values.BITS)
def bitwise_xor(x1: Array, x2: Array) -> Array:
    """The bits that are set in just one operand."""
    return np.asarray(x1 ^ x2)


def below_the_width(x: Array, count: Array) -> dict[str, Array]:
    """Brings each count into the range from 0 to one less than the bits of the dtype."""
    return {"count": count % (8 * x.dtype.itemsize)}


@unmixed("RightShift", dtypes=["integer"], valid=below_the_width, filler=Values.BITS)
def right_shift(x: Array, count: Array) -> Array:
    """x shifted right, keeping its sign. No count is negative or reaches the width of the dtype:
    CANN's definition is silent there, and defers to TensorFlow's, which leaves both undefined."""
    return np.asarray(x >> count)


def common_factors(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Operands that are multiples of one random factor, so that their gcd is seldom 1.

    They are returned in their integer dtypes, since opcert would move half of any floats by one.
    """
    bits = 8 * dtypes[0].itemsize - 1
    # The number of bits of the common factor. The other factor may have the remaining bits.
    shared = rng.random(x1.shape) * bits

    def of_width(width: Array) -> Array:
        """An integer of about this many bits."""
        return np.asarray(2**width).astype(np.int64)

    def multiples(dtype: DType) -> Array:
        other_factor = of_width(rng.random(x1.shape) * (bits - shared))
        values = of_width(shared) * other_factor * signs(rng, x1).astype(int)
        return np.asarray(values).astype(dtype)

    return {"x1": multiples(dtypes[0]), "x2": multiples(dtypes[1])}


def fibonacci_pairs(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Neighbouring Fibonacci numbers, on which Euclid's algorithm takes the most steps."""
    numbers = [1, 2]
    while sum(numbers[-2:]) <= np.iinfo(dtypes[0]).max:
        numbers.append(sum(numbers[-2:]))
    series = np.array(numbers, dtypes[0])
    k = rng.integers(len(numbers) - 1, size=x1.shape)
    larger_first = rng.integers(2, size=x1.shape)
    return {"x1": series[k + larger_first], "x2": series[k + 1 - larger_first]}


@unmixed(
    "Gcd", dtypes=["integer"], aims={"common factors": common_factors, "fibonacci": fibonacci_pairs}
)
def gcd(x1: Array, x2: Array) -> Array:
    """The greatest common divisor of the magnitudes; gcd(0, 0) is 0. The magnitude of the least
    integer, as a result, wraps to that integer."""
    return np.asarray(np.gcd(x1, x2))
