"""Computes the steps of a graph in order. One such pass is a *walk*."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real, settled_later
from opcert.reference.tracing.graph import CONSTANT, COPIES, UNSET, Node
from opcert.reference.tracing.rules import RULES
from opcert.reference.tracing.rules.integers import by_torch
from opcert.reference.tracing.rules.step import NodeValue, Step, Value
from opcert.specs.dtypes import is_float

#: Bounds are computed lazily, by recursion, so a long chain is settled after this many steps.
_DEEPEST = 24


def walk(
    nodes: list[Node],
    precision: Precision,
    known: dict[Node, NodeValue],
    compute: Callable[[Step], Value],
) -> dict[Node, NodeValue]:
    """Computes each of the `nodes` by `compute`, and returns their values with the `known` ones.

    `known` must have every operand that is not itself among the `nodes`.
    """
    held = dict(known)
    # For each node, the length of the longest chain of steps since bounds were last settled.
    depths: dict[Node, int] = {}
    for node in nodes:
        # A step that mixes elements gets a copy of `held`, because its lazy bounds may refer to the
        # `Step`. With `held` itself that would be a reference cycle, and the arrays would stay in
        # memory until the garbage collector ran.
        step = Step(node, precision, held if node.pointwise or node.op in COPIES else dict(held))
        value = compute(step)
        depths[node] = 1 + max((depths.get(operand, 0) for operand in node.operands), default=0)
        if depths[node] > _DEEPEST and isinstance(value, Real):
            value = settled(value)
            depths[node] = 0
        held[node] = NodeValue(value, step.rounds)
    return held


def by_rule(step: Step) -> Value:
    """The value of a step, by its rule. PyTorch itself computes integers from exact integers."""
    node = step.node
    if node.op == CONSTANT:
        values: Value = Real(node.first, step.precision) if is_float(node.dtype) else node.first
        return values
    if node.op == UNSET:  # uninitialised memory may contain anything
        return Real(np.zeros(node.shape), step.precision).open_where(True)
    rule = RULES.get(node.op)
    # The recorder has decomposed or refused every float step with no rule, so this one gives
    # integers or a mask.
    if rule is None or not rule.takes(node.function):
        return by_torch(step)
    has_reals = any(isinstance(step.value(operand), Real) for operand in node.operands)
    if rule.is_aten and not has_reals and not step.is_float:
        return by_torch(step)
    value: Value = shaped(rule.apply(step), node)
    return value


def shaped(value: Any, node: Node) -> Any:
    """A value in its node's shape. A rule may keep the axes it reduces, and need not broadcast."""
    if value.shape == node.shape:
        return value
    if not np.prod(node.shape):  # such as the statistics that a batch norm does not save
        return value.reshape(-1)[:0].reshape(node.shape)
    if value.size == np.prod(node.shape):
        return value.reshape(node.shape)
    if isinstance(value, Real):
        return value.moved(lambda x: np.broadcast_to(x, node.shape))
    return np.broadcast_to(value, node.shape)


def settled(real: Real) -> Real:
    """The same `Real` with its bounds computed now, so that it no longer needs earlier steps."""
    if real.is_exact:
        return real
    bounds = real.settled()
    return settled_later(real.value, real.precision, lambda: bounds, real.open)
