"""The conformance suite as pytest sees it: one item for each backend, entry and dtype."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from opcert.conformance.engine.message import ResultMessage
from opcert.conformance.planning.plan import Plan
from opcert.reports.ci import CiStatus, ci_status
from opcert.reports.text.failure import result_text
from opcert.specs.errors import printable

FOLDER = Path(__file__).resolve().parent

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
    make_items: MakeItems

    def collect(self) -> Sequence[pytest.Item]:
        return self.make_items(self)


class Conformance(pytest.Item):
    """The backend's output is accepted on every case of the entry."""

    def __init__(self, *, plan: Plan, run: Callable[[], ResultMessage], **node: Any) -> None:
        super().__init__(**node)
        self._plan, self._run = plan, run
        self._message: ResultMessage | None = None
        self._status = CiStatus.PASSED

    def runtest(self) -> None:
        self._message, settings = self._run(), self._plan.settings
        result = self._message.result
        self._status, reason = ci_status(result, settings.require_all, self._plan.waiver_records)
        match self._status:
            case CiStatus.FAILURE | CiStatus.ERROR:
                failures = result_text(result, str(settings.out))
                pytest.fail(failures or printable(reason), pytrace=False)
            case CiStatus.EXPECTED_FAILURE:
                pytest.xfail(printable(reason))
            case CiStatus.SKIPPED:
                pytest.skip(printable(reason))

    def attach_result(self, report: pytest.TestReport) -> None:
        """pytest's report carries the result to the controller."""
        if self._message:
            vars(report)["opcert"], self._message = self._message.pack(), None
            if self._status is CiStatus.ERROR:
                report.when = "setup"  # pytest calls a failure an error only outside "call"

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class SweepPart(pytest.Item):
    """One worker's part of a sweep. It reports as it goes, as pytest's subtests do."""

    messages: Iterator[ResultMessage]

    def runtest(self) -> None:
        for message in self.messages:
            report = pytest.TestReport(self.nodeid, self.location, {}, "passed", None, "call")
            vars(report)["opcert"] = message.pack()
            self.ihook.pytest_runtest_logreport(report=report)


def id_of_test(nodeid: str) -> str:
    return nodeid.rpartition("::")[2].partition("@")[0]  # xdist adds @ and the name of a group
