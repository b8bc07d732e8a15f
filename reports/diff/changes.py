"""What changed from one report to another, and whether it is a regression."""

from collections.abc import Iterator
from dataclasses import replace

from opcert.reports.diff.cases import case_changes
from opcert.reports.diff.coverage import GONE, coverage_changes, run_changes
from opcert.reports.diff.error_growth import grown_errors
from opcert.reports.diff.pairing import pairs
from opcert.reports.records import BaselineCheck, Change, ChangeKind, Report

#: Beyond this many, tests that are gone share one line.
_MOST_GONE = 10


def with_baseline(report: Report, baseline: Report, file: str) -> Report:
    """The report, with its differences from the baseline that was read from `file`.

    A shard is compared only on its own tests. Missing tests are found when the shards are merged.
    """
    whole = not report.run.is_one_of_several_shards
    return replace(report, baseline=BaselineCheck(file, tuple(changes(baseline, report, whole))))


def changes(old: Report, new: Report, whole: bool = True) -> list[Change]:
    """All the differences between two reports.

    `whole` is False if the new report is a shard. A test that it lacks then does not count as lost.
    """
    found = [*run_changes(old, new), *result_changes(old, new, whole)]
    gone = [c for c in found if c.kind is ChangeKind.LOST_COVERAGE and c.text.endswith(GONE)]
    if len(gone) <= _MOST_GONE:
        return found
    more = Change(ChangeKind.LOST_COVERAGE, f"{len(gone) - _MOST_GONE:,} more tests are {GONE}")
    hidden = set(gone[_MOST_GONE:])
    return [*(change for change in found if change not in hidden), more]


def result_changes(old: Report, new: Report, whole: bool) -> Iterator[Change]:
    """The differences in each test. `whole` is as for `changes`."""
    for pair in pairs(old, new):
        if whole or pair.after:
            yield from case_changes(pair)
            yield from coverage_changes(pair)
            yield from grown_errors(pair)
