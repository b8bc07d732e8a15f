"""Matrix products and convolutions.

HF32 is CANN's counterpart of TF32. Its attributes only permit that shortcut, so they are ignored.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.mapping import Mapped
from opcert.backends.windows import geometry
from opcert.specs.entry import Entry


def in_one_dtype(out_dtype: torch.dtype, *tensors: Tensor | None) -> list[Any]:
    """The tensors as they are if all have `out_dtype`, and otherwise all in float32.

    PyTorch's operators take one dtype, and CANN defines a mixture as computed in float32.
    """
    mixed = any(x is not None and x.dtype != out_dtype for x in tensors)
    return [x.float() if mixed and x is not None else x for x in tensors]


def transposed(x: Tensor, transpose: bool) -> Tensor:
    return x.mT if transpose else x


def product(a: Tensor, b: Tensor, c: Tensor | None, alpha: float = 1, beta: float = 1) -> Tensor:
    """alpha·(a @ b) + beta·c, with batch axes that broadcast, in one call that rounds once."""
    if c is None and alpha == 1:
        return torch.matmul(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    c = a.new_zeros(()) if c is None else c
    if not batch:
        return torch.addmm(c, a, b, alpha=alpha, beta=beta)
    # baddbmm takes exactly one batch axis, and does not broadcast its operands.
    shape = (*batch, a.shape[-2], b.shape[-1])
    a, b = (x.expand(*batch, -1, -1).flatten(0, -3) for x in (a, b))
    if len(batch) > 1 and c.dim() > 2:
        c = c.expand(shape).flatten(0, -3)
    return torch.baddbmm(c, a, b, alpha=alpha, beta=beta).reshape(shape)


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
    a, b = transposed(x1, transpose_x1), transposed(x2, transpose_x2)
    return product(*in_one_dtype(out_dtype, a, b, bias)).to(out_dtype)


def batch_mat_mul(
    x1: Tensor, x2: Tensor, bias: Any, offset_w: None, adj_x1: bool, adj_x2: bool, **attrs: Any
) -> Tensor:
    return mat_mul(x1, x2, bias, offset_w, adj_x1, adj_x2, **attrs)


def gemm(
    a: Tensor, b: Tensor, c: Tensor | None, alpha: float, beta: float, out_dtype: Any, **attrs: Any
) -> Tensor:
    a, b = transposed(a, attrs["transpose_a"]), transposed(b, attrs["transpose_b"])
    a, b, c = in_one_dtype(out_dtype, a, b, c)
    return product(a, b, c, alpha, beta).to(out_dtype)


def unpacked(words: Tensor) -> Tensor:
    """CANN packs a scale into a 64-bit word. This gives the float32 in the low half of each."""
    return words.view(torch.int64).to(torch.int32).view(torch.float32)


def to_int8(y: Tensor) -> Tensor:
    return y.round().clamp(-128, 127).to(torch.int8)


def transpose_batch_mat_mul(
    x1: Tensor, x2: Tensor, bias: Tensor | None, scale: Tensor | None, out_dtype: Any, **attrs: Any
) -> Tensor:
    x1, x2 = x1.permute(attrs["perm_x1"]), x2.permute(attrs["perm_x2"])
    y = product(*in_one_dtype(out_dtype, x1, x2, bias)).permute(attrs["perm_y"])
    if scale is not None:
        return to_int8(y.flatten(1).unsqueeze(1) * unpacked(scale))
    parts = attrs["batch_split_factor"]
    if parts > 1:
        y = y.reshape(len(y), parts, -1).transpose(0, 1)
    return y.to(out_dtype).contiguous()


def quant_batch_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    offset: Tensor | None,
    bias: Tensor | None,
    pertoken_scale: Tensor | None,
    out_dtype: torch.dtype,
    **attrs: Any,
) -> Tensor:
    # PyTorch has no such operator. It is composed as CANN defines it: in int32, and then float32.
    a, b = transposed(x1, attrs["transpose_x1"]), transposed(x2, attrs["transpose_x2"])
    y = torch.matmul(a.int(), b.int())
    if bias is not None and not bias.is_floating_point():
        y = y + bias
        bias = None
    if out_dtype == torch.int32:
        return y
    y = y.float() * (scale.float() if scale.is_floating_point() else unpacked(scale))
    if pertoken_scale is not None:
        y = y * pertoken_scale[:, None]
    if offset is not None:
        y = y + offset
    if bias is not None:
        y = y + bias
    return to_int8(y) if out_dtype == torch.int8 else y.to(out_dtype)


def convolution(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    *rest: Any,
    out_dtype: torch.dtype,
    entry: Entry,
    **attrs: Any,
) -> Tensor:
    plan = geometry(entry, x.shape, filter.shape, attrs)
    x, filter = x.permute(plan.x_order), filter.permute(plan.filter_order)
    # The convolution adds the padding that both ends share. Any more is added to x first.
    padding = [min(pair) for pair in plan.pads]
    if any(before != after for before, after in plan.pads):  # PyTorch pads both ends alike
        extra = [amount - min(pair) for pair in reversed(plan.pads) for amount in pair]
        x = functional.pad(x, extra)
    function = functional.conv2d if x.dim() == 4 else functional.conv3d
    options = plan.strides, padding, plan.dilations, attrs["groups"]
    if x.is_floating_point():
        x, filter, bias = in_one_dtype(out_dtype, x, filter, bias)
        y = function(x, filter, bias, *options)
    else:  # PyTorch has no sum of int8 in int32, but double holds the same integers
        y = function(x.double(), filter.double(), None, *options).float()
        scale = rest[0]  # of each output channel
        y = y * scale.reshape(-1, 1, 1, 1)
        if bias is not None:
            y = y + bias.reshape(-1, 1, 1, 1)
    return y.to(out_dtype).permute(plan.y_order).contiguous()


OPERATORS = {
    "MatMulV3": Mapped(mat_mul, typed=True),
    "BatchMatMulV3": Mapped(batch_mat_mul, typed=True),
    "GemmV3": Mapped(gemm, typed=True),
    "TransposeBatchMatMul": Mapped(transpose_batch_mat_mul, typed=True),
    "QuantBatchMatmulV3": Mapped(quant_batch_matmul, typed=True),
    "Conv2DV2": Mapped(convolution, typed=True, sees_entry=True),
    "Conv3DV2": Mapped(convolution, typed=True, sees_entry=True),
}
