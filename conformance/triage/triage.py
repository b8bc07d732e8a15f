"""What becomes of each finding of one test: it is waived, or already known, or investigated."""

import time
from collections import Counter
from dataclasses import replace

from opcert.backends.outcome import OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.judging.waiving import waiver_for
from opcert.conformance.settings.conditions import Condition
from opcert.conformance.settings.waivers import Waivers
from opcert.conformance.triage.facts.collector import FactCollector
from opcert.conformance.triage.investigation import Investigation
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import Example
from opcert.reports.records import FailureKind
from opcert.strategies.build import GeneratedCase, assemble
from opcert.strategies.space import Space

# Once a test has failed, it goes on to look for faults of other kinds. But each crash costs a
# restart and each hang a wait, so it gives up at whichever of these limits comes first.
_MOST_SECONDS_LOST = 15.0
_MOST_RESTARTS_IN_A_ROW = 12
_MOST_INVESTIGATIONS = 3  # for one kind of finding, if each turns out to be intermittent


class GaveUp(Exception):
    """A test that has already failed costs too many restarts to go on."""


class Triage:
    def __init__(
        self, session: Session, space: Space, accuracy: Accuracy, waivers: Waivers
    ) -> None:
        self.session, self.space, self.accuracy, self.waivers = session, space, accuracy, waivers
        #: The first finding of each kind that no waiver excuses, shrunk and confirmed.
        self.confirmed: dict[FailureKind, Finding] = {}
        #: The number of cases, by the waiver's id and the kind of failure.
        self.waived = Counter[tuple[str, FailureKind]]()
        self.facts = FactCollector(space, accuracy)
        self._investigated = Counter[FailureKind]()
        self._restarts_in_a_row, self._seconds_lost, self._slowest = 0, 0.0, 0.0

    @property
    def timeout(self) -> float | None:
        """A shorter time limit once a hang is confirmed, since another would add nothing."""
        if FailureKind.TIMEOUT not in self.confirmed:
            return None
        return min(max(20 * self._slowest, 1), self.session.spec.timeout)

    def give_up_if_too_costly(self, cases_left: int) -> None:
        in_a_row = self._restarts_in_a_row >= _MOST_RESTARTS_IN_A_ROW
        if in_a_row or self._seconds_lost > _MOST_SECONDS_LOST:
            raise GaveUp(f"{cases_left} cases were not run after repeated failures")

    def add(self, case: GeneratedCase, judgement: Judgement, seconds: float) -> bool:
        """Follow up a case that took this long. Says whether it failed and cost a restart."""
        if judgement.outcome.kind is OutcomeKind.DECLINED:
            return False
        if not self._follow_up(case, judgement) or not judgement.outcome.kind.needs_restart:
            self._restarts_in_a_row, self._slowest = 0, max(self._slowest, seconds)
            return False
        began = time.monotonic()
        self.session.open()
        self._seconds_lost += min(seconds, 1) + time.monotonic() - began
        self._restarts_in_a_row += 1
        return True

    def add_replayed(self, example: Example, judgement: Judgement) -> None:
        """A stored example has been shrunk and confirmed already."""
        facts = ("this is a stored example, and it still fails",)
        size = example.failure.input_elements
        for finding in judgement.findings:
            finding = replace(finding, earlier=example.earlier, repeats=example.repeats)
            self._record(replace(finding, facts=facts, input_elements=size))

    def _follow_up(self, case: GeneratedCase, judgement: Judgement) -> bool:
        """Says whether the case counts toward a failure."""
        unwaived = []
        for finding in judgement.findings:
            if id := waiver_for(finding, self.waivers, self.accuracy):
                self.waived[id, finding.kind] += 1
                self._retry_without_special_values(case, self.waivers[id].when)
            else:
                unwaived.append(finding)
        self.facts.add(judgement, unwaived)
        new = [finding for finding in unwaived if finding.kind not in self.confirmed]
        history = self.session.earlier_calls() if new else []
        context = self.session, self.space, self.accuracy, self.waivers
        for finding in new:
            investigation = Investigation(*context, finding)
            if not self._is_known_to_be_flaky(investigation):
                self._investigated[finding.kind] += 1
                self._record(investigation.run(history))
        return bool(unwaived and self.confirmed)

    def _record(self, finding: Finding) -> None:
        if id := waiver_for(finding, self.waivers, self.accuracy):
            self.waived[id, finding.failure_kind] += 1
        else:
            self.confirmed.setdefault(finding.failure_kind, finding)

    def _is_known_to_be_flaky(self, investigation: Investigation) -> bool:
        """Whether this kind of finding has proved intermittent before, and seems so again."""
        finding, flaky = investigation.finding, FailureKind.NONDETERMINISTIC
        times = self._investigated[finding.kind]
        if flaky in self.confirmed and times >= _MOST_INVESTIGATIONS:
            return True
        known = flaky in self.confirmed or waiver_for(finding, self.waivers, self.accuracy, flaky)
        return bool(times and known) and not all(investigation.rerun() for _ in range(4))

    def _retry_without_special_values(self, case: GeneratedCase, when: Condition | None) -> None:
        """A waiver for NaN inputs must not excuse the rest of a tensor that has one NaN."""
        if not (when and when.contains):
            return
        data = {place: when.without_special_values(array) for place, array in case.data.items()}
        plain = assemble(self.space, case.recipe, case.form, data, self.accuracy)
        if not when.holds(plain):  # the operator's `valid` function may bring such values back
            judgement = run_and_judge(self.session, plain, self.accuracy, plain.expected)
            self._follow_up(plain, judgement)
