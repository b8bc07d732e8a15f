"""The key by which failures are grouped, and the few calls that it takes to find it."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.reruns import recurring
from opcert.reports.records import A_VIEW, FailureKind, SpecialValue
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.shrinking.cuts import cut_to_element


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


def key_of(part: Graded, probe: Probe) -> Key:
    if cause := part.finding.cause:
        return Key(part.finding.kind, cause)
    return Key(part.finding.kind, "", _need(part.finding, probe), part.special)


def wrong_alone(finding: Finding, probe: Probe) -> Finding | None:
    """The finding on a case of only its first wrong element, if that is wrong in the same way."""
    cut, alone = _alone(finding, probe)
    alike = (one for one in (alone.findings if alone else ()) if one.symptom == finding.symptom)
    return finding if cut is finding.case else next(alike, None)


def _alone(finding: Finding, probe: Probe) -> tuple[GeneratedCase | None, Judgement | None]:
    case = finding.case
    if finding.wrong is None or finding.output > 0 or not isinstance(case, GeneratedCase):
        return None, None
    right = case.expected[0].values_at(finding.wrong[:1]).reshape(())

    def tried() -> tuple[GeneratedCase | None, Judgement | None]:
        cut = cut_to_element(probe.space, probe.accuracy, case, finding.at, right)
        return cut, probe.run(cut) if cut and cut is not case else None

    return Controls(finding, probe).once(("alone", finding.at), tried)


def _need(finding: Finding, probe: Probe) -> Need:
    assert finding.wrong is not None
    if not isinstance(finding.case, GeneratedCase):  # a stored example says what it needed
        needs = finding.stored.needs if finding.stored else ()
        return next((need for need in Need if need.value in needs), Need.NOTHING)
    if wrong_alone(finding, probe):
        return Need.NOTHING
    controls, first = Controls(finding, probe), finding.only(np.arange(finding.wrong.size) == 0)
    if (again := controls.again()) and not recurring(first, again):
        return Need.BAD_LUCK
    if (dense := controls.contiguous()) and not recurring(first, dense):
        return Need.A_VIEW
    return Need.OTHER_ELEMENTS if _alone(finding, probe)[0] else Need.UNKNOWN
