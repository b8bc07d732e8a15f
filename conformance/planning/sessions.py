"""Starting a backend with the user's settings, and describing it for the report."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from opcert.backends.base import Capabilities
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
from opcert.reports.records import BackendRecord
from opcert.specs.errors import InputError
from opcert.specs.masking import masked


class _InWorker(MaskingSession, ShieldedSession):
    """For --in-process."""


def start_session(
    settings: Settings, folder: Path, target: str, name: str = "", device: str | None = None
) -> Session:
    """The backend is not imported until the session needs it. Paths are relative to `folder`."""
    spec = _spec(settings, folder, target, name, device)
    if target.startswith(EXEC) and (settings.in_process or settings.pair):
        option = "--reference" if settings.pair else "--in-process"
        raise InputError(f"{option} does not go with a backend that is a command ({EXEC})")
    if settings.in_process:
        return _InWorker(spec)
    return take_session(spec) or new_session(spec)


def identify(settings: Settings, folder: Path, target: str) -> tuple[str, bool]:
    """A backend's name, and whether it is built in."""
    try:
        with borrowed_session(settings, folder, target) as session:
            return session.identify()
    except BackendError as error:
        raise InputError(f"backend {masked(target)} {error}") from None


@contextmanager
def borrowed_session(
    settings: Settings, folder: Path, target: str, device: str | None = None
) -> Iterator[Session]:
    """For planning. One that was started ahead stays imported, and goes on waiting for its test."""
    spec = _spec(settings, folder, target, device=device)
    if not settings.in_process and (waiting := waiting_session(spec)):
        yield waiting
    else:
        with closing(start_session(settings, folder, target, device=device)) as session:
            yield session


def _spec(
    settings: Settings, folder: Path, target: str, name: str = "", device: str | None = None
) -> BackendSpec:
    options = dict(settings.option)
    if target == "numpy":  # it runs the reference, so it needs the user's operators
        options["operators"] = os.pathsep.join(str(folder / path) for path in settings.operators)
    compile_timeout = settings.compile_timeout or max(10 * settings.timeout, 60)
    timeouts = settings.timeout, compile_timeout
    spec = BackendSpec(target, name, device, options, *timeouts, folder, settings.allow)
    if not settings.pair:
        return spec
    preload = preload_for(settings.reference, settings.backward)
    return replace(spec, factory=settings.pair.kernel(target), preload=preload)


def backend_record(session: Session) -> BackendRecord:
    capabilities, defaults = asdict(session.capabilities or Capabilities()), asdict(Capabilities())
    description = capabilities.pop("description")
    declared = {
        name: ", ".join(value) if isinstance(value, tuple) else str(value)
        for name, value in capabilities.items()
        if value != defaults[name]
    }
    spec = session.spec
    return BackendRecord(spec.name, spec.target, description, declared, session.error, session.host)
