"""The shape families that many operators share.

A shape family turns the main shape of a case into the shape of each input (forms.py). Here the main
shape is that of the output. `draw` makes each choice that is left, and records it.
"""

from opcert.reference.domain.forms import Data, Draw, Form, Shapes
from opcert.specs.dtypes import Shape


def elementwise(inputs: int = 1) -> Shapes:
    """Inputs that all have the output's shape."""
    return Shapes(lambda shape, draw: Form([Data(shape)] * inputs))


def broadcast(inputs: int = 2) -> Shapes:
    """Inputs that broadcast against each other, as in NumPy."""

    def form(shape: Shape, draw: Draw) -> Form:
        return Form([Data(input_shape) for input_shape in broadcast_shapes(inputs, shape, draw)])

    return Shapes(form)


def broadcast_shapes(inputs: int, shape: Shape, draw: Draw) -> list[Shape]:
    """A shape for each input. Together they broadcast to `shape`, as (4, 1) and (5,) to (4, 5)."""
    # Each axis gets a bit mask of the inputs in which it has size 1. No mask has all its bits set,
    # so some input always has the whole axis.
    masks = draw.per_axis("broadcast", [(0, 2**inputs - 2)] * len(shape))
    # An input may drop its leading axes of size 1, or keep some: (3,) and (1, 3) both broadcast to
    # (2, 3). This is how many it keeps: none, all (listed twice, to be picked more often) or one.
    leading_units = draw.pick("leading unit axes", [0, len(shape), len(shape), 1])

    def is_unit(position: int, axis: int) -> bool:
        return bool(masks[axis] & (1 << position))

    # One input must keep every axis, or the output would lose some. It is the first input that is
    # not broadcast along axis 0.
    full_rank = next((i for i in range(inputs) if shape and not is_unit(i, 0)), 0)
    shapes = []
    for i in range(inputs):
        sizes = tuple(1 if is_unit(i, axis) else size for axis, size in enumerate(shape))
        if i != full_rank:
            rank = min(len(squeezed(sizes)) + leading_units, len(sizes))
            sizes = sizes[len(sizes) - rank :]
        shapes.append(sizes)
    return shapes


def squeezed(shape: Shape) -> Shape:
    """The shape without its leading axes of size 1."""
    while shape and shape[0] == 1:
        shape = shape[1:]
    return shape
