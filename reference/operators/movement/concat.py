"""Concat, which is ConcatD with its axis as an input."""

import numpy as np

from opcert.reference import Attr, Draw, Form, Index, Shapes, operator
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.operators.movement.joining import concatenations
from opcert.specs.dtypes import Array, Shape


def _with_axis_as_input(shape: Shape, draw: Draw) -> Form:
    form = concatenations(shape, draw)
    axis = form.attrs["concat_dim"]
    concat_dim = Index(draw.pick("concat_dim's shape", [axis, [axis]]))
    return Form([concat_dim, *form.inputs], {"N": form.attrs["N"]})


@operator(
    "Concat",
    shapes=Shapes(_with_axis_as_input, ranks=(1, MAX_RANK)),
    attrs={"N": Attr(1)},
    moves=True,
    subject="x",
)
def concat(concat_dim: Array, x: list[Array], N: int) -> Array:
    """ConcatD, along the axis that the first input gives. Bit-exact."""
    return np.concatenate(x, concat_dim.item())
