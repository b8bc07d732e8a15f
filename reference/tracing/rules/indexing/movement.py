"""Operators that move elements, or add them up by index.

PyTorch runs the operator on the elements' positions in place of their values. That shows where each
element goes, and its bounds go with it. An index is *uncertain* if right kernels may differ on it,
as on the argmax of computed values.
"""

from functools import partial
from typing import Any

import numpy as np
import torch

from opcert.reference.arithmetic.real import Real, rearranged
from opcert.reference.tracing.graph import VIEW, WRITE, Node
from opcert.reference.tracing.rules.integers import exact_tensor, run_in_pytorch, uncertain
from opcert.reference.tracing.rules.reducing.contractions import added_up
from opcert.reference.tracing.rules.step import Step, Value, rule
from opcert.specs.dtypes import Array

#: Each element of their results is an element of an operand, a given number, or 0.
_MOVES = """
    cat stack flip roll repeat tril triu constant_pad_nd im2col pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d upsample_nearest1d upsample_nearest2d upsample_nearest3d diag_embed
    embedding gather index index_select masked_select take slice_scatter select_scatter
    diagonal_scatter index_copy index_fill masked_scatter slice_backward select_backward
    diagonal_backward channel_shuffle split_with_sizes_copy _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d
""".split()  # noqa: SIM905
#: The gradient of each of these operators adds up the gradients of the copies of an element.
_GATHERS = """
    embedding_dense max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
    adaptive_max_pool3d reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
""".split()  # noqa: SIM905
#: The arguments that say where elements go. All other tensors are moved.
_INDEX_ARGUMENTS = ("index", "indices", "mask")


@rule(VIEW, WRITE, exact=True)
def in_memory(step: Step, first: Node, **others: Node) -> Value:
    """A view, or a write to part of a tensor. `node.function` does it on any NumPy arrays."""
    node = step.node
    if not any(isinstance(step.value(operand), Real) for operand in node.operands):
        return np.asarray(node.function(*map(step.value, node.operands)))
    return rearranged(node.function, *map(step.unrounded, node.operands))


@rule("clone", exact=True)
def clone(step: Step, x: Node) -> Real:
    return step.unrounded(x)


@rule("fill", exact=True)
def fill(step: Step, x: Node, value: Any) -> Real:
    return step.unrounded(value)


@rule(*_MOVES, exact=True)
def moved(step: Step, first: Any, **others: Any) -> Real:
    """Any operator that only moves elements. Open: results that an uncertain index may reach.

    The elements of all operands are numbered from 1, and 0 stands for a zero that the operator
    adds. For cat([a, b]) with two elements each, PyTorch runs cat([[1, 2], [3, 4]]). Its result
    says which element each result is.
    """
    node = step.node
    parts: list[Real] = []
    changes: dict[str, Any] = {}

    def positions(operand: Any) -> Any:
        """Adds an operand to `parts`, and returns the numbers of its elements, in its shape."""
        start = 1 + sum(part.size for part in parts)
        parts.append(step.unrounded(operand))
        if not isinstance(operand, Node):
            return float(start)
        return torch.arange(start, start + parts[-1].size, dtype=torch.float64).view(operand.shape)

    for name, value in node.args.items():
        is_data = isinstance(value, Node) or name in ("tensors", "value")
        if is_data and name not in _INDEX_ARGUMENTS:
            is_list = isinstance(value, list)
            changes[name] = list(map(positions, value)) if is_list else positions(value)
    index = run_in_pytorch(node, partial(exact_tensor, step), **changes).astype(np.intp)

    def gathered(*arrays: Array) -> Array:
        flat = [np.zeros(1, arrays[0].dtype), *(array.ravel() for array in arrays)]
        return np.asarray(np.concatenate(flat)[index])

    return rearranged(gathered, *parts).open_where(_reached_by_uncertain_index(step))


def _reached_by_uncertain_index(step: Step) -> Any:
    """Marks the results that an uncertain index may reach. For most operators, that is all."""
    op, shape, args = step.node.op, step.node.shape, step.node.args
    marks = []
    for name in _INDEX_ARGUMENTS:
        given = args.get(name)
        for node in given if isinstance(given, list) else [given]:
            if isinstance(node, Node):
                marks.append(uncertain(step, node))
    if not any(mark.any() for mark in marks):
        return False
    # A few operators confine the effect: to one element, one embedding, one plane or one line.
    if op == "gather":
        return marks[0]
    if op == "embedding":
        return marks[0][..., None]
    if "max_pool" in op:
        return marks[0].any(tuple(range(-2 if "2d" in op else -3, 0)), keepdims=True)
    if op in ("scatter", "scatter_add"):
        lines = marks[0].any(args["dim"], keepdims=True)
        if all(length in (1, size) for length, size in zip(lines.shape, shape, strict=False)):
            return lines
    return True


@rule("scatter", exact=True)
def scatter(step: Step, x: Node, dim: int, index: Node, src: Any = None, value: Any = None) -> Real:
    """Open: an element that is written twice, since either write may come last."""
    result = moved(step, x)
    if src is None:
        return result
    writes = torch.zeros(x.shape).scatter_add(dim, exact_tensor(step, index), torch.ones(src.shape))
    return result.open_where(writes.numpy() > 1)


@rule("index_put", exact=True)
def index_put(step: Step, x: Node, indices: Any, values: Node, accumulate: bool) -> Real:
    """Open: an element that is written twice, since either write may come last."""
    if accumulate:
        step.rounds = True
        return added_up(step, "self", "values").open_where(_reached_by_uncertain_index(step))
    counts = {"self": torch.zeros(x.shape), "values": torch.ones(values.shape), "accumulate": True}
    # Count the writes to each element, by accumulating ones into zeros.
    writes = run_in_pytorch(step.node, partial(exact_tensor, step), **counts)
    return moved(step, x).open_where(writes > 1)


@rule("scatter_add")
def scatter_add(step: Step, x: Node, dim: int, index: Node, src: Node) -> Real:
    return added_up(step, "self", "src").open_where(_reached_by_uncertain_index(step))


@rule(*(f"{name}_backward" for name in _GATHERS))
def gradient_of_gather(step: Step, grad: Node, **others: Any) -> Real:
    return added_up(step, "grad_output").open_where(_reached_by_uncertain_index(step))
