"""Waiving the findings of one test, and counting what that excuses."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.judging.reruns import wrong_every_time
from opcert.conformance.waiving.findings import WaiverCheck, without_side_effects
from opcert.reports.records import FailureKind, Result, Waived
from opcert.strategies.arrays.build import GeneratedCase, assemble


class WaiverUse:
    def __init__(self, session: Session, check: WaiverCheck) -> None:
        self._session, self._check = session, check
        #: The number of cases, by the waiver's id and the kind of failure.
        self._cases = Counter[tuple[str, FailureKind]]()
        self._elements = self._mostly_waived_cases = self._never_returned = 0
        #: The kinds of finding that were excused because they came right when repeated.
        self.intermittent: set[FailureKind] = set()

    def unwaived(
        self, judgement: Judgement, is_counted: bool = True
    ) -> Iterator[tuple[Judgement, list[Finding]]]:
        """The judgement with what is left of its findings, and so for any further case it needs."""
        findings, used, excused = [], set(), 0
        for finding in judgement.findings:
            left, ids = self._check.apply(finding)
            used |= {(id, finding.failure_kind) for id in ids}
            if left and left.repeats == 1:
                left, ids = self._waive_if_intermittent(left)
                used |= {(id, FailureKind.NONDETERMINISTIC) for id in ids}
            findings += [left] if left else []
            excused += finding.count - (left.count if left else 0)
        self._cases.update(sorted(used))
        if used and is_counted:
            self._count_excused(judgement, excused)
        yield judgement, without_side_effects(findings)
        for id, _ in sorted(used):
            if plain := self._without_special_values(judgement, id):
                again = run_and_judge(self._session, plain, self._check.accuracy, plain.expected)
                yield from self.unwaived(again, is_counted=False)

    def counted(self, result: Result) -> Result:
        return replace(
            result,
            elements=result.elements + self._never_returned,
            waived=tuple(Waived(id, kind, cases) for (id, kind), cases in self._cases.items()),
            waived_elements=self._elements,
            waived_cases=self._mostly_waived_cases,
        )

    def _count_excused(self, judgement: Judgement, excused: int) -> None:
        elements = sum(prod(output.shape) for output in judgement.case.call.outputs)
        open = sum(comparison.open for comparison in judgement.comparisons)
        if not judgement.comparisons:
            excused = elements
            self._never_returned += elements
        self._elements += excused
        # The tally has counted a case that is mostly open already.
        self._mostly_waived_cases += 2 * open < elements <= 2 * (open + excused)

    def _waive_if_intermittent(self, finding: Finding) -> tuple[Finding | None, list[str]]:
        """A waiver for nondeterminism excuses only what is seen to come right when it is rerun."""
        flaky, waivers = FailureKind.NONDETERMINISTIC, self._check.waivers.values()
        if replace(finding, repeats=2).failure_kind is not flaky or not any(
            flaky in waiver.kind for waiver in waivers
        ):
            return finding, []
        if finding.all_wrong:  # reruns would vouch only for a sample of the elements
            return finding, []
        left, ids = self._check.apply(finding, flaky)
        if not ids or left:
            return finding, []
        steady = wrong_every_time([finding], self._session, self._check.accuracy)
        if steady == [finding]:
            return finding, []
        self.intermittent.add(finding.kind)
        return next(iter(steady), None), ids

    def _without_special_values(self, judgement: Judgement, id: str) -> GeneratedCase | None:
        """A waiver for NaN inputs must not excuse the rest of a tensor that has one NaN."""
        case, when, check = judgement.case, self._check.waivers[id].when, self._check
        if not (when and when.contains and isinstance(case, GeneratedCase)):
            return None
        data = {place: when.without_special_values(array) for place, array in case.data.items()}
        plain = assemble(check.space, case.recipe, case.form, data, check.accuracy)
        # The operator's `valid` function may bring such values back.
        return None if when.holds(plain) else plain
