"""Further ways to allow error in a `Real`, besides its own `within` methods.

A function's *budget* is the number of ULP by which it may be off. Each function here returns a
`Real` with the same values and wider bounds. subsets.py explains `bounds(select)`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import (
    Real,
)
from opcert.reference.arithmetic.subsets import Interval, Subset, with_signs_kept
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array


def constant(value: Any, like: Real) -> Real:
    """A number that a kernel may first round to its working precision, such as 1/√2."""
    # This adds no error. It marks the number as computed, so the next step allows for its rounding.
    return like.lift(value).within_ulps(0)


def sign_preserving_error(y: Real, ulps: float | Callable[[Subset], Array]) -> Real:
    """Allow this many ULP of error, but never a change of sign or an inexact zero.

    If the number depends on the element, `ulps` is a function that gives it for some elements.
    """
    precision = y.precision

    def bounds(select: Subset) -> list[Interval]:
        count = np.minimum(ulps(select) if callable(ulps) else ulps, precision.budget)
        lo, hi = y.hull(select)
        below = lo - count * precision.ulp(lo)
        above = hi + count * precision.ulp(hi)
        return [with_signs_kept((lo, hi), below, above)]

    return y.with_bounds(bounds)


def with_fast_error(y: Real, error: Any) -> Real:
    """Widens y's bounds by an absolute `error`, if the user allows fast functions.

    Those are the hardware's approximations, such as CUDA's `__sinf`.
    """
    if Allowance.FAST_FUNCTIONS not in y.precision.allowances:
        return y
    return y.within(lambda error: error, error)
