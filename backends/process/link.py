"""The pipes to a backend's process. No read or write waits for longer than its limit.

The process is opcert's own child, or a user's command that starts a *runner*, perhaps over ssh. A
runner begins with a line of greeting, and whatever the command prints before that is its *banner*.
After that both sides send only the frames of ../protocol/frames.py.
"""

import fcntl
import io
import os
import select
import time
from collections import deque
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from opcert.backends.process.handle import Handle
from opcert.backends.protocol.cbor import ProtocolError
from opcert.backends.protocol.frames import GREETING, VERSION, framed, read_message
from opcert.backends.protocol.shared_memory import SharedMemory
from opcert.backends.session.base import BackendSpec, Command, Request

#: A login script or a simulator may print this many bytes before the runner starts.
_MOST_BANNER = 1 << 16
_LONGEST_GREETING = 40
#: The most CBOR items in one reply. It limits the memory that a bad reply can take.
_MOST_ITEMS = 1 << 17
_PIPE_SIZE = 1 << 20  # the most that Linux gives any user, by default
_READ_AT_ONCE = 1 << 16  # bytes, so that one system call gets many small replies
_LONGEST_POLL = 2**31 - 1  # milliseconds, in a C int


class BadReply(Exception):
    """The other side has broken the protocol, or has said that it cannot go on."""


class RunnerEnded(Exception):
    """A runner has said that the process of its backend has ended."""

    def __init__(self, code: int) -> None:
        self.code = code


class PipeLink:
    """The two pipes to one child: requests go down one, and replies come up the other."""

    def __init__(
        self, child: Handle, job: BackendSpec | Command, shared: SharedMemory | None = None
    ) -> None:
        """Have the supervisor fork a child, which serves a backend or becomes a command.

        `shared` is the memory in which tensors cross. Only opcert's own child has it.
        """
        self._child = child
        self._shared = shared
        self.is_to_own_child = shared is not None
        childs_input, self._writer = os.pipe()
        reader, childs_output = os.pipe()
        self._reader = io.BufferedReader(io.FileIO(reader), _READ_AT_ONCE)
        for fd in (self._writer, reader):
            with suppress(PermissionError):  # the user has many large pipes already
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        child.fork([childs_input, childs_output, *(memory.fd for memory in shared or ())])
        os.close(childs_input)
        os.close(childs_output)
        with suppress(OSError), Connection(os.dup(self._writer), readable=False) as connection:
            connection.send(job)
        os.set_blocking(self._writer, False)
        os.set_blocking(reader, False)
        self._unsent = deque[memoryview]()
        #: What a command has printed so far in place of a greeting. None if no greeting is due.
        self.banner = bytearray() if isinstance(job, Command) else None

    def send(self, request: Request, value: Any) -> None:
        """Queue a request, and write as much as fits without waiting. `receive` writes the rest."""
        if self._shared:
            self._shared.inputs.rewind()
            pieces = framed(request, value, self._shared.inputs)
            for memory in self._shared:
                memory.free_excess()
        else:
            pieces = framed(request, value)
        self._unsent += map(memoryview, pieces)
        if self.banner is None:
            with suppress(TimeoutError):
                self._flush(seconds=0)

    def receive(self, seconds: float, most_bytes: int) -> tuple[str, Any]:
        """The next reply. `seconds` limits each silence, so a large message may take longer."""
        if self.banner is not None:
            self._read_greeting(self.banner, time.monotonic() + seconds)
        self._flush(seconds)
        outputs = self._shared.outputs if self._shared else None
        return read_message(partial(self._read_into, seconds), most_bytes, _MOST_ITEMS, outputs)

    def close(self) -> None:
        os.close(self._writer)
        self._reader.close()

    def _read_greeting(self, banner: bytearray, deadline: float) -> None:
        """Read to the end of the runner's greeting, and check it. `banner` collects the bytes."""
        byte = memoryview(bytearray(1))
        greeting = None
        while not greeting:
            if len(banner) == _MOST_BANNER:
                raise ProtocolError(f"no runner greeted opcert in the first {_MOST_BANNER:,} bytes")
            if not self._read_into(deadline - time.monotonic(), byte):
                raise EOFError
            banner += byte
            greeting = GREETING.search(banner[-_LONGEST_GREETING:])
        self.banner = None
        if greeting["carriage_return"]:
            raise ProtocolError("the link changes bytes, as a terminal does; make it raw")
        if (version := int(greeting["version"])) != VERSION:
            raise ProtocolError(
                f"the runner speaks version {version}, and this opcert speaks version "
                f"{VERSION}; use one from `opcert runner`"
            )

    def _flush(self, seconds: float) -> None:
        """Write all the queued bytes. Raises TimeoutError if the pipe stays full for `seconds`.

        If the child has gone, the rest is dropped without an error, so that its last replies can
        still be read. They may say why it went.
        """
        unsent = self._unsent
        while unsent:
            try:
                written = os.write(self._writer, unsent[0])
            except BlockingIOError:
                if not self._wait(self._writer, select.POLLOUT, seconds):
                    unsent.clear()
            except BrokenPipeError:
                unsent.clear()
            else:
                rest = unsent.popleft()[written:]
                if rest:
                    unsent.appendleft(rest)

    def _read_into(self, seconds: float, buffer: memoryview) -> int:
        """Read some bytes into the buffer, and return their count, which is 0 at the end."""
        while (count := self._reader.readinto(buffer)) is None:
            if not self._wait(self._reader.fileno(), select.POLLIN, seconds):
                return 0
        return count

    def _wait(self, fd: int, event: int, seconds: float) -> bool:
        """Wait for the pipe to be ready or the child to end, or else raise TimeoutError.

        Returns False if the child has ended and the pipe is still not ready. That happens when a
        process that the child started keeps the pipe open.
        """
        poll = select.poll()
        poll.register(self._child, select.POLLIN)
        poll.register(fd, event)
        ready = dict(poll.poll(min(max(seconds, 0) * 1000, _LONGEST_POLL)))
        if not ready:
            raise TimeoutError
        return fd in ready
