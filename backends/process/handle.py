"""A worker's handle on its supervisor, and so on the supervisor's child and what that prints.

The *worker* is opcert's process that runs a test. Its *supervisor* forks a *child*, in which the
backend runs. A supervisor is started afresh, or is forked from a *template*: a process that has
already imported a slow framework for all workers. The handle and the supervisor talk over a socket:

    FORK, with the child's pipes  ->
                                  <-  the child's pid
    KILL, if the child must end   ->
                                  <-  its exit code
"""

import fcntl
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory, TemporaryFile
from types import ModuleType
from typing import Any

from opcert.backends.process import supervisor, template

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
_LONGEST_WAIT = 1e9  # seconds. `select` refuses much more, and a user's time limit may be more


def _start(
    module: ModuleType, given: socket.socket, preload: Sequence[str], **files: Any
) -> Popen[bytes]:
    """Start a supervisor or a template, which takes over the socket."""
    with given:
        return Popen(
            # -u keeps what a kernel printed just before it crashed, C's stdout included.
            [sys.executable, "-P", "-u", "-m", module.__name__, str(given.fileno()), *preload],
            pass_fds=[given.fileno()],
            start_new_session=True,  # Ctrl-C must not look like a kernel's crash
            # Idle OpenMP threads would otherwise spin on the cores that other workers need.
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            **files,
        )


@contextmanager
def started_template(preload: Sequence[str]) -> Iterator[str]:
    """Start a template that imports these modules, and give its address without waiting for it."""
    with ExitStack() as stack:
        # Only this user can enter the folder, and so connect.
        folder = stack.enter_context(TemporaryDirectory(prefix="opcert-"))
        address = f"{folder}/socket"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        with suppress(OSError):  # as when the path is too long for a socket
            listener.bind(address)
            listener.listen()
            process = _start(
                template, listener, preload, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        yield address


class Handle:
    """A supervisor, and its one child at a time. The child's output goes to a log file."""

    def __init__(self, preload: Sequence[str], template_address: str | None = None) -> None:
        """Start a supervisor, which first imports the modules in `preload`.

        It comes from the template, if one is given that has imported them.
        """
        self.preload = preload
        self._template_address = template_address
        self._log = TemporaryFile(buffering=0)  # noqa: SIM115 (closed in `close`)
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)  # so that it can be emptied in use
        self._pid: int | None = None
        #: Whether the supervisor's next message is the pid of a new child.
        self._is_pid_due = False
        #: The supervisor's process. None if a template forked it; it then ends when its socket
        #: closes.
        self._supervisor: Popen[bytes] | None = None
        self._control = self._ask_template() or self._start_supervisor()

    def _ask_template(self) -> socket.socket | None:
        """The socket to a new supervisor that the template forks, or None if that cannot be had."""
        if not self._template_address:
            return None
        control = socket.socket(socket.AF_UNIX)
        try:
            control.connect(self._template_address)
            socket.send_fds(control, [supervisor.FORK], [self._log.fileno()])
        except OSError:  # it has gone, or is on another machine
            control.close()
            return None
        return control

    def _start_supervisor(self) -> socket.socket:
        control, theirs = socket.socketpair()
        log = self._log
        self._supervisor = _start(
            supervisor, theirs, self.preload, stdin=DEVNULL, stdout=log, stderr=log
        )
        return control

    def _end_supervisor(self) -> None:
        """End the supervisor. Reading its socket gives end-of-file from here on."""
        self._control.shutdown(socket.SHUT_RDWR)
        if self._supervisor:
            self._supervisor.kill()
            self._supervisor.wait()

    def fork(self, fds: Sequence[int]) -> None:
        """Ask for a child that has these files, and do not wait for it."""
        if self.ends_within(0):  # with no child running, this means that the supervisor has gone
            self._end_supervisor()
            self._control.close()
            self._control = self._start_supervisor()
        self.clear_log()
        self._is_pid_due = True
        with suppress(OSError):
            socket.send_fds(self._control, [supervisor.FORK], fds)

    def wait_for_start(self, seconds: float) -> bool:
        """Whether the child has started. A supervisor that takes longer than this is ended."""
        if self._is_pid_due:
            self._pid = self._next_number() if self.ends_within(seconds) else None
            self._is_pid_due = False
            if self._pid is None:
                self._end_supervisor()
        return self._pid is not None

    def fileno(self) -> int:
        """A file to poll. After `wait_for_start`, it is readable only once the child has ended."""
        return self._control.fileno()

    def ends_within(self, seconds: float) -> bool:
        """Wait up to `seconds` for the supervisor's next message. Returns whether one is there.

        While a child runs, that message is its exit code, so True means that the child has ended.
        It is also True if the supervisor itself has gone.
        """
        readable, _, _ = select.select([self._control], [], [], min(seconds, _LONGEST_WAIT))
        return bool(readable)

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            if self._pid:
                os.kill(self._pid, number)

    def printed_on(self, number: int) -> str:
        """Send the child this signal, and return what it prints in reply, such as its stack."""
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
        """End the child if it has not ended. Returns its exit code, or None with no supervisor."""
        self.wait_for_start(seconds=0)  # a supervisor that is still importing is not waited for
        with suppress(OSError):
            self._control.sendall(supervisor.KILL)
        return self._next_number()

    def _next_number(self) -> int | None:
        """The supervisor's next message, or None if it has gone."""
        with suppress(OSError):
            if data := self._control.recv(supervisor.NUMBER.size, socket.MSG_WAITALL):
                return int(supervisor.NUMBER.unpack(data)[0])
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
        self._end_supervisor()
        self._control.close()
        self._log.close()


def cause_of(code: int | None, who: str = "the process") -> str:
    """An exit code in words. A negative one is minus the number of a signal."""
    if code is None:
        return f"{who} was lost, together with its supervisor"
    if code >= 0:
        return f"{who} exited with status {code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"{who} was killed by {names.get(-code, -code)} ({signal.strsignal(-code)})"
