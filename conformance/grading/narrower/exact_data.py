"""Faults of logic whose errors are as small as rounding.

One lost term of a long sum is an example, and so is dividing by n - 1 on the path for long rows.
The size of the error cannot tell them from rounding. But rounding goes away on small whole numbers,
whose sums are exact, and these faults do not.

`controls.balanced()` runs the failing case on such numbers, nearly all of them 1 or -1.
"""

from math import prod

import numpy as np

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.grading.narrower.sizes import bounded_part, values_of
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement, wrong_under
from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.allowances import Allowance
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, is_float, limits
from opcert.strategies.shrinking.variants import most_terms

#: In a sum of fewer terms, a lost term is too large to be taken for rounding.
_LONG_SUM = 64
#: A vector of 64 lanes and a tail, so that a short case takes the code for both.
_SHORT_AXIS = 67
#: An error of at least this in a sum means a lost term, which changes the sum by 1 or more.
#: Rounding in a mean that multiplies by a 16-bit 1/n changes a checked sum by at most 0.5.
_LOST_TERM = 0.75
#: A sum is checked only if it is at most this fraction of 2^digits, up to which a float represents
#: every integer: 64 in bfloat16. Its partial sums may be larger than the total.
_ROOM_FOR_PARTIAL_SUMS = 1 / 4
#: A value this near to an integer counts as one. The reference's own mean times n is not exact.
_WHOLE_WITHIN = 1e-6


def loses_terms(controls: Controls) -> bool:
    """Whether a long sum or mean is wrong on data for which every partial sum is exact."""
    control = controls.balanced() if _has_sums_of(_LONG_SUM, controls) else None
    return control is not None and any(map(_is_off_by_a_term, control.findings))


def errs_only_on_long_axes(controls: Controls) -> bool:
    """Whether a kernel is wrong on small whole numbers in this shape, but right in a short one.

    That points to a fault on its path for long axes. An approximate function would be wrong in both
    shapes, and narrow operands or sums in neither.
    """
    case = controls.case
    if not case or _fewest_digits(case) < limits(DTYPES["float32"]).digits:
        return False  # in 16 bits, a sum of squares may round once it exceeds 256
    dtypes = case.arrays[0].dtype, *(output.dtype for output in case.call.outputs)
    if not all(map(is_float, dtypes)):
        return False  # a quantiser may be wrong only on ties, which a short case may lack
    if not _has_sums_of(2 * _SHORT_AXIS, controls):
        return False  # the short case would hardly be shorter
    long = controls.balanced()
    if long is None or not long.findings:
        return False
    short = controls.balanced(longest=_SHORT_AXIS)
    if short is None or short.findings:
        return False
    # The kernel is wrong only in the long case. It is a bug, unless a known shortcut explains it.
    return not passes(long, controls.accuracy.allowing([Allowance.TF32, Allowance.FAST_FUNCTIONS]))


def passes(control: Judgement | None, accuracy: Accuracy) -> bool:
    """Whether a control has no wrong value under this accuracy. True if it could not be run."""
    findings = control.findings if control else ()
    with_values = [finding for finding in findings if finding.wrong is not None]
    return not any(wrong_under(finding, accuracy).any() for finding in with_values)


def float_dtypes(case: Case) -> list[str]:
    """The names of the float dtypes in a case's entry."""
    return [name for name in case.call.entry.dtypes if is_float(DTYPES[name])]


def _has_sums_of(terms: int, controls: Controls) -> bool:
    """Whether the case may have a sum of at least this many terms."""
    is_pointwise = controls.space.operator.meaning.is_pointwise
    return controls.case is not None and not is_pointwise and most_terms(controls.case) >= terms


def _is_off_by_a_term(finding: Finding) -> bool:
    """For a finding on small whole numbers: whether a sum or a mean is off by a whole term.

    The operator is not known here. Its output is taken for sums if all its right results are whole
    numbers, and for means if they are whole once multiplied by the number of terms.
    """
    if finding.wrong is None or not finding.right.has_bounds:
        return False
    part = bounded_part(finding)
    results = part.exact_at(np.arange(prod(part.shape)))
    digits = min(_fewest_digits(finding.case), limits(DTYPES["float16"]).digits)
    largest_checked = 2**digits * _ROOM_FOR_PARTIAL_SUMS
    terms = finding.case.elements // finding.got.size
    # Try the output as sums (divisor 1), and then as means (divisor `terms`).
    for divisor in 1, terms:
        sums = results * divisor
        if np.allclose(sums, np.rint(sums), rtol=0, atol=_WHOLE_WITHIN):
            got, exact = values_of(finding)
            is_checked = abs(exact * divisor) <= largest_checked
            if (is_checked & (abs(got - exact) * divisor >= _LOST_TERM)).any():
                return True
    return False


def _fewest_digits(case: Case) -> int:
    """The binary digits of the case's narrowest float dtype, or 0 if it has no float."""
    return min((limits(DTYPES[name]).digits for name in float_dtypes(case)), default=0)
