"""From the evidence to statuses, verdicts and the exit status. Nothing else decides these.

There is one rule. A backend is certified if nothing failed, if all that is required was run, and
if most of that was judged and accepted without a waiver. `with_status` applies it to one test, and
`conclude` to a run, whether the run was just made, merged from shards, or read from a file.

A test has a *status*, such as passed or partial, and a backend has a *verdict*. A *shortcoming* is
a reason for a test's status to be worse than passed. A *shortfall* is something that a certificate
requires and the run's settings leave out, as --level smoke does.

A run's *terms* are its settings. A test's *missing evidence* is what a pass needs and the test
lacks, such as a required case that did not run. The *budget* here is the time budget.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, IntEnum, auto
from typing import NamedTuple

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
    Status.PASSED,
    Status.WAIVED,
    Status.PARTIAL,
    Status.NO_REFERENCE,
    Status.UNSUPPORTED,
    Status.NOT_RUN,
    Status.FAILED,
)

#: A run certifies only if its largest tensors may have at least this many elements.
_REQUIRED_ELEMENTS = 1 << 20
#: How many of the uncovered classes of case a reason lists by name.
_CLASSES_NAMED = 4


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NOTHING_CHECKED = 5


class Reason(Enum):
    """Why a test is worse than `passed`."""

    FAILURES = auto()
    WAIVERS = auto()
    MISSING_EVIDENCE = auto()
    DECLINED_CASES = auto()
    INVALID_CASES = auto()
    BUDGET = auto()
    NOTHING_JUDGED = auto()
    TOO_LITTLE_JUDGED = auto()
    SHAPE_POOL = auto()


class _Shortcoming(NamedTuple):
    reason: Reason
    status: Status
    #: For the reader of a report. Nothing is decided by it.
    text: str | None = None


def with_status(result: Result) -> Result:
    """The result with the status that its counts support, if that is worse than its own."""
    for shortcoming in _shortcomings(result):
        if STATUS_ORDER.index(shortcoming.status) > STATUS_ORDER.index(result.status):
            result = replace(result, status=shortcoming.status, reason=shortcoming.text)
    return result


def _shortcomings(result: Result) -> list[_Shortcoming]:
    """Every reason, in the result's counts, for a status worse than passed.

    The order matters: of several that give the same status, a report shows the first.
    """
    found = []
    if result.failures:
        found.append(_Shortcoming(Reason.FAILURES, Status.FAILED, result.reason))
    if result.status in (Status.UNSUPPORTED, Status.NO_REFERENCE):
        return found
    has_waived_faults = any(waived.kind not in GAPS for waived in result.waived)
    if has_waived_faults:
        found.append(_Shortcoming(Reason.WAIVERS, Status.WAIVED))
    gaps = list(_cases_left_out(result))
    if not is_judged(result):
        if has_waived_faults:
            text = "no element was judged, since every call had a waived fault"
            gaps.append((Reason.NOTHING_JUDGED, text))
        elif not (gaps or result.invalid_cases or is_cut_by_budget(result)):
            text = "no element could be judged"
            found.append(_Shortcoming(Reason.NOTHING_JUDGED, Status.NOT_RUN, text))
    gaps += _weak_evidence(result)
    return found + [_Shortcoming(reason, Status.PARTIAL, text) for reason, text in gaps]


def _cases_left_out(result: Result) -> Iterator[tuple[Reason, str]]:
    """The reasons why some of the test's cases were not run or not judged, each with its text."""
    for text in result.missing_evidence:
        yield Reason.MISSING_EVIDENCE, text
    if result.declined_cases:
        yield Reason.DECLINED_CASES, f"{result.declined_cases:,} cases were declined"
    if result.invalid_cases > result.cases:
        yield Reason.INVALID_CASES, "most cases are invalid"
    if skipped := result.skipped_cases:
        planned = result.cases - result.stored_cases + skipped
        share = _share(planned - skipped, planned)
        yield Reason.BUDGET, f"the budget allowed {share} of its {planned:,} cases"
    elif result.covered_share == 0:
        yield Reason.BUDGET, "the budget allowed none of its cases"


def _weak_evidence(result: Result) -> Iterator[tuple[Reason, str]]:
    """The reasons why the cases that did run prove too little, each with its text."""
    # At least 50% unjudged is too much. Cases are counted as well as elements, since a few large
    # cases contain most of the elements.
    counts = {
        "elements": (result.elements, result.open_elements, result.waived_elements),
        "cases": (result.cases - result.empty_cases, result.open_cases, result.waived_cases),
    }
    too_little = "too little was checked"
    for unit, (total, open, waived) in counts.items():
        if total and open + waived >= total / 2:
            unjudged = {"open": open, "waived": waived}
            shares = [f"{_share(n, total)} are {why}" for why, n in unjudged.items() if n]
            yield Reason.TOO_LITTLE_JUDGED, f"{too_little}: of its {unit}, {' and '.join(shares)}"
    if result.sensitivity is not None and result.sensitivity >= 1:
        yield Reason.TOO_LITTLE_JUDGED, f"{too_little}: an output of zeros would have passed"
    if result.uncovered:
        names = ", ".join(result.uncovered[:_CLASSES_NAMED])
        if (more := len(result.uncovered) - _CLASSES_NAMED) > 0:
            names += f" and {more} more"
        yield Reason.SHAPE_POOL, f"the backend's shape_pool leaves out {names}"


def _why_partial(result: Result) -> list[Reason]:
    """The reasons why a result is partial. Empty if it has any other status."""
    if result.status is not Status.PARTIAL:
        return []
    return [one.reason for one in _shortcomings(result) if one.status is Status.PARTIAL]


def _share(part: int, whole: int) -> str:
    """A percentage such as "37%". It is rounded down, so that 100% means all."""
    return f"{100 * part // whole or 'under 1'}%"


def is_cut_by_budget(result: Result) -> bool:
    """Whether the time budget left out any of its cases."""
    return result.skipped_cases > 0 or result.covered_share is not None


def is_judged(result: Result) -> bool:
    """Whether any element was judged, and not then excused."""
    return result.elements > result.open_elements + result.waived_elements


def conclude(
    terms: Terms, run: Run, backends: Sequence[BackendRecord], results: Iterable[Result]
) -> Report:
    """The report of a run, with its tests' statuses, its verdicts and its stale waivers."""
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
        reasons.append(f"only shard {shard[0]}/{shard[1]}")
    return tuple(reasons)


def shortfalls_once_merged(report: Report) -> list[str]:
    """A shard's shortfalls, except "only shard 2/4", which merging removes."""
    terms, run = report.terms, report.run
    of_a_shard = set(shortfalls_of(terms, run.shard)) - set(shortfalls_of(terms, None))
    return [shortfall for shortfall in run.shortfalls if shortfall not in of_a_shard]


def _verdict(statuses: set[Status], run: Run) -> Verdict:
    """A backend's verdict, from the statuses of its required tests."""
    if Status.FAILED in statuses:
        return Verdict.NONCONFORMANT
    untested = not statuses or statuses - {Status.PASSED, Status.WAIVED}
    if untested or run.shortfalls or not run.finished:
        return Verdict.INCOMPLETE
    return Verdict.CONFORMANT_WITH_WAIVERS if Status.WAIVED in statuses else Verdict.CONFORMANT


def _stale(terms: Terms, run: Run, results: Sequence[Result]) -> tuple[str, ...]:
    """The ids of the waivers that excused nothing, though their tests ran or they cover none."""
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
    """Whether the result counts toward the verdict.

    An entry may say that its kernel takes any dtype of a width, and it is then tested in each
    (`by_width`). A backend may decline those extra dtypes: CANN, whose format the spec files have,
    sends a kernel only some of them, and the spec does not say which.
    """
    return not (result.by_width and result.status is Status.UNSUPPORTED)


def is_unwaived_gap(result: Result) -> bool:
    """Whether the result is a gap in testing that no waiver covers."""
    return result.status in GAPS and _is_required(result) and not _has_gap_waived(result)


def _has_gap_waived(result: Result) -> bool:
    return any(waived.kind in GAPS for waived in result.waived)


def counts_against(severity: Severity | None, terms: Terms) -> bool:
    """Whether this severity fails the command under --fail-on. None always does."""
    return severity is None or severity.grade >= terms.fail_on.grade


def is_regression(change: Change, terms: Terms) -> bool:
    """Whether the change is a regression, and severe enough to fail the command."""
    return change.kind.is_regression and counts_against(change.severity, terms)


def as_held_against(result: Result, terms: Terms) -> Result:
    """The result as the exit status sees it, given --fail-on.

    If all its failures are milder than --fail-on, this is a copy without them, with the status that
    it would then have, such as passed or partial. Otherwise it is the same object.
    """
    if not result.failures or any(counts_against(f.severity, terms) for f in result.failures):
        return result
    missing = result.missing_evidence
    if result.gave_up:
        missing += (result.reason or "",)
    return with_status(
        replace(result, status=Status.PASSED, reason=None, failures=(), missing_evidence=missing)
    )


def exit_status(report: Report) -> Exit:
    """The exit status of every command that runs tests or merges their reports."""
    if _has_a_backend_that_never_started(report):
        return Exit.USAGE
    results = [as_held_against(result, report.terms) for result in report.results]
    has_stopped = any(result.status is Status.NOT_RUN for result in results)
    # A test that did not finish fails a run of spec files. In a check of one kernel against a
    # PyTorch function, it only means that there is no verdict.
    is_of_one_kernel = bool(report.terms.reference)
    if not report.run.finished or _has_failed(report, results):
        return Exit.FAILED
    if has_stopped:
        return Exit.NOTHING_CHECKED if is_of_one_kernel else Exit.FAILED
    if not any(is_judged(result) or result.failures for result in results):
        return Exit.NOTHING_CHECKED
    if any(result.missing_evidence and not _has_gap_waived(result) for result in results):
        return Exit.NOTHING_CHECKED
    if is_of_one_kernel and any(map(_has_gap_beside_budget, results)):
        return Exit.NOTHING_CHECKED
    return Exit.OK


def _has_a_backend_that_never_started(report: Report) -> bool:
    have_run = {result.backend for result in report.results if result.cases or result.failures}
    return any(backend.error and backend.name not in have_run for backend in report.backends)


def _has_failed(report: Report, results: Sequence[Result]) -> bool:
    """Whether the run has a regression, or without a baseline, a failure or a forbidden gap."""
    terms = report.terms
    if report.baseline:
        return any(is_regression(change, terms) for change in report.baseline.changes)
    if terms.broken_specs or any(result.status is Status.FAILED for result in results):
        return True
    return terms.require_all and any(map(is_unwaived_gap, results))


def _has_gap_beside_budget(result: Result) -> bool:
    """Whether the result has an unwaived gap for any reason other than the time budget."""
    return is_unwaived_gap(result) and _why_partial(result) != [Reason.BUDGET]


def gives_budget_as_reason(result: Result) -> bool:
    """Whether the result is partial, and the reason that a report shows is the time budget."""
    reasons = _why_partial(result)
    return bool(reasons) and reasons[0] is Reason.BUDGET
