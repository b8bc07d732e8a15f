"""What results add up to: verdicts, stale waivers and the exit status."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from opcert.reports.records import (
    FORMAT_VERSION,
    BackendRecord,
    Report,
    Result,
    Run,
    Status,
    Terms,
    Verdict,
)

#: A gap is a result that leaves something untested. --require-all fails it, unless it is waived.
GAPS = (Status.PARTIAL, Status.UNSUPPORTED, Status.NO_REFERENCE)

#: From the best to the worst.
SEVERITY = (
    Status.PASSED, Status.WAIVED, Status.PARTIAL, Status.NO_REFERENCE, Status.UNSUPPORTED,
    Status.NOT_RUN, Status.FAILED,
)  # fmt: skip


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NOTHING_CHECKED = 5


def conclude(
    terms: Terms, run: Run, backends: Sequence[BackendRecord], results: Iterable[Result]
) -> Report:
    ordered = tuple(sorted(results, key=lambda result: result.position))
    verdicts = {
        backend.name: _verdict({r.status for r in ordered if r.backend == backend.name}, run)
        for backend in backends
    }
    stale = _stale(terms, run, ordered)
    return Report(FORMAT_VERSION, verdicts, terms, run, tuple(backends), ordered, stale)


def _verdict(statuses: set[Status], run: Run) -> Verdict:
    if Status.FAILED in statuses:
        return Verdict.NONCONFORMANT
    untested = not statuses or statuses - {Status.PASSED, Status.WAIVED}
    if untested or run.shortfalls or not run.finished:
        return Verdict.INCOMPLETE
    return Verdict.CONFORMANT_WITH_WAIVERS if Status.WAIVED in statuses else Verdict.CONFORMANT


def _stale(terms: Terms, run: Run, results: Sequence[Result]) -> tuple[str, ...]:
    used = {waived.waiver for result in results for waived in result.waived}
    tried = {id for result in results for id in result.waivers_in_scope}
    # Only a whole run can tell that a waiver covers nothing, and a built-in one may be for
    # specs or devices that this user does not have.
    whole = run.finished and not run.shortfalls
    return tuple(
        waiver.id
        for waiver in terms.waivers
        if waiver.id not in used
        and (waiver.id in tried or (whole and not waiver.id.startswith("opcert:")))
    )


def is_unwaived_gap(result: Result) -> bool:
    """Whether the result is a gap in testing that no waiver covers."""
    covered = any(waived.kind in GAPS for waived in result.waived)
    return result.status in GAPS and not covered


def exit_status(report: Report) -> Exit:
    results = report.results
    for backend in report.backends:
        own = [result for result in results if result.backend == backend.name]
        if backend.error and not any(result.cases or result.failures for result in own):
            return Exit.USAGE
    if not report.run.finished or any(r.status in (Status.FAILED, Status.NOT_RUN) for r in results):
        return Exit.FAILED
    if report.terms.require_all and any(map(is_unwaived_gap, results)):
        return Exit.FAILED
    return Exit.OK if any(result.cases for result in results) else Exit.NOTHING_CHECKED
