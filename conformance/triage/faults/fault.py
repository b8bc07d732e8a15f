"""One fault of a test: its example, and the counts of the wrong elements that it accounts for."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from opcert.conformance.judging.elements import worst_at
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.collector import FactCollector
from opcert.conformance.triage.faults.sighting import GRADES, Sighting, Symptom
from opcert.conformance.triage.faults.traits import is_structural, size_of
from opcert.conformance.triage.faults.trigger import Traits, Trigger
from opcert.reports.records import Failure, Worst
from opcert.specs.dtypes import Array

#: An example is typical of a fault if it stands for at least one in this many of its cases.
_USUAL = 4
_NEARLY_ALL = 0.8
#: As a power of two.
_FEW = 3


class Fault:
    def __init__(self, example: Sighting, trigger: Trigger, facts: FactCollector) -> None:
        self.example, self.trigger, self.facts = example, trigger, facts
        self.needs = trigger.needs
        #: The worst grade in each case that shows it, and that case's traits, by the case's number.
        self.grades: dict[int, int] = {}
        self.cases: dict[int, Traits] = {}
        self.elements = self.narrow_elements = 0
        #: The share of an output that it makes wrong, by the case's number.
        self._shares = defaultdict[int, float](float)
        self.symptoms = {trigger.symptom: None}
        #: The least and the greatest relative error.
        self.errors = np.inf, 0.0
        self._largest = 0.0
        self._worst: tuple[tuple[int, float], Worst] | None = None

    @property
    def finding(self) -> Finding:
        return self.example.finding

    @property
    def is_steady(self) -> bool:
        """Whether the same call always goes wrong in the same way."""
        return self.finding.repeats == 1 and not self.finding.earlier

    @property
    def is_arithmetic(self) -> bool:
        """Whether it needs only one element, in any layout."""
        return size_of(self.example.traits) == 0 and not any(map(is_structural, self.trigger.needs))

    @property
    def is_small_movement(self) -> bool:
        """Whether it moves a few elements wrongly, as it would in a large case of the same form."""
        few = 0 < size_of(self.example.traits) <= _FEW and not self.trigger.tails
        misplaces = self.trigger.symptom == Symptom.WRONG_NUMBER
        return self.facts.space.operator.moves and few and misplaces

    @property
    def _mostly_wrong_cases(self) -> int:
        return sum(share > 0.5 for share in self._shares.values())

    @property
    def is_dense(self) -> bool:
        """Whether it spoils most of the output in most of the cases that show it."""
        return 2 * self._mostly_wrong_cases > len(self.cases)

    @property
    def is_narrow(self) -> bool:
        """Whether arithmetic in the tensors' own 16 bits would account for nearly all of it."""
        return self.narrow_elements > _NEARLY_ALL * self.elements

    @property
    def grade(self) -> int:
        """That of its worst element."""
        shown = self.example.grades[self.example.showing(self.trigger.symptom)]
        return max([*self.grades.values(), int(shown.max())])

    def add(self, number: int, sighting: Sighting, shares: Mapping["Fault", Array]) -> None:
        """Count this fault's share of the wrong elements, in the case with this number."""
        marks = shares[self]
        finding, grade = sighting.finding.only(marks), int(sighting.grades[marks].max())
        self.grades[number] = max(grade, self.grades.get(number, 0))
        self.cases[number] = sighting.traits
        self.symptoms |= {s: None for s, shown in sighting.symptoms.items() if shown[marks].any()}
        self.facts.add(number, sighting.finding, {f.facts.key: own for f, own in shares.items()})
        if finding.wrong is None:
            return
        self.elements += finding.count
        self._shares[number] += finding.count / finding.got.size
        self.narrow_elements += round(int(sighting.narrow[marks].sum()) * finding.weight)
        errors = sighting.errors[marks]
        self.errors = min(self.errors[0], errors.min()), max(self.errors[1], errors.max())
        self._largest = errors.max(initial=self._largest, where=errors < 1e300)
        sizes = np.where(sighting.grades[marks] == grade, errors.clip(0, 1e300), -1)
        k = int(sizes.argmax())
        if not self._worst or (grade, sizes[k]) > self._worst[0]:
            right, flat = finding.expected[finding.output], int(finding.wrong[k])
            record = worst_at(finding.case, finding.output, finding.got, right, flat)
            self._worst = (grade, float(sizes[k])), record

    @staticmethod
    def joined(faults: Sequence["Fault"]) -> "Fault":
        """One fault in place of several. Its example is the plainest of those that show most."""
        most = max(len(fault.cases) for fault in faults)
        usual = [fault for fault in faults if _USUAL * len(fault.cases) >= most]
        first = min(usual, key=lambda f: (f.finding.case.elements, len(f.needs), -f.grade))
        whole = Fault(
            first.example, first.trigger, FactCollector(first.facts.space, first.facts.accuracy)
        )
        for fault in faults:
            whole._absorb(fault)
        return whole

    def _absorb(self, other: "Fault") -> None:
        for number, grade in other.grades.items():
            self.grades[number] = max(grade, self.grades.get(number, 0))
        for number, share in other._shares.items():
            self._shares[number] += share
        self.cases |= other.cases
        self.needs &= other.needs
        self.narrow_elements += other.narrow_elements
        self.elements += other.elements
        self.symptoms |= other.symptoms
        self.errors = min(self.errors[0], other.errors[0]), max(self.errors[1], other.errors[1])
        self._largest = max(self._largest, other._largest)
        found = filter(None, (self._worst, other._worst))
        self._worst = max(found, key=lambda pair: pair[0], default=None)
        self.facts.absorb(other.facts)

    def failure(self) -> Failure:
        """As a record for a report, with no facts and no example file yet."""
        cases = Counter(GRADES[grade] for grade in sorted(self.grades.values(), reverse=True))
        return replace(
            self.finding.failure(),
            severity=GRADES[self.grade],
            cases=dict(cases),
            wrong_elements=self.elements,
            symptoms=tuple(map(str, self.symptoms)),
            needs=tuple(sorted(self.needs)),
            worst=self._worst[1] if self._worst else None,
            worst_error=float(f"{self._largest:.3g}") or None,
            mostly_wrong_cases=self._mostly_wrong_cases,
            origin=self.facts.origin(),
        )
