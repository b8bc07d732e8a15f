"""The backend's process: it answers a worker's requests until it is told to stop."""

import faulthandler
import signal
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from opcert.backends.outcome import BackendError, Event
from opcert.backends.process.shared_memory import SharedArrays
from opcert.backends.session.base import Request
from opcert.backends.session.calling import run_case
from opcert.backends.session.in_process import InProcessSession
from opcert.specs.call import Call, Case

#: Makes the child print where it is, before it is killed for hanging.
SHOW_STACK = signal.SIGUSR2


def serve(connection: Connection, inputs: SharedArrays, outputs: SharedArrays) -> None:
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    session = InProcessSession(connection.recv())  # the worker sends its BackendSpec first
    entry = None

    def notify(event: Event, value: Any) -> None:
        connection.send((event, value))

    def run(changed_entry: Any, places: Any, attrs: Any, wanted: Any, *rest: Any) -> Any:
        nonlocal entry
        entry = changed_entry or entry
        assert entry is not None
        case = Case(Call(entry, tuple(inputs.read(places)), attrs, wanted), *rest)
        outcome = run_case(session.backend, case, notify)
        return replace(outcome, outputs=()), outputs.write(outcome.outputs)

    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            return
        try:
            answer = run(*arguments) if request is Request.RUN else session.ask(request, *arguments)
        except BackendError as error:
            notify(Event.ERROR, str(error))
        else:
            notify(Event.DONE, answer)
        if request is Request.CLOSE:
            return
