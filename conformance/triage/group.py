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

#: The words in a report for what a fault needs in order to show.
_NEEDS: dict[object, str] = {
    Need.OTHER_ELEMENTS: Need.OTHER_ELEMENTS.value,
    Need.A_VIEW: Need.A_VIEW.value,
    SpecialValue.NAN: "NaN in an input",
    SpecialValue.INFINITY: "an infinite input",
    SpecialValue.HUGE: "values near overflow, or no finite result",
    SpecialValue.TINY: "values at or near zero",
}


class Group:
    """The parts of failing cases that have one key.

    A *part* (`Graded`) is those wrong elements of a finding that have one severity.
    """

    def __init__(self, key: Key, is_new: bool, first: Graded, probe: Probe) -> None:
        self.key = key
        #: Whether its cases are worse than in the baseline.
        self.is_new = is_new
        #: The part that shrinking starts from: the smallest case among those of the worst severity.
        self.start = first
        #: Whether the case of `start` passed in the baseline. Such a case is preferred.
        self.was_right = False
        #: The shrunk finding, or None until `start` has been shrunk.
        self.example: Finding | None = None
        self.facts = FactCollector(probe)
        self._needs = [_NEEDS[need] for need in (key.need, key.special) if need in _NEEDS]
        #: The severity of each case's worst element.
        self.cases: dict[CaseName, Severity] = {}
        #: How the wrong elements look, such as "NaN". The dict serves as an ordered set.
        self.symptoms: dict[str, None] = {}
        self._wrong_elements = 0
        self._worst: Worst | None = None
        #: How bad the element `_worst` is: its severity as a number, and then its relative error.
        self._worst_rank = (-1, 0.0)

    @property
    def severity(self) -> Severity:
        return self.start.severity

    @property
    def is_steady(self) -> bool:
        """Whether the same call always goes wrong in the same way."""
        if self.example:
            return self.example.repeats == 1 and not self.example.earlier
        return self.key.need is not Need.INTERMITTENT

    def offer_newly_wrong(self, part: Graded) -> None:
        """Makes `start` this part, whose case passed in the baseline.

        `start` is kept if it is a smaller such case, has another severity, or is already shrunk.
        """
        if part.severity is not self.severity or self.example:
            return
        self.start = min(self.start, part, key=gravest_then_smallest) if self.was_right else part
        self.was_right = True

    def add(self, name: CaseName, part: Graded) -> None:
        """Counts one part of the case `name`. A worse or smaller part becomes the new `start`."""
        if part.severity.grade > self.severity.grade:
            self.start = part
            self.was_right = False
            self.example = None
        elif not (self.example or self.was_right):
            self.start = min(self.start, part, key=gravest_then_smallest)
        self.cases[name] = Severity.worst([part.severity, self.cases.get(name, Severity.SMALL)])
        self.symptoms[_symptom(part)] = None
        self.facts.add(name, part)
        self._wrong_elements += part.finding.count
        self._keep_worst_element(part)

    def _keep_worst_element(self, part: Graded) -> None:
        """Records the part's worst element, if it is the worst of the group so far."""
        finding = part.finding
        if finding.wrong is None:
            return
        errors = finding.relative_errors
        rank = part.severity.grade, float(errors.max())
        if rank > self._worst_rank:
            right = finding.expected[finding.output]
            flat_index = int(finding.wrong[errors.argmax()])
            self._worst = worst_at(finding.case, finding.output, finding.got, right, flat_index)
            self._worst_rank = rank

    def failure(self, others: list["Group"]) -> Failure:
        """The record for a report, with no facts and no example file yet.

        `others` are the further groups that are reported in this failure, the worst first.
        """
        example = self.example or self.start.finding
        family = [self, *others]
        cases: dict[CaseName, Severity] = {}
        for group in reversed(family):  # so that the worst group's severity overwrites the others
            cases.update(group.cases)
        counts = Counter(cases.values())
        shared_needs = [need for need in self._needs if all(need in g._needs for g in others)]
        symptoms = [_symptom(replace(self.start, finding=example))]
        symptoms += [symptom for group in family for symptom in group.symptoms]
        special_values = [group.key.special for group in family if group.key.special]
        return replace(
            example.failure(),
            severity=self.severity,
            cases={severity: counts[severity] for severity in Severity if counts[severity]},
            case_list=case_list(cases),
            wrong_elements=sum(group._wrong_elements for group in family),
            symptoms=tuple(dict.fromkeys(symptoms)),
            needs=tuple(shared_needs) if self.is_steady else (),
            special_values=tuple(dict.fromkeys(special_values)),
            worst=self._worst,
            origin=self.facts.origin(),
        )


def gravest_then_smallest(part: Graded) -> tuple[int, int]:
    """A sort key: the worst severity comes first, and then the case with the fewest elements."""
    return -part.severity.grade, part.finding.case.elements


def _symptom(part: Graded) -> str:
    return "a small error" if part.severity is Severity.SMALL else part.finding.symptom
