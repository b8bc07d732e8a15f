"""Grouping the failing cases of one test by their keys, and making an example for each failure."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded, graded
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.group import NOT_FINITE, Group, gravest_then_smallest
from opcert.conformance.triage.investigation import Investigation
from opcert.conformance.triage.keys import Key, Need, key_of
from opcert.conformance.waiving.findings import WaiverCheck
from opcert.reports.ledger import CaseName
from opcert.reports.records import SpecialValue
from opcert.strategies.arrays.build import GeneratedCase

#: The most failures that one test reports.
MOST_FAILURES = 8
_NOT_SHRUNK = "this case is not shrunk, since that could turn it into a case of a known fault"


class Grouping:
    def __init__(self, probe: Probe, check: WaiverCheck) -> None:
        self._probe, self._check = probe, check
        #: By their key, and by whether their cases are worse than in the baseline.
        self.groups: dict[tuple[Key, bool], Group] = {}
        self._is_elementwise = True

    def add(self, name: CaseName, part: Graded, is_new: bool) -> Group:
        """`is_new` says that the baseline has the case as better than this."""
        key = key_of(part, self._probe)
        self._is_elementwise &= key.need is not Need.UNKNOWN
        if not (group := self.groups.get((key, is_new))):
            group = self.groups[key, is_new] = Group(key, is_new, part, self._probe)
        group.add(name, part)
        return group

    def make_example_now(self, group: Group) -> None:
        if len(self.groups) <= MOST_FAILURES:
            group.example = group.example or self._example(group)

    def make_examples(self) -> None:
        # In a case that failed before, the parts of a known fault look new beside a new one.
        clear = [one.severity.grade for one in self.groups.values() if one.was_right]
        for group in self.groups.values():
            if not group.was_right and group.severity.grade <= max(clear, default=-1):
                group.is_new = False
        # An example may show that its group is unsteady, and so change the families.
        while lacking := [one for one, *_ in self.families()[:MOST_FAILURES] if not one.example]:
            lacking[0].example = self._example(lacking[0])

    def families(self) -> list[list[Group]]:
        """The groups that are told as one failure. New ones come first, and then the gravest."""
        families: list[list[Group]] = []
        groups = sorted(self.groups.values(), key=lambda one: gravest_then_smallest(one.start))
        for group in sorted(groups, key=lambda one: not one.is_new):
            if family := next((one for one in families if self._are_alike(one[0], group)), None):
                family.append(group)
            else:
                families.append([group])
        return families

    def _are_alike(self, first: Group, other: Group) -> bool:
        a, b = self._plain(first.key), self._plain(other.key)
        if (first.is_new, a.kind, a.cause) != (other.is_new, b.kind, b.cause):
            return False
        if not (first.is_steady and other.is_steady):  # their keys were found by chance
            return first.is_steady == other.is_steady
        if a.need is not b.need or a.special is b.special:
            return a.need is b.need
        # One fault often shows on special values too.
        if a.need in (Need.OTHER_ELEMENTS, Need.A_VIEW):
            return True
        shared = first.symptoms.keys() & other.symptoms.keys()
        if {a.special, b.special} == {SpecialValue.NAN, SpecialValue.INFINITY}:
            return bool(shared)
        # Where a lost tail has no key of its own, it must not take in a NaN or an overflow.
        if SpecialValue.NAN in (a.special, b.special):
            may_be_tail = not self._is_elementwise and None in (a.special, b.special)
            return bool(shared - NOT_FINITE) and not may_be_tail
        return bool(shared) or self._is_elementwise or NOT_FINITE.isdisjoint(other.symptoms)

    def _plain(self, key: Key) -> Key:
        """Where only a few elements can be tried alone, that tells no faults apart."""
        tells_nothing = not self._is_elementwise and key.need in (Need.NOTHING, Need.OTHER_ELEMENTS)
        return key._replace(need=Need.UNKNOWN) if tells_nothing else key

    def _is_known(self, key: Key) -> bool:
        return self._plain(key) in (self._plain(old) for old, is_new in self.groups if not is_new)

    def _example(self, group: Group) -> Finding:
        finding = group.start.finding
        if not isinstance(finding.case, GeneratedCase):  # it is a stored example
            return finding
        may_shrink = not (group.is_new and self._is_known(group.key))
        found = Investigation(self._probe, finding, partial(self._pick, group), may_shrink).run()
        is_small = may_shrink or found.input_elements == 1
        return found if is_small else replace(found, facts=(*found.facts, _NOT_SHRUNK))

    def _pick(self, group: Group, findings: Sequence[Finding], is_steady: bool) -> Finding | None:
        """The part of a smaller case's findings that belongs to the group."""
        findings, key = self._check.unwaived(tuple(findings)), self._plain(group.key)
        alike = [one for one in findings if (one.kind, one.cause) == (key.kind, key.cause)]
        if not (alike and is_steady):
            return next(iter(alike), None)
        parts = {p: key_of(p, self._probe) for one in findings for p in graded(one, self._probe)}
        # The example of a regression should pass on the release that the baseline is of.
        if group.was_right and any(map(self._is_known, parts.values())):
            return None
        as_grave = (part for part in parts if part.severity is group.severity)
        return next((part.finding for part in as_grave if self._plain(parts[part]) == key), None)
