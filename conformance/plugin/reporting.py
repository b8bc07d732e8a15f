"""The report, the summary and the exit status of a run that the user started with pytest itself."""

import signal
import threading
from contextlib import ExitStack
from typing import Any

import pytest

from opcert.conformance.planning.plan import Plan, make_plan
from opcert.conformance.recording.builder import Conclusion
from opcert.conformance.recording.progress import header
from opcert.conformance.recording.recorder import ReportKeeper, write_unfinished
from opcert.conformance.settings.loading import load_settings
from opcert.conformance.settings.options import OPTIONS
from opcert.conformance.starting import started
from opcert.conformance.suite import RESULTS
from opcert.reports.formats import terminal
from opcert.reports.verdicts import Exit
from opcert.specs.errors import InputError, printable

_PREFIX = "opcert-"
#: pytest's exit code for each of opcert's. `Exit.OK` is absent: it leaves pytest's code as it is.
_PYTEST_CODES = {
    Exit.FAILED: pytest.ExitCode.TESTS_FAILED,
    Exit.USAGE: pytest.ExitCode.USAGE_ERROR,
    Exit.NOTHING_CHECKED: pytest.ExitCode.NO_TESTS_COLLECTED,
}


def plan_from_options(config: pytest.Config) -> Plan:
    """The plan that pytest's --opcert-NAME options ask for.

    Unless pytest is only to collect, this also locks the output folder until pytest ends.
    """
    folder, keyword = config.invocation_params.dir, config.option.keyword or None
    given = {name: getattr(config.option, f"opcert_{name}") for name in OPTIONS}
    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        if config.option.collectonly:
            return make_plan(load_settings(given, folder, _PREFIX), folder, keyword)
        has_workers = bool(getattr(config.option, "tx", None))
        start = started(given, folder, runs_here=not has_workers, prefix=_PREFIX)
        return make_plan(stack.enter_context(start), folder, keyword, write_unfinished)
    except InputError as error:
        raise pytest.UsageError(printable(str(error), keep="\n")) from None


class Reporting:
    """A pytest plugin that writes the report, prints the summary, and sets the exit status."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.recorder = plan, ReportKeeper(plan)
        self._conclusion: Conclusion | None = None
        #: How many of pytest's failures came with a result. Any others are unknown to the report.
        self._explained = 0
        #: The earlier handler of SIGTERM, to put back at the end. None if it was not replaced.
        self._sigterm_handler: Any = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # SIGTERM is to act as Ctrl-C does, so that the results so far are kept.
        if threading.current_thread() is threading.main_thread():
            self._sigterm_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(header(self._plan))
        if not session.config.option.collectonly:
            self.recorder.start()

    @pytest.hookimpl(tryfirst=True)  # before the controller takes the results off the report
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and RESULTS in vars(report):
            self._explained += 1

    # Before xdist waits for its workers, which a second Ctrl-C might cut short.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Writes the final report, and sets pytest's exit status from it."""
        if session.config.option.collectonly:
            return
        self._conclusion = self.recorder.finish()
        # The report knows why tests did not run: a backend that cannot start is a usage error, say.
        # But pytest's status stays if it has a cause that the report lacks, such as Ctrl-C or a
        # failure of one of the user's own tests.
        codes, status = pytest.ExitCode, session.exitstatus
        is_explained = status == codes.TESTS_FAILED and session.testsfailed == self._explained
        if is_explained or status in (codes.OK, codes.NO_TESTS_COLLECTED):
            session.exitstatus = _PYTEST_CODES.get(self._conclusion.exit_status, status)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not self._conclusion:
            return
        summary = terminal.render(
            self._conclusion.report,
            colour=terminalreporter.hasmarkup,
            failures=config.option.tbstyle == "no",  # otherwise pytest has shown them
            write_error=self._conclusion.write_error,
        )
        terminalreporter.write_sep("=", "opcert")
        terminalreporter.write_line(summary)

    def pytest_unconfigure(self) -> None:
        self.recorder.close()
        if self._sigterm_handler is not None:
            signal.signal(signal.SIGTERM, self._sigterm_handler)
