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
    """Runs and judges extra cases on the backend of one test."""

    #: The handle on the backend's process.
    session: Session
    #: The valid calls of the test's entry, from which new cases are made.
    space: Space
    #: The profile and the allowances by which the test is judged.
    accuracy: Accuracy
    #: Whether a call could not be made, because the backend was lost or time ran out.
    was_cut_short = False
    #: What its calls have taken Triton's interpreter.
    work = 0
    _restarts = 0

    def run(self, case: GeneratedCase, accuracy: Accuracy | None = None) -> Judgement | None:
        """Runs and judges a case. None if it cannot be run, or returns no values to judge.

        `accuracy` is the one that the case was made with, if that is not the test's.
        """
        outcome = self._call(case)
        return _with_values(case, outcome, accuracy or self.accuracy) if outcome else None

    def repeat(self, case: GeneratedCase, first: Outcome) -> Judgement | None:
        """As `run`, for the inputs that gave the outcome `first`.

        It also gives None if the outputs have the same bits again, since they were judged before.
        """
        outcome = self._call(case)
        if outcome is None or has_same_values(first, outcome):
            return None
        return _with_values(case, outcome, self.accuracy)

    def _call(self, case: GeneratedCase) -> Outcome | None:
        """The backend's outcome, or None if the call is not made or the backend is lost.

        A case is not run if it is too large to store, or if the backend does not declare that it
        takes such cases (`why_withheld`).
        """
        if self._restarts >= _MOST_RESTARTS or not can_store(case):
            return None
        if not self.session.capabilities or why_withheld(case, self.session.capabilities):
            return None
        try:
            outcome = self.session.run(case)
        except BackendError:  # the failures found so far must still be reported
            self.was_cut_short = True
            return None
        self.work += outcome.work
        if outcome.stopped:
            self._restarts += 1
        return outcome


def _with_values(case: GeneratedCase, outcome: Outcome, accuracy: Accuracy) -> Judgement | None:
    """The judgement of an outcome, or None if it has no outputs to judge, as after a crash."""
    judgement = judge(case, outcome, accuracy, case.expected)
    has_values = judgement.outcome.kind is OutcomeKind.RETURNED and judgement.outputs
    return judgement if has_values else None


def has_same_values(first: Outcome, again: Outcome) -> bool:
    """Whether two calls on the same inputs gave the same bits, and so have the same errors.

    The answer is False unless each call returned one set of outputs, and wrote every element.
    """
    for outcome in first, again:
        if outcome.kind is not OutcomeKind.RETURNED or outcome.alternatives or outcome.unwritten:
            return False
    return len(first.outputs) == len(again.outputs) and all(
        (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
        for a, b in zip(first.outputs, again.outputs, strict=True)
    )
