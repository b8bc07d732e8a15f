"""Forking a command's workers from its own process, so that they import nothing again.

xdist has the library execnet start a new Python for each worker, whose imports take about a second.
A forked worker has them already. It ends without Python's exit handlers, which are the command's.
So a run in which workers import code of the user's, which may need such handlers, forks none.

It only saves time. A worker that replaces a dead one is started as usual. execnet has no public way
to be given a process, so this is the one module that uses its private names.
"""

import os
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from io import TextIOWrapper
from typing import Any, NoReturn
from unittest.mock import patch

from execnet import gateway_base, gateway_io


@contextmanager
def forked_workers(count: int) -> Iterator[None]:
    """Forks this many processes now. They become the first workers that xdist starts inside."""
    start_anew = gateway_io.create_io
    with ExitStack() as stack:
        waiting = [stack.enter_context(closing(_ForkedWorker())) for _ in range(count)]

        def create_io(spec: Any, execmodel: Any) -> Any:
            return waiting.pop() if waiting else start_anew(spec, execmodel)

        stack.enter_context(patch.object(gateway_io, "create_io", create_io))
        yield


class _ForkedWorker(gateway_base.Popen2IO):
    """The pipes to a forked process, with the methods that execnet has for one that it started."""

    def __init__(self) -> None:
        its_input, to_it = os.pipe()
        from_it, its_output = os.pipe()
        sys.stdout.flush()
        # Python ignores an exception in a handler of forks, so Ctrl-C would be lost there.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        try:
            self._pid = os.fork()
            if self._pid == 0:
                _be_a_worker(its_input, its_output, mask)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(its_input)
        os.close(its_output)
        self._exit_code: int | None = None
        pipes = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        super().__init__(*pipes, gateway_base.get_execmodel("main_thread_only"))

    def wait(self) -> int | None:
        with suppress(ChildProcessError):  # it has been waited for already
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._exit_code

    def kill(self) -> None:
        if self._exit_code is None:
            os.kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        """Ends a process that xdist never took."""
        self.kill()
        self.wait()
        with suppress(OSError):
            self.close_write()
        self.close_read()


def _be_a_worker(input_fd: int, output_fd: int, signal_mask: Iterable[int]) -> NoReturn:
    """In a forked process: runs the code that execnet sends, which serves xdist.

    It never returns, since the command's own clean-up would then run twice.
    """
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        os.dup2(input_fd, 0)
        os.dup2(output_fd, 1)
        # Among these are the lock on the output folder, and the pipes to the other workers.
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        requests = os.fdopen(0, "rb")
        sys.stdin, sys.stdout = TextIOWrapper(requests), os.fdopen(1, "w")
        if requests.peek(1):  # or else the command has ended without starting its pool
            exec(gateway_io.popen_bootstrapline, {})
        os._exit(0)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
