"""Which wrong elements narrower arithmetic explains, and which only look as if it did.

An error that is near its result needs no more. Cancellation makes a larger one, in proportion to
the rounding. Any other is believed only of a kernel that shows rounding on ordinary values too,
since 16-bit bounds alone may be wide enough to explain anything.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from math import sqrt

import numpy as np

from opcert.conformance.grading.narrower import sizes
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, wrong_under
from opcert.reference.acceptance.expected import AnyOf, Stepped
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.subsets import Subset
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES, Array, Kind, is_float, kind_of
from opcert.specs.entry import Entry
from opcert.strategies.shrinking.variants import most_terms

#: Marks some of a finding's wrong elements.
Test = Callable[[Finding], Array]

NARROW_SUMS = Allowance.TF32, Allowance.FP8_SUMS, Allowance.HALF_SUMS
#: These change a formula, in a way that need not show on ordinary values.
_FORMULAS = Allowance.FAST_FUNCTIONS, Allowance.ONE_PASS_VARIANCE
#: A narrow running sum is rounded about once for this many terms.
_TILE = 64
#: Fewer results than this may all be right by chance, though a step is narrow.
_ENOUGH_RESULTS = 256
#: This share of the wrong elements may hardly move in any trial, by bad luck alone.
_UNLUCKY = 1 / 32
#: A kernel is far off on ordinary values if more than this share of its errors there are.
_FAR_OFF_SHARE = 1 / 8


class _Trace(Enum):
    """What a kernel's errors are on ordinary values, in a case of the same shape."""

    NONE = auto()
    ROUNDING = auto()
    FAR_OFF = auto()


class _In16Bits(Accuracy):
    """Every step may round into the entry's 16-bit dtype, or else into bfloat16."""

    def precision(self, entry: Entry) -> Precision:
        precision = super().precision(entry)
        is_narrow = precision.working.itemsize == 2
        return precision if is_narrow else replace(precision, working=DTYPES["bfloat16"])


def passing_any(finding: Finding, *tests: Test) -> Array:
    """Each test gets only the elements that those before it have left, so put cheap ones first."""
    assert finding.wrong is not None
    marks = np.zeros(finding.wrong.size, bool)
    for test in tests:
        if not marks.all():
            marks[~marks] = test(finding.only(~marks))
    return marks


def is_explained(finding: Finding, controls: Controls) -> Array:
    """Marks the wrong elements that are no further off than narrower arithmetic typically is."""
    return passing_any(finding, sizes.is_negligible, partial(is_like_rounding, controls=controls))


def is_like_rounding(finding: Finding, controls: Controls) -> Array:
    """The same, without those that pass only for being negligible beside 1."""
    expected = finding.expected[finding.output]
    if expected.has_bounds:
        magnified = partial(_is_magnified_rounding, controls=controls, among=finding.count)
        return passing_any(finding, sizes.is_near, magnified)
    # Moving or ranking values rounds nothing.
    is_exact = controls.space.operator.meaning.moves or isinstance(expected, AnyOf)
    if is_exact or is_float(expected.dtype):
        return passing_any(finding)
    return _is_over_a_step(finding)


def may_be_float16_overflow(finding: Finding, controls: Controls) -> Array:
    """Marks the results that a step which overflows float16 would make infinite, NaN or 0."""
    got, _ = sizes.values_of(finding)
    marks = ~np.isfinite(got) | (got == 0)
    has_float16 = "float16" in finding.case.call.entry.dtypes
    if not (has_float16 and marks.any()) or _trace(finding, controls) is _Trace.FAR_OFF:
        return passing_any(finding)
    return np.asarray(marks & _is_accepted_in_16_bits(finding, controls))


def _is_magnified_rounding(finding: Finding, controls: Controls, among: int) -> Array:
    """`among` counts the wrong elements, those that are near included."""

    def is_from_a_formula(part: Finding) -> Array:
        return ~wrong_under(part, controls.accuracy.allowing(_FORMULAS))

    def is_hidden_on_ordinary_values(part: Finding) -> Array:
        """The bounds of a long sum hide its rounding there, and no input is large."""
        beside_inputs = partial(_is_negligible_beside_inputs, controls=controls)
        marks = passing_any(part, beside_inputs, _is_like_a_running_sum)
        if np.count_nonzero(~marks) * part.weight <= _UNLUCKY * among:
            marks = np.isfinite(sizes.values_of(part)[0])
        return marks & _is_accepted_in_16_bits(part, controls) if marks.any() else marks

    def moves_smoothly(part: Finding) -> Array:
        return sizes.moves_as_far(part).smoothly

    # With no sum in it, a formula has close bounds even in a 16-bit dtype.
    is_plain = controls.space.operator.meaning.is_pointwise and finding.got.itemsize <= 2
    trace = _Trace.ROUNDING if is_plain else _trace(finding, controls)
    if trace is _Trace.ROUNDING:
        in_16_bits = partial(_is_accepted_in_16_bits, controls=controls)
        return passing_any(finding, in_16_bits, _moves_from_off_a_step)
    if trace is _Trace.NONE:
        in_float32 = partial(_moves_from_off_a_step, rounding=sizes.FLOAT32_ROUNDING)
        tests = moves_smoothly, is_from_a_formula, in_float32, is_hidden_on_ordinary_values
        return passing_any(finding, *tests)
    return passing_any(finding, moves_smoothly, is_from_a_formula)


def _moves_from_off_a_step(finding: Finding, rounding: float = sizes.BFLOAT16_ROUNDING) -> Array:
    """An input that is exactly on a step, such as a tie, stays there in any arithmetic."""
    marks = sizes.moves_as_far(finding, rounding).at_all
    return marks & ~sizes.is_on_a_step(finding) if marks.any() else marks


def _is_negligible_beside_inputs(finding: Finding, controls: Controls) -> Array:
    """As where a log-softmax adds its row's maximum, and takes it away again."""
    assert finding.wrong is not None
    select, scale = Subset(finding.got.shape, finding.wrong), np.ones(finding.wrong.size)
    for _, x in lined_up(finding.case, controls.space, finding.output):
        scale = np.maximum(scale, np.nan_to_num(abs(select(x).astype(float)), posinf=0))
    return sizes.is_negligible(finding, scale)


def _is_like_a_running_sum(finding: Finding) -> Array:
    growth = _growth(finding)
    marks = sizes.is_near(finding, sizes.BFLOAT16_ROUNDING * growth)
    return marks | sizes.moves_as_far(finding, growth=growth).smoothly if growth > 1 else marks


def _growth(finding: Finding) -> float:
    """How many times one rounding the errors of a narrow running sum typically add up to."""
    return sqrt(max(most_terms(finding.case) / _TILE, 1))


def _is_over_a_step(finding: Finding) -> Array:
    """For whole numbers and truth values. Only a quantiser may take a tie either way."""
    got, exact = sizes.values_of(finding)
    error, is_quantised = abs(got - exact), isinstance(finding.expected[finding.output], Stepped)
    if kind_of(finding.case.arrays[0].dtype) is Kind.INTEGER and is_quantised:
        return np.asarray((error == 1) & (finding.got.itemsize == 1))  # integers cannot be moved
    if not any(is_float(x.dtype) for x in finding.case.arrays):
        return passing_any(finding)
    if not is_quantised:
        return _moves_from_off_a_step(finding)
    is_past_float32 = error <= sizes.FLOAT32_ROUNDING * abs(exact)
    may_be_moved = (error == 1) | ~sizes.is_on_a_step(finding)
    return np.asarray(is_past_float32 | (may_be_moved & sizes.moves_as_far(finding).at_all))


def _is_accepted_in_16_bits(
    finding: Finding, controls: Controls, more: Iterable[Allowance] = _FORMULAS + NARROW_SUMS
) -> Array:
    own = controls.accuracy.allowing(more)
    return ~wrong_under(finding, _In16Bits(Profile.RELAXED, None, own.flushes, own.allowances))


def _trace(finding: Finding, controls: Controls) -> _Trace:
    def of(control: Judgement | None) -> _Trace:
        if control and control.findings:
            is_far_off = any(_is_far_off(one, controls) for one in control.findings)
            return _Trace.FAR_OFF if is_far_off else _Trace.ROUNDING
        is_too_small = sum(output.size for output in finding.outputs) < _ENOUGH_RESULTS
        return _Trace.ROUNDING if is_too_small else _Trace.NONE

    return controls.once(_Trace, lambda: of(controls.ordinary()))


def _is_far_off(finding: Finding, controls: Controls) -> bool:
    """For a finding on ordinary values, whose results are all of about one size."""
    expected = finding.expected[finding.output]
    if finding.is_unwritten or finding.wrong is None or not expected.has_bounds:
        return finding.is_unwritten
    largest = np.nan_to_num(abs(expected.values.astype(float)), posinf=0).max()
    largest = max(largest, 1 / finding.case.elements)  # a few results may all be small by chance
    slight = sizes.NEAR_ROUNDINGS * sizes.BFLOAT16_ROUNDING * largest
    # A running sum that is right on exact data may have been rounded at each of its steps.
    if _growth(finding) > 1 and (exact_data := controls.balanced()) and not exact_data.findings:
        slight *= _growth(finding)

    def is_slight(part: Finding) -> Array:
        got, exact = sizes.values_of(part)
        return np.asarray((abs(got - exact) <= slight) | sizes.is_near(part) | ~np.isfinite(exact))

    def moves(part: Finding) -> Array:
        """A quarter of the usual move, which leaves no room for bad luck."""
        return sizes.moves_as_far(part, sizes.BFLOAT16_ROUNDING / 4, _growth(part)).at_all

    def needs_a_formula(part: Finding) -> Array:
        """A one-pass variance may be far off, or NaN, in any short row."""
        marks = _is_accepted_in_16_bits(part, controls, _FORMULAS)
        if marks.any():
            marks &= ~_is_accepted_in_16_bits(part, controls, ())
            marks |= ~wrong_under(part, controls.accuracy.allowing(_FORMULAS))
        return marks

    return bool((~passing_any(finding, is_slight, moves, needs_a_formula)).mean() > _FAR_OFF_SHARE)
