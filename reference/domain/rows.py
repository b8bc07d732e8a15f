"""Rows: the elements that lie along some axes, which a reduction or a sort takes together."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.domain.forms import MAX_RANK, Data, Draw, Form, Index, Shapes
from opcert.specs.dtypes import Array, DType, Shape

Axes = Sequence[int]
#: Makes values of a dtype, as an array with the shape (rows, length), neither of which is 0.
Pattern = Callable[[np.random.Generator, int, int, DType], Array]
#: Called as `(rng, *inputs, **attrs)`. Gives new values for some inputs, by their positions.
Aim = Callable[..., dict[int, Any]]

#: One case in five has an empty list of axes.
_LISTED_OR_NONE = ["listed", "listed", "listed", "listed", "none"]
#: Few cases have this many elements or more, so none of them is spent on an empty list of axes.
_LARGE = 1 << 16


def rows_of(x: Any, axes: Axes, keep_dims: bool = False) -> Array:
    """The values of x, rearranged so that each row lies along one new last axis.

    The other axes are those of the reduction's output. For the shape (2, 3, 4) and the axes (0, 2),
    the result has the shape (3, 8), or (1, 3, 1, 8) with `keep_dims`.
    """
    array = x.value if isinstance(x, Real) else x
    taken = sorted(axis % array.ndim for axis in axes)
    if keep_dims:
        shape = [1 if axis in taken else size for axis, size in enumerate(array.shape)]
    else:
        shape = [size for axis, size in enumerate(array.shape) if axis not in taken]
    moved = np.moveaxis(array, taken, range(-len(taken), 0))
    return np.asarray(moved.reshape(*shape, prod(array.shape[axis] for axis in taken)))


def reduced(x: Any, axes: Array, noop_with_empty_axes: bool = False, **others: Any) -> Axes:
    """The axes that a Reduce operator reduces, from its input `axes`.

    An empty list means all axes, or none if `noop_with_empty_axes`.
    """
    listed: list[int] = axes.ravel().tolist()
    if listed or noop_with_empty_axes:
        return listed
    return list(range(len(x.shape)))


def in_rows(pattern: Pattern, axes_of: Callable[..., Axes]) -> Aim:
    """An aim that fills each row of the first input with a pattern.

    `axes_of(*inputs, **attrs)` gives the axes along which the rows lie.
    """

    def aim(
        rng: np.random.Generator, x: Array, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        if not x.size:
            return {}
        taken = sorted(axis % x.ndim for axis in axes_of(x, *inputs, **attrs))
        length = prod(x.shape[axis] for axis in taken)
        rows = pattern(rng, x.size // length, length, dtypes[0])
        last = range(-len(taken), 0)
        with_rows_last = np.moveaxis(x, taken, last).shape
        return {0: np.moveaxis(rows.reshape(with_rows_last), last, taken)}

    return aim


def over_axes(least_rank: int = 0, empty_rows: bool = True) -> Shapes:
    """The shape family of a reduction, whose inputs are x and a list of the axes to reduce.

    The list has any of the axes, each once, in varied order, and counted from either end. A single
    axis may also come as a scalar. Unless `empty_rows`, no reduced axis has size 0.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        rank = len(shape)
        if not rank:
            return Form([Data(()), Index([])])
        kept = draw.per_axis("kept axes", [(0, 1)] * rank)
        axes = [axis for axis in range(rank) if not kept[axis]] or [rank - 1]
        # At rank 3, all axes are written [0, 1, 2], [-3, -2, -1], or for "mixed" [1, -1, 0].
        spelling = draw.pick("spelling", ["rising", "from the end", "mixed"])
        if spelling == "mixed":
            rotated = [*axes[1:], axes[0]]
            axes = [axis - rank if k % 2 else axis for k, axis in enumerate(rotated)]
        elif spelling == "from the end":
            axes = [axis - rank for axis in axes]
        wants_none = draw.degenerate and draw.pick("axes", _LISTED_OR_NONE) == "none"
        if wants_none and prod(shape) < _LARGE:
            axes = []
        x = Data(shape if empty_rows else filled(shape, axes or range(rank)))
        as_scalar = len(axes) == 1 and spelling == "mixed"
        return Form([x, Index(axes[0] if as_scalar else axes)])

    return Shapes(form, ranks=(least_rank, MAX_RANK))


def filled(shape: Shape, axes: Axes) -> Shape:
    """The shape, with at least one element along each of these axes."""
    taken = {axis % len(shape) for axis in axes}
    return tuple(max(size, 1) if axis in taken else size for axis, size in enumerate(shape))
