"""Which elements of a pointwise operator's inputs belong to a piece of its output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opcert.reference.arithmetic.pieces import Piece
from opcert.specs.dtypes import Array, Shape


@dataclass(frozen=True, eq=False)
class Lining:
    """How the axes of some inputs line up with those of the output that they broadcast to."""

    inputs: Sequence[Array | None]
    #: For each input, the axis of the output that each of its axes runs along.
    axes: Sequence[tuple[int, ...]]
    #: The shape of the output.
    shape: Shape

    @classmethod
    def of(
        cls, inputs: Sequence[Array | None], along: Mapping[int, tuple[int, ...]]
    ) -> "Lining | None":
        """Lines the inputs up. Gives None if they do not broadcast to one shape.

        `along` gives, by input position, the output's axes that an input runs along. Any other
        input runs along the last axes, as in NumPy. For an outer product of the shapes (3,) and
        (5,), `along` is {0: (0,), 1: (1,)}, and the output's shape is (3, 5).
        """
        shapes = [() if x is None else x.shape for x in inputs]
        named_axes = [axis for axes in along.values() for axis in axes]
        rank = max(*map(len, shapes), max(named_axes, default=-1) + 1)
        axes = [along.get(i, tuple(range(rank - len(s), rank))) for i, s in enumerate(shapes)]
        sizes = [1] * rank
        for input_axes, shape in zip(axes, shapes, strict=True):
            if len(input_axes) != len(shape):
                return None
            for axis, size in zip(input_axes, shape, strict=True):
                if sizes[axis] == 1:
                    sizes[axis] = size
                elif size not in (1, sizes[axis]):
                    return None
        return cls(inputs, axes, tuple(sizes))

    def cut(self, piece: Piece) -> list[Array | None]:
        """The part of each input that one piece of the output comes from."""
        return [_part(x, axes, piece) for x, axes in zip(self.inputs, self.axes, strict=True)]


def _part(x: Array | None, axes: tuple[int, ...], piece: Piece) -> Array | None:
    if x is None or x.size <= 1:
        return x
    # An axis of size 1 is broadcast, so every piece takes all of it.
    sizes = zip(axes, x.shape, strict=True)
    return x[tuple(piece.block[axis] if size > 1 else slice(None) for axis, size in sizes)]
