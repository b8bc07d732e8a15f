"""Running a graph on `Real`s, which gives each output with its bounds."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from opcert.reference.arithmetic.combining import with_nonfinite
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.tracing.graph import INPUT, Graph, Node
from opcert.reference.tracing.overflow import with_true_values
from opcert.reference.tracing.rules.step import Step, Value
from opcert.reference.tracing.walk import by_rule, walk
from opcert.specs.dtypes import Array, rounded


def evaluate(graph: Graph, inputs: Sequence[Value], precision: Precision) -> list[Value]:
    """The graph's outputs. Floats are `Real`s, and so are integers on which kernels may differ."""

    def compute(step: Step) -> Value:
        node = step.node
        value: Value = inputs[node.first] if node.op == INPUT else by_rule(step)
        if node.is_backward and node.pointwise and isinstance(value, Real):
            return value.open_where(_made_nan(step, value))
        return value

    held = walk(graph.nodes, precision, known={}, compute=compute)
    # Correct the bounds wherever an exponential overflowed or underflowed.
    values = with_true_values(graph, held, precision)
    return [_output(node, value) for node, value in zip(graph.outputs, values, strict=True)]


def _made_nan(step: Step, result: Real) -> Array:
    """Marks where a step made a new NaN from operands that are not NaN, as ∞·0 does.

    In a gradient these elements are open, since another right formula may give a number there. NaN
    times 0 is marked too, since a kernel may skip what has no gradient, such as an ignored row.
    """
    is_nan = np.asarray(np.isnan(result.value))
    if not is_nan.any():
        return is_nan
    values = [x.value for x in map(step.value, step.node.operands) if isinstance(x, Real)]
    is_new = reduce(np.logical_and, (~np.isnan(value) for value in values), is_nan)
    if step.node.op != "mul":
        return is_new
    meets_zero = reduce(np.logical_or, (value == 0 for value in values), False)
    return np.asarray(is_new | (is_nan & meets_zero))


def _output(node: Node, value: Value) -> Value:
    """An output's final bounds. Where a gradient may be non-finite, accept NaN and ±∞ alike.

    Which of the three a kernel gives depends on how its formula is factored, and loss scaling
    treats them all the same. Any other output is returned unchanged.
    """
    if not (node.is_backward and isinstance(value, Real)):
        return value

    def bounds(select: Subset) -> list[Interval]:
        intervals = value.intervals(select)
        ends = (rounded(np.asarray(end), node.dtype) for pair in intervals for end in pair)
        return with_nonfinite(intervals, reduce(np.logical_or, (~np.isfinite(end) for end in ends)))

    return value.with_bounds(bounds)
