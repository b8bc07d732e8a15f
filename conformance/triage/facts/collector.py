"""Collecting what the failing cases of one fault show, before any of them is shrunk.

A fact is a sentence for the report, such as "in all 40 wrong elements examined, the input is NaN".
It is stated only if the shrunk example agrees with it, because the cases of a test come in groups
that share much besides the cause.
"""

from collections.abc import Sequence

import numpy as np

from opcert.conformance.grading.excuses import Excuses
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded
from opcert.conformance.judging.error_map import origin_of
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.cases import Outline, case_facts
from opcert.conformance.triage.facts.mistakes import VARIED, explanations
from opcert.conformance.triage.facts.places import Spread, place_facts
from opcert.conformance.triage.facts.values import ElementSample, value_facts
from opcert.reports.ledger import CaseName
from opcert.reports.records import Origin, Severity
from opcert.specs.dtypes import bits

#: The values of wrong elements are sampled from at most this many findings.
_MOST_SAMPLES = 1000


class FactCollector:
    """Keeps a small summary of each failing case of one group, and makes facts from them."""

    def __init__(self, probe: Probe) -> None:
        self.space = probe.space
        self.accuracy = probe.accuracy
        #: The shapes and attributes of each failing case.
        self._failed: dict[CaseName, Outline] = {}
        #: For each finding of wrong values: where they lie, and some of them with their inputs.
        self._spreads: list[Spread] = []
        self._samples: list[ElementSample] = []
        #: The finding that shows the pattern of its wrong elements best.
        self._clearest: Finding | None = None
        #: The allowances that would accept every case of the group.
        self.excuses = Excuses(probe)

    def add(self, name: CaseName, part: Graded) -> None:
        finding = part.finding
        self._failed[name] = Outline.of(finding.case)
        self.excuses.add(finding, is_small=part.severity is Severity.SMALL)
        if finding.wrong is None:
            return
        self._spreads.append(Spread.of(finding))
        if len(self._samples) < _MOST_SAMPLES:
            self._samples.append(ElementSample.of(finding, self.space))
        self._clearest = max(self._clearest or finding, finding, key=_clarity)

    def origin(self) -> Origin | None:
        """A map of the wrong elements in the failing case that shows their pattern best."""
        return origin_of(self._clearest) if self._clearest else None

    def about(
        self, example: Finding, passed: Sequence[Outline], others: Sequence["FactCollector"]
    ) -> tuple[str, ...]:
        """The facts about a failure, as sentences.

        `example` is its shrunk case, and `passed` has the test's passing cases. `others` are the
        collectors of the other groups that are reported in this failure.
        """
        if example.is_at_another_size:
            return ("the example is only a small case; its replay tries the large size again",)
        space = self.space
        family = [self, *others]
        failed = {name: case for group in family for name, case in group._failed.items()}
        facts = case_facts(space, [*failed.values()], passed, Outline.of(example.case))
        if example.wrong is not None:
            spreads = [spread for group in family for spread in group._spreads]
            samples = [sample for group in family for sample in group._samples]
            with np.errstate(all="ignore"):
                facts += place_facts(spreads, Spread.of(example), len(failed))
                facts += value_facts(space, samples, ElementSample.of(example, space))
                facts += explanations(space, self.accuracy, self._clearest, example)
        # An allowance is named only if it would excuse every group of the failure.
        excuses_of_others = [set(group.excuses.facts(example)) for group in others]
        for excuse in self.excuses.facts(example):
            if all(excuse in excuses for excuses in excuses_of_others):
                facts.append(excuse)
        return tuple(facts)


def _clarity(finding: Finding) -> tuple[int, ...]:
    """A sort key for how well a case shows a pattern. What matters most comes first."""
    assert finding.wrong is not None
    size = finding.got.size
    first_wrong_values = finding.got.reshape(-1)[finding.wrong[:64]]
    return (
        size <= 1 << 17,  # it is cheap to examine
        min(finding.count, 16),  # it has enough wrong elements to form a pattern
        finding.count < size,  # it has correct elements too
        len(set(bits(first_wrong_values).tolist())) >= VARIED,  # its wrong values differ
        min(size, 1000),  # it is large enough to fill a map
        -size,  # among equals, the smallest
    )
