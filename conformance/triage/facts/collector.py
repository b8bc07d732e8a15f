"""Collecting what the failing cases of one fault show, before any of them is shrunk.

A fact says what was checked and on how much. It is stated only if the shrunk example agrees with
it, because the cases of a test come in groups that share much besides the cause.
"""

from collections.abc import Sequence

import numpy as np

from opcert.conformance.grading.excuses import Excuses
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.error_map import origin_of
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.cases import Outline, case_facts
from opcert.conformance.triage.facts.mistakes import VARIED, explanations
from opcert.conformance.triage.facts.places import Spread, place_facts
from opcert.conformance.triage.facts.values import Sample, value_facts
from opcert.reports.ledger import CaseName
from opcert.reports.records import Origin
from opcert.specs.dtypes import bits

_MOST_SAMPLES = 1000


class FactCollector:
    def __init__(self, probe: Probe) -> None:
        self.space, self.accuracy = probe.space, probe.accuracy
        self._failed: dict[CaseName, Outline] = {}
        #: The rest are about wrong values.
        self._spreads: list[Spread] = []
        self._samples: list[Sample] = []
        self._clearest: Finding | None = None
        self.excuses = Excuses(probe)

    def add(self, name: CaseName, finding: Finding) -> None:
        self._failed[name] = Outline.of(finding.case)
        self.excuses.add(finding)
        if finding.wrong is None:
            return
        self._spreads.append(Spread.of(finding))
        if len(self._samples) < _MOST_SAMPLES:
            self._samples.append(Sample.of(finding, self.space))
        self._clearest = max(self._clearest or finding, finding, key=_clarity)

    def origin(self) -> Origin | None:
        """A map of the wrong elements in the failing case that shows their pattern best."""
        return origin_of(self._clearest) if self._clearest else None

    def about(
        self, example: Finding, passed: Sequence[Outline], others: Sequence["FactCollector"]
    ) -> tuple[str, ...]:
        """The facts about a failure. `others` have the rest of its cases."""
        space, every = self.space, [self, *others]
        failed = {name: case for one in every for name, case in one._failed.items()}
        facts = case_facts(space, [*failed.values()], passed, Outline.of(example.case))
        if example.wrong is not None:
            spreads = [spread for one in every for spread in one._spreads]
            samples = [sample for one in every for sample in one._samples]
            with np.errstate(all="ignore"):
                facts += place_facts(spreads, Spread.of(example), len(failed))
                facts += value_facts(space, samples, Sample.of(example, space))
                facts += explanations(space, self.accuracy, self._clearest, example)
        excuses = [set(one.excuses.facts(example)) for one in others]
        return *facts, *(f for f in self.excuses.facts(example) if all(f in own for own in excuses))


def _clarity(finding: Finding) -> tuple[int, ...]:
    """How well a case shows a pattern: varied wrong elements among right ones, and not too many."""
    assert finding.wrong is not None
    size, wrong = finding.got.size, finding.count
    varied = np.unique(bits(finding.got.reshape(-1)[finding.wrong[:64]])).size >= VARIED
    return size <= 1 << 17, min(wrong, 16), wrong < size, varied, min(size, 1000), -size
