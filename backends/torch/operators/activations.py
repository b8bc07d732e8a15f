"""Activation functions, gated linear units, and their gradients.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. One that PyTorch lacks is composed in float32 or wider, by `widened`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.mapping import Mapped
from opcert.backends.torch.composing import widened

aten = torch.ops.aten

#: FastGelu is x·sigmoid(1.702·x).
_FAST_GELU_SCALE = 1.702
#: The alpha and beta of PyTorch's hardsigmoid, as float32 attributes.
_HARD = (float(np.float32(1 / 6)), 0.5)


def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    if (alpha, beta) == _HARD and x.is_floating_point():
        return functional.hardsigmoid(x)
    return (widened(x) * alpha + beta).clamp(0, 1).to(x.dtype)


def hard_sigmoid_grad(dy: Tensor, x: Tensor, alpha: float, beta: float) -> Any:
    if (alpha, beta) == _HARD:
        return aten.hardsigmoid_backward(dy, x)
    line = widened(x) * alpha + beta
    return torch.where((line > 0) & (line < 1), widened(dy) * alpha, 0).to(dy.dtype)


def hard_swish_grad(dy: Tensor, x: Tensor) -> Tensor:
    # At -3 and 3, PyTorch takes the slopes of the outer pieces, as HardSwishGradV2 does.
    # HardSwishGrad takes those of the parabola, x/3 + 1/2.
    corners = dy * torch.where(x > 0, 1.5, -0.5).to(dy.dtype)
    return torch.where(x.abs() == 3, corners, aten.hardswish_backward(dy, x))


def elu_grad_v2(
    dy: Tensor, x: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool
) -> Any:
    return aten.elu_backward(dy, alpha, scale, input_scale, is_result, x)


def swish(x: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return functional.silu(x)
    return (widened(x) * torch.sigmoid(widened(x) * scale)).to(x.dtype)


def swish_grad(dy: Tensor, x: Tensor, scale: float) -> Any:
    if scale == 1:
        return aten.silu_backward(dy, x)
    return aten.silu_backward(widened(dy), widened(x) * scale).to(dy.dtype)


def mish_grad(dy: Tensor, x: Tensor, tanhx: Tensor | None) -> Any:
    if tanhx is None:
        return aten.mish_backward(dy, x)
    gate = widened(tanhx)
    return (widened(dy) * (gate + functional.silu(widened(x)) * (1 - gate * gate))).to(dy.dtype)


def gelu_grad(dy: Tensor, x: Tensor, approximate: str) -> Any:
    # Automatic differentiation never gives this operator shapes that differ.
    shape = np.broadcast_shapes(dy.shape, x.shape)
    return aten.gelu_backward(dy.expand(shape), x.expand(shape), approximate=approximate)


def _halves(x: Tensor, dim: int, swapped: bool = False) -> tuple[Tensor, ...]:
    """The two halves of x along an axis, widened. PyTorch has no fused SwiGlu or GeGlu."""
    first, second = widened(x).tensor_split(2, dim)
    return (second, first) if swapped else (first, second)


def swi_glu(x: Tensor, dim: int) -> Tensor:
    a, b = _halves(x, dim)
    return (functional.silu(a) * b).to(x.dtype)


def swi_glu_grad(dy: Tensor, x: Tensor, dim: int) -> Tensor:
    a, b = _halves(x, dim)
    return torch.cat([aten.silu_backward(dy * b, a), dy * functional.silu(a)], dim).to(x.dtype)


def ge_glu(x: Tensor, dim: int, approximate: int, activate_left: bool) -> tuple[Tensor, Tensor]:
    a, b = _halves(x, dim, activate_left)
    # As CANN defines it. PyTorch's own erf form, with its faults, is tested as GeluV2.
    activated = functional.gelu(b, approximate="tanh") if approximate else b * torch.special.ndtr(b)
    return (a * activated).to(x.dtype), activated.to(x.dtype)


def ge_glu_grad(
    dy: Tensor, x: Tensor, activated: Tensor, dim: int, approximate: int, activate_left: bool
) -> Tensor:
    a, b = _halves(x, dim, activate_left)
    da = widened(dy) * activated
    db = gelu_grad(dy * a, b, "tanh" if approximate else "none")
    return torch.cat([db, da] if activate_left else [da, db], dim).to(x.dtype)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Relu": torch.relu,
    "ReluGrad": lambda dy, x: aten.threshold_backward(dy, x, threshold=0),
    "LeakyRelu": functional.leaky_relu,
    "LeakyReluGrad": lambda dy, x, negative_slope: aten.leaky_relu_backward(
        dy, x, negative_slope, self_is_result=False
    ),
    "HardSigmoid": hard_sigmoid,
    "HardSigmoidGrad": hard_sigmoid_grad,
    "HardSwish": functional.hardswish,
    "HardSwishGrad": hard_swish_grad,
    "HardSwishGradV2": aten.hardswish_backward,
    "Sigmoid": torch.sigmoid,
    "SigmoidGrad": lambda y, dy: aten.sigmoid_backward(dy, y),
    "Elu": aten.elu,
    "EluGrad": lambda dy, y: elu_grad_v2(dy, y, alpha=1, scale=1, input_scale=1, is_result=True),
    "EluGradV2": elu_grad_v2,
    "Swish": swish,
    "SwishGrad": lambda dy, x, y, scale: swish_grad(dy, x, scale),
    "SiluGrad": aten.silu_backward,
    "Softplus": functional.softplus,
    "SoftplusGrad": lambda dy, x: aten.softplus_backward(dy, x, beta=1, threshold=20),
    "Mish": functional.mish,
    "MishGrad": mish_grad,
    "Gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "GeluV2": functional.gelu,
    "GeluGrad": lambda dy, x, y: gelu_grad(dy, x, "tanh"),
    "GeluGradV2": gelu_grad,
    "FastGelu": lambda x: swish(x, _FAST_GELU_SCALE),
    "FastGeluGrad": lambda dy, x: swish_grad(dy, x, _FAST_GELU_SCALE),
    "GLU": functional.glu,
    "GLUGrad": aten.glu_backward,
    "SwiGlu": swi_glu,
    "SwiGluGrad": swi_glu_grad,
    "GeGluV2": ge_glu,
    "GeGluGradV2": ge_glu_grad,
}

OPERATORS = {name: Mapped(function) for name, function in _FUNCTIONS.items()}
