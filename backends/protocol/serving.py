"""The loop that answers opcert's requests, in the backend's process.

Two kinds of process run it. opcert's own *child* is on the same machine, has shared memory, and
uses the short forms of messages. The Python *runner* may be on another machine, and uses only the
public protocol.
"""

import faulthandler
import gc
import os
import platform
import sys
import time
from contextlib import nullcontext
from dataclasses import asdict
from io import BufferedWriter, FileIO
from typing import Any

import ml_dtypes
import numpy as np

from opcert.backends.memory import reuse_large_blocks
from opcert.backends.outcome import BackendError, Notice, Outcome, OutcomeKind
from opcert.backends.protocol.calls import (
    Data,
    cases_from,
    dtype_named,
    entry_from,
    most_bytes_for,
    outcome_data,
)
from opcert.backends.protocol.cbor import ProtocolError
from opcert.backends.protocol.frames import Reply, framed, read_message
from opcert.backends.protocol.shared_memory import SharedMemory
from opcert.backends.protocol.short_forms import is_ordinary, returned_data, unpacked_cases
from opcert.backends.session.base import BackendSpec, Request
from opcert.backends.session.calling import run_cases
from opcert.backends.session.in_process import InProcessSession
from opcert.specs.call import Case
from opcert.specs.dtypes import name_of
from opcert.specs.imports import long_lived

#: While a request is still arriving, a `reading` notice is sent this often, so that opcert does not
#: take the silence for a hang.
_READING_SECONDS = 0.5
#: More than a tensor's dtype and shape take in a message.
_BYTES_AROUND_A_TENSOR = 256


def serve(
    spec: BackendSpec, requests_fd: int, replies_fd: int, shared: SharedMemory | None = None
) -> None:
    """Answer requests until `close`, or until the input ends. Only opcert's child has `shared`."""
    faulthandler.enable()
    if shared:  # a runner's board may have little memory
        reuse_large_blocks()
    pipes = _Pipes(requests_fd, replies_fd, shared)
    server = _Server(InProcessSession(spec), pipes, is_runner=shared is None)
    request = None
    try:
        while request is not Request.CLOSE:
            request, value = pipes.receive()
            server.answer(request, value)
        if server.has_only_pytorch:
            os._exit(0)  # it would take a quarter of a second to unload
    except (ProtocolError, MemoryError) as error:
        pipes.send(Notice.BROKEN, str(error) or "out of memory")
    except EOFError:
        return


class _Pipes:
    """The two pipes to opcert, as messages."""

    def __init__(self, requests_fd: int, replies_fd: int, shared: SharedMemory | None) -> None:
        # They stay open until the process ends, or opcert would take it for dead before that.
        self._requests = FileIO(requests_fd, closefd=False)
        self._replies = BufferedWriter(FileIO(replies_fd, "w", closefd=False))
        self._inputs = shared.inputs if shared else None
        self._outputs = shared.outputs if shared else None
        #: When the next `reading` notice is due. None until a request begins to arrive.
        self._next_notice: float | None = None

    def send(self, name: Reply | Notice, value: Any) -> None:
        self._replies.writelines(framed(name, value, self._outputs))
        self._replies.flush()

    def receive(self) -> tuple[Request, Any]:
        self._next_notice = None
        name, value = read_message(self._read_into, sys.maxsize, sys.maxsize, self._inputs)
        if self._outputs:
            self._outputs.rewind()
        return Request(name), value

    def _read_into(self, buffer: memoryview) -> int:
        count = self._requests.readinto(buffer)
        now = time.monotonic()
        if self._next_notice is None:
            self._next_notice = now + _READING_SECONDS
        elif now > self._next_notice:
            self._next_notice = now + _READING_SECONDS
            self.send(Notice.READING, None)
        return count or 0


class _Server:
    def __init__(self, session: InProcessSession, pipes: _Pipes, is_runner: bool) -> None:
        self._session = session
        self._pipes = pipes
        self._is_runner = is_runner
        #: Whether the backend is the built-in one for PyTorch, on the CPU and with no plugin. No
        #: vendor's destructor can then crash at exit.
        self.has_only_pytorch = False

    def answer(self, request: Request, value: Any) -> None:
        try:
            answer = self._carry_out(request, value)
        except BackendError as error:
            # Drop the prefix, such as "cannot be started: ", since opcert's side adds it again.
            self._pipes.send(Reply.ERROR, str(error).removeprefix(f"{request.failure}: "))
        else:
            self._pipes.send(Reply.DONE, answer)

    def _carry_out(self, request: Request, value: Any) -> Any:
        session = self._session
        if request is Request.RUN:
            return self._run(value)
        # Freezing what a backend imports makes collections quick. It is undone before the exit, so
        # that a vendor's destructors run, since one may crash. That takes half a second once
        # PyTorch is among the objects. A check's kernel comes after PyTorch, and is not frozen.
        freezes = not session.spec.preload
        if request is Request.LOAD:
            with long_lived() if freezes else nullcontext():
                return session.ask(request)
        if request is Request.OPEN:
            return self._open(value["device"], value["options"])
        if request is Request.SUPPORTS:
            return session.ask(request, entry_from(value))
        if request is Request.CLOSE and freezes and not session.ask(Request.IS_BUILTIN):
            gc.unfreeze()
        return session.ask(request)

    def _open(self, device: str | None, options: dict[str, str]) -> Data:
        declarations = asdict(self._session.ask(Request.OPEN, device, options))
        spec = self._session.spec
        if spec.target == "torch" and not (spec.factory or self._is_runner):
            from importlib.metadata import entry_points  # a runner's Python 3.9 lacks `group`

            # An option may name a plugin, and PyTorch itself imports any that is installed.
            has_plugin = bool(options or entry_points(group="torch.backends"))
            self.has_only_pytorch = device in (None, "cpu") and not has_plugin
        if self._is_runner:  # its machine and its Python need not be those of opcert
            declarations["host"] = self._session.host
            declarations["description"] = _versions() | declarations["description"]
        return declarations

    def _run(self, batch: Any) -> None:
        """Run a batch of cases, and send each outcome as soon as it is ready."""
        cases = cases_from(batch) if self._is_runner else unpacked_cases(batch)
        outcomes = run_cases(self._session.backend, cases, self._pipes.send)
        for case, (outcome, seconds) in zip(cases, outcomes, strict=False):
            if not self._is_runner and is_ordinary(outcome, case.call):
                self._pipes.send(Reply.RETURNED, returned_data(outcome, seconds))
                continue
            if not self._can_send(outcome, case):
                self._pipes.send(Reply.OUTCOME, outcome_data(_refused(outcome)))
                return
            data = outcome_data(outcome)
            if not self._is_runner:  # for a runner, opcert measures it, with the link's time
                data["seconds"] = seconds
            self._pipes.send(Reply.OUTCOME, data)

    def _can_send(self, outcome: Outcome, case: Case) -> bool:
        """Whether the outputs have dtypes that the protocol can carry, and fit in a reply."""
        if any(dtype_named(name_of(output.dtype)) is None for output in outcome.outputs):
            return False
        if not self._is_runner:  # shared memory takes outputs of any size
            return True
        size = sum(output.nbytes + _BYTES_AROUND_A_TENSOR for output in outcome.outputs)
        return size <= most_bytes_for(case)


def _refused(outcome: Outcome) -> Outcome:
    """The exception to report in place of an outcome whose outputs cannot be sent."""
    returned = ", ".join(f"{output.dtype} {output.shape}" for output in outcome.outputs[:4])
    message = f"run() returned {returned}, which is not what was asked for"
    return Outcome(OutcomeKind.EXCEPTION, message=message)


def _versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "system": platform.platform(),
        "numpy": np.__version__,
        "ml_dtypes": ml_dtypes.__version__,
    }
