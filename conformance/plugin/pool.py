"""Using pytest and xdist as the pool of workers for `opcert run` and `opcert sweep`.

pytest is started in this process, and is kept from reading the user's pytest settings, plugins and
conftest.py files. It prints almost nothing, since the command shows its own progress.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from opcert.conformance.engine.events import Event, Lost
from opcert.conformance.planning.plan import Plan
from opcert.conformance.plugin.controller import Controller
from opcert.conformance.plugin.forked_workers import forked_workers
from opcert.conformance.settings.options import Settings
from opcert.conformance.suite import FOLDER
from opcert.reference.registry import installed_modules, operators
from opcert.specs.errors import InputError
from opcert.specs.imports import long_lived

#: Plugins of pytest that would only cost time. The first ends a run with five garbage collections.
#: With tmpdir, xdist would leave a temporary folder for each worker.
_UNUSED = [
    "unraisableexception",
    "cacheprovider",
    "doctest",
    "junitxml",
    "pastebin",
    "setuponly",
    "setupplan",
    "tmpdir",
    "unittest",
]


class _WithoutDots:
    """A plugin that stops pytest from printing a dot or a letter for each test."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        return "", "", ""


@contextmanager
def workers_ready(count: int, settings: Settings) -> Iterator[None]:
    """Forks the workers of a `run_in_pool` inside this block, unless they run a user's code."""
    if settings.in_process or settings.reference or settings.operators or installed_modules():
        yield
        return
    _drop_users_options()
    with long_lived():  # all that a worker imports
        for name in "opcert.conformance.plugin.items", "xdist.plugin", "xdist.remote":
            import_module(name)
        operators()
    with forked_workers(count):
        yield


def _drop_users_options() -> None:
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)


def run_in_pool(plan: Plan, workers: str, handle: Callable[[Event], None]) -> None:
    """Runs the plan's jobs, and calls `handle` with each event. `workers` is as for -n."""
    _drop_users_options()
    with tempfile.TemporaryDirectory(prefix="opcert-") as scratch:
        # An empty settings file, so that pytest does not look for the user's.
        ini = Path(scratch, "pytest.ini")
        ini.write_text("[pytest]\n")
        arguments = [
            f"--config-file={ini}",
            f"--rootdir={FOLDER}",
            "--noconftest",
            "--disable-plugin-autoload",
            "-popcert.conformance.plugin",
            *(f"-pno:{name}" for name in _UNUSED),
            "--assert=plain",
            "-qq",
            "--tb=no",
            "-rN",
            "--override-ini=console_output_style=classic",
            "--pyargs",
            "opcert.conformance",
        ]
        if workers != "1":  # one worker beside an idle controller would only be slower
            arguments += "-pxdist.plugin", f"-n{workers}"
        if plan.keyword:
            arguments.append(f"-k={plan.keyword}")
        if plan.settings.in_process:
            arguments.append("--capture=no")  # a debugger needs the terminal
        code = pytest.main(arguments, plugins=[Controller(plan, handle), _WithoutDots()])
    if code == pytest.ExitCode.USAGE_ERROR:
        raise InputError("pytest refused to run the tests")
    if code == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if code == pytest.ExitCode.INTERNAL_ERROR:
        handle(Lost("pytest", "it had an internal error"))
