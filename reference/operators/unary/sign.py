"""Operators on the sign or the bits of each element."""

from typing import Any

import numpy as np

from opcert.reference import Real
from opcert.reference.acceptance.expected import Exact
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.operands import ANY_REAL, NUMBERS
from opcert.reference.primitives import elementwise
from opcert.specs.dtypes import Array


@pointwise("Abs", dtypes=NUMBERS, landmarks=[0.0])
def abs_(x: Any) -> Any:
    """|x|, exactly. The least integer wraps to itself."""
    return abs(x)


@pointwise("Neg", dtypes=NUMBERS, landmarks=[0.0])
def neg(x: Any) -> Any:
    """-x, exactly. The least integer wraps to itself."""
    return -x


@pointwise("Sign", dtypes=NUMBERS, landmarks=[0.0])
def sign(x: Real | Array) -> Real | Array:
    """-1, 0 or 1, exactly. NaN gives 0, as in CANN's kernel and PyTorch, or NaN, as in
    TensorFlow, which CANN's definition names."""
    return elementwise.sign(x) if isinstance(x, Real) else np.sign(x)


@pointwise("Signbit", dtypes=ANY_REAL, landmarks=[0.0, -0.0])
def signbit(x: Real | Array) -> Exact:
    """Whether x is negative or -0.

    Open: a NaN with its sign bit set, since CANN defines the result both as that bit and as a
    comparison.
    """
    if not isinstance(x, Real):
        return Exact(x < 0)
    negative = np.signbit(x.value)
    return Exact(negative, open=negative & np.isnan(x.value))


@pointwise("LogicalNot", dtypes=("bool",))
def logical_not(x: Array) -> Array:
    """Not x."""
    return ~x


@pointwise("Invert", dtypes=("integer",))
def invert(x: Array) -> Array:
    """Every bit of x flipped."""
    return ~x
