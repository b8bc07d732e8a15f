"""How a result shows to a CI system. The pytest suite and junit.xml both follow this one rule."""

from collections.abc import Iterable
from enum import Enum, auto

from opcert.reports.records import Result, Status, WaiverRecord
from opcert.reports.text.summary import clipped
from opcert.reports.verdicts import is_unwaived_gap


class CiStatus(Enum):
    PASSED = auto()
    #: pytest calls this xfailed. JUnit has no such status, and counts it as skipped.
    EXPECTED_FAILURE = auto()
    SKIPPED = auto()
    FAILURE = auto()
    ERROR = auto()


def ci_status(
    result: Result, require_all: bool, waivers: Iterable[WaiverRecord]
) -> tuple[CiStatus, str]:
    """The status, and a short message that gives the reason."""
    reason = f"{result.status}: {result.reason}"
    match result.status:
        case Status.PASSED:
            return CiStatus.PASSED, ""
        case Status.FAILED:
            messages = "; ".join(f"{f.kind}: {f.message}" for f in result.failures)
            return CiStatus.FAILURE, clipped(messages, 500)
        case Status.WAIVED:
            used = {waived.waiver for waived in result.waived}
            reasons = "; ".join(f"{w.reason} ({w.id})" for w in waivers if w.id in used)
            return CiStatus.EXPECTED_FAILURE, f"waived: {reasons}"
        case Status.NOT_RUN:
            return CiStatus.ERROR, reason
    return CiStatus.FAILURE if require_all and is_unwaived_gap(result) else CiStatus.SKIPPED, reason
