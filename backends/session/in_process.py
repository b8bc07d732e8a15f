"""Sessions that call a backend directly, in this process.

That is opcert's own process under `--in-process`. Otherwise it is the backend's separate process,
where ../protocol/serving.py uses an `InProcessSession` to carry out each request.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opcert.backends.base import Backend
from opcert.backends.outcome import BackendError, Outcome, OutcomeKind
from opcert.backends.session.base import Request, Session
from opcert.backends.session.calling import explained, run_cases
from opcert.backends.session.declaring import backend_name, capabilities_of, is_builtin
from opcert.backends.session.loading import load
from opcert.backends.session.shielding import as_the_kernel
from opcert.specs.call import Case


class InProcessSession(Session):
    """Calls the backend directly. No time limit applies, and a restart only makes a new object."""

    backend: Backend

    def ask(self, request: Request, *arguments: Any) -> Any:
        with explained(request.failure):
            if request is Request.LOAD:
                folder, factory = self.spec.folder or Path.cwd(), self.spec.factory
                self.backend = factory() if factory else load(self.spec.target, folder)
                return backend_name(self.backend)
            if request is Request.IS_BUILTIN:
                return is_builtin(self.backend)
            if request is Request.OPEN:
                self.backend.open(*arguments)
                return capabilities_of(self.backend)
            if request is Request.SUPPORTS:
                return bool(self.backend.supports(*arguments))
            self.backend.close()
            return None

    def _run(self, cases: Sequence[Case], timeout: float) -> list[Outcome]:
        # Copies, since the backend may write its next outputs into the same memory.
        return [
            replace(outcome, outputs=tuple(x.copy() for x in outcome.outputs), seconds=seconds)
            for outcome, seconds in run_cases(self.backend, cases)
        ]

    def _stop(self) -> None:
        if self.is_open:
            try:
                self.ask(Request.CLOSE)
            except BackendError as error:
                self._note_closing(Outcome(OutcomeKind.EXCEPTION, message=str(error)))
        vars(self).pop("backend", None)  # so that it is gone before the next one is built
        super()._stop()


class ShieldedSession(InProcessSession):
    """For a backend in the process that also judges it.

    Each call has the kernel's own floating-point mode, and cannot exit with status 0
    (shielding.py).
    """

    def ask(self, request: Request, *arguments: Any) -> Any:
        with as_the_kernel():
            return super().ask(request, *arguments)

    def _run(self, cases: Sequence[Case], timeout: float) -> list[Outcome]:
        with as_the_kernel():
            return super()._run(cases, timeout)
