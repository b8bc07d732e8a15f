"""The backend's process: it answers a worker's requests until it is told to stop."""

import faulthandler
import signal
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

from opcert.backends.outcome import BackendError, Event
from opcert.backends.process.journal import Journal
from opcert.backends.process.shared_memory import SharedArrays
from opcert.backends.session.base import Request
from opcert.backends.session.calling import run_cases
from opcert.backends.session.in_process import InProcessSession
from opcert.specs.call import Call, Case

#: Makes the child print where it is, before it is killed for hanging.
SHOW_STACK = signal.SIGUSR2


def serve(connection: Connection, inputs: SharedArrays, journal: Journal) -> None:
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    session = InProcessSession(connection.recv())  # the worker sends its BackendSpec first
    entry = None

    def notify(event: Event, value: Any) -> None:
        connection.send((event, value))

    def run(changed_entry: Any, places: Any, described: Any) -> None:
        nonlocal entry
        entry, arrays = changed_entry or entry, iter(inputs.read(places))
        assert entry is not None
        cases = (
            Case(Call(entry, tuple(islice(arrays, len(layouts))), attrs, wanted), layouts, counts)
            for attrs, wanted, layouts, counts in described
        )
        journal.write(run_cases(session.backend, cases, notify))

    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            return
        respond = run if request is Request.RUN else partial(session.ask, request)
        try:
            answer = respond(*arguments)
        except BackendError as error:
            notify(Event.ERROR, str(error))
        else:
            notify(Event.DONE, answer)
        if request is Request.CLOSE:
            return
