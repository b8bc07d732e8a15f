"""Whether an allowance that accepts an error is its cause. Its bounds may accept anything."""

from collections.abc import Collection

import numpy as np

from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, wrong_under
from opcert.conformance.judging.narrower import sizes
from opcert.conformance.judging.narrower.controls import Controls
from opcert.conformance.judging.narrower.explained import (
    NARROW_SUMS,
    is_explained,
    loses_terms,
    may_be_float16_overflow,
)
from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.allowances import Allowance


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
    return not _passes(control, accuracy) and _passes(control, accuracy.allowing([allowance]))


def _is_of_typical_size(finding: Finding, controls: Controls) -> bool:
    marks = ~np.isfinite(sizes.values_of(finding)[1])  # such an error has no size
    marks |= sizes.is_negligible(finding, controls.space)
    for test in is_explained, may_be_float16_overflow:
        if not marks.all():
            marks[~marks] = test(finding.only(~marks), controls)
    return bool(marks.all())


def _is_gone_where_exact(allowance: Allowance, without_it: Accuracy, controls: Controls) -> bool:
    """On data for which its shortcut is exact. True if there is no such data."""
    if allowance is Allowance.ONE_PASS_VARIANCE:  # nothing cancels where the mean is about 0
        return _passes(controls.balanced(), without_it)
    if allowance in NARROW_SUMS and loses_terms(controls):
        return False
    if allowance is Allowance.TF32:  # on short operands, it widens only a second contraction
        return _passes(controls.shortened(), without_it.allowing([allowance]))
    return True


def _passes(control: Judgement | None, accuracy: Accuracy) -> bool:
    wrong = [one for one in control.findings if one.wrong is not None] if control else []
    return not any(wrong_under(finding, accuracy).any() for finding in wrong)
