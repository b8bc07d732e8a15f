"""A backend behind a supervisor: sending it requests, and what to make of a crash or a hang."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opcert.backends.outcome import BackendError, Event, Outcome, OutcomeKind
from opcert.backends.process.handle import Handle
from opcert.backends.process.journal import Progress
from opcert.backends.session.base import BackendSpec, Request
from opcert.backends.session.masking import MaskingSession
from opcert.specs.call import Case

GRACE = 10  # seconds that a backend has to exit once it is closed


class Lost(Exception):
    """The child has died, or has been killed for hanging."""

    def __init__(self, kind: OutcomeKind, message: str, log: str, progress: Progress) -> None:
        seconds = time.monotonic() - progress.time
        self.outcome = Outcome(kind, message=message, log=log, seconds=seconds)
        #: How many calls of the batch had ended.
        self.calls = progress.calls


class _Overdue(Exception):
    def __init__(self, progress: Progress, is_compiling: bool) -> None:
        self.progress, self.is_compiling = progress, is_compiling


class SupervisedSession(MaskingSession):
    """A subclass says how a child is started, and how messages cross."""

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._child = Handle(spec.preload)
        self._has_child = self._is_busy = self._is_loading = False

    @abstractmethod
    def _connect(self) -> None:
        """Have the supervisor fork a child."""

    @abstractmethod
    def _disconnect(self) -> None: ...

    @abstractmethod
    def _send(self, request: Request, arguments: Sequence[Any]) -> None:
        """The arguments of RUN are the cases. If the child has gone, `_receive` finds that out."""

    @abstractmethod
    def _receive(self, limit: float) -> tuple[Event, Any]:
        """Raises EOFError if the child has gone, and TimeoutError if it makes no progress."""

    @abstractmethod
    def _progress(self) -> Progress: ...

    @abstractmethod
    def _outcomes(self) -> list[Outcome]:
        """Of the calls of the last request that ended."""

    @abstractmethod
    def _cause_of_end(self, code: int | None) -> str: ...

    @abstractmethod
    def _fault_at_exit(self) -> Outcome | None:
        """Wait for a child that has closed its backend. A library's destructors run now."""

    def _is_compiling(self) -> bool:
        """Whether a child that has not answered is in a compiler. Its log gets where it is."""
        return False

    def _interrupt_compiler(self) -> None:
        """If it were only killed, a build would leave its lock, and every later one would hang."""

    def begin_loading(self) -> None:
        """Have a fresh child import the backend, and do not wait for it. `identify` waits."""
        self._stop()
        self._connect()
        self._has_child = self._is_loading = True
        self._request(Request.LOAD, ())

    def ask(self, request: Request, *arguments: Any) -> Any:
        if request is Request.LOAD:
            if not self._is_loading:
                self.begin_loading()
            self._is_loading = False
            self._child.wait_for_start()
        else:
            self._request(request, arguments)
        try:
            return self._answer(self.spec.compile_timeout)
        except Lost as lost:
            message = f"{request.value}: {lost.outcome.message}\n{lost.outcome.log}"
            raise BackendError(message.strip()) from None
        except BackendError:
            self._stop()
            raise

    def _run(self, cases: Sequence[Case], timeout: float) -> list[Outcome]:
        self._request(Request.RUN, cases)
        try:
            self._answer(timeout)
        except Lost as lost:
            # If it died after its last call, that call is still the one to blame.
            done = [one for one in self._outcomes() if not one.kind.needs_restart]
            return [*done[: min(lost.calls, len(cases) - 1)], lost.outcome]
        *done, last = self._outcomes()
        if last.kind.needs_restart:
            last = replace(last, log=self._child.tail() + last.log)
        return [*done, last]

    def _request(self, request: Request, arguments: Sequence[Any]) -> None:
        self._is_busy = True
        self._send(request, arguments)

    def _answer(self, timeout: float) -> Any:
        limit, doing, overrun = timeout, "no answer", None
        try:
            while True:
                event, answer = self._receive_past_compiles(limit)
                if event is Event.COMPILING:
                    limit = self.spec.compile_timeout if answer else timeout
                    doing = "still compiling" if answer else "no answer"
                elif event is Event.OVERRAN:
                    overrun = answer
                elif event in (Event.DONE, Event.ERROR):
                    self._is_busy = False
                    if event is Event.ERROR:
                        raise BackendError(answer)
                    return answer
        except _Overdue as overdue:
            progress = overdue.progress
            if overdue.is_compiling:
                limit, doing = max(limit, self.spec.compile_timeout), "still compiling"
                self._interrupt_compiler()
            self._kill()
            kind, message = OutcomeKind.TIMEOUT, f"{doing} after {limit:g} s"
        except (EOFError, OSError):
            self._child.ends_within(1)  # wait until it has died, for its exit code
            kind, message = OutcomeKind.CRASH, self._cause_of_end(self._kill())
            progress = self._progress()
        if overrun:
            kind, message = OutcomeKind.OUT_OF_BOUNDS, f"{overrun}; then {message}"
        raise Lost(kind, message, self._child.tail(), progress)

    def _receive_past_compiles(self, limit: float) -> tuple[Event, Any]:
        """Time in a compiler counts against the limit for compiling. Raises _Overdue."""
        waited, latest, was_compiling = 0.0, None, False
        while True:
            with suppress(TimeoutError):
                return self._receive(limit)
            progress = self._progress()  # now, since the slow call may yet end
            if progress != latest:
                waited, latest, was_compiling = 0.0, progress, False
            waited += limit
            is_compiling = self._is_compiling()
            # A compile that has only just ended leaves the call its own limit.
            if not (waited < self.spec.compile_timeout if is_compiling else was_compiling):
                raise _Overdue(progress, is_compiling)
            was_compiling = is_compiling
            self._child.clear_log()

    def _stop(self) -> None:
        if self._is_busy and not self._is_loading and self._is_compiling():  # as after Ctrl-C
            self._interrupt_compiler()
        if self._has_child and self.is_open and not self._is_busy:
            self._note_closing(self._close_backend())
        if self._has_child:
            self._kill()

    def _close_backend(self) -> Outcome | None:
        """Ask the child to close the backend and exit. Gives what went wrong, if anything did."""
        # After a fault, the device may never answer, and nothing is to be learnt by waiting.
        limit = GRACE if self._is_suspect else max(self.spec.timeout, GRACE)
        self._request(Request.CLOSE, ())
        try:
            self._answer(limit)
        except Lost as lost:
            return lost.outcome
        except BackendError as error:
            return Outcome(OutcomeKind.EXCEPTION, message=str(error))
        return self._fault_at_exit()

    def _kill(self) -> int | None:
        """End the child if it has not ended, and give its exit code."""
        self._has_child = self._is_busy = self._is_loading = False
        super()._stop()
        code = self._child.kill()
        self._disconnect()
        return code

    def close(self) -> None:
        if self._child.is_closed:
            return
        try:
            self._stop()
        finally:
            self._release()

    def _release(self) -> None:
        self._child.close()
