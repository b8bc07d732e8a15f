"""The hooks of a process that runs tests: an xdist worker, or pytest itself if it has none.

They give pytest one item for each job of the plan. A job is the name of a test, or of one worker's
part of a sweep. ../suite.py has the classes of the items. Running an item runs its job on the
engine's `Worker`, and the results go back to the controller on pytest's reports.
"""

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
    """A pytest plugin that collects the plan's jobs as items, and runs them on one `Worker`."""

    def __init__(self, plan: Plan, device: str | None, workers: int = 1) -> None:
        """`workers` is the number of processes that divide the jobs among them."""
        self._plan, self._worker = plan, Worker(plan, device, workers)
        #: The item that this process runs after the current one, or None if that is its last.
        self._next: pytest.Item | None = None

    @classmethod
    def remote(cls, pickled_plan: bytes, device: str | None, workers: int) -> "Items":
        """The plugin for an xdist worker, from what the controller sent it."""
        # Unpickling is safe here: the controller can run any code in this process in any case.
        plan: Plan = pickle.loads(pickled_plan)
        if not plan.folder.is_dir():  # another machine, so paths are relative to our own folder
            plan.folder = Path.cwd()
        # Operators cannot be pickled, so the user's files that declare them are loaded again here.
        for path in plan.settings.operators:
            load_operators(plan.folder / path)
        return cls(plan, device, workers)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(
        self, path: Path, parent: pytest.Collector
    ) -> pytest.Collector | None:
        """Collects opcert's conformance/ folder as the suite. None leaves a folder to pytest."""
        if path.resolve() != FOLDER:
            return None
        return SuiteFolder.from_parent(parent, path=path, make_items=self._items)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """True skips a path: any outside the suite, if pytest fell back on the current folder.

        None leaves the choice to pytest.
        """
        # While pytest looks for its ini file, it mistakes an existing path after a flag such as
        # --opcert-out for a test path. In opcert's checkout it then misses the `testpaths` setting,
        # and would collect everything in the current folder.
        fell_back = config.args_source is pytest.Config.ArgsSource.INVOCATION_DIR
        return True if fell_back and not collection_path.resolve().is_relative_to(FOLDER) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        """Notes the next item, for `_run`. It returns None, so pytest runs the item as usual."""
        self._next = nextitem

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Attaches a test's results to pytest's report, which xdist sends to the controller."""
        report = yield
        if isinstance(item, Conformance):
            item.attach_results(report)
        return report

    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """Closes the backends after this process's last test.

        It is done here so that a fault in closing can still be reported, on that test's item.
        """
        if nextitem is None and isinstance(item, Conformance):
            item.conclude(self._worker.close_backends())

    def pytest_unconfigure(self) -> None:
        self._worker.close()

    def _items(self, parent: pytest.Collector) -> list[pytest.Item]:
        """One item for each job, named after it."""
        plan = self._plan
        if isinstance(plan, SweepPlan):
            return [SweepPart.from_parent(parent, name=job, run=self._run) for job in plan.jobs]
        # The terms are the settings that decide which results fail an item, such as --fail-on.
        item = partial(Conformance.from_parent, parent, plan=plan, terms=terms_of(plan))
        return [item(name=job, run=self._run) for job in plan.jobs]

    def _run(self, item: pytest.Item) -> Iterator[Reported]:
        """Runs an item's job, and yields its results.

        To divide a time budget, the engine needs the jobs that no worker has begun. A worker knows
        only its own next item. xdist deals items out in order, so that item and all after it are
        taken as the estimate.
        """
        later = dropwhile(lambda other: other is not self._next, item.session.items)
        return self._worker.run(item.name, (other.name for other in later))
