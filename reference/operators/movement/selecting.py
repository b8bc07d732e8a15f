"""Operators that take each element from one of two sources."""

from functools import partial
from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Scalar, Shapes, broadcast
from opcert.reference.declaration import moving
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.shared.shapes import before_broadcast
from opcert.specs.dtypes import Array, Shape


def uneven_masks(position: int) -> dict[str, Aim]:
    """Masks that are nearly all set or all clear. A kernel may have a fast path for such a tile."""

    def aim(rng: np.random.Generator, *inputs: Array, only_last: bool, rare: bool) -> Any:
        is_rare = np.asarray(rng.random(inputs[position].shape) < 1 / 64)
        if only_last:
            is_rare[...] = False
            is_rare.reshape(-1)[-1:] = True
        return {position: is_rare == rare}

    return {
        "few set": partial(aim, only_last=False, rare=True),
        "few clear": partial(aim, only_last=False, rare=False),
        "last set": partial(aim, only_last=True, rare=True),
        "last clear": partial(aim, only_last=True, rare=False),
    }


def leading_conditions(shape: Shape, draw: Draw) -> Form:
    condition = before_broadcast(shape, draw)
    condition = draw.pick("condition", [condition, shape, shape[:1], shape[:-1], condition[:2], ()])
    return Form([Data(condition, along=tuple(range(len(condition)))), Data(shape), Data(shape)])


@moving("Select", shapes=Shapes(leading_conditions), aims=uneven_masks(0), subject="x1")
def select(condition: Array, x1: Array, x2: Array) -> Array:
    """x1 where condition holds and x2, of the same shape, elsewhere. Bit-exact.

    The condition broadcasts to that shape from its first axis, not from its last.
    """
    return np.where(condition.reshape(condition.shape + (1,) * (x1.ndim - condition.ndim)), x1, x2)


@moving("SelectV2", shapes=broadcast(3), aims=uneven_masks(0), subject="x1")
def select_v2(condition: Array, x1: Array, x2: Array) -> Array:
    """x1 where condition holds and x2 elsewhere. All three broadcast. Bit-exact."""
    return np.where(condition, x1, x2)


def maskings(shape: Shape, draw: Draw) -> Form:
    value = Scalar(draw.pick("value", [(), (1,)] if shape else [()]))
    return Form([*broadcast(2).form(shape, draw).inputs, value])


@moving("MaskedFill", shapes=Shapes(maskings), aims=uneven_masks(1))
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    """The one element of value where mask holds, and x elsewhere. Both broadcast. Bit-exact."""
    return np.where(mask, value.reshape(()), x)


def diagonals(shape: Shape, draw: Draw) -> Form:
    rows, columns = shape[-2:]
    within = draw.integer("diagonal", -rows - 1, columns + 1)
    # Kernels copy or clear everything from a corner on. The attribute has 64 bits.
    edges = [columns - 1, 1 - rows, columns, -rows, within + (1 << 32), within - (1 << 32)]
    diagonal = draw.pick("edge", [within, *edges, *[within] * 8])
    return Form([Data(shape)], {"diagonal": diagonal})


_MATRICES = Shapes(diagonals, ranks=(2, MAX_RANK))


def above(x: Array) -> Array:
    """How far each element of the last two axes lies above the main diagonal."""
    rows, columns = x.shape[-2:]
    return np.arange(columns) - np.arange(rows)[:, None]


@moving("Tril", shapes=_MATRICES, attrs={"diagonal": Attr(0)})
def tril(x: Array, diagonal: int) -> Array:
    """x[..., i, j] where j - i <= diagonal, and +0 elsewhere, even in place of NaN. Bit-exact."""
    return np.where(above(x) <= diagonal, x, np.zeros((), x.dtype))


@moving("Triu", shapes=_MATRICES, attrs={"diagonal": Attr(0)})
def triu(x: Array, diagonal: int) -> Array:
    """x[..., i, j] where j - i >= diagonal, and +0 elsewhere, even in place of NaN. Bit-exact."""
    return np.where(above(x) >= diagonal, x, np.zeros((), x.dtype))
