"""Starting a backend with the user's settings, and describing it for the report."""

import os
import platform
import re
from contextlib import closing
from dataclasses import asdict
from functools import cache
from pathlib import Path

from opcert.backends.base import Capabilities
from opcert.backends.process.session import ChildSession
from opcert.backends.session.base import BackendSpec, Session
from opcert.backends.session.in_process import InProcessSession
from opcert.conformance.planning.ahead import take_session, waiting_session
from opcert.conformance.settings.options import Settings
from opcert.reports.records import BackendRecord


def start_session(
    settings: Settings, folder: Path, target: str, name: str = "", device: str | None = None
) -> Session:
    """The backend is not imported until the session needs it. Paths are relative to `folder`."""
    spec = _spec(settings, folder, target, name, device)
    if settings.in_process:
        return InProcessSession(spec)
    return take_session(spec) or ChildSession(spec)


def identify(settings: Settings, folder: Path, target: str) -> tuple[str, bool]:
    """A backend's name, and whether it is built in. One that was started ahead stays imported."""
    if not settings.in_process and (waiting := waiting_session(_spec(settings, folder, target))):
        return waiting.identify()
    with closing(start_session(settings, folder, target)) as session:
        return session.identify()


def _spec(
    settings: Settings, folder: Path, target: str, name: str = "", device: str | None = None
) -> BackendSpec:
    options = dict(settings.option)
    if target == "numpy":  # it runs the reference, so it needs the user's operators
        options["operators"] = os.pathsep.join(str(folder / path) for path in settings.operators)
    compile_timeout = settings.compile_timeout or max(10 * settings.timeout, 60)
    timeouts = settings.timeout, compile_timeout
    return BackendSpec(target, name, device, options, *timeouts, folder, settings.allow)


def backend_record(session: Session) -> BackendRecord:
    capabilities, defaults = asdict(session.capabilities or Capabilities()), asdict(Capabilities())
    description = capabilities.pop("description")
    declared = {
        name: ", ".join(value) if isinstance(value, tuple) else str(value)
        for name, value in capabilities.items()
        if value != defaults[name]
    }
    spec = session.spec
    return BackendRecord(spec.name, spec.target, description, declared, session.error, _processor())


@cache
def _processor() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1]} ({platform.machine()})" if model else platform.machine()
