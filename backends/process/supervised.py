"""A backend behind a supervisor: sending it requests, and what to make of a crash or a hang.

opcert's worker talks to a *child*, which runs the backend. A third process, the *supervisor*, forks
that child and kills it, so a new one can start quickly after a crash. Each request gets one or more
replies, which an `Exchange` collects. If the child dies or falls silent, that becomes the `Outcome`
of the call that it was running.
"""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opcert.backends.builtin import preload_of
from opcert.backends.outcome import BackendError, Outcome, OutcomeKind
from opcert.backends.process.handle import Handle, cause_of
from opcert.backends.process.link import BadReply, PipeLink, RunnerEnded
from opcert.backends.protocol.calls import entry_data
from opcert.backends.session.base import BackendSpec, Request
from opcert.backends.session.calling import explained
from opcert.backends.session.masking import MaskingSession
from opcert.specs.call import Case

if TYPE_CHECKING:
    from opcert.backends.process.exchange import Exchange
    from opcert.backends.process.replies import Declarations

#: How long a backend has to exit, once it is closed.
SECONDS_TO_EXIT = 10


class _Overdue(Exception):
    """The child has been silent for too long. The message says for how long."""


class SupervisedSession(MaskingSession):
    """The logic that child.py and command.py share.

    A subclass says what the child runs, and who is to blame if its replies go wrong.
    """

    _link: PipeLink

    def __init__(self, spec: BackendSpec, template_address: str | None = None) -> None:
        super().__init__(spec)
        self._child = Handle(spec.preload or preload_of(spec.target), template_address)
        self._declarations: Declarations | None = None
        self._has_child = False
        #: Whether the child has a request that it has not answered.
        self._is_busy = False
        #: Whether that request is the one that `begin_loading` sent.
        self._is_loading = False

    @abstractmethod
    def _connect(self) -> PipeLink:
        """Have the supervisor fork a child, and return the pipes to it."""

    @abstractmethod
    def _batch_data(self, cases: Sequence[Case]) -> object:
        """The cases as the value of a `run` request."""

    @abstractmethod
    def _after_bad_reply(self, complaint: str) -> str:
        """Kill a child that broke the protocol. Returns a crash message or raises BackendError."""

    def _after_end_of_replies(self, code: int | None) -> str:
        """The crash's message, for a child whose replies ended early with this exit code."""
        return cause_of(code)

    @abstractmethod
    def _fault_at_exit(self) -> Outcome | None:
        """Wait for the child to exit after `close`. Returns its crash, or None if it had none.

        A library's destructors run at that point, and may crash.
        """

    def _is_compiling(self) -> bool:
        """Whether a silent child is in a compiler. Finding out may add its stack to its log."""
        return False

    def _interrupt_compiler(self) -> None:
        """Let a build clean up. If it were only killed, its lock would hang every later build."""

    def begin_loading(self) -> None:
        """Have a fresh child import the backend, and do not wait for it. `identify` waits."""
        self._stop()
        self._link = self._connect()
        self._has_child = self._is_loading = True
        self._send(Request.LOAD)

    def _start_child(self) -> None:
        """Wait until there is a child, which has been asked to import the backend."""
        if not self._is_loading:
            self.begin_loading()
        if self._child.preload and not self._child.wait_for_start(self.spec.compile_timeout):
            # The supervisor's imports have failed. A child that tries them can show how.
            self._child.preload = ()
            self.begin_loading()
        self._child.wait_for_start(math.inf)
        self._is_loading = False

    def ask(self, request: Request, *arguments: Any) -> Any:
        if request is Request.LOAD:
            self._start_child()
        elif request is Request.OPEN:
            device, options = arguments
            self._send(request, {"device": device, "options": options})
        elif request is Request.SUPPORTS:
            self._send(request, entry_data(*arguments))
        else:
            self._send(request)
        exchange = self._exchange(request)
        try:
            fault = self._wait_for(exchange, self.spec.compile_timeout)
            if fault:
                raise BackendError(f"{request.failure}: {fault.message}\n{fault.log}".strip())
            if request is not Request.OPEN:
                return exchange.answer
            self._declarations = exchange.answer
            with explained(request.failure):
                return exchange.answer.capabilities()
        except BackendError:
            self._stop()
            raise

    def _run(self, cases: Sequence[Case], timeout: float) -> list[Outcome]:
        self._send(Request.RUN, self._batch_data(cases))
        return self._outcomes_of(cases, timeout)

    def _outcomes_of(self, cases: Sequence[Case], timeout: float) -> list[Outcome]:
        """Wait for the cases just sent. If the child dies or hangs, that is the last outcome."""
        exchange = self._exchange(Request.RUN, cases)
        fault = self._wait_for(exchange, timeout)
        if fault:
            # If the child died after its last call, that call is still the one to blame.
            came_back = [outcome for outcome in exchange.outcomes if not outcome.kind.needs_restart]
            return [*came_back[: len(cases) - 1], fault]
        *earlier, last = exchange.outcomes
        if last.kind.needs_restart:
            last = replace(last, log=self._child.tail() + last.log)
        return [*earlier, last]

    def _send(self, request: Request, value: Any = None) -> None:
        self._is_busy = True
        self._link.send(request, value)

    def _exchange(self, request: Request, cases: Sequence[Case] = ()) -> "Exchange":
        """A collector for the replies to the request that has just been sent."""
        # Imported late because it imports pydantic, which is slow. By now the child is already
        # loading its backend, so the two overlap.
        from opcert.backends.process.exchange import Exchange

        return Exchange(self._link, request, cases)

    def _wait_for(self, exchange: "Exchange", timeout: float) -> Outcome | None:
        """Receive every reply, and return None. If the child dies or hangs, return that outcome.

        The child is then killed.
        """
        kind = OutcomeKind.CRASH
        try:
            while not exchange.is_done:
                self._receive(exchange, timeout)
            return None
        except _Overdue as overdue:
            self._kill()
            kind, message = OutcomeKind.TIMEOUT, str(overdue)
        except BadReply as complaint:
            message = self._after_bad_reply(str(complaint))
        except RunnerEnded as ended:
            self._child.ends_within(1)  # let it finish printing
            self._kill()
            message = cause_of(ended.code)
        except (EOFError, OSError):
            self._child.ends_within(1)  # so that the exit code is its own, and not that of our kill
            message = self._after_end_of_replies(self._kill())
        finally:
            if exchange.is_done:
                self._is_busy = False
        # The kernel had already left its buffers, which is the likely cause.
        if exchange.overrun:
            kind, message = OutcomeKind.OUT_OF_BOUNDS, f"{exchange.overrun}; then {message}"
        seconds = time.monotonic() - exchange.call_began
        return Outcome(kind, message=message, log=self._child.tail(), seconds=seconds)

    def _receive(self, exchange: "Exchange", timeout: float) -> None:
        """Wait for one reply. Raises _Overdue if it does not come in time.

        Each time the limit passes, this checks whether the child is in a compiler. If so, it goes
        on waiting, up to the longer limit for compiling.
        """
        compile_timeout = self.spec.compile_timeout
        limit = compile_timeout if exchange.is_compiling else timeout
        waited = 0.0
        was_in_compiler = False
        while True:
            try:
                return exchange.receive(limit)
            except TimeoutError:
                waited += limit
            is_in_compiler = self._is_compiling()
            if is_in_compiler and waited >= compile_timeout:
                self._interrupt_compiler()
                raise _Overdue(f"still compiling after {max(limit, compile_timeout):g} s")
            # A call whose build has only just ended gets its own limit once more.
            if not is_in_compiler and not was_in_compiler:
                state = "still compiling" if exchange.is_compiling else "no answer"
                raise _Overdue(f"{state} after {limit:g} s")
            was_in_compiler = is_in_compiler
            self._child.clear_log()

    def _stop(self) -> None:
        """End the child. If it is idle, it first gets the chance to close its backend."""
        if self._is_busy and not self._is_loading and self._is_compiling():  # as after Ctrl-C
            self._interrupt_compiler()
        if self._has_child and self.is_open and not self._is_busy:
            self._note_closing(self._close_backend())
        if self._has_child:
            self._kill()

    def _close_backend(self) -> Outcome | None:
        """Ask the child to close the backend and exit. Gives what went wrong, if anything did."""
        # After a fault, the device may never answer, and nothing is to be learnt by waiting.
        timeout = SECONDS_TO_EXIT if self._is_suspect else max(self.spec.timeout, SECONDS_TO_EXIT)
        self._send(Request.CLOSE)
        try:
            fault = self._wait_for(self._exchange(Request.CLOSE), timeout)
        except BackendError as error:
            return Outcome(OutcomeKind.EXCEPTION, message=str(error))
        return fault or self._fault_at_exit()

    def _kill(self) -> int | None:
        """End the child if it has not ended, and give its exit code."""
        self._has_child = self._is_busy = self._is_loading = False
        super()._stop()
        code = self._child.kill()
        self._link.close()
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
