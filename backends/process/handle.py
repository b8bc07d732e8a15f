"""A worker's handle on its supervisor, and so on the supervisor's child and what that prints."""

import fcntl
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opcert.backends.process import supervisor

_LOG_TAIL = 3000  # bytes of the child's output that a failure keeps
_OWN_FOLDERS = ("native", "process", "protocol", "session")
#: The starts of the lines of a Python stack that say nothing about a kernel.
_NOISE = (
    "Extension modules:",
    '  File "<frozen',
    '  File "opcert/',  # as the Python runner names the modules that it carries
    *(f'  File "{Path(__file__).parents[1] / name}/' for name in _OWN_FOLDERS),
)
_LONGEST_STACK = 1 << 20  # bytes


class Handle:
    """Starts a supervisor, which first imports the modules in `preload`."""

    def __init__(self, preload: Sequence[str]) -> None:
        self._preload = preload
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed in `close`)
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)  # so that it can be emptied in use
        self._pid: int | None = None
        #: Whether the supervisor's next message is the pid of a new child.
        self._is_pid_due = False
        self._start_supervisor()

    def _start_supervisor(self) -> None:
        self._control, theirs = socket.socketpair()
        arguments = str(theirs.fileno()), *self._preload
        with theirs:
            self._supervisor = subprocess.Popen(
                # -u keeps what a kernel printed just before it crashed, C's stdout included.
                [sys.executable, "-P", "-u", "-m", supervisor.__name__, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not look like a kernel's crash
                # Idle OpenMP threads would otherwise spin on the cores that other workers need.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            )

    def fork(self, fds: Sequence[int]) -> None:
        """Ask for a child that has these files, and do not wait for it."""
        if self._supervisor.poll() is not None:
            self._control.close()
            self._start_supervisor()
        self.clear_log()
        self._is_pid_due = True
        with suppress(OSError):
            socket.send_fds(self._control, [supervisor.FORK], fds)

    def wait_for_start(self) -> None:
        if self._is_pid_due:
            self._is_pid_due = False
            self._pid = self._next_number()

    def fileno(self) -> int:
        """A file to poll. After `wait_for_start`, it is readable only once the child has ended."""
        return self._control.fileno()

    def ends_within(self, seconds: float) -> bool:
        readable, _, _ = select.select([self._control], [], [], seconds)
        return bool(readable)

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            if self._pid:
                os.kill(self._pid, number)

    def printed_on(self, number: int) -> str:
        """What the child prints when it gets this signal."""
        log = self._log.fileno()
        start = os.fstat(log).st_size
        deadline = time.monotonic() + 1
        self.send_signal(number)
        while os.fstat(log).st_size == start and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.05)  # for the rest of it
        return os.pread(log, _LONGEST_STACK, start).decode(errors="replace")

    def clear_log(self) -> None:
        self._log.truncate(0)

    def kill(self) -> int | None:
        """End the child if it has not ended, and give its exit code."""
        self.wait_for_start()
        with suppress(OSError):
            self._control.sendall(supervisor.KILL)
        return self._next_number()

    def _next_number(self) -> int | None:
        """The supervisor's next message, or None if it has gone."""
        with suppress(OSError):
            if data := self._control.recv(supervisor.NUMBER.size, socket.MSG_WAITALL):
                return int(supervisor.NUMBER.unpack(data)[0])
        self._supervisor.wait()
        return None

    def tail(self) -> str:
        """The last that the child printed, without what Python adds about opcert's own frames."""
        size = os.fstat(self._log.fileno()).st_size
        with_noise = 4 * _LOG_TAIL
        data = os.pread(self._log.fileno(), with_noise, max(size - with_noise, 0))
        lines = data.decode(errors="replace").splitlines(keepends=True)
        kept = (line for line in lines if line.strip() and not line.startswith(_NOISE))
        return "".join(kept)[-_LOG_TAIL:]

    @property
    def is_closed(self) -> bool:
        return self._log.closed

    def close(self) -> None:
        self._control.close()
        self._supervisor.kill()
        self._supervisor.wait()
        self._log.close()


def cause_of(code: int | None, who: str = "the process") -> str:
    """An exit code in words. A negative one is minus the number of a signal."""
    if code is None:
        return f"{who} was lost, together with its supervisor"
    if code >= 0:
        return f"{who} exited with status {code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"{who} was killed by {names.get(-code, -code)} ({signal.strsignal(-code)})"
