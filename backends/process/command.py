"""A backend on the far side of a command, where a runner serves it.

With `--backend "exec:ssh board ./runner"`, opcert starts that command and talks to it over its
standard input and output. The *runner* is the program that answers there, and the *link* is all
that lies between. A link may fail under a right kernel, so a lost link is not at once a crash.
"""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from opcert.backends.outcome import BackendError, Outcome, OutcomeKind
from opcert.backends.process.handle import cause_of
from opcert.backends.process.link import BadReply, PipeLink, RunnerEnded
from opcert.backends.process.supervised import SECONDS_TO_EXIT, SupervisedSession
from opcert.backends.protocol.calls import Data, batch_data
from opcert.backends.session.base import EXEC, BackendSpec, Command, Request
from opcert.specs.call import Case

#: How many bytes are shown of what a command printed in place of a greeting.
_BANNER_SHOWN = 1000


class CommandSession(SupervisedSession):
    """A session whose child is the user's command. supervised.py explains each override."""

    def __init__(self, spec: BackendSpec) -> None:
        super().__init__(spec)
        #: Whether the link has failed without the runner saying that the backend had ended.
        self._is_link_lost = False

    @property
    def host(self) -> str | None:
        return self._declarations.host if self._declarations else None

    def ask(self, request: Request, *arguments: Any) -> Any:
        if request is Request.IS_BUILTIN:
            return False  # a built-in backend's waivers are for the versions that opcert has
        return super().ask(request, *arguments)

    def _connect(self) -> PipeLink:
        try:
            words = shlex.split(self.spec.target.removeprefix(EXEC))
        except ValueError as error:
            raise BackendError(f"cannot be split into words: {str(error).lower()}") from None
        if not words:
            raise BackendError(f"has no command after {EXEC}")
        self._is_link_lost = False
        return PipeLink(self._child, Command(words, self.spec.folder or Path.cwd()))

    def _batch_data(self, cases: Sequence[Case]) -> list[Data]:
        return batch_data(cases)

    def _run(self, cases: Sequence[Case], timeout: float) -> list[Outcome]:
        """Run the cases in batches that the runner can take, up to the first that goes wrong."""
        assert self._declarations
        most_calls = self._declarations.max_calls or len(cases)
        outcomes: list[Outcome] = []
        for start in range(0, len(cases), most_calls):
            outcomes += super()._run(cases[start : start + most_calls], timeout)
            if outcomes[-1].kind.needs_restart:
                break
        if self._is_link_lost and outcomes[-1].kind is OutcomeKind.CRASH:
            self._blame_the_link_unless_it_recurs(cases[len(outcomes) - 1], outcomes[-1], timeout)
        return outcomes

    def _blame_the_link_unless_it_recurs(self, case: Case, lost: Outcome, timeout: float) -> None:
        """Repeat a call during which the link was lost, to learn whether the kernel caused that.

        A kernel may take its board down, but a network may also fail under a right kernel. This
        returns if the crash stands: the call crashes again, or the board cannot be reached.
        Otherwise it raises BackendError, which blames no kernel.
        """
        try:
            self.open()
        except BackendError:
            return  # the board is down for good, and this was its last call
        (again,) = super()._run([case], timeout)
        if again.kind is not OutcomeKind.CRASH:
            self._stop()
            cause = f"{lost.message}\n{lost.log}".strip()
            raise BackendError(f"a call was cut off, but not when it was repeated: {cause}")

    def _after_bad_reply(self, complaint: str) -> NoReturn:
        """Kill the command, and raise BackendError. The link may be at fault, not the kernel."""
        self._child.ends_within(0.2)  # let it finish printing
        self._kill()
        self._is_link_lost = True
        raise BackendError(f"{complaint}\n{self._child.tail()}".strip()) from None

    def _after_end_of_replies(self, code: int | None) -> str:
        self._is_link_lost = True
        cause = cause_of(code, "the command")
        if self._link.banner is None:
            return f"the link was lost, and {cause}"
        printed = self._link.banner[-_BANNER_SHOWN:].decode(errors="replace").strip()
        return f"no runner greeted opcert, and {cause}\n{printed}".strip()

    def _close_backend(self) -> Outcome | None:
        fault = super()._close_backend()
        return None if self._is_link_lost else fault  # a board may simply hang up

    def _fault_at_exit(self) -> Outcome | None:
        # A runner need not say how it ended, and a thread that outlives the backend is no fault.
        with suppress(EOFError, TimeoutError, BadReply, BackendError):
            try:
                self._exchange(Request.CLOSE).receive(SECONDS_TO_EXIT)
            except RunnerEnded as ended:
                if ended.code:
                    message = cause_of(ended.code)
                    return Outcome(OutcomeKind.CRASH, message=message, log=self._child.tail())
        return None
