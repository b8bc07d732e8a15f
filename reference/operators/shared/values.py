"""Small parts of landmarks and aims."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from opcert.reference.arithmetic.precision import FLOAT32
from opcert.specs.dtypes import Array, DType, Shape, limits

#: Small landmarks. Many functions are x plus higher powers of x near 0, as sin(x) = x - x³/6 + ...
#: is. Around these magnitudes the higher powers round away in float16 or float32, so a kernel may
#: switch to returning x.
SMALL = [2.0**-6, 2.0**-12, 2.0**-24]


def both_signs(*sizes: float) -> list[float]:
    """Each number followed by its negative: (1, 3) gives [1, -1, 3, -3]."""
    return [sign * size for size in sizes for sign in (1.0, -1.0)]


def range_limits(dtype: DType) -> Array:
    """The largest, smallest normal and smallest subnormal value of this dtype, then of float32."""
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
