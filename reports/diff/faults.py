"""Whether the faults of a test are new, worse or fixed.

On the same cases, a kernel fails the same ones, so any rise in their number counts. On other cases,
a fault is known by its symptoms and its needs, and only a large rise counts.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from opcert.reports.diff.pairing import Pair, gave_up
from opcert.reports.records import (
    CLOSING,
    Change,
    ChangeKind,
    Failure,
    FailureKind,
    Result,
    Severity,
    Status,
)
from opcert.reports.text.failure import headline
from opcert.reports.verdicts import GAPS

#: Small errors move across their bounds with the processor and the library's number of threads.
_DRIFT = 1.1
#: On the same cases, the worst error must grow by this factor.
_ERROR_GROWTH = 1.5

#: What is counted of a fault's cases: in words, from a failure, and how far it may drift.
_COUNTS: tuple[tuple[str, Callable[[Failure], int], float], ...] = (
    ("fail grossly", lambda f: f.cases.get(Severity.GROSS, 0), 1),
    ("fail", lambda f: sum(f.cases.values()) - f.cases.get(Severity.SMALL, 0), 1),
    ("fail", lambda f: sum(f.cases.values()), _DRIFT),
    ("fail in most elements", lambda f: f.mostly_wrong_cases, _DRIFT),
)


def fault_changes(pair: Pair) -> Iterator[Change]:
    before, after = pair.before, pair.after
    if after is None:
        if before and before.op == CLOSING:
            yield pair.change(ChangeKind.FIX, "closing the backend no longer fails")
        return
    known = before.failures if before else ()
    matches = [[old for old in known if _is_same(old, new, pair)] for new in after.failures]
    for i, (failure, matched) in enumerate(zip(after.failures, matches, strict=True)):
        if not matched:
            was = f"was {before.status}" if before else "is new"
            yield pair.change(_new(pair, ChangeKind.NEW_FAULT), f"{was}; {headline(failure)}", i)
        elif bool(failure.symptoms) != bool(matched[0].symptoms):
            why = "opcert 0.1 kept too little to tell whether this is the same fault"
            yield pair.change(ChangeKind.NEWLY_FOUND, f"{why}; {headline(failure)}", i)
        else:
            old, new = _linked(matched, after.failures, matches)
            if failure is new[-1] and (how := _worsening(old, new, pair)):
                text = f"{how}; {headline(failure)}"
                yield pair.change(_new(pair, ChangeKind.WORSE_FAULT), text, i)
    if after.status is Status.FAILED and not after.failures and not known:
        yield pair.change(ChangeKind.NEW_FAULT, "now failed")
    if before and pair.has_grown(before.unexamined_cases, after.unexamined_cases):
        more = f"{after.unexamined_cases:,} cases fail past the limit on faults"
        yield pair.change(_new(pair, ChangeKind.WORSE_FAULT), more)
    yield from _waived(pair, after)
    if before:
        gone = [old for old in known if not any(_overlap([old], m) for m in matches)]
        yield from _fixes(pair, before, after, gone)


def _new(pair: Pair, kind: ChangeKind) -> ChangeKind:
    """Another version of opcert may see a fault that was always there."""
    return ChangeKind.NEWLY_FOUND if pair.upgraded and pair.before else kind


def _overlap(some: Sequence[Failure], others: Sequence[Failure]) -> bool:
    return any(one is other for one in some for other in others)


def _unsteady(failure: Failure) -> bool:
    flaky = failure.intermittent or failure.kind is FailureKind.NONDETERMINISTIC
    return flaky or failure.earlier_calls > 0


def _is_same(old: Failure, new: Failure, pair: Pair) -> bool:
    if _unsteady(old) or _unsteady(new):  # how such a fault is met depends on luck
        kinds = {old.kind, new.kind} - {FailureKind.NONDETERMINISTIC}
        return len(kinds) < 2 and _unsteady(old) and (_unsteady(new) or not old.symptoms)
    if old.kind is not new.kind or not (old.symptoms and new.symptoms):
        return old.kind is new.kind
    # Other cases may lead to another example of the same fault, with another of its symptoms.
    symptoms = new.symptoms[:1] if pair.same_cases else new.symptoms
    was, now = set(old.needs), set(new.needs)
    return not set(symptoms).isdisjoint(old.symptoms) and (was <= now or now <= was)


def _linked(
    old: Sequence[Failure], failures: Sequence[Failure], matches: Sequence[Sequence[Failure]]
) -> tuple[Sequence[Failure], Sequence[Failure]]:
    """All the old and the new failures that a chain of matches joins to these old ones."""
    joined = [(f, m) for f, m in zip(failures, matches, strict=True) if _overlap(m, old)]
    wider = [*{id(one): one for _, matched in joined for one in matched}.values()]
    if len(wider) > len(old):
        return _linked(wider, failures, matches)
    return old, [failure for failure, _ in joined]


def _worsening(old: Sequence[Failure], new: Sequence[Failure], pair: Pair) -> str | None:
    assert pair.before and pair.after
    if not old[0].symptoms or gave_up(pair.before):  # so the old counts say nothing, or too little
        return None
    steady = not any(map(_unsteady, (*old, *new)))
    for words, count, drift in _COUNTS:
        was, now = (sum(map(count, some)) for some in (old, new))
        # Other cases may be shared out differently among the faults, which leaves the sum alone.
        rise = sum(map(count, pair.after.failures)) - sum(map(count, pair.before.failures))
        moved = not pair.same_cases and 2 * rise < now - was
        if pair.has_grown(was * drift, now, steady) and not moved:
            return f"{now:,} cases {words}, where {was:,} did"
    if not (steady and pair.same_cases):
        return None
    was, now = (sum(failure.wrong_elements for failure in some) for some in (old, new))
    if now > was * _DRIFT:
        return f"{now:,} elements are wrong, where {was:,} were"
    least, most = (max(failure.worst_error or 0 for failure in some) for some in (old, new))
    if most > least * _ERROR_GROWTH > 0:
        return f"the worst relative error was {least:g}, and is {most:g}"
    return None


def _waived_cases(result: Result | None) -> Counter[str]:
    cases = Counter[str]()
    for waived in result.waived if result else ():
        cases[waived.kind] += waived.cases if waived.kind not in GAPS else 0
    return +cases


def _waived(pair: Pair, after: Result) -> Iterator[Change]:
    """A waiver must not hide that a fault is new, or has spread."""
    before = pair.before
    if before is None or any(not failure.symptoms for failure in before.failures):
        return
    was = _waived_cases(before)
    for kind, now in _waived_cases(after).items():
        # What no longer counts as a failure may be what is waived now.
        known = was[kind] + max(_failing_cases(before, kind) - _failing_cases(after, kind), 0)
        steady = kind != FailureKind.NONDETERMINISTIC
        if not known:
            # A waiver that stood before covers a known fault, which only these cases may meet.
            added = {w.waiver for w in after.waived if w.kind == kind} - {*before.waivers_in_scope}
            new = added or pair.same_cases or pair.has_grown(0, now)
            text = f"was {before.status}; now has a fault that is waived"
            yield pair.change(_new(pair, ChangeKind.NEW_FAULT) if new else ChangeKind.NOTE, text)
        elif pair.has_grown(known * _DRIFT + after.stored_cases, now, steady):
            text = f"{now:,} cases have a waived fault, where {known:,} had"
            yield pair.change(_new(pair, ChangeKind.WORSE_FAULT), text)
        elif kind == FailureKind.VALUE and (how := _waived_elements(before, after, pair)):
            yield pair.change(_new(pair, ChangeKind.WORSE_FAULT), how)


def _waived_elements(before: Result, after: Result, pair: Pair) -> str | None:
    if not before.waived_elements or after.waivers_in_scope != before.waivers_in_scope:
        return None
    exact = pair.same_cases and FailureKind.NONDETERMINISTIC not in _waived_cases(after)
    was, now = before.waived_elements, after.waived_elements
    if exact and not after.stored_cases and now > was * _DRIFT:
        return f"{now:,} wrong elements are waived, where {was:,} were"
    was, now = before.waived_cases, after.waived_cases
    if pair.has_grown(was * _DRIFT + after.stored_cases, now, exact):
        return f"{now:,} cases are waived in most elements, where {was:,} were"
    return None


def _failing_cases(result: Result, kind: str) -> int:
    return sum(sum(failure.cases.values()) for failure in result.failures if failure.kind == kind)


def _fixes(pair: Pair, before: Result, after: Result, gone: Sequence[Failure]) -> Iterator[Change]:
    fixed = [headline(failure) for failure in gone]
    if before.status is Status.WAIVED and after.status is Status.PASSED:
        fixed.append("its waived fault")
    cut_short = after.status not in (Status.PASSED, Status.WAIVED, Status.FAILED) or after.reason
    if (
        not fixed
        or (cut_short and after.declined_cases != before.declined_cases)
        or not after.cases
    ):
        return
    same_rule = (pair.old.terms.profile, before.override) == (
        pair.new.terms.profile,
        after.override,
    )
    for fault in fixed:
        if not same_rule:
            yield pair.change(ChangeKind.NOTE, f"passes under another rule: {fault}")
        elif _waived_cases(after) - _waived_cases(before):
            yield pair.change(ChangeKind.NOTE, f"now waived: {fault}")
        else:
            other = "" if pair.same_cases or after.stored_cases else ", though on other cases"
            yield pair.change(ChangeKind.FIX, f"no longer fails{other}: {fault}")
