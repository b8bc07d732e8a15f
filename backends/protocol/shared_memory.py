"""The shared memory in which tensors cross between a worker and its child.

A message then holds only the offset and the size of each tensor's bytes. The memory has no name,
so nothing is left behind however the processes end.
"""

import ctypes
import mmap
import os
from typing import NamedTuple

import numpy as np

from opcert.backends.memory import ALIGNMENT, rounded_up
from opcert.backends.protocol.cbor import ProtocolError

#: Memory is used again from request to request, up to this many bytes in each direction.
MOST_KEPT = 1 << 28
_LEAST_MAPPED = 1 << 20
_MOST_AT_ONCE = 1 << 30  # Linux reads less than 2 GiB in one call
_BLOCK = 512  # bytes, the unit of st_blocks
_MFD_CLOEXEC = 1  # <linux/memfd.h>


class _SharedFile:
    """One process puts bytes one after another, and the other gets them until the next request."""

    def __init__(self, fd: int | None = None) -> None:
        self.fd = _unnamed_file() if fd is None else fd
        self._end = 0

    def rewind(self) -> None:
        self._end = 0

    def free_excess(self) -> None:
        """Give back the memory that an earlier, larger request left behind."""
        status = os.fstat(self.fd)
        if status.st_blocks * _BLOCK > max(rounded_up(self._end, mmap.PAGESIZE), MOST_KEPT):
            os.ftruncate(self.fd, self._end)
            os.ftruncate(self.fd, status.st_size)  # since a process may have all of it mapped

    def close(self) -> None:
        os.close(self.fd)

    def _reserve(self, size: int) -> int:
        offset = self._end
        self._end += rounded_up(size, ALIGNMENT)
        return offset


class InputMemory(_SharedFile):
    """Both processes map it. The child's map is read-only, so no wild write can change an input."""

    least_size = 1

    def __init__(self, fd: int | None = None) -> None:
        super().__init__(fd)
        self._map = memoryview(b"")

    def put(self, data: memoryview) -> int:
        offset = self._reserve(len(data))
        if self._end > len(self._map):
            os.ftruncate(self.fd, max(self._end + self._end // 4, _LEAST_MAPPED))
            self._map = memoryview(mmap.mmap(self.fd, 0, access=mmap.ACCESS_WRITE))
        self._map[offset : offset + len(data)] = data
        return offset

    def get(self, offset: int, size: int) -> memoryview:
        if offset + size > len(self._map):
            self._map = memoryview(mmap.mmap(self.fd, 0, access=mmap.ACCESS_READ))
        return self._map[offset : offset + size]

    def close(self) -> None:
        self._map = memoryview(b"")
        super().close()


class OutputFile(_SharedFile):
    """Neither process maps it, so a later call's wild write cannot reach an earlier output."""

    #: For fewer bytes, two more system calls would cost more than the message's checksum does.
    least_size = 1 << 12

    def put(self, data: memoryview) -> int:
        offset = self._reserve(len(data))
        written = 0
        while written < len(data):
            written += os.pwrite(self.fd, data[written:], offset + written)
        return offset

    def get(self, offset: int, size: int) -> memoryview:
        """A copy, which the child can no longer change."""
        if offset + size > os.fstat(self.fd).st_size:
            raise ProtocolError("a message points past the end of the shared memory")
        data = np.empty(size, np.uint8).data
        for start in range(0, size, _MOST_AT_ONCE):
            os.preadv(self.fd, [data[start : start + _MOST_AT_ONCE]], offset + start)
        return data


class SharedMemory(NamedTuple):
    inputs: InputMemory
    outputs: OutputFile


def _unnamed_file() -> int:
    # From the C library, since a Python built for old systems, as conda's is, leaves it out.
    fd = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"opcert", _MFD_CLOEXEC))
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
