"""Patterns of indices, and the aims that use them.

Random indices seldom reach the ends of a long axis, or repeat, or come in order. Each pattern here
makes one such kind. It returns `rows` rows of `length` indices, from 0 to `size` - 1.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from opcert.reference.domain.rows import Aim
from opcert.specs.dtypes import Array, Shape

#: A pattern, called as `(rng, rows, length, size)`. None of the three numbers is 0.
Positions = Callable[[Generator, int, int, int], Array]

#: The position of the indices among the inputs. The tensor that they index comes first.
_INDICES = 1


class IndexRange(NamedTuple):
    """The values that the indices of one call may have."""

    #: The indexed axis's length, or the lengths of several, if each index is a row of coordinates.
    size: int | Shape
    #: Whether an index may count from the end.
    negative: bool = False
    #: For operators such as GatherElements, the axis of the indices along which a pattern runs.
    #: Each row along it indexes another row of the table. None: all the indices are one row of a
    #: pattern.
    axis: int | None = None


def anywhere(rng: Generator, rows: int, length: int, size: int) -> Array:
    """At random, with the first and the last position in each row."""
    positions = rng.integers(0, size, (rows, length))
    if length > 2:
        positions[:, rng.choice(length, 2, replace=False)] = 0, size - 1
    return positions


def distinct(rng: Generator, rows: int, length: int, size: int) -> Array:
    """As few repeats as possible, so that no write hides another. The first row has both ends."""
    order = np.append([size - 1, 0], 1 + rng.permutation(max(size - 2, 0)))[:size]
    shifts = rng.integers(0, size, (rows, 1))
    shifts[0] = 0
    return np.asarray((rng.permutation(np.resize(order, length)) + shifts) % size)


def consecutive(rng: Generator, rows: int, length: int, size: int) -> Array:
    """Consecutive indices with two neighbours swapped, such as 4, 5, 7, 6, 8.

    This catches a kernel that takes them for one block and copies it whole.
    """
    run = np.arange(length) + rng.integers(0, max(size - length, 0) + 1)
    if length > 3:
        at = rng.integers(1, length - 2)
        run[[at, at + 1]] = run[[at + 1, at]]
    return np.tile(run % size, (rows, 1))


def in_runs(rng: Generator, rows: int, length: int, size: int) -> Array:
    """Sorted, with runs of one position that are long enough to cross the edge of a tile."""
    few = rng.integers(0, size, length.bit_length())
    return np.sort(rng.choice(few, (rows, length)))


def powers_of_two(rng: Generator, rows: int, length: int, size: int) -> Array:
    """Each position comes exactly 2^k times, which wraps a k-bit count of them back to 0."""
    # The powers of two that add up to the length: for 13, they are 1, 4 and 8.
    counts = [2**k for k in range(length.bit_length()) if length & 2**k]
    few = (rng.integers(size) + np.arange(len(counts))) % size
    return np.tile(rng.permutation(few.repeat(counts)), (rows, 1))


def all_alike(rng: Generator, rows: int, length: int, size: int) -> Array:
    """One index throughout: the first position, the last, or a random one."""
    return np.full((rows, length), rng.choice([0, size - 1, int(rng.integers(size))]))


_PATTERNS: dict[str, Positions] = {
    "anywhere": anywhere,
    "distinct": distinct,
    "consecutive": consecutive,
    "in runs": in_runs,
    "powers of two": powers_of_two,
    "all alike": all_alike,
}


def index_aims(range_of: Callable[..., IndexRange]) -> dict[str, Aim]:
    """An aim for each pattern, for an operator whose second input is the indices.

    `range_of(*inputs, **attrs)` says which values they may have.
    """

    def aim(pattern: Positions, rng: Generator, *inputs: Any, **attrs: Any) -> dict[int, Any]:
        indices = inputs[_INDICES]
        if not indices.size:
            return {}
        positions = _laid_out(pattern, rng, indices.shape, range_of(*inputs, **attrs))
        return {_INDICES: positions.astype(indices.dtype)}

    return {name: partial(aim, pattern) for name, pattern in _PATTERNS.items()}


def _laid_out(pattern: Positions, rng: Generator, shape: Shape, span: IndexRange) -> Array:
    """The pattern, as a tensor of indices of this shape."""
    size, negative, axis = span
    if isinstance(size, tuple):  # each index is a row of coordinates
        flat = pattern(rng, 1, prod(shape[:-1]), prod(size))[0]
        positions = np.stack(np.unravel_index(flat, size), -1).reshape(shape)
    elif axis is None:
        positions = pattern(rng, 1, prod(shape), size).reshape(shape)
    else:
        rows = pattern(rng, prod(shape) // shape[axis], shape[axis], size)
        positions = np.moveaxis(rows.reshape(*np.delete(shape, axis), -1), -1, axis)
    if negative:  # half of them count from the end
        positions = positions - rng.integers(0, 2, shape) * size
    return np.asarray(positions)
