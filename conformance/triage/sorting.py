"""Sorting the findings of one test into faults. faults/ has the means, and this file the order."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np

from opcert.backends.outcome import BackendError
from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.judging.waiving import WaiverCheck
from opcert.conformance.triage.facts.cases import Outline
from opcert.conformance.triage.facts.collector import FactCollector
from opcert.conformance.triage.faults.fault import Fault
from opcert.conformance.triage.faults.isolation import Isolation, most_varied
from opcert.conformance.triage.faults.joining import groups_of
from opcert.conformance.triage.faults.sighting import Sighting
from opcert.conformance.triage.faults.traits import traits_of
from opcert.conformance.triage.faults.trigger import Traits, Trigger, narrowed, trigger_of
from opcert.conformance.triage.faults.waiting import Waiting
from opcert.conformance.triage.investigation import Investigation
from opcert.specs.dtypes import Array
from opcert.strategies.space import Space

#: The most faults that one test reports.
MOST_FAULTS = 8
#: Several investigations may turn out to be about one fault.
_MOST_INVESTIGATIONS = 4 * MOST_FAULTS
#: Of a long list of outputs that are wrong, only this many are followed up.
_MOST_SIGHTINGS = 12
#: Findings wait until the test has shown more of what passes, or until they hold this much.
_MOST_WAITING = 1 << 20
#: How many of the findings that wait together are checked, before all go to an unsteady fault.
_MOST_CHECKS = 12
#: Of the findings that wait together, how many are tried in a smaller case, and how many again.
_MOST_ISOLATED, _MOST_REPEATED = 32, 256
_LARGEST_REPEATED = 1 << 12

_Pick = Callable[[tuple[Finding, ...]], Finding | None]


@dataclass(frozen=True)
class _Cover:
    """A class of faults that can hide others, and the check that finds what lies behind them."""

    includes: Callable[[Fault], bool]
    has_another_cause: Callable[[Finding, Array], Array]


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


class FaultSorter:
    def __init__(self, session: Session, check: WaiverCheck) -> None:
        self.session, self._check = session, check
        self.space, self.accuracy = check.space, check.accuracy
        self.isolation = Isolation(session, self.space, self.accuracy)
        self._covers = (
            _Cover(lambda fault: fault.is_arithmetic, self.isolation.right_alone),
            _Cover(lambda fault: fault.is_small_movement, self.isolation.right_in_miniature),
        )
        #: One for each investigation. Some may be the same; `distinct` joins those.
        self.faults: list[Fault] = []
        #: The failing cases past the limit on investigations, and past the limit on faults.
        self._left_over, self._dropped = set[int](), set[int]()
        self._seen: list[_Seen] = []
        self._waiting: list[Waiting] = []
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
        wrong = sum(finding.count for finding in judgement.findings)
        spoilt = not judgement.outputs or 2 * wrong > sum(got.size for got in judgement.outputs)
        outline, passed = Outline.of(judgement.case), not judgement.findings
        self._seen.append(_Seen(outline, self.space, passed, spoilt))
        step = len(findings) // _MOST_SIGHTINGS + 1
        followed = (f for k, f in enumerate(findings) if f.wrong is None or not k % step)
        for sighting in map(self._sighting, followed):
            self._waiting.append(Waiting(len(self._seen) - 1, sighting, sighting.everything))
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
        try:
            self._settle(waiting, narrow=True)
        except KeyboardInterrupt:  # they are still to be reported, though no more calls are made
            self._waiting = waiting
            raise

    def distinct(self) -> list[Fault]:
        """The faults so far, the worst first, as far as the limit allows."""
        cases = {
            n: seen.traits for n, seen in enumerate(self._seen) if self.faults and not seen.spoilt
        }
        faults = [Fault.joined(group) for group in groups_of(self.faults, cases)]
        faults.sort(key=lambda fault: -fault.grade)
        self._dropped = {number for fault in faults[MOST_FAULTS:] for number in fault.cases}
        return faults[:MOST_FAULTS]

    def _sighting(self, finding: Finding) -> Sighting:
        return Sighting.of(finding, self.space, self.accuracy)

    def _settle(self, waiting: Sequence[Waiting], narrow: bool) -> None:
        self._checks_left = _MOST_CHECKS
        for fault in self.faults:
            self._account(fault, waiting)
        for example in sorted(self._stored, key=lambda one: one.complexity):
            if (example.finding.outcome.kind.needs_restart or narrow) and (
                free := self._unaccounted(example)
            ).any():
                self._add_fault([example], example.clearest_symptom(free)[1], waiting, narrow)
        if narrow:
            self._stored = []
        known = len(self.faults)
        while left := [one for one in waiting if one.free.any()]:
            if self._is_full:
                self._left_over |= {one.number for one in left}
                break
            self._investigate(min(left, key=lambda one: one.priority), waiting, narrow)
        with suppress(BackendError):
            if len(self.faults) > known:  # so the process is fresh, with no further restart
                self._look_for_unsteady(waiting)
            for cover in self._covers:
                self._look_behind(cover, waiting)
        for one in waiting:
            for fault in (shares := one.shares(self.faults)):
                fault.add(one.number, one.sighting, shares)

    @property
    def _is_full(self) -> bool:
        return len(self.faults) >= _MOST_INVESTIGATIONS

    def _example(self, finding: Finding, pick: _Pick) -> Sighting:
        investigation = Investigation(self.session, self.space, self.accuracy, finding, pick)
        return self._sighting(investigation.run())

    def _investigate(self, first: Waiting, waiting: Sequence[Waiting], narrow: bool) -> None:
        _, symptom = first.sighting.clearest_symptom(first.free)
        marks = first.free & first.sighting.showing(symptom)
        finding = first.sighting.finding.only(marks)
        unsteady = [f for f in self.faults if not f.is_steady and f.finding.kind is finding.kind]
        if unsteady and self._is_unsteady(finding, unsteady[0]):
            first.give(unsteady[0], first.free)
            self._account_unsteady(unsteady[0], waiting)
            return
        example = self._example(finding, partial(self._pick, finding, symptom, None))
        fault = self._add_fault([example, first.sighting], symptom, waiting, narrow)
        first.give(fault, marks & first.free)

    def _look_for_unsteady(self, waiting: Sequence[Waiting]) -> None:
        """Check that what was put down to steady faults is wrong after other calls too."""
        if self._is_full or not all(fault.is_steady for fault in self.faults):
            return
        values = [one for one in waiting if one.sighting.finding.wrong is not None]
        small = [one for one in values if one.sighting.finding.case.elements <= _LARGEST_REPEATED]
        repeated = [one for one in small if one.assumed.any()][:_MOST_REPEATED][::-1]
        mended = [(o, o.assumed & ~self.isolation.recurring(o.sighting.finding)) for o in repeated]
        if mended := [(one, marks) for one, marks in mended if marks.any()]:
            first, marks = mended[-1]
            finding = first.sighting.finding.only(marks)
            fault = self._add_hidden(first, marks, partial(_at_the_same_elements, finding))
            for one, marks in mended:
                one.give(fault, marks)

    def _look_behind(self, cover: _Cover, waiting: Sequence[Waiting]) -> None:
        """Check that what was put down to faults that need little does need as little."""

        def doubtful(one: Waiting) -> Array:
            return np.asarray(one.assumed & self._unaccounted(one.sighting, cover))

        given = [one for one in waiting if doubtful(one).any()]
        chosen = most_varied([one.sighting.traits for one in given], _MOST_ISOLATED)
        for one in sorted((given[i] for i in chosen), key=lambda one: one.sighting.complexity):
            if self._is_full or not (marks := doubtful(one)).any():
                continue
            if not (marks := cover.has_another_cause(one.sighting.finding, marks)).any():
                continue
            finding = one.sighting.finding.only(marks)
            unsteady = [fault for fault in self.faults if not fault.is_steady]
            if unsteady and self._is_unsteady(finding, unsteady[0]):
                continue
            pick = partial(self._pick, finding, one.sighting.clearest_symptom(marks)[1], cover)
            fault = self._add_hidden(one, marks, pick)
            if fault.is_steady and cover.includes(fault):  # so this check cannot tell them apart
                self.faults.remove(fault)
                return
            one.give(fault, marks)

    def _add_hidden(self, one: Waiting, marks: Array, pick: _Pick) -> Fault:
        example = self._example(one.sighting.finding.only(marks), pick)
        symptom = one.sighting.clearest_symptom(marks)[1]
        if not example.showing(symptom).any():
            symptom = example.clearest_symptom(example.everything)[1]
        facts = FactCollector(self.space, self.accuracy)
        self.faults.append(Fault(example, trigger_of(example, symptom), facts))
        return self.faults[-1]

    def _is_unsteady(self, finding: Finding, fault: Fault) -> bool:
        self._checks_left -= 1
        if self._checks_left < 0:
            return True
        with suppress(BackendError):
            if fault.finding.earlier:
                self.session.restart()
                return not self.isolation.recurring(finding, same_values=True).any()
            return self.isolation.steady_part(finding) is None
        return True

    def _pick(
        self, first: Finding, symptom: str, behind: _Cover | None, findings: tuple[Finding, ...]
    ) -> Finding | None:
        """The wrong elements that look like the first finding's, and that are no known fault's."""
        for finding in self._check.unwaived(findings):
            if finding.kind is first.kind:
                sighting = self._sighting(finding)
                marks = sighting.showing(symptom) & self._unaccounted(sighting, behind)
                if behind and marks.any():
                    marks = behind.has_another_cause(finding, marks)
                if marks.any():
                    return finding.only(marks)
        return None

    def _unaccounted(self, sighting: Sighting, behind: _Cover | None = None) -> Array:
        free = sighting.everything
        for fault in self.faults:
            if fault.is_steady and not (behind and behind.includes(fault)):
                free &= ~fault.trigger.covers(sighting)
        return free

    def _add_fault(
        self, examples: Sequence[Sighting], symptom: str, waiting: Sequence[Waiting], narrow: bool
    ) -> Fault:
        trigger = trigger_of(examples[0], symptom)
        if narrow:
            failing = [(one.sighting, one.free) for one in waiting]
            lacking = self._lacking(trigger, examples[0].finding.case.elements, waiting)
            trigger = narrowed(trigger, examples, failing, lacking)
        fault = Fault(examples[0], trigger, FactCollector(self.space, self.accuracy))
        self.faults.append(fault)
        self._account(fault, waiting)
        if not fault.is_steady:
            self._account_unsteady(fault, waiting)
        return fault

    def _lacking(self, trigger: Trigger, least: int, waiting: Sequence[Waiting]) -> list[Traits]:
        """The cases that could have shown a fault that needs this many elements, and did not."""
        showing = {one.number for one in waiting if trigger.shown(one.sighting).any()}
        return [
            seen.traits
            for number, seen in enumerate(self._seen)
            if not seen.spoilt and number not in showing and prod(seen.outline.largest) >= least
        ]

    def _account(self, fault: Fault, waiting: Sequence[Waiting]) -> None:
        for one in waiting if fault.is_steady else ():
            one.free &= ~fault.trigger.covers(one.sighting)

    def _account_unsteady(self, fault: Fault, waiting: Sequence[Waiting]) -> None:
        """No trait tells when such a fault shows. Its elements are those that change on a rerun."""
        with suppress(BackendError):
            if fault.finding.earlier and self._checks_left > 0:
                self.session.restart()
            for one in reversed(waiting) if self._checks_left > 0 else ():
                finding = one.sighting.finding
                if finding.kind is fault.finding.kind and one.free.any():
                    one.give(fault, one.free & ~self.isolation.recurring(finding, same_values=True))


def _at_the_same_elements(first: Finding, findings: tuple[Finding, ...]) -> Finding | None:
    """Only in the first case is it known which elements are not a steady fault's."""
    for finding in findings:
        if finding.case is first.case and (finding.kind, finding.output) == (
            first.kind,
            first.output,
        ):
            assert finding.wrong is not None and first.wrong is not None
            if (marks := first.includes(finding.wrong)).any():
                return finding.only(marks)
    return None
