"""The conformance suite as pytest sees it: one item for each backend, entry and dtype.

Each item is one job of the plan: a test, or one worker's part of a sweep. Its results travel as
`Reported` messages, attached to pytest's own reports, since xdist sends those from a worker to the
controller (the process that owns the run). plugin/ has the hooks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from opcert.conformance.engine.events import Reported
from opcert.conformance.planning.plan import Plan
from opcert.conformance.planning.terms import run_of
from opcert.reports.ci import CiStatus, ci_status, details
from opcert.reports.diff.changes import result_changes
from opcert.reports.records import BackendRecord, Change, Terms
from opcert.reports.verdicts import conclude
from opcert.specs.errors import printable

FOLDER = Path(__file__).resolve().parent

#: The attribute of a `pytest.TestReport` that carries the results to the controller.
RESULTS = "opcert"

#: Runs the job of an item, and yields its results.
RunItem = Callable[[pytest.Item], Iterator[Reported]]
#: Makes all the items of a run, as children of this collector.
MakeItems = Callable[[pytest.Collector], Sequence[pytest.Item]]


class SuiteFolder(pytest.Directory):
    """Stands in for the package, which pytest would otherwise import under another name."""

    def __init__(self, *, make_items: MakeItems, **node: Any) -> None:
        super().__init__(**node)
        self._make_items = make_items

    def collect(self) -> Iterator[pytest.Collector]:
        suite = Suite.from_parent(self, path=self.path / Path(__file__).name)
        suite.make_items = self._make_items
        yield suite


class Suite(pytest.File):
    """This file as a collector. Its items come from the plan, and not from test functions."""

    make_items: MakeItems

    def collect(self) -> Sequence[pytest.Item]:
        return self.make_items(self)


class Conformance(pytest.Item):
    """The item of one test. It passes if the backend's output is accepted on every case."""

    def __init__(self, *, plan: Plan, terms: Terms, run: RunItem, **node: Any) -> None:
        super().__init__(**node)
        #: `terms` are the settings that decide what fails the run, such as --fail-on.
        self._plan, self._terms, self._run = plan, terms, run
        self._messages: Sequence[Reported] = ()
        self._status = CiStatus.PASSED

    def runtest(self) -> None:
        self.conclude(list(self._run(self)))

    def conclude(self, messages: Sequence[Reported]) -> None:
        """Ends the item's current phase (call or teardown) with the status of these results.

        The first result that is not a pass raises pytest's exception for fail, xfail or skip.
        """
        self._messages, settings = messages, self._plan.settings
        for message in messages:
            result, changes = message.result, _changes(message, self._plan, self._terms)
            self._status, reason = ci_status(result, self._terms, changes)
            match self._status:
                case CiStatus.FAILURE | CiStatus.ERROR:
                    text = details(result, str(settings.out), reason, changes)
                    pytest.fail(text, pytrace=False)
                case CiStatus.EXPECTED_FAILURE:
                    pytest.xfail(printable(reason))
                case CiStatus.SKIPPED:
                    pytest.skip(printable(reason))

    def attach_results(self, report: pytest.TestReport) -> None:
        """Puts the results of the phase that has just ended on its report, for the controller."""
        if self._messages:
            vars(report)[RESULTS] = [message.pack() for message in self._messages]
            self._messages = ()
            if self._status is CiStatus.ERROR:
                report.when = "setup"  # pytest calls a failure an error only outside "call"

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class SweepPart(pytest.Item):
    """One worker's part of a sweep. It sends an extra report each time that it has new results."""

    def __init__(self, *, run: RunItem, **node: Any) -> None:
        super().__init__(**node)
        self._run = run

    def runtest(self) -> None:
        for message in self._run(self):
            report = pytest.TestReport(self.nodeid, self.location, {}, "passed", None, "call")
            vars(report)[RESULTS] = [message.pack()]
            self.ihook.pytest_runtest_logreport(report=report)


def _changes(message: Reported, plan: Plan, terms: Terms) -> list[Change] | None:
    """How one result differs from the baseline. None if the run has no baseline.

    The comparison takes two reports. So it is given a report of this result alone, and a baseline
    with only the results of the same operator.
    """
    if not plan.baseline:
        return None
    # The other backends are listed too, so that names are matched as in the whole run's report.
    others = [BackendRecord(name, "") for name in plan.backends if name != message.backend.name]
    # With its device in its id, as in the baseline of a run that put every test on every device.
    result = replace(message.result, id=f"{message.result.id}@{message.result.device}")
    alone = conclude(terms, run_of(plan), [message.backend, *others], [result])
    siblings = tuple(one for one in plan.baseline.results if one.op == result.op)
    return list(result_changes(replace(plan.baseline, results=siblings), alone, whole=False))


def is_of_the_suite(nodeid: str) -> bool:
    """Whether a pytest id is that of one of our items, and not of a user's own test."""
    return f"{Path(__file__).name}::" in nodeid


def job_of(nodeid: str) -> str:
    """The job's name in a pytest id: "suite.py::part0@group" gives "part0"."""
    return nodeid.rpartition("::")[2].partition("@")[0]  # xdist adds @ and the name of a group
