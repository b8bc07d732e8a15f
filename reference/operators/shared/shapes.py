"""Small steps that several shape families take."""

from opcert.specs.dtypes import Shape


def resized(shape: Shape, axis: int, size: int) -> Shape:
    """The shape with another size on one axis."""
    return tuple(size if i == axis % len(shape) else old for i, old in enumerate(shape))
