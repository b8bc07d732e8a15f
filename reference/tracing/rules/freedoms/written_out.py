"""A softmax or a sigmoid that the reference writes out with `exp`.

A kernel may compute it as it would the operator of that name, and so gets these freedoms.
"""

from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import also
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementary import SATURATED
from opcert.reference.tracing.graph import COPIES, Node
from opcert.reference.tracing.rules.step import Step, axes_of
from opcert.specs.dtypes import Array, limits

#: What a weight may lose to underflow, in least numbers: 3 ULP for exp, and 2.5 for the division.
_UNDERFLOWS = 5.5
#: Roundings for each unit that a score is below the maximum: 1 for the difference, 2 ULP for exp.
_PER_DISTANCE = 5
#: Near 1, a sigmoid has a rounded sum and a division of 2.5 ULP, which is 6u in all.
_SIGMOID_ROUNDINGS = 6


def _sum_of_exponentials(operand: Any, through: frozenset[str] = COPIES) -> Node | None:
    total = operand.comes_from(["sum"], through) if isinstance(operand, Node) else None
    return total if total and total.first.comes_from(["exp"]) else None


def with_maximum_taken_off(step: Step, y: Real) -> Real:
    """Let x / Σexp or x - log Σexp be NaN in a row with +∞, as it is once the maximum is off."""
    other = step.node.args["other"]
    if _sum_of_exponentials(other, COPIES if step.node.op == "div" else COPIES | {"log"}):
        return also(y, step.real(other).value == np.inf, np.nan)
    return y


def with_error_of_weights(step: Step, terms: Real) -> Real:
    """Widen an exp that gives the terms of a softmax, which a kernel holds as shares of 1."""
    node = step.node
    total = node.goes_into(["sum"])
    if not (total and total.goes_into(("div", "log", "reciprocal"))):
        division = node.goes_into(["div"], COPIES | {"mm", "bmm"})
        total = _sum_of_exponentials(division.args["other"]) if division else None
    if not total or total.first.shape != node.shape:
        return terms
    sums = terms.value.sum(axes_of(total.args.get("dim"), node), keepdims=True)
    precision = step.precision

    def error(terms: Array, sums: Array) -> Array:
        # A share that is far below the least number is 0, and so errs only by itself.
        lost = _UNDERFLOWS * np.minimum(precision.underflow * sums, 2 * terms)
        distance = np.fmin(np.log(sums / terms), SATURATED)
        return np.where(np.isfinite(sums), lost + _PER_DISTANCE * precision.u * distance * terms, 0)

    return terms.within(error, terms, sums).clamp(low=0)


def with_slope_from_the_result(step: Step, y: Real) -> Real:
    """Widen the product with e in the gradient of s = 1 / (1 + e).

    A kernel takes e / (1 + e) as 1 - s, which has the absolute error of the s that it stored.
    """
    grad, e = step.node.first, step.node.args["other"]
    if not (step.node.is_backward and isinstance(e, Node)):
        return y
    power = e.comes_from(["exp"])
    if power is None or power.is_backward:
        return y
    total = power.goes_into(["add"])
    if not (total and total.args["other"] == 1 and total.goes_into(("div", "reciprocal"))):
        return y
    error = _SIGMOID_ROUNDINGS * step.precision.u + 2.0 ** -limits(total.dtype).digits
    return y.within(lambda grad, e: error * abs(grad) * (1 + e), step.real(grad), step.real(e))
