"""The sign that a result has, in the matrix and the table. A failed result shows its severity."""

from typing import NamedTuple

from opcert.reports.records import Result, Severity, Status
from opcert.reports.text.failure import SEVERITIES

#: The mark of a test that a filter excluded from the run. It has no result, and so no status.
LEFT_OUT = "left_out"


class Mark(NamedTuple):
    #: A symbol that no other mark has, so that the page can be read without colour.
    sign: str
    name: str
    meaning: str
    #: Its classes in the page's CSS.
    style: str


def _failed(sign: str, severity: Severity, meaning: str) -> tuple[str, Mark]:
    name = f"failed ({SEVERITIES[severity]})"
    return severity, Mark(sign, name, meaning, f"{Status.FAILED} {severity}")


def _other(sign: str, status: str, meaning: str) -> tuple[str, Mark]:
    return status, Mark(sign, status.replace("_", " "), meaning, status)


#: By severity for a failed result, and by status for any other. From the worst to the best.
MARKS = dict(
    [
        _failed("✕", Severity.GROSS, "far off on ordinary inputs, or a crash or the like"),
        _failed("∞", Severity.SPECIAL_VALUES, "needs NaN, infinity, or a huge or tiny number"),
        _failed("≈", Severity.SMALL, "an error that narrower arithmetic explains"),
        _other("!", Status.NOT_RUN, "the test did not finish"),
        _other("U", Status.UNSUPPORTED, "the backend declined the entry"),
        _other("?", Status.NO_REFERENCE, "opcert cannot judge the entry"),
        _other("P", Status.PARTIAL, "no failure, but only a part of it was checked"),
        _other("W", Status.WAIVED, "has a fault that a waiver covers"),
        _other("✓", Status.PASSED, "every case that ran was accepted"),
        _other("–", LEFT_OUT, "not selected for this run"),
    ]
)


def mark_of(result: Result) -> str:
    """The key in `MARKS` of a result's mark."""
    if result.status is not Status.FAILED:
        return result.status
    severities = (failure.severity for failure in result.failures)
    return min(severities, key=rank, default=Severity.GROSS)


def rank(mark: str) -> int:
    """A sort key, which is 0 for the worst mark."""
    return list(MARKS).index(mark)
