"""Waiving the findings of one test, and counting what that excuses.

Two kinds of waiver need further calls. A waiver of nondeterminism repeats the call, to see whether
it comes right. A waiver of special values, such as NaN, runs the case again without them.
"""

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
    """Applies the waivers to each case of one test, and counts how much they excuse."""

    def __init__(self, session: Session, check: WaiverCheck) -> None:
        self._session, self._check = session, check
        #: The number of cases, by the waiver's id and the kind of failure.
        self._cases = Counter[tuple[str, FailureKind]]()
        # The waived elements, and the cases of which at least 50% is waived or open.
        self._elements = self._mostly_waived_cases = 0
        #: The elements of waived calls that gave no values to judge, as after a crash.
        self._never_returned = 0
        #: The kinds of finding that were excused because they came right when repeated.
        self.intermittent: set[FailureKind] = set()

    def unwaived(
        self, judgement: Judgement, is_counted: bool = True
    ) -> Iterator[tuple[Judgement, list[Finding]]]:
        """Yields the judgement, with the parts of its findings that no waiver excuses.

        If a waiver needs the case run without its special values, a pair for that run follows. It
        has `is_counted` False, so that the elements of one case are not counted twice.
        """
        findings: list[Finding] = []
        used: set[tuple[str, FailureKind]] = set()
        excused = 0
        for finding in judgement.findings:
            left, ids = self._check.apply(finding)
            used |= {(id, finding.failure_kind) for id in ids}
            if left and left.repeats == 1:  # it is not yet known to be intermittent
                left, ids = self._waive_if_intermittent(left)
                used |= {(id, FailureKind.NONDETERMINISTIC) for id in ids}
            excused += finding.count
            if left:
                findings.append(left)
                excused -= left.count
        self._cases.update(sorted(used))
        if used and is_counted:
            self._count_excused(judgement, excused)
        yield judgement, without_side_effects(findings)
        for id, _ in sorted(used):
            if plain := self._without_special_values(judgement, id):
                again = run_and_judge(self._session, plain, self._check.accuracy, plain.expected)
                yield from self.unwaived(again, is_counted=False)

    def counted(self, result: Result) -> Result:
        """The result, with the counts of what was waived filled in."""
        return replace(
            result,
            elements=result.elements + self._never_returned,
            waived=tuple(Waived(id, kind, cases) for (id, kind), cases in self._cases.items()),
            waived_elements=self._elements,
            waived_cases=self._mostly_waived_cases,
        )

    def _count_excused(self, judgement: Judgement, excused: int) -> None:
        """Adds one case to the counts. `excused` is the number of its wrong elements waived."""
        elements = sum(prod(output.shape) for output in judgement.case.call.outputs)
        open = sum(comparison.open for comparison in judgement.comparisons)
        if not judgement.comparisons:  # no values came back, so the whole output is waived
            excused = elements
            self._never_returned += elements
        self._elements += excused
        # Count the case if waiving brings its unjudged part to 50% or more. A case whose open
        # elements alone reach 50% has been counted as an open case already.
        if 2 * open < elements <= 2 * (open + excused):
            self._mostly_waived_cases += 1

    def _waive_if_intermittent(self, finding: Finding) -> tuple[Finding | None, list[str]]:
        """As `WaiverCheck.apply`, for the waivers of nondeterminism.

        Such a waiver excuses only what is seen to come right when the call is repeated.
        """
        flaky = FailureKind.NONDETERMINISTIC
        if not any(flaky in waiver.kind for waiver in self._check.waivers.values()):
            return finding, []
        # Would it be reported as nondeterministic if it were intermittent? A crash would not.
        if replace(finding, repeats=2).failure_kind is not flaky:
            return finding, []
        if finding.all_wrong:  # reruns would vouch only for a sample of the elements
            return finding, []
        left, ids = self._check.apply(finding, flaky)
        if not ids or left:  # these waivers do not cover the whole finding
            return finding, []
        steady = wrong_every_time([finding], self._session, self._check.accuracy)
        if steady == [finding]:  # nothing came right
            return finding, []
        self.intermittent.add(finding.kind)
        return next(iter(steady), None), ids

    def _without_special_values(self, judgement: Judgement, id: str) -> GeneratedCase | None:
        """The case without the special values that a waiver names, or None if it names none.

        A waiver for NaN inputs must not excuse the rest of a tensor that has one NaN. So the case
        is run once more without them.
        """
        case, check = judgement.case, self._check
        when = check.waivers[id].when
        if not (when and when.contains and isinstance(case, GeneratedCase)):
            return None
        data = {place: when.without_special_values(array) for place, array in case.data.items()}
        plain = assemble(check.space, case.recipe, case.form, data, check.accuracy, source=case)
        # The operator's `valid` function may bring such values back.
        return None if when.holds(plain) else plain
