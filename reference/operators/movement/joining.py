"""Operators that join tensors or take one apart: ConcatD, Concat, Pack, Unpack and Split.

Above each operator stands its shape family. There, `share(shape, count)` is the main shape, made
smaller if `count` tensors of it would be too large.
"""

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Index, Shapes
from opcert.reference.declaration import moving
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS
from opcert.reference.domain.growth import share
from opcert.reference.operators.shared.shapes import ANY_RANK, resized
from opcert.specs.dtypes import Array, Shape

#: How many tensors a case may have: mostly few. Kernels take them in batches, so some counts are
#: one more than a power of two.
_COUNTS = [2, 2, 3, 3, 4, 5, 8, 9, 17, 33, 65, 129]
#: For operators that also take a single tensor. 2 stays first, since large cases get the first.
_COUNTS_FROM_ONE = [2, 1, *_COUNTS[1:]]


def concatenations(shape: Shape, draw: Draw) -> Form:
    """N tensors that differ only along concat_dim. The main shape is the longest one's."""
    axis, count = draw.axis("concat_dim", len(shape)), draw.pick("N", _COUNTS)
    part = share(shape, count)  # smaller, if `count` tensors would be too large
    n = part[axis]
    half = (n + 1) // 2
    one_less, two_less = max(n - 1, min(n, 1)), max(n - 2, min(n, 1))  # 0 only if n is 0
    empty = 0 if draw.degenerate else 1
    # Each option is a cycle of lengths along the axis: with [1, n], the tensors have 1, n, 1, n,
    # ...
    options = [
        [n],
        [n, one_less, half],
        [1, n],
        [n, 1, 1],
        [half, n, one_less],
        [n, empty, half],
        [empty, n],
        # The first, the last and the mean are equal, so a kernel may think that all lengths are.
        [one_less, two_less, n, one_less],
    ]
    lengths = draw.pick("lengths", options)
    parts = [Data(resized(part, axis, lengths[k % len(lengths)])) for k in range(count)]
    return Form([parts], attrs={"concat_dim": axis, "N": count})


@moving(
    "ConcatD",
    shapes=Shapes(concatenations, ranks=ANY_RANK),
    attrs={"concat_dim": Attr(0), "N": Attr(1)},
)
def concat_d(x: list[Array], concat_dim: int, N: int) -> Array:
    """The N >= 2 tensors of x, joined along concat_dim. Their other sizes agree. Bit-exact."""
    return np.concatenate(x, concat_dim)


def _with_axis_as_input(shape: Shape, draw: Draw) -> Form:
    """As `concatenations`, with the axis as a first input: a scalar, or a list of one."""
    form = concatenations(shape, draw)
    axis = form.attrs["concat_dim"]
    concat_dim = Index(draw.pick("concat_dim's shape", [axis, [axis]]))
    return Form([concat_dim, *form.inputs], attrs={"N": form.attrs["N"]})


@moving(
    "Concat", shapes=Shapes(_with_axis_as_input, ranks=ANY_RANK), attrs={"N": Attr(1)}, subject="x"
)
def concat(concat_dim: Array, x: list[Array], N: int) -> Array:
    """ConcatD, along the axis that the first input gives. Bit-exact."""
    return np.concatenate(x, concat_dim.item())


def stacks(shape: Shape, draw: Draw) -> Form:
    """A list of tensors, each of the main shape."""
    axis, count = draw.axis("axis", len(shape) + 1), draw.pick("N", _COUNTS_FROM_ONE)
    # In one case of four, the attribute N is left at its default.
    stated = draw.pick("N is stated", [count, count, count, 1])
    return Form([[Data(share(shape, count))] * count], attrs={"axis": axis, "N": stated})


@moving(
    "Pack", shapes=Shapes(stacks, ranks=(0, MAX_RANK - 1)), attrs={"axis": Attr(0), "N": Attr(1)}
)
def pack(x: list[Array], axis: int, N: int) -> Array:
    """The tensors of x, all of one shape, stacked along a new axis. Bit-exact.

    N is their number, or is left at 1.
    """
    return np.stack(x, axis)


def unstackings(shape: Shape, draw: Draw) -> Form:
    """x has the main shape, which is each output's, and one more axis to take apart."""
    axis, count = draw.axis("axis", len(shape) + 1), draw.pick("num", _COUNTS_FROM_ONE)
    at = axis % (len(shape) + 1)
    part = share(shape, count)
    axes = range(len(shape))
    x = Data((*part[:at], count, *part[at:]), along=(*axes[:at], OFF_AXIS, *axes[at:]))
    return Form([x], attrs={"num": count, "axis": axis})


@moving(
    "Unpack",
    shapes=Shapes(unstackings, ranks=(0, MAX_RANK - 1)),
    attrs={"num": Attr(1), "axis": Attr(0)},
)
def unpack(x: Array, num: int, axis: int) -> list[Array]:
    """The num >= 1 slices of x along axis, each without that axis. Bit-exact."""
    return [part.squeeze(axis) for part in np.split(x, num, axis)]


def splits(shape: Shape, draw: Draw) -> Form:
    """The axis, and an x that is num_split times as long on it. The main shape is each output's."""
    axis, count = draw.axis("split_dim", len(shape)), draw.pick("num_split", _COUNTS_FROM_ONE)
    part = share(shape, count)
    split_dim = Index(draw.pick("split_dim's shape", [axis, [axis]]))
    return Form(
        [split_dim, Data(resized(part, axis, part[axis] * count))], attrs={"num_split": count}
    )


@moving("Split", shapes=Shapes(splits, ranks=ANY_RANK), attrs={"num_split": Attr(1)}, subject="x")
def split(split_dim: Array, x: Array, num_split: int) -> list[Array]:
    """x in num_split >= 1 equal parts along axis split_dim. Bit-exact."""
    return np.split(x, num_split, split_dim.item())
