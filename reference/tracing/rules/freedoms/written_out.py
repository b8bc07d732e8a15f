"""A softmax or a sigmoid that the reference spells out with `exp`, as in e / e.sum(-1).

A kernel may use its usual stable method instead. For a softmax, it subtracts the row's maximum
before the exponential. For a sigmoid, it computes the gradient from the sigmoid's result.

A *score* is an argument of the exp, a *term* is its result, and a *weight* is a term divided by the
sum of its row.
"""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import also
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementary import SATURATED
from opcert.reference.tracing.graph import COPIES, Node
from opcert.reference.tracing.rules.step import Step, axes_of
from opcert.specs.dtypes import Array, limits

#: A weight's underflow error, in least subnormals: 3 ULP for exp, and 2.5 for the division.
_UNDERFLOWS = 5.5
#: A term's error grows by this many roundings for each unit that its score is below the maximum: 1
#: for the subtraction, and 4 for exp's 2 ULP.
_PER_DISTANCE = 5
#: Near 1, a sigmoid has a rounded sum and a division of 2.5 ULP, which is 6u in all.
_SIGMOID_ROUNDINGS = 6


def _sum_of_exponentials(operand: Any, through: frozenset[str] = COPIES) -> Node | None:
    """The step Σexp that an operand comes from, if there is one."""
    if not isinstance(operand, Node):
        return None
    total = operand.comes_from(["sum"], through)
    return total if total and total.first.comes_from(["exp"]) else None


def with_maximum_taken_off(step: Step, y: Real) -> Real:
    """For x / Σexp and x - log Σexp: accept NaN too where the sum is +∞.

    A kernel that first subtracts the row's maximum meets ∞ - ∞ there.
    """
    other = step.node.args["other"]
    through = COPIES if step.node.op == "div" else COPIES | {"log"}
    if _sum_of_exponentials(other, through):
        return also(y, step.real(other).value == np.inf, np.nan)
    return y


def _normalising_sum(exp: Node) -> Node | None:
    """The sum by which this exp's results are divided. None if they are not part of a softmax."""
    total = exp.goes_into(["sum"])
    if total and total.goes_into(("div", "log", "reciprocal")):
        return total
    # The sum may be over another exp step. In attention, the division may follow a matrix product.
    division = exp.goes_into(["div"], through=COPIES | {"mm", "bmm"})
    return _sum_of_exponentials(division.args["other"]) if division else None


def with_error_of_weights(step: Step, terms: Real) -> Real:
    """For an exp that gives the terms of a softmax: allow the errors of a stable softmax.

    A kernel computes the weight, term / sum, and not the term. The weight may underflow, and its
    error grows with the score's distance below the row's maximum. Both errors are multiplied by the
    sum, and added to the term's bounds.
    """
    node = step.node
    total = _normalising_sum(node)
    if not total or total.first.shape != node.shape:
        return terms
    sums = terms.value.sum(axes_of(total.args.get("dim"), node), keepdims=True)
    precision = step.precision

    def error(terms: Array, sums: Array) -> Array:
        # A weight far below the least subnormal becomes 0, so its error is limited by its own
        # value.
        lost = _UNDERFLOWS * np.minimum(precision.underflow * sums, 2 * terms)
        # log(sum / term) is at least the distance below the maximum. Past SATURATED, exp gives 0.
        distance = np.fmin(np.log(sums / terms), SATURATED)
        rounding = _PER_DISTANCE * precision.u * distance * terms
        return np.where(np.isfinite(sums), lost + rounding, 0)

    return terms.within(error, terms, sums).clamp(low=0)


def with_slope_from_the_result(step: Step, y: Real) -> Real:
    """For the step grad·e in the backward pass of a sigmoid s = 1 / (1 + e), where e is an exp.

    A kernel computes e / (1 + e) as 1 - s, which has the absolute error of its stored s. That is
    the same as an error in e that is (1 + e) times as large, so y is widened by grad times that.
    """
    grad, e = step.node.first, step.node.args["other"]
    if not (step.node.is_backward and isinstance(e, Node)):
        return y
    exp = e.comes_from(["exp"])
    if exp is None or exp.is_backward:
        return y
    total = exp.goes_into(["add"])
    if not (total and total.args["other"] == 1 and total.goes_into(("div", "reciprocal"))):
        return y  # the forward pass is not 1 / (1 + e)
    error_of_storing = 2.0 ** -limits(total.dtype).digits
    error = _SIGMOID_ROUNDINGS * step.precision.u + error_of_storing
    return y.within(lambda grad, e: error * abs(grad) * (1 + e), step.real(grad), step.real(e))
