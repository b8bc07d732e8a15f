"""The report that the events of a run make, at any moment."""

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
        status = exit_status(self.report)
        return Exit.USAGE if self.write_error and status is not Exit.FAILED else status

    def answer(self, has_page: bool) -> str:
        """The text for a check of one kernel. Raises if the kernel could not be loaded."""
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
        #: For each test's id, the latest message about each of its parts. A sweep has several, and
        #: so has a test that every worker runs.
        self._parts: dict[str, list[Reported | None]] = {
            test.id: [None] * (len(plan.parts(test)) if isinstance(plan, SweepPlan) else 1)
            for test in plan.tests
        }
        #: The labels of the workers, if each of them runs every test.
        self._copies: Sequence[str] = ()
        #: The results of backends that failed as they were closed.
        self._closings: dict[str, Result] = {}
        self._backends: dict[str, BackendRecord] = {}
        self._deselected: list[Test] = []
        #: For each job that has ended without a result, the reason.
        self._lost: dict[str, str] = {}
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
        """Only these tests will run. If any were left out, the untestable ones go too."""
        dropped = [test for test in self.plan.tests if test.id not in ids]
        is_a_selection = self.plan.keyword or any(not test.untestable for test in dropped)
        if is_a_selection and not isinstance(self.plan, SweepPlan):  # whose jobs are not tests
            self._deselected = dropped

    def _add(self, message: Reported) -> None:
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
        plan, deselected = self.plan, set(self._deselected)
        tests = [test for test in plan.tests if test not in deselected]
        results = [result for test in tests for result in self._results(test)]
        results += self._closings.copy().values()
        complete = all(test.untestable or self._is_final(test) for test in tests)
        terms = terms_of(plan, self._deselected)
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
        return all(part and part.final for part in self._parts[test.id])

    def _results(self, test: Test) -> Iterator[Result]:
        parts = self._parts[test.id]
        if test.untestable:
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
