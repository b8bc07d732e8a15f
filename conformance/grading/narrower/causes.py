"""Whether an allowance that accepts an error is also its cause.

The bounds under an allowance give the worst case, so they may accept a bug too. For example, the
bounds for TF32 may accept a long matmul that skips one term. So two more tests are made:

1. The error must be about as large as the shortcut typically causes.
2. The error must disappear on inputs for which the shortcut is exact.

The second test runs *controls*: the failing case again, with other values. A control is None if it
cannot be run. That is no evidence against the allowance, so it counts as a pass.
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
    """Whether the kernel really takes this allowance's shortcut, rather than having a bug.

    The finding must already pass under `allowance` together with the allowances in `others`.
    `is_small` says that its severity is `small`, and so that it is known to pass the first test.
    """
    # NaN and infinities are expected in wrong results, so NumPy need not warn of them.
    with np.errstate(all="ignore"):
        # The first test is needed only for the allowances that round a sum or its terms. The worst
        # error of n terms grows as n, but the typical error only as √n.
        if allowance in NARROW_SUMS and not (is_small or _is_of_typical_size(finding, controls)):
            return False
        return _is_gone_where_exact(allowance, controls.accuracy.allowing(others), controls)


def shows_on_ordinary_values(allowance: Allowance, controls: Controls) -> bool:
    """Whether the kernel fails without the allowance and passes with it, on ordinary values."""
    control, accuracy = controls.ordinary(), controls.accuracy
    return not passes(control, accuracy) and passes(control, accuracy.allowing([allowance]))


def _is_of_typical_size(finding: Finding, controls: Controls) -> bool:
    """Whether every wrong element is about as far off as narrower arithmetic typically is.

    Two kinds of element have no error to measure, and are accepted too: one whose exact result is
    NaN or infinite, and one that an overflow in float16 explains.
    """
    explained = partial(is_explained, controls=controls)
    overflowed = partial(may_be_float16_overflow, controls=controls)
    return bool(any_of(finding, _has_no_finite_result, explained, overflowed).all())


def _has_no_finite_result(finding: Finding) -> Array:
    """Marks the wrong elements whose exact result is NaN or infinite."""
    _, exact = values_of(finding)
    return ~np.isfinite(exact)


def _is_gone_where_exact(allowance: Allowance, without_it: Accuracy, controls: Controls) -> bool:
    """Whether the kernel is right on inputs for which the allowance's shortcut is exact.

    `without_it` is the test's accuracy with the other needed allowances, but not this one. If no
    such inputs are known for the allowance, the answer is True.
    """
    if allowance is Allowance.ONE_PASS_VARIANCE:
        # E[x²] - E[x]² loses digits only if the mean is large, and balanced values have a mean near
        # 0.
        return passes(controls.balanced(), without_it)
    # Sums of small integers are exact even in narrow arithmetic, so an error in them is a bug.
    if allowance in NARROW_SUMS and loses_terms(controls):
        return False
    if allowance is Allowance.TF32:
        # Run again with the inputs truncated so that TF32 represents them exactly. One matmul then
        # has no TF32 error, and the allowance does not widen its bounds. Keep TF32 allowed, because
        # a second matmul, as in attention, takes intermediate results that TF32 rounds.
        control = controls.shortened(without_it.allowing([allowance]))
        # `wrong` is None for a finding that is not about values, such as a changed input.
        return control is None or all(finding.wrong is None for finding in control.findings)
    return True
