"""Which wrong elements narrower arithmetic explains, and which only look as if it did.

An error of a few roundings needs no more evidence. A larger error may be rounding that the formula
magnified, as where terms cancel. But 16-bit bounds can be wide enough to explain anything. So what
counts as evidence for a larger error depends on how the kernel does on ordinary values.

ordinary.py finds that out. sizes.py measures errors, and runs the *trials*: it moves the inputs by
a few roundings, and sees how far the exact result moves. A *step* here is a jump in the function,
as in `floor`, unless it is a step of the kernel's computation.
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

#: Trials are random, so they may fail to explain this fraction of the wrong elements by chance.
_UNLUCKY_SHARE = 1 / 32


def is_explained(finding: Finding, controls: Controls) -> Array:
    """Marks the errors that look like rounding, or are so small that 1 + error ≈ 1 in float32."""
    return any_of(finding, sizes.is_negligible, partial(is_like_rounding, controls=controls))


def is_like_rounding(finding: Finding, controls: Controls) -> Array:
    """Marks the wrong elements that are no further off than narrower arithmetic typically is."""
    if finding.right.has_bounds:
        magnified = partial(_is_magnified_rounding, controls=controls, wrong_count=finding.count)
        return any_of(finding, sizes.is_near, magnified)
    # The output has no bounds, so it must be exact. Data movement, a ranking such as TopK's
    # (`AnyOf`) and an exact float result involve no rounding. An integer result may.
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

    `finding` lists only the wrong floats that `sizes.is_near` did not explain. `wrong_count` is the
    number of wrong elements including those that it did explain.
    """
    if controls.space.operator.meaning.is_pointwise and finding.got.itemsize <= 2:
        # With no sum in it, a formula has tight bounds even in 16 bits, so no control is needed.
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

    # The kernel is right on ordinary values. It may still round in float32 near a jump, or in a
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

    The first is rounding at the magnitude of a large input. The second is the rounding of a long
    sum, which on ordinary values stays within the sum's wide bounds.
    """
    beside_inputs = partial(_is_negligible_beside_inputs, controls=controls)
    marks = any_of(finding, beside_inputs, _is_like_a_running_sum)
    unexplained = np.count_nonzero(~marks) * finding.weight  # the marks may be of a sample
    if unexplained <= _UNLUCKY_SHARE * wrong_count:
        got, _ = sizes.values_of(finding)
        marks = np.isfinite(got)  # so few are left that all finite results count as explained
    return marks & is_accepted_in_16_bits(finding, controls) if marks.any() else marks


def _is_negligible_beside_inputs(finding: Finding, controls: Controls) -> Array:
    """Marks the errors that are a few float32 roundings of the element's largest input.

    That happens where a log-softmax adds its row's maximum, and then subtracts it again.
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
