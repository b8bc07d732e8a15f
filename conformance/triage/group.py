"""The failing cases of a test that have one key: their counts, and their example."""

from collections import Counter
from dataclasses import replace

from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded
from opcert.conformance.judging.elements import worst_at
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.collector import FactCollector
from opcert.conformance.triage.keys import Key, Need
from opcert.reports.ledger import CaseName, case_list
from opcert.reports.records import Failure, Severity, SpecialValue, Worst

_NEEDS: dict[object, str] = {
    Need.OTHER_ELEMENTS: Need.OTHER_ELEMENTS.value,
    Need.A_VIEW: Need.A_VIEW.value,
    SpecialValue.NAN: "NaN in an input",
    SpecialValue.INFINITY: "an infinite input",
    SpecialValue.HUGE: "values near overflow, or no finite result",
    SpecialValue.TINY: "values at or near zero",
}
NOT_FINITE = frozenset(["NaN", "infinity"])


class Group:
    def __init__(self, key: Key, is_new: bool, first: Graded, probe: Probe) -> None:
        #: `is_new` is set if its cases are worse than in the baseline.
        self.key, self.is_new = key, is_new
        #: The smallest of its gravest parts, and the example that has been made of that.
        self.start = first
        #: Whether the baseline has the case of `start` as right. Such a case is preferred.
        self.was_right = False
        self.example: Finding | None = None
        self.facts = FactCollector(probe)
        self._needs = [_NEEDS[one] for one in (key.need, key.special) if one in _NEEDS]
        #: The severity of each case's worst element.
        self.cases: dict[CaseName, Severity] = {}
        self.symptoms: dict[str, None] = {}
        self._wrong_elements = 0
        self._worst: tuple[tuple[int, float], Worst] | None = None

    @property
    def severity(self) -> Severity:
        return self.start.severity

    @property
    def is_steady(self) -> bool:
        """Whether the same call always goes wrong in the same way."""
        if self.example:
            return self.example.repeats == 1 and not self.example.earlier
        return self.key.need is not Need.BAD_LUCK

    def offer_newly_wrong(self, part: Graded) -> None:
        if part.severity is self.severity and not self.example:
            rival = self.start if self.was_right else part
            self.start, self.was_right = min(rival, part, key=gravest_then_smallest), True

    def add(self, name: CaseName, part: Graded) -> None:
        finding = part.finding
        if part.severity.grade > self.severity.grade:
            self.start, self.was_right, self.example = part, False, None
        elif not (self.example or self.was_right):
            self.start = min(self.start, part, key=gravest_then_smallest)
        self.cases[name] = Severity.worst([part.severity, self.cases.get(name, Severity.SMALL)])
        self.symptoms[_symptom(part)] = None
        self.facts.add(name, finding)
        if finding.wrong is None:
            return
        self._wrong_elements += finding.count
        errors = finding.relative_errors
        rank = part.severity.grade, float(errors.max())
        if not self._worst or rank > self._worst[0]:
            right, flat = finding.expected[finding.output], int(finding.wrong[errors.argmax()])
            self._worst = rank, worst_at(finding.case, finding.output, finding.got, right, flat)

    def failure(self, others: list["Group"]) -> Failure:
        """As a record for a report, with no facts and no file yet. `others` are counted with it."""
        example, every = self.example or self.start.finding, [self, *others]
        cases = {name: own for one in reversed(every) for name, own in one.cases.items()}
        counts = Counter(cases.values())
        needs = [need for need in self._needs if all(need in one._needs for one in every)]
        symptom = _symptom(replace(self.start, finding=example))
        return replace(
            example.failure(),
            severity=self.severity,
            cases={severity: counts[severity] for severity in Severity if counts[severity]},
            case_list=case_list(cases),
            wrong_elements=sum(one._wrong_elements for one in every),
            symptoms=tuple(dict.fromkeys([symptom, *(s for one in every for s in one.symptoms)])),
            needs=tuple(needs) if self.is_steady else (),
            special_values=tuple(
                dict.fromkeys(one.key.special for one in every if one.key.special)
            ),
            worst=self._worst[1] if self._worst else None,
            origin=self.facts.origin(),
        )


def gravest_then_smallest(part: Graded) -> tuple[int, int]:
    return -part.severity.grade, part.finding.case.elements


def _symptom(part: Graded) -> str:
    return "a small error" if part.severity is Severity.SMALL else part.finding.symptom
