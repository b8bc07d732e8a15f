"""Collecting what the cases of a test show about its failures, before any case is shrunk.

A fact says what was checked and on how much. It is stated only if the shrunk example agrees with
it, because the cases of a test come in groups that share much besides the cause.
"""

from collections import defaultdict

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.triage.facts.cases import Outline, case_facts
from opcert.conformance.triage.facts.mistakes import VARIED, explanations
from opcert.conformance.triage.facts.places import Spread, origin_of, place_facts
from opcert.conformance.triage.facts.values import Sample, value_facts
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import FailureKind, Origin
from opcert.specs.dtypes import bits
from opcert.strategies.space import Space

_MOST_SAMPLES = 1000


class FactCollector:
    def __init__(self, space: Space, accuracy: Accuracy) -> None:
        self.space, self.accuracy = space, accuracy
        self._passed: list[Outline] = []
        self._failed: dict[FailureKind, list[Outline]] = defaultdict(list)
        #: These three are about wrong values.
        self._spreads: list[Spread] = []
        self._samples: list[Sample] = []
        self._clearest: Finding | None = None

    def add(self, judgement: Judgement, findings: list[Finding]) -> None:
        """Take note of a case. `findings` are those of its findings that are not waived."""
        if not judgement.findings:
            self._passed.append(Outline.of(judgement.case))
        for finding in findings:
            self._failed[finding.kind].append(Outline.of(finding.case))
            if not _has_wrong_values(finding):
                continue
            self._spreads.append(Spread.of(finding))
            if len(self._samples) < _MOST_SAMPLES:
                self._samples.append(Sample.of(finding, self.space))
            self._clearest = max(self._clearest or finding, finding, key=_clarity)

    def origin(self, kind: FailureKind) -> Origin | None:
        """A map of the wrong elements in the failing case that shows their pattern best."""
        return origin_of(self._clearest) if self._clearest and kind is self._clearest.kind else None

    def about(self, example: Finding) -> tuple[str, ...]:
        """The facts about a failure, given its shrunk example."""
        space, outline = self.space, Outline.of(example.case)
        facts = case_facts(space, self._failed[example.kind], self._passed, outline)
        if _has_wrong_values(example):
            with np.errstate(all="ignore"):
                facts += place_facts(self._spreads, Spread.of(example))
                facts += value_facts(space, self._samples, Sample.of(example, space))
                facts += explanations(space, self.accuracy, self._clearest, example)
        return tuple(facts)


def _has_wrong_values(finding: Finding) -> bool:
    outputs = [(got.shape, got.dtype) for got in finding.outcome.outputs]
    return finding.wrong is not None and outputs == [(e.shape, e.dtype) for e in finding.expected]


def _clarity(finding: Finding) -> tuple[int, ...]:
    """How well a case shows a pattern: varied wrong elements among right ones, and not too many."""
    assert finding.wrong is not None
    got = finding.outcome.outputs[finding.output]
    size, wrong = got.size, finding.wrong.size
    varied = np.unique(bits(got.reshape(-1)[finding.wrong[:64]])).size >= VARIED
    return size <= 1 << 17, min(wrong, 16), wrong < size, varied, min(size, 1000), -size
