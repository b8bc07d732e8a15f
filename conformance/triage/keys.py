"""The key by which failures are grouped, and the few calls that it takes to find it.

Wrong values are grouped by what their fault needs in order to show. To find that out, the first
wrong element is run alone, then in the same call again, and then with contiguous inputs.
"""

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
    """The condition under which the first wrong element is wrong, besides its own inputs."""

    #: It is still wrong in a case of only that element.
    NOTHING = "nothing"
    #: A case of only that element does not show the same symptom, as with a fault in a tail.
    OTHER_ELEMENTS = "more than one element"
    #: It is right when the inputs are contiguous.
    A_VIEW = A_VIEW  # the string that reports use
    #: It is right when the same call is repeated.
    INTERMITTENT = "bad luck"
    #: The element cannot be computed alone, for example because it is a sum of many.
    UNKNOWN = "unknown"


class Key(NamedTuple):
    """What the wrong elements of one group share."""

    kind: FailureKind
    #: The error message with its digits removed. Empty if the failure is wrong output values.
    cause: str = ""
    #: For wrong values only: what the fault needs, and the special value that it needs, if any.
    need: Need | None = None
    special: SpecialValue | None = None


def key_of(part: Graded, probe: Probe) -> Key:
    """The key of some wrong elements of one severity, or of a crash or the like.

    For wrong values, this calls the backend through `probe`.
    """
    if cause := part.finding.cause:
        return Key(part.finding.kind, cause)
    return Key(part.finding.kind, "", _need(part.finding, probe), part.special)


def wrong_alone(finding: Finding, probe: Probe) -> Finding | None:
    """Runs the first wrong element alone. Gives its finding if the symptom is the same, or None."""
    cut, judgement = _run_alone(finding, probe)
    if cut is finding.case:  # it has one element already
        return finding
    if judgement is None:
        return None
    return next((other for other in judgement.findings if other.symptom == finding.symptom), None)


def _run_alone(finding: Finding, probe: Probe) -> tuple[GeneratedCase | None, Judgement | None]:
    """The case cut down to its first wrong element, and the judgement of that small case.

    The case is None if it cannot be cut. The judgement is None if the small case was not run.
    """
    case = finding.case
    # A cut is checked against the value of the first output, so it cannot follow a later one.
    if finding.wrong is None or finding.output > 0 or not isinstance(case, GeneratedCase):
        return None, None
    right = case.expected[0].values_at(finding.wrong[:1]).reshape(())

    def cut_and_run() -> tuple[GeneratedCase | None, Judgement | None]:
        cut = cut_to_element(probe.space, probe.accuracy, case, finding.at, right)
        if cut is None or cut is case:
            return cut, None
        return cut, probe.run(cut)

    # `once` caches the result, so that each element is run only once.
    return Controls(finding, probe).once(("alone", finding.at), cut_and_run)


def _need(finding: Finding, probe: Probe) -> Need:
    """Finds what a fault of wrong values needs, by up to three more calls."""
    assert finding.wrong is not None
    if not isinstance(finding.case, GeneratedCase):
        # A stored example lists its needs, and a failure that needed nothing lists none.
        needs = finding.stored.needs if finding.stored else ()
        return next((need for need in Need if need.value in needs), Need.NOTHING)
    if wrong_alone(finding, probe):
        return Need.NOTHING
    controls = Controls(finding, probe)
    first_element = finding.only(np.arange(finding.wrong.size) == 0)
    # These two give None if the outputs do not change, or if the call cannot be made.
    changed_rerun = controls.again()
    if changed_rerun and not recurring(first_element, changed_rerun):
        return Need.INTERMITTENT
    contiguous = controls.contiguous()
    if contiguous and not recurring(first_element, contiguous):
        return Need.A_VIEW
    cut, _ = _run_alone(finding, probe)  # cached since `wrong_alone`
    return Need.OTHER_ELEMENTS if cut else Need.UNKNOWN
