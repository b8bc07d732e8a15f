"""What a run measured, besides its verdicts: the sizes that ran, sweeps, and comparisons.

A *sweep* runs an operator on every input of a dtype. A *comparison* is from --against, which runs
each case on a second backend too.
"""

from collections.abc import Iterator

from opcert.reports.records import Report, Result
from opcert.reports.sweep import sweep_lines
from opcert.reports.text.numbers import counted
from opcert.reports.text.summary import dtypes_text


def sizes_text(result: Result) -> str:
    """Such as "batch 1 to 4,096, n 8"."""
    parts = []
    for name, (least, most) in result.sizes.items():
        sizes = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        parts.append(f"{name.replace('...', 'batch')} {sizes}")
    return ", ".join(parts)


def skipped_text(count: int) -> str:
    return f"the budget left out {counted(count, 'case')}"


def extent(result: Result) -> str:
    """How many cases of a test ran, and at what sizes."""
    parts = [counted(result.cases, "case"), sizes_text(result)]
    if result.skipped_cases:
        parts.append(skipped_text(result.skipped_cases))
    return f"{result.backend} {result.dtype}: {'; '.join(filter(None, parts))}"


def extents(report: Report) -> list[str]:
    """What ran in each test against a reference function, whose sizes no spec file gives."""
    return list(map(extent, report.results)) if report.terms.reference else []


def sweeps_and_comparisons(report: Report) -> list[str]:
    """What `opcert sweep` and --against found."""
    lines = [f"{r.backend}: {line}" for r in report.results for line in sweep_lines(r)]
    for backend in report.backends:
        lines += _comparison_lines(backend.name, report.results_of(backend.name))
    return lines


def _comparison_lines(backend: str, results: list[Result]) -> Iterator[str]:
    """The totals, and then a line for each test in which the two are not both right."""
    compared = [(result, result.against) for result in results if result.against]
    if not compared:
        return
    counts = [against for _, against in compared]
    other = counts[0].backend
    yield (
        f"{backend} against {other}: {sum(a.compared for a in counts):,} cases compared, "
        f"{sum(a.identical for a in counts):,} identical, "
        f"{sum(a.both_right for a in counts):,} different with both accepted"
    )
    for result, against in compared:
        sides = [
            (f"only {backend}", against.only_this_right),
            (f"only {other}", against.only_other_right),
            ("neither", against.neither_right),
        ]
        if parts := [f"{side} is right in {count} cases" for side, count in sides if count]:
            yield (
                f"{result.op} {dtypes_text(result)}: "
                f"{' and '.join(parts)}; the first: {against.first_difference}"
            )
