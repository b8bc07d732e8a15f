"""Sums, products, powers and elementary functions, element by element.

A *run* is a chain of sums, such as a + b - c, or of products and quotients. A kernel may compute it
in any order. The `with_...` functions from freedoms/ each widen a result if the steps around it can
be rearranged in some other way, and otherwise return it unchanged.
"""

from collections.abc import Callable, Collection
from functools import reduce
from math import log as ln
from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives import elementary, elementwise
from opcert.reference.primitives.elementary import SATURATED
from opcert.reference.primitives.elementwise import product, quotient
from opcert.reference.tracing.graph import SOFTMAXES, SUMS, Node
from opcert.reference.tracing.rules.elementwise.cross_entropy import with_one_incoming_error
from opcert.reference.tracing.rules.freedoms.rearranging import (
    with_constants_moved,
    with_factor_taken_out,
    with_like_terms_collected,
)
from opcert.reference.tracing.rules.freedoms.written_out import (
    with_error_of_weights,
    with_maximum_taken_off,
    with_slope_from_the_result,
)
from opcert.reference.tracing.rules.step import Step, rule

#: A run of sums or of products is split into at most this many terms or factors.
_LONGEST_RUN = 6


def _continues_run(step: Step, operand: Any, ops: Collection[str]) -> bool:
    """Whether an operand is an earlier step of the same run, with no narrow rounding between."""
    if not isinstance(operand, Node) or operand.op not in ops or operand.dtype != step.node.dtype:
        return False
    has_options = operand.args.get("alpha", 1) != 1 or operand.args.get("rounding_mode")
    is_square = operand.first is operand.args["other"]
    return not has_options and not is_square and operand.dtype.itemsize >= 4 and step.is_float


def _run(step: Step, ops: Collection[str]) -> list[tuple[Any, bool]]:
    """The operands of the run that ends in this step, each with whether it is a divisor.

    For a * b / c, that is [(a, False), (b, False), (c, True)]. A divisor is never split further.
    """
    parts = [(step.node, False)]
    k = 0
    while k < len(parts) < _LONGEST_RUN:
        node, divides = parts[k]
        if node is step.node or (not divides and _continues_run(step, node, ops)):
            # Replace the step by its two operands. The first of them is examined next.
            parts[k : k + 1] = [(node.first, False), (node.args["other"], node.op == "div")]
        else:
            k += 1
    return parts


@rule(*SUMS)
def add(step: Step, x: Any, other: Any, alpha: float = 1) -> Real:
    """x + alpha·other for add, x - alpha·other for sub, and other - alpha·x for rsub.

    A run of sums may be added in any order. Open: only some orders overflow.
    """
    a, b = step.real(x), step.real(other)
    if step.node.op == "rsub":
        a, b = b, a
    if alpha != 1:
        b = b * step.factor(alpha)
    y = a + b if step.node.op == "add" else a - b
    if step.node.goes_into(SOFTMAXES):
        # A kernel may skip what a mask of -∞ hides, and so never see a NaN there.
        y = y.open_where(np.isnan(y.value) & ((a.value == -np.inf) | (b.value == -np.inf)))
    if step.node.op == "sub":
        y = with_one_incoming_error(step, with_maximum_taken_off(step, y))
    y = with_factor_taken_out(step, with_like_terms_collected(step, y))
    terms = _run(step, SUMS)
    if alpha != 1 or len(terms) < 3:
        return y
    size = reduce(np.add, (np.abs(step.real(term).value) for term, _ in terms))  # Σ|term|
    # Each of the n - 1 additions errs by at most u·Σ|term|. Later steps allow for the last one.
    error = (len(terms) - 2) * step.precision.u
    return y.within(lambda size: error * size, size).open_where(step.precision.overflows(size))


@rule("mul")
def multiply(step: Step, x: Any, other: Any) -> Real:
    if x is other:  # a square, whose two factors have the same error
        real = step.real(x)
        return real * real
    y = _in_any_order(step) or step.factor(x) * step.factor(other)
    return with_constants_moved(step, with_slope_from_the_result(step, y))


@rule("div")
def divide(step: Step, x: Any, other: Any, rounding_mode: str | None = None) -> Real:
    if rounding_mode:
        return _whole_quotient(step, x, other, rounding_mode)
    y = _in_any_order(step) or quotient(step.factor(x), step.factor(other))
    return with_constants_moved(step, with_maximum_taken_off(step, y))


def _whole_quotient(step: Step, x: Any, other: Any, rounding_mode: str) -> Real:
    """A division with a `rounding_mode`, which is "floor" or "trunc"."""
    a, b = step.real(x), step.real(other)
    if _is_constant(other):  # on CUDA, PyTorch multiplies by its reciprocal
        y = quotient(a, b).apply(getattr(np, rounding_mode))
        return y.open_where(np.isinf(a.value) | np.isinf(b.value))
    if rounding_mode == "trunc":
        return elementwise.truncated_quotient(a, b)
    # PyTorch's floor goes through fmod, which makes NaN of ∞.
    return elementwise.floored_quotient(a, b).open_where(np.isinf(a.value))


def _is_constant(operand: Any) -> bool:
    """Whether an operand is a single number that does not depend on the inputs."""
    if not isinstance(operand, Node):
        return True
    return prod(operand.shape) == 1 and not operand.depends_on_inputs


def _in_any_order(step: Step) -> Real | None:
    """The product of a run of three factors or more, or None if the step ends no such run."""
    parts = _run(step, ("mul", "div"))
    if len(parts) < 3:
        return None
    factors = []
    for part, divides in parts:
        factor = step.factor(part)
        # A kernel may multiply by the divisor's reciprocal, or divide at another point in the run.
        factors.append(quotient(1, factor).within_roundings(2) if divides else factor)
    y: Real = product(*factors)
    return y


@rule("neg", exact=True)
def negative(step: Step, x: Node) -> Real:
    return -step.unrounded(x)


@rule("abs", exact=True)
def absolute(step: Step, x: Node) -> Real:
    return abs(step.unrounded(x))


@rule("pow")
def power(step: Step, x: Any, exponent: Any) -> Real:
    primitive = elementary.constant_power if _is_constant(exponent) else elementary.power
    return primitive(step.real(x), step.real(exponent))


@rule("lerp")
def lerp(step: Step, x: Node, end: Node, weight: Any) -> Real:
    return elementwise.lerp(step.real(x), step.real(end), step.real(weight))


@rule("reciprocal")
def reciprocal(step: Step, x: Node) -> Real:
    return elementwise.reciprocal(step.real(x))


@rule("rsqrt")
def rsqrt(step: Step, x: Node) -> Real:
    """Alone, it is one function. Fused, as in a norm, many kernels compute 1 / sqrt(x)."""
    primitive = elementary.rsqrt if step.is_alone else elementary.reciprocal_of_root
    return primitive(step.real(x))


@rule("expm1", "log", "log1p", "log2", "log10", "sqrt", "sigmoid", "erf", "erfc")
@rule("sin", "cos", "tan", "asin", "acos", "atan")
@rule("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
def elementary_function(step: Step, x: Node) -> Real:
    """Each operator has the name of its primitive."""
    primitive: Callable[[Real], Real] = getattr(elementary, step.node.op)
    return primitive(step.real(x))


@rule("exp")
def exp(step: Step, x: Node) -> Real:
    y = elementary.exp(step.real(x))
    return y if step.is_alone else with_error_of_weights(step, _with_error_past_the_range(y))


@rule("exp2")
def exp2(step: Step, x: Node) -> Real:
    t = (step.real(x) * ln(2)).within_roundings(1)
    return _with_error_past_the_range(elementary.exp(t))


def _with_error_past_the_range(y: Real) -> Real:
    """Adds exp's relative error for the part of y = e^t that is above the greatest float.

    The budget is in ULP, and a ULP stops growing at the greatest float. But a later step may use
    the true e^t beyond it. The largest budget is used, which is the one at |t| = SATURATED.
    """
    precision = y.precision
    if not precision.overflows(y.value).any():
        return y
    ulps = np.minimum(elementary.exp_budget(np.array(SATURATED)), precision.budget)
    return y.within(lambda y: 2 * precision.u * ulps * (y - precision.max).clip(0), y)
