"""Which result of one report tests the same thing as which result of another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import PurePath

from opcert.reports.records import Report, Result
from opcert.reports.verdicts import SEVERITY

#: Keys that tell apart results with one backend, operator and dtypes, the most reliable first. Spec
#: files move, and a kernel's name holds a hash that changes when its entry is edited.
_MARKS: tuple[Callable[[Result], Hashable], ...] = (
    lambda result: (result.chip, result.entry, result.spec),
    lambda result: (result.chip, result.entry, PurePath(result.spec).name),
    lambda result: (result.chip, result.entry),
    lambda result: (result.chip, result.case_digest),
    lambda result: result.chip,
)


def backend_names(old: Report, new: Report) -> dict[str, str]:
    """The new name of each old backend. Two reports of one backend each are always compared."""
    if len(old.backends) == len(new.backends) == 1:
        return {old.backends[0].name: new.backends[0].name}
    return {backend.name: backend.name for backend in old.backends}


def pairs(old: Report, new: Report) -> Iterator[tuple[Result | None, Result | None]]:
    """Every result once, beside its counterpart or None."""
    names = backend_names(old, new)
    groups: dict[Hashable, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
    for r in new.results:
        groups[r.backend, r.op, r.dtype, r.dtypes][1].append(r)
    for r in old.results:
        groups[names.get(r.backend), r.op, r.dtype, r.dtypes][0].append(r)
    for before, after in groups.values():
        yield from _paired(before, after)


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
    return SEVERITY.index(result.status), result.errors.worst_ulp if result.errors else 0
