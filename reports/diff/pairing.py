"""Which result of one report tests the same thing as which result of another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from opcert.reports.records import Change, ChangeKind, Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.verdicts import STATUS_ORDER

#: How much of a case digest is compared, and so how much a baseline keeps.
DIGEST_LENGTH = 10
#: On other cases, a count has grown only if it is this many times as large, and this much more.
_FACTOR, _STEP = 2, 10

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

    @property
    def upgraded(self) -> bool:
        return self.old.terms.opcert_version != self.new.terms.opcert_version

    @property
    def same_plan(self) -> bool:
        """Whether a class of case can go missing only because the entry or the backend changed."""
        was, now = (
            (r.terms.seed, r.terms.level, r.run.environment.get("hypothesis"))
            for r in (self.old, self.new)
        )
        return was == now and not self.upgraded

    @property
    def same_cases(self) -> bool:
        digests = {one and one.case_digest[:DIGEST_LENGTH] for one in (self.before, self.after)}
        return len(digests) == 1 and not (self.before and gave_up(self.before))

    def has_grown(self, was: float, now: float, steady: bool = True) -> bool:
        """Whether a count of cases has risen by more than a change of cases, or luck, explains."""
        return now > (was if steady and self.same_cases else _FACTOR * was + _STEP)

    def change(self, kind: ChangeKind, text: str, failure: int | None = None) -> Change:
        result = self.after or self.before
        assert result
        told = f"{summary.title(result)}: {summary.clipped(text, 300)}"
        return Change(kind, told, self.after.id if self.after else None, failure)


def gave_up(result: Result) -> bool:
    """Whether a failed test stopped early, after a number of cases that depends on the machine."""
    return result.status is Status.FAILED and bool(result.reason) and not result.declined_cases


def backend_names(old: Report, new: Report) -> dict[str, str]:
    """The new name of each old backend. Two reports of one backend each are always compared."""
    if len(old.backends) == len(new.backends) == 1:
        return {old.backends[0].name: new.backends[0].name}
    return {backend.name: backend.name for backend in old.backends}


def pairs(old: Report, new: Report) -> Iterator[Pair]:
    """Every result once, beside its counterpart or None."""
    for before, after in _groups(old, new):
        yield from (Pair(old, new, *pair) for pair in _paired(before, after))


def possible_pairs(old: Report, part: Report) -> Iterator[list[Pair]]:
    """For each result of a part of a run, its counterparts as far as that part alone can tell."""
    for before, after in _groups(old, part):
        for result in after:
            alike = ([one for one in before if mark(one) == mark(result)] for mark in _MARKS)
            found: Sequence[Result | None] = next(filter(None, alike), ())
            yield [Pair(old, part, one, result) for one in found or [None]]


def _groups(old: Report, new: Report) -> Iterable[tuple[list[Result], list[Result]]]:
    names = backend_names(old, new)
    groups: dict[Hashable, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
    for r in new.results:
        groups[r.backend, r.op, r.dtype, _other_dtypes(r)][1].append(r)
    for r in old.results:
        groups[names.get(r.backend), r.op, r.dtype, _other_dtypes(r)][0].append(r)
    return groups.values()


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
