"""The file in which the child notes the outcome of each call as soon as it has it.

So the worker need not wake up for each call of a batch, and still knows which call crashed or
hangs. The child does not map the file, so a later call's wild write cannot reach it.
"""

import os
import pickle
import struct
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from opcert.backends.outcome import Outcome
from opcert.backends.process.shared_memory import MOST_KEPT, unnamed_memory

_HEAD = struct.Struct("qd")


class Progress(NamedTuple):
    calls: int
    #: When the last of them ended. The monotonic clock is the same in every process.
    time: float


class Journal:
    def __init__(self, fd: int | None = None) -> None:
        self.fd = unnamed_memory() if fd is None else fd

    def clear(self) -> None:
        if os.fstat(self.fd).st_size > MOST_KEPT:
            os.ftruncate(self.fd, 0)
        self._note(0)

    @property
    def progress(self) -> Progress:
        return Progress(*_HEAD.unpack(os.pread(self.fd, _HEAD.size, 0)))

    def write(self, outcomes: Iterable[Outcome]) -> None:
        with self._records("wb") as file:
            for count, outcome in enumerate(outcomes, 1):
                # As bytes, because pickle would copy an array of bfloat16 or float8 once more.
                outputs = [(y.ravel().view(np.uint8), y.shape, y.dtype) for y in outcome.outputs]
                pickle.dump((replace(outcome, outputs=()), outputs), file, protocol=5)
                file.flush()
                self._note(count)

    def read(self) -> list[Outcome]:
        """Only while the child is idle or gone, since both share one position in the file."""
        with self._records("rb") as file:
            records = [pickle.load(file) for _ in range(self.progress.calls)]
        return [
            replace(outcome, outputs=tuple(np.ndarray(shape, dtype, y) for y, shape, dtype in ys))
            for outcome, ys in records
        ]

    def close(self) -> None:
        os.close(self.fd)

    def _note(self, calls: int) -> None:
        os.pwrite(self.fd, _HEAD.pack(calls, time.monotonic()), 0)

    def _records(self, mode: str) -> BinaryIO:
        os.lseek(self.fd, _HEAD.size, os.SEEK_SET)
        return cast(BinaryIO, open(self.fd, mode, closefd=False))
