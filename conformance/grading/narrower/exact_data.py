"""Faults of logic whose errors are as small as rounding. Size cannot tell them, but exact data can.

One lost term of a long sum is an example, and so is dividing by n - 1 on the path for long rows.
"""

import numpy as np

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.sizes import values_of
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, wrong_under
from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.allowances import Allowance
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, is_float, limits
from opcert.strategies.shrinking.variants import most_terms

#: A lost term of a shorter sum is too large to pass for rounding.
_LONG_SUM = 64
#: A vector of 64 lanes and a tail, so that a short case takes the code for both.
_SHORT_AXIS = 67
#: A lost term is off by 1. A small count that is scaled by a 16-bit 1/n is off by at most a half.
_LOST_TERM = 0.75


def loses_terms(controls: Controls) -> bool:
    """Whether a sum or a mean is wrong on data for which every partial sum is exact."""
    control = controls.balanced() if _has_sums_of(_LONG_SUM, controls) else None
    return control is not None and any(map(_miscounts, control.findings))


def errs_only_on_long_axes(controls: Controls) -> bool:
    """Whether a kernel for wide floats is wrong on small whole numbers, but not in a short case.

    An approximate function would be wrong in both, and narrow operands or sums in neither. A
    16-bit kernel is not asked, since its sums of squares may round once they pass 256.
    """
    case = controls.case
    if not case or _digits(case) < limits(DTYPES["float32"]).digits:
        return False
    dtypes = case.arrays[0].dtype, *(output.dtype for output in case.call.outputs)
    if not all(map(is_float, dtypes)):
        return False  # a quantiser's ties come and go with the shape
    accuracy = controls.accuracy.allowing([Allowance.TF32, Allowance.FAST_FUNCTIONS])
    if not _has_sums_of(2 * _SHORT_AXIS, controls) or passes(controls.balanced(), accuracy):
        return False
    short = controls.balanced(longest=_SHORT_AXIS)
    return short is not None and not short.findings


def passes(control: Judgement | None, accuracy: Accuracy) -> bool:
    """Whether no value is wrong under that accuracy."""
    wrong = [one for one in control.findings if one.wrong is not None] if control else []
    return not any(wrong_under(finding, accuracy).any() for finding in wrong)


def _has_sums_of(terms: int, controls: Controls) -> bool:
    is_pointwise = controls.space.operator.meaning.is_pointwise
    return controls.case is not None and not is_pointwise and most_terms(controls.case) >= terms


def _miscounts(finding: Finding) -> bool:
    """An output counts as sums only if all of it is whole numbers, and likewise as means."""
    if finding.wrong is None or not (expected := finding.expected[finding.output]).has_bounds:
        return False
    every, (got, exact) = expected.exact_at(np.arange(finding.got.size)), values_of(finding)
    # A quarter of the whole numbers that a 16-bit sum holds, which leaves room for partial sums.
    largest = 2 ** min(_digits(finding.case), limits(DTYPES["float16"]).digits) / 4
    for divisor in 1, finding.case.elements // finding.got.size:
        is_whole = np.allclose(every * divisor, np.rint(every * divisor), rtol=0, atol=1e-6)
        is_lost = (abs(exact * divisor) <= largest) & (abs(got - exact) * divisor >= _LOST_TERM)
        if is_whole and is_lost.any():
            return True
    return False


def _digits(case: Case) -> int:
    """Of the case's narrowest float dtype."""
    floats = [DTYPES[name] for name in case.call.entry.dtypes if is_float(DTYPES[name])]
    return min((limits(dtype).digits for dtype in floats), default=0)
