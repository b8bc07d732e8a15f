"""Comparisons and logic of two operands. All are exact."""

from typing import Any

import numpy as np

from opcert.reference.declaration import pointwise
from opcert.reference.operators.binary.aims import neighbours, one_bit_apart
from opcert.reference.operators.shared.operands import ANY_REAL, plain
from opcert.specs.dtypes import Array

_CLOSE: dict[str, Any] = {"neighbours": neighbours, "one bit apart": one_bit_apart}


@pointwise("Equal", dtypes=ANY_REAL, aims=_CLOSE)
def equal(x1: Any, x2: Any) -> Any:
    """x1 = x2. The two zeros are equal, and NaN equals nothing."""
    return plain(x1) == plain(x2)


@pointwise("NotEqual", dtypes=ANY_REAL, aims=_CLOSE)
def not_equal(x1: Any, x2: Any) -> Any:
    """x1 ≠ x2. The two zeros are equal, and NaN differs from everything."""
    return plain(x1) != plain(x2)


@pointwise("Less", dtypes=ANY_REAL, aims=_CLOSE)
def less(x1: Any, x2: Any) -> Any:
    """x1 < x2, which is false if either is NaN."""
    return plain(x1) < plain(x2)


@pointwise("LessEqual", dtypes=ANY_REAL, aims=_CLOSE)
def less_equal(x1: Any, x2: Any) -> Any:
    """x1 ≤ x2, which is false if either is NaN."""
    return plain(x1) <= plain(x2)


@pointwise("Greater", dtypes=ANY_REAL, aims=_CLOSE)
def greater(x1: Any, x2: Any) -> Any:
    """x1 > x2, which is false if either is NaN."""
    return plain(x1) > plain(x2)


@pointwise("GreaterEqual", dtypes=ANY_REAL, aims=_CLOSE)
def greater_equal(x1: Any, x2: Any) -> Any:
    """x1 ≥ x2, which is false if either is NaN."""
    return plain(x1) >= plain(x2)


def half_zeros(rng: np.random.Generator, *inputs: Array) -> dict[int, Array]:
    """Set about half of each operand to 0, so that all four pairs of truth values are common."""
    return {i: np.where(rng.random(x.shape) < 0.5, x, x * 0) for i, x in enumerate(inputs)}


# Zero is a landmark so that the cases which test a shape contain zeros too.
@pointwise("LogicalAnd", dtypes=ANY_REAL, landmarks=[0], aims={"half zeros": half_zeros})
def logical_and(x1: Any, x2: Any) -> Any:
    """x1 and x2. Everything but zero is true, NaN included."""
    return (plain(x1) != 0) & (plain(x2) != 0)


@pointwise("LogicalOr", dtypes=ANY_REAL, landmarks=[0], aims={"half zeros": half_zeros})
def logical_or(x1: Any, x2: Any) -> Any:
    """x1 or x2. Everything but zero is true, NaN included."""
    return (plain(x1) != 0) | (plain(x2) != 0)
