"""Applying waivers: to a finding, and to a result that leaves something untested."""

from dataclasses import dataclass, replace

import numpy as np

from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.indices import Indices
from opcert.conformance.judging.judge import wrong_under
from opcert.conformance.settings.conditions import Condition
from opcert.conformance.settings.waivers import Waiver, Waivers, input_positions
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.records import FailureKind, Result, Waived
from opcert.reports.verdicts import GAPS
from opcert.specs.dtypes import Array, Kind, is_float, kind_of, spacing
from opcert.strategies.valid.space import Space


@dataclass(frozen=True)
class WaiverCheck:
    """The waivers of one test."""

    waivers: Waivers
    space: Space
    accuracy: Accuracy

    def apply(
        self, finding: Finding, kind: FailureKind | None = None
    ) -> tuple[Finding | None, list[str]]:
        """What is left of a finding, and the ids of the waivers that excused the rest of it.

        `kind` replaces the finding's own.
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
        return without_side_effects([left for f in findings if (left := self.apply(f)[0])])

    def _left_by(self, waiver: Waiver, finding: Finding) -> Finding | None:
        if not finding.all_wrong:
            excused = self._excused(waiver, finding)
            return None if excused.all() else finding.only(~excused) if excused.any() else finding

        def unexcused(batch: Array) -> Array:
            excused = self._excused(waiver, replace(finding, wrong=batch))
            return np.asarray(batch[~np.broadcast_to(excused, batch.shape)])

        # Each wrong element must be excused, and not only those of the sample.
        left = Indices(map(unexcused, finding.all_wrong))
        if left.size == finding.all_wrong.size:
            return finding
        return finding.with_wrong(left) if left.size else None

    def _excused(self, waiver: Waiver, finding: Finding) -> Array:
        """One mark for each wrong element, or one for the whole finding."""
        excused = np.ones(1, bool)
        if waiver.when:
            excused = (
                self._matching(waiver.when, finding)
                if waiver.when.holds(finding.case)
                else ~excused
            )
        if (waiver.profile or waiver.allow) and excused.any():
            looser = self.accuracy.under(waiver.profile) if waiver.profile else self.accuracy
            excused = excused & ~wrong_under(finding, looser.allowing(waiver.allow))
        return excused

    def _matching(self, when: Condition, finding: Finding) -> Array:
        case, right = finding.case, None
        given = zip(case.slots, case.call.inputs, strict=True)
        values = {slot.position: x.reshape(1) for slot, x in given if x is not None and x.size == 1}
        if finding.wrong is not None and (when.inputs or when.result):
            select = Subset(finding.got.shape, finding.wrong)
            values |= {i: select(x) for i, x in lined_up(case, self.space, finding.output)}
            right = finding.expected[finding.output].values_at(finding.wrong)
        elif finding.wrong is None:  # any one scalar of a list may have brought the call down
            inputs = zip(case.slots, case.call.inputs, strict=True)
            scalars = ((slot.position, x) for slot, x in inputs if x is not None)
            values |= {i: x.ravel() for i, x in scalars if i in self.space.scalars}
        positions = input_positions(case.call.entry, case.operator) if when.inputs else {}
        marks = when.marks({name: values[i] for name, i in positions.items() if i in values}, right)
        return np.full(1, marks.any()) if finding.wrong is None else marks


def without_side_effects(findings: list[Finding]) -> list[Finding]:
    """Leaves out the wrong elements that an output's wrong dtype is enough to account for."""
    if all(finding.kind is not FailureKind.DTYPE for finding in findings):
        return findings
    marked = ((finding, ~_lost_in_its_dtype(finding)) for finding in findings)
    return [finding.only(kept) for finding, kept in marked if kept.any()]


def _lost_in_its_dtype(finding: Finding) -> Array:
    if finding.wrong is None:
        return np.zeros(1, bool)
    select = Subset(finding.got.shape, finding.wrong)
    got, right = select(finding.got), finding.expected[finding.output].values_at(finding.wrong)
    returned = finding.outcome.outputs[finding.output].dtype
    if returned == right.dtype or kind_of(right.dtype) is Kind.COMPLEX:
        return np.zeros(finding.wrong.size, bool)
    with np.errstate(all="ignore"):
        held = right.astype(float).astype(returned).astype(float)
        step = spacing(held, returned) if is_float(returned) else 1
        narrower = not np.can_cast(right.dtype, returned)
        near = np.isclose(got.astype(float), held, 0, narrower * step, equal_nan=True)
    return np.broadcast_to(near, finding.wrong.size)


def with_gap_waived(result: Result, waivers: Waivers) -> Result:
    """A waived gap keeps its status, since it is still untested. It only stops failing the run."""
    gap = result.status
    covering = [id for id, waiver in waivers.items() if gap in GAPS and waiver.covers_gap(gap)]
    waived = tuple(Waived(id, gap, result.declined_cases) for id in covering[:1])
    return replace(result, waived=result.waived + waived, waivers_in_scope=tuple(waivers))
