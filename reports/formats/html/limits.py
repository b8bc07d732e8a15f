"""All that a run left untested. A result's status and reason tell only the worst of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opcert.reports.records import BackendRecord, Report, Result, Status
from opcert.reports.text import summary
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import is_only_hurried

_TESTS_NAMED = 4
#: A field of a result, what it counts, and what became of those.
_COUNTS = (
    ("skipped_cases", "case", "the budget left out {}"),
    ("declined_cases", "case", "the backend declined {}"),
    ("invalid_cases", "case", "the reference raises in {}, which did not run"),
    ("unsampled_elements", "element", "large outputs were judged on a sample, which left out {}"),
)


def limits_of_run(report: Report) -> list[str]:
    lines = summary.caveats(report)
    if chips := report.terms.selection.chips:
        lines.append(f"only the specs for {', '.join(chips)} were loaded")
    for backend in report.backends:
        if "interpreter" in backend.description.get("mode", ""):
            lines.append(f"{backend.name} ran in an interpreter, so no compiled code was tested")
        own = [result for result in report.results if result.backend == backend.name]
        lines += [f"{backend.name}: {line}" for line in _beyond_caveats(own)]
    return lines


def limits_of_backend(report: Report, backend: BackendRecord) -> list[str]:
    own = tuple(result for result in report.results if result.backend == backend.name)
    lines = limits_of_run(replace(report, backends=(backend,), results=own))
    return [line.removeprefix(f"{backend.name}: ") for line in lines]


def limits_of_result(result: Result) -> list[str]:
    counts = ((getattr(result, field), noun, text) for field, noun, text in _COUNTS)
    lines = [text.format(counted(count, noun)) for count, noun, text in counts if count]
    lines += _reasons(result)
    if result.unvaried:
        lines.append(f"never varied: {', '.join(result.unvaried)}")
    return [summary.clipped(line, 300) for line in lines]


def _reasons(result: Result) -> list[str]:
    reasons = [result.reason or "", *result.missing_evidence]
    if result.uncovered and "shape_pool" not in reasons[0]:
        reasons.append(f"the backend's shape_pool leaves out {', '.join(result.uncovered)}")
    return [reason for reason in dict.fromkeys(reasons) if reason]


def _beyond_caveats(results: Sequence[Result]) -> Iterator[str]:
    """The caveats give one reason for each test that did not fail, and none for one that did."""
    for field, noun, text in _COUNTS:
        having = [result for result in results if getattr(result, field)]
        is_told = field == "skipped_cases" and all(map(is_only_hurried, having))
        if having and not is_told:
            total = sum(getattr(result, field) for result in having)
            yield f"{_names(having)}: {text.format(counted(total, noun))}"
    tests = defaultdict[str, list[Result]](list)
    for result in results:
        for reason in _reasons(result):
            if reason != result.reason or result.status is Status.FAILED:
                tests[reason].append(result)
    yield from (f"{_names(having)}: {reason}" for reason, having in tests.items())


def _names(results: Sequence[Result]) -> str:
    names = list(dict.fromkeys(f"{result.op} {result.dtype}" for result in results))
    more = f" and {len(names) - _TESTS_NAMED:,} more" if len(names) > _TESTS_NAMED else ""
    return ", ".join(names[:_TESTS_NAMED]) + more
