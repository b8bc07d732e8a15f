"""Operations with constants that a kernel may combine and round in many different orders.

No single formula covers all those orders, so the bounds count roundings instead. The operator Exp
uses `affine` for its exponent, and Round uses `of_nearest_whole` to round to some decimals. u is
the largest relative error of one rounding.
"""

from collections.abc import Callable

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.specs.dtypes import Array

#: A limit on how many whole numbers are listed one by one. If there are more, they are less than 2u
#: apart in relative terms, so the intervals of 2 ULP around their results overlap anyway.
_MOST_CANDIDATES = 5


def affine(x: Real, scale: float, shift: float, times: float, roundings: int) -> Real:
    """(scale·x + shift)·times, for an exact x. Each term may be rounded `roundings` times."""
    product, u = scale * x.value, x.precision.u
    return x.exactly((product + shift) * times).within(
        lambda product: roundings * u * (abs(product) + abs(shift)) * abs(times), product
    )


def of_nearest_whole(
    function: Callable[[Array], Array], s: Real, roundings: int, exact_ties: bool
) -> Real:
    """`function(rint(s))`, where a kernel's s has the relative error of `roundings` roundings.

    To round x to 2 decimals, s is 100·x and `function` divides by 100. If s is so near a tie that a
    kernel may get either neighbour, both results are accepted, but nothing between them. With
    `exact_ties`, a tie that the working precision can represent must go to the even neighbour.
    """
    precision = s.precision
    error = roundings * precision.u

    def candidates(select: Subset) -> list[Interval]:
        exact = select(s.value)
        nearest = np.rint(exact)
        # The candidates are the whole numbers, from `first` to `last`, that a kernel may get.
        ends = np.rint(exact * (1 - error)), np.rint(exact * (1 + error))
        # Below this magnitude, the working precision represents every multiple of 0.5.
        has_halves = abs(exact) < 0.5 / precision.u
        is_exact_tie = (abs(exact - nearest) == 0.5) & has_halves & exact_ties
        first = np.where(is_exact_tie, nearest, np.minimum(*ends))
        last = np.where(is_exact_tie, nearest, np.maximum(*ends))
        count = int(np.fmin(np.nan_to_num(last - first), _MOST_CANDIDATES).max(initial=0))
        *earlier, final = (function(np.minimum(first + k, last)) for k in range(count + 1))
        # The last interval also contains any candidates that are too many to list.
        return [(y, y) for y in earlier] + [(final, function(last))]

    return Real(function(np.rint(s.value)), precision, candidates, s.open)
