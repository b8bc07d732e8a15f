"""Further calls that ask why a case failed. They are not counted among the test's cases."""

from dataclasses import dataclass

from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.planning.limits import why_withheld
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import can_store
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.valid.space import Space

#: A call that crashes or hangs costs a restart. After this many, a test makes no further calls.
_MOST_RESTARTS = 4


@dataclass
class Probe:
    """The backend of one test, with what is needed to make and judge new cases for it."""

    session: Session
    space: Space
    accuracy: Accuracy
    #: Whether a call could not be made, because the backend was lost or time ran out.
    was_cut_short = False
    _restarts = 0

    def run(self, case: GeneratedCase) -> Judgement | None:
        """Gives None if the case cannot be run, or returns no values to judge."""
        if self._restarts >= _MOST_RESTARTS or not can_store(case):
            return None
        if not self.session.capabilities or why_withheld(case, self.session.capabilities):
            return None
        try:
            judgement = run_and_judge(self.session, case, self.accuracy, case.expected)
        except BackendError:  # the failures found so far must still be reported
            self.was_cut_short = True
            return None
        if judgement.outcome.stopped:
            self._restarts += 1
        has_values = judgement.outcome.kind is OutcomeKind.RETURNED and judgement.outputs
        return judgement if has_values else None
