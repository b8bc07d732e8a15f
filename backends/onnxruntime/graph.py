"""ONNX models, written as expressions over NumPy arrays: `op.Sqrt(op.Abs(x))`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from opcert.specs.dtypes import Array, DType

#: ONNX Runtime refuses versions newer than it knows, and onnx's defaults run ahead of it.
OPSET, IR_VERSION = 22, 10


@dataclass(frozen=True, eq=False)
class Expression:
    """An ONNX operator applied to its inputs."""

    op_type: str
    #: Expressions, arrays, and None for an optional input that is omitted.
    inputs: tuple[Any, ...]
    attrs: tuple[tuple[str, Any], ...]


class _Operators:
    def __getattr__(self, op_type: str) -> Callable[..., Expression]:
        def applied(*inputs: Any, **attrs: Any) -> Expression:
            hashable = {k: tuple(v) if isinstance(v, list) else v for k, v in attrs.items()}
            return Expression(op_type, inputs, tuple(hashable.items()))

        return applied


#: Any operator of ONNX, by name.
op = _Operators()


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class ModelNode(NamedTuple):
    """A node of a model, with the names of its inputs and outputs."""

    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: tuple[tuple[str, Any], ...]


class OnnxModel(NamedTuple):
    """A hashable model. It has no shapes or values, so that one session serves many calls."""

    steps: tuple[ModelNode, ...]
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


def traced(
    result: Expression | Sequence[Expression], count: int
) -> tuple[OnnxModel, dict[str, Array]]:
    """The model of an expression, and the array for each of its inputs, by name.

    The model has `count` outputs. They are those of one expression, or one from each of several.
    """
    steps: list[ModelNode] = []
    feeds: dict[str, Array] = {}
    # By each value's id. In ONNX, an input that is left out has an empty name.
    known_names: dict[int, tuple[str, ...]] = {id(None): ("",)}

    def names_of(value: Any, outputs: int = 1) -> tuple[str, ...]:
        """The names of a value's outputs. A new expression adds a node; a new array, an input."""
        if id(value) in known_names:
            return known_names[id(value)]
        if isinstance(value, Expression):
            inputs = tuple(names_of(operand)[0] for operand in value.inputs)
            names = tuple(f"step{len(steps)}.{i}" for i in range(outputs))
            steps.append(ModelNode(value.op_type, inputs, names, value.attrs))
        else:
            names = (f"input{len(feeds)}",)
            feeds[names[0]] = np.asarray(value, order="C")
        known_names[id(value)] = names
        return names

    if isinstance(result, Expression):
        outputs = names_of(result, count)
    else:
        outputs = tuple(names_of(expression)[0] for expression in result)
    inputs = tuple((name, array.dtype) for name, array in feeds.items())
    return OnnxModel(tuple(steps), inputs, outputs), feeds
