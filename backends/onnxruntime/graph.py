"""ONNX graphs, written as expressions over NumPy arrays: `op.Sqrt(op.Abs(x))`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from opcert.specs.dtypes import Array, DType

#: ONNX Runtime refuses versions newer than it knows, and onnx's defaults run ahead of it.
OPSET, IR_VERSION = 22, 10


@dataclass(frozen=True, eq=False)
class Node:
    op_type: str
    #: Nodes, arrays, and None for an optional input that is left out.
    inputs: tuple[Any, ...]
    attrs: tuple[tuple[str, Any], ...]


class _Operators:
    def __getattr__(self, op_type: str) -> Callable[..., Node]:
        def node(*inputs: Any, **attrs: Any) -> Node:
            frozen = ((k, tuple(v) if isinstance(v, list) else v) for k, v in attrs.items())
            return Node(op_type, inputs, tuple(frozen))

        return node


#: Any operator of ONNX, by name.
op = _Operators()


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Step(NamedTuple):
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: tuple[tuple[str, Any], ...]


class Graph(NamedTuple):
    """It holds no shape and no value, so that one session serves many calls."""

    steps: tuple[Step, ...]
    inputs: tuple[tuple[str, DType], ...]
    outputs: tuple[str, ...]

    def serialised(self) -> bytes:
        nodes = [
            helper.make_node(step.op_type, step.inputs, step.outputs, **dict(step.attrs))
            for step in self.steps
        ]
        inputs = [helper.make_tensor_value_info(n, element_type(t), None) for n, t in self.inputs]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(nodes, "opcert", inputs, outputs)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return bytes(model.SerializeToString())


def traced(result: Node | Sequence[Node], count: int) -> tuple[Graph, dict[str, Array]]:
    """The graph of `count` outputs, which come from one node or from one each, and its feeds."""
    steps: list[Step] = []
    feeds: dict[str, Array] = {}
    names: dict[int, tuple[str, ...]] = {id(None): ("",)}

    def visit(value: Any, outputs: int = 1) -> tuple[str, ...]:
        if id(value) in names:
            return names[id(value)]
        if isinstance(value, Node):
            inputs = tuple(visit(one)[0] for one in value.inputs)
            named = tuple(f"step{len(steps)}.{i}" for i in range(outputs))
            steps.append(Step(value.op_type, inputs, named, value.attrs))
        else:
            named = (f"input{len(feeds)}",)
            feeds[named[0]] = np.asarray(value, order="C")
        return names.setdefault(id(value), named)

    outputs = visit(result, count) if isinstance(result, Node) else [visit(n)[0] for n in result]
    inputs = tuple((name, array.dtype) for name, array in feeds.items())
    return Graph(tuple(steps), inputs, tuple(outputs)), feeds
