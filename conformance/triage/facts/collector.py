"""What kind of wrong it is: facts drawn from a test's cases before any is shrunk.

A fact says what was checked and on how much. It is stated only if the shrunk example agrees with
it, because the cases of a test come in groups that share much besides the cause.
"""

from collections import defaultdict

import numpy as np

from opcert.conformance.examiner import Examiner
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.triage.facts.cases import Outline, case_facts
from opcert.conformance.triage.facts.mistakes import VARIED, explanations
from opcert.conformance.triage.facts.places import Spread, origin_of, place_facts
from opcert.conformance.triage.facts.values import Sample, value_facts
from opcert.reports.records import FailureKind, Origin
from opcert.specs.dtypes import bits
from opcert.strategies.space import Space

_MOST_SAMPLES = 1000


class Symptoms:
    def __init__(self) -> None:
        self._passed: list[Outline] = []
        self._failed: dict[FailureKind, list[Outline]] = defaultdict(list)
        #: These three are about wrong values.
        self._spreads: list[Spread] = []
        self._samples: list[Sample] = []
        self._telling: Finding | None = None
        self._space: Space | None = None

    def see(self, judgement: Judgement, findings: list[Finding]) -> None:
        """Take note of a case. `findings` are those of its findings that are not waived."""
        if not judgement.findings:
            self._passed.append(Outline.of(judgement.case))
        for finding in findings:
            self._failed[finding.kind].append(Outline.of(finding.case))
            if not _has_wrong_values(finding):
                continue
            self._spreads.append(Spread.of(finding))
            if len(self._samples) < _MOST_SAMPLES:
                self._samples.append(Sample.of(finding, self._space_of(finding)))
            self._telling = max(self._telling or finding, finding, key=_tells)

    def origin(self, kind: FailureKind) -> Origin | None:
        """The most telling case with wrong values."""
        return origin_of(self._telling) if self._telling and kind is self._telling.kind else None

    def facts(self, kind: FailureKind, example: Finding, examiner: Examiner) -> tuple[str, ...]:
        space, outline = self._space_of(example), Outline.of(example.case)
        facts = case_facts(space, self._failed[kind], self._passed, outline)
        if _has_wrong_values(example):
            with np.errstate(all="ignore"):
                facts += place_facts(self._spreads, Spread.of(example))
                facts += value_facts(space, self._samples, Sample.of(example, space))
                facts += explanations(space, examiner.accuracy, self._telling, example)
        return tuple(facts)

    def _space_of(self, finding: Finding) -> Space:
        self._space = self._space or Space(finding.case.call.entry)
        return self._space


def _has_wrong_values(finding: Finding) -> bool:
    outputs = [(got.shape, got.dtype) for got in finding.outcome.outputs]
    return finding.wrong is not None and outputs == [(e.shape, e.dtype) for e in finding.expected]


def _tells(finding: Finding) -> tuple[int, ...]:
    """A pattern needs varied wrong elements among right ones, in a tensor that a map resolves."""
    assert finding.wrong is not None
    got = finding.outcome.outputs[finding.output]
    size, wrong = got.size, finding.wrong.size
    varied = np.unique(bits(got.reshape(-1)[finding.wrong[:64]])).size >= VARIED
    return size <= 1 << 17, min(wrong, 16), wrong < size, varied, min(size, 1000), -size
