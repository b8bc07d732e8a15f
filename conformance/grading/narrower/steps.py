"""Errors of functions whose result jumps, such as rounding, quantising and comparing.

A *step* is such a jump. Near one, a single rounding of an input changes the result by the whole
height of the step: floor(2.999) is 2, but in bfloat16 the input is 3.0, and so is the result.

sizes.py runs the *trials*, which move the inputs a little and compute the exact result again.
"""

import numpy as np

from opcert.conformance.grading.marks import none_of
from opcert.conformance.grading.narrower import sizes
from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.expected import Stepped
from opcert.specs.dtypes import Array, Kind, is_float, kind_of


def may_be_rounded_over_a_step(
    finding: Finding, rounding: float = sizes.BFLOAT16_ROUNDING
) -> Array:
    """Marks the elements whose exact result moves as far as their error, even if by a jump.

    An input that is exactly on a step, such as a tie, stays there in any arithmetic. So rounding
    does not explain an error there: the kernel has the wrong rule for ties.
    """
    marks = sizes.moves_as_far(finding, rounding).at_all
    return marks & ~sizes.is_on_a_step(finding) if marks.any() else marks


def is_integer_explained(finding: Finding) -> Array:
    """Marks the wrong integers and truth values that narrower float arithmetic explains."""
    got, exact = sizes.values_of(finding)
    error = abs(got - exact)
    inputs = finding.case.arrays
    is_quantiser = isinstance(finding.right, Stepped)  # it rounds a computed float to an integer
    if is_quantiser and kind_of(inputs[0].dtype) is Kind.INTEGER:
        # A trial cannot move integer inputs. An error of 1 in an 8-bit output counts as rounding.
        return np.asarray((error == 1) & (finding.got.itemsize == 1))
    if not any(is_float(x.dtype) for x in inputs):
        return none_of(finding)  # integer arithmetic rounds nothing
    if not is_quantiser:
        return may_be_rounded_over_a_step(finding)
    # float32 cannot represent every integer above 2^24.
    is_lost_in_float32 = error <= sizes.FLOAT32_ROUNDING * abs(exact)
    # A quantiser computes its value before it rounds it, so it may be off by 1 even on an exact
    # tie. A larger error counts only away from a tie.
    may_be_moved = (error == 1) | ~sizes.is_on_a_step(finding)
    return np.asarray(is_lost_in_float32 | (may_be_moved & sizes.moves_as_far(finding).at_all))
