"""Keeping the report on disk current during a run, so that even SIGKILL loses little."""

import threading
import time
from collections.abc import Callable

#: Seconds between a change and the write, so that one write takes in many changes.
_LEAST_PAUSE = 0.5
_PAUSE_PER_SECOND_SPENT = 100  # so that writing takes a hundredth of the time at most


class Checkpoints:
    """Calls `write` on a thread of its own, soon after each call of `changed`.

    The next result cannot be what triggers a write, because a hang may delay it for a long time.
    """

    def __init__(self, write: Callable[[], object]) -> None:
        self._write = write
        #: `_stale` is set while the report on disk is out of date. `stop` sets it to wake the
        #: thread.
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
        # Wait for a change, and then for the pause. A stop during either ends the loop.
        while self._stale.wait() and not self._stopped.wait(pause):
            self._stale.clear()
            began = time.thread_time()
            self._write()
            pause = max(_LEAST_PAUSE, _PAUSE_PER_SECOND_SPENT * (time.thread_time() - began))
            if self._stopped.is_set():
                return
