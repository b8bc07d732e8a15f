"""The shapes of a *table*, which is the tensor that is indexed, and of the indices into it.

Along the indexed axis there are two lengths: the table's, and the number of indices. The main shape
has only one size there, n, so a case picks a pair such as (n, n), (n, n/3) or (3, n). In that way
each of the two lengths gets every size that opcert picks, while the other is short or long.
"""

from math import ceil, isqrt, prod

from opcert.reference import Data, Draw, Indices
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.reference.operators.shared.shapes import resized
from opcert.specs.dtypes import Shape


def _table_length_and_count(n: int, draw: Draw) -> tuple[int, int]:
    """Pick the indexed axis's length and the number of indices. n is the main shape's size.

    In the usual option the two differ by one, so that a kernel that confuses them is wrong. An axis
    of size 0 or 1 keeps that size, since its case is about that.
    """
    longer = n + 1 if n > 1 else n
    third = ceil(n / 3)
    at_most_3, at_most_1 = min(n, 3), min(n, 1)
    options = [(longer, n), (n, n), (n, third), (third, n)]
    options += [(at_most_3, n), (at_most_1, n), (n, at_most_1)]
    if draw.degenerate:  # no indices at all, into a table that is not empty
        options.append((n or 2, 0))
    return draw.pick("lengths", options)


def shape_of_indices(count: int, most_axes: int, draw: Draw) -> Shape:
    """Pick a shape for about `count` indices, with one to three axes but at most `most_axes`."""
    side = max(isqrt(count), 1)
    matrix = side, ceil(count / side)
    three_axes = min(side, 2), ceil(side / 2), matrix[1]  # the matrix's first axis, split in two
    shape = draw.pick("axes of indices", [(count,), matrix, (count, 1), three_axes])
    return shape if len(shape) <= most_axes else (count,)


def first_along(axis: int, rank: int) -> tuple[int, ...]:
    """`Data.along` for a tensor of this rank, whose first axis runs along `axis` of the main shape.

    Its other axes run along none.
    """
    return (axis, *[OFF_AXIS] * (rank - 1)) if rank else ()


def indices_along(shape: Shape, axis: int, size: int | Shape, negative: bool = False) -> Indices:
    """Indices below `size`, of this shape. Their first axis runs along `axis` of the main shape."""
    return Indices(shape, along=first_along(axis, len(shape)), size=size, negative=negative)


def table_and_count(shape: Shape, axis: int, draw: Draw) -> tuple[Data, int]:
    """The table, and how many of its slices along `axis` the indices are to pick."""
    size, count = _table_length_and_count(shape[axis], draw)
    return Data(resized(shape, axis, size)), count


def table_and_elements(shape: Shape, axis: int, draw: Draw) -> tuple[Data, Indices]:
    """The inputs of GatherElements: a table, and indices of the same rank.

    On every axis but `axis`, the indices are no longer than the table.
    """
    table, count = table_and_count(shape, axis, draw)
    axes = range(len(shape))
    # The axes on which the indices are a third shorter: none, all, the first, last or middle.
    shorter = draw.pick("shorter axes", [(), axes, axes[:1], axes[-1:], axes[1:-1]])
    sizes = tuple(n - (n + 1) // 3 if a in shorter else n for a, n in enumerate(shape))
    return table, Indices(resized(sizes, axis, count), size=table.shape[axis])


def table_and_coordinates(
    shape: Shape, draw: Draw, negative: bool = False
) -> tuple[Data, Indices, Shape]:
    """The inputs of GatherNd, and its output's shape: (table, indices, shape of what they pick).

    Each index is a row of coordinates on the table's first axes. For example, a (5, 6, 7) table
    with (4, 2) indices has two indexed axes, and the indices pick a shape of (4, 7).
    """
    # How many of the table's axes are indexed, which is also the length of a row of coordinates.
    # The drawn axis may be negative, so `%` normalises it.
    depth = draw.axis("last indexed axis", len(shape)) % len(shape) + 1
    indexed, rest = shape[:depth], shape[depth:]
    size, count = _table_length_and_count(prod(indexed), draw)
    if size < prod(indexed):
        # Shrink the indexed axes to about `size` elements in all. Neighbouring axes differ by one,
        # so that a kernel that takes the stride of the wrong axis is wrong.
        side = round(size ** (1 / depth))
        indexed = tuple(min(n, side + axis % 2) for axis, n in enumerate(indexed))
    # Both the indices (rows and one more axis) and the output (rows and rest) must fit MAX_RANK.
    rows = shape_of_indices(count, MAX_RANK - max(len(rest), 1), draw)
    indices = indices_along((*rows, depth), axis=0, size=indexed, negative=negative)
    return Data(indexed + rest), indices, rows + rest
