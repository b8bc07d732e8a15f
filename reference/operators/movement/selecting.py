"""Operators that take each element from one of two sources."""

from functools import partial
from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Scalar, Shapes, broadcast
from opcert.reference.declaration import moving
from opcert.reference.definition import NewValues
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.operators.shared.shapes import before_broadcast
from opcert.specs.dtypes import Array, Shape

#: The share of a mask's elements that differ from the rest, in the aims "few set" and "few clear".
_FEW = 1 / 64
#: Added to the attribute `diagonal`, this catches a kernel that keeps only 32 bits of it.
_PAST_32_BITS = 1 << 32


def uneven_masks(mask_position: int) -> dict[str, NewValues]:
    """Aims in which the mask is nearly all true (set), or nearly all false (clear).

    A kernel may have a fast path for a tile whose mask is uniform, and take it wrongly.
    `mask_position` says which input is the mask.
    """

    def aim(rng: np.random.Generator, *inputs: Array, only_last: bool, rare: bool) -> Any:
        """The mask has the value `rare` in a few elements, or only in the last."""
        is_rare = np.asarray(rng.random(inputs[mask_position].shape) < _FEW)
        if only_last:
            is_rare[...] = False
            is_rare.reshape(-1)[-1:] = True
        return {mask_position: is_rare == rare}

    return {
        "few set": partial(aim, only_last=False, rare=True),
        "few clear": partial(aim, only_last=False, rare=False),
        "last set": partial(aim, only_last=True, rare=True),
        "last clear": partial(aim, only_last=True, rare=False),
    }


def leading_conditions(shape: Shape, draw: Draw) -> Form:
    """x1 and x2 have the main shape. The condition lines up with their first axes."""
    with_units = before_broadcast(shape, draw)  # some axes have size 1
    sizes = draw.pick("condition", [with_units, shape, shape[:1], shape[:-1], with_units[:2], ()])
    first_axes = tuple(range(len(sizes)))
    condition = Data(sizes, along=first_axes)
    return Form([condition, Data(shape), Data(shape)])


@moving(
    "Select", shapes=Shapes(leading_conditions), aims=uneven_masks(mask_position=0), subject="x1"
)
def select(condition: Array, x1: Array, x2: Array) -> Array:
    """x1 where condition holds and x2, of the same shape, elsewhere. Bit-exact.

    The condition broadcasts to that shape from its first axis, not from its last.
    """
    return np.where(condition.reshape(condition.shape + (1,) * (x1.ndim - condition.ndim)), x1, x2)


@moving("SelectV2", shapes=broadcast(inputs=3), aims=uneven_masks(mask_position=0), subject="x1")
def select_v2(condition: Array, x1: Array, x2: Array) -> Array:
    """x1 where condition holds and x2 elsewhere. All three broadcast. Bit-exact."""
    return np.where(condition, x1, x2)


def x_mask_and_value(shape: Shape, draw: Draw) -> Form:
    """x and the mask broadcast against each other. The value has one element, and adds no axis."""
    value = Scalar(draw.pick("value", [(), (1,)] if shape else [()]))
    x, mask = broadcast(inputs=2).form(shape, draw).inputs
    return Form([x, mask, value])


@moving("MaskedFill", shapes=Shapes(x_mask_and_value), aims=uneven_masks(mask_position=1))
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    """The one element of value where mask holds, and x elsewhere. Both broadcast. Bit-exact."""
    return np.where(mask, value.reshape(()), x)


def diagonals(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. The diagonal mostly crosses the matrix, and else is at an extreme."""
    rows, columns = shape[-2:]
    within = draw.integer("diagonal", -rows - 1, columns + 1)
    # At a corner of the matrix or beyond it, a kernel may copy or clear the whole matrix at once.
    at_corners = [columns - 1, 1 - rows]
    past_corners = [columns, -rows]
    far = [within + _PAST_32_BITS, within - _PAST_32_BITS]
    more_often = [within] * 8
    diagonal = draw.pick("edge", [within, *at_corners, *past_corners, *far, *more_often])
    return Form([Data(shape)], attrs={"diagonal": diagonal})


_MATRICES = Shapes(diagonals, ranks=(2, MAX_RANK))


def _offsets_from_diagonal(x: Array) -> Array:
    """How far each element of the last two axes lies above the main diagonal."""
    rows, columns = x.shape[-2:]
    return np.arange(columns) - np.arange(rows)[:, None]


@moving("Tril", shapes=_MATRICES, attrs={"diagonal": Attr(0)})
def tril(x: Array, diagonal: int) -> Array:
    """x[..., i, j] where j - i <= diagonal, and +0 elsewhere, even in place of NaN. Bit-exact."""
    return np.where(_offsets_from_diagonal(x) <= diagonal, x, np.zeros((), x.dtype))


@moving("Triu", shapes=_MATRICES, attrs={"diagonal": Attr(0)})
def triu(x: Array, diagonal: int) -> Array:
    """x[..., i, j] where j - i >= diagonal, and +0 elsewhere, even in place of NaN. Bit-exact."""
    return np.where(_offsets_from_diagonal(x) >= diagonal, x, np.zeros((), x.dtype))
