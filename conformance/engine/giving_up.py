"""When a failed test stops looking for more: each crash costs a restart, and each hang a wait."""

import time

from opcert.backends.outcome import OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement
from opcert.reports.examples.file import can_store

_MOST_SECONDS_LOST = 15.0
_MOST_RESTARTS_IN_A_ROW = 12


class Losses:
    """What the failures of one test have cost."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._restarts_in_a_row, self._seconds_lost, self._slowest = 0, 0.0, 0.0
        self._has_hung = False
        #: A very large case has failed. Its tensors are kept, and leave no room for more.
        self.holds_too_much = False

    @property
    def timeout(self) -> float | None:
        """A shorter time limit once a call has hung, since another hang would add nothing."""
        if not self._has_hung:
            return None
        return min(max(20 * self._slowest, 1), self._session.spec.timeout)

    @property
    def are_too_high(self) -> bool:
        in_a_row = self._restarts_in_a_row >= _MOST_RESTARTS_IN_A_ROW
        return in_a_row or self._seconds_lost > _MOST_SECONDS_LOST or self.holds_too_much

    def why_stopped(self, cases_left: int) -> str:
        if self.holds_too_much:
            return f"stopped after a very large case failed, with {cases_left} more to run"
        return f"{cases_left} cases were not run after repeated failures"

    def add(self, judgement: Judgement, has_failed: bool) -> bool:
        """Says whether the case cost a restart."""
        outcome = judgement.outcome
        if outcome.kind is OutcomeKind.DECLINED:
            return False
        self.holds_too_much |= has_failed and not can_store(judgement.case)
        if not (outcome.stopped and has_failed):
            self._restarts_in_a_row, self._slowest = 0, max(self._slowest, outcome.seconds)
            return False
        self._has_hung |= outcome.kind is OutcomeKind.TIMEOUT
        began = time.monotonic()
        self._session.open()
        self._seconds_lost += min(outcome.seconds, 1) + time.monotonic() - began
        self._restarts_in_a_row += 1
        return True

    def forgive(self) -> None:
        self._restarts_in_a_row, self._seconds_lost = 0, 0.0
