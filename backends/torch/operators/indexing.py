"""Gathers and scatters. Where PyTorch takes only int64 indices, others are converted.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.mapping import Mapped, only
from opcert.backends.spellings import slice_items


def gather_v2(
    x: Tensor, indices: Tensor, axis: Any, batch_dims: int, negative_index_support: bool
) -> Tensor:
    """Gather along `axis`. x and `indices` share their first `batch_dims` axes."""
    axis = only(axis) % x.dim()
    batch_rank = batch_dims % indices.dim()
    shape = (*x.shape[:axis], *indices.shape[batch_rank:], *x.shape[axis + 1 :])
    if not batch_rank and not negative_index_support:
        return x.index_select(axis, indices.flatten()).reshape(shape)
    # One index for each batch axis, shaped to broadcast against the flattened indices.
    batch_indices = [
        torch.arange(size, device=x.device).view(-1, *[1] * (batch_rank - k))
        for k, size in enumerate(x.shape[:batch_rank])
    ]
    gathered = x.movedim(axis, batch_rank)[(*batch_indices, indices.flatten(batch_rank))]
    return gathered.movedim(batch_rank, axis).reshape(shape)


def index_fill(x: Tensor, indices: Tensor, value: Tensor, dim: int) -> Tensor:
    return x.index_fill(dim, indices.long(), value.reshape(()))


def scatter_elements(
    var: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str, include_self: bool
) -> Tensor:
    scatter = var.scatter_add_ if reduction == "add" else var.scatter_
    return scatter(axis, indices.long(), updates)


def scatter_add(var: Tensor, indices: Tensor, updates: Tensor, use_locking: bool) -> Tensor:
    slices = updates.expand(*indices.shape, *var.shape[1:]).flatten(0, indices.dim() - 1)
    return var.index_add_(0, indices.flatten(), slices)


def index_add(var: Tensor, indices: Tensor, updates: Tensor, alpha: Any, axis: int) -> Tensor:
    return var.index_add_(axis, indices, updates, alpha=1 if alpha is None else only(alpha))


def strided_slice(x: Tensor, *lists: list[int], **masks: int) -> Tensor:
    # PyTorch takes no negative step, so such a range is taken forward and then flipped.
    items = list(slice_items(*lists, **masks))
    axes_in_ellipsis = x.dim() - len([item for item in items if isinstance(item, (int, slice))])
    # Track the axes that each item refers to. None adds an output axis, and an integer drops one.
    input_axis = output_axis = 0
    flipped = []
    for k, item in enumerate(items):
        if item is ...:
            input_axis += axes_in_ellipsis
            output_axis += axes_in_ellipsis
        elif item is None:
            output_axis += 1
        elif isinstance(item, slice):
            if item.step < 0:
                forward = range(x.shape[input_axis])[item][::-1]
                items[k] = slice(forward.start, forward.stop, forward.step) if forward else slice(0)
                flipped.append(output_axis)
            input_axis += 1
            output_axis += 1
        else:
            input_axis += 1
    y = x[tuple(items)]
    return y.flip(flipped) if flipped else y


OPERATORS = {
    "GatherV2": Mapped(gather_v2, on_host=(2,)),
    "GatherElements": Mapped(lambda x, index, dim: x.gather(dim, index.long())),
    "GatherNd": Mapped(lambda x, indices, **attrs: x[indices.unbind(-1)]),
    "Embedding": Mapped(lambda x, indices: functional.embedding(indices, x)),
    "IndexFill": Mapped(index_fill),
    "ScatterElementsV2": Mapped(scatter_elements),
    "ScatterNdUpdate": Mapped(lambda var, at, new, **attrs: var.index_put_(at.unbind(-1), new)),
    "ScatterAdd": Mapped(scatter_add),
    "InplaceIndexAdd": Mapped(index_add, on_host=(3,)),
    "Concat": Mapped(lambda at, *x, N: torch.cat(x, only(at)), on_host=(0,)),
    "StridedSlice": Mapped(strided_slice, on_host=(1, 2, 3), view=True),
}
