"""Rounding to a whole number, in each of the four directions."""

from functools import partial

import numpy as np

from opcert.reference import Real, operator
from opcert.reference.operators.unary.elementary import both_signs
from opcert.specs.dtypes import Array

# Past the first few: where bfloat16, float16, float32 and double run out of fraction bits, and
# where a detour through an integer overflows.
_SIZES = [0, 0.5, 1, 1.5, 2, 2.5, *(2.0**k for k in (7, 10, 15, 22, 23, 24, 31, 32, 52, 63))]


def halves(rng: np.random.Generator, x: Array) -> dict[int, Array]:
    """Whole numbers and ties of every size, sign and parity."""
    return {0: np.floor(2 ** rng.uniform(0, 25, x.shape)) * rng.choice([-0.5, 0.5], x.shape)}


rounding = partial(operator, landmarks=both_signs(*_SIZES), aims={"halves": halves}, monotonic=True)


@rounding("Ceil")
def ceil(x: Real) -> Real:
    """The least whole number that is not below x, exactly."""
    return x.apply(np.ceil)


@rounding("Floor")
def floor(x: Real) -> Real:
    """The greatest whole number that is not above x, exactly."""
    return x.apply(np.floor)


@rounding("Rint")
def rint(x: Real) -> Real:
    """The nearest whole number, ties to even, exactly."""
    return x.apply(np.rint)


@rounding("Trunc", dtypes=("float", "integer"))
def trunc(x: Real | Array) -> Real | Array:
    """x without its fraction, exactly. Integers stay as they are."""
    return x.apply(np.trunc) if isinstance(x, Real) else x
