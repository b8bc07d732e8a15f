"""Collecting what the failing cases of one fault show, before any of them is shrunk.

A fact says what was checked and on how much. It is stated only if the shrunk example agrees with
it, because the cases of a test come in groups that share much besides the cause.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.allowances import Excuses
from opcert.conformance.triage.facts.cases import Outline, case_facts
from opcert.conformance.triage.facts.mistakes import VARIED, explanations
from opcert.conformance.triage.facts.places import Spread, origin_of, place_facts
from opcert.conformance.triage.facts.values import Sample, value_facts
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import Origin
from opcert.specs.dtypes import Array, bits
from opcert.strategies.space import Space

_MOST_SAMPLES = 1000

#: Marks of a finding's wrong elements, by the key of each collector whose fault has some of them.
Shares = Mapping[object, Array]


class FactCollector:
    def __init__(self, space: Space, accuracy: Accuracy) -> None:
        self.space, self.accuracy = space, accuracy
        #: Stands for this collector. A reference cycle would keep large tensors past the test.
        self.key = object()
        #: The keys of this collector, and of those that it has absorbed.
        self._members = {self.key}
        #: By the case's number.
        self._failed: dict[int, Outline] = {}
        #: The rest are about wrong values. Spreads are by the case's number and the output.
        self._spreads: dict[tuple[int, int], Spread] = {}
        self._samples: list[Sample] = []
        self._clearest: tuple[Finding, Shares] | None = None
        self.excuses = Excuses(accuracy)

    def add(self, number: int, whole: Finding, shares: Shares) -> None:
        """Take note of this collector's share of a finding, in the case with this number."""
        finding = whole.only(shares[self.key])
        self._failed[number] = Outline.of(finding.case)
        self.excuses.add(finding)
        if finding.wrong is None:
            return
        self._add_spread((number, finding.output), Spread.of(finding))
        if len(self._samples) < _MOST_SAMPLES:
            self._samples.append(Sample.of(finding, self.space))
        self._keep_clearest((whole, shares))

    def absorb(self, other: "FactCollector") -> None:
        """Take over the cases of another, which has turned out to be about the same fault."""
        self._members |= other._members
        self._failed |= other._failed
        for key, spread in other._spreads.items():
            self._add_spread(key, spread)
        self._samples += other._samples
        if other._clearest:
            self._keep_clearest(other._clearest)
        self.excuses.absorb(other.excuses)

    def _add_spread(self, key: tuple[int, int], spread: Spread) -> None:
        self._spreads[key] = spread.joined(self._spreads[key]) if key in self._spreads else spread

    def _keep_clearest(self, other: tuple[Finding, Shares]) -> None:
        both = self._clearest or other, other
        self._clearest = max(both, key=lambda pair: _clarity(self._own_part(*pair)))

    def _own_part(self, whole: Finding, shares: Shares) -> Finding:
        own = [marks for key, marks in shares.items() if key in self._members]
        return whole.only(np.logical_or.reduce(own))

    def origin(self) -> Origin | None:
        """A map of the wrong elements in the failing case that shows their pattern best."""
        return origin_of(self._own_part(*self._clearest)) if self._clearest else None

    def about(self, example: Finding, passed: Sequence[Outline]) -> tuple[str, ...]:
        """The facts about the fault, given its shrunk example and the cases that passed."""
        space = self.space
        facts = case_facts(space, [*self._failed.values()], passed, Outline.of(example.case))
        if example.wrong is not None:
            clearest = self._own_part(*self._clearest) if self._clearest else None
            with np.errstate(all="ignore"):
                facts += place_facts([*self._spreads.values()], Spread.of(example))
                facts += value_facts(space, self._samples, Sample.of(example, space))
                facts += explanations(space, self.accuracy, clearest, example)
        return (*facts, *self.excuses.facts(example))


def _clarity(finding: Finding) -> tuple[int, ...]:
    """How well a case shows a pattern: varied wrong elements among right ones, and not too many."""
    assert finding.wrong is not None
    size, wrong = finding.got.size, finding.count
    varied = np.unique(bits(finding.got.reshape(-1)[finding.wrong[:64]])).size >= VARIED
    return size <= 1 << 17, min(wrong, 16), wrong < size, varied, min(size, 1000), -size
