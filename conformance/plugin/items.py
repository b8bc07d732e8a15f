"""The hooks of a process that runs tests. They give pytest an item for each job."""

import pickle
from collections.abc import Generator, Iterator
from functools import partial
from itertools import dropwhile
from pathlib import Path

import pytest

from opcert.conformance.engine.events import Reported
from opcert.conformance.engine.worker import Worker
from opcert.conformance.planning.plan import Plan
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.planning.terms import terms_of
from opcert.conformance.suite import FOLDER, Conformance, SuiteFolder, SweepPart
from opcert.reference.registry import load_operators


class Items:
    def __init__(self, plan: Plan, device: str | None, workers: int = 1) -> None:
        self._plan, self._worker = plan, Worker(plan, device, workers)
        #: The item that this process runs after the current one.
        self._next: pytest.Item | None = None

    @classmethod
    def remote(cls, pickled_plan: bytes, device: str | None, workers: int) -> "Items":
        # Unpickling is safe here: the controller can run any code in this process in any case.
        plan: Plan = pickle.loads(pickled_plan)
        if not plan.folder.is_dir():  # another machine, so paths are relative to our own folder
            plan.folder = Path.cwd()
        for path in plan.settings.operators:
            load_operators(plan.folder / path)
        return cls(plan, device, workers)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(
        self, path: Path, parent: pytest.Collector
    ) -> pytest.Collector | None:
        if path.resolve() != FOLDER:
            return None
        return SuiteFolder.from_parent(parent, path=path, make_items=self._items)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        # pytest takes an existing path after --opcert-out, say, for a test path while it looks
        # for its settings. In opcert's checkout it would then miss `testpaths`, and collect all.
        unnamed = config.args_source is pytest.Config.ArgsSource.INVOCATION_DIR
        return True if unnamed and not collection_path.resolve().is_relative_to(FOLDER) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        self._next = nextitem

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, Conformance):
            item.attach_results(report)
        return report

    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """After its last test, a worker closes its backends while it can still report on that."""
        if nextitem is None and isinstance(item, Conformance):
            item.conclude(self._worker.close_backends())

    def pytest_unconfigure(self) -> None:
        self._worker.close()

    def _items(self, parent: pytest.Collector) -> list[pytest.Item]:
        plan = self._plan
        if isinstance(plan, SweepPlan):
            return [SweepPart.from_parent(parent, name=job, run=self._run) for job in plan.jobs]
        item = partial(Conformance.from_parent, parent, plan=plan, terms=terms_of(plan))
        return [item(name=job, run=self._run) for job in plan.jobs]

    def _run(self, item: pytest.Item) -> Iterator[Reported]:
        """xdist deals out the items in order, and a worker knows only which is its next."""
        later = dropwhile(lambda other: other is not self._next, item.session.items)
        return self._worker.run(item.name, (other.name for other in later))
