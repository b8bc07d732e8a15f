"""Transpose."""

from opcert.reference import Data, Draw, Form, Index, Shapes, operator
from opcert.specs.dtypes import Array, Shape


def permutations(shape: Shape, draw: Draw) -> Form:
    rank = len(shape)
    perm = draw.permutation("perm", rank)
    from_end = draw.pick("negative axes", [(), range(rank), range(0, rank, 2)])
    spelt = [axis - rank if i in from_end else axis for i, axis in enumerate(perm)]
    return Form([Data(shape), Index(spelt)])


@operator("Transpose", shapes=Shapes(permutations), moves=True)
def transpose(x: Array, perm: Array) -> Array:
    """Output axis i is input axis perm[i]. Negative values count from the end."""
    return x.transpose(perm.tolist())
