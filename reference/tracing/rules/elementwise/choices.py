"""Operators that pick one of their operands for each element."""

from typing import Any

from opcert.reference.arithmetic.combining import either, where
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementwise import maximum, minimum
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.elementwise.comparisons import compared
from opcert.reference.tracing.rules.step import Step, Value, rule


def chosen(condition: Value, a: Real, b: Real) -> Real:
    """a where the condition is true, b where it is false, and either where it is uncertain."""
    if not isinstance(condition, Real):
        return where(condition, a, b)
    lo, hi, open = condition.settled()
    # An uncertain mask is a `Real` of 0 and 1. Accept the result for the exact mask, for the mask
    # with every uncertain element false, and for the mask with every one true.
    masks = condition.value != 0, (lo != 0) & ~open, (hi != 0) | open
    return either(*(where(mask, a, b) for mask in masks))


@rule("where", exact=True)
def where_(step: Step, condition: Node, self: Any, other: Any) -> Real:
    return chosen(step.value(condition), step.unrounded(self), step.unrounded(other))


@rule("masked_fill", exact=True)
def masked_fill(step: Step, x: Node, mask: Node, value: Any) -> Real:
    return chosen(step.value(mask), step.unrounded(value), step.unrounded(x))


@rule("threshold", exact=True)
def threshold(step: Step, x: Node, threshold: float, value: float) -> Real:
    below = compared(step, "le", step.real(x), step.real(threshold))
    return chosen(below, step.unrounded(value), step.unrounded(x))


@rule("threshold_backward", exact=True)
def threshold_backward(step: Step, grad: Node, self: Node, threshold: float) -> Real:
    below = compared(step, "le", step.real(self), step.real(threshold))
    return chosen(below, step.real(0), step.unrounded(grad))


@rule("clamp", "clamp_min", "clamp_max", exact=True)
def clamp(step: Step, x: Node, min: Any = None, max: Any = None) -> Real:
    y = step.unrounded(x)
    if min is not None:
        y = maximum(y, step.unrounded(min))
    if max is not None:
        y = minimum(y, step.unrounded(max))
    return y


@rule("hardtanh", exact=True)
def hardtanh(step: Step, x: Node, min_val: float, max_val: float) -> Real:
    return clamp(step, x, min_val, max_val)


@rule("relu", exact=True)
def relu(step: Step, x: Node) -> Real:
    return clamp(step, x, min=0)


@rule("maximum", "minimum", exact=True)
def extreme_of_two(step: Step, x: Node, other: Node) -> Real:
    return clamp(step, x, min=other) if step.node.op == "maximum" else clamp(step, x, max=other)
