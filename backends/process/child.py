"""The backend's process: it answers a worker's requests until it is told to stop."""

import faulthandler
import signal
from dataclasses import replace
from enum import Enum, auto
from multiprocessing.connection import Connection
from typing import Any

from opcert.backends.outcome import BackendError, Progress
from opcert.backends.process.shared_memory import Arena
from opcert.backends.session.calling import Host
from opcert.specs.call import Call, Case

#: Makes the child print where it is, before it is killed for hanging.
SHOW_STACK = signal.SIGUSR2


class Request(Enum):
    LOAD = auto()
    OPEN = auto()
    SUPPORTS = auto()
    RUN = auto()
    CLOSE = auto()


class Reply(Enum):
    DONE = auto()
    ERROR = auto()
    #: Compiling has started or ended, which changes the time limit. The answer is still to come.
    COMPILING = auto()
    #: The kernel has overrun a buffer and is still running. If no answer follows, this is why.
    OVERRAN = auto()


class _Relay(Progress):
    def __init__(self, connection: Connection) -> None:
        self._send = connection.send

    def compiling(self, now: bool) -> None:
        self._send((Reply.COMPILING, now))

    def overran(self, message: str) -> None:
        self._send((Reply.OVERRAN, message))


def serve(connection: Connection, inputs: Arena, outputs: Arena) -> None:
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    host: Any = None
    entry = None

    def run(changed_entry: Any, places: Any, attrs: Any, wanted: Any, *rest: Any) -> Any:
        nonlocal entry
        entry = changed_entry or entry
        assert entry is not None
        case = Case(Call(entry, tuple(inputs.read(places)), attrs, wanted), *rest)
        outcome = host.execute(case, _Relay(connection))
        return replace(outcome, outputs=()), outputs.write(outcome.outputs)

    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            return
        try:
            match request:
                case Request.LOAD:
                    host = Host(*arguments)
                    answer = host.identity
                case Request.OPEN:
                    answer = host.open(*arguments)
                case Request.SUPPORTS:
                    answer = host.supports(*arguments)
                case Request.RUN:
                    answer = run(*arguments)
                case _:
                    host.close()
                    return
        except BackendError as error:
            connection.send((Reply.ERROR, str(error)))
        else:
            connection.send((Reply.DONE, answer))
