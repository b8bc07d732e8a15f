"""The dtypes, conversions and quotient that operators of two or more operands share."""

from functools import partial
from typing import Any

import numpy as np

from opcert.reference import Real
from opcert.reference.arithmetic.precision import FLOAT64, Precision
from opcert.reference.arithmetic.real import Interval, Subset
from opcert.reference.declaration import pointwise
from opcert.specs.dtypes import DTYPES, Array, is_float
from opcert.specs.entry import Entry

NUMBERS = ("float", "integer")
ANY_REAL = ("float", "integer", "bool")


def mixes_kinds(entry: Entry) -> str | None:
    if len({is_float(DTYPES[name]) for name in entry.dtypes}) > 1:
        return "the reference does not define this operator on floats mixed with other dtypes"
    return None


#: `pointwise`, for the many that are not defined on a mix of floats and other dtypes.
unmixed = partial(pointwise, refuses=mixes_kinds)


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
