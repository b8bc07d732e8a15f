"""Powers, and the elementary functions that take no attributes.

Each declaration has *landmarks*, which are inputs that cases test at and around, and *aims*, which
fill x with other hard values. The budgets in ULP are in primitives/elementary.py.
"""

import math
from typing import Any

import numpy as np

from opcert.reference import Real
from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.operands import NUMBERS
from opcert.reference.operators.shared.values import (
    SMALL,
    both_signs,
    greatest_values,
    range_limits,
    uniform,
)
from opcert.reference.primitives import elementary, elementwise
from opcert.specs.dtypes import Array, DType, is_float, limits


def positive(rng: np.random.Generator, x: Array) -> dict[str, Array]:
    return {"x": abs(x)}


def square_limits(dtype: DType) -> list[float]:
    """Square's landmarks: where x·x leaves the dtype's range, or for integers exceeds 2^24.

    Above 2^24, a kernel that computes integers in float32 is no longer exact.
    """
    ends = range_limits(dtype) if is_float(dtype) else [np.iinfo(dtype).max, 2**24]
    return both_signs(0, 1, *np.sqrt(ends))


@pointwise("Square", dtypes=NUMBERS, landmarks=square_limits)
def square(x: Any) -> Any:
    """x·x, rounded once. Integers wrap."""
    return x * x


@pointwise("Reciprocal", landmarks=lambda dtype: both_signs(0, 1, 2, *1 / range_limits(dtype)))
def reciprocal(x: Real) -> Real:
    """1/x, within 2.5 ULP (OpenCL). A zero gives the infinity of its sign."""
    return elementwise.reciprocal(x)


def root_marks(dtype: DType) -> list[float]:
    return [0, -0.0, 1, 2, 4, *range_limits(dtype)]


@pointwise("Sqrt", landmarks=root_marks, aims={"positive": positive}, monotonic=True)
def sqrt(x: Real) -> Real:
    """The square root, within 3 ULP (OpenCL). NaN below zero."""
    return elementary.sqrt(x)


@pointwise("Rsqrt", landmarks=root_marks, aims={"positive": positive})
def rsqrt(x: Real) -> Real:
    """1/sqrt(x), within 2 ULP (OpenCL). NaN below zero; a zero gives the infinity of its sign."""
    return elementary.rsqrt(x)


@pointwise(
    "Log1p",
    # Kernels reduce 1 + x to the range from sqrt(1/2) to sqrt(2).
    landmarks=[-1, -0.5, 0.5**0.5 - 1, 2**0.5 - 1, 1, 2**24, *both_signs(0, *SMALL)],
    aims={"positive": positive, "small": uniform(-1, 1)},
    monotonic=True,
)
def log1p(x: Real) -> Real:
    """ln(1 + x), within 2 ULP (OpenCL), however small x is. NaN below -1."""
    return elementary.log1p(x)


def expm1_marks(dtype: DType) -> list[float]:
    """Expm1's landmarks: where it overflows or rounds to -1, and where kernels change formula.

    Near 0 they use a series, usually up to |x| = ln(2)/2 or 1.
    """
    top = np.log(greatest_values(dtype))
    bottom = -math.log(2) * (np.array([limits(dtype).digits, limits(FLOAT32).digits]) + 1)
    return [*top, *top - math.log(2), *bottom, *both_signs(0, math.log(2) / 2, 1, *SMALL)]


@pointwise(
    "Expm1",
    landmarks=expm1_marks,
    aims={"whole range": uniform(-20, 90), "small": uniform(-1, 1)},
    monotonic=True,
)
def expm1(x: Real) -> Real:
    """e^x - 1, within 3 ULP (OpenCL), however small x is."""
    return elementary.expm1(x)


@pointwise(
    "Tanh",
    # The result rounds to 1 from 3.5, 4.5 and 9.0 in bfloat16, float16 and float32. e^2x and e^x
    # overflow float16 at 5.5 and 11.1, and float32 at 44.4 and 88.7.
    landmarks=both_signs(0, 0.5, 1, 3.47, 4.51, 9.01, 5.55, 11.09, 44.36, 88.72, *SMALL),
    aims={"whole range": uniform(-10, 10), "small": uniform(-1, 1)},
    monotonic=True,
)
def tanh(x: Real) -> Real:
    """The hyperbolic tangent, within 5 ULP (OpenCL)."""
    return elementary.tanh(x)


@pointwise(
    "Erf",
    # The result rounds to 1 from 2.2, 2.6 and 3.9 in bfloat16, float16 and float32.
    landmarks=both_signs(0, 0.5, 1, 2.19, 2.59, 3.92, 6, *SMALL),
    aims={"small": uniform(-1, 1)},
    monotonic=True,
)
def erf(x: Real) -> Real:
    """The error function, within 16 ULP (OpenCL), however small x is."""
    return elementary.erf(x)
