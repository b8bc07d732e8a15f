"""What the operators of two or more operands share: aims, conversion and a quotient."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Real, operator
from opcert.reference.arithmetic.precision import FLOAT64, Precision
from opcert.reference.arithmetic.real import Interval, Subset
from opcert.specs.dtypes import DTYPES, Array, DType, is_float, limits
from opcert.specs.entry import Entry

NUMBERS = ("float", "integer")
ANY_REAL = ("float", "integer", "bool")


def mixes_kinds(entry: Entry) -> str | None:
    if len({is_float(DTYPES[name]) for name in entry.dtypes}) > 1:
        return "the reference does not define this operator on floats mixed with other dtypes"
    return None


#: `operator`, for the many that are not defined on a mix of floats and other dtypes.
unmixed = partial(operator, refuses=mixes_kinds)


def plain(x: Real | Array) -> Array:
    return x.value if isinstance(x, Real) else x


def converted(x: Any, precision: Precision) -> Real:
    """An operand that a kernel may first round to its working precision, such as a long integer."""
    return x if isinstance(x, Real) else Real(x, precision).within_ulps(0)


def sign_preserving_error(y: Real, ulps: float) -> Real:
    """Allow this many ULP of error, but never a change of sign or an inexact zero."""
    widened = y.within_ulps(ulps)

    def bounds(select: Subset) -> list[Interval]:
        (lo, hi), value = widened.hull(select), select(y.value)
        return [
            (np.where(value >= 0, lo.clip(min=0), lo), np.where(value <= 0, hi.clip(max=0), hi))
        ]

    return Real(y.value, y.precision, bounds, y.open)


def quotient(x1: Real, x2: Real) -> Real:
    """OpenCL allows a division 2.5 ULP in float32, and nothing in double."""
    return x1 / x2 if x1.precision.working == FLOAT64 else sign_preserving_error(x1 / x2, 2.5)


def signs(rng: Generator, like: Array) -> Array:
    return np.asarray(rng.choice([-1.0, 1.0], like.shape))


def results_at_limits(rng: Generator, like: Array, dtype: DType) -> Array:
    """Results at which this dtype overflows, turns subnormal or vanishes."""
    if is_float(dtype):
        info = limits(dtype)
        ends = [info.max, info.tiny, info.least, info.least / 2, info.least * 1.5]
    else:
        ends = [2.0 ** (8 * dtype.itemsize - 1), 2.0 ** (8 * dtype.itemsize)]
    return np.asarray(rng.choice(ends, like.shape) * signs(rng, like))


def neighbours(rng: Generator, x1: Array, x2: Array) -> dict[int, Array]:
    """Operands that are equal, or differ in the last place."""
    return {0: x1, 1: x1}


def opposites(rng: Generator, x1: Array, x2: Array) -> dict[int, Array]:
    """Operands whose sum is nearly zero."""
    return {0: x1, 1: -x1}


def one_bit_apart(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[int, Array]:
    """Operands that differ in one bit, anywhere in the word."""
    dtype = dtypes[0]
    if dtype != dtypes[1] or dtype in (np.bool_, FLOAT64):
        return {}
    word = np.dtype(f"u{dtype.itemsize}")
    first = np.asarray(rng.integers(0, np.iinfo(word).max, x1.shape, word, endpoint=True))
    bit = word.type(1) << rng.integers(0, 8 * dtype.itemsize, x1.shape, word)
    return {0: first.view(dtype), 1: np.asarray(first ^ bit).view(dtype)}
