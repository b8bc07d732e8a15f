"""Gathers, scatters and slices.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import jax.numpy as jnp
from jax import vmap

from opcert.backends.mapping import Mapped, only
from opcert.backends.spellings import slice_items


def gather_v2(x: Any, indices: Any, axis: Any, batch_dims: int, **attrs: Any) -> Any:
    """Gather along `axis`. x and `indices` share their first `batch_dims` axes."""
    axis = only(axis) % x.ndim
    batch_rank = batch_dims % indices.ndim

    def take(x: Any, indices: Any) -> Any:
        return x[along(axis - batch_rank, indices)]

    batched = take
    for _ in range(batch_rank):
        batched = vmap(batched)
    return batched(x, indices)


def along(axis: int, indices: Any) -> tuple[Any, ...]:
    """The index that takes these slices along one axis."""
    return (*[slice(None)] * axis, indices)


def elements(indices: Any, axis: int) -> tuple[Any, ...]:
    """The index of an elementwise gather: for axis 1, y[i, j] = x[i, indices[i, j]]."""
    at = list(jnp.indices(indices.shape, sparse=True))
    at[axis] = indices
    return tuple(at)


def scatter_elements(
    var: Any, indices: Any, updates: Any, axis: int, reduction: str, include_self: bool
) -> Any:
    places = var.at[elements(indices, axis)]
    used = updates[tuple(map(slice, indices.shape))]
    return places.add(used) if reduction == "add" else places.set(used)


def index_add(var: Any, indices: Any, updates: Any, alpha: Any, axis: int) -> Any:
    scaled = updates if alpha is None else updates * alpha
    return var.at[along(axis % var.ndim, indices)].add(scaled)


def index_fill(x: Any, indices: Any, value: Any, dim: int) -> Any:
    return x.at[along(dim % x.ndim, indices)].set(value.reshape(()))


def scatter_nd_update(var: Any, indices: Any, updates: Any, use_locking: bool) -> Any:
    return var.at[jnp.unstack(indices, axis=-1)].set(updates)


def strided_slice(x: Any, begin: Any, end: Any, strides: Any, **masks: int) -> Any:
    return x[slice_items(begin, end, strides, **masks)]


OPERATORS = {
    "GatherV2": Mapped(gather_v2, on_host=(2,)),
    "GatherElements": Mapped(lambda x, index, dim: x[elements(index, dim)]),
    "GatherNd": Mapped(lambda x, indices, **attrs: x[jnp.unstack(indices, axis=-1)]),
    "Embedding": Mapped(lambda x, indices: x[indices]),
    "IndexFill": Mapped(index_fill),
    "ScatterElementsV2": Mapped(scatter_elements),
    "ScatterNdUpdate": Mapped(scatter_nd_update),
    "ScatterAdd": Mapped(lambda var, indices, updates, **attrs: var.at[indices].add(updates)),
    "InplaceIndexAdd": Mapped(index_add),
    "Concat": Mapped(lambda axis, *x, N: jnp.concatenate(x, only(axis)), on_host=(0,)),
    "StridedSlice": Mapped(strided_slice, on_host=(1, 2, 3)),
}
