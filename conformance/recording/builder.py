"""Building a run's report from the engine's events. It can be built at any moment of the run.

Most tests send one result. A test has several parts in two cases. In a sweep, each worker runs a
part of the inputs, and the parts are joined into one result. Under xdist's --dist each, every
worker runs a copy of the test, and each copy is a result of its own.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce

from opcert.conformance.engine.events import Copied, Event, Lost, Reported, Selected
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.planning.terms import run_of, terms_of
from opcert.conformance.waiving.findings import with_gap_waived
from opcert.reports.diff.changes import with_baseline
from opcert.reports.examples.file import store_example
from opcert.reports.formats import answer
from opcert.reports.formats.folder import write_report
from opcert.reports.masking import masked_report
from opcert.reports.merge import join_backends
from opcert.reports.records import CLOSING, BackendRecord, Report, Result, Status
from opcert.reports.sweep import join_sweeps
from opcert.reports.verdicts import Exit, conclude, exit_status, shortfalls_of
from opcert.specs.errors import InputError
from opcert.specs.masking import masked


@dataclass(frozen=True)
class Conclusion:
    """How a run has ended."""

    report: Report
    #: Why the output folder lacks some of the report, such as a full disk.
    write_error: str | None = None

    @property
    def exit_status(self) -> Exit:
        """The report's exit status. A failed write makes it a usage error, unless it is FAILED."""
        status = exit_status(self.report)
        return Exit.USAGE if self.write_error and status is not Exit.FAILED else status

    def answer(self, has_page: bool) -> str:
        """The text for a check of one kernel. Raises if the kernel could not be loaded.

        `has_page` says that report.html was written, so that the text can point to it.
        """
        if exit_status(self.report) is Exit.USAGE:
            raise InputError(f"the kernel {self.report.backends[0].error}")
        return answer.render(self.report, has_page, self.write_error)


class ReportBuilder:
    """Gathers events. Another thread may call `write` while they arrive, as `Checkpoints` does."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        #: Why the output folder lacks some of the report, such as a full disk.
        self.write_error: str | None = None
        self._run, self._began = run_of(plan), time.monotonic()
        #: For each test's id, the latest message from each of its parts, or None before the first.
        self._parts: dict[str, list[Reported | None]] = {
            test.id: [None] * (len(plan.parts(test)) if isinstance(plan, SweepPlan) else 1)
            for test in plan.tests
        }
        #: The labels of the workers, if each of them runs every test.
        self._copies: Sequence[str] = ()
        #: The results of backends that failed as they were closed.
        self._closings: dict[str, Result] = {}
        self._backends: dict[str, BackendRecord] = {}
        #: The tests that pytest dropped, as for -k. The report has no results for them.
        self._deselected: list[Test] = []
        #: For each job that has ended without a result, the reason.
        self._lost: dict[str, str] = {}
        #: Why the backend of --against could not be used. The dict serves as an ordered set.
        self._against_errors: dict[str, None] = {}

    def handle(self, event: Event) -> None:
        match event:
            case Selected(jobs):
                self._select(set(jobs))
            case Copied(labels):
                self._copies = labels
                self._parts = {id: [None] * len(labels) for id in self._parts}
            case Reported():
                self._add(event)
            case Lost(job, reason):
                self._lost[job] = reason
                if job not in self._parts:  # no result will give the reason
                    self.plan.notes.append(f"{job} stopped: {reason}")

    def _select(self, ids: Collection[str]) -> None:
        """Notes which tests pytest has dropped, given the ids of the jobs that will run.

        An untestable test is never a job. It is dropped only if the user has made a selection, and
        otherwise stays in the report.
        """
        dropped = [test for test in self.plan.tests if test.id not in ids]
        is_a_selection = self.plan.keyword or any(not test.untestable for test in dropped)
        if is_a_selection and not isinstance(self.plan, SweepPlan):  # a sweep's jobs are not tests
            self._deselected = dropped

    def _add(self, message: Reported) -> None:
        """Keeps a result, and writes its example files at once."""
        settings, backend, result = self.plan.settings, message.backend, message.result
        for name, content in message.examples.items():
            with self._writing():
                store_example(settings.out, name, content)
        if result.op == CLOSING:
            self._closings.setdefault(result.id, result)
        else:
            self._parts[result.id][message.part] = replace(message, examples={})
        known = self._backends.get(backend.name, backend)
        self._backends[backend.name] = join_backends(known, backend)
        if message.against_error:
            against = masked(str(settings.against))
            self._against_errors[f"--against {against} {message.against_error}"] = None

    def write(self, ended: bool) -> Report:
        """Writes the report so far to the output folder, and returns it."""
        report = self.report(ended)
        with self._writing():
            write_report(report, self.plan.settings.out)
        return report

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Notes an error in writing. The run goes on, so that the terminal still gets results."""
        try:
            yield
        except InputError as error:
            self.write_error = self.write_error or str(error)

    def report(self, ended: bool) -> Report:
        """The report of the events so far. `ended` says that no more will come.

        Only a run that has ended, with every result, is marked as finished.
        """
        plan, deselected = self.plan, set(self._deselected)
        tests = [test for test in plan.tests if test not in deselected]
        results = [result for test in tests for result in self._results(test)]
        results += self._closings.copy().values()
        complete = all(test.untestable or self._is_final(test) for test in tests)
        terms = terms_of(plan, self._deselected)
        # The reasons why this run cannot certify a backend, even if no test failed.
        shortfalls = [*shortfalls_of(terms, plan.settings.shard), *plan.shortfalls]
        shortfalls += self._against_errors
        if self._deselected and plan.settings.shard and not plan.keyword:
            shortfalls.append("only some tests were selected")
        run = replace(
            self._run,
            seconds=round(time.monotonic() - self._began, 1),
            finished=ended and complete and not (self._lost or self._against_errors),
            shortfalls=tuple(shortfalls),
            notes=tuple(plan.notes),
            tests=len(results),
        )
        backends = [
            self._backends.get(name) or BackendRecord(name, target)
            for name, target in plan.backends.items()
        ]
        report = masked_report(conclude(terms, run, backends, results))
        if plan.baseline and ended:
            return with_baseline(report, plan.baseline, str(plan.settings.baseline))
        return report

    def _is_final(self, test: Test) -> bool:
        """Whether every part of the test has sent its last result."""
        return all(part and part.final for part in self._parts[test.id])

    def _results(self, test: Test) -> Iterator[Result]:
        """The results to report for a test: one, or one for each copy."""
        parts = self._parts[test.id]
        if test.untestable:
            # No worker runs it, so a waiver for the status no_reference is applied here.
            waivers = test.waivers_on(self.plan.settings.first_device or "cpu")
            gaps = {id: w for id, w in waivers.items() if w.covers_gap(Status.NO_REFERENCE)}
            yield with_gap_waived(test.result(Status.NO_REFERENCE, test.untestable), gaps)
        elif self._copies:
            for label, part in zip(self._copies, parts, strict=True):
                yield replace(self._joined(test, [part]), id=f"{test.id}@{label}")
        else:
            yield self._joined(test, parts)

    def _joined(self, test: Test, parts: Sequence[Reported | None]) -> Result:
        """One result from the parts of a test. Only a sweep has more than one part here."""
        final = all(part and part.final for part in parts)
        results = [part.result for part in parts if part]
        if not results:
            reason = self._lost.get(test.id, "the run ended before this test")
            return test.result(Status.NOT_RUN, reason)
        result = reduce(join_sweeps, results)
        if final or result.status is Status.FAILED:
            return result
        return replace(result, status=Status.NOT_RUN, reason="the sweep did not finish")
