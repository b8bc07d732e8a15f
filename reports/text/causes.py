"""Grouping the failures of a report by their cause, so that each is shown once, the worst first.

A kernel that drops NaN usually does so in every dtype. Those are several failures, one in each
test, but one *cause*: they have the same backend and operator, and look alike.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from opcert.reports.records import Failure, FailureKind, Report, Result
from opcert.reports.text.numbers import first_few
from opcert.reports.text.summary import dtype_order, dtypes_text

_MOST_NAMED = 12


@dataclass
class Cause:
    """A failure, and those of the operator's other tests that look the same."""

    result: Result
    failure: Failure
    others: list[tuple[Result, Failure]] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        return [self.result, *(result for result, _ in self.others)]

    @property
    def others_text(self) -> str:
        """Such as "float16, float32 (2 entries)"."""
        results = sorted(self.results[1:], key=lambda result: dtype_order(result.dtype))
        counts = Counter(map(dtypes_text, results))
        names = [f"{name} ({n} entries)" if n > 1 else name for name, n in counts.items()]
        return first_few(names, _MOST_NAMED)


def causes(report: Report, regressions_only: bool = False) -> list[Cause]:
    """The report's causes, the worst first.

    With `regressions_only`, the failures that the run's baseline already has are omitted.
    """
    new = regressed(report) if regressions_only and report.baseline else None
    failures = [
        (result, failure)
        for result in report.results
        for i, failure in enumerate(result.failures)
        if new is None or (result.id, i) in new
    ]
    found: dict[Hashable, Cause] = {}
    seen = Counter[Hashable]()
    for result, failure in sorted(failures, key=lambda pair: -pair[1].severity.grade):
        key = result.backend, result.op, _likeness(failure)
        # Two failures of one test are never one cause, even if they look alike. So they are
        # numbered, and each test's n-th failure with this key goes into the n-th cause with this
        # key.
        seen[key, result.id] += 1
        occurrence = seen[key, result.id]
        cause = found.setdefault((key, occurrence), Cause(result, failure))
        if cause.result is not result:
            cause.others.append((result, failure))
    return list(found.values())


def regressed(report: Report) -> set[tuple[str | None, int | None]]:
    """The failures that are new or worse, each as its result's id and its index in that result."""
    return {(c.test, c.failure) for c in report.changes if c.kind.is_regression}


def _likeness(failure: Failure) -> Hashable:
    """A key that is equal for failures that look alike.

    It has the example's symptom, and the failure's `needs`, such as a non-contiguous input.
    """
    if failure.kind is FailureKind.DTYPE:  # its message names the dtype
        return failure.kind, failure.needs
    return failure.kind, failure.symptoms[:1], failure.needs, failure.severity
