"""Matrix products and convolutions. HF32 is only a permission, so its attributes are ignored."""

from typing import Any

import torch
from torch import Tensor

from opcert.backends.mapping import Mapped


def alike(out_dtype: torch.dtype, *tensors: Tensor | None) -> list[Any]:
    """PyTorch's operators take one dtype. A mixture is composed in float32, as CANN defines it."""
    mixed = any(x is not None and x.dtype != out_dtype for x in tensors)
    return [x.float() if mixed and x is not None else x for x in tensors]


def transposed(x: Tensor, transpose: bool) -> Tensor:
    return x.mT if transpose else x


def mat_mul(
    x1: Tensor,
    x2: Tensor,
    bias: Tensor | None,
    offset_w: None,
    transpose_x1: bool,
    transpose_x2: bool,
    out_dtype: torch.dtype,
    **ignored: Any,
) -> Tensor:
    a, b, c = alike(out_dtype, transposed(x1, transpose_x1), transposed(x2, transpose_x2), bias)
    return (torch.mm(a, b) if c is None else torch.addmm(c, a, b)).to(out_dtype)


OPERATORS = {"MatMulV3": Mapped(mat_mul, typed=True)}
