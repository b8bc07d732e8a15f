"""Normalisation, and its gradients.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.

gamma and beta are a norm's weight and bias. A *row* is the elements that are normalised together,
and rstd is the reciprocal of their standard deviation or root mean square.
"""

from math import prod

import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped
from opcert.backends.torch.tensors import torch_dtype
from opcert.specs.dtypes import DTYPES
from opcert.specs.entry import Entry

aten = torch.ops.aten


def decline_mixed_on_cuda(x: Tensor, *weights: Tensor | None) -> None:
    if x.is_cuda and any(w is not None and w.dtype != x.dtype for w in weights):
        raise Unsupported("on CUDA, PyTorch's kernel takes weights only in the dtype of x")


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    decline_mixed_on_cuda(x, gamma)
    # This is what torch.rms_norm calls, and it also gives rstd.
    return list(aten._fused_rms_norm(x, gamma.shape, gamma, epsilon))


def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    # PyTorch has no such operator. CANN's makes the weight in float32.
    return rms_norm(x, 1 + gamma.float(), epsilon)


def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> list[Tensor]:
    x = x1 + x2
    return [*rms_norm(x, gamma, epsilon), x]


def as_outputs(results: list[Tensor], entry: Entry) -> list[Tensor]:
    """The results, cast to the dtypes of the entry's outputs.

    PyTorch may give statistics in float32 where an entry asks for the dtype of x.
    """
    pairs = zip(results, entry.outputs, strict=True)
    return [
        result.to(torch_dtype(DTYPES[spec.dtype])) if spec else result for result, spec in pairs
    ]


def layer_norm(
    x: Tensor, row: list[int], gamma: Tensor | None, beta: Tensor | None, epsilon: float
) -> list[Tensor]:
    decline_mixed_on_cuda(x, gamma, beta)
    if not x.is_cuda:  # only float32 weights make it give mean and rstd in float32
        gamma = x.new_ones(row, dtype=torch.float32) if gamma is None else gamma.float()
        beta = beta if beta is None else beta.float()
    return list(torch.native_layer_norm(x, row, gamma, beta, epsilon))


def layer_norm_v3(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
    entry: Entry,
) -> list[Tensor]:
    decline_mixed_on_cuda(x, gamma, beta)
    row = x.shape[begin_norm_axis:]
    if gamma.shape == row:
        return as_outputs(list(torch.native_layer_norm(x, row, gamma, beta, epsilon)), entry)
    # PyTorch's weights have the shape of a row, so others are applied afterwards.
    y, mean, rstd = torch.native_layer_norm(x, row, gamma.new_ones(row), None, epsilon)
    return as_outputs([torch.addcmul(beta, y, gamma), mean, rstd], entry)


def add_layer_norm(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    beta: Tensor,
    bias: Tensor | None,
    epsilon: float,
    additional_output: bool,
) -> list[Tensor]:
    x = x1 + x2 if bias is None else x1 + x2 + bias
    return [*layer_norm(x, list(gamma.shape), gamma, beta, epsilon), x]


def group_norm(
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    num_groups: int,
    data_format: str,
    eps: float,
    is_training: bool,
    entry: Entry,
) -> list[Tensor]:
    decline_mixed_on_cuda(x, gamma, beta)
    # As torch.group_norm does, which gives y alone. Only the CPU's kernel takes channels-last.
    layout = torch._prims_common.suggest_memory_format(x) if x.is_cpu else torch.contiguous_format
    gamma, beta = (w if w is None else w.contiguous() for w in (gamma, beta))
    sizes = x.shape[0], x.shape[1], prod(x.shape[2:])
    x = x.contiguous(memory_format=layout)
    return as_outputs(list(torch.native_group_norm(x, gamma, beta, *sizes, num_groups, eps)), entry)


def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    momentum: float,
    is_training: bool,
    entry: Entry,
) -> list[Tensor]:
    spec = entry.inputs[0]
    channels = -1 if spec and spec.format in ("NHWC", "NDHWC") else 1
    x = x.movedim(channels, 1)
    # The four must have one dtype, and only float32 gives the saved statistics in float32.
    weight, bias, mean, variance = (t.float() for t in (weight, bias, mean, variance))
    y, saved_mean, saved_rstd = torch.native_batch_norm(
        x, weight, bias, mean, variance, is_training, momentum, epsilon
    )
    if is_training and (entry.chip or "").startswith(("ascend910", "ascend310")):
        # On these chips, that output holds the batch's variance.
        _, saved_rstd = torch.batch_norm_update_stats(x, weight.clone(), None, 0.0)
    return as_outputs([y.movedim(1, channels), mean, variance, saved_mean, saved_rstd], entry)


def rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> list[Tensor]:
    # PyTorch's fused gradient has no kernel for the CPU, so this is CANN's definition, in float32.
    rows = (rstd.numel(), gamma.numel())
    dy_rows, x_rows = dy.float().reshape(rows), x.float().reshape(rows)
    rstd = rstd.reshape(-1, 1)
    normed = x_rows * rstd
    d_normed = dy_rows * gamma.flatten()
    dx = (d_normed - normed * (d_normed * normed).mean(-1, keepdim=True)) * rstd
    dgamma = (dy_rows * normed).sum(0)
    return [dx.to(x.dtype).reshape(x.shape), dgamma.reshape(gamma.shape)]


def layer_norm_grad(
    dy: Tensor,
    x: Tensor,
    rstd: Tensor,
    mean: Tensor,
    gamma: Tensor,
    output_mask: list[bool],
    entry: Entry,
) -> list[Tensor]:
    decline_mixed_on_cuda(x, gamma)
    if x.is_cuda:
        of_weights = zip(entry.outputs[1:], output_mask[1:], strict=True)
        dtypes = [DTYPES[spec.dtype] for spec, is_asked in of_weights if spec and is_asked]
        if any(dtype.itemsize > x.itemsize for dtype in dtypes):
            raise Unsupported("on CUDA, PyTorch gives the weights' gradients only in x's dtype")
        mean, rstd = mean.float(), rstd.float()
    else:
        gamma = gamma.to(rstd.dtype)  # it must have the dtype of the statistics
    saved = mean.contiguous(), rstd.contiguous()  # as the forward pass leaves them
    # gamma also stands in for beta, of which only the shape and the dtype are read.
    results = aten.native_layer_norm_backward(dy, x, gamma.shape, *saved, gamma, gamma, output_mask)
    return as_outputs(list(results), entry)


OPERATORS = {
    "RmsNorm": Mapped(rms_norm),
    "GemmaRmsNorm": Mapped(gemma_rms_norm),
    "AddRmsNorm": Mapped(add_rms_norm),
    "LayerNormV3": Mapped(layer_norm_v3, sees_entry=True),
    "LayerNormV4": Mapped(layer_norm, on_host=(1,)),
    "AddLayerNorm": Mapped(add_layer_norm),
    "GroupNormV2": Mapped(group_norm, sees_entry=True),
    "BatchNormV3": Mapped(batch_norm, sees_entry=True),
    "RmsNormGrad": Mapped(rms_norm_grad),
    "LayerNormGradV3": Mapped(layer_norm_grad, sees_entry=True),
}
