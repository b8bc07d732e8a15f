"""Integers and masks. PyTorch computes them, and they are exact unless an operand is uncertain.

An element is *uncertain* if right kernels may differ on it, as on `x > 0` for a computed x that is
near 0. A tensor with such elements is a `Real` of whole numbers, and any other is a plain array.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from opcert.backends.torch.tensors import to_numpy, to_tensor
from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step, Value
from opcert.reference.tracing.threads import one_thread_if_small
from opcert.specs.dtypes import Array, DType


def run_in_pytorch(node: Node, tensor_of: Callable[[Node], torch.Tensor], **changes: Any) -> Array:
    """Runs a node's operator in PyTorch, and returns the node's result.

    `tensor_of` gives the tensor for each operand. `changes` replace arguments, by name.
    """
    args = {name: _argument(value, tensor_of) for name, value in (node.args | changes).items()}
    if args.get("device") is not None:
        args["device"] = torch.device("cpu")
    with one_thread_if_small(sum(prod(x.shape) for x in (node, *node.operands))):
        result = node.function(**args)
    return to_numpy(result[node.output] if isinstance(result, list | tuple) else result)


def _argument(value: Any, tensor_of: Callable[[Node], torch.Tensor]) -> Any:
    if isinstance(value, list | tuple):
        return [_argument(item, tensor_of) for item in value]
    return tensor_of(value) if isinstance(value, Node) else value


def exact_tensor(step: Step, node: Node) -> torch.Tensor:
    """A node's exact value, in its own dtype."""
    value = step.value(node)
    return to_tensor(value.value.astype(node.dtype) if isinstance(value, Real) else value)


def uncertain(step: Step, node: Node) -> Array:
    """Marks the elements of a node on which right kernels may differ."""
    if not isinstance(step.value(node), Real):
        return np.zeros((), bool)
    lo, hi, open = step.real(node).settled()
    return np.asarray(open | (lo < hi))


def by_torch(step: Step) -> Value:
    """PyTorch's result, for an integer or a mask with no rule. Open: an operand is uncertain."""
    node = step.node
    values = run_in_pytorch(node, partial(exact_tensor, step))
    open = np.zeros((), bool)
    for operand in node.operands:
        marks = uncertain(step, operand)
        open = open | (marks if node.pointwise else marks.any())
    return Real(values, step.precision).open_where(open) if open.any() else values


def between(step: Step, value: Array, lo: Array, hi: Array, dtype: DType | None = None) -> Value:
    """Whole numbers whose exact result is `value`, and for which `lo` to `hi` is accepted.

    If no element is uncertain, this is a plain array of `dtype`, by default the node's.
    """
    value, lo, hi = np.broadcast_arrays(value, lo, hi)
    if np.array_equal(lo, hi):
        return value.astype(dtype or step.node.dtype)
    exact = step.precision.exact
    bounds = Settled(lo.astype(exact), hi.astype(exact), np.zeros(value.shape, bool))
    return settled_later(value, step.precision, lambda: bounds)
