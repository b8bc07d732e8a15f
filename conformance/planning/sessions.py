"""Starting a backend with the user's settings, and describing it for the report.

A session is the handle on one backend, which usually runs in a child process. A target is a value
of --backend, such as "torch" or "npu.py:Npu". A process that ahead.py has already started for the
target is used if there is one.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from opcert.backends.base import Backend, Capabilities
from opcert.backends.builtin import BUILTINS
from opcert.backends.outcome import BackendError
from opcert.backends.session.base import EXEC, BackendSpec, Session
from opcert.backends.session.in_process import ShieldedSession
from opcert.backends.session.masking import MaskingSession
from opcert.conformance.planning.ahead import (
    new_session,
    preload_for,
    take_session,
    waiting_session,
)
from opcert.conformance.settings.options import Settings
from opcert.conformance.sources.source import Source
from opcert.reports.records import BackendRecord
from opcert.specs.errors import InputError
from opcert.specs.masking import masked


class _InWorker(MaskingSession, ShieldedSession):
    """A backend in this very process, for --in-process. Secrets in its messages are masked."""


@dataclass(frozen=True)
class Sessions:
    """Starts the backends of a run."""

    settings: Settings
    #: The folder that paths are relative to.
    folder: Path
    source: Source

    def start(self, target: str, name: str = "", device: str | None = None) -> Session:
        """A session, which the caller must close. It loads the backend only when it needs to."""
        return self._start(self._spec(target, name, device))

    def _start(self, spec: BackendSpec) -> Session:
        if not self.settings.in_process:
            return take_session(spec) or new_session(spec)
        if spec.target.startswith(EXEC):
            raise InputError(f"--in-process does not go with a backend that is a command ({EXEC})")
        return _InWorker(spec)

    def identify(self, target: str) -> tuple[str, bool]:
        """A backend's name, and whether it is built in."""
        if self.source.has_builtin_backends and target in BUILTINS and not BUILTINS[target].missing:
            return target, True  # without paying for the framework's import
        try:
            with self._for_planning(self._spec(target)) as session:
                return session.identify()
        except BackendError as error:
            raise InputError(f"backend {masked(target)} {error}") from None

    @contextmanager
    def borrowed(
        self, target: str, device: str | None, factory: Callable[[], Backend]
    ) -> Iterator[Session]:
        """Lends a session in the target's process, which runs the backend that `factory` makes.

        Planning uses it to try a kernel. That backend is closed when the block ends.
        """
        spec = replace(self._spec(target, device=device), factory=factory)
        with self._for_planning(spec) as session:
            try:
                yield session
            finally:
                session.suspend()

    @contextmanager
    def _for_planning(self, spec: BackendSpec) -> Iterator[Session]:
        """A session for the length of one block.

        One that was started ahead stays open, and goes on waiting for its test. Any other is
        closed.
        """
        if not self.settings.in_process and (waiting := waiting_session(spec)):
            yield waiting
        else:
            with closing(self._start(spec)) as session:
                yield session

    def without_options(self) -> "Sessions":
        """A copy that passes no --option to its backends, for the backend of --against."""
        return replace(self, settings=replace(self.settings, option={}))

    def _spec(self, target: str, name: str = "", device: str | None = None) -> BackendSpec:
        """Everything that a session needs to start this target, as the source has adapted it."""
        settings, options = self.settings, dict(self.settings.option)
        if target == "numpy":  # it runs the reference, so it needs the user's operators
            files = (str(self.folder / path) for path in settings.operators)
            options["operators"] = os.pathsep.join(files)
        named = BackendSpec(
            target,
            name,
            device,
            options,
            settings.timeout,
            settings.compile_timeout or max(10 * settings.timeout, 60),
            self.folder,
            settings.allow,
            preload=preload_for(settings.reference, settings.backward),
        )
        return self.source.backend_spec(named)


def backend_record(session: Session) -> BackendRecord:
    """The report's record of a backend. It lists only capabilities that are not the default."""
    capabilities, defaults = asdict(session.capabilities or Capabilities()), asdict(Capabilities())
    description = capabilities.pop("description")
    declared = {
        name: ", ".join(value) if isinstance(value, tuple) else str(value)
        for name, value in capabilities.items()
        if value != defaults[name]
    }
    spec = session.spec
    return BackendRecord(spec.name, spec.target, description, declared, session.error, session.host)
