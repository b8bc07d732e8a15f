"""Sums, differences, products and extremes of two operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Real, dimensions
from opcert.reference.operators.binary.aims import neighbours, opposites, results_at_limits
from opcert.reference.operators.shared.operands import ANY_REAL, NUMBERS, plain, selected, unmixed
from opcert.specs.dtypes import Array, DType


def extreme_sums(rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]) -> dict[str, Array]:
    """Two terms whose sum is at an end of the dtype's range."""
    total = results_at_limits(rng, x1, dtypes[0])
    share = rng.random(x1.shape)
    return {"x1": total * share, "x2": total * (1 - share)}


def extreme_products(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Two factors whose product is at an end of the dtype's range."""
    return {"x2": results_at_limits(rng, x1, dtypes[0]) / x1}


def extreme_differences(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Two operands whose difference is at an end of the dtype's range."""
    terms = extreme_sums(rng, x1, x2, dtypes)
    return {"x1": terms["x1"], "x2": -terms["x2"]}


_SUMS: dict[str, Any] = {"cancellation": opposites, "range ends": extreme_sums}
_PAIRS = {"neighbours": neighbours}


@unmixed("Add", dtypes=ANY_REAL, aims=_SUMS)
@unmixed("AddV2", dtypes=NUMBERS, aims=_SUMS)
def add(x1: Any, x2: Any) -> Any:
    """x1 + x2, correctly rounded. Integers wrap, and on bools it is `or`."""
    return x1 + x2


@unmixed(
    "Sub", dtypes=ANY_REAL, aims={"cancellation": neighbours, "range ends": extreme_differences}
)
def sub(x1: Any, x2: Any) -> Any:
    """x1 - x2, correctly rounded. Integers wrap, and on bools it is `xor`."""
    return x1 ^ x2 if plain(x1).dtype == bool else x1 - x2


@unmixed("Mul", dtypes=ANY_REAL, aims={"range ends": extreme_products})
def mul(x1: Any, x2: Any) -> Any:
    """x1·x2, correctly rounded. Integers wrap, and on bools it is `and`."""
    return x1 * x2


@unmixed("Ger", shapes=dimensions("m, n -> m n"), pointwise={"x1": (0,), "x2": (1,)})
def ger(x1: Real, x2: Real) -> Real:
    """The outer product of two vectors, correctly rounded."""
    return x1[:, None] * x2


@unmixed("SquaredDifference", dtypes=NUMBERS, aims=_PAIRS)
def squared_difference(x1: Any, x2: Any) -> Any:
    """(x1 - x2)², where the difference and the square may each round. Integers wrap."""
    difference = x1 - x2
    return difference * difference


@unmixed("Maximum", dtypes=NUMBERS, aims=_PAIRS)
def maximum(x1: Any, x2: Any) -> Any:
    """The larger operand, exactly, or NaN if either is NaN. Either zero may win."""
    return selected(np.maximum(plain(x1), plain(x2)), x1)


@unmixed("Minimum", dtypes=NUMBERS, aims=_PAIRS)
def minimum(x1: Any, x2: Any) -> Any:
    """The smaller operand, exactly, or NaN if either is NaN. Either zero may win."""
    return selected(np.minimum(plain(x1), plain(x2)), x1)


def on_a_limit(rng: Generator, x: Array, low: Array, high: Array) -> dict[str, Array]:
    """An aim for clipping: low ≤ high, and each x is at or next to one of the two."""
    low, high = np.minimum(low, high), np.maximum(low, high)
    return {"x": np.where(rng.random(low.shape) < 0.5, low, high), "low": low, "high": high}


_LIMITS = {"on a limit": on_a_limit}


@unmixed("ClipByValue", dtypes=NUMBERS, aims=_LIMITS)
def clip_by_value(x: Any, low: Any, high: Any) -> Any:
    """max(min(x, high), low), exactly, so `low` wins if the limits cross. Any NaN gives NaN."""
    return maximum(minimum(x, high), low)


@unmixed("ClipByValueV2", dtypes=NUMBERS, aims=_LIMITS)
def clip_by_value_v2(x: Any, low: Any, high: Any) -> Any:
    """min(max(x, low), high), exactly, so `high` wins if the limits cross. Any NaN gives NaN."""
    # CANN's README repeats ClipByValue's formula, but its kernel and its definition follow PyTorch.
    return minimum(maximum(x, low), high)
