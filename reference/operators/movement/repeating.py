"""Operators that make copies: TensorMove, Fill, BroadcastTo and Tile."""

import numpy as np

from opcert.reference import Data, Draw, Form, Index, Scalar, Shapes, elementwise, operator
from opcert.reference.domain.families import squeezed
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.domain.growth import halved
from opcert.specs.dtypes import Array, Shape


@operator("TensorMove", shapes=Shapes(elementwise().form, ranks=(1, MAX_RANK)), moves=True)
def tensor_move(x: Array) -> Array:
    """A copy of x, which has rank 1 or more. Bit-exact."""
    return x


def fillings(shape: Shape, draw: Draw) -> Form:
    return Form([Index(shape), Scalar(draw.pick("value", [(), (1,)]))])


@operator("Fill", shapes=Shapes(fillings), moves=True, subject=1)
def fill(dims: Array, value: Array) -> Array:
    """A tensor of shape dims that holds the one element of value everywhere. Bit-exact."""
    return np.broadcast_to(value.reshape(()), dims.tolist())


def without_new_axes(x: Shape, draw: Draw) -> Shape:
    """Leaves leading axes of size 1 for the operator to add: none, all, one or all but one."""
    leading = len(x) - len(squeezed(x))
    return x[draw.pick("new axes", [0, leading, min(leading, 1), max(leading - 1, 0)]) :]


def broadcasts(shape: Shape, draw: Draw) -> Form:
    """The main shape is the output's."""
    spread = draw.per_axis("broadcast", [(0, 1)] * len(shape))
    x = tuple(1 if unit else size for size, unit in zip(shape, spread, strict=True))
    keeps = draw.per_axis("-1", [(0, 1)] * len(shape))
    target = [-1 if keep and n == own else n for n, own, keep in zip(shape, x, keeps, strict=True)]
    return Form([Data(without_new_axes(x, draw)), Index(target)])


@operator("BroadcastTo", shapes=Shapes(broadcasts), moves=True)
def broadcast_to(x: Array, shape: Array) -> Array:
    """Broadcast x to shape, where -1 keeps x's size (1 on a new axis). Bit-exact.

    Unlike Expand, it never takes 1 against a larger size.
    """
    own = (1,) * (shape.size - x.ndim) + x.shape
    return np.broadcast_to(x, np.where(shape == -1, own, shape).astype(int).tolist())


def tilings(shape: Shape, draw: Draw) -> Form:
    """A few copies of a tensor of the main shape, or that shape's worth of copies of a tiny one."""
    more = draw.per_axis("copies", [(0, 4)] * len(shape))

    def grown(more: list[int]) -> Shape:
        return tuple((size or 1) * (k + 1) for size, k in zip(shape, more, strict=True))

    few = tuple(k + 1 for k in halved(shape, more, grown))
    x, multiples = draw.pick("many copies", [(shape, few), (shape, few), (few, shape)])
    return Form([Data(without_new_axes(x, draw)), Index(multiples)])


@operator("Tile", shapes=Shapes(tilings), moves=True)
def tile(x: Array, multiples: Array) -> Array:
    """x, repeated multiples[i] >= 0 times along axis i. Bit-exact.

    If multiples is longer than x's rank, x first gains leading axes of size 1.
    """
    return np.tile(x, multiples.tolist())
