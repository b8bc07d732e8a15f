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

#: *Cuts* are values of |x| above which a kernel may skip its formula and return x, 0 or 1. Kernels
#: often choose round numbers.
_LOW_CUTS = [1, 3, 4, 5, 6]
#: The last three are 9, 11 and 24 times ln 2. Near them, 1 + e^-x begins to round to 1 in bfloat16,
#: float16 and float32.
_CUTS = [*_LOW_CUTS, 8, 10, 15, 20, 6.24, 7.62, 16.64]
#: Gelu has its minimum at x = -0.7518.
_GELU_MINIMUM = 0.7518
#: The *gate* is the factor from 0 to 1 by which Gelu multiplies x. Near the negatives of these
#: values, it underflows in float32.
_GELU_GATE_ENDS = [10.06, 13.2, 14.4]


def exponent_marks(dtype: DType, scale: float = 1, **attrs: Any) -> list[float]:
    """Landmarks for a function of e^t, where t = scale·x.

    They are the x at which t is 0, a cut or small, or e^t or e^2t overflows or underflows.
    """
    logs = np.log(range_limits(dtype))
    return [mark / (scale or 1) for mark in both_signs(0, *logs, *(logs / 2), *_CUTS, *SMALL)]


def gelu_marks(dtype: DType, **attrs: Any) -> list[float]:
    """Gelu's landmarks: 0, its minimum, the cuts, and where the gate, x² or x³ leaves the range."""
    largest = greatest_values(dtype)
    cuts = [*_CUTS, *(cut * math.sqrt(2) for cut in _LOW_CUTS)]  # erf takes x/√2
    overflows = [*largest**0.5, *np.cbrt(largest)]
    return both_signs(0, _GELU_MINIMUM, *_GELU_GATE_ENDS, *cuts, *overflows, *SMALL)


def over_the_curve(rng: Generator, shape: Shape) -> Array:
    """Random x within ±1, ±6, ±20 or ±110, a quarter each.

    They cover the centre of the curve, its bend, and where float16 and float32 saturate.
    """
    return np.asarray(rng.uniform(-1, 1, shape) * rng.choice([1, 6, 20, 110], shape))


def multipliers(rng: Generator, shape: Shape) -> Array:
    """Random factors of magnitude 2^-4 to 2^12, for an input such as dy that multiplies the curve.

    The large ones bring values of the curve that would underflow in float16 back into its range.
    """
    return np.asarray(np.exp2(rng.uniform(-4, 12, shape)) * rng.choice([-1, 1], shape))


def whole_range(scale_attr: str = "") -> dict[str, NewValues]:
    """For `aims=`: one aim, in which x covers the whole curve.

    If the operator multiplies x by an attribute, `scale_attr` names it, and the product does so.
    """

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
