"""Applying waivers: to a finding, and to a result that leaves something untested.

A waiver may excuse only some wrong elements of a finding, such as those whose input is NaN. What is
*left* of the finding is then a copy with the other elements, or None if there are none.
"""

from dataclasses import dataclass, replace

import numpy as np

from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.indices import IndexSet
from opcert.conformance.judging.judge import wrong_under
from opcert.conformance.settings.conditions import Condition
from opcert.conformance.settings.waivers import Waiver, Waivers, input_positions
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import FailureKind, Result, Waived
from opcert.reports.verdicts import GAPS
from opcert.specs.dtypes import Array, Kind, is_float, kind_of, spacing
from opcert.strategies.valid.space import Space


@dataclass(frozen=True)
class WaiverCheck:
    """The waivers of one test, and which parts of a finding they excuse."""

    waivers: Waivers
    space: Space
    accuracy: Accuracy

    def apply(
        self, finding: Finding, kind: FailureKind | None = None
    ) -> tuple[Finding | None, list[str]]:
        """What is left of a finding, and the ids of the waivers that excused any of it.

        With `kind`, the waivers of that kind are applied in place of those of the finding's own.
        """
        used = []
        for id, waiver in self.waivers.items():
            if (kind or finding.failure_kind) not in waiver.kind:
                continue
            left = self._left_by(waiver, finding)
            if left is not finding:
                used.append(id)
                if left is None:
                    return None, used
                finding = left
        return finding, used

    def unwaived(self, findings: tuple[Finding, ...]) -> list[Finding]:
        """What is left of the findings of one call."""
        parts = (self.apply(finding)[0] for finding in findings)
        return without_side_effects([part for part in parts if part])

    def _left_by(self, waiver: Waiver, finding: Finding) -> Finding | None:
        """What one waiver leaves of a finding: the same object if it excuses nothing."""
        if not finding.all_wrong:  # the usual case: `finding.wrong` lists every wrong element
            excused = self._excused(waiver, finding)
            return None if excused.all() else finding.only(~excused)

        def unexcused(batch: Array) -> Array:
            excused = self._excused(waiver, replace(finding, wrong=batch))
            return np.asarray(batch[~np.broadcast_to(excused, batch.shape)])

        # The finding lists only a sample, but every wrong element must be excused.
        left = IndexSet(map(unexcused, finding.all_wrong))
        if left.size == finding.all_wrong.size:
            return finding
        return finding.with_wrong(left) if left.size else None

    def _excused(self, waiver: Waiver, finding: Finding) -> Array:
        """Marks what a waiver excuses: one boolean for each wrong element, or one for them all."""
        if not waiver.when:
            excused = np.ones(1, bool)
        elif waiver.when.holds(finding.case):
            excused = self._matching(waiver.when, finding)
        else:
            excused = np.zeros(1, bool)
        # A waiver that names a profile or allowances excuses only the errors that they accept.
        if (waiver.profile or waiver.allow) and excused.any():
            looser = self.accuracy.under(waiver.profile) if waiver.profile else self.accuracy
            excused = excused & ~wrong_under(finding, looser.allowing(waiver.allow))
        return excused

    def _matching(self, when: Condition, finding: Finding) -> Array:
        """Marks the wrong elements whose inputs and expected result meet the condition."""
        case = finding.case
        slots = zip(case.slots, case.call.inputs, strict=True)
        given = [(slot.position, x) for slot, x in slots if x is not None]
        # The values of each input, by its position. A single value goes with every element.
        values = {i: x.reshape(1) for i, x in given if x.size == 1}
        right = None
        if finding.wrong is None:  # as in a crash, which any one scalar of a list may have caused
            values |= {i: x.ravel() for i, x in given if i in self.space.scalars}
        elif when.inputs or when.result:
            for i, x in lined_up(case, self.space, finding.output):
                values[i] = finding.at_wrong(x)
            right = finding.right.values_at(finding.wrong)
        positions = input_positions(case.call.entry, case.operator) if when.inputs else {}
        marks = when.marks({name: values[i] for name, i in positions.items() if i in values}, right)
        return np.full(1, marks.any()) if finding.wrong is None else marks


def without_side_effects(findings: list[Finding]) -> list[Finding]:
    """The findings, without the wrong elements that only follow from an output's wrong dtype.

    A kernel that returns float16 in place of float32 gets one failure, for the dtype. It does not
    get a second one for the digits that float16 lacks.
    """
    if all(finding.kind is not FailureKind.DTYPE for finding in findings):
        return findings
    left = []
    for finding in findings:
        kept = ~_lost_in_returned_dtype(finding)
        if kept.any():
            left.append(finding.only(kept))
    return left


def _lost_in_returned_dtype(finding: Finding) -> Array:
    """Marks the wrong elements that match the expected result, converted to the returned dtype."""
    if finding.wrong is None:
        return np.zeros(1, bool)
    got, right = finding.at_wrong(finding.got), finding.right.values_at(finding.wrong)
    returned = finding.outcome.outputs[finding.output].dtype
    if returned == right.dtype or kind_of(right.dtype) is Kind.COMPLEX:
        return np.zeros(finding.wrong.size, bool)
    with np.errstate(all="ignore"):
        converted = right.astype(float).astype(returned).astype(float)
        # A narrower dtype may be 1 ULP off, since the kernel may have rounded the other way.
        step = spacing(converted, returned) if is_float(returned) else 1
        allowed = 0 if np.can_cast(right.dtype, returned) else step
        near = np.isclose(got.astype(float), converted, rtol=0, atol=allowed, equal_nan=True)
    return np.broadcast_to(near, finding.wrong.size)


def with_gap_waived(result: Result, waivers: Waivers) -> Result:
    """The result, with a record of the test's waivers, and of the first that covers its gap.

    A *gap* is a status which says that something was not tested. The result keeps that status. The
    waiver only stops it from failing the run.
    """
    gap = result.status
    covering = [id for id, waiver in waivers.items() if gap in GAPS and waiver.covers_gap(gap)]
    waived = tuple(Waived(id, gap, result.declined_cases) for id in covering[:1])
    return replace(result, waived=result.waived + waived, waivers_in_scope=tuple(waivers))
