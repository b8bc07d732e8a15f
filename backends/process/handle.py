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
_OWN_CODE = (Path(__file__).parents[1] / name for name in ("native", "process", "session"))
_NOISE = (
    *("Extension modules:", '  File "<frozen', '  File "opcert/'),  # the last is a runner's
    *(f'  File "{path}/' for path in _OWN_CODE),
)


class Handle:
    def __init__(self, preload: Sequence[str]) -> None:
        self._preload = preload
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed in `close`)
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)  # so that it can be emptied in use
        self._pid: int | None = None
        self._owes_pid = False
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

    def fork(self, word: bytes, fds: Sequence[int]) -> None:
        """Ask for a child, and do not wait for it."""
        if self._supervisor.poll() is not None:
            self._control.close()
            self._start_supervisor()
        self.clear_log()
        self._owes_pid = True
        with suppress(OSError):
            socket.send_fds(self._control, [word], fds)

    def wait_for_start(self) -> None:
        """The pid is the supervisor's first message about a child."""
        if self._owes_pid:
            self._owes_pid, self._pid = False, self._number()

    def fileno(self) -> int:
        """Once the child has started, this can be read only when it has ended."""
        return self._control.fileno()

    def ends_within(self, seconds: float) -> bool:
        return bool(select.select([self._control], [], [], seconds)[0])

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            if self._pid:
                os.kill(self._pid, number)

    def printed_on(self, number: int) -> str:
        """What the child prints when it gets this signal."""
        log = self._log.fileno()
        start, deadline = os.fstat(log).st_size, time.monotonic() + 1
        self.send_signal(number)
        while os.fstat(log).st_size == start and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.05)  # for the rest of it
        return os.pread(log, 1 << 20, start).decode(errors="replace")

    def clear_log(self) -> None:
        self._log.truncate(0)

    def kill(self) -> int | None:
        """End the child if it has not ended, and give its exit code."""
        self.wait_for_start()
        with suppress(OSError):
            self._control.sendall(supervisor.KILL)
        return self._number()

    def _number(self) -> int | None:
        """The supervisor's next message, or None if it has gone."""
        with suppress(OSError):
            if data := self._control.recv(supervisor.NUMBER.size, socket.MSG_WAITALL):
                return int(supervisor.NUMBER.unpack(data)[0])
        self._supervisor.wait()
        return None

    def tail(self) -> str:
        """The last that the child printed, without what Python adds about opcert's own frames."""
        size = os.fstat(self._log.fileno()).st_size
        data = os.pread(self._log.fileno(), 4 * _LOG_TAIL, max(size - 4 * _LOG_TAIL, 0))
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
    if code is None:
        return f"{who} was lost, together with its supervisor"
    if code >= 0:
        return f"{who} exited with status {code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"{who} was killed by {names.get(-code, -code)} ({signal.strsignal(-code)})"
