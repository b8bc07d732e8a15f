"""One test, from its entry to its result. running.py builds, runs and judges its cases."""

import math
import time
from contextlib import suppress
from dataclasses import replace

from opcert.backends.outcome import BackendError
from opcert.backends.session.base import Session
from opcert.backends.session.shielding import reset_float_mode
from opcert.conformance.engine.events import Reported, Tell
from opcert.conformance.engine.required import OUT_OF_TIME
from opcert.conformance.engine.running import Running
from opcert.conformance.engine.scheduling.budget import Allotment, Budget
from opcert.conformance.engine.tally import Tally
from opcert.conformance.planning.limits import NO_KERNEL
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sessions import backend_record
from opcert.conformance.triage.failures import with_failures
from opcert.conformance.triage.triage import Triage
from opcert.conformance.waiving.findings import with_gap_waived
from opcert.reports.files import slug
from opcert.reports.records import (
    CLOSING,
    FailingCases,
    Failure,
    FailureKind,
    Ledger,
    Result,
    Severity,
    Status,
)
from opcert.reports.verdicts import with_status

#: Closing a backend is recorded as if it were a case. This is that case's name in the ledger.
_CLOSE = "close"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a test. It carries what the test had found by then."""

    def __init__(self, so_far: Reported) -> None:
        super().__init__()
        self.so_far = so_far


def run_test(
    test: Test,
    plan: Plan,
    session: Session,
    against: Session | None = None,
    budget: Budget | None = None,
    tell: Tell | None = None,
) -> Reported:
    """Runs one test on the session's backend, and gives its result with its example files.

    `against` is a second backend, to compare with the one under test. `budget` is the time budget
    that this worker's tests share. After Ctrl-C, this raises `Interrupted`.
    """
    reset_float_mode()  # a file of the user's may have loaded a library built with -ffast-math
    began, examples = time.monotonic(), dict[str, bytes]()
    if not (result := result_if_untested(test, session)):
        try:
            result, examples = _run_cases(test, plan, session, against, budget or Budget(), tell)
        finally:
            # The deadline was this test's, and the session goes on to the next test.
            session.deadline = math.inf
    # A gap is a status that leaves something untested, such as unsupported. A waiver may excuse it.
    if result.status is not Status.NOT_RUN:
        result = with_gap_waived(result, test.waivers_on(session.device))
    result = replace(result, device=session.device, seconds=round(time.monotonic() - began, 3))
    against_error = against.error if against else None
    message = Reported(result, backend_record(session), examples, against_error)
    if session.is_interrupted:
        raise Interrupted(message)
    return message


def close_backend(session: Session, plan: Plan) -> Reported | None:
    """Closes a session for good. Gives a failed result if closing it ever went wrong, or None.

    Such a fault belongs to no test. So it gets a result of its own, which is listed after all
    tests.
    """
    session.close()
    if not (fault := session.closing_fault):
        return None
    kind = FailureKind(fault.kind)
    failure = Failure(
        kind,
        f"as the backend was closed: {fault.message}",
        None,
        0,
        log=fault.log,
        severity=Severity.GROSS,
        symptoms=(f"{fault.kind} in {CLOSING}",),
        cases={Severity.GROSS: 1},
        case_list=_CLOSE,
    )
    result = Result(
        backend=session.spec.name,
        op=CLOSING,
        entry="after the last call",
        dtypes=(),
        status=Status.FAILED,
        dtype="any",
        id=f"{slug(session.spec.name)}-close",
        position=max(test.position for test in plan.tests) + 1,
        spec="",
        device=session.device,
        failures=(failure,),
        ledger=Ledger(_CLOSE, failing=(FailingCases(kind, Severity.GROSS, _CLOSE),)),
    )
    return Reported(result, backend_record(session))


def result_if_untested(test: Test, session: Session) -> Result | None:
    """The result if the backend cannot start or has no kernel for the entry. Otherwise None."""
    try:
        if session.supports(test.entry):
            return None
    except BackendError as error:
        return test.result(Status.NOT_RUN, str(error))
    return test.result(Status.UNSUPPORTED, NO_KERNEL)


def _run_cases(
    test: Test,
    plan: Plan,
    session: Session,
    against: Session | None,
    budget: Budget,
    tell: Tell | None,
) -> tuple[Result, dict[str, bytes]]:
    """Runs a test that the backend supports. Gives its result, and its example files by name."""
    # The test's deadlines. By default there are none. None means that the budget skips the test.
    allotted: Allotment | None = Allotment()
    if seconds := plan.settings.time_budget:
        allotted = budget.allot(seconds, may_skip=not (test.policy.needs_evidence or test.examples))
    if allotted is None:
        # PASSED is a placeholder. `with_status` gives the real status, from the missing evidence.
        unbegun = replace(test.result(Status.PASSED), missing_evidence=(OUT_OF_TIME,))
        return with_status(replace(unbegun, covered_share=0.0)), {}
    began = time.monotonic()
    running = Running(test, plan, session, against, tell)
    allotted = budget.after_planning(time.monotonic() - began, allotted)
    triage = running.triage
    try:
        stopped = running.run(budget, allotted)
        triage.grouping.make_examples()
    except KeyboardInterrupt:
        stopped = "it was interrupted"
        session.is_interrupted = True
        triage.grouping.make_examples()
    result = replace(
        result_of(test, running.tally, triage, stopped),
        case_digest=running.cases.digest,
        override=test.override.text() if test.override else None,
        gave_up=running.given_up > 0,
        uncovered=running.cases.uncovered or running.pool.uncovered,
        against=running.cross_check.record() if running.cross_check else None,
        skipped_cases=running.queue.skipped,
        covered_share=running.queue.covered_share,
        missing_evidence=(*running.missing_evidence, *running.tally.missing_evidence),
        unvaried=running.cases.space.unvaried,
    )
    result, examples = with_failures(result, triage, plan, running.cases.draw)
    # For a test that failed, find the strictest profile that it would pass. That needs all its
    # cases, and faults that are not intermittent (`unsteady`).
    if result.failures and not (stopped or triage.cases.unsteady):
        with suppress(BackendError):
            result = replace(result, meets=triage.profiles.strictest(session))
    return with_status(result), examples


def result_of(test: Test, tally: Tally, triage: Triage, stopped: str | None) -> Result:
    """A result with the test's counts, but no failures yet. `with_status` gives its final status.

    `stopped` says why some cases were not run, or is None if the test ran to its end.
    """
    result = test.result(Status.PASSED)
    if stopped:
        result = test.result(Status.NOT_RUN, stopped)
    elif tally.declined:
        reasons = "; ".join(reason for reason, _ in tally.declined.most_common(3))
        result = test.result(Status.PARTIAL if tally.computed else Status.UNSUPPORTED, reasons)
    elif tally.invalid.total() > tally.cases:
        ((reason, _),) = tally.invalid.most_common(1)
        result = test.result(Status.PARTIAL, f"most cases are invalid: {reason}")
    return triage.waivers.counted(tally.counted(result))
