"""Sorting the findings of one test into faults. faults/ has the means, and this file the order."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np

from opcert.backends.outcome import BackendError
from opcert.backends.session.base import EarlierCall, Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.judging.waiving import WaiverCheck
from opcert.conformance.triage.facts.cases import Outline
from opcert.conformance.triage.facts.collector import FactCollector
from opcert.conformance.triage.faults.fault import Fault
from opcert.conformance.triage.faults.isolation import most_varied, right_alone
from opcert.conformance.triage.faults.joining import groups_of
from opcert.conformance.triage.faults.sighting import Sighting, Symptom
from opcert.conformance.triage.faults.traits import traits_of
from opcert.conformance.triage.faults.trigger import Traits, Trigger, narrowed, trigger_of
from opcert.conformance.triage.investigation import Investigation
from opcert.specs.dtypes import Array, bits
from opcert.strategies.space import Space

#: The most faults that one test reports.
MOST_FAULTS = 8
#: Several investigations may turn out to be about one fault.
_MOST_INVESTIGATIONS = 4 * MOST_FAULTS
#: Findings wait until the test has shown more of what passes, or until they hold this much.
_MOST_WAITING = 1 << 20
#: How many of the findings that wait together are checked, before all go to an unsteady fault.
_MOST_CHECKS = 12
#: Of the findings that wait together, how many have elements tried on their own.
_MOST_ISOLATED = 32
#: A call that is wrong nine times in ten comes right within this many, but for a chance of 1e-9.
_RERUNS, _RERUN_SECONDS = 200, 3.0


@dataclass(eq=False)
class _Seen:
    """A case that has run."""

    outline: Outline
    space: Space
    passed: bool
    #: So much of it was wrong that it could not have shown another fault.
    spoilt: bool

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.outline, self.space)


@dataclass(eq=False)
class _Waiting:
    #: The place of its case among those seen.
    number: int
    sighting: Sighting
    history: Sequence[EarlierCall]
    #: Marks the wrong elements that no fault accounts for yet.
    free: Array
    #: Elements that were seen to be a certain fault's, though its trigger may not say so.
    given: tuple[Fault, Array] | None = None


class FaultSorter:
    def __init__(self, session: Session, check: WaiverCheck) -> None:
        self.session, self._check = session, check
        self.space, self.accuracy = check.space, check.accuracy
        #: One for each investigation. Some may be the same; `distinct` joins those.
        self.faults: list[Fault] = []
        #: The failing cases past the limit on investigations, and past the limit on faults.
        self._left_over, self._dropped = set[int](), set[int]()
        self._seen: list[_Seen] = []
        self._waiting: list[_Waiting] = []
        self._held = self._checks_left = 0
        self._stored: list[Sighting] = []

    @property
    def unexamined(self) -> int:
        return len(self._left_over | self._dropped)

    @property
    def passed(self) -> list[Outline]:
        return [seen.outline for seen in self._seen if seen.passed]

    def add(self, judgement: Judgement, findings: Sequence[Finding]) -> None:
        """Take note of a case. `findings` are those of its findings that are not waived."""
        wrong = sum(f.wrong.size for f in judgement.findings if f.wrong is not None)
        spoilt = not judgement.outputs or 2 * wrong > sum(got.size for got in judgement.outputs)
        outline, passed = Outline.of(judgement.case), not judgement.findings
        self._seen.append(_Seen(outline, self.space, passed, spoilt))
        history = self.session.earlier_calls() if findings else []
        for sighting in map(self._sighting, findings):
            self._waiting.append(
                _Waiting(len(self._seen) - 1, sighting, history, sighting.everything)
            )
        self._held += prod(outline.largest) if findings else 0
        # A crash or a hang cannot wait, since the test must know whether going on is worth it.
        if self._held > _MOST_WAITING:
            self.settle()
        elif findings and judgement.outcome.kind.needs_restart:
            self._settle(self._waiting[-1:], narrow=False)
            self._waiting.pop()

    def add_stored(self, finding: Finding) -> None:
        """An example that still fails stands for its fault, which then needs no shrinking."""
        self._stored.append(self._sighting(finding))

    def settle(self) -> None:
        """Give each waiting finding to its faults, and investigate those that are new."""
        waiting, self._waiting, self._held = self._waiting, [], 0
        self._settle(waiting, narrow=True)

    def distinct(self) -> list[Fault]:
        """The faults so far, the worst first, as far as the limit allows."""
        cases = {
            n: seen.traits for n, seen in enumerate(self._seen) if self.faults and not seen.spoilt
        }
        faults = [Fault.joined(group) for group in groups_of(self.faults, cases)]
        faults.sort(key=lambda fault: -fault.grade)
        self._dropped = {number for fault in faults[MOST_FAULTS:] for number in fault.cases}
        return faults[:MOST_FAULTS]

    def steady_part(self, finding: Finding) -> Finding | None:
        """Rerun a finding's call. Gives what is wrong with it every time, if anything is."""
        deadline = time.monotonic() + _RERUN_SECONDS
        for _ in range(_RERUNS):
            kept = self._recurring(finding, same_values=False)
            if not kept.any():
                return None
            finding = finding.only(kept)
            if time.monotonic() > deadline:
                break
        return finding

    def _recurring(self, finding: Finding, same_values: bool) -> Array:
        """Run a finding's call once more, and mark what is wrong again."""
        again = run_and_judge(self.session, finding.case, self.accuracy, finding.expected)
        alike = [f for f in again.findings if (f.kind, f.output) == (finding.kind, finding.output)]
        if finding.wrong is None:
            return np.array([bool(alike)])
        kept = np.zeros(finding.wrong.size, bool)
        for other in alike:
            same = bits(other.got).flat[finding.wrong] == bits(finding.got).flat[finding.wrong]
            assert other.wrong is not None
            kept |= np.isin(finding.wrong, other.wrong) & (same | (not same_values))
        return kept

    def _sighting(self, finding: Finding) -> Sighting:
        return Sighting.of(finding, self.space, self.accuracy)

    def _settle(self, waiting: Sequence[_Waiting], narrow: bool) -> None:
        self._checks_left = _MOST_CHECKS
        for fault in self.faults:
            self._account(fault, waiting)
        for example in sorted(self._stored, key=_complexity):
            if (example.finding.outcome.kind.needs_restart or narrow) and (
                free := self._unaccounted(example)
            ).any():
                symptom = _clearest_symptom(example, free)[1]
                self._add_fault([example], symptom, waiting, narrow)
        if narrow:
            self._stored = []
        while left := [one for one in waiting if one.free.any()]:
            if len(self.faults) >= _MOST_INVESTIGATIONS:
                self._left_over |= {one.number for one in left}
                break
            self._investigate(min(left, key=_priority), waiting, narrow)
        with suppress(BackendError):
            self._look_behind_arithmetic(waiting)
        for one in waiting:
            for fault, marks in self._shares(one):
                fault.add(one.number, one.sighting, marks)

    def _investigate(self, first: _Waiting, waiting: Sequence[_Waiting], narrow: bool) -> None:
        _, symptom = _clearest_symptom(first.sighting, first.free)
        marks = first.free & first.sighting.showing(symptom)
        finding = first.sighting.finding.only(marks)
        unsteady = [f for f in self.faults if not f.is_steady and f.finding.kind is finding.kind]
        if unsteady and self._is_unsteady(finding, unsteady[0]):
            self._give(first, unsteady[0], first.free)
            self._account_unsteady(unsteady[0], waiting)
            return
        pick = partial(self._pick, finding, symptom)
        investigation = Investigation(self.session, self.space, self.accuracy, finding, pick)
        example = self._sighting(investigation.run(first.history))
        fault = self._add_fault([example, first.sighting], symptom, waiting, narrow)
        self._give(first, fault, marks & first.free)

    def _look_behind_arithmetic(self, waiting: Sequence[_Waiting]) -> None:
        """Check that what was put down to faults of one element is wrong on its own too."""
        given = [one for one in waiting if self._arithmetic(one).any()]
        chosen = most_varied([one.sighting.traits for one in given], _MOST_ISOLATED)
        for one in sorted((given[i] for i in chosen), key=lambda one: _complexity(one.sighting)):
            marks = self._right_alone(one.sighting, self._arithmetic(one))
            if not marks.any() or len(self.faults) >= _MOST_INVESTIGATIONS:
                continue
            finding, (_, symptom) = (
                one.sighting.finding.only(marks),
                _clearest_symptom(one.sighting, marks),
            )
            unsteady = [fault for fault in self.faults if not fault.is_steady]
            if unsteady and self._is_unsteady(finding, unsteady[0]):
                continue
            pick = partial(self._pick, finding, symptom, behind_arithmetic=True)
            investigation = Investigation(self.session, self.space, self.accuracy, finding, pick)
            example = self._sighting(investigation.run(one.history))
            trigger = trigger_of(example, symptom)
            fault = Fault(example, trigger, FactCollector(self.space, self.accuracy))
            self.faults.append(fault)
            self._give(one, fault, marks)

    def _arithmetic(self, one: _Waiting) -> Array:
        """Marks the large errors that only a fault of one element accounts for."""
        sighting = one.sighting
        marks = ~one.free & self._unaccounted(sighting, behind_arithmetic=True)
        # Vector and scalar loops may well round differently, so small errors prove nothing.
        marks &= ~sighting.showing(Symptom.SMALL_ERROR) & ~sighting.narrow
        return marks & ~one.given[1] if one.given else marks

    def _right_alone(self, sighting: Sighting, marks: Array) -> Array:
        if not marks.any():
            return marks
        return right_alone(self.session, self.space, self.accuracy, sighting.finding, marks)

    def _is_unsteady(self, finding: Finding, fault: Fault) -> bool:
        self._checks_left -= 1
        if self._checks_left < 0:
            return True
        with suppress(BackendError):
            if fault.finding.earlier:
                self.session.restart()
                return not self._recurring(finding, same_values=True).any()
            return self.steady_part(finding) is None
        return True

    def _pick(
        self,
        first: Finding,
        symptom: str,
        findings: tuple[Finding, ...],
        behind_arithmetic: bool = False,
    ) -> Finding | None:
        """The wrong elements that look like the first finding's, and that are no known fault's."""
        for finding in self._check.unwaived(findings):
            if finding.kind is first.kind:
                sighting = self._sighting(finding)
                marks = sighting.showing(symptom) & self._unaccounted(sighting, behind_arithmetic)
                marks = self._right_alone(sighting, marks) if behind_arithmetic else marks
                if marks.any():
                    return finding.only(marks)
        return None

    def _unaccounted(self, sighting: Sighting, behind_arithmetic: bool = False) -> Array:
        free = sighting.everything
        for fault in self.faults:
            if fault.is_steady and not (behind_arithmetic and fault.is_arithmetic):
                free &= ~fault.trigger.covers(sighting)
        return free

    def _add_fault(
        self, examples: Sequence[Sighting], symptom: str, waiting: Sequence[_Waiting], narrow: bool
    ) -> Fault:
        trigger = trigger_of(examples[0], symptom)
        if narrow:
            failing = [(one.sighting, one.free) for one in waiting]
            trigger = narrowed(trigger, examples, failing, self._lacking(trigger, waiting))
        fault = Fault(examples[0], trigger, FactCollector(self.space, self.accuracy))
        self.faults.append(fault)
        self._account(fault, waiting)
        if not fault.is_steady:
            self._account_unsteady(fault, waiting)
        return fault

    def _lacking(self, trigger: Trigger, waiting: Sequence[_Waiting]) -> list[Traits]:
        """The cases that could have shown a fault, and did not."""
        showing = {one.number for one in waiting if trigger.shown(one.sighting).any()}
        return [s.traits for n, s in enumerate(self._seen) if not s.spoilt and n not in showing]

    def _account(self, fault: Fault, waiting: Sequence[_Waiting]) -> None:
        for one in waiting if fault.is_steady else ():
            one.free &= ~fault.trigger.covers(one.sighting)

    def _account_unsteady(self, fault: Fault, waiting: Sequence[_Waiting]) -> None:
        """No trait tells when such a fault shows. Its elements are those that change on a rerun."""
        with suppress(BackendError):
            if fault.finding.earlier and self._checks_left > 0:
                self.session.restart()
            for one in reversed(waiting) if self._checks_left > 0 else ():
                finding = one.sighting.finding
                if finding.kind is fault.finding.kind and one.free.any():
                    self._give(one, fault, one.free & ~self._recurring(finding, same_values=True))

    def _give(self, one: _Waiting, fault: Fault, marks: Array) -> None:
        if marks.any():
            one.given = fault, marks | (one.given[1] if one.given else False)
            one.free &= ~marks

    def _shares(self, one: _Waiting) -> Iterator[tuple[Fault, Array]]:
        """Each element goes to one fault: if it can, one with its symptom, and the narrowest."""
        sighting, left = one.sighting, one.sighting.everything
        steady = [fault for fault in self.faults if fault.is_steady]
        steady.sort(key=lambda fault: -len(fault.trigger.traits) - len(fault.trigger.specials))
        claims = [one.given] if one.given else []
        claims += [(fault, fault.trigger.shown(sighting)) for fault in steady]
        claims += [(fault, fault.trigger.covers(sighting)) for fault in steady]
        shares: dict[Fault, Array] = {}
        for fault, marks in claims:
            shares[fault] = shares.get(fault, False) | (marks & left)
            left = left & ~marks
        return ((fault, marks) for fault, marks in shares.items() if marks.any())


def _clearest_symptom(sighting: Sighting, free: Array) -> tuple[bool, str]:
    """The symptom to follow up, and whether all of its elements have a second symptom too."""
    single = free & (np.sum(list(sighting.symptoms.values()), axis=0) == 1)
    among = single if single.any() else free
    return not single.any(), next(s for s, marks in sighting.symptoms.items() if marks[among].any())


def _complexity(sighting: Sighting) -> tuple[int, int]:
    return len({trait.need for trait in sighting.traits}), sighting.finding.case.elements


def _priority(one: _Waiting) -> tuple[object, ...]:
    """Simple cases go first, as a fault that needs little would also show in the others."""
    ambiguous, symptom = _clearest_symptom(one.sighting, one.free)
    return ambiguous, symptom != Symptom.WRONG_NUMBER, *_complexity(one.sighting)
