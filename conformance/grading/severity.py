"""How bad each wrong element is. An element is gross unless something milder is shown."""

from dataclasses import dataclass, replace

import numpy as np

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.exact_data import errs_only_on_long_axes, loses_terms
from opcert.conformance.grading.narrower.explained import (
    is_explained,
    is_like_rounding,
    may_be_float16_overflow,
)
from opcert.conformance.grading.narrower.sizes import is_near, moves_as_far, values_of
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.special import SpecialInputs, has_huge_result, has_tiny_result
from opcert.conformance.judging.finding import Finding
from opcert.reports.records import Severity, SpecialValue
from opcert.specs.dtypes import Array, Kind, kind_of


@dataclass(frozen=True, eq=False)
class Graded:
    """Some of a finding's wrong elements, which are all as bad, and for the same reason."""

    finding: Finding
    severity: Severity
    #: Set exactly if the severity is `special_values`.
    special: SpecialValue | None = None


def graded(finding: Finding, probe: Probe) -> list[Graded]:
    """Each wrong element is in exactly one part. The same calls always give the same parts."""
    if finding.wrong is None or finding.is_unwritten or kind_of(finding.got.dtype) is Kind.COMPLEX:
        return [Graded(finding, Severity.GROSS)]
    if (stored := finding.stored) and stored.severity is Severity.SMALL:
        return [Graded(finding, Severity.SMALL)]  # no control can be made of a stored example
    if stored and stored.severity is Severity.SPECIAL_VALUES and stored.special_values:
        return [Graded(finding, stored.severity, stored.special_values[0])]
    controls = Controls(finding, probe)
    with np.errstate(all="ignore"):
        small, specials = _marked(finding, controls)
        if small.any() and (loses_terms(controls) or errs_only_on_long_axes(controls)):
            small[:] = False
    gross = ~np.logical_or.reduce([small, *specials.values()])
    plain = {Severity.GROSS: gross, Severity.SMALL: small}
    parts = [Graded(finding.only(marks), bad) for bad, marks in plain.items() if marks.any()]
    parts += [
        Graded(finding.only(marks), Severity.SPECIAL_VALUES, name)
        for name, marks in specials.items()
        if marks.any()
    ]
    return _adding_up(parts, finding.count)


def _adding_up(parts: list[Graded], count: int) -> list[Graded]:
    """Where only a sample of the wrong elements is listed, each part's count is an estimate."""
    *others, largest = sorted(parts, key=lambda part: part.finding.count)
    if (finding := largest.finding).weight == 1 or finding.wrong is None or not others:
        return parts
    weight = (count - sum(part.finding.count for part in others)) / finding.wrong.size
    return [*others, replace(largest, finding=replace(finding, weight=weight))]


def _marked(finding: Finding, controls: Controls) -> tuple[Array, dict[SpecialValue, Array]]:
    """Marks the small errors, and those that need each special value. No two marks overlap."""
    small = is_near(finding)
    if small.all():
        return small, {}
    inputs = SpecialInputs(finding, controls)
    # What is still gross once the special inputs are ordinary needs no further look.
    left = ~small & ~inputs.stays_wrong(~small, lambda part: _is_gross(part, controls))
    explained, by_result = _by_itself(finding, left, controls)
    left = inputs.repeated(left & ~explained)
    specials = inputs.needed_by(left) if left.any() else {}
    for marks in specials.values():
        left &= ~marks
    for name, marks in by_result.items():
        specials[name] = specials.get(name, False) | (left & marks)
    return small | explained, specials


def _by_itself(
    finding: Finding, among: Array, controls: Controls
) -> tuple[Array, dict[SpecialValue, Array]]:
    """Of the marked elements: the small errors, and those whose result leaves the usual range."""
    tiny = among & has_tiny_result(finding)
    huge = among & has_huge_result(finding)
    small = np.zeros_like(among)
    if (rest := among & ~tiny & ~huge).any():
        small[rest] = is_explained(finding.only(rest), controls)
    got, exact = values_of(finding)
    if finding.expected[finding.output].has_bounds:
        if (rest := tiny & (got != 0)).any():
            small[rest] = is_like_rounding(finding.only(rest), controls)
        # A result that has become 0 was flushed, unless terms cancel there.
        if (rest := tiny & (got == 0) & (exact != 0)).any():
            small[rest] = moves_as_far(finding.only(rest)).smoothly
    huge |= small & ~np.isfinite(got)
    if (rest := among & ~small & ~tiny & ~huge).any():
        huge[rest] = may_be_float16_overflow(finding.only(rest), controls)
    return small & ~huge, {SpecialValue.HUGE: huge, SpecialValue.TINY: tiny & ~huge}


def _is_gross(finding: Finding, controls: Controls) -> Array:
    """For a finding whose inputs are all ordinary."""
    assert finding.wrong is not None
    small, by_result = _by_itself(finding, np.ones(finding.wrong.size, bool), controls)
    return np.asarray(~np.logical_or.reduce([small, *by_result.values()]))
