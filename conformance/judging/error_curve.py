"""The error of an operator of one input, as a curve over that input.

The inputs are split into ranges at powers of two. Each range gives one point of the curve, with the
worst error there and the largest allowed error, both in ULP.
"""

import numpy as np

from opcert.conformance.judging.errors import for_report, largest_finite
from opcert.reference.acceptance.expected import Bounded
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.records import CurvePoint
from opcert.specs.dtypes import Array, most_ulps, spacing

_POWERS_OF_TWO = np.exp2(np.arange(-12.0, 21.0))
#: The inputs at which one point of the curve ends and the next begins.
_EDGES = np.concatenate([-_POWERS_OF_TWO[::-1], [0], _POWERS_OF_TWO])


def error_curve(x: Array, got: Array, right: Bounded, wrong: Array) -> tuple[CurvePoint, ...]:
    """One point for each range of inputs. `wrong` has the flat indices of the wrong elements."""
    select = Subset(right.shape, np.arange(got.size))
    with np.errstate(all="ignore"):
        inputs = x.ravel().astype(float)
        exact = right.real.value.ravel()
        ulp = spacing(exact, right.dtype)
        errors = np.abs(got.ravel().astype(float) - exact) / ulp
        # The allowed error is the distance from the exact result to the furthest accepted value.
        reaches = [np.fmax(hi - exact, exact - lo) for lo, hi in right.intervals(select)]
        allowed = np.fmax.reduce(reaches) / ulp

    is_shown = np.isfinite(inputs) & ~right.open_among(select)
    ranges = np.searchsorted(_EDGES, inputs)  # the number of each element's range
    wrong_counts = np.bincount(ranges[wrong[is_shown[wrong]]], minlength=_EDGES.size + 1)
    points = []
    for k in np.unique(ranges[is_shown]):
        members = np.flatnonzero(is_shown & (ranges == k))
        # ULP do not describe an error that is larger than the value itself.
        is_measured = errors[members] <= most_ulps(right.dtype)
        points.append(
            CurvePoint(
                low=for_report(inputs[members].min()),
                high=for_report(inputs[members].max()),
                worst=for_report(errors[members].max(initial=0, where=is_measured)),
                allowed=for_report(largest_finite(allowed[members])),
                wrong=int(wrong_counts[k]),
            )
        )
    return tuple(points)
