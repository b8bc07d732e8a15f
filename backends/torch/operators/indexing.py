"""Gathers and scatters. Where PyTorch takes only int64 indices, others are converted."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.mapping import Mapped, only
from opcert.backends.spellings import slice_items


def gather_v2(
    x: Tensor, indices: Tensor, axis: Any, batch_dims: int, negative_index_support: bool
) -> Tensor:
    at, batch = only(axis) % x.dim(), batch_dims % indices.dim()
    shape = *x.shape[:at], *indices.shape[batch:], *x.shape[at + 1 :]
    if not batch and not negative_index_support:
        return x.index_select(at, indices.flatten()).reshape(shape)
    rows = indices.flatten(batch)
    items = [torch.arange(n, device=x.device) for n in x.shape[:batch]]
    items = [item.view(-1, *[1] * (batch - k)) for k, item in enumerate(items)]
    return x.movedim(at, batch)[(*items, rows)].movedim(batch, at).reshape(shape)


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
    items, axis, flipped = list(slice_items(*lists, **masks)), 0, []
    spare = x.dim() - sum(item is not None and item is not ... for item in items)
    kept = 0
    for k, item in enumerate(items):
        if isinstance(item, slice) and item.step < 0:
            taken = range(x.shape[axis])[item][::-1]
            items[k] = slice(taken.start, taken.stop, taken.step) if taken else slice(0)
            flipped.append(kept)
        axis += spare if item is ... else item is not None
        kept += spare if item is ... else not isinstance(item, int)
    return x[tuple(items)].flip(flipped) if flipped else x[tuple(items)]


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
