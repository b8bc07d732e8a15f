"""Operators that read at given positions: GatherV2, GatherElements, GatherNd and Embedding.

x is the *table*: the tensor that is read. Above each operator stands its shape family, built from
the parts in shapes.py. `index_aims` makes the aims, which fill the indices with the patterns of
positions.py. It takes a function that gives the valid values of the indices, as an `IndexRange`.
"""

from math import prod
from typing import Any

import numpy as np

from opcert.reference import Attr, Draw, Form, Index, Indices, Shapes
from opcert.reference.declaration import moving
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.operators.indexing import shapes
from opcert.reference.operators.indexing.positions import IndexRange, index_aims
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import Array, Shape

_NEGATIVE_ATTR = "negative_index_support"


def _gathered_slices(shape: Shape, draw: Draw) -> Form:
    """x, indices and the axis. The indices begin with some batch axes, which they share with x."""
    rank = len(shape)
    written_axis = draw.axis("axis", rank)
    axis = written_axis % rank
    x, count = shapes.table_and_count(shape, axis, draw)
    # Each option is (the number of batch axes, whether batch_dims is written as a negative number).
    # There are no batch axes, one, or all the axes before `axis`.
    options = [(n, from_the_end) for from_the_end in (False, True) for n in (0, 1, axis)]
    batch_rank, from_the_end = draw.pick("batch", options)
    batch_rank = min(batch_rank, axis)
    negative = draw.pick(_NEGATIVE_ATTR, [False, True])

    # The shape of the indices after the batch axes. The output must stay within MAX_RANK axes.
    per_item = shapes.shape_of_indices(count, MAX_RANK + 1 - rank, draw)
    along = (*range(batch_rank), *shapes.first_along(axis, len(per_item)))
    indices = Indices(
        shape[:batch_rank] + per_item, along=along, size=x.shape[axis], negative=negative
    )
    batch_dims = batch_rank
    if from_the_end and len(per_item) <= rank:  # the definition takes no value below -rank(x)
        batch_dims = -len(per_item)
    attrs = {"batch_dims": batch_dims, _NEGATIVE_ATTR: negative}
    return Form([x, indices, Index([written_axis])], attrs=attrs)


def _range_along_axis(x: Array, indices: Array, axis: Array, **attrs: Any) -> IndexRange:
    return IndexRange(x.shape[axis.item()], attrs[_NEGATIVE_ATTR])


@moving(
    "GatherV2",
    shapes=Shapes(_gathered_slices, ranks=ANY_RANK),
    attrs={"batch_dims": Attr(0), _NEGATIVE_ATTR: Attr(False)},
    aims=index_aims(_range_along_axis),
    filler="anywhere",
)
def gather_v2(
    x: Array, indices: Array, axis: Array, batch_dims: int, negative_index_support: bool
) -> Array:
    """The slices of x along axis that indices name. Bit-exact. x and indices share their first
    batch_dims axes, which count from the end of indices if negative. An index may count from the
    end only with negative_index_support.
    """
    at = axis.item() % x.ndim
    batch_rank = batch_dims % indices.ndim
    items = prod(x.shape[:batch_rank])
    before, after = x.shape[:at], x.shape[at + 1 :]
    per_item = indices.shape[batch_rank:]
    # Merge each group of axes into one, so that x is (batch items, before, indexed, after).
    table = x.reshape(items, prod(before[batch_rank:]), x.shape[at], prod(after))
    picked = table[np.arange(items)[:, None], :, indices.reshape(items, prod(per_item))]
    # NumPy puts the indexed axes first, as (items, indices, before, after).
    return picked.swapaxes(1, 2).reshape(before + per_item + after)


def _gathered_elements(shape: Shape, draw: Draw) -> Form:
    """x, and an index of the same rank."""
    dim = draw.axis("dim", len(shape))
    return Form(shapes.table_and_elements(shape, dim, draw), attrs={"dim": dim})


@moving(
    "GatherElements",
    shapes=Shapes(_gathered_elements, ranks=ANY_RANK),
    attrs={"dim": Attr(0)},
    aims=index_aims(lambda x, index, dim: IndexRange(x.shape[dim], axis=dim)),
    filler="anywhere",
)
def gather_elements(x: Array, index: Array, dim: int) -> Array:
    """y[i, j, k] = x[i, index[i, j, k], k] if dim is 1, and likewise on any axis. Bit-exact.
    On the other axes index may be shorter than x. No index is negative.
    """
    at: list[Any] = list(np.indices(index.shape, sparse=True))
    at[dim] = index
    return np.asarray(x[tuple(at)])


def _gathered_coordinates(shape: Shape, draw: Draw) -> Form:
    """x, and indices whose last axis holds coordinates."""
    negative = draw.pick(_NEGATIVE_ATTR, [False, True])
    x, indices, _ = shapes.table_and_coordinates(shape, draw, negative)
    return Form([x, indices], attrs={_NEGATIVE_ATTR: negative})


def range_of_coordinates(x: Array, indices: Array, *updates: Array, **attrs: Any) -> IndexRange:
    """The valid indices when each is a row of coordinates on the first axes of x."""
    return IndexRange(x.shape[: indices.shape[-1]], attrs.get(_NEGATIVE_ATTR, False))


@moving(
    "GatherNd",
    shapes=Shapes(_gathered_coordinates, ranks=ANY_RANK),
    attrs={_NEGATIVE_ATTR: Attr(False)},
    aims=index_aims(range_of_coordinates),
    filler="anywhere",
)
def gather_nd(x: Array, indices: Array, negative_index_support: bool = False) -> Array:
    """The slices of x whose first coordinates are the rows of indices. Bit-exact. A coordinate may
    count from the end only with negative_index_support.
    """
    return np.asarray(x[tuple(np.moveaxis(indices, -1, 0))])


def _looked_up(shape: Shape, draw: Draw) -> Form:
    """A matrix, and indices of its rows."""
    x, count = shapes.table_and_count(shape, axis=0, draw=draw)
    index_shape = shapes.shape_of_indices(count, MAX_RANK - 1, draw)
    return Form([x, shapes.indices_along(index_shape, axis=0, size=x.shape[0])])


@moving(
    "Embedding",
    shapes=Shapes(_looked_up, ranks=(2, 2), names=("rows", "width")),
    aims=index_aims(lambda x, indices: IndexRange(len(x))),
    filler="anywhere",
)
def embedding(x: Array, indices: Array) -> Array:
    """The row of the matrix x that each index names. Bit-exact. No index is negative."""
    return np.asarray(x[indices])
