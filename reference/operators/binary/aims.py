"""Hard pairs of operands, which several operators use as their aims.

An aim is given a case's inputs, and returns new values for some of them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from opcert.reference.arithmetic.precision import FLOAT64
from opcert.reference.operators.shared.values import signs
from opcert.specs.dtypes import Array, DType, is_float, limits

#: The two operands by position, since the operators have different names for them.
_FIRST, _SECOND = 0, 1


def results_at_limits(rng: Generator, like: Array, dtype: DType) -> Array:
    """Random targets for a result, in the shape of `like`: values at the ends of the dtype's range.

    There a float overflows, turns subnormal or rounds to 0, and an integer wraps.
    """
    if is_float(dtype):
        info = limits(dtype)
        ends = [info.max, info.tiny, info.least, info.least / 2, info.least * 1.5]
    else:
        ends = [2.0 ** (8 * dtype.itemsize - 1), 2.0 ** (8 * dtype.itemsize)]
    return np.asarray(rng.choice(ends, like.shape) * signs(rng, like))


def neighbours(rng: Generator, x1: Array, x2: Array) -> dict[int, Array]:
    """Operands that are equal or 1 ULP apart. opcert moves half of an aim's values by 1 ULP."""
    return {_FIRST: x1, _SECOND: x1}


def opposites(rng: Generator, x1: Array, x2: Array) -> dict[int, Array]:
    """Operands whose sum is nearly zero."""
    return {_FIRST: x1, _SECOND: -x1}


def one_bit_apart(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Operands that differ in one bit, anywhere in the word.

    For mixed dtypes, bool and double it returns {}, which changes no input.
    """
    dtype = dtypes[0]
    if dtype != dtypes[1] or dtype in (np.bool_, FLOAT64):
        return {}
    word = np.dtype(f"u{dtype.itemsize}")
    first = np.asarray(rng.integers(0, np.iinfo(word).max, x1.shape, word, endpoint=True))
    bit = word.type(1) << rng.integers(0, 8 * dtype.itemsize, x1.shape, word)
    return {"x1": first.view(dtype), "x2": np.asarray(first ^ bit).view(dtype)}
