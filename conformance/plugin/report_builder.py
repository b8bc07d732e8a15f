"""The results of a run so far, and the report that they make at any moment."""

import platform
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce
from importlib.metadata import version
from pathlib import PurePath

from opcert.conformance.engine.message import ResultMessage
from opcert.conformance.judging.waiving import with_gap_waived
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sweep import SweepPlan
from opcert.reference.registry import main_dtype
from opcert.reports.examples.file import EXAMPLES
from opcert.reports.files import write_atomically
from opcert.reports.formats.folder import write_report
from opcert.reports.merge import ONLY_SHARD, join_backends
from opcert.reports.records import BackendRecord, Report, Result, Run, Selection, Status, Terms
from opcert.reports.sweep import join_sweeps
from opcert.reports.verdicts import conclude
from opcert.strategies.levels import Level


def replace_old_report(plan: Plan) -> None:
    """Write an unfinished report, so that a killed job leaves no old pass to be uploaded."""
    ReportBuilder(plan).write(ended=False)


class ReportBuilder:
    """The thread of `Checkpoints` calls `write` while results are being added."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._started, self._began = datetime.now(UTC), time.monotonic()
        #: For each test's id, the latest message about each of its parts. Only a sweep has several.
        self._parts: dict[str, list[ResultMessage | None]] = {
            test.id: [None] * (len(plan.parts(test)) if isinstance(plan, SweepPlan) else 1)
            for test in plan.tests
        }
        self._backends: dict[str, BackendRecord] = {}
        self._deselected: list[Test] = []
        self._lost: dict[str, str] = {}
        self._against_errors: dict[str, None] = {}
        libraries = {name: version(name) for name in ("numpy", "ml_dtypes", "hypothesis")}
        self._environment = {"python": platform.python_version(), **libraries}

    def select(self, ids: Collection[str]) -> None:
        """pytest has kept only these tests. If it left any out, the untestable ones go too."""
        dropped = [test for test in self.plan.tests if test.id not in ids]
        chosen = self.plan.keyword or any(not test.untestable for test in dropped)
        if chosen and not isinstance(self.plan, SweepPlan):  # whose items are parts, not tests
            self._deselected = dropped

    def add(self, message: ResultMessage) -> None:
        settings, backend = self.plan.settings, message.backend
        for name, content in message.examples.items():
            path = settings.out / EXAMPLES / PurePath(name).name
            if not path.exists():  # the name follows from the calls, so that file is as good
                write_atomically(path, content)
        self._parts[message.result.id][message.part] = replace(message, examples={})
        known = self._backends.get(backend.name, backend)
        self._backends[backend.name] = join_backends(known, backend)
        if message.against_error:
            self._against_errors[f"--against {settings.against} {message.against_error}"] = None

    def add_lost(self, id: str, reason: str) -> None:
        """This test, or this part of a sweep, ended without a result."""
        self._lost[id] = reason
        if id not in self._parts:
            self.plan.notes.append(f"{id} of the sweep stopped: {reason}")

    def write(self, ended: bool) -> Report:
        plan, settings, deselected = self.plan, self.plan.settings, set(self._deselected)
        tests = [test for test in plan.tests if test not in deselected]
        complete = all(test.untestable or self._is_final(test) for test in tests)
        run = Run(
            started=self._started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._began, 1),
            finished=ended and complete and not self._against_errors,
            command=plan.command,
            out=str(settings.out),
            shard=settings.shard,
            environment=self._environment,
            shortfalls=(*self._why_incomplete(), *self._against_errors),
            notes=tuple(plan.notes),
        )
        backends = [
            self._backends.get(name) or BackendRecord(name, target)
            for name, target in plan.backends.items()
        ]
        report = conclude(self._terms(), run, backends, map(self._result, tests))
        write_report(report, settings.out)
        return report

    def _is_final(self, test: Test) -> bool:
        return all(part and part.final for part in self._parts[test.id])

    def _result(self, test: Test) -> Result:
        if test.untestable:
            waivers = test.waivers_on(next(iter(self.plan.settings.device), "cpu"))
            gaps = {id: w for id, w in waivers.items() if w.covers_gap(Status.NO_REFERENCE)}
            return with_gap_waived(test.result(Status.NO_REFERENCE, test.untestable), gaps)
        final = self._is_final(test)
        if not (results := [part.result for part in self._parts[test.id] if part]):
            reason = self._lost.get(test.id, "the run ended before this test")
            return test.result(Status.NOT_RUN, reason)
        result = reduce(join_sweeps, results)
        if final or result.status is Status.FAILED:
            return result
        return replace(result, status=Status.NOT_RUN, reason="the sweep did not finish")

    def _why_incomplete(self) -> list[str]:
        settings, keyword = self.plan.settings, self.plan.keyword
        reasons = []
        if filters := settings.arguments("op", "dtype"):
            reasons.append(f"only {' '.join(filters)}")
        if keyword or self._deselected:
            reasons.append(f"only -k {keyword}" if keyword else "only some tests were selected")
        if settings.level is Level.SMOKE:
            reasons.append("the smoke level does not certify")
        elif settings.max_elements and settings.max_elements < Level.STANDARD.elements:
            reasons.append(f"no tensor had more than {settings.max_elements:,} elements")
        if settings.shard and settings.shard[1] > 1:
            reasons.append(f"{ONLY_SHARD} {settings.shard[0]}/{settings.shard[1]}")
        return reasons

    def _terms(self) -> Terms:
        plan, settings = self.plan, self.plan.settings
        entries = plan.left_out * len(plan.backends)
        if not settings.shard:  # each shard sees only its own share of what -k leaves out
            entries += [test.entry for test in self._deselected]
        left_out: dict[str, dict[str, int]] = {}
        for (op, dtype), count in Counter((e.op, main_dtype(e)) for e in entries).items():
            left_out.setdefault(op, {})[dtype] = count
        return Terms(
            opcert_version=version("opcert"),
            level=plan.level,
            profile=str(settings.profile),
            seed=settings.seed,
            specs=plan.specs,
            operators=plan.operators,
            selection=Selection(settings.op, settings.dtype, settings.chip, plan.keyword, left_out),
            waivers=tuple(plan.waiver_records),
            overrides=tuple(override.text() for override in settings.override),
            options=settings.option,
            max_elements=settings.max_elements,
            timeout=settings.timeout,
            in_process=settings.in_process,
            require_all=settings.require_all,
            against=settings.against,
        )
