"""Which cases of a test newly fail, fail worse, or are fixed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import comb

from opcert.reports.diff.known import Known, has_faults, has_returned, improved
from opcert.reports.diff.pairing import Pair
from opcert.reports.ledger import CaseName, Cases, Wrong, read_cases
from opcert.reports.records import CLOSING, Change, ChangeKind, Failure, Result, Severity, Status
from opcert.reports.text.failure import SEVERITIES, headline
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import GAPS

#: For each case that is worse, the ways in which it is.
_Worse = Mapping[CaseName, set[Wrong]]
#: A gate turns red by chance at most once in so many tests that come and go.
_ODDS = 10**6


def case_changes(pair: Pair) -> Iterator[Change]:
    before, after = pair.before, pair.after
    if after is None:
        if before and before.op == CLOSING:
            yield pair.change(ChangeKind.FIX, "closing the backend no longer fails")
    elif pair.known and after.ledger:
        now = Cases.of(after.ledger)
        yield from _regressions(pair, pair.known, after, now)
        yield from _fixes(pair, pair.known, now)
    elif not (before and has_faults(before)):
        yield from _of_a_clean_test(pair, after)
    elif has_faults(after) and after != before:
        worst = next((failure.severity for failure in after.failures), None)
        yield pair.change(ChangeKind.NOT_COMPARED, pair.why_not_compared, severity=worst)
    elif after.status is Status.PASSED:
        for what in [*map(headline, before.failures)] or ["its waived fault"]:
            yield _fix(pair, f"no longer fails, though on other cases: {what}")


def _of_a_clean_test(pair: Pair, after: Result) -> Iterator[Change]:
    before = pair.before
    was, kind = f"was {before.status}" if before else "is new", pair.as_kind(ChangeKind.NEW_FAULT)
    if before and before.cases and not pair.same_cases:
        was += " on other cases, so replay the example on that release to see if it is new"
    for i, failure in enumerate(after.failures):
        yield pair.change(kind, f"{was}; {headline(failure)}", i, failure.severity)
    if after.status is Status.FAILED and not after.failures:
        yield pair.change(kind, "now failed")
    if before and (used := {one.waiver for one in after.waived if one.kind not in GAPS}):
        # A waiver that stood before is for a known fault, which only these cases may meet.
        is_known = used <= set(before.waivers_in_scope) and not pair.same_cases
        yield pair.change(ChangeKind.NOTE if is_known else kind, f"{was}; now has a waived fault")


def _regressions(pair: Pair, known: Known, after: Result, now: Cases) -> Iterator[Change]:
    worse = {n: ways for n, faults in now.failing.items() if (ways := known.worsened(n, faults))}
    is_luck = not _is_beyond_chance(known, now, worse)
    told: list[Severity] = []

    def adds_something(some: _Worse) -> bool:
        """In cases that failed before, a known fault can look worse beside a new one."""
        return all(_worst(some).grade > severity.grade for severity in told)

    for i, failure in enumerate(after.failures):
        own = _if_all_new(failure, worse)
        is_steady = not (failure.intermittent or failure.earlier_calls)
        if not own or (is_luck and not is_steady and not _without_luck(own, known, now)):
            continue
        if own.keys() - known.cases.failing.keys() or adds_something(own):
            told.append(_worst(own))
            yield _regression(pair, known, own, headline(failure), i)
    rest = _without_luck(worse, known, now) if is_luck else worse
    if rest and adds_something(rest):
        gravest = max(set[Wrong]().union(*rest.values()), key=lambda way: (way.grade, way.kind))
        yield _regression(pair, known, rest, _text(gravest))
    if count := sum(not known.is_compared(name) for name in now.failing.keys() - worse.keys()):
        cases = counted(count, "failing case")
        yield pair.change(ChangeKind.NOTE, f"{cases} not compared, as only this run judged them")
    causes = {cause for one in known.siblings for old in one.failures for cause in old.symptoms}
    for failure in () if worse else after.failures:
        if not (failure.mismatch or causes.issuperset(failure.symptoms)):
            yield pair.change(ChangeKind.NOTE, f"fails in another way; {headline(failure)}")


def _if_all_new(failure: Failure, worse: _Worse) -> _Worse | None:
    """Its part of what is worse. If it has other cases too, its example may be of an old fault."""

    def is_own(way: Wrong) -> bool:
        return way.severity in failure.cases and (failure.intermittent or way.kind is failure.kind)

    own = {name: set(filter(is_own, worse.get(name, ()))) for name in read_cases(failure.case_list)}
    return own if all(own.values()) else None


def _without_luck(worse: _Worse, known: Known, now: Cases) -> _Worse:
    return {
        name: ways
        for name, ways in worse.items()
        if name in now.confirmed or not all(map(known.may_be_luck, ways))
    }


def _is_beyond_chance(known: Known, now: Cases, worse: _Worse) -> bool:
    """A fault that comes and goes leaves a case better as often as worse: a sign test."""
    both = known.cases.judged & now.judged
    ups = len(worse.keys() & both)
    flips = ups + sum(bool(improved(known.cases.faults(name), now.faults(name))) for name in both)
    return sum(comb(flips, k) for k in range(ups, flips + 1)) * _ODDS < 1 << flips


def _worst(worse: _Worse) -> Severity:
    """What a waiver excuses has not been graded."""
    return Severity.worst(way.severity or Severity.GROSS for ways in worse.values() for way in ways)


def _regression(
    pair: Pair, known: Known, worse: _Worse, what: str, failure: int | None = None
) -> Change:
    failed = sum(name in known.cases.failing for name in worse)
    counts = {"newly failing": len(worse) - failed, "failing worse": failed}
    told = " and ".join(f"{counted(n, 'case')} {how}" for how, n in counts.items() if n)
    kind = ChangeKind.WORSE_FAULT if failed == len(worse) else ChangeKind.NEW_FAULT
    return pair.change(pair.as_kind(kind), f"{told}; {what}", failure, _worst(worse))


def _fixes(pair: Pair, known: Known, now: Cases) -> Iterator[Change]:
    was = known.cases
    had, gone, fewer = Counter[Wrong](), Counter[Wrong](), Counter[Wrong]()
    for name in was.failing.keys() & now.judged:
        faults = now.faults(name)
        had.update(was.failing[name].keys())
        is_hidden = not has_returned(faults) or known.worsened(name, faults)
        for wrong in () if is_hidden else improved(was.failing[name], faults):
            (fewer if faults[wrong] else gone)[wrong] += 1
    for wrong in sorted(gone | fewer, key=lambda wrong: (-wrong.grade, wrong.kind)):
        counts = {"no longer fails in": gone[wrong], "has fewer wrong elements in": fewer[wrong]}
        told = " and ".join(f"{how} {count:,}" for how, count in counts.items() if count)
        text = f"{_text(wrong)} {told} of its {counted(had[wrong], 'case')}"
        if wrong.kind not in was.unsteady:
            yield _fix(pair, text)
        elif not now.failing:
            yield pair.change(ChangeKind.NOTE, f"{text}, but it came and went before")


def _fix(pair: Pair, text: str) -> Change:
    assert pair.before and pair.after
    if {one.waiver for one in pair.after.waived} - {one.waiver for one in pair.before.waived}:
        return pair.change(ChangeKind.NOTE, f"with a further waiver, {text}")
    was = pair.old.terms.profile, pair.before.override, pair.backends[0].declarations
    if was != (pair.new.terms.profile, pair.after.override, pair.backends[1].declarations):
        return pair.change(ChangeKind.NOTE, f"under another rule, {text}")
    return pair.change(ChangeKind.FIX, text)


def _text(wrong: Wrong) -> str:
    return f"{wrong.kind} ({SEVERITIES[wrong.severity] if wrong.severity else 'waived'})"
