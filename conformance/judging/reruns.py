"""What is wrong again when a call is repeated."""

import math
import time
from collections.abc import Callable, Sequence

from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import can_store

#: The most repeats. A call that is wrong 90% of the time fails all 200 with a probability of 1e-9.
_RERUNS = 200
#: The first few repeats have no time limit. They come before any restart, which is slow.
_FIRST_RERUNS = 3
#: The time limit for all the later repeats together.
_RERUN_SECONDS = 3.0


def recurring(finding: Finding, again: Judgement) -> Finding | None:
    """The part of a finding that another call shows too, or None if it shows none."""
    for other in again.findings:
        if (other.kind, other.output, other.cause) != (finding.kind, finding.output, finding.cause):
            continue
        if finding.wrong is None:
            return finding
        wrong_in_both = other.includes(finding.wrong)
        if wrong_in_both.any():
            return finding.only(wrong_in_both)
    return None


def is_as_wrong(first: Judgement, again: Judgement) -> bool:
    """Whether two calls have the same number of wrong elements, with the same bits."""
    return _wrong_bits(first) == _wrong_bits(again)


def _wrong_bits(judgement: Judgement) -> list[tuple[int, bytes]]:
    return [
        (finding.count, finding.got.flat[finding.wrong].tobytes())
        for finding in judgement.findings
        if finding.wrong is not None
    ]


def _has_other_values(part: Finding, again: Judgement) -> bool:
    """Whether the elements of `part`, which are wrong in both calls, differ between the two."""
    if part.wrong is None:
        return False
    now = again.outputs[part.output]
    return part.got.flat[part.wrong].tobytes() != now.flat[part.wrong].tobytes()


def wrong_every_time(
    findings: Sequence[Finding],
    session: Session,
    accuracy: Accuracy,
    matters: Callable[[list[Finding]], bool] = bool,
    restarts: bool = False,
    on_other_values: Callable[[], None] | None = None,
) -> list[Finding]:
    """Repeats the call that had these findings, and gives the parts that every repeat shows.

    - `matters` is given the parts that are left, and False stops the repeats. By default they stop
      when no part is left.
    - With `restarts`, the backend is restarted once after the first few repeats. That rules out
      faults which earlier calls have caused.
    - `on_other_values` is called if an element is wrong again, but with another value.
    """
    left = list(findings)
    case, expected = left[0].case, left[0].expected
    if not can_store(case):  # there is no memory for a second output of this size
        return left
    deadline = math.inf
    for turn in range(_RERUNS):
        if turn == _FIRST_RERUNS:
            if restarts:
                session.restart()
            deadline = time.monotonic() + _RERUN_SECONDS
        again = run_and_judge(session, case, accuracy, expected)
        before = left
        left = [part for finding in before if (part := recurring(finding, again))]
        if on_other_values and any(_has_other_values(part, again) for part in left):
            on_other_values()
        if time.monotonic() > deadline or (left != before and not matters(left)):
            break
    return left
