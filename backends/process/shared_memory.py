"""Shared memory through which inputs cross from a worker to its backend's process.

It has no name, so nothing is left behind however the processes end.
"""

import ctypes
import mmap
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opcert.specs.dtypes import Array, DType, Shape

_LEAST = 1 << 20
#: Memory is used again from call to call, up to this many bytes.
MOST_KEPT = 1 << 28
_MFD_CLOEXEC = 1  # <linux/memfd.h>


def unnamed_memory() -> int:
    """From the C library, since a Python built for old systems, as conda's is, leaves it out."""
    fd = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"opcert", _MFD_CLOEXEC))
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


class ArrayPlace(NamedTuple):
    offset: int
    shape: Shape
    dtype: DType


class SharedArrays:
    """One side writes, and the other reads until the next write."""

    def __init__(self, fd: int | None = None) -> None:
        self.fd = unnamed_memory() if fd is None else fd
        self._memory = np.zeros(0, np.uint8)
        self._written = 0

    def write(self, arrays: Sequence[Array | None]) -> list[ArrayPlace | None]:
        places: list[ArrayPlace | None] = []
        end = 0
        for array in arrays:
            places.append(None if array is None else ArrayPlace(end, array.shape, array.dtype))
            end += 0 if array is None else -(-array.nbytes // 64) * 64
        if self._written > max(end, MOST_KEPT):
            # This frees the pages. The size comes back, since the other side has it all mapped.
            os.ftruncate(self.fd, 0)
            os.ftruncate(self.fd, self._memory.size)
        self._written = end
        if end >= self._memory.size:
            os.ftruncate(self.fd, max(end + end // 4, _LEAST, os.fstat(self.fd).st_size))
            self._map(mmap.ACCESS_WRITE)
        for array, place in zip(arrays, places, strict=True):
            if place:
                self._view(place)[...] = array
        return places

    def read(self, places: Sequence[ArrayPlace | None]) -> list[Array | None]:
        """Read-only views, so that a wild write cannot change what the other side sent."""
        if os.fstat(self.fd).st_size > self._memory.size:
            self._map(mmap.ACCESS_READ)
        return [self._view(place) if place else None for place in places]

    def close(self) -> None:
        self._memory = np.zeros(0, np.uint8)
        os.close(self.fd)

    def _map(self, access: int) -> None:
        self._memory = np.frombuffer(mmap.mmap(self.fd, 0, access=access), np.uint8)

    def _view(self, place: ArrayPlace) -> Array:
        return np.ndarray(place.shape, place.dtype, self._memory, place.offset)
