"""Further calls that ask why a case failed. What they show counts as no case of the test's."""

from dataclasses import dataclass

from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.planning.limits import why_withheld
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import can_store
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.valid.space import Space

#: Each of these costs a restart, so a test that has met so many asks no more.
_MOST_RESTARTS = 4


@dataclass
class Probe:
    session: Session
    space: Space
    accuracy: Accuracy
    #: The backend was lost, or time ran out.
    was_cut_short = False
    _restarts = 0

    def run(self, case: GeneratedCase) -> Judgement | None:
        """None if the case cannot be run, or gives no values to judge."""
        if self._restarts >= _MOST_RESTARTS or not can_store(case):
            return None
        if not self.session.capabilities or why_withheld(case, self.session.capabilities):
            return None
        try:
            judgement = run_and_judge(self.session, case, self.accuracy, case.expected)
        except BackendError:  # what has been seen is still to be reported
            self.was_cut_short = True
            return None
        self._restarts += judgement.outcome.stopped
        has_values = judgement.outcome.kind is OutcomeKind.RETURNED and judgement.outputs
        return judgement if has_values else None
