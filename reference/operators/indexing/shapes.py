"""The shapes of a table and of the indices into it.

On the indexed axis, the main shape's size is that of the longer of the two. So the table's length
and the number of indices each meet every class of size, beside a short and a long partner.
"""

from math import ceil, isqrt, prod

from opcert.reference import Data, Draw, Indices
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.reference.operators.shared.shapes import resized
from opcert.specs.dtypes import Shape


def _table_length_and_count(n: int, draw: Draw) -> tuple[int, int]:
    """The length of the indexed axis, and the number of indices. n is the main shape's size."""
    longer = n + 1 if n > 1 else n
    third, three, single = ceil(n / 3), min(n, 3), min(n, 1)
    options = [(longer, n), (n, n), (n, third), (third, n), (three, n), (single, n), (n, single)]
    if draw.degenerate:
        options.append((n or 2, 0))
    return draw.pick("lengths", options)


def shape_of_indices(count: int, most_axes: int, draw: Draw) -> Shape:
    """A shape for about this many indices."""
    side = max(isqrt(count), 1)
    matrix = side, ceil(count / side)
    cube = min(side, 2), ceil(side / 2), matrix[1]
    shape = draw.pick("axes of indices", [(count,), matrix, (count, 1), cube])
    return shape if len(shape) <= most_axes else (count,)


def indices_along(shape: Shape, axis: int, size: int | Shape, negative: bool = False) -> Indices:
    """Indices below `size`, of this shape. Their first axis runs along `axis` of the main shape."""
    along = (axis, *[OFF_AXIS] * len(shape))[: len(shape)]
    return Indices(shape, along=along, size=size, negative=negative)


def table_and_count(shape: Shape, axis: int, draw: Draw) -> tuple[Data, int]:
    """The table, and how many of its slices along `axis` the indices are to pick."""
    size, count = _table_length_and_count(shape[axis], draw)
    return Data(resized(shape, axis, size)), count


def table_and_elements(shape: Shape, axis: int, draw: Draw) -> tuple[Data, Indices]:
    """A table, and indices of its rank that are no larger on any axis but `axis`."""
    table, count = table_and_count(shape, axis, draw)
    axes = range(len(shape))
    shorter = draw.pick("shorter axes", [(), axes, axes[:1], axes[-1:], axes[1:-1]])
    sizes = tuple(n - (n + 1) // 3 if a in shorter else n for a, n in enumerate(shape))
    return table, Indices(resized(sizes, axis, count), size=table.shape[axis])


def table_and_coordinates(
    shape: Shape, draw: Draw, negative: bool = False
) -> tuple[Data, Indices, Shape]:
    """A table, indices that are rows of coordinates on its first axes, and the shape of the slices
    that they pick, taken together.
    """
    depth = draw.axis("last indexed axis", len(shape)) % len(shape) + 1
    indexed, rest = shape[:depth], shape[depth:]
    size, count = _table_length_and_count(prod(indexed), draw)
    if size < prod(indexed):  # shorten each axis, and give neighbours different sizes
        indexed = tuple(min(n, round(size ** (1 / depth)) + a % 2) for a, n in enumerate(indexed))
    rows = shape_of_indices(count, MAX_RANK - max(len(rest), 1), draw)
    indices = indices_along((*rows, depth), axis=0, size=indexed, negative=negative)
    return Data(indexed + rest), indices, rows + rest
