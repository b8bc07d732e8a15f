"""From the evidence to statuses, verdicts and the exit status. Nothing else decides these.

There is one rule. A backend is certified if nothing failed, if all that is required was run, and
if most of that was judged and accepted without a waiver. `with_status` applies it to one test, and
`conclude` to a run, whether the run was just made, merged from shards, or read from a file.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum

from opcert.reports.records import (
    FORMAT_VERSION,
    BackendRecord,
    Change,
    Report,
    Result,
    Run,
    Severity,
    Status,
    Terms,
    Verdict,
)

#: A gap is a result that leaves something untested. --require-all fails it, unless it is waived.
GAPS = (Status.PARTIAL, Status.UNSUPPORTED, Status.NO_REFERENCE)

#: From the best to the worst.
STATUS_ORDER = (
    Status.PASSED, Status.WAIVED, Status.PARTIAL, Status.NO_REFERENCE, Status.UNSUPPORTED,
    Status.NOT_RUN, Status.FAILED,
)  # fmt: skip

#: Starts the shortfall that one shard alone has. Merging all the shards removes it.
ONLY_SHARD = "only shard"
#: The size that the largest tensors of the level `standard` go past.
_REQUIRED_ELEMENTS = 1 << 20
_CLASSES_NAMED = 4
_HURRIED = "budget allowed"


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NOTHING_CHECKED = 5


def with_status(result: Result) -> Result:
    """The result with the status that its counts support, if that is worse than its own."""
    supported = [(result.status, result.reason), *_shortcomings(result)]
    status, reason = max(supported, key=lambda pair: STATUS_ORDER.index(pair[0]))
    return replace(result, status=status, reason=reason)


def _shortcomings(result: Result) -> Iterator[tuple[Status, str | None]]:
    if result.failures:
        yield Status.FAILED, result.reason
    if result.status in (Status.UNSUPPORTED, Status.NO_REFERENCE):
        return
    waived = any(one.kind not in GAPS for one in result.waived)
    if waived:
        yield Status.WAIVED, None
    for reason in result.missing_evidence:
        yield Status.PARTIAL, reason
    if result.declined_cases:
        yield Status.PARTIAL, f"{result.declined_cases:,} cases were declined"
    if skipped := result.skipped_cases:
        planned = result.cases - result.stored_cases + skipped
        share = _share(planned - skipped, planned)
        yield Status.PARTIAL, f"the {_HURRIED} {share} of its {planned:,} cases"
    elif result.covered_share == 0:
        yield Status.PARTIAL, f"the {_HURRIED} none of its cases"
    if not is_judged(result):
        if waived:
            yield Status.PARTIAL, "no element was judged, since every call had a waived fault"
        elif not (
            result.declined_cases
            or result.invalid_cases
            or result.missing_evidence
            or is_hurried(result)
        ):
            yield Status.NOT_RUN, "no element could be judged"
    # By cases as well as by elements, since a few large cases hold most of the elements.
    cases = result.cases - result.empty_cases
    counts = {
        "elements": (result.elements, result.open_elements, result.waived_elements),
        "cases": (cases, result.open_cases, result.waived_cases),
    }
    for unit, (total, open, excused) in counts.items():
        if 2 * (open + excused) >= total > 0:
            shares = {"open": open, "waived": excused}
            told = " and ".join(f"{_share(n, total)} are {why}" for why, n in shares.items() if n)
            yield Status.PARTIAL, f"too little was checked: of its {unit}, {told}"
    if result.sensitivity is not None and result.sensitivity >= 1:
        yield Status.PARTIAL, "too little was checked: an output of zeros would have passed"
    if missing := result.uncovered:
        more = len(missing) - _CLASSES_NAMED
        names = ", ".join(missing[:_CLASSES_NAMED]) + f" and {more} more" * (more > 0)
        yield Status.PARTIAL, f"the backend's shape_pool leaves out {names}"


def _share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{100 * part // whole or 'under 1'}%"


def is_hurried(result: Result) -> bool:
    """Whether the time budget left out any of its cases."""
    return result.skipped_cases > 0 or result.covered_share is not None


def is_judged(result: Result) -> bool:
    """Whether any element was judged, and not then excused."""
    return result.elements > result.open_elements + result.waived_elements


def conclude(
    terms: Terms, run: Run, backends: Sequence[BackendRecord], results: Iterable[Result]
) -> Report:
    ordered = tuple(sorted(map(with_status, results), key=lambda result: result.position))
    run = replace(run, shortfalls=run.shortfalls or shortfalls_of(terms, run.shard))
    if run.tests is not None and (lost := run.tests - len(ordered)) > 0:
        missing = f"{lost:,} of the run's {run.tests:,} results are missing"
        shortfalls = tuple(dict.fromkeys([missing, *run.shortfalls]))
        run = replace(run, finished=False, shortfalls=shortfalls)
    required = list(filter(_is_required, ordered))
    verdicts = {
        backend.name: _verdict({r.status for r in required if r.backend == backend.name}, run)
        for backend in backends
    }
    stale = _stale(terms, run, ordered)
    return Report(FORMAT_VERSION, verdicts, terms, run, tuple(backends), ordered, stale)


def shortfalls_of(terms: Terms, shard: tuple[int, int] | None) -> tuple[str, ...]:
    """What a certificate requires, and these settings leave out."""
    chosen, reasons = terms.selection, []
    filters = [", ".join(names) for names in (chosen.ops, chosen.dtypes) if names]
    if filters and chosen.left_out:
        reasons.append(f"only {' in '.join(filters)}")
    if chosen.keyword:
        reasons.append(f"only the tests that match {chosen.keyword!r}")
    elif chosen.left_out and not filters:
        reasons.append("only some tests were selected")
    if terms.level == "smoke":
        reasons.append("the smoke level does not certify")
    elif terms.max_elements and terms.max_elements < _REQUIRED_ELEMENTS:
        reasons.append(f"no tensor had more than {terms.max_elements:,} elements")
    reasons += [f"a spec file was skipped: {error}" for error in terms.broken_specs]
    if shard and shard[1] > 1:
        reasons.append(f"{ONLY_SHARD} {shard[0]}/{shard[1]}")
    return tuple(reasons)


def _verdict(statuses: set[Status], run: Run) -> Verdict:
    if Status.FAILED in statuses:
        return Verdict.NONCONFORMANT
    untested = not statuses or statuses - {Status.PASSED, Status.WAIVED}
    if untested or run.shortfalls or not run.finished:
        return Verdict.INCOMPLETE
    return Verdict.CONFORMANT_WITH_WAIVERS if Status.WAIVED in statuses else Verdict.CONFORMANT


def _stale(terms: Terms, run: Run, results: Sequence[Result]) -> tuple[str, ...]:
    used = {waived.waiver for result in results for waived in result.waived}
    scoped = {id for result in results for id in result.waivers_in_scope}
    tried = {id for result in results if result.cases for id in result.waivers_in_scope}
    # Only a whole run can tell that a waiver covers nothing, and a built-in one may be for
    # specs or devices that this user does not have.
    whole = run.finished and not run.shortfalls

    def covers_nothing(id: str) -> bool:
        return whole and id not in scoped and not id.startswith("opcert:")

    unused = (waiver.id for waiver in terms.waivers if waiver.id not in used)
    return tuple(id for id in unused if id in tried or covers_nothing(id))


def _is_required(result: Result) -> bool:
    """CANN sends a kernel only some of the dtypes of its width, and a spec does not say which."""
    return not (result.by_width and result.status is Status.UNSUPPORTED)


def is_unwaived_gap(result: Result) -> bool:
    """Whether the result is a gap in testing that no waiver covers."""
    return result.status in GAPS and _is_required(result) and not _has_gap_waived(result)


def _has_gap_waived(result: Result) -> bool:
    return any(waived.kind in GAPS for waived in result.waived)


def counts_against(severity: Severity | None, terms: Terms) -> bool:
    """Whether something this bad fails the command. What has no severity always does."""
    return severity is None or severity.grade >= terms.fail_on.grade


def is_regression(change: Change, terms: Terms) -> bool:
    return change.kind.is_regression and counts_against(change.severity, terms)


def as_held_against(result: Result, terms: Terms) -> Result:
    """If --fail-on lets all its failures go, it has the status that they were hiding."""
    if not result.failures or any(counts_against(f.severity, terms) for f in result.failures):
        return result
    missing = (
        (*result.missing_evidence, result.reason or "")
        if result.gave_up
        else result.missing_evidence
    )
    return with_status(
        replace(result, status=Status.PASSED, reason=None, failures=(), missing_evidence=missing)
    )


def exit_status(report: Report) -> Exit:
    terms, results = report.terms, report.results
    for backend in report.backends:
        own = [result for result in results if result.backend == backend.name]
        if backend.error and not any(result.cases or result.failures for result in own):
            return Exit.USAGE
    results = tuple(as_held_against(result, terms) for result in results)
    has_stopped = any(result.status is Status.NOT_RUN for result in results)
    if not report.run.finished or (has_stopped and not terms.reference):
        return Exit.FAILED
    if report.baseline:
        failed = any(is_regression(change, terms) for change in report.baseline.changes)
    else:
        failed = any(result.status is Status.FAILED for result in results)
        failed |= bool(terms.broken_specs)
        failed |= terms.require_all and any(map(is_unwaived_gap, results))
    if failed:
        return Exit.FAILED
    checked = any(is_judged(result) or result.failures for result in results)
    checked &= not any(one.missing_evidence and not _has_gap_waived(one) for one in results)
    if terms.reference:  # one kernel passes only with no gap, other than its time budget's
        checked &= not (has_stopped or any(map(is_unwaived_gap, map(_if_not_hurried, results))))
    return Exit.OK if checked else Exit.NOTHING_CHECKED


def is_only_hurried(result: Result) -> bool:
    """Whether its budget is the reason that it gives for its status."""
    return is_hurried(result) and not result.declined_cases and _HURRIED in (result.reason or "")


def _if_not_hurried(result: Result) -> Result:
    if not is_only_hurried(result):
        return result
    return with_status(
        replace(result, status=Status.PASSED, reason=None, skipped_cases=0, covered_share=None)
    )
