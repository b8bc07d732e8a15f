"""Cutting a large tensor into pieces, so that the temporaries of one piece stay in cache.

A piece is both a block of the tensor and a run of consecutive flat indices. A (3, 1000, 256)
tensor, say, is cut along axis 1 into six pieces of the shape (1, 500, 256).
"""

from collections.abc import Callable, Iterator
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from opcert.specs.dtypes import Array, Shape

#: The most elements in one piece. Smaller ones lose more to the cost of each NumPy call.
PIECE = 1 << 17
#: A tensor is cut only if it has more elements than this many pieces.
_FEWEST_PIECES = 2


class Piece(NamedTuple):
    """A block of a tensor whose flat indices run from `start` to just before `stop`."""

    start: int
    stop: int
    #: One for each axis, so that the piece keeps the tensor's rank.
    block: tuple[slice, ...]

    @classmethod
    def whole(cls, shape: Shape) -> "Piece":
        return cls(0, prod(shape), tuple(slice(0, size) for size in shape))


def is_large(elements: int) -> bool:
    """Whether a tensor of this many elements is worth cutting into pieces."""
    return elements > _FEWEST_PIECES * PIECE


class Pieces:
    """The pieces of a shape that is not empty and has an axis, in the order of flat indices."""

    def __init__(self, shape: Shape, scale: int = 1) -> None:
        """`scale` makes each piece that many times as large, for work that is very light."""
        self.shape = shape
        most = scale * PIECE
        # The axis that is cut. A piece has one index of each earlier axis, and all of each later
        # one.
        self._axis = next(a for a in range(len(shape)) if prod(shape[a + 1 :]) <= most)
        #: The number of elements for each index of that axis.
        self._row = prod(shape[self._axis + 1 :])
        length = shape[self._axis]
        count = ceil(length / (most // self._row))
        #: The number of indices of that axis in a piece. The last piece along it may have fewer.
        self._step = ceil(length / count)

    def __iter__(self) -> Iterator[Piece]:
        start, size = 0, prod(self.shape)
        while start < size:
            piece = self.around(start)
            yield piece
            start = piece.stop

    def around(self, flat: int) -> Piece:
        """The piece that contains the element at this flat index."""
        length = self.shape[self._axis]
        # `place` is the element's index on the axis that is cut, and `outer` its flat index over
        # the earlier axes.
        outer, place = divmod(flat // self._row, length)
        first = place - place % self._step
        last = min(first + self._step, length)
        start = (outer * length + first) * self._row
        index = [slice(first, last), *(slice(0, n) for n in self.shape[self._axis + 1 :])]
        for size in reversed(self.shape[: self._axis]):
            outer, place = divmod(outer, size)
            index.insert(0, slice(place, place + 1))
        return Piece(start, start + (last - first) * self._row, tuple(index))

    def holding(self, flat: Array) -> Iterator[tuple[Piece, Array]]:
        """Each piece that contains any of these ascending flat indices.

        With it come the indices that it contains, counted from the start of the piece.
        """
        while flat.size:
            piece = self.around(int(flat[0]))
            count = int(np.searchsorted(flat, piece.stop))
            yield piece, flat[:count] - piece.start
            flat = flat[count:]


def in_pieces(function: Callable[[Array], Array], x: Array) -> Array:
    """`function(x)`, for a function that treats each element alone and keeps the dtype."""
    if not is_large(x.size):
        return function(x)
    result = np.empty(x.shape, x.dtype)
    for piece in Pieces(x.shape):
        result[piece.block] = function(x[piece.block])
    return result
