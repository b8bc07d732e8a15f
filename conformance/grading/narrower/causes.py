"""Whether an allowance that accepts an error is its cause. Its bounds may accept anything."""

from collections.abc import Collection
from functools import partial

import numpy as np

from opcert.conformance.grading.narrower import sizes
from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.exact_data import loses_terms, passes
from opcert.conformance.grading.narrower.explained import (
    NARROW_SUMS,
    is_explained,
    may_be_float16_overflow,
    passing_any,
)
from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array


def is_cause(
    allowance: Allowance, others: Collection[Allowance], finding: Finding, controls: Controls
) -> bool:
    """The finding passes under the allowance, if the `others` are given too."""
    with np.errstate(all="ignore"):
        # Only the bounds of sums grow far past what is typical.
        if allowance in NARROW_SUMS and not _is_of_typical_size(finding, controls):
            return False
        return _is_gone_where_exact(allowance, controls.accuracy.allowing(others), controls)


def shows_on_ordinary_values(allowance: Allowance, controls: Controls) -> bool:
    """Whether the kernel needs the allowance on ordinary values too."""
    control, accuracy = controls.ordinary(), controls.accuracy
    return not passes(control, accuracy) and passes(control, accuracy.allowing([allowance]))


def _is_of_typical_size(finding: Finding, controls: Controls) -> bool:
    def has_no_size(part: Finding) -> Array:
        return ~np.isfinite(sizes.values_of(part)[1])

    explained = partial(is_explained, controls=controls)
    overflowed = partial(may_be_float16_overflow, controls=controls)
    return bool(passing_any(finding, has_no_size, explained, overflowed).all())


def _is_gone_where_exact(allowance: Allowance, without_it: Accuracy, controls: Controls) -> bool:
    """On data for which its shortcut is exact. True if there is no such data."""
    if allowance is Allowance.ONE_PASS_VARIANCE:  # nothing cancels where the mean is about 0
        return passes(controls.balanced(), without_it)
    if allowance in NARROW_SUMS and loses_terms(controls):
        return False
    if allowance is Allowance.TF32:  # on short operands, it widens only a second contraction
        return passes(controls.shortened(), without_it.allowing([allowance]))
    return True
