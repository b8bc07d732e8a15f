"""Activation functions."""

from typing import Any

from jax import nn

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped


def elu(x: Any, alpha: float, scale: float, input_scale: float) -> Any:
    if (scale, input_scale) != (1, 1):
        raise Unsupported("JAX's elu has no scale or input_scale")
    return nn.elu(x, alpha)


OPERATORS = {
    "Relu": Mapped(nn.relu),
    "LeakyRelu": Mapped(nn.leaky_relu),
    "Elu": Mapped(elu),
    "Sigmoid": Mapped(nn.sigmoid),
    "HardSwish": Mapped(nn.hard_swish),
    "Softplus": Mapped(nn.softplus),
    "Mish": Mapped(nn.mish),
    "Gelu": Mapped(lambda x: nn.gelu(x, approximate=True)),
    "GeluV2": Mapped(lambda x, approximate: nn.gelu(x, approximate == "tanh")),
    "GLU": Mapped(lambda x, dim: nn.glu(x, dim)),
}
