"""Activation functions."""

from opcert.backends.base import Unsupported
from opcert.backends.onnxruntime.graph import Expression, op
from opcert.specs.dtypes import Array


def elu(x: Array, alpha: float, scale: float, input_scale: float) -> Expression:
    if input_scale != 1:
        raise Unsupported("ONNX's Elu and Selu have no input_scale")
    return op.Elu(x, alpha=alpha) if scale == 1 else op.Selu(x, alpha=alpha, gamma=scale)


OPERATORS = {
    "Relu": op.Relu,
    "LeakyRelu": lambda x, negative_slope: op.LeakyRelu(x, alpha=negative_slope),
    "Elu": elu,
    "Sigmoid": op.Sigmoid,
    "HardSigmoid": op.HardSigmoid,
    "HardSwish": op.HardSwish,
    "Softplus": op.Softplus,
    "Mish": op.Mish,
    "Gelu": lambda x: op.Gelu(x, approximate="tanh"),
    "GeluV2": op.Gelu,
}
