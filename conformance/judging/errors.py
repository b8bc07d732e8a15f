"""The errors of an output as a few counts, which can be added up over its pieces."""

from typing import NamedTuple

import numpy as np

from opcert.reference.acceptance.expected import Comparison
from opcert.reports.records import HISTOGRAM_EDGES
from opcert.specs.dtypes import Array, DType, most_ulps

#: Correctly rounded, then up to each edge, then past the last.
BINS = len(HISTOGRAM_EDGES) + 2


class ErrorCounts(NamedTuple):
    """Of the judged floats that are not correctly rounded."""

    histogram: Array
    #: Those whose error is too large for ULP to describe, and how many of them are wrong.
    unmeasured: int
    unmeasured_wrong: int
    worst_share: float
    #: The largest measured error, and the flat index of the first element that has it.
    worst_ulps: float
    worst_at: int

    @classmethod
    def of(cls, comparison: Comparison, dtype: DType, start: int = 0) -> "ErrorCounts":
        """For a comparison with some inexact elements, of the piece that begins at `start`."""
        measured = comparison.ulps <= most_ulps(dtype)
        ulps = np.where(measured, comparison.ulps, 0)
        histogram = np.bincount(np.searchsorted(HISTOGRAM_EDGES, ulps[measured]) + 1, None, BINS)
        others, worst = comparison.inexact[~measured], ulps.argmax()
        histogram[-1] += others.size
        wrong = int(np.isin(others, comparison.wrong).sum()) if others.size else 0
        share, at = largest(comparison.shares), start + int(comparison.inexact[worst])
        return cls(histogram, others.size, wrong, share, float(ulps[worst]), at)

    def joined(self, later: "ErrorCounts") -> "ErrorCounts":
        worse = later if later.worst_ulps > self.worst_ulps else self
        return ErrorCounts(
            self.histogram + later.histogram,
            self.unmeasured + later.unmeasured,
            self.unmeasured_wrong + later.unmeasured_wrong,
            max(self.worst_share, later.worst_share),
            worse.worst_ulps,
            worse.worst_at,
        )


def largest(values: Array) -> float:
    """The largest that is finite."""
    return float(np.max(values, initial=0, where=values < 1e308))
