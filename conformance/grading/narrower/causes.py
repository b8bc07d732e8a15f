"""Whether an allowance that accepts an error is also its cause.

The bounds under an allowance give the worst case, and may accept a fault of logic too. So the error
must be of the size that the shortcut typically causes, and must go away on data for which the
shortcut is exact.
"""

from collections.abc import Collection
from functools import partial

import numpy as np

from opcert.conformance.grading.marks import any_of
from opcert.conformance.grading.narrower.bounds import NARROW_SUMS
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.exact_data import loses_terms, passes
from opcert.conformance.grading.narrower.explained import is_explained, may_be_float16_overflow
from opcert.conformance.grading.narrower.sizes import values_of
from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array


def is_cause(
    allowance: Allowance,
    others: Collection[Allowance],
    finding: Finding,
    controls: Controls,
    is_small: bool,
) -> bool:
    """For a finding that passes under this allowance together with the `others`.

    If it was graded as small, its errors are known to be of a typical size.
    """
    with np.errstate(all="ignore"):
        # Only the bounds of sums grow far past what is typical.
        if allowance in NARROW_SUMS and not (is_small or _is_of_typical_size(finding, controls)):
            return False
        return _is_gone_where_exact(allowance, controls.accuracy.allowing(others), controls)


def shows_on_ordinary_values(allowance: Allowance, controls: Controls) -> bool:
    """Whether the kernel needs the allowance on ordinary values too."""
    control, accuracy = controls.ordinary(), controls.accuracy
    return not passes(control, accuracy) and passes(control, accuracy.allowing([allowance]))


def _is_of_typical_size(finding: Finding, controls: Controls) -> bool:
    """Whether narrower arithmetic explains every error that has a size."""
    explained = partial(is_explained, controls=controls)
    overflowed = partial(may_be_float16_overflow, controls=controls)
    return bool(any_of(finding, _has_no_finite_result, explained, overflowed).all())


def _has_no_finite_result(finding: Finding) -> Array:
    _, exact = values_of(finding)
    return ~np.isfinite(exact)


def _is_gone_where_exact(allowance: Allowance, without_it: Accuracy, controls: Controls) -> bool:
    """Whether the kernel is right on data for which the shortcut is exact.

    If no such data is known for this allowance, the answer is yes.
    """
    if allowance is Allowance.ONE_PASS_VARIANCE:  # nothing cancels where the mean is about 0
        return passes(controls.balanced(), without_it)
    if allowance in NARROW_SUMS and loses_terms(controls):
        return False
    if allowance is Allowance.TF32:
        # TF32 holds the shortened inputs exactly, so allowing it widens nothing in a plain matmul.
        # A second product, as in attention, has operands that were computed, and still needs it.
        control = controls.shortened(without_it.allowing([allowance]))
        return control is None or all(finding.wrong is None for finding in control.findings)
    return True
