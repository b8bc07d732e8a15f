"""When a failed test stops looking for more: each crash costs a restart, and each hang a wait."""

import time

from opcert.backends.outcome import OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement
from opcert.reports.examples.file import can_store

#: A test gives up when its crashes and hangs have cost more than this many seconds,
_MOST_SECONDS_LOST = 15.0
#: or when this many cases in a row have each needed a restart.
_MOST_RESTARTS_IN_A_ROW = 12
#: After a hang, a call may take this many times as long as the slowest that returned,
_TIMES_THE_SLOWEST = 20
#: or this many seconds if that is more. A failed call counts as at most this many seconds lost, so
#: that the first hang, which waits for the whole time limit, does not end the test by itself.
_SHORTEST_TIMEOUT = 1.0


class Losses:
    """The time and the restarts that the failures of one test have cost."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._restarts_in_a_row = 0
        self._seconds_lost = 0.0
        self._slowest_seconds = 0.0
        self._has_hung = False
        #: Whether a very large case has failed. Its tensors are kept, and leave no room for more.
        self.holds_too_much = False

    @property
    def timeout(self) -> float | None:
        """The time limit for the next call, or None for the session's own.

        It is shorter once a call has hung, since waiting for another hang would add nothing.
        """
        if not self._has_hung:
            return None
        shorter = max(_TIMES_THE_SLOWEST * self._slowest_seconds, _SHORTEST_TIMEOUT)
        return min(shorter, self._session.spec.timeout)

    @property
    def are_too_high(self) -> bool:
        """Whether the test should drop its remaining cases."""
        return (
            self._restarts_in_a_row >= _MOST_RESTARTS_IN_A_ROW
            or self._seconds_lost > _MOST_SECONDS_LOST
            or self.holds_too_much
        )

    def why_stopped(self, cases_left: int) -> str:
        if self.holds_too_much:
            return f"stopped after a very large case failed, with {cases_left} more to run"
        return f"{cases_left} cases were not run after repeated failures"

    def add(self, judgement: Judgement, has_failed: bool) -> bool:
        """Counts the cost of a case. `has_failed` says that it has a finding that is not waived.

        If the case failed and stopped the backend, this restarts the backend and returns True.
        """
        outcome = judgement.outcome
        if outcome.kind is OutcomeKind.DECLINED:
            return False
        if has_failed and not can_store(judgement.case):
            self.holds_too_much = True
        if not (outcome.stopped and has_failed):
            self._restarts_in_a_row = 0
            self._slowest_seconds = max(self._slowest_seconds, outcome.seconds)
            return False
        if outcome.kind is OutcomeKind.TIMEOUT:
            self._has_hung = True
        began = time.monotonic()
        self._session.open()
        self._seconds_lost += min(outcome.seconds, _SHORTEST_TIMEOUT) + time.monotonic() - began
        self._restarts_in_a_row += 1
        return True

    def forgive(self) -> None:
        """Starts counting restarts and lost time afresh."""
        self._restarts_in_a_row = 0
        self._seconds_lost = 0.0
