"""How large the errors were, over all the cases of one test."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opcert.conformance.judging.elements import worst_at
from opcert.conformance.judging.error_curve import error_curve
from opcert.conformance.judging.errors import BINS, for_report
from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.expected import Bounded
from opcert.reports.records import CurvePoint, Errors, Worst

#: A case with a tensor of more elements is not kept in memory until the end of its test.
_LARGEST_KEPT = 1 << 14


class ErrorStatistics:
    """Adds up the errors of a test's outputs, into the `Errors` record for its report.

    The fields of `Errors`, in reports/records.py, say what each figure is.
    """

    def __init__(self) -> None:
        self._histogram = np.zeros(BINS, np.int64)
        self._unmeasured = self._unmeasured_wrong = 0
        self._worst_ulp = self._worst_share = 0.0
        #: Gives the record of the worst element. That takes long, and most are soon superseded.
        self._worst_at: Callable[[], Worst] | None = None
        self._curve: tuple[CurvePoint, ...] = ()

    def add(self, judgement: Judgement, output: int) -> None:
        """Counts one output, which must be a float with bounds."""
        comparison, got = judgement.comparisons[output], judgement.outputs[output]
        # Only the elements whose error was measured are counted.
        judged = got.size - comparison.unsampled - comparison.open - comparison.repeated
        errors = comparison.errors
        if errors is None:
            self.add_correct(judged)
            return
        self.add_correct(judged - errors.histogram.sum())
        self._histogram += errors.histogram
        self._unmeasured += errors.unmeasured
        self._unmeasured_wrong += errors.unmeasured_wrong
        self._worst_share = max(self._worst_share, errors.worst_share)
        if errors.worst_ulps.size > self._worst_ulp:
            self._worst_ulp, flat = errors.worst_ulps
            case, right = judgement.case, judgement.expected[output]
            self._worst_at = partial(worst_at, case, output, got, right, flat)
            if case.elements > _LARGEST_KEPT:
                worst = self._worst_at()
                self._worst_at = lambda: worst

    def add_correct(self, elements: int) -> None:
        """Counts some correctly rounded floats."""
        self._histogram[0] += elements

    def add_curve(self, judgement: Judgement) -> None:
        """Records the error as a curve over the input, for a case of one input and one output.

        A test has one curve, so later calls do nothing once it is recorded.
        """
        if self._curve:
            return
        right = judgement.expected[0].whole()
        if not isinstance(right, Bounded):  # only a sample of it has bounds
            return
        wrong = judgement.comparisons[0].wrong.listed()
        self._curve = error_curve(judgement.case.arrays[0], judgement.outputs[0], right, wrong)

    def record(self) -> Errors | None:
        """The totals, or None if no float was judged against bounds."""
        if not self._histogram.any():
            return None
        return Errors(
            worst_ulp=for_report(self._worst_ulp),
            worst_share=for_report(self._worst_share),
            histogram=tuple(self._histogram.tolist()),
            curve=self._curve,
            worst_at=self._worst_at() if self._worst_at else None,
            unmeasured=self._unmeasured,
            unmeasured_wrong=self._unmeasured_wrong,
        )
