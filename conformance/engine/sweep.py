"""Running one worker's part of a sweep, which tests an elementwise operator on every input.

The inputs are numbered by their bit patterns, and split into chunks of `sweep.size`. Each chunk is
one case, and a part is the list of chunks that one worker runs. A part takes long, so it reports
its result so far again and again.
"""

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

#: A part sends its results so far this often, and at once when it finds a new fault.
_REPORT_SECONDS = 0.5


def run_sweep(plan: SweepPlan, part: int) -> Iterator[Reported]:
    """Runs this part of each test in turn, on the part's device. Gives the results as they grow."""
    devices = plan.settings.device or (None,)
    device = devices[part % len(devices)]
    for test in plan.tests:
        if part >= len(plan.parts(test)):  # a small sweep has fewer parts than there are workers
            continue
        target = plan.backends[test.backend]
        with closing(plan.sessions.start(target, test.backend, device)) as session:
            if result := result_if_untested(test, session):
                yield Reported(result, backend_record(session), part=part)
            else:
                yield from _run_chunks(test, plan, part, session)
            if last_report := close_backend(session, plan):
                yield last_report


def _run_chunks(test: Test, plan: SweepPlan, part: int, session: Session) -> Iterator[Reported]:
    """Runs one part of one test. Yields the result so far from time to time, and at the end."""
    began = last_reported = time.monotonic()
    sweep = plan.sweep(test)
    chunks = plan.parts(test)[part]
    accuracy = plan.accuracy(test, session.open())
    tally = _SweepTally(sweep)
    triage = Triage(Probe(session, sweep.space, accuracy), test.waivers_on(session.device))
    losses = Losses(session)
    stopped: str | None = None
    # The failures as last reported, their example files, and the number of groups behind them.
    found = test.result(Status.PASSED)
    examples: dict[str, bytes] = {}
    groups_reported = 0
    for done, chunk in enumerate(chunks, 1):
        try:
            _run_chunk(chunk, sweep, tally, triage, losses)
        except BackendError as error:
            stopped = str(error)
        if losses.are_too_high and done < len(chunks):
            stopped = stopped or losses.why_stopped(len(chunks) - done)
        final = done == len(chunks) or stopped is not None
        now = time.monotonic()
        # A new group of findings is a new fault, which is shrunk and reported at once. The examples
        # are made again at the end, since more is known about each fault by then.
        if len(triage.grouping.groups) > groups_reported or final:
            groups_reported = len(triage.grouping.groups)
            triage.grouping.make_examples()
            found, examples = with_failures(found, triage, plan)
        elif now - last_reported < _REPORT_SECONDS:
            continue
        result = replace(
            result_of(test, tally, triage, stopped),
            device=session.device,
            seconds=round(now - began, 3),
            failures=found.failures,
            unexamined_cases=found.unexamined_cases,
            ledger=found.ledger,
            # The attributes and the chunk size decide which inputs each chunk number stands for.
            case_digest=hashlib.sha256(repr((sweep.attrs, sweep.size)).encode()).hexdigest()[:32],
            sweep=tally.record(),
            gave_up=stopped is not None,
        )
        last_reported = now
        yield Reported(
            with_status(result), backend_record(session), examples, part=part, final=final
        )
        if final:
            return


def _run_chunk(
    chunk: int, sweep: Sweep, tally: "_SweepTally", triage: Triage, losses: Losses
) -> None:
    """Runs and judges the chunk with this number, and adds it to the tally, triage and losses."""
    session, accuracy = triage.probe.session, triage.probe.accuracy
    capabilities = session.open()
    outcome = None
    # A plateau is a chunk whose inputs all have the same correctly rounded result, as where exp
    # overflows. If the kernel gives exactly that, the reference need not be run on the chunk.
    if plateau := sweep.plateau(chunk, accuracy):
        plateau_case, right = plateau
        if not tally.admits(plateau_case, capabilities):
            return
        outcome = session.run(plateau_case, losses.timeout)
        if _gives_only(outcome, right, sweep.size):
            tally.add_correct(plateau_case.call.outputs[0])
            triage.cases.judged.add(chunk)
            return
    case = sweep.case(chunk, accuracy)
    if not tally.admits(case, capabilities):
        return
    outcome = outcome or session.run(case, losses.timeout)
    judgement = judge(case, outcome, accuracy, case.expected)
    tally.add_chunk(judgement, chunk)
    has_failed = triage.add(chunk, judgement)
    losses.add(judgement, has_failed)


class _SweepTally(Tally):
    """A tally that also keeps the ranges of failing inputs, and the input with the worst error."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep.space)
        self.sweep = sweep
        self._worst_ulp = 0.0
        self._worst_inputs: tuple[Number, ...] = ()
        self._failing: tuple[FailingRange, ...] = ()

    def record(self) -> Swept:
        attrs = {name: repr(value) for name, value in self.sweep.attrs.items()}
        judged = self.cases * self.sweep.size
        return Swept(self.sweep.total, judged, attrs, self._worst_inputs, self._failing)

    def add_chunk(self, judgement: Judgement, chunk: int) -> None:
        """Counts a judged chunk, and notes its failing inputs and its worst error."""
        self.add(judgement)
        start = chunk * self.sweep.size
        if judgement.outcome.kind is OutcomeKind.DECLINED:
            return
        if not judgement.comparisons:  # the call failed outright, so all its inputs did
            self._add_failing(start + np.arange(self.sweep.size))
            return
        comparison = judgement.comparisons[0]
        self._add_failing(start + comparison.wrong.listed())
        if comparison.errors and comparison.errors.worst_ulps.size > self._worst_ulp:
            self._worst_ulp, at = comparison.errors.worst_ulps
            self._worst_inputs = self._numbers(start + at)

    def _add_failing(self, wrong: Array) -> None:
        """Records failing inputs, given by their numbers in ascending order, as ranges.

        They are split at their widest gaps, into at most `MOST_RANGES` ranges. With a limit of two,
        3, 4, 6, 90, 91 would give 3 to 6 and 90 to 91. So a range may include inputs that pass.
        """
        if not wrong.size:
            return
        steps = np.diff(wrong)
        gaps = np.flatnonzero(steps > 1)
        widest = gaps[np.argsort(steps[gaps])[-(MOST_RANGES - 1) :]]
        ranges = map(self._range_of, np.split(wrong, np.sort(widest) + 1))
        self._failing = coalesced((*self._failing, *ranges))

    def _range_of(self, wrong: Array) -> FailingRange:
        first, last = int(wrong[0]), int(wrong[-1])
        return FailingRange(first, last + 1, wrong.size, self._numbers(first), self._numbers(last))

    def _numbers(self, index: int) -> tuple[Number, ...]:
        """The value of each of the operator's inputs, for this input number of the sweep."""
        return tuple(map(number, self.sweep.inputs(index, 1)))


def _gives_only(outcome: Outcome, right: Array, size: int) -> bool:
    """Whether a call gave one output of `size` elements, each with the bits of `right`.

    False also if anything else needs judging, such as a changed input or an unwritten element.
    """
    if outcome.changed or outcome.unwritten or outcome.alternatives or len(outcome.outputs) != 1:
        return False
    (got,) = outcome.outputs
    if got.shape != (size,) or got.dtype != right.dtype:
        return False
    return bool((bits(got) == bits(right)[0]).all())
