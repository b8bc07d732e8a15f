"""Which wrong elements narrower arithmetic explains, and which only look as if it did."""

from enum import Enum, auto
from math import sqrt

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.conformance.judging.narrower import sizes
from opcert.conformance.judging.narrower.controls import Controls
from opcert.reference.acceptance.expected import AnyOf, Stepped
from opcert.reference.acceptance.profiles import Profile
from opcert.specs.allowances import Allowance
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, Kind, is_float, kind_of
from opcert.strategies.variants import most_terms

#: These change a formula, in a way that need leave no trace on ordinary values.
_FORMULAS = Allowance.FAST_FUNCTIONS, Allowance.ONE_PASS_VARIANCE
NARROW_SUMS = Allowance.TF32, Allowance.FP8_SUMS, Allowance.HALF_SUMS
#: A narrow running sum is rounded about once for this many terms.
_TILE = 64
#: Fewer results than this may all be right by chance, though a step is narrow.
_ENOUGH_RESULTS = 256
#: Up to here, a count that is scaled by a 16-bit 1/n is still off by less than this share of 1.
_LARGEST_COUNT, _LOST_TERM = 64, 0.75


class _Trace(Enum):
    """What a kernel does on ordinary values, in a case of the same shape."""

    NONE = auto()
    ROUNDING = auto()
    FAR_OFF = auto()


def is_explained(finding: Finding, controls: Controls) -> Array:
    """Marks the wrong elements that are no further off than narrower arithmetic typically is."""
    expected = finding.expected[finding.output]
    marks = sizes.is_near(finding)
    if marks.all() or controls.space.operator.moves or isinstance(expected, AnyOf):
        return marks  # moving or ranking values rounds nothing
    if expected.has_bounds:
        marks[~marks] = _is_magnified_rounding(finding.only(~marks), controls)
    elif kind_of(expected.dtype) in (Kind.INTEGER, Kind.BOOL):
        marks = _is_over_a_step(finding)
    return marks


def may_be_float16_overflow(finding: Finding, controls: Controls) -> Array:
    """Marks the results that a step which overflows float16 would make infinite, NaN or 0."""
    got, _ = sizes.values_of(finding)
    marks = (~np.isfinite(got) | (got == 0)) & ("float16" in finding.case.call.entry.dtypes)
    if marks.any():
        marks &= _is_within_narrowest_bounds(finding, controls)
    return np.asarray(marks & (marks.any() and _trace(controls) is not _Trace.FAR_OFF))


def loses_terms(controls: Controls) -> bool:
    """Whether a sum or a mean is wrong on data for which every partial sum is exact.

    One term of a long sum weighs less than the rounding of the others, so size cannot tell.
    """
    if not controls.case or controls.space.operator.along is not None:
        return False
    control = controls.balanced() if most_terms(controls.case) >= _TILE else None
    return bool(control) and any(map(_miscounts, control.findings if control else ()))


def growth_in(case: Case) -> float:
    """How many times one rounding the errors of a narrow running sum typically add up to."""
    return sqrt(max(most_terms(case) / _TILE, 1))


def _is_magnified_rounding(finding: Finding, controls: Controls) -> Array:
    """Cancellation magnifies rounding smoothly. Any other large error needs more evidence."""
    moves = sizes.moves_as_far(finding)
    marks = moves.smoothly
    if not marks.all():
        marks |= ~wrong_under(finding, controls.accuracy.allowing(_FORMULAS))
    if marks.all():
        return marks
    possible = bounded = _is_within_narrowest_bounds(finding, controls)
    if (abrupt := moves.at_all & ~marks).any():
        abrupt &= ~sizes.is_on_a_step(finding)
        marks |= abrupt & sizes.moves_as_far(finding, sizes.FLOAT32_ROUNDING).at_all
        possible = possible | abrupt
    if not (possible & ~marks).any():
        return marks
    # With no sum in it, a formula has narrow bounds even in 16 bits.
    trace = _Trace.ROUNDING if controls.space.operator.along is not None else _trace(controls)
    if trace is _Trace.NONE:  # the bounds of a long sum hide its rounding on ordinary values
        return np.asarray(marks | (bounded & _is_like_a_running_sum(finding)))
    return marks | possible if trace is _Trace.ROUNDING else marks


def _is_like_a_running_sum(finding: Finding) -> Array:
    growth = growth_in(finding.case)
    marks = sizes.is_near(finding, sizes.BFLOAT16_ROUNDING * growth)
    return marks | sizes.moves_as_far(finding, growth=growth).smoothly if growth > 1 else marks


def _is_over_a_step(finding: Finding) -> Array:
    """For whole numbers and truth values. Only a quantiser may take a tie either way."""
    got, exact = sizes.values_of(finding)
    is_stepped = isinstance(finding.expected[finding.output], Stepped)
    is_one_level = is_stepped & (abs(got - exact) == 1)
    main = finding.case.arrays[0]
    if is_stepped and kind_of(main.dtype) is Kind.INTEGER:  # it requantises, and nothing can move
        return np.asarray(is_one_level & (finding.got.itemsize == 1))
    if not any(is_float(x.dtype) for x in finding.case.arrays):
        return np.zeros(got.size, bool)
    moves = sizes.moves_as_far(finding).at_all
    marks = moves & (is_one_level | ~sizes.is_on_a_step(finding))
    # Past 2^24, float32 has no whole number between two of its values.
    return np.asarray(
        marks | (is_stepped & (abs(got - exact) <= sizes.FLOAT32_ROUNDING * abs(exact)))
    )


def _is_within_narrowest_bounds(finding: Finding, controls: Controls) -> Array:
    relaxed = controls.accuracy.under(Profile.RELAXED)
    return ~wrong_under(finding, relaxed.allowing(_FORMULAS + NARROW_SUMS))


def _trace(controls: Controls) -> _Trace:
    if not (control := controls.ordinary()):
        return _Trace.NONE
    if not control.findings:
        results = sum(output.size for output in control.outputs)
        return _Trace.NONE if results >= _ENOUGH_RESULTS else _Trace.ROUNDING
    for finding in control.findings:
        if finding.is_unwritten:
            return _Trace.FAR_OFF
        if finding.wrong is None or not finding.expected[finding.output].has_bounds:
            continue
        far = ~(sizes.is_near(finding) | sizes.is_negligible(finding, controls.space))
        far &= np.isfinite(finding.expected[finding.output].values_at(finding.wrong))
        growth = growth_in(finding.case)
        if far.any() and not sizes.moves_as_far(finding.only(far), growth=growth).at_all.all():
            return _Trace.FAR_OFF
    return _Trace.ROUNDING


def _miscounts(finding: Finding) -> bool:
    """It takes an output for sums only if all of it is whole numbers, and for means likewise."""
    if finding.wrong is None or not (expected := finding.expected[finding.output]).has_bounds:
        return False
    every, (got, exact) = expected.exact_at(np.arange(finding.got.size)), sizes.values_of(finding)
    for divisor in 1, finding.case.elements // finding.got.size:
        if np.allclose(every * divisor, np.rint(every * divisor), rtol=0, atol=1e-6):
            is_small = abs(exact * divisor) <= _LARGEST_COUNT
            if (is_small & (abs(got - exact) * divisor >= _LOST_TERM)).any():
                return True
    return False
