"""One worker's share of a sweep."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opcert.backends.outcome import BackendError, Ending, Outcome
from opcert.conformance.certifier import Certifier, Delivery
from opcert.conformance.engine.run_test import Runner
from opcert.conformance.judging.judge import Judgement, judge
from opcert.conformance.planning.plan import Test
from opcert.reports.records import FailingRange, Number, Result, Status, Swept
from opcert.reports.sweep import MOST_RANGES, coalesced
from opcert.reports.text.numbers import number
from opcert.specs.dtypes import Array, bits
from opcert.strategies.sweep import Sweep

_REPORT_SECONDS = 0.5


class Sweeper:
    def __init__(self, certifier: Certifier, test: Test, sweep: Sweep) -> None:
        self.certifier, self.test, self.sweep = certifier, test, sweep
        self._judged, self._worst = 0, 0.0
        self._worst_at: tuple[Number, ...] = ()
        self._failing: tuple[FailingRange, ...] = ()

    def run(self, chunks: Sequence[int]) -> Iterator[tuple[Delivery, bool]]:
        """All that is known so far, now and then, and whether that is the last word."""
        began = told = time.monotonic()
        station, entry = self.certifier.station(self.test.target), self.test.subject.entry
        examples: dict[str, bytes] = {}
        try:
            station.ready()
            supported = station.driver.supports(entry)
        except BackendError as error:
            yield Delivery(self.test.result(Status.NOT_RUN, str(error)), station.record()), True
            return
        if not supported:
            yield Delivery(self.test.unsupported(), station.record()), True
            return
        runner = Runner(self.certifier.examiner(self.test), self.sweep.space)
        result = self.test.result(Status.PASSED)

        def delivery() -> Delivery:
            nonlocal result
            if len(runner.caught) > len(result.failures):
                result = replace(
                    result, failures=self.certifier.failures(self.test, runner, examples)
                )
            counted = replace(
                self._counted(runner, result), seconds=round(time.monotonic() - began, 3)
            )
            return Delivery(replace(counted, device=station.device), station.record(), examples)

        for _ in runner.each(chunks, lambda chunk: self._judge(runner, chunk)):
            if time.monotonic() - told > _REPORT_SECONDS:
                yield delivery(), False
                told = time.monotonic()
        yield delivery(), True

    def _counted(self, runner: Runner, result: Result) -> Result:
        attrs = {name: repr(value) for name, value in self.sweep.attrs.items()}
        swept = Swept(self.sweep.total, self._judged, attrs, self._worst_at, self._failing)
        return replace(runner.counted(result), sweep=swept)

    def _judge(self, runner: Runner, chunk: int) -> bool:
        examiner, outcome = runner.examiner, None
        if plateau := self.sweep.plateau(chunk, examiner.accuracy):
            case, right = plateau
            if not runner.admits(case):
                return False
            outcome = examiner.station.run(case, runner.patience())
            if _all_equal(outcome, right, self.sweep.size):
                runner.tally.add_correct(case.call.outputs[0])
                self._judged += self.sweep.size
                return False
        specimen = self.sweep.specimen(chunk, examiner.accuracy)
        if not runner.admits(specimen.case):
            return False
        outcome = outcome or examiner.station.run(specimen.case, runner.patience())
        judgement = judge(specimen.case, outcome, examiner.accuracy, specimen.expected)
        if outcome.ending is not Ending.DECLINED:
            self._note(judgement, chunk * self.sweep.size)
        return runner.take(specimen, judgement)

    def _note(self, judgement: Judgement, start: int) -> None:
        self._judged += self.sweep.size
        if not judgement.comparisons:  # the call failed outright, so all its inputs did
            self._fail(start + np.arange(self.sweep.size))
            return
        comparison = judgement.comparisons[0]
        self._fail(start + comparison.wrong)
        ulps = np.where(np.isfinite(comparison.ulps), comparison.ulps, 0)
        if ulps.size and ulps.max() > self._worst:
            self._worst = float(ulps.max())
            self._worst_at = self._numbers(start + int(comparison.inexact[ulps.argmax()]))

    def _fail(self, wrong: Array) -> None:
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
