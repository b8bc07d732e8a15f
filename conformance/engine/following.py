"""Whether a test may leave most of its cases to its leader (see planning/leaders.py).

A backend may say that it supports the leader's entry, and then decline each call. So one small call
is tried. It is judged like any other, since it may be the only one to show a fault of a first call.
"""

from typing import NamedTuple

from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import run_and_judge
from opcert.conformance.planning.limits import why_withheld
from opcert.conformance.planning.plan import Plan, Test
from opcert.strategies.arrays.build import build
from opcert.strategies.required import ordinary
from opcert.strategies.valid.space import Space

_TRIED_SHAPE = (2, 2)


class Following(NamedTuple):
    may_follow: bool = False
    #: A fault that only the tried call showed, so that the leader's own test may miss it.
    missing_evidence: tuple[str, ...] = ()


def following(test: Test, plan: Plan, session: Session) -> Following:
    """Tries a call of the test's leader, if it has one."""
    if not test.leader:
        return Following()
    entry, capabilities = test.leader.entry, session.open()
    accuracy = plan.accuracy(test, capabilities)
    space = Space(entry, capabilities.degenerate_shapes, test.operator)
    case = build(space, ordinary(space, _TRIED_SHAPE, seed=0), accuracy)
    try:
        if why_withheld(case, capabilities) or not session.supports(entry):
            return Following()
        first = run_and_judge(session, case, accuracy, case.expected)
        if not first.findings:
            return Following(may_follow=first.outcome.kind is OutcomeKind.RETURNED)
        if run_and_judge(session, case, accuracy, case.expected).findings:
            return Following()  # the leader's test will report that
    except BackendError:  # and this too
        return Following()
    fault = f"a call of {entry.bin_filename} went wrong only once: {first.findings[0].message}"
    return Following(missing_evidence=(fault,))
