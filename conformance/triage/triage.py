"""What becomes of each finding of one test: it is waived, or passed on to be sorted into faults."""

import time
from collections import Counter
from dataclasses import replace
from math import prod

from opcert.backends.outcome import OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.judging.waiving import WaiverCheck, without_side_effects
from opcert.conformance.settings.conditions import Condition
from opcert.conformance.settings.waivers import Waivers
from opcert.conformance.triage.profiles import ProfileSearch
from opcert.conformance.triage.sorting import FaultSorter
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import Example, can_store
from opcert.reports.records import FailureKind, Result, Waived
from opcert.strategies.build import GeneratedCase, assemble
from opcert.strategies.space import Space

# Once a test has failed, it goes on to look for other faults. But each crash costs a restart and
# each hang a wait, so it gives up at whichever of these limits comes first.
_MOST_SECONDS_LOST = 15.0
_MOST_RESTARTS_IN_A_ROW = 12


class GaveUp(Exception):
    """A test that has already failed costs too many restarts, or too much memory, to go on."""


class Triage:
    def __init__(
        self, session: Session, space: Space, accuracy: Accuracy, waivers: Waivers
    ) -> None:
        self.session, self.space, self.accuracy = session, space, accuracy
        self._check = WaiverCheck(waivers, space, accuracy)
        self.sorter = FaultSorter(session, self._check)
        self.profiles = ProfileSearch(self._check)
        #: The number of cases, by the waiver's id and the kind of failure.
        self._waived = Counter[tuple[str, FailureKind]]()
        self._waived_elements = self._waived_cases = self._never_returned = 0
        self._restarts_in_a_row, self._seconds_lost, self._slowest = 0, 0.0, 0.0
        self._holds_too_much = False

    @property
    def timeout(self) -> float | None:
        """A shorter time limit once a hang is confirmed, since another would add nothing."""
        if all(fault.finding.kind is not FailureKind.TIMEOUT for fault in self.sorter.faults):
            return None
        return min(max(20 * self._slowest, 1), self.session.spec.timeout)

    def give_up_if_too_costly(self, cases_left: int) -> None:
        in_a_row = self._restarts_in_a_row >= _MOST_RESTARTS_IN_A_ROW
        if in_a_row or self._seconds_lost > _MOST_SECONDS_LOST:
            raise GaveUp(f"{cases_left} cases were not run after repeated failures")
        if self._holds_too_much:  # its tensors are kept for the report, and leave no room for more
            raise GaveUp(f"stopped after a very large case failed, with {cases_left} more to run")

    def add(self, case: GeneratedCase, judgement: Judgement) -> bool:
        """Follow up a case. Says whether it failed and cost a restart."""
        outcome = judgement.outcome
        if outcome.kind is OutcomeKind.DECLINED:
            return False
        findings = self._unwaived(judgement, counted=True)
        self.profiles.add(case, judgement, findings)
        self.sorter.add(judgement, findings)
        self._holds_too_much |= bool(findings) and not can_store(case)
        if not (outcome.stopped and findings):
            self._restarts_in_a_row, self._slowest = 0, max(self._slowest, outcome.seconds)
            return False
        began = time.monotonic()
        self.session.open()
        self._seconds_lost += min(outcome.seconds, 1) + time.monotonic() - began
        self._restarts_in_a_row += 1
        return True

    def add_replayed(self, example: Example, judgement: Judgement) -> None:
        """A stored example has been shrunk and confirmed already."""
        earlier, repeats = example.earlier, example.repeats
        findings = tuple(replace(f, earlier=earlier, repeats=repeats) for f in judgement.findings)
        facts, size = (
            ("this is a stored example, and it still fails",),
            example.failure.input_elements,
        )
        left = self._unwaived(replace(judgement, findings=findings), counted=True)
        self.profiles.add(None, judgement, left)
        for finding in left:
            self.sorter.add_stored(replace(finding, facts=facts, input_elements=size))

    def counted(self, result: Result) -> Result:
        """The result with the counts of what was waived."""
        return replace(
            result,
            elements=result.elements + self._never_returned,
            waived=tuple(Waived(id, kind, cases) for (id, kind), cases in self._waived.items()),
            waived_elements=self._waived_elements,
            waived_cases=self._waived_cases,
            unexamined_cases=self.sorter.unexamined,
        )

    def _unwaived(self, judgement: Judgement, counted: bool) -> list[Finding]:
        findings, used, excused = [], set(), 0
        for finding in judgement.findings:
            left, ids = self._check.apply(finding)
            used |= {(id, finding.failure_kind) for id in ids}
            if left and left.repeats == 1:
                left, ids = self._waive_if_intermittent(left)
                used |= {(id, FailureKind.NONDETERMINISTIC) for id in ids}
            findings += [left] if left else []
            excused += finding.count - (left.count if left else 0)
        self._waived.update(sorted(used))
        if used and counted:
            self._count_excused(judgement, excused)
        if isinstance(case := judgement.case, GeneratedCase):
            for id, _ in sorted(used):
                self._retry_without_special_values(case, self._check.waivers[id].when)
        return without_side_effects(findings)

    def _count_excused(self, judgement: Judgement, excused: int) -> None:
        elements = sum(prod(output.shape) for output in judgement.case.call.outputs)
        open = sum(comparison.open for comparison in judgement.comparisons)
        if not judgement.comparisons:
            excused = elements
            self._never_returned += elements
        self._waived_elements += excused
        # The tally has counted a case that is mostly open already.
        self._waived_cases += 2 * open < elements <= 2 * (open + excused)

    def _waive_if_intermittent(self, finding: Finding) -> tuple[Finding | None, list[str]]:
        """A waiver for nondeterminism excuses only what is seen to come right when it is rerun."""
        flaky, waivers = FailureKind.NONDETERMINISTIC, self._check.waivers.values()
        if replace(finding, repeats=2).failure_kind is not flaky or not any(
            flaky in waiver.kind for waiver in waivers
        ):
            return finding, []
        if finding.all_wrong:  # reruns would vouch only for a sample of the elements
            return finding, []
        left, ids = self._check.apply(finding, flaky)
        if not ids or left:
            return finding, []
        steady = self.sorter.isolation.steady_part(finding)
        return steady, ids if steady is not finding else []

    def _retry_without_special_values(self, case: GeneratedCase, when: Condition | None) -> None:
        """A waiver for NaN inputs must not excuse the rest of a tensor that has one NaN."""
        if not (when and when.contains):
            return
        data = {place: when.without_special_values(array) for place, array in case.data.items()}
        plain = assemble(self.space, case.recipe, case.form, data, self.accuracy)
        if not when.holds(plain):  # the operator's `valid` function may bring such values back
            judgement = run_and_judge(self.session, plain, self.accuracy, plain.expected)
            findings = self._unwaived(judgement, counted=False)
            self.profiles.add(None, judgement, findings)
            self.sorter.add(judgement, findings)
