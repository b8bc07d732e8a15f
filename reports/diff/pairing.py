"""Which result of one report tests the same thing as which result of another.

Two results can be one test only if they have the same backend, operator and dtypes. An operator may
have several such entries, so those are then matched by each of `_MATCH_KEYS` in turn.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from opcert.reports.diff.known import DIGEST_LENGTH, Known, have_same_cases, processor_of
from opcert.reports.records import (
    BackendRecord,
    CaseSeed,
    Change,
    ChangeKind,
    Report,
    Result,
    Severity,
)
from opcert.reports.text import summary
from opcert.reports.verdicts import STATUS_ORDER

#: Keys that tell apart results with one backend, operator and dtypes, the most reliable first.
#: Several are needed because spec files move, and an entry's name contains a hash that changes when
#: the entry is edited. The first key is for a test that ran once on each device. For any other test
#: it contains a new `object()`, so that it matches nothing.
_MATCH_KEYS: tuple[Callable[[Result], Hashable], ...] = (
    lambda result: (result.chip, result.entry, result.device_in_id or object()),
    lambda result: (result.chip, result.entry, result.spec),
    lambda result: (result.chip, result.entry, PurePath(result.spec).name),
    lambda result: (result.chip, result.entry),
    lambda result: (result.chip, result.case_digest[:DIGEST_LENGTH]),
    lambda result: result.chip,
)
_LONGEST_CHANGE = 300


@dataclass(frozen=True)
class ResultPair:
    """One test in two reports. One of the two reports may lack it."""

    old: Report
    new: Report
    before: Result | None
    after: Result | None
    #: The old report's results for the same backend and operator.
    siblings: Sequence[Result]

    @property
    def is_upgraded(self) -> bool:
        """Whether the two reports come from different versions of opcert."""
        return self.old.terms.opcert_version != self.new.terms.opcert_version

    @property
    def same_cases(self) -> bool:
        before, after = self.before, self.after
        return bool(before and after and have_same_cases(before, after.case_digest))

    @property
    def backends(self) -> tuple[BackendRecord, BackendRecord]:
        """The old backend and the new one."""
        assert self.before and self.after
        return _backend_of(self.before, self.old), _backend_of(self.after, self.new)

    @cached_property
    def known(self) -> Known | None:
        """What the old result says of each case, if the two are compared case by case."""
        if not (self.before and self.after):
            return None
        was, now = map(processor_of, self.backends)
        return Known.of(self.before, self.siblings, self.after.case_digest, was == now)

    @property
    def old_status_text(self) -> str:
        return f"was {self.before.status}" if self.before else "is new"

    @property
    def why_not_compared(self) -> str:
        """Advice for the user, for when the two results ran different cases."""
        is_against_baseline = not self.old.run.started  # a baseline records no time
        if not is_against_baseline:
            return "the two runs need the same seed, level and version of opcert"
        was, now = _draw_of(self.before), _draw_of(self.after)
        if was and now and was != now:
            return "it did not run the baseline's cases, so give each shard --baseline too"
        return "the baseline does not list these cases, and must be written again"

    def as_kind(self, kind: ChangeKind) -> ChangeKind:
        """`kind`, or NEWLY_FOUND if the test existed before and opcert's version has changed.

        Another version may see a fault that was always there.
        """
        return ChangeKind.NEWLY_FOUND if self.is_upgraded and self.before else kind

    def change(
        self,
        kind: ChangeKind,
        text: str,
        failure: int | None = None,
        severity: Severity | None = None,
    ) -> Change:
        """A change about this test. `failure` is an index into the new result's failures."""
        result = self.after or self.before
        assert result
        line = f"{summary.title(result)}: {summary.clipped(text, _LONGEST_CHANGE)}"
        return Change(kind, line, self.after.id if self.after else None, failure, severity)


def _draw_of(result: Result | None) -> CaseSeed | None:
    """The seed from which a result's cases were generated, if it is recorded."""
    return result.ledger.draw if result and result.ledger else None


def _backend_of(result: Result, report: Report) -> BackendRecord:
    return next(backend for backend in report.backends if backend.name == result.backend)


def backend_names(old: Report, new: Report) -> dict[str, str]:
    """The new name of each old backend. Two reports of one backend each are always compared."""
    if len(old.backends) == len(new.backends) == 1:
        return {old.backends[0].name: new.backends[0].name}
    return {backend.name: backend.name for backend in old.backends}


def pairs(old: Report, new: Report) -> Iterator[ResultPair]:
    """Every result of both reports once, paired with its counterpart or with None."""
    new_names = backend_names(old, new)
    # By backend, operator and dtypes, which two results must share to be one test.
    old_results = defaultdict[tuple[Hashable, ...], list[Result]](list)
    new_results = defaultdict[tuple[Hashable, ...], list[Result]](list)
    siblings = defaultdict[tuple[Hashable, ...], list[Result]](list)
    for result in new.results:
        new_results[result.backend, result.op, result.dtype, result.secondary_dtypes].append(result)
    for result in old.results:
        backend = new_names.get(result.backend)
        old_results[backend, result.op, result.dtype, result.secondary_dtypes].append(result)
        siblings[backend, result.op].append(result)
    for key in dict.fromkeys([*new_results, *old_results]):
        backend_and_op = key[:2]
        for before, after in _paired(old_results[key], new_results[key]):
            yield ResultPair(old, new, before, after, siblings[backend_and_op])


def _paired(
    before: Sequence[Result], after: Sequence[Result]
) -> Iterator[tuple[Result | None, Result | None]]:
    """Match old results with new ones by each key in turn. What is left is paired with None."""
    # Results that no key tells apart are paired by status, so that their order changes nothing.
    before, after = sorted(before, key=_status_and_error), sorted(after, key=_status_and_error)
    for match_key in _MATCH_KEYS:
        waiting = defaultdict(list)
        for result in before:
            waiting[match_key(result)].append(result)
        unmatched = []
        for result in after:
            if candidates := waiting[match_key(result)]:
                yield candidates.pop(0), result
            else:
                unmatched.append(result)
        before = sorted((r for results in waiting.values() for r in results), key=_status_and_error)
        after = unmatched
    yield from ((result, None) for result in before)
    yield from ((None, result) for result in after)


def _status_and_error(result: Result) -> tuple[int, float]:
    return STATUS_ORDER.index(result.status), result.worst_ulp
