"""Which wrong elements narrower arithmetic explains, and which only look as if it did.

An error of a few roundings needs no more evidence. A larger error may be rounding that the formula
magnified, as where terms cancel. But 16-bit bounds can be wide enough to explain anything. So what
counts as evidence for a larger error depends on how the kernel does on ordinary values.
"""

from functools import partial

import numpy as np

from opcert.conformance.grading.marks import any_of, none_of
from opcert.conformance.grading.narrower import sizes
from opcert.conformance.grading.narrower.bounds import (
    is_accepted_in_16_bits,
    is_from_a_cheaper_formula,
)
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.ordinary import OrdinaryErrors, errors_on_ordinary_values
from opcert.conformance.grading.narrower.steps import (
    is_integer_explained,
    may_be_rounded_over_a_step,
)
from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.expected import AnyOf
from opcert.specs.dtypes import Array, is_float

#: This share of the wrong elements may hardly move in any trial, by bad luck alone.
_UNLUCKY_SHARE = 1 / 32


def is_explained(finding: Finding, controls: Controls) -> Array:
    """Marks the errors that are negligible beside 1, or that look like rounding."""
    return any_of(finding, sizes.is_negligible, partial(is_like_rounding, controls=controls))


def is_like_rounding(finding: Finding, controls: Controls) -> Array:
    """Marks the wrong elements that are no further off than narrower arithmetic typically is."""
    if finding.right.has_bounds:
        magnified = partial(_is_magnified_rounding, controls=controls, wrong_count=finding.count)
        return any_of(finding, sizes.is_near, magnified)
    # Moving or ranking values rounds nothing, and nor does a float result that must be exact.
    moves_or_ranks = controls.space.operator.meaning.moves or isinstance(finding.right, AnyOf)
    if moves_or_ranks or is_float(finding.right.dtype):
        return none_of(finding)
    return is_integer_explained(finding)


def may_be_float16_overflow(finding: Finding, controls: Controls) -> Array:
    """Marks the results that a step which overflows float16 would make infinite, NaN or 0."""
    got, _ = sizes.values_of(finding)
    marks = ~np.isfinite(got) | (got == 0)
    if "float16" not in finding.case.call.entry.dtypes or not marks.any():
        return none_of(finding)
    if errors_on_ordinary_values(finding, controls) is OrdinaryErrors.FAR_OFF:
        return none_of(finding)
    return np.asarray(marks & is_accepted_in_16_bits(finding, controls))


def _is_magnified_rounding(finding: Finding, controls: Controls, wrong_count: int) -> Array:
    """Marks the larger errors that may be rounding which the formula magnified.

    `finding` has only the floats that are not near their exact results. `wrong_count` is the number
    of wrong elements before those near ones were taken out.
    """
    if controls.space.operator.meaning.is_pointwise and finding.got.itemsize <= 2:
        # With no sum in it, a formula has close bounds even in 16 bits, so no control is needed.
        ordinary = OrdinaryErrors.ROUNDING
    else:
        ordinary = errors_on_ordinary_values(finding, controls)

    if ordinary is OrdinaryErrors.ROUNDING:
        # The kernel does seem to round, so whatever 16-bit steps could cause is believed.
        in_16_bits = partial(is_accepted_in_16_bits, controls=controls)
        return any_of(finding, in_16_bits, may_be_rounded_over_a_step)

    cheaper_formula = partial(is_from_a_cheaper_formula, controls=controls)
    if ordinary is OrdinaryErrors.FAR_OFF:
        # The kernel has some larger fault, so only the two strongest kinds of evidence count.
        return any_of(finding, sizes.moves_smoothly, cheaper_formula)

    # The kernel is right on ordinary values. It may still round in float32 beside a step, or in a
    # way that those values hide.
    return any_of(
        finding,
        sizes.moves_smoothly,
        cheaper_formula,
        partial(may_be_rounded_over_a_step, rounding=sizes.FLOAT32_ROUNDING),
        partial(_is_hidden_on_ordinary_values, controls=controls, wrong_count=wrong_count),
    )


def _is_hidden_on_ordinary_values(finding: Finding, controls: Controls, wrong_count: int) -> Array:
    """Marks two kinds of rounding that ordinary values do not show, if 16-bit bounds accept them.

    One needs a large input. The other is that of a long sum, whose bounds are wide on those values.
    """
    beside_inputs = partial(_is_negligible_beside_inputs, controls=controls)
    marks = any_of(finding, beside_inputs, _is_like_a_running_sum)
    unexplained = np.count_nonzero(~marks) * finding.weight  # the marks may be of a sample
    if unexplained <= _UNLUCKY_SHARE * wrong_count:  # so few that they go with all the others
        got, _ = sizes.values_of(finding)
        marks = np.isfinite(got)
    return marks & is_accepted_in_16_bits(finding, controls) if marks.any() else marks


def _is_negligible_beside_inputs(finding: Finding, controls: Controls) -> Array:
    """Marks the errors that float32 would lose beside the element's own inputs.

    That happens where a log-softmax adds its row's maximum, and then takes it away again.
    """
    scale = np.ones(finding.flat.size)
    for _, x in lined_up(finding.case, controls.space, finding.output):
        magnitudes = abs(finding.at_wrong(x).astype(float))
        scale = np.maximum(scale, np.nan_to_num(magnitudes, posinf=0))
    return sizes.is_negligible(finding, scale)


def _is_like_a_running_sum(finding: Finding) -> Array:
    """Marks the errors that are typical of a long sum which is kept in 16 bits."""
    growth = sizes.running_sum_growth(finding.case)
    marks = sizes.is_near(finding, sizes.BFLOAT16_ROUNDING * growth)
    if growth > 1:
        marks |= sizes.moves_as_far(finding, growth=growth).smoothly
    return marks
