"""Softmax and its logarithm."""

import jax

from opcert.backends.mapping import Mapped


def softmax(x: jax.Array, axes: list[int], half_to_float: bool, dim: int) -> jax.Array:
    x = x.astype("float32") if half_to_float else x
    return jax.nn.softmax(x, tuple(axes or [-1]) if dim == -1 else dim)


OPERATORS = {
    "SoftmaxV2": Mapped(softmax),
    "LogSoftmaxV2": Mapped(lambda x, axes: jax.nn.log_softmax(x, tuple(axes or [-1]))),
}
