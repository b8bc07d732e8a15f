"""Reductions, running sums and order.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opcert.backends.mapping import Mapped, only

_INDICES = {3: torch.int32, 9: torch.int64}  # CANN's DT_INT32 and DT_INT64


def over_axes(function: Callable[..., Tensor], typed: bool = False) -> Mapped:
    """Map a reduction whose second input lists the axes.

    With `typed`, `function` is given the output's dtype. PyTorch would otherwise sum small integers
    in int64.
    """

    def reduce(
        x: Tensor,
        axes: Any,
        keep_dims: bool,
        out_dtype: torch.dtype,
        noop_with_empty_axes: bool = False,
    ) -> Tensor:
        axes = axes if isinstance(axes, list) else [axes]
        if not axes and (noop_with_empty_axes or not x.dim()):
            # Nothing is to be reduced. PyTorch takes an empty list for all axes, so reduce a new
            # axis of size 1 instead.
            x = x.unsqueeze(0)
            axes = [0]
            keep_dims = False
        dtype = {"dtype": out_dtype} if typed else {}
        return function(x, axes or list(range(x.dim())), keep_dims, **dtype)

    return Mapped(reduce, on_host=(1,), typed=True)


def prod(x: Tensor, axes: list[int], keep_dims: bool, dtype: torch.dtype) -> Tensor:
    if len(axes) == 1:
        return torch.prod(x, axes[0], keep_dims, dtype=dtype)
    # PyTorch takes one axis only. Several are made into one, so that it rounds no more often.
    # These are the axes in order, found without a sort, which torch.compile could not trace.
    taken = [a for a in range(x.dim()) if any(axis % x.dim() == a for axis in axes)]
    rows = x.movedim(taken, list(range(-len(taken), 0))).flatten(-len(taken))
    kept = [1 if axis in taken else size for axis, size in enumerate(x.shape)]
    result = torch.prod(rows, -1, dtype=dtype)
    return result.reshape(kept) if keep_dims else result


def index_of(function: Callable[..., Tensor]) -> Mapped:
    """Map ArgMax or ArgMin."""

    def index(x: Tensor, dimension: Any, dtype: int, out_dtype: torch.dtype) -> Tensor:
        return function(x, only(dimension)).to(out_dtype)

    return Mapped(index, on_host=(1,), typed=True)


def index_and_value(function: Callable[..., Any]) -> Mapped:
    """Map ArgMaxWithValue or ArgMinWithValue, which give the indices first."""

    def both(
        x: Tensor, dimension: int, keep_dims: bool, indice_dtype: int, out_dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        values, indices = function(x, dimension, keep_dims)
        return indices.to(out_dtype), values

    return Mapped(both, typed=True)


def cumsum(x: Tensor, axis: list[int], exclusive: bool, reverse: bool) -> Tensor:
    # PyTorch has no `reverse` or `exclusive`, so x is flipped or shifted instead, which is exact.
    (dim,) = axis
    x = x.flip(dim) if reverse else x
    if exclusive and x.shape[dim]:
        zero = torch.zeros_like(x.narrow(dim, 0, 1))
        x = torch.cat([zero, x.narrow(dim, 0, x.shape[dim] - 1)], dim)
    sums = torch.cumsum(x, dim, dtype=x.dtype)
    return sums.flip(dim) if reverse else sums


def sort(x: Tensor, axis: int, descending: bool, stable: bool, y2_dtype: int) -> list[Tensor]:
    values, indices = torch.sort(x, stable=stable, dim=axis, descending=descending)
    return [values, indices.to(_INDICES[y2_dtype])]


def top_k(
    x: Tensor, k: int, sorted: bool, dim: int, largest: bool, indices_dtype: int
) -> list[Tensor]:
    values, indices = torch.topk(x, k, dim, largest, sorted)
    return [values, indices.to(_INDICES[indices_dtype])]


def add_n(*x: Tensor, N: int) -> Tensor:
    # PyTorch has no such operator. Its sum over a new axis rounds once, as a chain of + would not.
    return torch.stack(x).sum(0, dtype=x[0].dtype)


OPERATORS = {
    "ReduceSum": over_axes(torch.sum, typed=True),
    "ReduceMean": over_axes(torch.mean),
    "ReduceProd": over_axes(prod, typed=True),
    "ReduceMax": over_axes(torch.amax),
    "ReduceMin": over_axes(torch.amin),
    "ReduceAll": over_axes(torch.all),
    "ReduceAny": over_axes(torch.any),
    "ArgMaxV2": index_of(torch.argmax),
    "ArgMin": index_of(torch.argmin),
    "ArgMaxWithValue": index_and_value(torch.max),
    "ArgMinWithValue": index_and_value(torch.min),
    "Cumsum": Mapped(cumsum, on_host=(1,)),
    "Sort": Mapped(sort),
    "TopKV2": Mapped(top_k, on_host=(1,)),
    "Dot": Mapped(torch.dot),
    "AddN": Mapped(add_n),
}
