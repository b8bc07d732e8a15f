"""Keeping the report on disk current during a run, so that even SIGKILL loses little."""

import threading
import time
from collections.abc import Callable

_LEAST_PAUSE = 0.5
_PAUSE_PER_SECOND_SPENT = 50  # so that writing takes a fiftieth of the time at most


class Checkpoints:
    """Writes in the background, because a hang may delay the next result for a long time."""

    def __init__(self, write: Callable[[], object]) -> None:
        self._write = write
        self._stale, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)

    def start(self) -> None:
        self._write()
        self._thread.start()

    def changed(self) -> None:
        self._stale.set()

    def stop(self) -> None:
        """Once this returns, nothing more is written."""
        self._stopped.set()
        self._stale.set()
        if self._thread.is_alive():
            self._thread.join()

    def _keep_writing(self) -> None:
        pause = _LEAST_PAUSE
        while self._stale.wait() and not self._stopped.wait(pause):
            self._stale.clear()
            began = time.thread_time()
            self._write()
            pause = max(_LEAST_PAUSE, _PAUSE_PER_SECOND_SPENT * (time.thread_time() - began))
            if self._stopped.is_set():
                return
