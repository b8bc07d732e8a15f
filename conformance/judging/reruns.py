"""What is wrong again when a call is repeated."""

import math
import time
from collections.abc import Callable, Sequence

from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import can_store

#: A call that is wrong nine times in ten comes right within this many, but for a chance of 1e-9.
_RERUNS, _RERUN_SECONDS = 200, 3.0
#: A restart is slow, so a few reruns come first.
_RERUNS_BEFORE_RESTART = 3


def recurring(finding: Finding, again: Judgement) -> Finding | None:
    for other in again.findings:
        if (other.kind, other.output, other.cause) == (finding.kind, finding.output, finding.cause):
            if finding.wrong is None:
                return finding
            if (kept := other.includes(finding.wrong)).any():
                return finding.only(kept)
    return None


def is_as_wrong(first: Judgement, again: Judgement) -> bool:
    """Whether two calls have the same wrong elements, with the same bits."""

    def marks(judgement: Judgement) -> list[object]:
        listed = ((one, one.wrong) for one in judgement.findings if one.wrong is not None)
        return [(one.count, one.got.flat[wrong].tobytes()) for one, wrong in listed]

    return marks(first) == marks(again)


def wrong_every_time(
    findings: Sequence[Finding],
    session: Session,
    accuracy: Accuracy,
    matters: Callable[[list[Finding]], bool] = bool,
    restarts: bool = False,
) -> list[Finding]:
    """Repeats their call for as long as what is left of them `matters`.

    With `restarts`, what earlier calls have caused is left out too.
    """
    left, deadline = list(findings), math.inf
    case, expected = left[0].case, left[0].expected
    for turn in range(_RERUNS if can_store(case) else 0):
        if turn == _RERUNS_BEFORE_RESTART:
            if restarts:
                session.restart()
            deadline = time.monotonic() + _RERUN_SECONDS
        again = run_and_judge(session, case, accuracy, expected)
        before, left = left, [kept for one in left if (kept := recurring(one, again))]
        if time.monotonic() > deadline or (left != before and not matters(left)):
            break
    return left
