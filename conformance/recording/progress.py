"""Showing the progress of a run: a bar on a terminal, and plain lines elsewhere."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from opcert.conformance.engine.events import Event, Finished, Lost, Reported, Selected, Started
from opcert.conformance.planning.plan import Plan
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.recording.heartbeat import Heartbeat
from opcert.reports.records import CLOSING, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.failure import headline
from opcert.reports.text.numbers import counted
from opcert.specs.errors import printable

#: The most running tests that are listed by name.
_MOST_RUNNING = 6


def header(plan: Plan) -> str:
    """The line with which a run begins."""
    settings, names = plan.settings, ", ".join(plan.backends)
    backends = names if settings.backend else f"no backend named, so running {names}"
    terms = f"level {plan.level}, profile {settings.profile}, seed {settings.seed}"
    return printable(f"opcert: {backends}; {counted(len(plan.tests), 'test')}; {terms}")


class Progress:
    """Shows a run's events as they come. Failures are printed at once.

    A terminal gets a live bar. Any other output gets a heartbeat: a line of counts at intervals.
    With --in-process there is neither, since they would disturb a debugger.
    """

    def __init__(self, plan: Plan) -> None:
        self._in_process = plan.settings.in_process
        #: The number of inputs of a sweep, or 0 if the run is not a sweep.
        self._inputs = plan.inputs if isinstance(plan, SweepPlan) else 0
        #: How many inputs have been judged, by the test's id and the number of its part.
        self._swept: dict[tuple[str, int], int] = {}
        #: The failure lines printed so far. A sweep reports each failure many times.
        self._shown: set[str] = set()
        # Our own copy, made before pytest captures standard output to run a test.
        self._file = os.fdopen(
            os.dup(1), "w", 1, encoding=sys.stdout.encoding, errors="backslashreplace"
        )
        self._console = Console(file=self._file, force_terminal=self._file.isatty())
        self._live: Live | None = None
        self._heartbeat = Heartbeat(self._beat)
        #: The number of jobs, or None until they have been selected.
        self._total: int | None = None
        self._began = time.monotonic()
        self._counts = Counter[Status]()
        #: When each running test began. The display's thread reads copies of this and the counts.
        self._running: dict[str, float] = {}

    def handle(self, event: Event) -> None:
        match event:
            case Selected(jobs):
                self._start(len(jobs))
            case Started(job):
                self._running[job] = time.monotonic()
            case Reported():
                self._add(event)
            case Lost(job, _):
                self._counts[Status.NOT_RUN] += 1
                self._say(f"NOT RUN {job}", "red")
                self._running.pop(job, None)  # a dead worker never says that its job has ended
            case Finished(job):
                self._running.pop(job, None)

    def _start(self, total: int) -> None:
        """Notes the number of jobs, and starts the bar or the heartbeat the first time."""
        has_started = self._total is not None  # each of xdist's workers tells the total
        self._total = total
        if has_started or self._in_process:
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

    def _add(self, reported: Reported) -> None:
        """Counts a result, and prints its failures."""
        result = reported.result
        if reported.final and result.op != CLOSING:
            self._counts[result.status] += 1
        self._swept[result.id, reported.part] = result.sweep.judged if result.sweep else 0
        for line in _failure_lines(result):
            if not self._inputs or line not in self._shown:
                self._shown.add(line)
                self._say(line, "red")

    def close(self) -> None:
        self._stop()
        if self._total:
            self._say(self._counts_line())
        self._file.close()

    def _stop(self) -> None:
        self._heartbeat.close()
        if self._live:
            self._live.stop()
            self._live = None

    def _say(self, line: str, style: str = "") -> None:
        """Prints a line, above the bar if there is one."""
        if self._live:
            self._console.print(Text(printable(line), style), soft_wrap=True)
        else:
            sys.stdout.flush()
            self._file.write(f"{printable(line)}\n")

    def _beat(self) -> None:
        line = self._counts_line()
        if running := self._running_lines():
            line += f"; running {', '.join(running)}"
        self._file.write(f"{line}\n")

    def _counts_line(self) -> str:
        counts = self._counts.copy()
        elapsed = timedelta(seconds=round(time.monotonic() - self._began))
        if self._inputs:
            return f"{self._share():.0%} swept in {elapsed}"
        line = f"{counts.total()}/{self._total} tests in {elapsed}"
        return f"{line}: {summary.counts_text(counts)}" if counts.total() else line

    def _share(self) -> float:
        """How much of the run is done, from 0 to 1."""
        if self._inputs:
            return sum(self._swept.copy().values()) / self._inputs
        return self._counts.copy().total() / (self._total or 1)

    def _running_lines(self) -> list[str]:
        running, now = list(self._running.copy().items()), time.monotonic()
        lines = [f"{id} ({now - began:.0f} s)" for id, began in running[:_MOST_RUNNING]]
        if len(running) > len(lines):
            lines.append(f"and {len(running) - len(lines)} more")
        return lines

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
