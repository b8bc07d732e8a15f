"""Grouping the failing cases of one test by their keys, and making an example for each failure.

A *part* (`Graded`) is those wrong elements of a finding that have one severity. Parts with the same
`Key` form a `Group`. One bug may give several keys, as when it shows both on ordinary values and on
huge ones. So similar groups are joined into a *family*, which is reported as one failure.

In a gate, a group is *new* if its cases are worse than in the baseline, and *known* otherwise.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import Graded, graded
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.group import Group, gravest_then_smallest
from opcert.conformance.triage.investigation import Investigation
from opcert.conformance.triage.keys import Key, Need, key_of
from opcert.conformance.waiving.findings import WaiverCheck
from opcert.reports.ledger import CaseName
from opcert.reports.records import SpecialValue
from opcert.strategies.arrays.build import GeneratedCase

#: The most failures that one test reports.
MOST_FAILURES = 8
#: The symptoms of a wrong element that is not a finite number.
_NOT_FINITE = frozenset(["NaN", "infinity"])
_NOT_SHRUNK = "this case is not shrunk, since that could turn it into a case of a known fault"


class Grouping:
    """The groups of one test."""

    def __init__(self, probe: Probe, check: WaiverCheck) -> None:
        self._probe = probe
        self._waivers = check
        #: By their key, and by whether their cases are worse than in the baseline.
        self.groups: dict[tuple[Key, bool], Group] = {}
        #: Whether every wrong element so far could be run alone, in a case of one element.
        self._is_elementwise = True

    def add(self, name: CaseName, part: Graded, is_new: bool) -> Group:
        """Puts a part of the case `name` in its group, and returns that group.

        `is_new` says that the case is worse in this way than in the baseline.
        """
        key = key_of(part, self._probe)
        if key.need is Need.UNKNOWN:
            self._is_elementwise = False
        if (key, is_new) not in self.groups:
            self.groups[key, is_new] = Group(key, is_new, part, self._probe)
        group = self.groups[key, is_new]
        group.add(name, part)
        return group

    def make_example_now(self, group: Group) -> None:
        """Shrinks a group's example before the test ends, unless there are too many groups."""
        if len(self.groups) <= MOST_FAILURES and not group.example:
            group.example = self._example(group)

    def make_examples(self) -> None:
        """Give an example to the first group of each family that will be reported."""
        # A group is surely new if one of its cases passed in the baseline (`was_right`). Any other
        # group has only cases that failed before, where a new fault can make a known one look
        # worse. So it stays new only if it is graver than every surely new group.
        surely_new = [group.severity.grade for group in self.groups.values() if group.was_right]
        for group in self.groups.values():
            if not group.was_right and group.severity.grade <= max(surely_new, default=-1):
                group.is_new = False
        # An example may show that its group is unsteady, and so change the families.
        while group_lacking_one := self._next_without_example():
            group_lacking_one.example = self._example(group_lacking_one)

    def _next_without_example(self) -> Group | None:
        firsts = (family[0] for family in self.families()[:MOST_FAILURES])
        return next((group for group in firsts if not group.example), None)

    def families(self) -> list[list[Group]]:
        """The groups, in one list for each failure. New ones come first, then the gravest."""
        families: list[list[Group]] = []
        for group in sorted(self.groups.values(), key=_new_then_gravest):
            for family in families:
                if self._are_alike(family[0], group):
                    family.append(group)
                    break
            else:
                families.append([group])
        return families

    def _are_alike(self, first: Group, other: Group) -> bool:
        """Whether `other` joins the family that `first` began."""
        if self._family_key(first) != self._family_key(other):
            return False
        if not first.is_steady or first.key.special is other.key.special:
            return True
        return self._is_one_fault_on_other_values(first, other)

    def _family_key(self, group: Group) -> Hashable:
        """What all the groups of a family must share.

        The `need` of an intermittent fault is ignored, since it was found by chance.
        """
        key = self._comparable(group.key)
        need = key.need if group.is_steady else None
        return group.is_new, group.is_steady, key.kind, key.cause, need

    def _is_one_fault_on_other_values(self, first: Group, other: Group) -> bool:
        """Whether two groups probably show one bug, though they need different special values.

        Their keys differ only in `special`, which is None for a fault on ordinary values. The main
        evidence is a shared symptom, such as "zero" or "a wrong number".
        """
        if self._comparable(first.key).need in (Need.OTHER_ELEMENTS, Need.A_VIEW):
            return True  # a fault of indexing shows on any values
        specials = {first.key.special, other.key.special}
        shared_symptoms = first.symptoms.keys() & other.symptoms.keys()
        if specials == {SpecialValue.NAN, SpecialValue.INFINITY}:
            return bool(shared_symptoms)
        # Unless the operator is elementwise, a skipped tail has the key of a fault on ordinary
        # values. A dropped NaN or an overflow is a separate bug, and must not be merged with it.
        if SpecialValue.NAN in specials:
            may_be_lost_tail = None in specials and not self._is_elementwise
            return bool(shared_symptoms - _NOT_FINITE) and not may_be_lost_tail
        may_be_overflow = not _NOT_FINITE.isdisjoint(other.symptoms)
        return bool(shared_symptoms) or self._is_elementwise or not may_be_overflow

    def _comparable(self, key: Key) -> Key:
        """The key as it should be compared with others.

        If some elements could not be run alone, NOTHING and OTHER_ELEMENTS no longer tell faults
        apart, so both become UNKNOWN.
        """
        if not self._is_elementwise and key.need in (Need.NOTHING, Need.OTHER_ELEMENTS):
            return key._replace(need=Need.UNKNOWN)
        return key

    def _is_known(self, key: Key) -> bool:
        """Whether some cases that are no worse than in the baseline have this key."""
        known_keys = (self._comparable(old) for old, is_new in self.groups if not is_new)
        return self._comparable(key) in known_keys

    def _example(self, group: Group) -> Finding:
        """Shrinks and confirms the group's starting case."""
        finding = group.start.finding
        if not isinstance(finding.case, GeneratedCase):  # it is a stored example
            return finding
        # Shrinking keeps the key, so it could turn a new fault into a known one with the same key.
        may_shrink = not (group.is_new and self._is_known(group.key))
        found = Investigation(self._probe, finding, partial(self._pick, group), may_shrink).run()
        if may_shrink or found.input_elements == 1:
            return found
        return replace(found, facts=(*found.facts, _NOT_SHRUNK))

    def _pick(self, group: Group, findings: Sequence[Finding], is_steady: bool) -> Finding | None:
        """The part of a smaller case's findings that belongs to the group, or None."""
        unwaived = self._waivers.unwaived(tuple(findings))
        key = self._comparable(group.key)
        alike = [f for f in unwaived if (f.kind, f.cause) == (key.kind, key.cause)]
        if not alike:
            return None
        if not is_steady:  # grading takes further calls, which would pass or fail by chance
            return alike[0]
        keys = {
            part: key_of(part, self._probe)
            for finding in unwaived
            for part in graded(finding, self._probe)
        }
        # The example of a regression should pass on the baseline's version of the kernel. So a case
        # that also shows a known fault is refused.
        if group.was_right and any(map(self._is_known, keys.values())):
            return None
        for part, part_key in keys.items():
            if part.severity is group.severity and self._comparable(part_key) == key:
                return part.finding
        return None


def _new_then_gravest(group: Group) -> tuple[bool, tuple[int, int]]:
    return not group.is_new, gravest_then_smallest(group.start)
