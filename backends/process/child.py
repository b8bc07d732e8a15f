"""The backend's process: it answers a worker's requests until it is told to stop."""

import faulthandler
import gc
import signal
from collections.abc import Callable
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
from opcert.specs.imports import long_lived

#: Makes the child print where it is, before it is killed for hanging.
SHOW_STACK = signal.SIGUSR2


def serve(connection: Connection, inputs: SharedArrays, journal: Journal) -> None:
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    session = InProcessSession(connection.recv())  # the worker sends its BackendSpec first
    entry, is_builtin = None, False

    def notify(event: Event, value: Any) -> None:
        connection.send((event, value))

    def load() -> tuple[str, bool]:
        nonlocal is_builtin
        with long_lived():
            name, is_builtin = session.ask(Request.LOAD)
        return name, is_builtin

    def run(places: Any, described: Any) -> None:
        nonlocal entry
        arrays, cases = iter(inputs.read(places)), []
        for changed_entry, attrs, wanted, layouts, counts in described:
            entry = changed_entry or entry
            assert entry is not None
            call = Call(entry, tuple(islice(arrays, len(layouts))), attrs, wanted)
            cases.append(Case(call, layouts, counts))
        journal.write(run_cases(session.backend, cases, notify))

    own: dict[Request, Callable[..., Any]] = {Request.LOAD: load, Request.RUN: run}
    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            return
        respond = own.get(request) or partial(session.ask, request)
        try:
            answer = respond(*arguments)
        except BackendError as error:
            notify(Event.ERROR, str(error))
        else:
            notify(Event.DONE, answer)
        if request is Request.CLOSE:
            if not is_builtin:
                gc.unfreeze()  # so that all of a vendor's destructors run, since one may crash
            return
