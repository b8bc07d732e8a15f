"""How bad each wrong element is."""

from dataclasses import dataclass, replace

import numpy as np

from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.conformance.triage.probe import Probe
from opcert.reference.acceptance.profiles import Profile
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.records import Severity, SpecialValue
from opcert.specs.dtypes import Array, is_float, limits, spacing, subnormal

#: An error is small if it is within 4 ULP of bfloat16, the coarsest dtype that kernels compute in.
_SMALL_ULPS = 4
_SMALL_SHARE = _SMALL_ULPS * 2.0**-7
#: A result counts as the end of its dtype's range within this factor of it.
_NEAR_THE_END = 16


@dataclass(frozen=True, eq=False)
class Graded:
    """Some of a finding's wrong elements, which are all as bad, and for the same reason."""

    finding: Finding
    severity: Severity
    #: Set exactly if the severity is `special_values`.
    special: SpecialValue | None = None


def graded(finding: Finding, probe: Probe) -> list[Graded]:
    """Each wrong element is in exactly one part. The same calls always give the same parts."""
    if finding.wrong is None or finding.is_unwritten or not is_float(finding.got.dtype):
        return [Graded(finding, Severity.GROSS)]
    with np.errstate(all="ignore"):
        small = _is_small(finding, probe)
        specials = _special_values(finding, probe)
    parts, left = [(small, Severity.SMALL, None)], ~small
    for special, marks in specials.items():
        parts.append((left & marks, Severity.SPECIAL_VALUES, special))  # type: ignore[arg-type]
        left = left & ~marks
    parts.append((left, Severity.GROSS, None))
    return [Graded(finding.only(marks), *why) for marks, *why in parts if marks.any()]  # type: ignore[arg-type]


def _is_small(finding: Finding, probe: Probe) -> Array:
    assert finding.wrong is not None
    expected, accuracy = finding.expected[finding.output], probe.accuracy
    got = finding.got.reshape(-1)[finding.wrong].astype(float)
    if probe.space.operator.moves or not expected.has_bounds:
        return np.zeros(got.size, bool)
    exact = expected.exact_at(finding.wrong).astype(float)
    allowed = np.maximum(_SMALL_SHARE * abs(exact), _SMALL_ULPS * spacing(exact, expected.dtype))
    near = (abs(got - exact) <= allowed) & ((got != 0) | (exact != 0))
    relaxed = replace(accuracy, profile=Profile.RELAXED, tolerance=None)
    return np.asarray(near | (np.isfinite(got + exact) & ~wrong_under(finding, relaxed)))


def _special_values(finding: Finding, probe: Probe) -> dict[SpecialValue, Array]:
    assert finding.wrong is not None
    select = Subset(finding.got.shape, finding.wrong)
    got, right = select(finding.got), finding.expected[finding.output].values_at(finding.wrong)
    columns = lined_up(finding.case, probe.space, finding.output)
    inputs = [select(x) for _, x in columns if is_float(x.dtype)]
    huge = ~(abs(right.astype(float)) < limits(right.dtype).max / _NEAR_THE_END)
    marks = {
        SpecialValue.NAN: [np.isnan(x) for x in inputs],
        SpecialValue.INFINITY: [np.isinf(x) for x in inputs],
        SpecialValue.HUGE: [huge],
        SpecialValue.TINY: [(got == 0) & (right == 0), *map(subnormal, [right, *inputs])],
    }
    nothing = np.zeros(finding.wrong.size, bool)
    return {name: sum(own, nothing) for name, own in marks.items()}
