"""The pytest hooks of the process that owns a run: it plans, gathers results and reports."""

import pickle
import signal
import threading
from collections.abc import Sequence
from typing import Any

import pytest

from opcert.backends.builtin import DEFAULTS
from opcert.conformance.planning.plan import Job, prepare
from opcert.conformance.plugin.checkpoints import Checkpoints
from opcert.conformance.plugin.devices import workers_for
from opcert.conformance.plugin.report_builder import Ledger
from opcert.conformance.plugin.worker import Worker, unpack
from opcert.conformance.settings.loading import Settings, load_settings
from opcert.conformance.settings.options import OPTIONS
from opcert.reports.formats import terminal
from opcert.reports.formats.folder import write_report
from opcert.reports.records import Report
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import InputError, printable

#: The name of a plugin that `opcert run` adds, so that errors can spell flags as the user did.
FRONT = "opcert-front"

_PYTEST_CODES = {
    Exit.FAILED: pytest.ExitCode.TESTS_FAILED,
    Exit.USAGE: pytest.ExitCode.USAGE_ERROR,
    Exit.NOTHING_CHECKED: pytest.ExitCode.NO_TESTS_COLLECTED,
}


def start(config: pytest.Config) -> None:
    folder, keyword = config.invocation_params.dir, config.option.keyword or None
    given = {name: getattr(config.option, f"opcert_{name}") for name in OPTIONS}
    fronted = config.pluginmanager.has_plugin(FRONT)

    def checked(job: Job) -> None:
        # From here on, a job that is killed must not leave yesterday's pass to be uploaded.
        if not config.option.collectonly:
            write_report(Ledger(job, keyword).report(ended=False), job.settings.out)

    try:
        job = prepare(load_settings(given, folder, "" if fronted else "opcert-"), folder, checked)
    except InputError as error:
        raise pytest.UsageError(printable(str(error), keep="\n")) from None
    ledger = Ledger(job, keyword)
    _spread_workers(config, job.settings, ledger)
    config.pluginmanager.register(Controller(config, job, ledger))
    if (
        not getattr(config.option, "tx", None)
        or config.option.dist == "no"
        or config.option.collectonly
    ):
        config.pluginmanager.register(Worker(job, next(iter(job.settings.device), None)))


def _spread_workers(config: pytest.Config, settings: Settings, ledger: Ledger) -> None:
    devices = settings.device
    asked = getattr(config.option, "numprocesses", None)
    workers = len(getattr(config.option, "tx", None) or [None])
    if asked:
        workers = workers_for(settings, asked)
        config.option.numprocesses, config.option.tx = workers, ["popen"] * workers
    if workers < len(devices) and not any("*" in spec for spec in getattr(config.option, "tx", ())):
        ledger.note(f"only {', '.join(devices[:workers])} was used: give -n to use every device")
    if getattr(config.option, "maxschedchunk", 0) is None:
        # Tests differ tenfold in length, so xdist's large first helpings would leave workers idle.
        config.option.maxschedchunk = len(settings.backend or DEFAULTS)


class Controller:
    def __init__(self, config: pytest.Config, job: Job, ledger: Ledger) -> None:
        self.config, self.job, self.ledger = config, job, ledger
        self.report: Report | None = None
        self._checkpoints = Checkpoints(self._write_unfinished)
        self._parcel: bytes | None = None
        self._workers = [0] * len(job.settings.device)
        self._terminate: Any = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
        if reporter := self.config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(printable(self._header()))
        if not self.config.option.collectonly:
            self._checkpoints.start()

    def _header(self) -> str:
        settings, names = self.job.settings, ", ".join(target.name for target in self.job.targets)
        backends = names if settings.backend else f"no backend named, so running {names}"
        terms = f"level {settings.level}, profile {settings.profile}, seed {settings.seed}"
        return f"opcert: {backends}; {len(self.job.tests)} tests; {terms}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._parcel = self._parcel or pickle.dumps(self.job)
        device = None
        if self._workers:  # a worker that replaces a dead one takes over its device
            node.opcert_device = self._workers.index(min(self._workers))
            self._workers[node.opcert_device] += 1
            device = self.job.settings.device[node.opcert_device]
        node.workerinput["opcert"] = self._parcel, device

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if self._workers:
            self._workers[node.opcert_device] -= 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.ledger.select(set(map(_test_id, ids)))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.ledger.select({item.name for item in session.items})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := vars(report).pop("opcert", None):
            self.ledger.add(unpack(packed))
            self._checkpoints.changed()
        elif report.failed and "suite.py::" in report.nodeid:
            cause = report.longreprtext.strip().splitlines() or ["unknown"]
            errors = [line.removeprefix("E").strip() for line in cause if line.startswith("E ")]
            reason = f"opcert failed: {errors[0]}" if errors else "its pytest worker died"
            self.ledger.lose(_test_id(report.nodeid), reason)

    def _write_unfinished(self) -> None:
        write_report(self.ledger.report(ended=False), self.job.settings.out)

    # Before xdist waits for its workers, which a second Ctrl-C might cut short.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.config.option.collectonly:
            return
        self._checkpoints.stop()
        self.report = self.ledger.report(ended=True)
        write_report(self.report, self.job.settings.out)
        status = exit_status(self.report)
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = _PYTEST_CODES.get(status, session.exitstatus)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.report:
            failures = self.config.option.tbstyle == "no"  # otherwise pytest has shown them
            terminalreporter.write_sep("=", "opcert")
            terminalreporter.write_line(
                terminal.render(self.report, terminalreporter.hasmarkup, failures)
            )

    def pytest_unconfigure(self) -> None:
        self._checkpoints.stop()
        if self._terminate is not None:
            signal.signal(signal.SIGTERM, self._terminate)


def _test_id(nodeid: str) -> str:
    return nodeid.rpartition("::")[2].partition("@")[0]
