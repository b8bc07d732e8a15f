"""The results of a run so far, and the report that they make at any moment."""

import platform
import time
from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import PurePath

from opcert.conformance.certifier import Delivery
from opcert.conformance.planning.plan import Job, Test, with_gap_waived
from opcert.reports.files import write_atomically
from opcert.reports.formats.folder import EXAMPLES
from opcert.reports.merge import LONE_SHARD, joined
from opcert.reports.records import BackendRecord, Report, Result, Run, Selection, Status, Terms
from opcert.reports.verdicts import conclude
from opcert.strategies.levels import Level


class Ledger:
    def __init__(self, job: Job, keyword: str | None) -> None:
        self.job, self.keyword = job, keyword
        self._started, self._began = datetime.now(UTC), time.monotonic()
        self._results: dict[str, Result] = {}
        self._backends: dict[str, BackendRecord] = {}
        self._deselected: list[Test] = []
        self._lost: dict[str, str] = {}
        self._notes: dict[str, None] = {}
        self._shortfalls: dict[str, None] = {}
        libraries = {name: version(name) for name in ("numpy", "ml_dtypes", "hypothesis")}
        self._environment = {"python": platform.python_version(), **libraries}

    def select(self, ids: Collection[str]) -> None:
        """pytest has kept only these tests. If it left any out, the untestable ones go too."""
        dropped = [test for test in self.job.tests if test.id not in ids]
        if self.keyword or any(not test.subject.untestable for test in dropped):
            self._deselected = dropped

    def add(self, delivery: Delivery) -> None:
        for name, content in delivery.examples.items():
            path = self.job.settings.out / EXAMPLES / PurePath(name).name
            if not path.exists():  # the name follows from the calls, so that one is as good
                write_atomically(path, content)
        self._results[delivery.result.id] = delivery.result
        backend = delivery.backend
        self._backends[backend.name] = joined(self._backends.get(backend.name, backend), backend)
        if delivery.against_error:
            self._shortfalls[f"--against {self.job.settings.against} {delivery.against_error}"] = (
                None
            )

    def lose(self, id: str, reason: str) -> None:
        self._lost[id] = reason

    def note(self, text: str) -> None:
        self._notes[text] = None

    def report(self, ended: bool) -> Report:
        job, settings = self.job, self.job.settings
        deselected = set(self._deselected)
        tests = [test for test in job.tests if test not in deselected]
        waiting = [t for t in tests if t.id not in self._results and not t.subject.untestable]
        keyword = [f"-k{self.keyword}"] if self.keyword else []
        run = Run(
            started=self._started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._began, 1),
            finished=ended and not waiting and not self._shortfalls,
            command=("opcert", "run", *settings.arguments(), *keyword),
            out=str(settings.out),
            shard=settings.shard,
            environment=self._environment,
            shortfalls=(*self._why_incomplete(), *self._shortfalls),
            notes=(*job.notes, *self._notes),
        )
        backends = [
            self._backends.get(t.name) or BackendRecord(t.name, t.given) for t in job.targets
        ]
        return conclude(self._terms(), run, backends, map(self._result, tests))

    def _result(self, test: Test) -> Result:
        if reason := test.subject.untestable:
            device = next(iter(self.job.settings.device), "cpu")
            waivers = self.job.waivers_for(test, device)
            gaps = [named for named in waivers if named.waiver.covers_gap(Status.NO_REFERENCE)]
            return with_gap_waived(test.result(Status.NO_REFERENCE, reason), gaps)
        reason = self._lost.get(test.id, "the run ended before this test")
        return self._results.get(test.id) or test.result(Status.NOT_RUN, reason)

    def _why_incomplete(self) -> list[str]:
        settings = self.job.settings
        reasons = []
        if filters := settings.arguments("op", "dtype"):
            reasons.append(f"only {' '.join(filters)}")
        if self.keyword or self._deselected:
            reasons.append(
                f"only -k {self.keyword}" if self.keyword else "only some tests were selected"
            )
        if settings.level is Level.SMOKE:
            reasons.append("the smoke level does not certify")
        elif settings.max_elements and settings.max_elements < Level.STANDARD.elements:
            reasons.append(f"no tensor had more than {settings.max_elements:,} elements")
        if settings.shard and settings.shard[1] > 1:
            reasons.append(f"{LONE_SHARD} {settings.shard[0]}/{settings.shard[1]}")
        return reasons

    def _terms(self) -> Terms:
        job, settings = self.job, self.job.settings
        subjects = job.left_out * len(job.targets)
        if not settings.shard:  # each shard sees only its own share of what -k leaves out
            subjects += [test.subject for test in self._deselected]
        left_out: dict[str, dict[str, int]] = {}
        for (op, dtype), count in Counter((s.entry.op, s.dtype) for s in subjects).items():
            left_out.setdefault(op, {})[dtype] = count
        waivers = (*job.waivers, *(named for target in job.targets for named in target.waivers))
        return Terms(
            opcert_version=version("opcert"),
            level=str(settings.level),
            profile=str(settings.profile),
            seed=settings.seed,
            specs=job.specs,
            operators=job.operators,
            selection=Selection(settings.op, settings.dtype, settings.chip, self.keyword, left_out),
            waivers=tuple(named.record() for named in waivers),
            overrides=tuple(override.text() for override in settings.override),
            options=settings.option,
            max_elements=settings.max_elements,
            timeout=settings.timeout,
            in_process=settings.in_process,
            require_all=settings.require_all,
            against=settings.against,
        )
