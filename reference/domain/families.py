"""The shape families that many operators share."""

from typing import Any

from opcert.reference.domain.forms import Data, Draw, Form, Shapes
from opcert.specs.dtypes import Array, Shape


def elementwise(inputs: int = 1) -> Shapes:
    """Inputs that all have the output's shape."""
    return Shapes(lambda shape, draw: Form([Data(shape)] * inputs))


def broadcast(inputs: int = 2) -> Shapes:
    """Inputs that broadcast against each other, as in NumPy."""

    def form(shape: Shape, draw: Draw) -> Form:
        # On each axis, 0 keeps every input whole and k > 0 has size 1 in the inputs that the
        # bits of k name. Not all bits can be set, so the output has the main shape.
        units = draw.per_axis("broadcast", [(0, 2**inputs - 2)] * len(shape))
        shapes = [
            tuple(1 if unit >> i & 1 else size for size, unit in zip(shape, units, strict=True))
            for i in range(inputs)
        ]
        # An input of lower rank may still lead with a unit axis, as (1,) does against (2, 3).
        spared = draw.pick("leading unit axes", [0, len(shape), len(shape), 1])
        lowered = [s[max(len(s) - len(squeezed(s)) - spared, 0) :] for s in shapes]
        full_rank = next((i for i in range(inputs) if units and not units[0] >> i & 1), 0)
        return Form([Data(s if i == full_rank else lowered[i]) for i, s in enumerate(shapes)])

    return Shapes(form)


def not_empty(x: Array, *inputs: Any, **attrs: Any) -> str | None:
    """For `tiling=`, where CANN refuses a first input that is empty."""
    return None if x.size else "x is empty"


def squeezed(shape: Shape) -> Shape:
    """Without its leading axes of size 1."""
    while shape and shape[0] == 1:
        shape = shape[1:]
    return shape
