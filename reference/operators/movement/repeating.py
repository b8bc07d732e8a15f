"""Operators that repeat a tensor or a constant, such as Expand, Tile and Fill."""

import numpy as np

from opcert.reference import Data, Draw, Form, Index, Shapes, elementwise
from opcert.reference.declaration import moving
from opcert.reference.domain.families import squeezed
from opcert.reference.domain.growth import halved
from opcert.reference.operators.shared.shapes import ANY_RANK, before_broadcast, one_element
from opcert.specs.dtypes import Array, Shape


@moving("TensorMove", shapes=Shapes(elementwise().form, ranks=ANY_RANK))
def tensor_move(x: Array) -> Array:
    """A copy of x, which has rank 1 or more. Bit-exact."""
    return x


@moving("OnesLike")
def ones_like(x: Array) -> Array:
    """Ones, whatever x holds."""
    return np.ones_like(x)


@moving("ZerosLike")
def zeros_like(x: Array) -> Array:
    """Zeros with every bit clear, whatever x holds."""
    return np.zeros_like(x)


def fills(shape: Shape, draw: Draw) -> Form:
    """dims holds the main shape, and value has one element."""
    return Form([Index(shape), one_element(draw)])


@moving("Fill", shapes=Shapes(fills), subject="value")
def fill(dims: Array, value: Array) -> Array:
    """A tensor of shape dims that holds the one element of value everywhere. Bit-exact."""
    return np.broadcast_to(value.reshape(()), dims.tolist())


def without_new_axes(x: Shape, draw: Draw) -> Shape:
    """The shape x without some of its leading axes of size 1, which the operator then adds again.

    It drops none of them, all, one, or all but one.
    """
    leading = len(x) - len(squeezed(x))
    return x[draw.pick("new axes", [0, leading, min(leading, 1), max(leading - 1, 0)]) :]


def expansions(shape: Shape, draw: Draw) -> Form:
    """x, and the shape to expand it to. The main shape is the output's."""
    x = before_broadcast(shape, draw)
    # An axis that keeps its size can be asked for by that size, by -1, or by 1.
    spellings = draw.per_axis("spelling", [(0, 2)] * len(shape))
    target = list(shape)
    for axis, size in enumerate(shape):
        if x[axis] == size:
            options = [size, -1, 1]
            target[axis] = options[spellings[axis]]
    return Form([Data(without_new_axes(x, draw)), Index(target)])


@moving("Expand", shapes=Shapes(expansions, empty=False))
def expand(x: Array, shape: Array) -> Array:
    """Broadcast x to shape. -1 keeps x's size, and so does 1."""
    target = [1 if size == -1 else size for size in shape.tolist()]
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(target)))


def broadcasts(shape: Shape, draw: Draw) -> Form:
    """x, and the shape to broadcast it to. The main shape is the output's."""
    x = before_broadcast(shape, draw)
    # The axes whose size is written as -1, if x already has that size.
    keeps = draw.per_axis("-1", [(0, 1)] * len(shape))
    target = [-1 if keep and n == old else n for n, old, keep in zip(shape, x, keeps, strict=True)]
    return Form([Data(without_new_axes(x, draw)), Index(target)])


@moving("BroadcastTo", shapes=Shapes(broadcasts))
def broadcast_to(x: Array, shape: Array) -> Array:
    """Broadcast x to shape, where -1 keeps x's size (1 on a new axis). Bit-exact.

    Unlike Expand, it never takes 1 against a larger size.
    """
    kept = (1,) * (shape.size - x.ndim) + x.shape
    return np.broadcast_to(x, np.where(shape == -1, kept, shape).astype(int).tolist())


def tilings(shape: Shape, draw: Draw) -> Form:
    """x and multiples. Usually x has the main shape, and is repeated up to 5 times on some axes.

    In one case of three the two change roles: x is tiny, and the main shape gives the multiples.
    """
    repeated = draw.per_axis("repeated axes", [(0, 1)] * len(shape))
    copies = draw.per_axis("copies", [(1, 4)] * len(shape))
    # The number of extra copies on each axis. `halved` reduces them if the output would be too
    # large.
    more = [count if repeats else 0 for count, repeats in zip(copies, repeated, strict=True)]

    def grown(more: list[int]) -> Shape:
        return tuple((size or 1) * (k + 1) for size, k in zip(shape, more, strict=True))

    few = tuple(k + 1 for k in halved(shape, more, grown))
    x, multiples = draw.pick("many copies", [(shape, few), (shape, few), (few, shape)])
    x = without_new_axes(x, draw)
    if len(x) == len(multiples) and draw.pick("leading 1s", ["listed", "left out"]) == "left out":
        multiples = squeezed(multiples) or multiples[-1:]
    return Form([Data(x), Index(multiples)])


@moving("Tile", shapes=Shapes(tilings))
def tile(x: Array, multiples: Array) -> Array:
    """x, repeated multiples[i] >= 0 times along axis i. Bit-exact.

    If multiples is longer than x's rank, x first gains leading axes of size 1. If it is shorter,
    the leading axes are not repeated.
    """
    return np.tile(x, multiples.tolist())
