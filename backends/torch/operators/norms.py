"""Normalisation, and its gradients."""

import torch
from torch import Tensor

from opcert.backends.mapping import Mapped

aten = torch.ops.aten


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    # This is what torch.rms_norm calls, and it also gives rstd.
    return list(aten._fused_rms_norm(x, gamma.shape, gamma, epsilon))


def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    # PyTorch has no such operator. CANN's makes the weight in float32.
    return rms_norm(x, 1 + gamma.float(), epsilon)


def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    x = x1 + x2
    return [*rms_norm(x, gamma, epsilon), x]


OPERATORS = {
    "RmsNorm": Mapped(rms_norm),
    "GemmaRmsNorm": Mapped(gemma_rms_norm),
    "AddRmsNorm": Mapped(add_rms_norm),
}
