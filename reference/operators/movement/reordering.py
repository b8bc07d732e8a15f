"""Operators that give each element another place: Transpose, TransposeV2 and Roll."""

from math import ceil, prod

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Index, Shapes
from opcert.reference.declaration import moving
from opcert.specs.dtypes import Array, Shape

#: The unit in which CANN's kernels move memory.
_BLOCK_BYTES = 32
#: At rank 4, TransposeV2's first size must be 1,024 or more. To keep cases quick, the other three
#: axes have at most 256 elements together, or 2,048 in a case that is meant to be large.
_MOST_IN_BATCH, _MOST_IN_LARGE_BATCH = 256, 2048
#: A main shape of more elements than this is meant to be large.
_LARGE = 1000


def permutations(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. None, all or every other of the axes in perm count from the end."""
    rank = len(shape)
    perm = draw.permutation("perm", rank)
    from_end = draw.pick("negative axes", [(), range(rank), range(0, rank, 2)])
    spelt = [axis - rank if i in from_end else axis for i, axis in enumerate(perm)]
    return Form([Data(shape), Index(spelt)])


@moving("Transpose", shapes=Shapes(permutations))
def transpose(x: Array, perm: Array) -> Array:
    """Output axis i is input axis perm[i]. Negative values count from the end."""
    return x.transpose(perm.tolist())


def rolls(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. The shifts go either way, up to twice round an axis."""
    rank, size = len(shape), prod(shape)
    rolled = draw.per_axis("rolled axes", [(0, 1)] * rank)
    steps = draw.per_axis("steps", [(-2 * n - 1, 2 * n + 1) for n in shape])
    flat_steps = draw.integer("flat steps", -2 * size - 1, 2 * size + 1)
    axes = [axis for axis in range(rank) if rolled[axis]]
    # In order, reversed, with one repeated, the last alone, or none.
    axes = draw.pick("order", [axes, axes[::-1], axes + axes[:1], axes[-1:], []])
    from_end = draw.pick("negative axes", [(), range(rank + 1), range(0, rank + 1, 2)])
    dims = [axis - rank if i in from_end else axis for i, axis in enumerate(axes)]
    shifts = [steps[axis] for axis in axes] or [flat_steps]
    # Sometimes add ±2^32, to catch a kernel that keeps only 32 bits of a shift.
    shifts[-1] += draw.pick("past 32 bits", [0, 0, 0, 1 << 32, -1 << 32])
    return Form([Data(shape)], attrs={"shifts": shifts, "dims": dims})


@moving("Roll", shapes=Shapes(rolls), attrs={"shifts": Attr([0]), "dims": Attr([])})
def roll(x: Array, shifts: list[int], dims: list[int]) -> Array:
    """Move x's elements shifts[k] places along axis dims[k], wrapping round. Bit-exact.

    The shifts of a repeated axis add up. With no dims, one shift rolls the flattened tensor.
    """
    return np.roll(x, tuple(shifts), tuple(dims)) if dims else np.roll(x, shifts[0])


def swaps(shape: Shape, draw: Draw) -> Form:
    """x and perm, for TransposeV2. x has the main shape, changed to meet the limits on that perm.

    `transpose_v2`'s docstring lists those limits, and the numbers below come from there.
    """
    perm = draw.pick("perm", [(1, 0, 2), (0, 2, 1)] if len(shape) == 3 else [(0, 2, 1, 3)])
    block = _BLOCK_BYTES // min(draw.dtype.itemsize, 4)  # in elements
    if len(shape) == 3:
        x = _at_rank_three(shape, perm, block)
    else:
        batches = 1024 + draw.pick("batch", [0, 1, 7, 333, 1023, 1024])
        x = _at_rank_four(shape, batches, block)
    return Form([Data(x), Index(perm)])


def _at_rank_three(shape: Shape, perm: Shape, block: int) -> Shape:
    """The main shape, changed to meet TransposeV2's limits for this perm of three axes.

    A *row* is the last axis, and `block` is the number of elements in 32 bytes.
    """
    first, middle, row = (max(size, 2) for size in shape)
    if perm == (0, 2, 1):
        middle, row = _within(middle, 128), _within(row, 128)
    elif row >= 4 * block:  # a row of 128 bytes or more
        row = _within(row, 256)
        if first > 64 or prod(shape) > 64 * middle * row:  # the first size will be over 64
            middle = _within(middle, 64)
    first = max(first, ceil(prod(shape) / (middle * row)))  # to keep the total size
    return first, middle, row


def _at_rank_four(shape: Shape, batches: int, block: int) -> Shape:
    """The main shape, changed to meet TransposeV2's limits for the perm (0, 2, 1, 3).

    Its first size becomes `batches`, and its last a multiple of `block`, up to 64.
    """
    _, second, third, row = (max(size, 2) for size in shape)
    row = min(block * (row // 2), 64)
    most = _MOST_IN_LARGE_BATCH if prod(shape) > _LARGE else _MOST_IN_BATCH
    while second * third * row > most:
        if third > second:
            third = (third + 1) // 2
        else:
            second = (second + 1) // 2
    return batches, second, third, row


def _within(size: int, most: int) -> int:
    """min(size, most) for an even `most`, except that an odd size stays odd."""
    return min(size, most - size % 2)


@moving("TransposeV2", shapes=Shapes(swaps, ranks=(3, 4), empty=False))
def transpose_v2(x: Array, perm: Array) -> Array:
    """Transpose, for the only calls that CANN gives this kernel. Bit-exact.

    No size is below 2. With perm (0, 2, 1), the last two are at most 128. With (1, 0, 2), a row is
    under 128 bytes, or has at most 256 elements while another size is at most 64. With
    (0, 2, 1, 3), the first size is 1,024 to 2,048, a row is whole blocks of 32 bytes and at most
    64 elements, and a middle size is at most 64.
    """
    return x.transpose(perm.tolist())
