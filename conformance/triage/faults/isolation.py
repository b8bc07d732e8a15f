"""Asking whether a wrong element is still wrong in a call that has no other element.

A fault in arithmetic needs only one element, so it could account for a wrong element in any case.
One that is right on its own has another cause, in the size, the shape or the layout of its case.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import run_and_judge
from opcert.conformance.planning.limits import why_withheld
from opcert.conformance.triage.faults.traits import Trait
from opcert.conformance.triage.faults.trigger import Traits
from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import Array
from opcert.strategies.build import GeneratedCase
from opcert.strategies.shrink import cut_to_element
from opcert.strategies.space import Space

_ELEMENTS_TRIED = 4


def right_alone(
    session: Session, space: Space, accuracy: Accuracy, finding: Finding, marks: Array
) -> Array:
    """Of a few of the marked wrong elements, marks the first that is right on its own."""
    case, found = finding.case, np.zeros(marks.size, bool)
    if finding.wrong is None or finding.output or not isinstance(case, GeneratedCase):
        return found
    places = np.flatnonzero(marks)
    for k in places[np.unique(np.linspace(0, places.size - 1, _ELEMENTS_TRIED, dtype=int))][::-1]:
        at = tuple(map(int, np.unravel_index(finding.wrong[k], finding.got.shape)))
        alone = cut_to_element(space, accuracy, case, at, np.asarray(case.expected[0].values[at]))
        if alone is None or alone is case or why_withheld(alone, session.open()):
            break
        judgement = run_and_judge(session, alone, accuracy, alone.expected)
        if judgement.comparisons and not judgement.findings:
            found[k] = True
            break
    return found


def most_varied(cases: Sequence[Traits], count: int) -> list[int]:
    """The places of some cases, each with as many traits as possible that the earlier ones lack."""
    seen, left, chosen = Counter[Trait](), list(range(len(cases))), list[int]()
    while left and len(chosen) < count:
        best = max(left, key=lambda i: sum(1 / (1 + seen[trait]) ** 2 for trait in cases[i]))
        seen.update(cases[best])
        left.remove(best)
        chosen.append(best)
    return chosen
