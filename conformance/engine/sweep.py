"""One worker's part of a sweep. It runs as a test does, with chunks of inputs for its cases."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from opcert.backends.outcome import BackendError, Outcome, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.engine.events import Reported
from opcert.conformance.engine.giving_up import Losses
from opcert.conformance.engine.run_test import close_backend, result_if_untested, result_of
from opcert.conformance.engine.tally import Tally
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.judge import Judgement, judge
from opcert.conformance.planning.plan import Test
from opcert.conformance.planning.sessions import backend_record
from opcert.conformance.planning.sweep import SweepPlan
from opcert.conformance.triage.failures import with_failures
from opcert.conformance.triage.triage import Triage
from opcert.reports.records import FailingRange, Number, Status, Swept
from opcert.reports.sweep import MOST_RANGES, coalesced
from opcert.reports.text.numbers import number
from opcert.reports.verdicts import with_status
from opcert.specs.dtypes import Array, bits
from opcert.strategies.sweep import Sweep

_REPORT_SECONDS = 0.5


def run_sweep(plan: SweepPlan, part: int) -> Iterator[Reported]:
    """This part of each test in turn, on the part's own device. Gives the results as they grow."""
    devices = plan.settings.device or (None,)
    for test in (test for test in plan.tests if part < len(plan.parts(test))):
        target, device = plan.backends[test.backend], devices[part % len(devices)]
        with closing(plan.sessions.start(target, test.backend, device)) as session:
            if result := result_if_untested(test, session):
                yield Reported(result, backend_record(session), part=part)
            else:
                yield from _run_chunks(test, plan, part, session)
            yield from filter(None, [close_backend(session, plan)])


def _run_chunks(test: Test, plan: SweepPlan, part: int, session: Session) -> Iterator[Reported]:
    began = reported = time.monotonic()
    sweep, chunks = plan.sweep(test), plan.parts(test)[part]
    tally, accuracy = _SweepTally(sweep), plan.accuracy(test, session.open())
    triage = Triage(Probe(session, sweep.space, accuracy), test.waivers_on(session.device))
    losses, stopped, entered = Losses(session), None, 0
    found, examples = test.result(Status.PASSED), dict[str, bytes]()
    for done, chunk in enumerate(chunks, 1):
        try:
            _run_chunk(chunk, sweep, tally, triage, losses)
        except BackendError as error:
            stopped = str(error)
        if losses.are_too_high and done < len(chunks):
            stopped = stopped or losses.why_stopped(len(chunks) - done)
        final, now = done == len(chunks) or stopped is not None, time.monotonic()
        if len(triage.grouping.groups) > entered or final:  # by the end there are more facts
            entered = len(triage.grouping.groups)
            triage.grouping.make_examples()
            found, examples = with_failures(found, triage, plan)
        elif now - reported < _REPORT_SECONDS:
            continue
        result = replace(
            result_of(test, tally, triage, stopped),
            device=session.device,
            seconds=round(now - began, 3),
            failures=found.failures,
            unexamined_cases=found.unexamined_cases,
            ledger=found.ledger,
            case_digest=hashlib.sha256(repr((sweep.attrs, sweep.size)).encode()).hexdigest()[:32],
            sweep=tally.record(),
            gave_up=stopped is not None,
        )
        reported, result = now, with_status(result)
        yield Reported(result, backend_record(session), examples, part=part, final=final)
        if final:
            return


def _run_chunk(
    chunk: int, sweep: Sweep, tally: "_SweepTally", triage: Triage, losses: Losses
) -> None:
    session, accuracy = triage.probe.session, triage.probe.accuracy
    capabilities, outcome = session.open(), None
    if plateau := sweep.plateau(chunk, accuracy):
        flat, right = plateau
        if not tally.admits(flat, capabilities):
            return
        outcome = session.run(flat, losses.timeout)
        if _all_equal(outcome, right, sweep.size):
            tally.add_correct(flat.call.outputs[0])
            triage.cases.judged.add(chunk)
            return
    case = sweep.case(chunk, accuracy)
    if not tally.admits(case, capabilities):
        return
    outcome = outcome or session.run(case, losses.timeout)
    judgement = judge(case, outcome, accuracy, case.expected)
    tally.add_chunk(judgement, chunk)
    losses.add(judgement, triage.add(chunk, judgement))


class _SweepTally(Tally):
    """Also keeps the ranges of inputs that fail, and the input with the worst error."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep.space)
        self.sweep, self._worst = sweep, 0.0
        self._worst_inputs: tuple[Number, ...] = ()
        self._failing: tuple[FailingRange, ...] = ()

    def record(self) -> Swept:
        attrs = {name: repr(value) for name, value in self.sweep.attrs.items()}
        judged = self.cases * self.sweep.size
        return Swept(self.sweep.total, judged, attrs, self._worst_inputs, self._failing)

    def add_chunk(self, judgement: Judgement, chunk: int) -> None:
        self.add(judgement)
        start = chunk * self.sweep.size
        if judgement.outcome.kind is OutcomeKind.DECLINED:
            return
        if not judgement.comparisons:  # the call failed outright, so all its inputs did
            self._add_failing(start + np.arange(self.sweep.size))
            return
        comparison = judgement.comparisons[0]
        self._add_failing(start + comparison.wrong.listed())
        if comparison.errors and comparison.errors.worst_ulps.size > self._worst:
            self._worst, at = comparison.errors.worst_ulps
            self._worst_inputs = self._numbers(start + at)

    def _add_failing(self, wrong: Array) -> None:
        if not wrong.size:
            return
        gaps = np.diff(wrong)
        apart = np.flatnonzero(gaps > 1)
        cuts = np.sort(apart[np.argsort(gaps[apart])[1 - MOST_RANGES :]]) + 1
        ranges = [
            FailingRange(a, b + 1, part.size, self._numbers(a), self._numbers(b))
            for part in np.split(wrong, cuts)
            for a, b in [(int(part[0]), int(part[-1]))]
        ]
        self._failing = coalesced((*self._failing, *ranges))

    def _numbers(self, index: int) -> tuple[Number, ...]:
        return tuple(map(number, self.sweep.inputs(index, 1)))


def _all_equal(outcome: Outcome, right: Array, size: int) -> bool:
    kinds = [(output.shape, output.dtype) for output in outcome.outputs]
    doubts = outcome.changed or outcome.unwritten or outcome.alternatives
    if doubts or kinds != [((size,), right.dtype)]:
        return False
    return bool((bits(outcome.outputs[0]) == bits(right)[0]).all())
