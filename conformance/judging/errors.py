"""The errors of an output as a few counts, which can be added up over its pieces."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opcert.reference.acceptance.expected import Differences
from opcert.reports.records import HISTOGRAM_EDGES
from opcert.specs.dtypes import Array, DType, most_ulps

#: A histogram has a bin for correctly rounded results, one up to each edge, and one past the last.
BINS = len(HISTOGRAM_EDGES) + 2
_EDGES = np.array(HISTOGRAM_EDGES, float)
#: A report holds no larger number, since JSON has no infinity.
_LARGEST_REPORTED = 1e308


class Peak(NamedTuple):
    """The largest of some errors, and the flat index of the first element that has it.

    If there is no error, both are 0.
    """

    size: float
    at: int

    @classmethod
    def of(cls, errors: Array, flat: Array, counted: Array) -> "Peak":
        """The largest of the errors that `counted` marks. `flat` has the index of each error."""
        errors = np.where(counted, errors, 0)
        place = errors.argmax()
        return cls(float(errors[place]), int(flat[place]) if errors[place] else 0)

    def or_later(self, later: "Peak") -> "Peak":
        """The larger of two peaks. On a tie it is this one, which comes first in the output."""
        return later if later.size > self.size else self


@dataclass(frozen=True, eq=False)
class ErrorCounts:
    """Statistics of the judged floats that are not correctly rounded, accepted or not."""

    #: The number of elements by their error in ULP. The bin for correctly rounded results is 0.
    histogram: Array
    #: How many errors are larger than the value itself, so that ULP do not describe them, and how
    #: many of those are not accepted.
    unmeasured: int
    unmeasured_wrong: int
    #: The largest of the other errors, in ULP.
    worst_ulps: Peak
    #: The largest ratio of an error to the allowed error. Above 1, the element is wrong.
    worst_share: float
    #: The largest such ratio that is at most 1: where the kernel came nearest to failing.
    nearest_miss: Peak

    @classmethod
    def of(cls, found: Differences, dtype: DType) -> "ErrorCounts":
        """The counts for one piece of an output. It must have at least one inexact element."""
        is_measured = found.ulps <= most_ulps(dtype)
        bins = _EDGES.searchsorted(found.ulps[is_measured]) + 1
        histogram = np.bincount(bins, minlength=BINS)
        unmeasured = found.inexact[~is_measured]
        histogram[-1] += unmeasured.size
        wrong = found.wrong  # it is ascending, so searching is far quicker than `np.isin`
        among_wrong = wrong.searchsorted(unmeasured, "right") - wrong.searchsorted(unmeasured)
        return cls(
            histogram=histogram,
            unmeasured=unmeasured.size,
            unmeasured_wrong=int(among_wrong.sum()),
            worst_ulps=Peak.of(found.ulps, found.inexact, is_measured),
            worst_share=largest_finite(found.shares),
            nearest_miss=Peak.of(found.shares, found.inexact, found.shares <= 1),
        )

    def joined(self, later: "ErrorCounts") -> "ErrorCounts":
        """The counts of this part of an output and a later part together."""
        return ErrorCounts(
            histogram=self.histogram + later.histogram,
            unmeasured=self.unmeasured + later.unmeasured,
            unmeasured_wrong=self.unmeasured_wrong + later.unmeasured_wrong,
            worst_ulps=self.worst_ulps.or_later(later.worst_ulps),
            worst_share=max(self.worst_share, later.worst_share),
            nearest_miss=self.nearest_miss.or_later(later.nearest_miss),
        )


def largest_finite(values: Array) -> float:
    """The largest finite value, or 0 if no value is positive and finite."""
    return float(values.max(initial=0, where=values < _LARGEST_REPORTED))


def for_report(value: float) -> float:
    """The value, made finite and rounded to four digits."""
    finite = min(max(value, -_LARGEST_REPORTED), _LARGEST_REPORTED)
    return float(f"{finite:.4g}")
