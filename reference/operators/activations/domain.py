"""The values at which activation functions go wrong.

A function that ends in `_marks` gives *landmarks*: inputs at which a kernel may change its formula,
or at which a step leaves the range. The others are aims, or parts of them, which spread the inputs
over the whole curve.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.definition import NewValues
from opcert.reference.operators.shared.values import (
    SMALL,
    both_signs,
    greatest_values,
    range_limits,
)
from opcert.specs.dtypes import Array, DType, Shape

#: In a gradient, the positions of the incoming gradient and of x. Their names vary.
DY, X = 0, 1

#: Past a round number, a kernel may cut its formula off and return x, 0 or 1.
_LOW_CUTS = [1, 3, 4, 5, 6]
#: 1 + e^-x rounds to 1 from the last three, in bfloat16, float16 and float32.
_CUTS = [*_LOW_CUTS, 8, 10, 15, 20, 6.24, 7.62, 16.64]
#: Gelu is least at minus this.
_GELU_MINIMUM = 0.7518
#: Near minus these, the factor by which Gelu multiplies x leaves the range of float32.
_GELU_GATE_ENDS = [10.06, 13.2, 14.4]


def exponent_marks(dtype: DType, scale: float = 1, **attrs: Any) -> list[float]:
    """For a function of e^(scale·x): 0, the usual cuts, and where e^x and e^2x leave the range."""
    logs = np.log(range_limits(dtype))
    return [mark / (scale or 1) for mark in both_signs(0, *logs, *(logs / 2), *_CUTS, *SMALL)]


def gelu_marks(dtype: DType, **attrs: Any) -> list[float]:
    """0, the minimum, the usual cuts, where the gate leaves the range, and where x² and x³ do."""
    largest = greatest_values(dtype)
    cuts = [*_CUTS, *(cut * math.sqrt(2) for cut in _LOW_CUTS)]  # erf takes x/√2
    overflows = [*largest**0.5, *np.cbrt(largest)]
    return both_signs(0, _GELU_MINIMUM, *_GELU_GATE_ENDS, *cuts, *overflows, *SMALL)


def over_the_curve(rng: Generator, shape: Shape) -> Array:
    """Values of x near 0, over the bend, out to where float16 and float32 saturate."""
    return np.asarray(rng.uniform(-1, 1, shape) * rng.choice([1, 6, 20, 110], shape))


def multipliers(rng: Generator, shape: Shape) -> Array:
    """Factors of many sizes. Some lift a tail that is too small for float16 into its range."""
    return np.asarray(np.exp2(rng.uniform(-4, 12, shape)) * rng.choice([-1, 1], shape))


def whole_range(scale_attr: str = "") -> dict[str, NewValues]:
    """An aim in which x, times the attribute `scale_attr` if there is one, covers the curve."""

    def aim(rng: Generator, x: Array, **attrs: Any) -> dict[str, Array]:
        return {"x": over_the_curve(rng, x.shape) / (attrs.get(scale_attr) or 1)}

    return {"whole range": aim}


def whole_slope(scale_attr: str = "") -> dict[str, NewValues]:
    """As `whole_range`, for a gradient. Its first two inputs are dy and x, under various names."""

    def aim(rng: Generator, dy: Array, x: Array, *others: Array, **attrs: Any) -> dict[int, Array]:
        return {
            DY: multipliers(rng, dy.shape),
            X: over_the_curve(rng, x.shape) / (attrs.get(scale_attr) or 1),
        }

    return {"whole range": aim}
