"""Calling a function in a forked process, with limits on its time and its memory."""

import os
import resource
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import TypeVar

import torch

_Result = TypeVar("_Result")

_MOST_SECONDS = 120
#: How much more memory than its parent the process may use. It is looked at this often.
_MOST_BYTES, _SECONDS_BETWEEN_LOOKS = 1 << 30, 0.05


def in_a_fork(function: Callable[[], _Result]) -> _Result | None:
    """The function's result, or None if it raises, crashes or passes a limit."""
    reading, writing = Pipe(duplex=False)
    with warnings.catch_warnings(action="ignore"):  # that the process has threads
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_MOST_SECONDS)
            torch.set_num_threads(1)  # a fork has none of its parent's
            writing.send(function())
        finally:
            os._exit(0)
    writing.close()
    most_bytes = _resident_bytes(os.getpid()) + _MOST_BYTES
    try:
        while not reading.poll(_SECONDS_BETWEEN_LOOKS):
            if _resident_bytes(child) > most_bytes:
                return None
        result: _Result = reading.recv()
        return result
    except EOFError:
        return None
    finally:
        reading.close()
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _resident_bytes(pid: int) -> int:
    """A limit on its mapped memory would not do, since untouched tensors count toward that."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
