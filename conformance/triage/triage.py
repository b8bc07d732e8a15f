"""What becomes of each case of one test: it is waived, or graded and grouped."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opcert.backends.outcome import OutcomeKind
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.reruns import is_as_wrong, wrong_every_time
from opcert.conformance.judging.waiver_use import WaiverUse
from opcert.conformance.judging.waiving import WaiverCheck, without_side_effects
from opcert.conformance.settings.waivers import Waivers
from opcert.conformance.triage.facts.cases import Outline
from opcert.conformance.triage.grouping import Grouping
from opcert.conformance.triage.keys import Keys
from opcert.conformance.triage.probe import Probe
from opcert.conformance.triage.profiles import ProfileSearch
from opcert.conformance.triage.severity import Graded, graded
from opcert.reports.diff.known import Known
from opcert.reports.ledger import SEARCH, CaseName, Cases, Faults, Wrong
from opcert.reports.records import FailureKind

#: Once so many cases are confirmed to be worse than in the baseline, the gate is red anyway.
_MOST_CONFIRMED = 3


class Triage:
    def __init__(self, probe: Probe, waivers: Waivers, known: Known | None = None) -> None:
        """`known` is what a baseline says of these very cases."""
        self.probe, self._known = probe, known
        self._check = WaiverCheck(waivers, probe.space, probe.accuracy)
        self.waivers = WaiverUse(probe.session, self._check)
        self.grouping = Grouping(probe, self._check)
        self.profiles = ProfileSearch(self._check)
        self.cases = Cases()
        self.passed: list[Outline] = []

    def add(self, name: CaseName, judgement: Judgement) -> bool:
        """Follow up a case, and enter it in the ledger. Says whether it failed."""
        if judgement.outcome.kind is OutcomeKind.DECLINED:
            if not judgement.outcome.is_invalid:
                self.cases.declined.add(name)
            return False
        has_failed = False
        for own, findings in self.waivers.unwaived(judgement):
            self.profiles.add(own, findings, has_recipe=own is judgement and isinstance(name, int))
            has_failed |= bool(findings)
            if own.findings:
                self._enter(name, own, self._graded(findings))
        if not judgement.findings:
            self.passed.append(Outline.of(judgement.case))
        self.cases.unsteady |= self.waivers.intermittent
        if not self.probe.was_cut_short:  # another run would grade the case otherwise
            self.cases.judged.add(name)
        return has_failed

    def _enter(self, name: CaseName, judgement: Judgement, parts: list[Graded]) -> None:
        keys, known = Keys(judgement.case, self.probe), self._known
        again = keys.again if any(part.finding.wrong is not None for part in parts) else None
        varies = bool(again and not is_as_wrong(judgement, again))
        self.cases.unsteady |= {FailureKind.VALUE} if varies else set()
        faults = self._faults(name, judgement.findings, parts)
        worse = known.worsened(name, faults) if known else set()
        was_right = bool(known and name not in known.cases.failing)
        if known and worse and all(map(known.may_be_luck, worse)):
            if len(self.cases.confirmed) >= _MOST_CONFIRMED:
                worse, was_right = set() if varies else worse, False
            elif steady := self._worse_every_time(name, judgement, known, varies):
                self.cases.confirmed.add(name)
                parts, keys.is_cut_kept = self._graded(self._check.unwaived(tuple(steady))), False
            else:
                self.cases.unsteady |= {wrong.kind for wrong in worse}
                worse = set()
        self.cases.failing[name] = faults
        self.grouping.add(name, parts, keys, worse, was_right)

    def _graded(self, findings: Sequence[Finding]) -> list[Graded]:
        return [part for one in findings for part in _adding_up(graded(one, self.probe), one.count)]

    def _faults(self, name: CaseName, every: Sequence[Finding], parts: Sequence[Graded]) -> Faults:
        """`parts` are the unwaived ones of the findings. A case may be entered twice."""
        faults, unwaived = Faults(), _counts(part.finding for part in parts)
        for part in parts:
            faults[Wrong(part.finding.kind, part.severity)] += part.finding.count or 1
        for kind, count in (_counts(without_side_effects([*every])) - unwaived).items():
            faults[Wrong(kind, None)] = count
        # The search's cases follow from the kernel's errors, so their counts cannot be compared.
        return Faults(faults.keys()) if name == SEARCH else faults + self.cases.faults(name)

    def _worse_every_time(
        self, name: CaseName, judgement: Judgement, known: Known, varies: bool
    ) -> list[Finding]:
        """If the wrong values vary, so does their severity, and only their number is compared."""

        def is_worse(left: list[Finding]) -> bool:
            parts = [] if varies else self._graded(self._check.unwaived(tuple(left)))
            return bool(known.worsened(name, self._faults(name, left, parts)))

        session, accuracy, left = self.probe.session, self.probe.accuracy, [*judgement.findings]
        if is_worse(left):
            left = wrong_every_time(left, session, accuracy, is_worse, restarts=True)
        return left if is_worse(left) else []


def _adding_up(parts: list[Graded], count: int) -> list[Graded]:
    """Where only a sample of the wrong elements is listed, each part's count is an estimate."""
    *others, largest = sorted(parts, key=lambda part: part.finding.count)
    if (finding := largest.finding).weight == 1 or finding.wrong is None or not others:
        return parts
    weight = (count - sum(part.finding.count for part in others)) / finding.wrong.size
    return [*others, replace(largest, finding=replace(finding, weight=weight))]


def _counts(findings: Iterable[Finding]) -> Counter[FailureKind]:
    counts = Counter[FailureKind]()
    for finding in findings:
        counts[finding.kind] += finding.count or 1
    return counts
