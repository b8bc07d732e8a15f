"""Softmax, its gradients, and losses.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.mapping import Mapped
from opcert.backends.torch.composing import widened

_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}  # ATen's numbers
_MASKED_SCORE = -10000  # as CANN defines ScaledMaskedSoftmaxV2


def along(axes: Sequence[int], function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`function(*inputs, axis)` over several axes. PyTorch takes only one, so they are merged."""
    if len(axes) < 2:
        return function(*inputs, axes[0] if axes else -1)
    last = list(range(-len(axes), 0))
    moved = [x.movedim(list(axes), last) for x in inputs]
    result = function(*(x.flatten(-len(axes)) for x in moved), -1)
    return result.reshape(moved[0].shape).movedim(last, list(axes))


def softmax(
    x: Tensor, axes: list[int], half_to_float: bool, dim: int, out_dtype: torch.dtype
) -> Tensor:
    return along(axes if dim == -1 else [dim], lambda x, axis: x.softmax(axis, out_dtype), x)


def backward(function: Callable[..., Tensor], axes: list[int], grad: Tensor, y: Tensor) -> Tensor:
    """Call one of PyTorch's softmax gradients over several axes. `y` is the forward result."""
    return along(axes, lambda grad, y, axis: function(grad, y, axis, y.dtype), grad, y)


def scaled_masked_softmax(
    x: Tensor, mask: Tensor | None, scale: float, fixed_triu_mask: bool
) -> Tensor:
    # PyTorch has no such fused operator, so it is composed in float32.
    scores = widened(x) * scale
    if mask is not None:
        scores = scores.masked_fill(mask, _MASKED_SCORE)
    return scores.softmax(-1).to(x.dtype)


def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, ignore_index: int
) -> Any:
    aten = torch.ops.aten
    forward = aten.nll_loss2d_forward if x.dim() == 4 else aten.nll_loss_forward
    # PyTorch takes targets of int64, and of uint8 too below four axes.
    target = target if target.dtype == torch.uint8 and x.dim() < 4 else target.long()
    return forward(x, target, weight, _REDUCTIONS[reduction], ignore_index)


def cross_entropy_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, label_smoothing: float, **attrs: Any
) -> list[Tensor]:
    # PyTorch's operator takes no float32 weights beside 16-bit scores, and gives no log_prob. So
    # the fused operator is composed in float32.
    wide = widened(x)
    loss = functional.cross_entropy(
        wide,
        target.long(),
        weight,
        ignore_index=attrs["ignore_index"],
        reduction=attrs["reduction"],
        label_smoothing=label_smoothing,
    )
    unused = x.new_zeros(1)
    return [loss.reshape(-1).to(x.dtype), wide.log_softmax(1).to(x.dtype), unused, unused]


OPERATORS = {
    "SoftmaxV2": Mapped(softmax, typed=True),
    "LogSoftmaxV2": Mapped(lambda x, axes: along(axes, torch.log_softmax, x)),
    "SoftmaxGrad": Mapped(
        lambda y, grad, axes: backward(torch._softmax_backward_data, axes, grad, y)
    ),
    "LogSoftmaxGrad": Mapped(
        lambda grad, y, axis: backward(torch._log_softmax_backward_data, axis, grad, y)
    ),
    "ScaledMaskedSoftmaxV2": Mapped(scaled_masked_softmax),
    "NLLLoss": Mapped(nll_loss),
    "CrossEntropyLoss": Mapped(cross_entropy_loss),
}
