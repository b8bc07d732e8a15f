"""What becomes of each case of one test: it is waived, or graded and grouped."""

from dataclasses import replace

from opcert.backends.outcome import OutcomeKind
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.profiles import ProfileSearch
from opcert.conformance.grading.severity import Graded
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.settings.waivers import Waivers
from opcert.conformance.triage.facts.cases import Outline
from opcert.conformance.triage.failing_case import FailingCase
from opcert.conformance.triage.grouping import Grouping
from opcert.conformance.triage.keys import wrong_alone
from opcert.conformance.triage.regressions import Regression, RegressionCheck
from opcert.conformance.waiving.findings import WaiverCheck
from opcert.conformance.waiving.use import WaiverUse
from opcert.reports.diff.known import Known
from opcert.reports.ledger import CaseName, CaseOutcomes, Wrong
from opcert.reports.records import FailureKind, Severity


class Triage:
    """Receives every judged case of one test. failures.py then makes its report from this."""

    def __init__(self, probe: Probe, waivers: Waivers, known: Known | None = None) -> None:
        """`known` is what a baseline recorded for the same cases. It is None outside a gate."""
        self.probe = probe
        check = WaiverCheck(waivers, probe.space, probe.accuracy)
        self.waivers = WaiverUse(probe.session, check)
        self.grouping = Grouping(probe, check)
        #: Looks for a looser profile under which the whole test would pass.
        self.profiles = ProfileSearch(check)
        #: The ledger: what became of each case.
        self.cases = CaseOutcomes()
        #: The shapes and attributes of the passing cases, to contrast with the failing ones.
        self.passed: list[Outline] = []
        self._gate = RegressionCheck(known, probe, check, self.cases) if known else None

    @property
    def has_gross_fault(self) -> bool:
        return any(group.severity is Severity.GROSS for group in self.grouping.groups.values())

    def add(self, name: CaseName, judgement: Judgement) -> bool:
        """Waives, grades and groups a case's findings, and enters the case in the ledger.

        Returns True if the case failed in a way that no waiver excuses.
        """
        if judgement.outcome.kind is OutcomeKind.DECLINED:
            if not judgement.outcome.is_invalid:  # the backend refused it, and not the reference
                self.cases.declined.add(name)
            return False
        has_failed = False
        # The case itself, and then any variant of it that a waiver asks for.
        for run, unwaived in self.waivers.unwaived(judgement):
            # Only a planned case has a number, and can be built again from its recipe.
            is_planned_case = run is judgement and isinstance(name, int)
            self.profiles.add(run, unwaived, has_recipe=is_planned_case)
            if unwaived:
                has_failed = True
            if run.findings:
                self._enter(FailingCase(name, run, unwaived, self.probe, self.cases.faults(name)))
        if not judgement.findings:
            self.passed.append(Outline.of(judgement.case))
        self.cases.unsteady |= self.waivers.intermittent
        # If grading could not make all its calls, another run may grade the case differently. So it
        # is not listed as judged, and a gate does not compare its counts.
        if not self.probe.was_cut_short:
            self.cases.judged.add(name)
        return has_failed

    def _enter(self, case: FailingCase) -> None:
        """Puts a failing case in the ledger, and each of its graded parts in a group."""
        if case.values_vary:
            self.cases.unsteady.add(FailureKind.VALUE)
        regression = self._gate.regression_in(case) if self._gate else None
        self.cases.failing[case.name] = case.faults
        for part in regression.parts if regression else case.parts:
            way = Wrong(part.finding.kind, part.severity)
            is_new = regression is not None and way in regression.ways
            group = self.grouping.add(case.name, part, is_new)
            if regression and regression.was_right and group.is_new:
                group.offer_newly_wrong(self._cut_down(part, regression))
            if part.finding.outcome.stopped:  # another crash may lose the backend for good
                self.grouping.make_example_now(group)

    def _cut_down(self, part: Graded, regression: Regression) -> Graded:
        """The part on a case of only its first wrong element, if that fails too. Else the part."""
        alone = None if regression.may_be_luck else wrong_alone(part.finding, self.probe)
        return replace(part, finding=alone) if alone else part
