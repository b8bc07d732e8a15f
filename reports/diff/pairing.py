"""Which result of one report tests the same thing as which result of another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from opcert.reports.diff.known import (
    DIGEST_LENGTH,
    Known,
    have_same_cases,
    keeps_its_cases,
    processor_of,
)
from opcert.reports.records import BackendRecord, Change, ChangeKind, Report, Result, Severity
from opcert.reports.text import summary
from opcert.reports.verdicts import STATUS_ORDER

#: Keys that tell apart results with one backend, operator and dtypes, the most reliable first. Spec
#: files move, and a kernel's name holds a hash that changes when its entry is edited.
#: The first is for a test that ran once on each device, and has the device in its id.
_MARKS: tuple[Callable[[Result], Hashable], ...] = (
    lambda result: (result.chip, result.entry, result.id.partition("@")[2] or object()),
    lambda result: (result.chip, result.entry, result.spec),
    lambda result: (result.chip, result.entry, PurePath(result.spec).name),
    lambda result: (result.chip, result.entry),
    lambda result: (result.chip, result.case_digest[:DIGEST_LENGTH]),
    lambda result: result.chip,
)


@dataclass(frozen=True)
class Pair:
    """One test in two reports. One of the two may lack it."""

    old: Report
    new: Report
    before: Result | None
    after: Result | None
    #: The old report's results for the same backend and operator.
    siblings: Sequence[Result]

    @property
    def is_upgraded(self) -> bool:
        return self.old.terms.opcert_version != self.new.terms.opcert_version

    @property
    def same_cases(self) -> bool:
        before, after = self.before, self.after
        return bool(before and after and have_same_cases(before, after.case_digest))

    @property
    def backends(self) -> tuple[BackendRecord, BackendRecord]:
        assert self.before and self.after
        return _backend_of(self.before, self.old), _backend_of(self.after, self.new)

    @cached_property
    def known(self) -> Known | None:
        """Set if the two can be compared case by case, and any case needs that."""
        ledger = self.before and self.before.ledger
        if not (ledger and self.same_cases and keeps_its_cases(self.siblings)):
            return None
        was, now = map(processor_of, self.backends)
        return Known(ledger, self.siblings, was == now)

    @property
    def why_not_compared(self) -> str:
        if self.old.run.started:
            return "the two runs need the same seed, level and version of opcert"
        draws = [one and one.ledger and one.ledger.draw for one in (self.before, self.after)]
        if all(draws) and draws[0] != draws[1]:
            return "it did not run the baseline's cases, so give each shard --baseline too"
        return "the baseline does not list these cases, and must be written again"

    def as_kind(self, kind: ChangeKind) -> ChangeKind:
        """Another version of opcert may see a fault that was always there."""
        return ChangeKind.NEWLY_FOUND if self.is_upgraded and self.before else kind

    def change(
        self,
        kind: ChangeKind,
        text: str,
        failure: int | None = None,
        severity: Severity | None = None,
    ) -> Change:
        result = self.after or self.before
        assert result
        told = f"{summary.title(result)}: {summary.clipped(text, 300)}"
        return Change(kind, told, self.after.id if self.after else None, failure, severity)


def _backend_of(result: Result, report: Report) -> BackendRecord:
    return next(backend for backend in report.backends if backend.name == result.backend)


def backend_names(old: Report, new: Report) -> dict[str, str]:
    """The new name of each old backend. Two reports of one backend each are always compared."""
    if len(old.backends) == len(new.backends) == 1:
        return {old.backends[0].name: new.backends[0].name}
    return {backend.name: backend.name for backend in old.backends}


def pairs(old: Report, new: Report) -> Iterator[Pair]:
    """Every result once, beside its counterpart or None."""
    names, siblings = backend_names(old, new), defaultdict[object, list[Result]](list)
    groups: dict[tuple[object, ...], tuple[list[Result], list[Result]]]
    groups = defaultdict(lambda: ([], []))
    for r in new.results:
        groups[r.backend, r.op, r.dtype, _other_dtypes(r)][1].append(r)
    for r in old.results:
        groups[names.get(r.backend), r.op, r.dtype, _other_dtypes(r)][0].append(r)
        siblings[names.get(r.backend), r.op].append(r)
    for key, (before, after) in groups.items():
        yield from (Pair(old, new, *pair, siblings[key[:2]]) for pair in _paired(before, after))


def _other_dtypes(result: Result) -> tuple[str, ...]:
    return tuple(dtype for dtype in result.dtypes if dtype != result.dtype)


def _paired(
    before: Sequence[Result], after: Sequence[Result]
) -> Iterator[tuple[Result | None, Result | None]]:
    # Results that no key tells apart are paired by status, so that their order changes nothing.
    before, after = sorted(before, key=_state), sorted(after, key=_state)
    for mark in _MARKS:
        waiting = defaultdict(list)
        for result in before:
            waiting[mark(result)].append(result)
        unmatched = []
        for result in after:
            if candidates := waiting[mark(result)]:
                yield candidates.pop(0), result
            else:
                unmatched.append(result)
        before = sorted((r for results in waiting.values() for r in results), key=_state)
        after = unmatched
    yield from ((result, None) for result in before)
    yield from ((None, result) for result in after)


def _state(result: Result) -> tuple[int, float]:
    return STATUS_ORDER.index(result.status), result.errors.worst_ulp if result.errors else 0
