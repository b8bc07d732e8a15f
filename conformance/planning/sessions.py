"""Starting a backend with the user's settings, and describing it for the report."""

import os
import platform
import re
from dataclasses import asdict
from functools import cache
from pathlib import Path

from opcert.backends.base import Capabilities
from opcert.backends.process.session import ChildSession
from opcert.backends.session.base import BackendSpec, Session
from opcert.backends.session.in_process import InProcessSession
from opcert.conformance.settings.options import Settings
from opcert.reports.records import BackendRecord


def start_session(
    settings: Settings, folder: Path, target: str, name: str = "", device: str | None = None
) -> Session:
    """The backend is not imported until the session needs it. Paths are relative to `folder`."""
    options = dict(settings.option)
    if target == "numpy":  # it runs the reference, so it needs the user's operators
        options["operators"] = os.pathsep.join(str(folder / path) for path in settings.operators)
    compile_timeout = settings.compile_timeout or max(10 * settings.timeout, 60)
    spec = BackendSpec(target, name, device, options, settings.timeout, compile_timeout, folder)
    return InProcessSession(spec) if settings.in_process else ChildSession(spec)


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
