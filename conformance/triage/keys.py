"""The key by which failures are grouped, and the few calls that it takes to find it."""

from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.reruns import recurring
from opcert.conformance.triage.probe import Probe
from opcert.conformance.triage.severity import Graded
from opcert.reports.records import A_VIEW, FailureKind, SpecialValue
from opcert.specs.call import Case
from opcert.strategies.build import GeneratedCase
from opcert.strategies.cuts import contiguous, cut_to_element


class Need(Enum):
    """What the first wrong element was seen to be right without."""

    #: It is still wrong in a case of that one element.
    NOTHING = "nothing"
    OTHER_ELEMENTS = "more than one element"
    A_VIEW = A_VIEW
    #: The same call made it right.
    BAD_LUCK = "bad luck"
    #: There is no case of that one element, as when it is a sum.
    UNKNOWN = "unknown"


class Key(NamedTuple):
    kind: FailureKind
    cause: str = ""
    #: These two are for wrong numbers.
    need: Need | None = None
    special: SpecialValue | None = None


class Keys:
    """The keys of what is wrong with one case."""

    def __init__(self, case: Case, probe: Probe) -> None:
        self._case, self._probe = case if isinstance(case, GeneratedCase) else None, probe
        #: For each part whose first element is wrong alone, the finding on that case.
        self.alone: dict[Graded, Finding] = {}
        #: Unset where that case may be wrong only by luck.
        self.is_cut_kept = True

    @cached_property
    def again(self) -> Judgement | None:
        """The same call once more."""
        return self._probe.run(self._case) if self._case else None

    @cached_property
    def _contiguous(self) -> Judgement | None:
        return (
            self._probe.run(contiguous(self._case)) if self._case and self._case.strided else None
        )

    def of(self, part: Graded) -> Key:
        if cause := part.finding.cause:
            return Key(part.finding.kind, cause)
        return Key(part.finding.kind, "", self._need(part), part.special)

    def _need(self, part: Graded) -> Need:
        finding, case, probe = part.finding, self._case, self._probe
        if case is None or finding.wrong is None:  # a stored example says what it needed
            needs = finding.stored.needs if finding.stored else ()
            return next((need for need in Need if need.value in needs), Need.NOTHING)
        first, cut = finding.only(np.arange(finding.wrong.size) == 0), None
        if finding.output == 0:
            right = case.expected[0].values_at(finding.wrong[:1]).reshape(())
            cut = cut_to_element(probe.space, probe.accuracy, case, finding.at, right)
        if cut is case:
            return Need.NOTHING
        alone = probe.run(cut) if cut else None
        for own in alone.findings if alone else ():
            if own.wrong is not None and own.symptom == finding.symptom:  # else another fault's
                self.alone[part] = own if self.is_cut_kept else finding
                return Need.NOTHING
        if self.again and not recurring(first, self.again):
            return Need.BAD_LUCK
        if self._contiguous and not recurring(first, self._contiguous):
            return Need.A_VIEW
        return Need.OTHER_ELEMENTS if cut else Need.UNKNOWN
