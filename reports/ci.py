"""How a result shows to a CI system. The pytest suite and junit.xml both follow this one rule."""

from collections.abc import Sequence
from enum import Enum, auto

from opcert.reports.records import Change, Result, Status, Terms
from opcert.reports.text.failure import result_text
from opcert.reports.text.summary import clipped
from opcert.reports.verdicts import as_held_against, is_regression, is_unwaived_gap
from opcert.specs.errors import printable


class CiStatus(Enum):
    PASSED = auto()
    #: pytest calls this xfailed. JUnit has no such status, and counts it as skipped.
    EXPECTED_FAILURE = auto()
    SKIPPED = auto()
    FAILURE = auto()
    ERROR = auto()


def ci_status(
    result: Result,
    terms: Terms,
    changes: Sequence[Change] | None = None,
) -> tuple[CiStatus, str]:
    """The CI status of a result, and a short message that gives the reason.

    `changes` are the result's differences from the baseline. They are None if the run has no
    baseline, and empty if nothing differs. `terms` are the run's settings.
    """
    reason = f"{result.status}: {result.reason}"
    require_all = terms.require_all
    milder = f"failed, but less badly than --fail-on {terms.fail_on}"

    # With a baseline, only a regression fails CI. A known failure is an expected failure.
    if changes is not None and result.status is not Status.NOT_RUN:
        if regressions := [change.text for change in changes if is_regression(change, terms)]:
            return CiStatus.FAILURE, clipped("; ".join(regressions), 500)
        if result.status is Status.FAILED:
            is_new = any(change.kind.is_regression for change in changes)
            message = milder if is_new else "failed, as the baseline expects"
            return CiStatus.EXPECTED_FAILURE, message
        require_all = False  # a newly untested part would have been a regression above

    # If every failure is milder than --fail-on, judge the result again without them. It can still
    # fail CI for another reason, such as declined cases under --require-all.
    without_mild_failures = as_held_against(result, terms)
    if without_mild_failures is not result:
        status, why = ci_status(without_mild_failures, terms)
        is_red = status in (CiStatus.FAILURE, CiStatus.ERROR)
        return (status, why) if is_red else (CiStatus.EXPECTED_FAILURE, milder)

    match result.status:
        case Status.PASSED:
            return CiStatus.PASSED, ""
        case Status.FAILED:
            messages = "; ".join(f"{f.kind}: {f.message}" for f in result.failures)
            return CiStatus.FAILURE, clipped(messages, 500)
        case Status.WAIVED:
            used = {waived.waiver for waived in result.waived}
            reasons = "; ".join(f"{w.reason} ({w.id})" for w in terms.waivers if w.id in used)
            return CiStatus.EXPECTED_FAILURE, f"waived: {reasons}"
        case Status.NOT_RUN:
            return CiStatus.ERROR, reason
    # The statuses that remain are *gaps*: partial, unsupported and no_reference.
    if require_all and is_unwaived_gap(result):
        return CiStatus.FAILURE, reason
    return CiStatus.SKIPPED, reason


def details(result: Result, folder: str, reason: str, changes: Sequence[Change] | None) -> str:
    """The long form of a message from `ci_status`. `folder` is where the report lies."""
    failures = result_text(result, folder)
    if failures and changes is None:  # `reason` would only repeat the failures in short
        return failures
    return "\n\n".join(filter(None, [printable(reason), failures]))
