"""Whether a wrong element is within the bounds of narrower arithmetic.

Bounds give the worst case. Those of a long 16-bit sum are wide enough to accept almost anything,
so callers ask for other evidence too.
"""

from collections.abc import Iterable
from dataclasses import replace

from opcert.conformance.grading.narrower.controls import Controls
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import wrong_under
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.arithmetic.precision import Precision
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES, Array
from opcert.specs.entry import Entry

#: These allowances let the terms of a sum, or the sum itself, be rounded to fewer digits.
NARROW_SUMS = Allowance.TF32, Allowance.FP8_SUMS, Allowance.HALF_SUMS
#: These allow a cheaper formula, whose errors need not show on ordinary values.
CHEAPER_FORMULAS = Allowance.FAST_FUNCTIONS, Allowance.ONE_PASS_VARIANCE


class _In16Bits(Accuracy):
    """An accuracy under which every step of the kernel may round to 16 bits.

    The steps round into the entry's 16-bit dtype, or into bfloat16 if it has none.
    """

    def precision(self, entry: Entry) -> Precision:
        precision = super().precision(entry)
        is_16_bit = precision.working.itemsize == 2
        return precision if is_16_bit else replace(precision, working=DTYPES["bfloat16"])


def is_accepted_in_16_bits(
    finding: Finding,
    controls: Controls,
    allowances: Iterable[Allowance] = CHEAPER_FORMULAS + NARROW_SUMS,
) -> Array:
    """Marks the elements that a kernel with 16-bit steps, and these allowances, may give."""
    allowed = controls.accuracy.allowing(allowances)
    narrow = _In16Bits(Profile.RELAXED, flushes=allowed.flushes, allowances=allowed.allowances)
    return ~wrong_under(finding, narrow)


def is_from_a_cheaper_formula(finding: Finding, controls: Controls) -> Array:
    """Marks the elements that a cheaper formula may give, at the test's own precision."""
    return ~wrong_under(finding, controls.accuracy.allowing(CHEAPER_FORMULAS))
