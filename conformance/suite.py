"""The conformance suite as pytest sees it: one test for each backend, entry and dtype."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from opcert.conformance.certifier import Delivery
from opcert.conformance.planning.plan import Test
from opcert.reports.records import Status
from opcert.reports.text.failure import result_text
from opcert.reports.verdicts import is_open_gap
from opcert.specs.errors import printable


class SuiteFolder(pytest.Directory):
    """Stands in for the package, which pytest would otherwise import under another name."""

    def __init__(self, *, make: Callable[[pytest.Collector], Sequence[pytest.Item]], **node: Any):
        super().__init__(**node)
        self._make = make

    def collect(self) -> Iterator[pytest.Collector]:
        suite = Suite.from_parent(self, path=self.path / Path(__file__).name)
        suite.make = self._make
        yield suite


class Suite(pytest.File):
    make: Callable[[pytest.Collector], Sequence[pytest.Item]]

    def collect(self) -> Sequence[pytest.Item]:
        return self.make(self)


class Conformance(pytest.Item):
    """The backend's output is accepted on every case of the entry."""

    test: Test
    certify: Callable[[Test], Delivery]
    out: str
    require_all: bool
    delivery: Delivery | None = None

    def runtest(self) -> None:
        self.delivery = self.certify(self.test)
        result = self.delivery.result
        gap = printable(f"{result.status}: {result.reason}")
        if result.status is Status.FAILED:
            pytest.fail(result_text(result, self.out), pytrace=False)
        if self.require_all and is_open_gap(result):
            pytest.fail(gap, pytrace=False)
        if result.status is Status.WAIVED:
            pytest.xfail(printable(f"waived by {', '.join(w.waiver for w in result.waived)}"))
        if result.status is not Status.PASSED:
            pytest.skip(gap)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
