"""In a gate: whether a failing case is worse than in the baseline, and not just by chance.

A *way* (`Wrong`) is a kind of failure with a severity, such as gross wrong values. A case is worse
if more of its elements go wrong in some way. If the baseline saw that kind of failure come and go,
the call is repeated, and only what is wrong every time counts.
"""

from dataclasses import dataclass

from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.reruns import wrong_every_time
from opcert.conformance.triage.failing_case import FailingCase
from opcert.conformance.waiving.findings import WaiverCheck
from opcert.reports.diff.known import Known
from opcert.reports.ledger import CaseOutcomes, Wrong

#: Once this many cases are confirmed to be worse, the gate fails anyway, so no more are repeated.
_MOST_CONFIRMED = 3


@dataclass(frozen=True)
class Regression:
    """How one case is worse than in the baseline."""

    #: The ways in which it has become worse.
    ways: set[Wrong]
    #: Its findings, split by severity. If it was repeated, only what was wrong every time.
    parts: list[Graded]
    #: Whether the case passed in the baseline, which makes it the best kind of example.
    was_right: bool
    #: Whether such failures have been seen to come and go.
    may_be_luck: bool


@dataclass(frozen=True)
class RegressionCheck:
    """Compares the failing cases of one test with the baseline."""

    #: What the baseline recorded for the same cases.
    known: Known
    probe: Probe
    waivers: WaiverCheck
    #: The test's ledger. It is told which cases are confirmed, and which kinds are unsteady.
    outcomes: CaseOutcomes

    def regression_in(self, case: FailingCase) -> Regression | None:
        """How the case is worse than in the baseline, or None if it is not, or only by chance."""
        ways = self.known.worsened(case.name, case.faults)
        if not ways:
            return None
        was_right = case.name not in self.known.cases.failing
        if not all(map(self.known.may_be_luck, ways)):
            return Regression(ways, case.parts, was_right, may_be_luck=False)
        # From here on, every way in which the case is worse may be chance.
        if len(self.outcomes.confirmed) >= _MOST_CONFIRMED:
            # It is not repeated, so it is not preferred as an example either.
            unconfirmed = Regression(ways, case.parts, was_right=False, may_be_luck=True)
            return None if case.values_vary else unconfirmed
        if steady := self._worse_every_time(case):
            self.outcomes.confirmed.add(case.name)
            return Regression(ways, self._unwaived_parts(case, steady), was_right, may_be_luck=True)
        self.outcomes.unsteady.update(wrong.kind for wrong in ways)
        return None

    def _worse_every_time(self, case: FailingCase) -> list[Finding]:
        """Repeats the call. Gives what was wrong every time if that is still worse, or else []."""

        def is_worse(findings: list[Finding]) -> bool:
            # If the wrong values vary, so does their severity, and only their number is compared.
            parts = [] if case.values_vary else self._unwaived_parts(case, findings)
            return bool(self.known.worsened(case.name, case.faults_of(findings, parts)))

        def note_other_values() -> None:
            case.values_vary = True  # the first repeat may have given the same ones by chance

        if not is_worse(case.findings):
            return []
        session, accuracy = self.probe.session, self.probe.accuracy
        steady = wrong_every_time(
            case.findings,
            session,
            accuracy,
            is_worse,
            restarts=True,
            on_other_values=note_other_values,
        )
        return steady if is_worse(steady) else []

    def _unwaived_parts(self, case: FailingCase, findings: list[Finding]) -> list[Graded]:
        return case.graded(self.waivers.unwaived(tuple(findings)))
