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

_MOST_RESTARTS = 5  # after this many, the other backend gets no more cases of this test


class CrossCheck:
    def __init__(self, name: str, other: Session, accuracy: Accuracy) -> None:
        """`name` is that of the backend under test, and `accuracy` is the other backend's."""
        self.name, self.other, self.accuracy = name, other, accuracy
        self._identical = self._restarts = 0
        #: The cases that differ, by whether each of the two backends is right.
        self._sides = Counter[tuple[bool, bool]]()
        self._first: str | None = None

    @classmethod
    def start(cls, test: Test, plan: Plan, other: Session) -> "CrossCheck | None":
        """None if the other backend cannot run this test."""
        with suppress(BackendError):  # the session keeps the reason, and the report shows it
            if other.supports(test.entry):
                return cls(test.backend, other, plan.accuracy(test, other.open()))
        return None

    def add(self, ours: Judgement) -> None:
        if ours.outcome.kind is OutcomeKind.DECLINED:
            return
        try:
            if why_withheld(ours.case, self.other.open()) or self._restarts >= _MOST_RESTARTS:
                return
            theirs = run_and_judge(self.other, ours.case, self.accuracy)
        except BackendError:
            return
        self._restarts += theirs.outcome.kind.needs_restart
        if theirs.outcome.kind is OutcomeKind.DECLINED:
            return
        if _same(ours, theirs):
            self._identical += 1
            return
        self._sides[not ours.findings, not theirs.findings] += 1
        if not self._first and (ours.findings or theirs.findings):
            self._first = self._describe(ours, theirs)

    def _describe(self, ours: Judgement, theirs: Judgement) -> str:
        names = self.name, self.other.spec.name
        finding, name = (
            (ours.findings[0], names[0]) if ours.findings else (theirs.findings[0], names[1])
        )
        mismatch = finding.failure().mismatch
        if not (mismatch and ours.comparisons and theirs.comparisons):
            return f"{name}: {finding.kind}: {finding.message}"
        a, b = (number(j.outputs[finding.output][finding.at]) for j in (ours, theirs))
        return (
            f"at {list(finding.at)} of {list(finding.expected[finding.output].shape)}, {names[0]} "
            f"gives {a.text}, {names[1]} gives {b.text}, and {accepted_text(mismatch)} is accepted"
        )

    def record(self) -> Against:
        sides = [self._sides[ours, theirs] for ours in (True, False) for theirs in (True, False)]
        compared = self._identical + sum(sides)
        both, this, other, neither = sides
        name = self.other.spec.name
        return Against(name, compared, self._identical, both, this, other, neither, self._first)


def _same(ours: Judgement, theirs: Judgement) -> bool:
    if not (ours.comparisons and theirs.comparisons):
        return False
    pairs = zip(ours.outputs, theirs.outputs, strict=True)
    same_kinds = [f.kind for f in ours.findings] == [f.kind for f in theirs.findings]
    return same_kinds and not any(
        Exact(a if a.dtype != bool else a.view(np.uint8) != 0).compare(b, ()).wrong.size
        for a, b in pairs
    )
