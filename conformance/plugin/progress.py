"""Showing progress in place of pytest's dots: a bar on a terminal, and plain lines elsewhere."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta

import pytest
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from opcert.conformance.engine.message import ResultMessage
from opcert.conformance.planning.plan import Plan
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.suite import id_of_test
from opcert.reports.records import CLOSING, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.failure import headline
from opcert.specs.errors import printable

#: Well within the few minutes of silence after which CI services give a job up.
HEARTBEAT_SECONDS = 30.0
_MOST_RUNNING = 6


class Progress:
    """A pytest plugin. Under --in-process it prints only between tests, as a debugger needs."""

    def __init__(self, plan: Plan) -> None:
        self._in_process = plan.settings.in_process
        #: For a sweep: its inputs, how many each part of each test has run, and the failures shown.
        self._inputs = plan.inputs if isinstance(plan, SweepPlan) else 0
        self._swept: dict[tuple[str, int], int] = {}
        self._shown: set[str] = set()
        # Our own copy, made before pytest captures standard output to run a test.
        self._file = os.fdopen(
            os.dup(1), "w", 1, encoding=sys.stdout.encoding, errors="backslashreplace"
        )
        self._console = Console(file=self._file, force_terminal=self._file.isatty())
        self._live: Live | None = None
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)
        self._over = threading.Event()
        self._total: int | None = None
        self._began = time.monotonic()
        self._counts = Counter[Status]()
        #: When each running test began. The display's thread reads copies of this and the counts.
        self._running: dict[str, float] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._start(len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._start(len(ids))

    def _start(self, total: int) -> None:
        first, self._total = self._total is None, total
        if not first or self._in_process:
            return
        sys.stdout.flush()
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console,
                get_renderable=self._display,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        else:
            self._heartbeat.start()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._running[nodeid] = time.monotonic()

    @pytest.hookimpl(tryfirst=True)  # before the controller takes the result off the report
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        messages = list(map(ResultMessage.unpack, vars(report).get("opcert", ())))
        for message in messages:
            result = message.result
            self._counts[result.status] += message.final and result.op != CLOSING
            self._swept[result.id, message.part] = result.sweep.judged if result.sweep else 0
            for line in _failure_lines(result):
                if not self._inputs or line not in self._shown:
                    self._shown.add(line)
                    self._say(line, "red")
        if report.failed and not messages:
            self._counts[Status.NOT_RUN] += 1
            self._say(f"NOT RUN {id_of_test(report.nodeid)}", "red")
            self.pytest_runtest_logfinish(report.nodeid)  # a dead worker never says so itself

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._running.pop(nodeid, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        return "", "", ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._stop()
        if self._total:
            self._say(self._counts_line())

    def pytest_unconfigure(self) -> None:
        self._stop()
        self._file.close()

    def _stop(self) -> None:
        self._over.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        if self._live:
            self._live.stop()
            self._live = None

    def _say(self, line: str, style: str = "") -> None:
        if self._live:
            self._console.print(Text(printable(line), style), soft_wrap=True)
        else:
            sys.stdout.flush()
            self._file.write(f"{printable(line)}\n")

    def _beat(self) -> None:
        while not self._over.wait(HEARTBEAT_SECONDS):
            running = ", ".join(self._running_lines())
            self._file.write(f"{self._counts_line()}{running and '; running '}{running}\n")

    def _counts_line(self) -> str:
        counts = self._counts.copy()
        told = summary.counts_text(counts)
        elapsed = timedelta(seconds=round(time.monotonic() - self._began))
        if self._inputs:
            return f"{self._share():.0%} swept in {elapsed}"
        return f"{counts.total()}/{self._total} tests in {elapsed}{told and ': '}{told}"

    def _share(self) -> float:
        if self._inputs:
            return sum(self._swept.copy().values()) / self._inputs
        return self._counts.copy().total() / (self._total or 1)

    def _running_lines(self) -> list[str]:
        running, now = list(self._running.copy().items()), time.monotonic()
        lines = [f"{id_of_test(id)} ({now - began:.0f} s)" for id, began in running[:_MOST_RUNNING]]
        return lines + [f"and {len(running) - len(lines)} more"] * (len(running) > len(lines))

    def _display(self) -> Group:
        colour = "red" if self._counts[Status.FAILED] else "green"
        bar = ProgressBar(1, self._share(), 24, complete_style=colour, finished_style=colour)
        top = Table.grid(padding=(0, 1))
        top.add_row(bar, Text(self._counts_line()))
        running = (Text(f"  {line}", "dim", no_wrap=True) for line in self._running_lines())
        return Group(top, *running)


def _failure_lines(result: Result) -> Iterator[str]:
    for failure in result.failures:
        yield f"FAILED {summary.title(result)}: {summary.clipped(headline(failure), 200)}"
