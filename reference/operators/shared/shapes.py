"""Small steps that several shape families take."""

from collections.abc import Sequence

from opcert.reference import Draw, Scalar
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.specs.dtypes import Shape

#: The ranks of a tensor that has an axis to work along.
ANY_RANK = (1, MAX_RANK)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    """The shape with another size on one axis."""
    return tuple(size if i == axis % len(shape) else old for i, old in enumerate(shape))


def rounded_up(size: int, step: int) -> int:
    """The least multiple of `step` that is not below `size`."""
    return size + -size % step


def with_units(shape: Shape, units: Sequence[int]) -> Shape:
    """The shape with size 1 on each axis for which `units` is not 0."""
    return tuple(1 if unit else size for size, unit in zip(shape, units, strict=True))


def before_broadcast(shape: Shape, draw: Draw) -> Shape:
    """A shape of the same rank that broadcasts to this one."""
    return with_units(shape, draw.per_axis("broadcast", [(0, 1)] * len(shape)))


def with_four_axes(shape: Shape) -> tuple[Shape, tuple[int, ...]]:
    """Pad the main shape to four axes with leading 1s. Returns that shape and its `Data.along`.

    For example, (5, 7) gives (1, 1, 5, 7) and (OFF_AXIS, OFF_AXIS, 0, 1).
    """
    added = 4 - len(shape)
    return (1,) * added + shape, (OFF_AXIS,) * added + tuple(range(len(shape)))


def one_element(draw: Draw, label: str = "value") -> Scalar:
    """A scalar input whose shape is () or (1,). `label` names the question that picks which."""
    return Scalar(draw.pick(label, [(), (1,)]))
