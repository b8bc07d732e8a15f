"""How bad each wrong element is. An element is `gross` unless something milder is shown.

The questions are asked in this order, and an element leaves at the first that settles it:

1. Is it within a few roundings of the exact result? Then it is `small`.
2. Is it still grossly wrong once the special inputs are made ordinary? Then it is `gross`.
3. Does narrower arithmetic explain its error? Then it is `small`.
4. Does it come right when the same call is repeated? Then no control can be trusted: `gross`.
5. Does its error need a special input, or a result near the ends of the range? Then it is
   `special_values`.

Last, a kernel that is also wrong on data for which narrow arithmetic is exact has a fault of
logic. Its `small` elements become `gross`.

A *special* input is NaN, an infinity, or a value near overflow or underflow. *Marks* are arrays
with one boolean for each wrong element of a finding.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opcert.conformance.grading.marks import all_of, asked_among, without_repeats
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.exact_data import errs_only_on_long_axes, loses_terms
from opcert.conformance.grading.narrower.explained import (
    is_explained,
    is_like_rounding,
    may_be_float16_overflow,
)
from opcert.conformance.grading.narrower.sizes import is_near, moves_smoothly, values_of
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.special import SpecialInputs, has_huge_result, has_tiny_result
from opcert.conformance.judging.finding import Finding
from opcert.reports.records import Severity, SpecialValue
from opcert.specs.dtypes import Array, Kind, kind_of


@dataclass(frozen=True, eq=False)
class Graded:
    """Some of a finding's wrong elements, which are all equally bad, and for the same reason."""

    finding: Finding
    severity: Severity
    #: Set exactly if the severity is `special_values`.
    special: SpecialValue | None = None


@dataclass(frozen=True, eq=False)
class _Milder:
    """Marks the wrong elements that are not gross."""

    small: Array
    #: For each kind of special value, marks the elements whose error needs it.
    special: dict[SpecialValue, Array]

    @property
    def gross(self) -> Array:
        return np.asarray(~np.logical_or.reduce([self.small, *self.special.values()]))

    def at(self, index: Array | slice) -> "_Milder":
        """All the marks, each indexed by `index`."""
        special = {name: marks[index] for name, marks in self.special.items()}
        return _Milder(self.small[index], special)


def graded(finding: Finding, probe: Probe) -> list[Graded]:
    """Splits a finding by severity, so that each wrong element is in exactly one part.

    Nothing here is left to chance: a kernel that gives the same outputs gets the same parts.
    """
    if finding.wrong is None or finding.is_unwritten or kind_of(finding.got.dtype) is Kind.COMPLEX:
        return [Graded(finding, Severity.GROSS)]
    # No control can be made from a stored example, so it keeps the severity it was stored with.
    stored = finding.stored
    if stored and stored.severity is Severity.SMALL:
        return [Graded(finding, Severity.SMALL)]
    if stored and stored.severity is Severity.SPECIAL_VALUES and stored.special_values:
        return [Graded(finding, stored.severity, stored.special_values[0])]

    controls = Controls(finding, probe)
    # Duplicate elements are graded once. `of_each` expands the marks back to all elements.
    distinct, of_each = without_repeats(finding)
    with np.errstate(all="ignore"):
        milder = _milder_elements(distinct, controls).at(of_each)
        # The last rule at the top of this file.
        if milder.small.any() and (loses_terms(controls) or errs_only_on_long_axes(controls)):
            milder.small[:] = False

    parts = []
    for severity, marks in (Severity.GROSS, milder.gross), (Severity.SMALL, milder.small):
        if marks.any():
            parts.append(Graded(finding.only(marks), severity))
    for special, marks in milder.special.items():
        if marks.any():
            parts.append(Graded(finding.only(marks), Severity.SPECIAL_VALUES, special))
    return _with_total(parts, finding.count)


def _milder_elements(finding: Finding, controls: Controls) -> _Milder:
    """Asks the five questions at the top of this file. No element is marked twice."""
    near = is_near(finding)  # question 1
    if near.all():
        return _Milder(near, {})

    inputs = SpecialInputs(finding, controls)
    is_gross = partial(_is_gross_on_ordinary_inputs, controls=controls)
    undecided = ~near & ~inputs.wrong_without_them(~near, is_gross)  # question 2

    by_result = _graded_by_result(finding, undecided, controls)  # question 3
    undecided = inputs.wrong_again(undecided & ~by_result.small)  # question 4

    # Question 5. A special input is the better explanation, so a special result counts only for the
    # elements that are left.
    special = inputs.needed_by(undecided) if undecided.any() else {}
    for marks in special.values():
        undecided &= ~marks
    for name, marks in by_result.special.items():
        special[name] = special.get(name, False) | (undecided & marks)
    return _Milder(near | by_result.small, special)


def _is_gross_on_ordinary_inputs(finding: Finding, controls: Controls) -> Array:
    """Marks the gross errors in the finding of a control, whose inputs have no special values."""
    return _graded_by_result(finding, all_of(finding), controls).gross


def _graded_by_result(finding: Finding, among: Array, controls: Controls) -> _Milder:
    """Grades the elements that `among` marks, by their errors and results but not their inputs.

    Each is small, or has a huge result, or a tiny one. Any other is left unmarked, and so gross.
    """
    got, exact = values_of(finding)
    tiny = among & has_tiny_result(finding)
    huge = among & has_huge_result(finding)
    in_range = among & ~tiny & ~huge

    small = asked_among(finding, in_range, partial(is_explained, controls=controls))
    if finding.right.has_bounds:
        # `is_explained` accepts any tiny absolute error, so a tiny result gets stricter questions.
        like_rounding = partial(is_like_rounding, controls=controls)
        small |= asked_among(finding, tiny & (got != 0), like_rounding)
        # A result that has become 0 was flushed, unless terms cancel there.
        small |= asked_among(finding, tiny & (got == 0) & (exact != 0), moves_smoothly)

    # If narrower arithmetic explains an infinity or a NaN, then one of its steps overflowed.
    huge |= small & ~np.isfinite(got)
    overflowed = partial(may_be_float16_overflow, controls=controls)
    huge |= asked_among(finding, in_range & ~small, overflowed)
    return _Milder(small & ~huge, {SpecialValue.HUGE: huge, SpecialValue.TINY: tiny & ~huge})


def _with_total(parts: list[Graded], count: int) -> list[Graded]:
    """Makes the counts of the parts add up to `count`.

    If only a sample of the wrong elements is listed, each part's count is a rounded estimate.
    The largest part then takes up the difference.
    """
    *others, largest = sorted(parts, key=lambda part: part.finding.count)
    if largest.finding.weight == 1 or not others:
        return parts
    remainder = count - sum(part.finding.count for part in others)
    reweighted = replace(largest.finding, weight=remainder / largest.finding.flat.size)
    return [*others, replace(largest, finding=reweighted)]
