"""The pytest hooks of the process that owns a run. It gathers the results and writes the report."""

import pickle
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pytest

from opcert.backends.builtin import DEFAULTS
from opcert.conformance.engine.message import ResultMessage
from opcert.conformance.planning.ahead import close_waiting, preload_for, started_ahead
from opcert.conformance.planning.plan import Plan, make_plan
from opcert.conformance.plugin.checkpoints import Checkpoints
from opcert.conformance.plugin.output import taken_over
from opcert.conformance.plugin.report_builder import ReportBuilder, write_unfinished
from opcert.conformance.plugin.worker import Worker
from opcert.conformance.settings.loading import load_settings
from opcert.conformance.settings.options import OPTIONS
from opcert.conformance.suite import id_of_test
from opcert.reports.formats import terminal
from opcert.reports.records import Report
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import InputError, printable
from opcert.specs.masking import masked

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
        #: Under --dist each: by worker, which copy of each test it runs.
        self._copy_of: dict[str, int] | None = None
        self._free_copies: list[int] = []
        #: How many of pytest's failures came with a result, which the report then accounts for.
        self._explained = 0
        self._sigterm_handler: Any = None

    @classmethod
    def from_options(cls, config: pytest.Config) -> "Controller":
        """For a run that was started with pytest itself."""
        folder, keyword = config.invocation_params.dir, config.option.keyword or None
        given = {name: getattr(config.option, f"opcert_{name}") for name in OPTIONS}
        after_reading = None if config.option.collectonly else write_unfinished
        config.add_cleanup((stack := ExitStack()).close)
        try:
            if not config.option.collectonly:
                stack.enter_context(taken_over(given, folder))
            settings = load_settings(given, folder, "opcert-")
            elsewhere = getattr(config.option, "tx", None) or settings.in_process
            if not (elsewhere or config.option.collectonly):
                preload = preload_for(settings.reference, settings.backward)
                stack.enter_context(started_ahead(settings.backend or DEFAULTS, folder, preload))
            return cls(make_plan(settings, folder, keyword, after_reading))
        except InputError as error:
            raise pytest.UsageError(printable(str(error), keep="\n")) from None

    # Before xdist's own hook, which reads the number of workers.
    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        option, settings, devices = config.option, self.plan.settings, self.plan.settings.device
        if asked := getattr(option, "numprocesses", None):
            option.numprocesses = min(settings.workers(asked), option.maxprocesses or sys.maxsize)
            option.tx = ["popen"] * option.numprocesses
        workers = getattr(option, "tx", None) or []
        count = len(workers) or 1
        if count < len(devices) and not any("*" in worker for worker in workers):
            used = ", ".join(map(masked, devices[:count]))
            self.plan.notes.append(f"only {used} was used: give -n to use every device")
        if getattr(option, "maxschedchunk", 0) is None:
            # Tests differ tenfold in length, so xdist's large first batches leave workers idle.
            option.maxschedchunk = len(settings.backend or DEFAULTS)
        if not workers or option.dist == "no" or option.collectonly:
            config.pluginmanager.register(Worker(self.plan, next(iter(devices), None)))
        else:
            close_waiting()  # each worker starts its own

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
        return f"opcert: {backends}; {counted(len(plan.tests), 'test')}; {terms}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        if config.option.dist == "each" and len(specs) > 1:
            devices, count = self.plan.settings.device, len(specs)
            distinct = count <= len(set(devices)) == len(devices)
            self._builder.expect_copies(devices[:count] if distinct else [s.id for s in specs])
            self._copy_of, self._free_copies = {}, list(range(count))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._pickled_plan = self._pickled_plan or pickle.dumps(self.plan)
        device = None
        if self._workers_on:  # a worker that replaces a dead one takes over its device
            node.opcert_device = self._workers_on.index(min(self._workers_on))
            self._workers_on[node.opcert_device] += 1
            device = self.plan.settings.device[node.opcert_device]
        if self._copy_of is not None:
            self._copy_of[node.gateway.id] = self._free_copies.pop(0)
        else:
            node.workerinput["opcert_sharing"] = node.workerinput["workercount"]
        node.workerinput["opcert"] = self._pickled_plan, device
        tested = {test.backend for test in self.plan.tests if not test.untestable}
        ahead = [target for name, target in self.plan.backends.items() if name in tested]
        is_plain = not (self.plan.settings.in_process or self.plan.settings.pair)
        node.workerinput["opcert_ahead"] = ahead if is_plain else []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if self._workers_on:
            self._workers_on[node.opcert_device] -= 1
        if self._copy_of is not None:
            self._free_copies.append(self._copy_of[node.gateway.id])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._builder.select(set(map(id_of_test, ids)))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._builder.select({item.name for item in session.items})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if messages := list(map(ResultMessage.unpack, vars(report).pop("opcert", ()))):
            self._explained += report.failed
            for message in messages:
                if self._copy_of is not None:
                    message = replace(message, part=self._copy_of[vars(report)["worker_id"]])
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
        explained = status == codes.TESTS_FAILED and session.testsfailed == self._explained
        if explained or status in (codes.OK, codes.NO_TESTS_COLLECTED):
            session.exitstatus = _PYTEST_CODES.get(self.exit_status(self.report), status)

    def exit_status(self, report: Report) -> Exit:
        status = exit_status(report)
        return Exit.USAGE if self._builder.write_error and status is not Exit.FAILED else status

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if self.report:
            failures = config.option.tbstyle == "no"  # otherwise pytest has shown them
            terminalreporter.write_sep("=", "opcert")
            colour, error = terminalreporter.hasmarkup, self._builder.write_error
            terminalreporter.write_line(terminal.render(self.report, colour, failures, error))

    def pytest_unconfigure(self) -> None:
        self._checkpoints.stop()
        if self._sigterm_handler is not None:
            signal.signal(signal.SIGTERM, self._sigterm_handler)
