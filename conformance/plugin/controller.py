"""The pytest hooks of the process that owns a run. It gathers the results and writes the report."""

import pickle
import signal
import threading
from collections.abc import Sequence
from typing import Any

import pytest

from opcert.backends.builtin import DEFAULTS
from opcert.conformance.engine.message import ResultMessage
from opcert.conformance.planning.plan import Plan, make_plan
from opcert.conformance.plugin.checkpoints import Checkpoints
from opcert.conformance.plugin.report_builder import ReportBuilder, replace_old_report
from opcert.conformance.plugin.worker import Worker
from opcert.conformance.settings.loading import load_settings
from opcert.conformance.settings.options import OPTIONS
from opcert.conformance.suite import id_of_test
from opcert.reports.formats import terminal
from opcert.reports.records import Report, Status
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import InputError, printable

_PYTEST_CODES = {
    Exit.FAILED: pytest.ExitCode.TESTS_FAILED,
    Exit.USAGE: pytest.ExitCode.USAGE_ERROR,
    Exit.NOTHING_CHECKED: pytest.ExitCode.NO_TESTS_COLLECTED,
}


class Controller:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._builder = plan, ReportBuilder(plan)
        #: The final report, once the run has ended.
        self.report: Report | None = None
        self._checkpoints = Checkpoints(lambda: self._builder.write(ended=False))
        self._pickled_plan: bytes | None = None
        self._workers_on = [0] * len(plan.settings.device)
        self._not_run = 0
        self._sigterm_handler: Any = None

    @classmethod
    def from_options(cls, config: pytest.Config) -> "Controller":
        """For a run that was started with pytest itself."""
        folder, keyword = config.invocation_params.dir, config.option.keyword or None
        given = {name: getattr(config.option, f"opcert_{name}") for name in OPTIONS}
        after_reading = None if config.option.collectonly else replace_old_report
        try:
            settings = load_settings(given, folder, "opcert-")
            return cls(make_plan(settings, folder, keyword, after_reading))
        except InputError as error:
            raise pytest.UsageError(printable(str(error), keep="\n")) from None

    # Before xdist's own hook, which reads the number of workers.
    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        option, settings, devices = config.option, self.plan.settings, self.plan.settings.device
        if asked := getattr(option, "numprocesses", None):
            option.numprocesses = settings.workers(asked)
            option.tx = ["popen"] * option.numprocesses
        workers = getattr(option, "tx", None) or []
        count = len(workers) or 1
        if count < len(devices) and not any("*" in worker for worker in workers):
            used = ", ".join(devices[:count])
            self.plan.notes.append(f"only {used} was used: give -n to use every device")
        if getattr(option, "maxschedchunk", 0) is None:
            # Tests differ tenfold in length, so xdist's large first batches leave workers idle.
            option.maxschedchunk = len(settings.backend or DEFAULTS)
        if not workers or option.dist == "no" or option.collectonly:
            config.pluginmanager.register(Worker(self.plan, next(iter(devices), None)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if threading.current_thread() is threading.main_thread():
            self._sigterm_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(printable(self._header()))
        if not session.config.option.collectonly:
            self._checkpoints.start()

    def _header(self) -> str:
        plan, settings, names = self.plan, self.plan.settings, ", ".join(self.plan.backends)
        backends = names if settings.backend else f"no backend named, so running {names}"
        terms = f"level {plan.level}, profile {settings.profile}, seed {settings.seed}"
        return f"opcert: {backends}; {len(plan.tests)} tests; {terms}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._pickled_plan = self._pickled_plan or pickle.dumps(self.plan)
        device = None
        if self._workers_on:  # a worker that replaces a dead one takes over its device
            node.opcert_device = self._workers_on.index(min(self._workers_on))
            self._workers_on[node.opcert_device] += 1
            device = self.plan.settings.device[node.opcert_device]
        node.workerinput["opcert"] = self._pickled_plan, device

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if self._workers_on:
            self._workers_on[node.opcert_device] -= 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._builder.select(set(map(id_of_test, ids)))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._builder.select({item.name for item in session.items})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := vars(report).pop("opcert", None):
            message = ResultMessage.unpack(packed)
            self._not_run += message.result.status is Status.NOT_RUN
            self._builder.add(message)
            self._checkpoints.changed()
        elif report.failed and "suite.py::" in report.nodeid:
            cause = report.longreprtext.strip().splitlines() or ["unknown"]
            errors = [line.removeprefix("E").strip() for line in cause if line.startswith("E ")]
            reason = f"opcert failed: {errors[0]}" if errors else "its pytest worker died"
            self._builder.add_lost(id_of_test(report.nodeid), reason)

    # Before xdist waits for its workers, which a second Ctrl-C might cut short.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.option.collectonly:
            return
        self._checkpoints.stop()
        self.report = self._builder.write(ended=True)
        # The report knows best why tests did not run: a backend that cannot start is a usage error.
        codes, status = pytest.ExitCode, session.exitstatus
        only_not_run = status == codes.TESTS_FAILED and session.testsfailed == self._not_run
        if only_not_run or status in (codes.OK, codes.NO_TESTS_COLLECTED):
            session.exitstatus = _PYTEST_CODES.get(exit_status(self.report), status)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if self.report:
            failures = config.option.tbstyle == "no"  # otherwise pytest has shown them
            terminalreporter.write_sep("=", "opcert")
            terminalreporter.write_line(
                terminal.render(self.report, terminalreporter.hasmarkup, failures)
            )

    def pytest_unconfigure(self) -> None:
        self._checkpoints.stop()
        if self._sigterm_handler is not None:
            signal.signal(signal.SIGTERM, self._sigterm_handler)
