"""The pytest hooks of a process that runs tests: an xdist worker, or the only process."""

import pickle
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np
import pytest

from opcert.backends.session.base import Session
from opcert.conformance.engine.budget import Budget
from opcert.conformance.engine.message import ResultMessage
from opcert.conformance.engine.run_test import close_backend, result_if_untested, run_test
from opcert.conformance.engine.sweep import run_sweep
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sessions import start_session
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.planning.terms import terms_of
from opcert.conformance.plugin.constants import without_local_constants
from opcert.conformance.suite import FOLDER, Conformance, SuiteFolder, SweepPart
from opcert.reference.registry import load_operators, use_traced


class Worker:
    def __init__(self, plan: Plan, device: str | None) -> None:
        self.plan, self.device = plan, device
        #: By backend name, and under None for --against. Each stays open from test to test.
        self._sessions: dict[str | None, Session] = {}
        self._budget = Budget()
        #: The ids of the tests after this one, and how many workers share them.
        self._later: list[str] = []
        self._sharing = 1
        #: The ids of tests that will need no time, since their backend has no kernel for them.
        self._unsupported: set[str] = set()
        # glibc hands large blocks back to the system, so each temporary array would fault all its
        # pages in afresh. Once it has freed a block, it keeps those up to that size (mallopt(3)).
        np.empty(31 << 20, np.uint8)

    @classmethod
    def remote(cls, sent: tuple[bytes, str | None]) -> "Worker":
        # Unpickling is safe here: the controller can run any code in this process in any case.
        plan: Plan = pickle.loads(sent[0])
        if not plan.folder.is_dir():  # another machine, so paths are relative to our own folder
            plan.folder = Path.cwd()
        for path in plan.settings.operators:
            load_operators(plan.folder / path)
        if plan.settings.pair:
            use_traced(plan.settings.pair.operator)
        return cls(plan, sent[1])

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
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """xdist deals out the tests in order, and a worker knows only which is its next."""
        if self.plan.settings.time_budget or self.plan.settings.pair:
            items = item.session.items
            self._later = [one.name for one in items[items.index(nextitem) :]] if nextitem else []
            self._sharing = vars(item.config).get("workerinput", {}).get("opcert_sharing", 1)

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
            tested = [session for name, session in self._sessions.items() if name is not None]
            closings = [close_backend(session, self.plan) for session in tested]
            item.conclude([message for message in closings if message])

    def pytest_unconfigure(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _items(self, parent: pytest.Collector) -> list[pytest.Item]:
        if isinstance(plan := self.plan, SweepPlan):
            parts = [SweepPart.from_parent(parent, name=f"part{k}") for k in range(plan.workers)]
            for k, part in enumerate(parts):
                part.messages = run_sweep(plan, k)
            return [*parts]
        item = partial(Conformance.from_parent, parent, plan=plan, terms=terms_of(plan))
        tests = (test for test in plan.tests if not test.untestable)
        return [item(name=test.id, run=partial(self._run_test, test)) for test in tests]

    def _run_test(self, test: Test) -> ResultMessage:
        plan, name, sessions = self.plan, test.backend, self._sessions
        if name not in sessions:
            target = plan.backends[name]
            sessions[name] = start_session(plan.settings, plan.folder, target, name, self.device)
            own = (one for one in plan.tests if one.backend == name and not one.untestable)
            if plan.settings.time_budget:
                self._unsupported |= {t.id for t in own if result_if_untested(t, sessions[name])}
        later = sum(id not in self._unsupported for id in self._later)
        self._budget.tests_left = 1 + ceil(later / self._sharing)
        if plan.settings.against and plan.against and None not in sessions:
            # --device and --option are only for the backends under test.
            settings, target = replace(plan.settings, option={}), plan.settings.against
            sessions[None] = start_session(settings, plan.folder, target, plan.against)
        with without_local_constants():
            return run_test(test, plan, sessions[name], sessions.get(None), self._budget)
