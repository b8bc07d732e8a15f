"""Which elements of a pointwise operator's inputs belong to a piece of its output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opcert.reference.arithmetic.pieces import Piece
from opcert.specs.dtypes import Array, Shape


@dataclass(frozen=True, eq=False)
class Lining:
    inputs: Sequence[Array | None]
    #: For each input, the axis of the output that each of its axes runs along.
    axes: Sequence[tuple[int, ...]]
    #: Of the output.
    shape: Shape

    @classmethod
    def of(
        cls, inputs: Sequence[Array | None], along: Mapping[int, tuple[int, ...]]
    ) -> "Lining | None":
        """An input that `along` does not name has the last axes. None if they do not line up."""
        shapes = [() if x is None else x.shape for x in inputs]
        rank = max([*map(len, shapes), *(axis + 1 for own in along.values() for axis in own)])
        axes = [along.get(i, tuple(range(rank - len(s), rank))) for i, s in enumerate(shapes)]
        sizes = [1] * rank
        for own, shape in zip(axes, shapes, strict=True):
            if len(own) != len(shape):
                return None
            for axis, size in zip(own, shape, strict=True):
                if sizes[axis] == 1:
                    sizes[axis] = size
                elif size not in (1, sizes[axis]):
                    return None
        return cls(inputs, axes, tuple(sizes))

    def cut(self, piece: Piece) -> list[Array | None]:
        def part(x: Array, axes: tuple[int, ...]) -> Array:
            sized = zip(axes, x.shape, strict=True)
            return x[tuple(piece.block[axis] if n > 1 else slice(None) for axis, n in sized)]

        pairs = zip(self.inputs, self.axes, strict=True)
        return [part(x, axes) if x is not None and x.size > 1 else x for x, axes in pairs]
