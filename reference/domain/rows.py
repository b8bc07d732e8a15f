"""Rows: the elements that lie along some axes, which a reduction or a sort takes together."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.domain.forms import Data, Draw, Form, Index, Shapes
from opcert.specs.dtypes import Array, DType, Shape

Axes = Sequence[int]
#: Makes values of a dtype, as an array with the shape (rows, length), neither of which is 0.
Pattern = Callable[[np.random.Generator, int, int, DType], Array]
Aim = Callable[..., dict[int, Any]]


def rows_of(x: Any, axes: Axes, keep_dims: bool = False) -> Array:
    """The values of an input, in the shape of its reduction with a last axis for each row."""
    array = x.value if isinstance(x, Real) else x
    taken = sorted(axis % array.ndim for axis in axes)
    shape = [
        1 if a in taken else n for a, n in enumerate(array.shape) if keep_dims or a not in taken
    ]
    moved = np.moveaxis(array, taken, range(-len(taken), 0))
    return np.asarray(moved.reshape(*shape, prod(array.shape[axis] for axis in taken)))


def reduced(x: Any, axes: Array, noop_with_empty_axes: bool = False, **others: Any) -> Axes:
    """The axes that a Reduce operator takes. An empty list means all, unless `noop`."""
    return list(axes.ravel().tolist() or (() if noop_with_empty_axes else range(len(x.shape))))


def in_rows(pattern: Pattern, axes_of: Callable[..., Axes]) -> Aim:
    """An aim that puts a pattern in the first input, along the axes that `axes_of` gives."""

    def aim(
        rng: np.random.Generator, x: Array, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        if not x.size:
            return {}
        taken = sorted(axis % x.ndim for axis in axes_of(x, *inputs, **attrs))
        last, length = range(-len(taken), 0), prod(x.shape[axis] for axis in taken)
        rows = pattern(rng, x.size // length, length, dtypes[0])
        return {0: np.moveaxis(rows.reshape(np.moveaxis(x, taken, last).shape), last, taken)}

    return aim


def over_axes(least_rank: int = 0, empty_rows: bool = True) -> Shapes:
    """x and a list of its axes: any of them, each once, in any order and of either sign.

    A single axis may also come as a scalar.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        rank = len(shape)
        if not rank:
            return Form([Data(()), Index([])])
        kept = draw.per_axis("kept axes", [(0, 1)] * rank)
        axes = [axis for axis in range(rank) if not kept[axis]] or [rank - 1]
        spelling = draw.pick("spelling", ["rising", "from the end", "mixed"])
        if spelling == "mixed":
            axes = [axis - rank * (k % 2) for k, axis in enumerate([*axes[1:], axes[0]])]
        elif spelling == "from the end":
            axes = [axis - rank for axis in axes]
        # The largest cases are too few to spend one on an empty list.
        if draw.degenerate and draw.pick("axes", [*["listed"] * 4, "none"]) == "none":
            axes = [] if prod(shape) < 1 << 16 else axes
        x = Data(shape if empty_rows else filled(shape, axes or range(rank)))
        return Form([x, Index(axes[0] if len(axes) == 1 and spelling == "mixed" else axes)])

    return Shapes(form, ranks=(least_rank, Shapes.ranks[1]))


def filled(shape: Shape, axes: Axes) -> Shape:
    """With at least one element along each of these axes."""
    taken = {axis % len(shape) for axis in axes}
    return tuple(max(size, 1) if axis in taken else size for axis, size in enumerate(shape))
