"""A process that imports a framework once, and forks a supervisor for each session that connects.

Importing PyTorch takes over a second, which each worker of a pool would otherwise spend again. A
template only saves time: a session that cannot reach it starts a supervisor of its own.

A *supervisor* (supervisor.py) is the process that forks and kills a backend's process.
"""

import os
import select
import socket
import sys
from contextlib import suppress

from opcert.backends.process import supervisor

#: How often the exit status of a finished supervisor is collected, so that no zombie stays.
_REAPING_SECONDS = 0.02


def main(listener_fd: int) -> None:
    """Serve until the standard input ends, as it does when whoever started this has gone."""
    listener = socket.socket(fileno=listener_fd)
    while True:
        readable, _, _ = select.select([sys.stdin, listener], [], [], _REAPING_SECONDS)
        if sys.stdin in readable:
            return
        if listener in readable:
            control, _ = listener.accept()
            if os.fork() == 0:
                listener.close()
                _be_a_supervisor(control)
                return
            control.close()
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)


def _be_a_supervisor(control: socket.socket) -> None:
    """In a forked process: set up as `Handle` sets up a new supervisor, and then run as one.

    It gets a session of its own and no input, and prints to the log file that the worker sends.
    """
    os.setsid()
    _, (log,), _, _ = socket.recv_fds(control, 1, 1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for source, target in (nothing, 0), (log, 1), (log, 2):
        os.dup2(source, target)
    os.close(nothing)
    os.close(log)
    supervisor.main(control.detach())


if __name__ == "__main__":
    main(supervisor.read_arguments())
