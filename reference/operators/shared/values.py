"""Small parts of landmarks and aims."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from opcert.reference.arithmetic.precision import FLOAT32
from opcert.specs.dtypes import Array, DType, Shape, limits

#: Below these, the second term of a series is lost in float16 and float32, and kernels return x.
SMALL = [2.0**-6, 2.0**-12, 2.0**-24]


def both_signs(*sizes: float) -> list[float]:
    return [sign * size for size in sizes for sign in (1.0, -1.0)]


def range_limits(dtype: DType) -> Array:
    """Where values overflow, turn subnormal and vanish, in this dtype and in float32."""
    return np.array([(f.max, f.tiny, f.least) for f in (limits(dtype), limits(FLOAT32))]).ravel()


def greatest_values(dtype: DType) -> Array:
    """The greatest finite value of this dtype, and that of float32."""
    return np.array([limits(dtype).max, limits(FLOAT32).max])


def uniform(low: float, high: float) -> Callable[..., dict[str, Array]]:
    """An aim that covers an interval evenly."""
    return lambda rng, x: {"x": rng.uniform(low, high, x.shape)}


def signs(rng: Generator, like: Array) -> Array:
    """1 or -1 at random, for each element of `like`."""
    return np.asarray(rng.choice([-1.0, 1.0], like.shape))


def noise(rng: Generator, shape: Shape) -> Array:
    """Random float32 values from -1 to 1."""
    return np.asarray(rng.random(shape, np.float32) * 2 - 1)
