"""Which cases of a test newly fail, fail worse, or are fixed.

If both runs had the same cases, their ledgers are compared case by case, by the rule in known.py.
Otherwise only the two results as wholes can be compared. Throughout this file:

    pair    the test's old result (`before`) and its new one (`after`)
    known   what the old run found on each case
    now     what the new run found on each case
    way     a `Wrong`: a kind of failure at one severity, such as a wrong value that is gross

An intermittent fault, such as a race, *comes and goes*. It makes some cases worse and others better
by chance, so it needs more evidence than a steady fault before it counts as a regression.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import comb

from opcert.reports.diff.known import Known, fault_waivers, has_faults, has_returned, improved
from opcert.reports.diff.pairing import ResultPair
from opcert.reports.ledger import CaseName, CaseOutcomes, Wrong, read_cases, worst_first
from opcert.reports.records import CLOSING, Change, ChangeKind, Failure, Result, Severity, Status
from opcert.reports.text.failure import SEVERITIES, headline
from opcert.reports.text.numbers import counted

#: For each case that is worse, the ways in which it is.
_Worse = Mapping[CaseName, set[Wrong]]
#: An intermittent fault that has not changed fails a gate at most once in this many runs.
_ODDS = 10**6


def case_changes(pair: ResultPair) -> Iterator[Change]:
    """The new faults, worse faults and fixes of one test."""
    before, after = pair.before, pair.after
    if after is None:  # the closing of a backend has a result only if it failed
        if before and before.op == CLOSING:
            yield pair.change(ChangeKind.FIX, "closing the backend no longer fails")
    elif pair.known and after.ledger:  # the same cases ran, so compare them one by one
        now = CaseOutcomes.of(after.ledger)
        yield from _regressions(pair, pair.known, after, now)
        yield from _fixes(pair, pair.known, now)
    elif not (before and has_faults(before)):
        yield from _faults_of_a_clean_test(pair, after)
    elif has_faults(after) and after != before:  # both have faults, but ran different cases
        worst = after.failures[0].severity if after.failures else None
        yield pair.change(ChangeKind.NOT_COMPARED, pair.why_not_compared, severity=worst)
    elif after.status is Status.PASSED:
        faults = [headline(failure) for failure in before.failures] or ["its waived fault"]
        for what in faults:
            yield _fix(pair, f"no longer fails, though on other cases: {what}")


def _faults_of_a_clean_test(pair: ResultPair, after: Result) -> Iterator[Change]:
    """A change for each fault of a test that had no fault before, or did not exist."""
    before = pair.before
    kind = pair.as_kind(ChangeKind.NEW_FAULT)
    was = pair.old_status_text
    if before and before.cases and not pair.same_cases:
        was += " on other cases, so replay the example on that release to see if it is new"
    for i, failure in enumerate(after.failures):
        yield pair.change(kind, f"{was}; {headline(failure)}", i, failure.severity)
    if after.status is Status.FAILED and not after.failures:
        yield pair.change(kind, "now failed")
    if before and (used := fault_waivers(after)):
        # If the waiver already covered this test and the cases differ, the fault may be an old one
        # that the earlier cases did not reach.
        is_known = used <= set(before.waivers_in_scope) and not pair.same_cases
        yield pair.change(ChangeKind.NOTE if is_known else kind, f"{was}; now has a waived fault")


def _regressions(
    pair: ResultPair, known: Known, after: Result, now: CaseOutcomes
) -> Iterator[Change]:
    """The changes for the cases that are worse, and notes on other failures of interest."""
    worsened = {name: known.worsened(name, faults) for name, faults in now.failing.items()}
    worse = {name: ways for name, ways in worsened.items() if ways}
    if worse:
        yield from _worse_cases(pair, known, after, now, worse)
    not_compared = [
        name for name in now.failing.keys() - worse.keys() if not known.is_compared(name)
    ]
    if not_compared:
        cases = counted(len(not_compared), "failing case")
        yield pair.change(ChangeKind.NOTE, f"{cases} not compared, as only this run judged them")
    if not worse:
        yield from _new_symptoms(pair, known, after)


def _worse_cases(
    pair: ResultPair, known: Known, after: Result, now: CaseOutcomes, worse: _Worse
) -> Iterator[Change]:
    """The changes for the cases that are worse, each attributed to a failure where possible.

    A failure gets a change of its own if all its cases are worse. At the end, one more change
    covers all the worse cases, if their worst severity is above every severity reported so far.
    """
    may_be_chance = not _is_beyond_chance(known, now, worse)
    # The severity of each change that has been yielded.
    reported: list[Severity] = []

    def is_graver_than_reported(cases: _Worse) -> bool:
        """Whether the worst severity of these cases is above every one reported so far.

        A new fault can make a known fault's cases look worse too. This test keeps the known fault
        from being reported as a second regression.
        """
        return all(_worst(cases).grade > severity.grade for severity in reported)

    for i, failure in enumerate(after.failures):
        cases = _cases_if_all_worse(failure, worse)
        if not cases:
            continue
        is_steady = not (failure.intermittent or failure.earlier_calls)
        # Skip an intermittent failure if chance can explain every one of its worse cases.
        if not is_steady and may_be_chance and not _without_luck(cases, known, now):
            continue
        has_newly_failing_case = any(name not in known.cases.failing for name in cases)
        if has_newly_failing_case or is_graver_than_reported(cases):
            reported.append(_worst(cases))
            yield _regression(pair, known, cases, headline(failure), i)
    certain = _without_luck(worse, known, now) if may_be_chance else worse
    if certain and is_graver_than_reported(certain):
        ways = (way for ways in certain.values() for way in ways)
        gravest = max(ways, key=lambda way: (way.grade, way.kind))
        yield _regression(pair, known, certain, _text(gravest))


def _new_symptoms(pair: ResultPair, known: Known, after: Result) -> Iterator[Change]:
    """A note for each new symptom of a failure without a wrong element, such as an exception.

    A symptom is new if no test of this operator had it in the old run.
    """
    old_failures = [failure for sibling in known.siblings for failure in sibling.failures]
    old_symptoms = {symptom for failure in old_failures for symptom in failure.symptoms}
    for failure in after.failures:
        if not failure.mismatch and not old_symptoms.issuperset(failure.symptoms):
            yield pair.change(ChangeKind.NOTE, f"fails in another way; {headline(failure)}")


def _cases_if_all_worse(failure: Failure, worse: _Worse) -> _Worse | None:
    """The failure's cases, each with the ways in which this failure makes it worse.

    None if any of its cases is no worse, since the failure's example may then show a known fault.
    """

    def belongs(way: Wrong) -> bool:
        return way.severity in failure.cases and (failure.intermittent or way.kind is failure.kind)

    names = read_cases(failure.case_list)
    cases = {name: set(filter(belongs, worse.get(name, ()))) for name in names}
    return cases if all(cases.values()) else None


def _without_luck(worse: _Worse, known: Known, now: CaseOutcomes) -> _Worse:
    """The worse cases that chance cannot explain.

    Each is worse in some way that has never been intermittent, or is *confirmed*: the gate repeated
    the call, and it was worse every time.
    """
    return {
        name: ways
        for name, ways in worse.items()
        if name in now.confirmed or not all(map(known.may_be_luck, ways))
    }


def _is_beyond_chance(known: Known, now: CaseOutcomes, worse: _Worse) -> bool:
    """Whether too many cases got worse for an unchanged intermittent fault to explain it.

    This is a sign test: by chance, a case is as likely to get better as to get worse. If 20 cases
    got worse and none better, the probability is 2^-20, which is just below 1 / `_ODDS`.
    """
    both = known.cases.judged & now.judged
    better = [name for name in both if improved(known.cases.faults(name), now.faults(name))]
    got_worse = len(worse.keys() & both)
    changed = got_worse + len(better)
    # Count the outcomes with at least `got_worse` worse cases, of the 2^changed equally likely
    # ones.
    as_bad = sum(comb(changed, k) for k in range(got_worse, changed + 1))
    outcomes: int = 2**changed
    return as_bad * _ODDS < outcomes


def _worst(worse: _Worse) -> Severity:
    """The worst severity. What a waiver excuses has not been graded, and counts as gross."""
    return Severity.worst(way.severity or Severity.GROSS for ways in worse.values() for way in ways)


def _regression(
    pair: ResultPair, known: Known, worse: _Worse, what: str, failure: int | None = None
) -> Change:
    """One change for these worse cases, described by `what`.

    `failure` is the index, in the new result, of the failure that they belong to, if there is one.
    """
    failed_before = len(worse.keys() & known.cases.failing.keys())
    counts = {"newly failing": len(worse) - failed_before, "failing worse": failed_before}
    extent = " and ".join(f"{counted(n, 'case')} {how}" for how, n in counts.items() if n)
    kind = ChangeKind.WORSE_FAULT if failed_before == len(worse) else ChangeKind.NEW_FAULT
    return pair.change(pair.as_kind(kind), f"{extent}; {what}", failure, _worst(worse))


def _fixes(pair: ResultPair, known: Known, now: CaseOutcomes) -> Iterator[Change]:
    """A change for each way of going wrong that now affects fewer cases or fewer elements."""
    was = known.cases
    # For each way to go wrong: how many cases had it, no longer have it, and have less of it.
    had = Counter[Wrong]()
    gone = Counter[Wrong]()
    fewer = Counter[Wrong]()
    for name in was.failing.keys() & now.judged:
        had.update(was.failing[name].keys())
        faults = now.faults(name)
        if not has_returned(faults) or known.worsened(name, faults):
            continue  # another fault may be hiding the old one
        for wrong in improved(was.failing[name], faults):
            if faults[wrong]:
                fewer[wrong] += 1
            else:
                gone[wrong] += 1
    for wrong in worst_first(gone | fewer):
        counts = {"no longer fails in": gone[wrong], "has fewer wrong elements in": fewer[wrong]}
        extent = " and ".join(f"{how} {count:,}" for how, count in counts.items() if count)
        text = f"{_text(wrong)} {extent} of its {counted(had[wrong], 'case')}"
        if wrong.kind not in was.unsteady:
            yield _fix(pair, text)
        elif not now.failing:
            yield pair.change(ChangeKind.NOTE, f"{text}, but it came and went before")


def _fix(pair: ResultPair, text: str) -> Change:
    """A change of the kind FIX, or only a NOTE if a new waiver or another rule may explain it.

    The rule is the profile, the override and the backend's declared capabilities.
    """
    assert pair.before and pair.after
    if pair.after.used_waivers - pair.before.used_waivers:
        return pair.change(ChangeKind.NOTE, f"with a further waiver, {text}")
    old_backend, new_backend = pair.backends
    if (
        pair.old.terms.profile != pair.new.terms.profile
        or pair.before.override != pair.after.override
        or old_backend.declarations != new_backend.declarations
    ):
        return pair.change(ChangeKind.NOTE, f"under another rule, {text}")
    return pair.change(ChangeKind.FIX, text)


def _text(wrong: Wrong) -> str:
    return f"{wrong.kind} ({SEVERITIES[wrong.severity] if wrong.severity else 'waived'})"
