"""Softmax and its logarithm."""

from opcert.backends.base import Unsupported
from opcert.backends.onnxruntime.graph import Expression, op
from opcert.specs.dtypes import Array


def only_axis(axes: list[int]) -> int:
    if len(axes) > 1:
        raise Unsupported("ONNX takes a softmax along one axis only")
    return axes[0] if axes else -1


def softmax(x: Array, axes: list[int], half_to_float: bool, dim: int) -> Expression:
    if half_to_float:
        raise Unsupported("ONNX's Softmax keeps its dtype")
    return op.Softmax(x, axis=only_axis(axes) if dim == -1 else dim)


OPERATORS = {
    "SoftmaxV2": softmax,
    "LogSoftmaxV2": lambda x, axes: op.LogSoftmax(x, axis=only_axis(axes)),
}
