"""Steps whose constants a kernel may fold or round in many ways, so that no one order will do."""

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
        near = select(s.value)
        ends = np.rint(near * (1 - error)), np.rint(near * (1 + error))
        tie = (abs(near - np.rint(near)) == 0.5) & (abs(near) < 0.5 / precision.u) & exact_ties
        first = np.where(tie, np.rint(near), np.minimum(*ends))
        last = np.where(tie, np.rint(near), np.maximum(*ends))
        count = int(np.fmin(np.nan_to_num(last - first), _MOST_CANDIDATES).max(initial=0))
        results = [function(np.minimum(first + k, last)) for k in range(count + 1)]
        # The last interval also holds any candidates that are too many to list.
        return [(y, y) for y in results[:-1]] + [(results[-1], function(last))]

    return Real(function(np.rint(s.value)), precision, candidates, s.open)
