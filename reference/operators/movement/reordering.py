"""Operators that give each element another place: Transpose, TransposeV2 and Roll."""

from math import ceil, prod

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Index, Shapes
from opcert.reference.declaration import moving
from opcert.specs.dtypes import Array, Shape

#: The unit in which CANN's kernels move memory.
_BLOCK_BYTES = 32
#: At rank 4, TransposeV2 takes 1,024 batches or more. So each has at most this many elements.
_MOST_IN_BATCH = 256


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
    shifts[-1] += draw.pick("past 32 bits", [0, 0, 0, 1 << 32, -1 << 32])
    return Form([Data(shape)], attrs={"shifts": shifts, "dims": dims})


@moving("Roll", shapes=Shapes(rolls), attrs={"shifts": Attr([0]), "dims": Attr([])})
def roll(x: Array, shifts: list[int], dims: list[int]) -> Array:
    """Move x's elements shifts[k] places along axis dims[k], wrapping round. Bit-exact.

    The shifts of a repeated axis add up. With no dims, one shift rolls the flattened tensor.
    """
    return np.roll(x, tuple(shifts), tuple(dims)) if dims else np.roll(x, shifts[0])


def swaps(shape: Shape, draw: Draw) -> Form:
    """x and perm. The main shape is changed to meet the limits in `transpose_v2`'s docstring, which
    is where the numbers here come from.
    """
    perm = draw.pick("perm", [(1, 0, 2), (0, 2, 1)] if len(shape) == 3 else [(0, 2, 1, 3)])
    sizes = [max(size, 2) for size in shape]
    block = _BLOCK_BYTES // min(draw.dtype.itemsize, 4)
    if perm == (0, 2, 1, 3):
        sizes[0] = 1024 + draw.pick("batch", [0, 1, 7, 333, 1023, 1024])
        sizes[3] = min(block * (sizes[3] // 2), 64)
        most = _MOST_IN_BATCH * (8 if prod(shape) > 1000 else 1)
        while prod(sizes[1:]) > most:
            longer = 2 if sizes[2] > sizes[1] else 1
            sizes[longer] = (sizes[longer] + 1) // 2
        return Form([Data(tuple(sizes)), Index(perm)])
    if perm == (0, 2, 1):
        sizes[1:] = (_within(size, 128) for size in sizes[1:])
    elif sizes[2] >= 4 * block:  # a row of 128 bytes or more
        sizes[2] = _within(sizes[2], 256)
        if sizes[0] > 64 or prod(shape) > 64 * prod(sizes[1:]):
            sizes[1] = _within(sizes[1], 64)
    sizes[0] = max(sizes[0], ceil(prod(shape) / prod(sizes[1:])))  # to keep the total size
    return Form([Data(tuple(sizes)), Index(perm)])


def _within(size: int, most: int) -> int:
    """The size, cut to an even limit. An odd size stays odd."""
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
