"""Sums, products, powers and elementary functions, element by element."""

from collections.abc import Callable, Collection
from functools import partial, reduce
from math import log as ln
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real, open_in
from opcert.reference.arithmetic.subsets import Interval, Subset, ends_of
from opcert.reference.primitives import elementary as functions
from opcert.reference.primitives.elementary import (
    FAST_OTHERS,
    SATURATED,
    product,
    quotient,
    sign_preserving_error,
    sqrt,
    with_fast_error,
)
from opcert.reference.tracing.graph import SOFTMAXES, SUMS, Node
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
from opcert.specs.dtypes import Array

#: A run of sums or of products is taken apart into at most this many terms or factors.
_LONGEST_RUN = 6


def _runs_on(step: Step, operand: Any, ops: Collection[str]) -> bool:
    """Whether an operand is an earlier step of the same run, with no narrow rounding between."""
    if not isinstance(operand, Node) or operand.op not in ops or operand.dtype != step.node.dtype:
        return False
    plain = operand.args.get("alpha", 1) == 1 and not operand.args.get("rounding_mode")
    is_square = operand.first is operand.args["other"]
    return plain and not is_square and operand.dtype.itemsize >= 4 and step.is_float


def _run(step: Step, ops: Collection[str]) -> list[tuple[Any, bool]]:
    """The operands of the run that ends in this step, each with whether it is a divisor."""
    parts, k = [(step.node, False)], 0
    while k < len(parts) < _LONGEST_RUN:
        node, divides = parts[k]
        if node is step.node or (not divides and _runs_on(step, node, ops)):
            parts[k : k + 1] = (node.first, False), (node.args["other"], node.op == "div")
        else:
            k += 1
    return parts


@rule(*SUMS)
def add(step: Step, x: Any, other: Any, alpha: float = 1) -> Real:
    """A run of sums may be taken in any order. Open: only some orders overflow."""
    a, b = map(step.real, (other, x) if step.node.op == "rsub" else (x, other))
    b = b if alpha == 1 else b * step.factor(alpha)
    y = a + b if step.node.op == "add" else a - b
    if step.node.goes_into(SOFTMAXES):
        # A kernel may skip what a mask of -∞ hides, and so never see a NaN there.
        y = y.open_where(np.isnan(y.value) & ((a.value == -np.inf) | (b.value == -np.inf)))
    if step.node.op == "sub":
        y = with_maximum_taken_off(step, y)
    y = with_factor_taken_out(step, with_like_terms_collected(step, y))
    if alpha != 1 or len(terms := _run(step, SUMS)) < 3:
        return y
    size = reduce(np.add, (np.abs(step.real(term).value) for term, _ in terms))
    error = (len(terms) - 2) * step.precision.u
    return y.within(lambda size: error * size, size).open_where(step.precision.overflows(size))


@rule("mul")
def multiply(step: Step, x: Any, other: Any) -> Real:
    if x is other:
        return square(step.real(x))
    y = _in_any_order(step) or step.factor(x) * step.factor(other)
    return with_constants_moved(step, with_slope_from_the_result(step, y))


@rule("div")
def divide(step: Step, x: Any, other: Any, rounding_mode: str | None = None) -> Real:
    if rounding_mode:
        y = quotient(step.real(x), step.real(other)).apply(getattr(np, rounding_mode))
        # PyTorch's floor goes through fmod, which makes NaN of ∞, and -1 of -1 / ∞.
        return y.open_where(np.isinf(step.real(x).value) | np.isinf(step.real(other).value))
    y = _in_any_order(step) or quotient(step.factor(x), step.factor(other))
    return with_constants_moved(step, with_maximum_taken_off(step, y))


def _in_any_order(step: Step) -> Real | None:
    """A run of three factors or more. A divisor may act through its reciprocal."""
    if len(parts := _run(step, ("mul", "div"))) < 3:
        return None
    factors = [(step.factor(part), divides) for part, divides in parts]
    y: Real = product(*(quotient(1, f).within_roundings(2) if d else f for f, d in factors))
    return y


def square(x: Real) -> Real:
    return x * x


@rule("neg", exact=True)
def negative(step: Step, x: Node) -> Real:
    return -step.unrounded(x)


@rule("abs", exact=True)
def absolute(step: Step, x: Node) -> Real:
    return abs(step.unrounded(x))


def power(x: Real, exponent: Real) -> Real:
    """The usual exponents cost what their products and roots do, and any other what Pow does."""
    if exponent.size == 1 and exponent.is_exact and exponent.ndim <= x.ndim:
        p = exponent.value.item()
        if p in (1, 2):
            return x if p == 1 else square(x)
        if p in (-1, -2):
            return quotient(1, power(x, x.lift(-p)))
        if abs(p) == 0.5:  # PyTorch takes the root, which differs from C's pow at -∞
            return (sqrt(x) if p > 0 else quotient(1, sqrt(x))).open_where(x.value == -np.inf)

    def bounds(select: Subset) -> list[Interval]:
        bases, powers = x.as_operand(select), exponent.as_operand(select)
        spans_zero = (bases[0] < 0) & (bases[1] > 0)
        select.leave_open(spans_zero & (powers[0] < 0))
        corners = [*ends_of(bases), np.where(spans_zero, 0, bases[0])]
        return [select.span([np.power(base, p) for base in corners for p in ends_of(powers)])]

    def ulps(y: Array) -> Array:
        return np.asarray(np.fmax(16, 3 + 7 * np.fmin(abs(np.log(abs(y))), SATURATED)))

    y = Real(np.power(x.value, exponent.value), x.precision, bounds, open_in(x, exponent))
    return y.within_ulps(ulps, y)


@rule("pow")
def pow_(step: Step, x: Any, exponent: Any) -> Real:
    return power(step.real(x), step.real(exponent))


def _monotonic(function: Callable[[Array], Array], ulps: float, x: Real) -> Real:
    return sign_preserving_error(x.apply(function), ulps)


def _logarithm(function: Callable[[Array], Array], x: Real) -> Real:
    """It may be another base's, times a constant."""
    return with_fast_error(_monotonic(function, 3, x).within_roundings(2), 2 * FAST_OTHERS)


def _exp(t: Real) -> Real:
    """A ULP stops growing at the greatest number, but a true value past it may err too."""
    y, precision = functions.exp(t), t.precision
    if not precision.overflows(y.value).any():
        return y
    error = (
        2 * precision.u * np.minimum(functions.exp_budget(np.array(SATURATED)), precision.budget)
    )
    return y.within(lambda y: error * (y - precision.max).clip(0), y)


#: The budgets in ULP are OpenCL's.
_FUNCTIONS: dict[str, Callable[[Real], Real]] = {
    **{name: getattr(functions, name) for name in ("expm1", "log", "log1p", "sqrt")},
    **{name: getattr(functions, name) for name in ("tanh", "sigmoid", "erf", "erfc", "sin", "cos")},
    "rsqrt": lambda x: quotient(1, sqrt(x)),  # which admits an rsqrt too
    "reciprocal": partial(quotient, 1),
    "exp": _exp,
    "exp2": lambda x: _exp((x * ln(2)).within_roundings(1)),
    "log2": partial(_logarithm, np.log2),
    "log10": partial(_logarithm, np.log10),
    "tan": lambda x: quotient(functions.sin(x), functions.cos(x)),
    "cosh": lambda x: _monotonic(np.cosh, 4, abs(x)),
    "sinh": partial(_monotonic, np.sinh, 4),
    **{f"a{name}": partial(_monotonic, getattr(np, f"arc{name}"), 5) for name in ("tan", "tanh")},
    **{
        f"a{name}": partial(_monotonic, getattr(np, f"arc{name}"), 4)
        for name in ("sin", "cos", "sinh", "cosh")
    },
}


@rule(*_FUNCTIONS)
def elementary(step: Step, x: Node) -> Real:
    y = _FUNCTIONS[step.node.op](step.real(x))
    return with_error_of_weights(step, y) if step.node.op == "exp" else y
