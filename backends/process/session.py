"""A backend in a child process, where a crash, a hang or a wild write cannot harm the run."""

import select
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from opcert.backends.outcome import Event, Outcome, OutcomeKind
from opcert.backends.process import supervisor
from opcert.backends.process.child import SHOW_STACK
from opcert.backends.process.compilers import is_compiling
from opcert.backends.process.handle import cause_of
from opcert.backends.process.journal import Journal, Progress
from opcert.backends.process.shared_memory import SharedArrays
from opcert.backends.process.supervised import GRACE, SupervisedSession
from opcert.backends.session.base import BackendSpec, Request
from opcert.specs.call import Case
from opcert.specs.entry import Entry

_SECONDS_TO_UNLOCK = 2


class ChildSession(SupervisedSession):
    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        self._inputs, self._journal = SharedArrays(), Journal()

    def _connect(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._child.fork(supervisor.SERVE, [theirs.fileno(), self._inputs.fd, self._journal.fd])
        self._connection = Connection(ours.detach())
        #: The last that this child was sent.
        self._entry: Entry | None = None
        self._poll = select.poll()
        for fd in (self._connection, self._child):
            self._poll.register(fd, select.POLLIN)
        with suppress(OSError):
            self._connection.send(self.spec)

    def _disconnect(self) -> None:
        self._connection.close()

    def _send(self, request: Request, arguments: Sequence[Any]) -> None:
        self._journal.clear()
        arguments = self._batch(arguments) if request is Request.RUN else arguments
        with suppress(OSError):
            self._connection.send((request, arguments))

    def _batch(self, cases: Sequence[Case]) -> tuple[Any, Any]:
        places = self._inputs.write([array for case in cases for array in case.call.inputs])
        described = []
        for case in cases:
            call = case.call
            changed_entry = None if call.entry is self._entry else call.entry
            self._entry = call.entry
            described.append((changed_entry, call.attrs, call.outputs, case.layouts, case.counts))
        return places, described

    def _receive(self, limit: float) -> tuple[Event, Any]:
        deadline = time.monotonic() + limit
        while (left := deadline - time.monotonic()) > 0:
            if ready := dict(self._poll.poll(min(left * 1000, 2**31 - 1))):
                if self._connection.fileno() not in ready:
                    raise EOFError  # the child has ended, and something it forked holds its socket
                event, answer = self._connection.recv()
                return event, answer
            deadline = max(deadline, self._journal.progress.time + limit)
        raise TimeoutError

    def _progress(self) -> Progress:
        return self._journal.progress

    def _outcomes(self) -> list[Outcome]:
        return self._journal.read()

    def _cause_of_end(self, code: int | None) -> str:
        return cause_of(code)

    def _is_compiling(self) -> bool:
        return is_compiling(self._child.printed_on(SHOW_STACK))

    def _interrupt_compiler(self) -> None:
        self._child.send_signal(signal.SIGINT)
        self._child.ends_within(_SECONDS_TO_UNLOCK)

    def _fault_at_exit(self) -> Outcome | None:
        # A thread that merely outlives the backend is no fault.
        if self._child.ends_within(GRACE) and (code := self._kill()):
            return Outcome(OutcomeKind.CRASH, message=cause_of(code), log=self._child.tail())
        return None

    def _release(self) -> None:
        super()._release()
        self._inputs.close()
        self._journal.close()
