"""Further calls that ask why a case failed. They are not counted among the test's cases."""

from dataclasses import dataclass

from opcert.backends.outcome import BackendError, Outcome, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement, judge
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

    def run(self, case: GeneratedCase, accuracy: Accuracy | None = None) -> Judgement | None:
        """Gives None if the case cannot be run, or returns no values to judge.

        `accuracy` is the one that the case was made with, if that is not the test's.
        """
        outcome = self._call(case)
        return _with_values(case, outcome, accuracy or self.accuracy) if outcome else None

    def repeat(self, case: GeneratedCase, first: Outcome) -> Judgement | None:
        """As `run`, on the values of an earlier call. Also None if the outputs are the same."""
        outcome = self._call(case)
        if outcome is None or has_same_values(first, outcome):
            return None
        return _with_values(case, outcome, self.accuracy)

    def _call(self, case: GeneratedCase) -> Outcome | None:
        if self._restarts >= _MOST_RESTARTS or not can_store(case):
            return None
        if not self.session.capabilities or why_withheld(case, self.session.capabilities):
            return None
        try:
            outcome = self.session.run(case)
        except BackendError:  # the failures found so far must still be reported
            self.was_cut_short = True
            return None
        if outcome.stopped:
            self._restarts += 1
        return outcome


def _with_values(case: GeneratedCase, outcome: Outcome, accuracy: Accuracy) -> Judgement | None:
    judgement = judge(case, outcome, accuracy, case.expected)
    has_values = judgement.outcome.kind is OutcomeKind.RETURNED and judgement.outputs
    return judgement if has_values else None


def has_same_values(first: Outcome, again: Outcome) -> bool:
    """Whether two calls on the same inputs are sure to have the same wrong elements."""
    for outcome in first, again:
        if outcome.kind is not OutcomeKind.RETURNED or outcome.alternatives or outcome.unwritten:
            return False
    return len(first.outputs) == len(again.outputs) and all(
        (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
        for a, b in zip(first.outputs, again.outputs, strict=True)
    )
