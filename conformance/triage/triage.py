"""What becomes of each case of one test: it is waived, or graded and grouped."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opcert.backends.outcome import OutcomeKind
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.profiles import ProfileSearch
from opcert.conformance.grading.severity import Graded, graded
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.reruns import is_as_wrong, wrong_every_time
from opcert.conformance.settings.waivers import Waivers
from opcert.conformance.triage.facts.cases import Outline
from opcert.conformance.triage.grouping import Grouping
from opcert.conformance.triage.keys import wrong_alone
from opcert.conformance.waiving.findings import WaiverCheck, without_side_effects
from opcert.conformance.waiving.use import WaiverUse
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
        has_values = any(part.finding.wrong is not None for part in parts)
        again = Controls(judgement.findings[0], self.probe).again() if has_values else None
        if varies := bool(again and not is_as_wrong(judgement, again)):
            self.cases.unsteady.add(FailureKind.VALUE)
        known, faults = self._known, self._faults(name, judgement.findings, parts)
        worse = known.worsened(name, faults) if known else set()
        was_right = bool(known and name not in known.cases.failing)
        may_be_luck = bool(known and worse and all(map(known.may_be_luck, worse)))
        if may_be_luck and len(self.cases.confirmed) >= _MOST_CONFIRMED:
            worse, was_right = set() if varies else worse, False
        elif may_be_luck and (steady := self._worse_every_time(name, judgement, varies)):
            self.cases.confirmed.add(name)
            parts = self._graded(self._check.unwaived(tuple(steady)))
        elif may_be_luck:
            self.cases.unsteady |= {wrong.kind for wrong in worse}
            worse = set()
        self.cases.failing[name] = faults
        for part in parts:
            group = self.grouping.add(name, part, Wrong(part.finding.kind, part.severity) in worse)
            if group.is_new and was_right:
                alone = None if may_be_luck else wrong_alone(part.finding, self.probe)
                group.offer_newly_wrong(replace(part, finding=alone or part.finding))
            if part.finding.outcome.stopped:  # another crash may lose the backend for good
                self.grouping.make_example_now(group)

    def _graded(self, findings: Sequence[Finding]) -> list[Graded]:
        return [part for finding in findings for part in graded(finding, self.probe)]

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
        self, name: CaseName, judgement: Judgement, varies: bool
    ) -> list[Finding]:
        """If the wrong values vary, so does their severity, and only their number is compared."""
        known = self._known
        assert known

        def is_worse(left: list[Finding]) -> bool:
            parts = [] if varies else self._graded(self._check.unwaived(tuple(left)))
            return bool(known.worsened(name, self._faults(name, left, parts)))

        session, accuracy, left = self.probe.session, self.probe.accuracy, [*judgement.findings]
        if is_worse(left):
            left = wrong_every_time(left, session, accuracy, is_worse, restarts=True)
        return left if is_worse(left) else []


def _counts(findings: Iterable[Finding]) -> Counter[FailureKind]:
    counts = Counter[FailureKind]()
    for finding in findings:
        counts[finding.kind] += finding.count or 1
    return counts
