"""The shared memory in which tensors cross between a worker and its child.

The worker is opcert's process that runs a test, and the child is the backend's. There are two files
in memory: the worker writes inputs to one, and the child writes outputs to the other. The sender
calls `put`, and its message then holds only the offset and the size of a tensor's bytes, for the
receiver to `get`. The files have no name, so nothing is left behind however the processes end.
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
#: The file of inputs starts at this size, so that small requests do not each make it grow.
_LEAST_MAPPED = 1 << 20
_MOST_AT_ONCE = 1 << 30  # Linux reads less than 2 GiB in one call
_BLOCK = 512  # bytes, the unit of st_blocks
_MFD_CLOEXEC = 1  # <linux/memfd.h>


class _SharedFile:
    """A file that one process fills from its start. What it puts is valid until it rewinds."""

    def __init__(self, fd: int | None = None) -> None:
        """With no `fd`, this makes a new file. The other process is given that file's `fd`."""
        self.fd = _unnamed_file() if fd is None else fd
        #: The offset at which the next bytes go.
        self._end = 0

    def rewind(self) -> None:
        """Start again for a new request, writing over the tensors of the last one."""
        self._end = 0

    def free_excess(self) -> None:
        """Give back the memory that an earlier, larger request left behind."""
        status = os.fstat(self.fd)
        if status.st_blocks * _BLOCK > max(rounded_up(self._end, mmap.PAGESIZE), MOST_KEPT):
            # Cutting the file frees its pages. Its length is then restored, which takes no memory,
            # since a process may have all of it mapped.
            os.ftruncate(self.fd, self._end)
            os.ftruncate(self.fd, status.st_size)

    def close(self) -> None:
        os.close(self.fd)

    def _reserve(self, size: int) -> int:
        """Set aside `size` bytes at the next aligned offset, and return that offset."""
        offset = self._end
        self._end += rounded_up(size, ALIGNMENT)
        return offset


class InputMemory(_SharedFile):
    """The file of inputs, which both processes map.

    The child's map is read-only, so no wild write can change an input.
    """

    #: A tensor of fewer bytes than this travels inside the message instead.
    least_size = 1

    def __init__(self, fd: int | None = None) -> None:
        super().__init__(fd)
        self._map = memoryview(b"")

    def put(self, data: memoryview) -> int:
        offset = self._reserve(len(data))
        if self._end > len(self._map):  # grow with a quarter to spare, and map the whole file
            os.ftruncate(self.fd, max(self._end + self._end // 4, _LEAST_MAPPED))
            self._map = memoryview(mmap.mmap(self.fd, 0, access=mmap.ACCESS_WRITE))
        self._map[offset : offset + len(data)] = data
        return offset

    def get(self, offset: int, size: int) -> memoryview:
        if offset + size > len(self._map):  # the other process has made the file longer
            self._map = memoryview(mmap.mmap(self.fd, 0, access=mmap.ACCESS_READ))
        return self._map[offset : offset + size]

    def close(self) -> None:
        self._map = memoryview(b"")
        super().close()


class OutputFile(_SharedFile):
    """The file of outputs, which is written and read by system calls.

    Neither process maps it, so a later call's wild write cannot reach an earlier output.
    """

    #: A smaller tensor travels inside the message. Adding it to the message's checksum costs less
    #: than the two system calls that write it here and read it back.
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
    # This calls the C library, since a Python built for old systems, as conda's is, has no
    # `os.memfd_create`.
    fd = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"opcert", _MFD_CLOEXEC))
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
