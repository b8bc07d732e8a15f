"""What a kernel's errors are like on ordinary values, in a case of the failing shape.

The failing case is run again on random floats from -5 to 5. A kernel that computes in 16 bits then
has rounding errors everywhere. A kernel with a fault of logic is either far off or entirely right.
So this control tells explained.py whether to trust 16-bit bounds as an explanation.
"""

from enum import Enum, auto
from functools import partial

import numpy as np

from opcert.conformance.grading.marks import any_of, without_repeats
from opcert.conformance.grading.narrower import sizes
from opcert.conformance.grading.narrower.bounds import (
    CHEAPER_FORMULAS,
    is_accepted_in_16_bits,
    is_from_a_cheaper_formula,
)
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.judging.finding import Finding
from opcert.specs.dtypes import Array

#: Fewer results than this may all be right by chance, though a step of the kernel is narrow.
_ENOUGH_RESULTS = 256
#: A kernel is `FAR_OFF` if more than this fraction of its errors are too large to be rounding.
_FAR_OFF_SHARE = 1 / 8
#: The trials here move the inputs a quarter as far as usual. `_FAR_OFF_SHARE` already leaves room
#: for the few elements with unlucky rounding.
_TYPICAL_ROUNDING = sizes.BFLOAT16_ROUNDING / 4


class OrdinaryErrors(Enum):
    #: The kernel is right on ordinary values.
    NONE = auto()
    #: It is off by about what 16-bit steps would cause, or has too few results to tell.
    ROUNDING = auto()
    #: Many of its errors are larger than that.
    FAR_OFF = auto()


def errors_on_ordinary_values(finding: Finding, controls: Controls) -> OrdinaryErrors:
    """Runs the finding's case on ordinary values, only once, and classifies the kernel's errors."""
    return controls.once(OrdinaryErrors, partial(_classified, finding, controls))


def _classified(finding: Finding, controls: Controls) -> OrdinaryErrors:
    control = controls.ordinary()
    if control and control.findings:
        is_far_off = any(_is_far_off(found, controls) for found in control.findings)
        return OrdinaryErrors.FAR_OFF if is_far_off else OrdinaryErrors.ROUNDING
    # The control passed, or could not be run.
    results = sum(output.size for output in finding.outputs)
    return OrdinaryErrors.ROUNDING if results < _ENOUGH_RESULTS else OrdinaryErrors.NONE


def _is_far_off(finding: Finding, controls: Controls) -> bool:
    """For a finding of the control: whether many of its errors are more than rounding."""
    if finding.is_unwritten:
        return True
    if finding.wrong is None or not finding.right.has_bounds:
        return False
    # Duplicate elements are examined once. `of_each` expands the marks back to all elements.
    distinct, of_each = without_repeats(finding)
    explained = any_of(
        distinct,
        partial(_is_within, largest_error=_slight_error(finding, controls)),
        _moves_with_typical_rounding,
        partial(_needs_a_cheaper_formula, controls=controls),
    )
    return bool((~explained)[of_each].mean() > _FAR_OFF_SHARE)


def _slight_error(finding: Finding, controls: Controls) -> float:
    """The largest absolute error that counts as rounding: a few roundings of the largest result.

    One limit serves every element, since on ordinary values all results have similar magnitudes.
    """
    largest = np.nan_to_num(abs(sizes.bounded_part(finding).values.astype(float)), posinf=0).max()
    largest = max(largest, 1 / finding.case.elements)  # a few results may all be small by chance
    error = sizes.NEAR_ROUNDINGS * sizes.BFLOAT16_ROUNDING * float(largest)
    # A long sum that is right on exact data may have been rounded at each of its steps.
    growth = sizes.running_sum_growth(finding.case)
    on_exact_data = controls.balanced() if growth > 1 else None
    if on_exact_data and not on_exact_data.findings:
        return error * growth
    return error


def _is_within(finding: Finding, largest_error: float) -> Array:
    """Marks errors up to `largest_error` or a few roundings, and non-finite exact results."""
    got, exact = sizes.values_of(finding)
    is_slight = abs(got - exact) <= largest_error
    return np.asarray(is_slight | sizes.is_near(finding) | ~np.isfinite(exact))


def _moves_with_typical_rounding(finding: Finding) -> Array:
    """Marks the errors that are no larger than the effect of rounding the inputs to bfloat16."""
    growth = sizes.running_sum_growth(finding.case)
    return sizes.moves_as_far(finding, _TYPICAL_ROUNDING, growth).at_all


def _needs_a_cheaper_formula(finding: Finding, controls: Controls) -> Array:
    """Marks the elements that a cheaper formula explains, at full precision or in 16 bits.

    A one-pass variance, for example, may be far off or NaN in any short row. What 16-bit bounds
    accept even without such a formula is no evidence for one.
    """
    marks = is_accepted_in_16_bits(finding, controls, CHEAPER_FORMULAS)
    if marks.any():
        marks &= ~is_accepted_in_16_bits(finding, controls, allowances=())
        marks |= is_from_a_cheaper_formula(finding, controls)
    return marks
