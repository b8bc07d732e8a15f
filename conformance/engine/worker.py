"""The engine: it runs the jobs of a plan, and yields events. Every run goes through `Worker`.

A job is the name of a test, or of one worker's part of a sweep.
"""

import traceback
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from math import ceil

from opcert.backends.memory import reuse_large_blocks
from opcert.backends.session.base import Session
from opcert.conformance.engine.events import (
    Event,
    Finished,
    Lost,
    Reported,
    Selected,
    Started,
    Tell,
)
from opcert.conformance.engine.run_test import (
    Interrupted,
    close_backend,
    result_if_untested,
    run_test,
)
from opcert.conformance.engine.scheduling.budget import Budget
from opcert.conformance.engine.sweep import run_sweep
from opcert.conformance.engine.threads import not_preempting, one_blas_thread
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sweep import SweepPlan
from opcert.specs.imports import seldom_collecting


def run_here(plan: Plan, tell: Tell | None = None) -> Generator[Event, None, None]:
    """Run all the jobs of a plan in this process, one after another.

    `tell` is called while a test runs, when no event can be yielded.
    """
    with closing(Worker(plan, plan.settings.first_device, tell=tell)) as worker:
        jobs = plan.jobs
        yield Selected(jobs)
        for k, job in enumerate(jobs):
            yield Started(job)
            try:
                yield from worker.run(job, later=jobs[k + 1 :])
            except Exception as error:  # a bug in opcert must not cost the other tests' results
                traceback.print_exc()
                yield Lost(job, f"opcert failed: {type(error).__name__}: {error}")
            yield Finished(job)
        yield from worker.close_backends()


class Worker:
    """Runs jobs on one device. Its backends stay open from job to job."""

    def __init__(
        self, plan: Plan, device: str | None, workers: int = 1, tell: Tell | None = None
    ) -> None:
        """`workers` is the number of workers that divide the plan's jobs among them."""
        self._plan, self._device, self._workers = plan, device, workers
        self._tell = tell
        self._tests = {test.id: test for test in plan.tests if not test.untestable}
        #: The open sessions, by the name of each backend under test.
        self._sessions: dict[str, Session] = {}
        #: The session of the backend that --against names, once a test has needed it.
        self._against: Session | None = None
        self._budget = Budget()
        #: The ids of tests that will need no time, since their backend has no kernel for them.
        self._unsupported: set[str] = set()
        reuse_large_blocks()
        self._process_settings = ExitStack()
        self._process_settings.enter_context(seldom_collecting())
        if not plan.settings.in_process:  # they would apply to the backend too
            self._process_settings.enter_context(one_blas_thread())
            self._process_settings.enter_context(not_preempting())

    def run(self, job: str, later: Iterable[str]) -> Iterator[Reported]:
        """Runs one job. Yields one result for a test, and many for a part of a sweep.

        `later` are the jobs after this one, for all workers. They decide how much of a time budget
        this job may use.
        """
        if isinstance(self._plan, SweepPlan):
            yield from run_sweep(self._plan, part=self._plan.jobs.index(job))
            return
        test = self._tests[job]
        session = self._session_for(test)
        if self._plan.settings.time_budget:
            waiting = sum(id not in self._unsupported for id in later)
            self._budget.tests_left = 1 + ceil(waiting / self._workers)
        try:
            against = self._against_session()
            yield run_test(test, self._plan, session, against, self._budget, self._tell)
        except Interrupted as interrupted:
            if interrupted.so_far.result.failures:
                yield interrupted.so_far
            raise

    def close_backends(self) -> Sequence[Reported]:
        """Closes the backends after the last job. Gives a result for each that failed to close."""
        closings = [close_backend(session, self._plan) for session in self._sessions.values()]
        return [closing for closing in closings if closing]

    def close(self) -> None:
        """Releases everything and reports nothing. It is also called after an error or Ctrl-C."""
        for session in (*self._sessions.values(), self._against):
            if session:
                session.close()
        self._process_settings.close()

    def _session_for(self, test: Test) -> Session:
        """The session of the test's backend. It is started when its first test needs it."""
        plan, name = self._plan, test.backend
        if name not in self._sessions:
            session = plan.sessions.start(plan.backends[name], name, self._device)
            self._sessions[name] = session
            if plan.settings.time_budget:
                self._unsupported |= {
                    id
                    for id, other in self._tests.items()
                    if other.backend == name and result_if_untested(other, session)
                }
        return self._sessions[name]

    def _against_session(self) -> Session | None:
        """The session of the backend that --against names, or None without that option."""
        plan, target = self._plan, self._plan.settings.against
        if target and plan.against and not self._against:
            # --device and --option are only for the backends under test.
            self._against = plan.sessions.without_options().start(target, plan.against)
        return self._against
