"""Running each case on a second backend too. Where they differ, the reference decides."""

from collections import Counter
from contextlib import suppress

import numpy as np

from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.planning.limits import why_withheld
from opcert.conformance.planning.plan import Plan, Test
from opcert.reference.acceptance.expected import Exact
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import Against
from opcert.reports.text.failure import accepted_text
from opcert.reports.text.numbers import number
from opcert.specs.dtypes import Array

_MOST_RESTARTS = 5  # after this many, the other backend gets no more cases of this test


class CrossCheck:
    """Compares the backend under test with the one that `--against` names, in one test."""

    def __init__(self, name: str, other: Session, accuracy: Accuracy) -> None:
        """`name` is that of the backend under test, and `accuracy` is the other backend's."""
        self.name, self.other, self.accuracy = name, other, accuracy
        self._identical = self._restarts = 0
        #: The cases that differ, by whether this backend is right and whether the other is.
        self._differing = Counter[tuple[bool, bool]]()
        self._first_difference: str | None = None

    @classmethod
    def start(cls, test: Test, plan: Plan, other: Session) -> "CrossCheck | None":
        """A comparison for this test, or None if the other backend cannot run it."""
        with suppress(BackendError):  # the session keeps the reason, and the report shows it
            if other.supports(test.entry):
                return cls(test.backend, other, plan.accuracy(test, other.open()))
        return None

    def add(self, ours: Judgement) -> None:
        """Runs a judged case on the other backend too, and counts how the two compare.

        A case that either backend declines is not counted.
        """
        if ours.outcome.kind is OutcomeKind.DECLINED:
            return
        try:
            if why_withheld(ours.case, self.other.open()) or self._restarts >= _MOST_RESTARTS:
                return
            theirs = run_and_judge(self.other, ours.case, self.accuracy)
        except BackendError:
            return
        if theirs.outcome.kind.needs_restart:
            self._restarts += 1
        if theirs.outcome.kind is OutcomeKind.DECLINED:
            return
        if _are_identical(ours, theirs):
            self._identical += 1
            return
        self._differing[not ours.findings, not theirs.findings] += 1
        if not self._first_difference and (ours.findings or theirs.findings):
            self._first_difference = self._describe(ours, theirs)

    def _describe(self, ours: Judgement, theirs: Judgement) -> str:
        """A sentence about the first finding, on whichever side has one."""
        other_name = self.other.spec.name
        finding = (ours.findings or theirs.findings)[0]
        mismatch = finding.failure().mismatch
        # There are no values to compare after a crash, or for a finding of another kind.
        if not (mismatch and ours.comparisons and theirs.comparisons):
            culprit = self.name if ours.findings else other_name
            return f"{culprit}: {finding.kind}: {finding.message}"
        our_value = number(ours.outputs[finding.output][finding.at])
        their_value = number(theirs.outputs[finding.output][finding.at])
        return (
            f"at {list(finding.at)} of {list(finding.right.shape)}, "
            f"{self.name} gives {our_value.text}, {other_name} gives {their_value.text}, "
            f"and {accepted_text(mismatch)} is accepted"
        )

    def record(self) -> Against:
        """The counts so far, for the test's result."""
        return Against(
            backend=self.other.spec.name,
            compared=self._identical + self._differing.total(),
            identical=self._identical,
            both_right=self._differing[True, True],
            only_this_right=self._differing[True, False],
            only_other_right=self._differing[False, True],
            neither_right=self._differing[False, False],
            first_difference=self._first_difference,
        )


def _are_identical(ours: Judgement, theirs: Judgement) -> bool:
    """Whether both calls returned the same values, and have the same kinds of finding."""
    if not (ours.comparisons and theirs.comparisons):
        return False
    if [found.kind for found in ours.findings] != [found.kind for found in theirs.findings]:
        return False
    return all(map(_have_same_values, ours.outputs, theirs.outputs))


def _have_same_values(ours: Array, theirs: Array) -> bool:
    """Whether two outputs are equal, by the rule for a result that must be exact."""
    if ours.dtype == bool:
        ours = ours.view(np.uint8) != 0  # a kernel may store any non-zero byte for true
    return not any(piece.wrong.size for piece in Exact(ours).differences(theirs, ()))
