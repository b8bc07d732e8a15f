"""The five operators of the bundled specs."""

import math
from typing import Any

import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.torch.operators.operator import Operator


def exp(x: Tensor, base: float, scale: float, shift: float) -> Tensor:
    if (base, scale, shift) == (-1, 1, 0):
        return torch.exp(x)
    # PyTorch has no exp with these attributes, so one is composed, in float32 or better.
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return torch.exp((wide * scale + shift) * (1 if base == -1 else math.log(base))).to(x.dtype)


def round_(x: Tensor, decimals: int) -> Tensor:
    if decimals == 0:
        return torch.round(x)
    if not x.is_floating_point():
        raise Unsupported("PyTorch has no integer round with decimals")
    return torch.round(x, decimals=decimals)


def addr(x1: Tensor, x2: Tensor, x3: Tensor, beta: Any, alpha: Any) -> Tensor:
    beta, alpha = (v[0] if isinstance(v, list) else v for v in (beta, alpha))
    return torch.addr(x1, x2, x3, beta=beta, alpha=alpha)


def expand(x: Tensor, shape: list[int]) -> Tensor:
    # To keep a size, PyTorch takes only -1 on an axis of x, and only 1 on a new one.
    new = len(shape) - x.dim()
    return x.expand([(1 if i < new else -1) if abs(n) == 1 else n for i, n in enumerate(shape)])


OPERATORS = {
    "Exp": Operator(exp),
    "Round": Operator(round_),
    "Addr": Operator(addr, on_host=(3, 4)),
    "Expand": Operator(expand, on_host=(1,), view=True),
    "Transpose": Operator(lambda x, perm: x.permute(perm), on_host=(1,), view=True),
}
