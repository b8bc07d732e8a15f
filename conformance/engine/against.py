"""Comparing two backends directly, with the reference as the umpire."""

from collections import Counter

import numpy as np

from opcert.backends.outcome import BackendError, Ending
from opcert.conformance.examiner import Examiner, is_exempt, past_limits
from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.expected import Exact
from opcert.reports.records import Against
from opcert.reports.text.failure import accepted_text
from opcert.reports.text.numbers import number

_MOST_LOSSES = 5  # crashes and the like, after which the other backend is left alone in this test


class Duel:
    def __init__(self, name: str, other: Examiner) -> None:
        self.name, self.other = name, other
        self._identical = self._losses = 0
        self._sides = Counter[tuple[bool, bool]]()
        self._first: str | None = None

    def add(self, ours: Judgement) -> None:
        case, station = ours.case, self.other.station
        try:
            declared = station.ready()
            if self._losses >= _MOST_LOSSES or is_exempt(case, declared):
                return
            if past_limits(case, declared):
                return
            theirs = self.other.examine(case)
        except BackendError:
            return  # the station keeps the reason, and the report shows it
        self._losses += theirs.outcome.ending.spoils
        if theirs.outcome.ending is Ending.DECLINED:
            return
        if _same(ours, theirs):
            self._identical += 1
            return
        self._sides[not ours.findings, not theirs.findings] += 1
        if not self._first and (ours.findings or theirs.findings):
            self._first = self._describe(ours, theirs)

    def _describe(self, ours: Judgement, theirs: Judgement) -> str:
        names = self.name, self.other.station.name
        finding, name = (
            (ours.findings[0], names[0]) if ours.findings else (theirs.findings[0], names[1])
        )
        mismatch = finding.failure().mismatch
        if not (mismatch and ours.comparisons and theirs.comparisons):
            return f"{name}: {finding.kind}: {finding.message}"
        a, b = (number(j.outcome.outputs[finding.output][finding.at]) for j in (ours, theirs))
        return (
            f"at {list(finding.at)} of {list(finding.expected[finding.output].shape)}, {names[0]} "
            f"gives {a.text}, {names[1]} gives {b.text}, and {accepted_text(mismatch)} is accepted"
        )

    def record(self) -> Against:
        sides = [self._sides[ours, theirs] for ours in (True, False) for theirs in (True, False)]
        compared = self._identical + sum(sides)
        both, this, other, neither = sides
        name = self.other.station.name
        return Against(name, compared, self._identical, both, this, other, neither, self._first)


def _same(ours: Judgement, theirs: Judgement) -> bool:
    if not (ours.comparisons and theirs.comparisons):
        return False
    pairs = zip(ours.outcome.outputs, theirs.outcome.outputs, strict=True)
    same_kinds = [f.kind for f in ours.findings] == [f.kind for f in theirs.findings]
    return same_kinds and not any(
        Exact(a if a.dtype != bool else a.view(np.uint8) != 0).compare(b, ()).wrong.size
        for a, b in pairs
    )
