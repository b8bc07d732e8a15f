"""Expand."""

import numpy as np

from opcert.reference import Data, Draw, Form, Index, Shapes, operator
from opcert.reference.domain.families import squeezed
from opcert.specs.dtypes import Array, Shape


def expansions(shape: Shape, draw: Draw) -> Form:
    """The main shape is the output's."""
    spread = draw.per_axis("broadcast", [(0, 1)] * len(shape))
    x = tuple(1 if unit else size for size, unit in zip(shape, spread, strict=True))
    # An axis that keeps its size can be asked for by that size, by -1, or by 1.
    spellings = draw.per_axis("spelling", [(0, 2)] * len(shape))
    target = [
        (size, -1, 1)[spelling] if size == own else size
        for size, own, spelling in zip(shape, x, spellings, strict=True)
    ]
    leading = len(x) - len(squeezed(x))
    new_axes = draw.pick("new axes", [0, leading, min(leading, 1), max(leading - 1, 0)])
    return Form([Data(x[new_axes:]), Index(target)])


@operator("Expand", shapes=Shapes(expansions, empty=False), moves=True)
def expand(x: Array, shape: Array) -> Array:
    """Broadcast x to shape. -1 keeps x's size, and so does 1."""
    target = [1 if size == -1 else size for size in shape.tolist()]
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(target)))
