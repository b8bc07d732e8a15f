"""Steps whose constants a kernel may fold or round in many ways, so that no one order will do.

Their bounds count roundings instead. Exp uses `affine` for its exponent, and Round uses
`of_nearest_whole` to round to some decimals. u is the largest relative error of one rounding.
"""

from collections.abc import Callable

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.specs.dtypes import Array

#: With more candidates than this, they lie under 2u apart, so that their 2 ULP intervals overlap.
_MOST_CANDIDATES = 5


def affine(x: Real, scale: float, shift: float, times: float, roundings: int) -> Real:
    """(scale·x + shift)·times of an exact x, in any order that rounds each term so many times."""
    product, u = scale * x.value, x.precision.u
    return x.exactly((product + shift) * times).within(
        lambda product: roundings * u * (abs(product) + abs(shift)) * abs(times), product
    )


def of_nearest_whole(
    function: Callable[[Array], Array], s: Real, roundings: int, exact_ties: bool
) -> Real:
    """`function(rint(s))`, where a kernel's s is off by so many roundings.

    Near a tie, the result for either neighbour is accepted, but nothing between the two. With
    `exact_ties`, a tie that the working precision can hold is computed exactly, and goes to even.
    """
    precision = s.precision
    error = roundings * precision.u

    def candidates(select: Subset) -> list[Interval]:
        exact = select(s.value)
        nearest = np.rint(exact)
        # The candidates are the whole numbers, from `first` to `last`, that a kernel may get.
        ends = np.rint(exact * (1 - error)), np.rint(exact * (1 + error))
        is_held = abs(exact) < 0.5 / precision.u
        is_exact_tie = (abs(exact - nearest) == 0.5) & is_held & exact_ties
        first = np.where(is_exact_tie, nearest, np.minimum(*ends))
        last = np.where(is_exact_tie, nearest, np.maximum(*ends))
        count = int(np.fmin(np.nan_to_num(last - first), _MOST_CANDIDATES).max(initial=0))
        *earlier, final = (function(np.minimum(first + k, last)) for k in range(count + 1))
        # The last interval also holds any candidates that are too many to list.
        return [(y, y) for y in earlier] + [(final, function(last))]

    return Real(function(np.rint(s.value)), precision, candidates, s.open)
