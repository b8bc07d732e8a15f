"""The replies to one request, as they come.

A request to run some cases is answered by one `outcome` for each, and then by `done`. Any other
request gets only `done`. In between, a *notice* may come, such as that the backend is compiling.
"""

import time
from collections.abc import Sequence
from typing import Any

from opcert.backends.outcome import BackendError, Notice, Outcome
from opcert.backends.process import replies
from opcert.backends.process.link import BadReply, PipeLink, RunnerEnded
from opcert.backends.protocol.calls import MOST_BYTES, most_bytes_for
from opcert.backends.protocol.cbor import ProtocolError
from opcert.backends.protocol.frames import Reply
from opcert.backends.session.base import Request
from opcert.backends.session.calling import bounded_text
from opcert.specs.call import Case

#: The most notices during one call. Each restarts the time limit, so without this a runner that
#: kept sending them would never be stopped.
_MOST_NOTICES = 10_000


class Exchange:
    """Collects the replies to one request. Call `receive` until `is_done`."""

    def __init__(self, link: PipeLink, request: Request, cases: Sequence[Case] = ()) -> None:
        """The request has just been sent. `cases` are those of a `run`."""
        self._link = link
        self._request = request
        self._cases = cases
        self._notices = 0
        self.is_done = False
        #: The value of `done`, once that has come.
        self.answer: Any = None
        self.outcomes: list[Outcome] = []
        #: When the present call began, on the `time.monotonic` clock.
        self.call_began = time.monotonic()
        #: Whether the backend has said that it is compiling.
        self.is_compiling = False
        #: What the backend has said of a kernel that left its buffers and is still running.
        self.overrun: str | None = None

    def receive(self, seconds: float) -> None:
        """Wait for one reply, and take note of it.

        Raises TimeoutError after a silence of `seconds`, EOFError if no more can come, BackendError
        if the request has failed, and otherwise BadReply or RunnerEnded.
        """
        case = self._due_case()
        most_bytes = replies.MOST_RESULTS * most_bytes_for(case) if case else MOST_BYTES
        try:
            name, value = self._link.receive(seconds, most_bytes)
            # `returned` is a short form of `outcome`, which only opcert's own child may send.
            if name == Reply.OUTCOME or (name == Reply.RETURNED and self._link.is_to_own_child):
                self._note_outcome(name, value, case)
            elif name == Reply.DONE:
                self._note_done(value, case)
            elif name == Reply.ERROR:
                self.is_done = True
                raise BackendError(f"{self._request.failure}: {replies.error_from(value)}")
            else:
                self._note_notice(name, value)
        except ProtocolError as error:
            raise BadReply(f"sent a bad reply: {error}") from None

    def _due_case(self) -> Case | None:
        """The case whose outcome comes next, or None if no more outcomes are expected."""
        has_stopped = self.outcomes and self.outcomes[-1].kind.needs_restart
        if has_stopped or len(self.outcomes) == len(self._cases):
            return None
        return self._cases[len(self.outcomes)]

    def _note_outcome(self, name: str, value: Any, due: Case | None) -> None:
        if not due:
            raise ProtocolError("an outcome came when none was due")
        now = time.monotonic()
        if name == Reply.RETURNED:
            self.outcomes.append(replies.ordinary_outcome_from(value, due))
        else:
            self.outcomes.append(replies.outcome_from(value, due, now - self.call_began))
        self.call_began = now
        self._notices = 0

    def _note_done(self, value: Any, due: Case | None) -> None:
        if due:
            raise ProtocolError(f"{len(self.outcomes)} of {len(self._cases)} calls had an outcome")
        self.answer = replies.answer_from(self._request, value)
        self.is_done = True

    def _note_notice(self, name: str, value: Any) -> None:
        try:
            notice = Notice(name)
        except ValueError:
            raise ProtocolError(f"there is no message {bounded_text(name[:40])!r}") from None
        value = replies.notice_from(notice, value)
        self._notices += 1
        if self._notices > _MOST_NOTICES:
            raise ProtocolError(f"more than {_MOST_NOTICES:,} notices came during one call")
        if notice is Notice.COMPILING:
            self.is_compiling = value
        elif notice is Notice.OVERRAN:
            self.overrun = value
        elif notice is Notice.BROKEN:
            raise BadReply(f"the runner cannot go on: {value}")
        elif notice is Notice.ENDED:
            raise RunnerEnded(value)
