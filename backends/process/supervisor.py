"""The process between a worker and its backend. It never runs a user's code, or a kernel.

It forks a fresh child on request, which costs milliseconds where a new interpreter would cost
hundreds, and reports how the child ended. A child serves the backend, or becomes a command.
When the worker goes, even by SIGKILL, it kills the child and all that the child started: a child
that hangs in native code could not notice that.

The *worker* is opcert's process that runs a test. handle.py is its side of the socket.
"""

import ctypes
import faulthandler
import gc
import os
import resource
import select
import signal
import socket
import struct
import sys
import weakref
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from opcert.backends.protocol.serving import serve
from opcert.backends.protocol.shared_memory import InputMemory, OutputFile, SharedMemory
from opcert.backends.session.base import Command
from opcert.specs.imports import long_lived

#: A worker sends FORK with the child's files, or else KILL.
FORK, KILL = b"f", b"k"
#: After FORK the worker gets two of these: at once the child's pid, and later its exit code.
NUMBER = struct.Struct("i")
#: Makes a child that serves a backend print where it is.
SHOW_STACK = signal.SIGUSR2

_MOST_FILES = 4  # two pipes, and the two files of `SharedMemory`
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36  # <linux/prctl.h>
#: The child prints to this process's output, a file. In bytes: once the file is longer than the
#: limit, only `_LOG_KEPT` bytes are kept.
_LOG_LIMIT, _LOG_KEPT = 1 << 22, 1 << 16
_WATCH_SECONDS = 0.02


def main(control_fd: int) -> None:
    """Fork a child for each FORK on the control socket, until the worker closes that socket."""
    # A run may crash thousands of times. To get a core file, replay with --in-process.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, hard_limit))
    # A server that the backend starts becomes our child when the backend ends, even if it has
    # left the backend's process group.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    control = socket.socket(fileno=control_fd)
    with suppress(ConnectionError):
        while True:
            word, fds, _, _ = socket.recv_fds(control, 1, _MOST_FILES)
            if not word:
                os._exit(0)  # at once, since a framework takes long to unload
            if word == KILL:
                continue  # the child had already ended by itself
            pid = os.fork()
            if pid == 0:
                control.close()
                _be_the_child(fds)
                return
            for fd in fds:
                os.close(fd)
            control.sendall(NUMBER.pack(pid))
            control.sendall(NUMBER.pack(_watch(pid, control)))


def _be_the_child(fds: list[int]) -> None:
    """In a new child: serve a backend, or execute a command.

    `fds` are the two pipes and, for a backend, the two files of the shared memory.
    """
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for fd in fds:
        os.set_inheritable(fd, False)
    requests, replies, *memory = fds
    # Before any request, the worker sends a BackendSpec or a Command.
    with Connection(os.dup(requests), writable=False) as connection:
        job = connection.recv()
    if isinstance(job, Command):
        _become(job, requests, replies)
    faulthandler.register(SHOW_STACK)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # it is ignored in a background job
    inputs, outputs = memory
    serve(job, requests, replies, SharedMemory(InputMemory(inputs), OutputFile(outputs)))


def _become(command: Command, stdin: int, stdout: int) -> NoReturn:
    """Replace this process with the command, whose standard input and output are these pipes."""
    os.dup2(stdin, 0)
    os.dup2(stdout, 1)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = command.words[0]
    try:
        os.chdir(command.folder)
        os.execvp(program, command.words)
    except OSError as error:
        print(f"{program}: {error.strerror}", file=sys.stderr)
        os._exit(127)  # as a shell does


def _watch(pid: int, control: socket.socket) -> int:
    """Wait for the child to end or the worker to speak, and return the child's exit code.

    Either way, the child and every process that it started are then killed.
    """
    ended = os.WEXITED | os.WNOHANG | os.WNOWAIT  # it stays a zombie, so its pid is not reused
    while not os.waitid(os.P_PID, pid, ended):
        has_word, _, _ = select.select([control], [], [], _WATCH_SECONDS)
        if has_word:
            break
        _trim_log()
    os.kill(pid, signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    _kill_orphans()
    return os.waitstatus_to_exitcode(status)


def _trim_log() -> None:
    log = sys.stdout.fileno()
    if (size := os.fstat(log).st_size) > _LOG_LIMIT:
        kept = os.pread(log, _LOG_KEPT, size - _LOG_KEPT)
        os.ftruncate(log, 0)
        os.write(log, kept)


def _kill_orphans() -> None:
    """Kill our children until there are none, since each that dies hands its children to us."""
    with suppress(ChildProcessError):
        while True:
            reaped, _ = os.waitpid(-1, os.WNOHANG)
            if not reaped and not _kill_children():
                return


def _kill_children() -> bool:
    """Send SIGKILL to each of our children. Returns whether there was any that we could kill."""
    killed = False
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has ended meanwhile, or is another user's
            # The file reads "pid (name) state parent ...", and a name may hold any character.
            _state, parent, *_ = path.read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                os.kill(int(path.parent.name), signal.SIGKILL)
                killed = True
    return killed


def read_arguments() -> int:
    """Read the command line `FD MODULE...`: import the modules, and return the socket's FD."""
    _, fd, *preload = sys.argv
    with long_lived():
        for name in preload:
            import_module(name)
        # PyTorch's import leaves finalisers that take every child a tenth of a second at its exit.
        # They only unregister its own operators. Those that a backend adds later still run.
        for thing in gc.get_objects():
            if type(thing) is weakref.finalize:
                thing.atexit = False
    return int(fd)


if __name__ == "__main__":
    main(read_arguments())
