"""Operators that write at given positions, or add to what is there.

`var` is the tensor that is written, in place. Most operators here first find the *places*: for each
update, its flat position in var. They do so by the matching gather, from a tensor that contains its
own flat positions. `overwritten` and `accumulated`, from writes.py, then say what is accepted, even
where several updates share a place.

`index_aims` makes aims that fill the indices with patterns, within an `IndexRange` of valid values.
`with_visible_terms` adds values for var and the updates on which one lost update changes a sum.
"""

from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Scalar, Shapes, operator
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.declaration import moving
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.reference.operators.indexing import shapes
from opcert.reference.operators.indexing.gathering import (
    gather_elements,
    gather_nd,
    range_of_coordinates,
)
from opcert.reference.operators.indexing.positions import IndexRange, index_aims
from opcert.reference.operators.indexing.writes import (
    accumulated,
    flat_positions,
    overwritten,
    with_visible_terms,
)
from opcert.reference.operators.shared.cann import fixed_attrs
from opcert.reference.operators.shared.operands import ANY_REAL, NUMBERS
from opcert.reference.operators.shared.shapes import ANY_RANK, resized
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

_LOCKING = {"use_locking": Attr(False, True)}
#: The position of InplaceIndexAdd's optional input.
_ALPHA = 3


def _filled_slices(shape: Shape, draw: Draw) -> Form:
    """x, a list of indices along `dim`, and the value."""
    dim = draw.axis("dim", len(shape))
    x, count = shapes.table_and_count(shape, dim, draw)
    scalar_shape = draw.pick("scalars", [(1,), ()])
    index_shape = scalar_shape if count == 1 else (count,)
    indices = shapes.indices_along(index_shape, dim % len(shape), x.shape[dim], negative=True)
    return Form([x, indices, Scalar(scalar_shape)], attrs={"dim": dim})


@moving(
    "IndexFill",
    shapes=Shapes(_filled_slices, ranks=ANY_RANK),
    attrs={"dim": Attr(0)},
    aims=index_aims(lambda x, indices, value, dim: IndexRange(x.shape[dim], negative=True)),
    filler="anywhere",
)
def index_fill(x: Array, indices: Array, value: Array, dim: int) -> Array:
    """x, with the one element of value in each slice along dim that indices name. Bit-exact.
    An index may count from the end.
    """
    y = x.copy()
    np.moveaxis(y, dim, 0)[indices] = value.reshape(())
    return y


def _scattered_elements(shape: Shape, draw: Draw) -> Form:
    """var, indices and updates, all of one rank. The updates may be longer than the indices."""
    axis = draw.axis("axis", len(shape))
    var, indices = shapes.table_and_elements(shape, axis, draw)
    axes = range(len(shape))
    # The axes on which they are longer by one: none, the last, the first, or the last three.
    longer = draw.pick("longer updates", [(), axes[-1:], axes[:1], axes[-3:]])
    updates = Data(tuple(n + 1 if a in longer else n for a, n in enumerate(indices.shape)))
    return Form([var, indices, updates], attrs={"axis": axis})


def _element_places(var: Any, indices: Array, axis: int, **attrs: Any) -> Array:
    """For each index, the flat position in var to which its update goes."""
    return gather_elements(flat_positions(var), indices, axis)


def _refuses_include_self(entry: Entry) -> str | None:
    fixed = fixed_attrs(entry)
    differs = not fixed.get("include_self", True) and fixed.get("reduction") != "none"
    return "CANN's kernels disagree on what include_self = False means" if differs else None


@moving(
    "ScatterElementsV2",
    shapes=Shapes(_scattered_elements, ranks=ANY_RANK),
    attrs={"axis": Attr(0), "reduction": Attr("none", "add"), "include_self": Attr(True)},
    aims=with_visible_terms(
        index_aims(lambda var, *_, axis, **attrs: IndexRange(var.shape[axis], axis=axis)),
        _element_places,
    ),
    filler="distinct",
    in_place={0: "var"},
    refuses=_refuses_include_self,
)
def scatter_elements_v2(
    var: Array,
    indices: Array,
    updates: Array,
    axis: int,
    reduction: str,
    include_self: bool,
    precision: Precision,
) -> Any:
    """var[i, indices[i, j, k], k] = updates[i, j, k] if axis is 1, and likewise on any axis.
    Bit-exact, and where indices repeat, any one update may win. With reduction "add", the updates
    are added as in ScatterAdd. indices may be shorter than updates, and than var off that axis.
    """
    places = _element_places(var, indices, axis)
    if reduction == "add":
        return accumulated(var, places, updates, precision, var.dtype)
    return overwritten(var, places, updates)


def _updates(shape: Shape, index_axes: int, rank: int) -> Data:
    """The `Data` for updates of this shape.

    Their first `index_axes` axes match those of the indices. The others run along the last axes of
    the main shape, which has `rank` axes.
    """
    rest = range(rank - len(shape) + index_axes, rank)
    return Data(shape, along=(0, *[OFF_AXIS] * (index_axes - 1), *rest))


def _scattered_coordinates(shape: Shape, draw: Draw) -> Form:
    """var, indices whose last axis holds coordinates, and an update for each slice picked."""
    var, indices, picked = shapes.table_and_coordinates(shape, draw)
    return Form([var, indices, _updates(picked, len(indices.shape) - 1, len(shape))])


@moving(
    "ScatterNdUpdate",
    shapes=Shapes(_scattered_coordinates, ranks=ANY_RANK),
    attrs=_LOCKING,
    aims=index_aims(range_of_coordinates),
    filler="distinct",
    in_place={0: "var"},
)
def scatter_nd_update(var: Array, indices: Array, updates: Array, use_locking: bool) -> Any:
    """var, with updates in the slices whose first coordinates are the rows of indices. Bit-exact.
    Where indices repeat, each element may come from any one of the updates. None is negative.
    """
    return overwritten(var, gather_nd(flat_positions(var), indices), updates)


def _slice_places(var: Any, indices: Array, axis: int = 0, **attrs: Any) -> Array:
    """For each element of the slices picked, its flat position in var."""
    return flat_positions(var).take(indices, axis)


_ADDED_SLICES = with_visible_terms(
    index_aims(lambda var, *_, axis=0, **attrs: IndexRange(var.shape[axis])), _slice_places
)


def _added_rows(shape: Shape, draw: Draw) -> Form:
    """var, indices along its first axis, and a slice of updates for each or one scalar for all."""
    var, count = shapes.table_and_count(shape, axis=0, draw=draw)
    rows = shapes.shape_of_indices(count, MAX_RANK + 1 - len(shape), draw)
    slices = _updates(rows + shape[1:], len(rows), len(shape))
    updates = draw.pick("updates", [slices, slices, slices, Data(())])
    return Form([var, shapes.indices_along(rows, axis=0, size=var.shape[0]), updates])


@operator(
    "ScatterAdd",
    shapes=Shapes(_added_rows, ranks=ANY_RANK),
    attrs=_LOCKING,
    dtypes=NUMBERS,
    aims=_ADDED_SLICES,
    filler="anywhere",
    in_place={0: "var"},
)
def scatter_add(
    var: Any, indices: Array, updates: Any, use_locking: bool, precision: Precision, in_dtype: DType
) -> Any:
    """var[indices[i]] += updates[i], or += a scalar. Each element is bounded as ReduceSum is, but
    with the u and the range of var's own dtype, in which atomic additions round. Integers wrap.
    """
    return accumulated(var, _slice_places(var, indices), updates, precision, in_dtype)


def _added_slices(shape: Shape, draw: Draw) -> Form:
    """var, a list of indices along `axis`, a slice of updates for each, and perhaps alpha."""
    axis = draw.axis("axis", len(shape))
    var, count = shapes.table_and_count(shape, axis, draw)
    indices = shapes.indices_along((count,), axis % len(shape), var.shape[axis])
    alpha = Scalar((1,)) if draw.given(_ALPHA) else None
    return Form([var, indices, Data(resized(shape, axis, count)), alpha], attrs={"axis": axis})


@operator(
    "InplaceIndexAdd",
    shapes=Shapes(_added_slices, ranks=ANY_RANK),
    attrs={"axis": Attr(0)},
    dtypes=ANY_REAL,
    aims=_ADDED_SLICES,
    filler="anywhere",
    in_place={0: "var"},
)
def inplace_index_add(
    var: Any,
    indices: Array,
    updates: Any,
    alpha: Any,
    axis: int,
    precision: Precision,
    in_dtype: DType,
) -> Any:
    """Slice indices[i] of var along axis gains alpha times slice i of updates. It is bounded as
    ScatterAdd is, with one more rounding for alpha, which may scale each update or their sum.
    For bools, + is or and · is and.
    """
    places = _slice_places(var, indices, axis)
    return accumulated(var, places, updates, precision, in_dtype, alpha)
