"""Sums, products and extremes of two operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opcert.reference import Data, Form, Real, Shapes, operator
from opcert.reference.operators.binary.operands import (
    ANY_REAL,
    NUMBERS,
    mixes_kinds,
    neighbours,
    opposites,
    plain,
    range_ends,
)
from opcert.specs.dtypes import Array, DType, Shape


def extreme_sums(
    rng: np.random.Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[int, Array]:
    total = range_ends(rng, x1, dtypes[0])
    share = rng.random(x1.shape)
    return {0: total * share, 1: total * (1 - share)}


def extreme_products(
    rng: np.random.Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[int, Array]:
    return {1: range_ends(rng, x1, dtypes[0]) / x1}


_SUMS: dict[str, Any] = {"cancellation": opposites, "range ends": extreme_sums}
_PAIRS = {"neighbours": neighbours}


@operator("Add", dtypes=ANY_REAL, aims=_SUMS, refuses=mixes_kinds)
@operator("AddV2", dtypes=NUMBERS, aims=_SUMS, refuses=mixes_kinds)
def add(x1: Any, x2: Any) -> Any:
    """x1 + x2, correctly rounded. Integers wrap, and on bools it is `or`."""
    return x1 + x2


@operator("Mul", dtypes=ANY_REAL, aims={"range ends": extreme_products}, refuses=mixes_kinds)
def mul(x1: Any, x2: Any) -> Any:
    """x1·x2, correctly rounded. Integers wrap, and on bools it is `and`."""
    return x1 * x2


def outer(shape: Shape, draw: object) -> Form:
    return Form([Data((size,), along=(axis,)) for axis, size in enumerate(shape)])


@operator("Ger", shapes=Shapes(outer, ranks=(2, 2)), refuses=mixes_kinds)
def ger(x1: Real, x2: Real) -> Real:
    """The outer product of two vectors, correctly rounded."""
    return x1[:, None] * x2


@operator("SquaredDifference", dtypes=NUMBERS, aims=_PAIRS, refuses=mixes_kinds)
def squared_difference(x1: Any, x2: Any) -> Any:
    """(x1 - x2)², where the difference and the square may each round. Integers wrap."""
    difference = x1 - x2
    return difference * difference


def selected(y: Array, like: Real | Array) -> Real | Array:
    """A choice among the operands: exact, but for the sign of a zero."""
    return like.exactly(y) if isinstance(like, Real) else y


@operator("Maximum", dtypes=NUMBERS, aims=_PAIRS, refuses=mixes_kinds)
def maximum(x1: Any, x2: Any) -> Any:
    """The larger operand, exactly, or NaN if either is NaN. Either zero may win."""
    return selected(np.maximum(plain(x1), plain(x2)), x1)


@operator("Minimum", dtypes=NUMBERS, aims=_PAIRS, refuses=mixes_kinds)
def minimum(x1: Any, x2: Any) -> Any:
    """The smaller operand, exactly, or NaN if either is NaN. Either zero may win."""
    return selected(np.minimum(plain(x1), plain(x2)), x1)


def on_a_limit(rng: np.random.Generator, x: Array, low: Array, high: Array) -> dict[int, Array]:
    """Limits in order, with x at or next to one of them."""
    low, high = np.minimum(low, high), np.maximum(low, high)
    return {0: np.where(rng.random(low.shape) < 0.5, low, high), 1: low, 2: high}


_LIMITS = {"on a limit": on_a_limit}


@operator("ClipByValue", dtypes=NUMBERS, aims=_LIMITS, refuses=mixes_kinds)
def clip_by_value(x: Any, low: Any, high: Any) -> Any:
    """max(min(x, high), low), exactly, so `low` wins if the limits cross. Any NaN gives NaN."""
    return maximum(minimum(x, high), low)


@operator("ClipByValueV2", dtypes=NUMBERS, aims=_LIMITS, refuses=mixes_kinds)
def clip_by_value_v2(x: Any, low: Any, high: Any) -> Any:
    """min(max(x, low), high), exactly, so `high` wins if the limits cross. Any NaN gives NaN."""
    # CANN's README repeats ClipByValue's formula, but its kernel and its definition follow PyTorch.
    return minimum(maximum(x, low), high)
