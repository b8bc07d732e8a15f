"""A line now and then in a log, which shows that a run is alive and how far it has come."""

import sys
import threading
import time
from collections.abc import Callable

from opcert.conformance.engine.events import Advanced, Event, Started
from opcert.reports.text.numbers import counted

#: CI services end a job after minutes of silence.
HEARTBEAT_SECONDS = 30.0


class Heartbeat:
    """Once it is started, it calls `beat` at intervals, from a thread of its own."""

    def __init__(self, beat: Callable[[], object]) -> None:
        self._beat = beat
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._over = threading.Event()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._over.wait(HEARTBEAT_SECONDS):
            self._beat()


class CheckProgress(Heartbeat):
    """The heartbeat of `opcert check`. It goes to standard error, apart from the answer."""

    def __init__(self) -> None:
        super().__init__(self._say)
        self._began = time.monotonic()
        self._latest = Advanced("", cases=0, compiles=0)

    def handle(self, event: Event) -> None:
        if isinstance(event, Started):
            self._latest = Advanced(event.job, cases=0, compiles=0)
        elif isinstance(event, Advanced):
            self._latest = event

    def _say(self) -> None:
        latest = self._latest
        done = counted(latest.cases, "case")
        if latest.compiles:
            done += f" and {counted(latest.compiles, 'compile')}"
        seconds = time.monotonic() - self._began
        print(f"{latest.job}: {done} so far ({seconds:.0f} s in all)", file=sys.stderr, flush=True)
