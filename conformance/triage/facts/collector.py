"""Collecting what the failing cases of one fault show, before any of them is shrunk.

A fact says what was checked and on how much. It is stated only if the shrunk example agrees with
it, because the cases of a test come in groups that share much besides the cause.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.conformance.triage.facts.cases import Outline, case_facts
from opcert.conformance.triage.facts.mistakes import VARIED, explanations
from opcert.conformance.triage.facts.places import Spread, origin_of, place_facts
from opcert.conformance.triage.facts.values import Sample, value_facts
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import Origin
from opcert.specs.dtypes import DTYPES, bits, is_float
from opcert.strategies.space import Space

_MOST_SAMPLES = 1000


class FactCollector:
    def __init__(self, space: Space, accuracy: Accuracy) -> None:
        self.space, self.accuracy = space, accuracy
        self._floats = [name for name in space.entry.dtypes if is_float(DTYPES[name])]
        self._failed: list[Outline] = []
        #: The rest are about wrong values.
        self._spreads: list[Spread] = []
        self._samples: list[Sample] = []
        self._clearest: Finding | None = None
        self.flushing_explains = not accuracy.flushes.issuperset(self._floats)

    def add(self, finding: Finding) -> None:
        self._failed.append(Outline.of(finding.case))
        if finding.wrong is None:
            return
        self._spreads.append(Spread.of(finding))
        if len(self._samples) < _MOST_SAMPLES:
            self._samples.append(Sample.of(finding, self.space))
        self._clearest = max(self._clearest or finding, finding, key=_clarity)
        self.flushing_explains = self.flushing_explains and self._is_flushing(finding)

    def absorb(self, other: "FactCollector") -> None:
        """Take over the cases of another, which has turned out to be about the same fault."""
        self._failed += other._failed
        self._spreads += other._spreads
        self._samples += other._samples
        found = filter(None, (self._clearest, other._clearest))
        self._clearest = max(found, key=_clarity, default=None)
        self.flushing_explains &= other.flushing_explains

    def origin(self) -> Origin | None:
        """A map of the wrong elements in the failing case that shows their pattern best."""
        return origin_of(self._clearest) if self._clearest else None

    def about(self, example: Finding, passed: Sequence[Outline]) -> tuple[str, ...]:
        """The facts about the fault, given its shrunk example and the cases that passed."""
        space = self.space
        facts = case_facts(space, self._failed, passed, Outline.of(example.case))
        if example.wrong is not None:
            with np.errstate(all="ignore"):
                facts += place_facts(self._spreads, Spread.of(example))
                facts += value_facts(space, self._samples, Sample.of(example, space))
                facts += explanations(space, self.accuracy, self._clearest, example)
            if self.flushing_explains and self._is_flushing(example):
                named = " and ".join(self._floats)
                facts.append(f"every wrong element would pass if flushes_subnormals named {named}")
        return tuple(facts)

    def _is_flushing(self, finding: Finding) -> bool:
        """Whether the wrong elements would be accepted from a backend that declares flushing."""
        flushing = replace(self.accuracy, flushes=self.accuracy.flushes | set(self._floats))
        return not wrong_under(finding, flushing).any()


def _clarity(finding: Finding) -> tuple[int, ...]:
    """How well a case shows a pattern: varied wrong elements among right ones, and not too many."""
    assert finding.wrong is not None
    size, wrong = finding.got.size, finding.wrong.size
    varied = np.unique(bits(finding.got.reshape(-1)[finding.wrong[:64]])).size >= VARIED
    return size <= 1 << 17, min(wrong, 16), wrong < size, varied, min(size, 1000), -size
