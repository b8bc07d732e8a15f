"""All that a run left untested. A result's status and reason tell only the worst of it.

Each *limit* is one line, such as "the backend declined 12 cases". The page lists them for the whole
run, for each backend and for each result.

The *caveats*, from `summary.caveats`, are the shorter list that every format shows. The page adds
to them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opcert.reports.records import BackendRecord, Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.measurements import skipped_text
from opcert.reports.text.numbers import counted, first_few
from opcert.reports.verdicts import gives_budget_as_reason
from opcert.specs.allowances import Allowance

_TESTS_NAMED = 4
_LONGEST_LINE = 300
#: The fields of a result that count something untested, each with the words for a count.
_COUNT_TEXTS: dict[str, Callable[[int], str]] = {
    "skipped_cases": skipped_text,
    "declined_cases": lambda n: f"the backend declined {counted(n, 'case')}",
    "invalid_cases": lambda n: f"the reference raises in {counted(n, 'case')}, which did not run",
    "unsampled_elements": lambda n: (
        f"large outputs were judged on a sample, which left out {counted(n, 'element')}"
    ),
}


def limits_of_run(report: Report) -> list[str]:
    """The caveats, and then what they omit about each backend."""
    lines = summary.caveats(report)
    if chips := report.terms.selection.chips:
        lines.append(f"only the specs for {', '.join(chips)} were loaded")
    for backend in report.backends:
        if "interpreter" in backend.description.get("mode", ""):
            lines.append(f"{backend.name} ran in an interpreter, so no compiled code was tested")
        results = report.results_of(backend.name)
        lines += [f"{backend.name}: {line}" for line in _beyond_caveats(results)]
    return lines


def limits_of_backend(report: Report, backend: BackendRecord) -> list[str]:
    """The same lines as if this were the run's only backend, without its name in front."""
    results = tuple(report.results_of(backend.name))
    lines = limits_of_run(replace(report, backends=(backend,), results=results))
    return [line.removeprefix(f"{backend.name}: ") for line in lines]


def limits_of_result(result: Result) -> list[str]:
    lines = []
    for field, text in _COUNT_TEXTS.items():
        if count := getattr(result, field):
            lines.append(text(count))
    lines += _reasons(result)
    lines += result.remarks
    if Allowance.FLUSHED_SUBNORMALS in result.shortcuts:
        lines.append("its compiled code flushes subnormals, which is accepted")
    if result.unvaried:
        lines.append(f"never varied: {', '.join(result.unvaried)}")
    return [summary.clipped(line, _LONGEST_LINE) for line in lines]


def _reasons(result: Result) -> list[str]:
    """Why the result was not tested in full, including any cases that its shape pool excluded."""
    reasons = result.reasons
    if result.uncovered and "shape_pool" not in (result.reason or ""):
        reasons.append(f"the backend's shape_pool leaves out {', '.join(result.uncovered)}")
    return reasons


def _beyond_caveats(results: Sequence[Result]) -> Iterator[str]:
    """The limits that the run's caveats leave out.

    The caveats give one reason for each test that did not fail, and none for a test that did.
    """
    for field, text in _COUNT_TEXTS.items():
        affected = [result for result in results if getattr(result, field)]
        is_in_caveats = field == "skipped_cases" and all(map(gives_budget_as_reason, affected))
        if affected and not is_in_caveats:
            total = sum(getattr(result, field) for result in affected)
            yield f"{_names(affected)}: {text(total)}"
    by_reason = defaultdict[str, list[Result]](list)
    for result in results:
        for reason in _reasons(result):
            if reason != result.reason or result.status is Status.FAILED:
                by_reason[reason].append(result)
    yield from (f"{_names(affected)}: {reason}" for reason, affected in by_reason.items())


def _names(results: Sequence[Result]) -> str:
    names = dict.fromkeys(f"{result.op} {result.dtype}" for result in results)
    return first_few(list(names), _TESTS_NAMED)
