"""The Foreach operators that reduce: ForeachNorm and ForeachNonFiniteCheckAndUnscale.

Each takes a list of tensors, whose shapes come from lists.py. Above each operator stand its shape
family, and its aims, which make values on which one lost element changes the result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Draw, Form, Index, Real, Scalar, Shapes, operator, sqrt, total
from opcert.reference.domain.patterns import anywhere
from opcert.reference.operators.foreach.lists import RANKS, tensors
from opcert.reference.operators.shared.operands import plain
from opcert.reference.operators.shared.values import signs
from opcert.specs.dtypes import Array, Shape

#: The most non-zero values in a sparse tensor. Among 8 terms of similar magnitude, a lost one still
#: shows in the 8 significant bits of bfloat16.
_FEW = 8


def with_an_order(shape: Shape, draw: Draw) -> Form:
    """A list, and the order of the norm."""
    return Form([tensors(shape, draw), Index([draw.pick("order", [2, 1])])])


def sparse(rng: Generator, x: Array) -> Array:
    """Values for x that are 0 but for a few, which are often at an end or at a tile's edge."""
    values = np.zeros(x.shape)
    if x.size:
        at = anywhere(rng, int(rng.integers(1, _FEW + 1)), x.size)
        values.flat[at] = rng.uniform(2, 4, at.size) * signs(rng, at)
    return values


def dense(rng: Generator, x: Array) -> Array:
    """Values for x that are small multiples of a power of two, none of them 0.

    The power falls as x grows past 2^12 elements, so that the norm fits float16.
    """
    step = 2.0 ** -max(x.size.bit_length() - 12, 0)
    return np.asarray(rng.choice(np.array([-3, -2, -1, 1, 2, 3]) * step, x.shape))


def visible_terms(rng: Generator, x: list[Array], order: Array) -> dict[str, Any]:
    """Make each tensor sparse or dense, at random.

    No terms cancel in a norm. So one lost element shows only in a sparse tensor, while a dense one
    shows a lost tile.
    """
    return {"x": [sparse(rng, t) if rng.random() < 0.5 else dense(rng, t) for t in x]}


@operator(
    "ForeachNorm",
    shapes=Shapes(with_an_order, ranks=RANKS),
    aims={"visible terms": visible_terms},
    filler="visible terms",
)
def norm(x: list[Real], scalar: Real | Array) -> list[Real]:
    """The 1-norm or 2-norm of each tensor of a list, with shape (1,), and 0 if it is empty. The sum
    may be in any order, squares may overflow or vanish in float32, and the root has 3 ULP."""
    rows = [tensor.reshape(-1) for tensor in x]
    if plain(scalar).item() == 1:
        return [total(abs(row), 0) for row in rows]
    return [sqrt(total(row * row, 0).clamp(low=0)) for row in rows]


def with_a_flag_and_a_scale(shape: Shape, draw: Draw) -> Form:
    """A list, found_inf as 0 or 1, and inv_scale."""
    return Form([tensors(shape, draw), Index([draw.pick("found_inf", [0, 1])]), Scalar((1,))])


def one_non_finite(rng: Generator, x: Sequence[Array], *others: Array) -> dict[str, Any]:
    """Ordinary values. In two cases of three, one element of the whole list is NaN or infinite."""
    values = [np.asarray(rng.uniform(-5, 5, tensor.shape)) for tensor in x]
    filled = [tensor for tensor in values if tensor.size]
    if filled and rng.random() < 2 / 3:
        chosen = filled[anywhere(rng, 1, len(filled))[0]]
        chosen.flat[anywhere(rng, 1, chosen.size)] = rng.choice([np.inf, -np.inf, np.nan])
    return {"scaled_grads": values}


@operator(
    "ForeachNonFiniteCheckAndUnscale",
    shapes=Shapes(with_a_flag_and_a_scale, ranks=RANKS),
    outputs=2,
    in_place={0: "scaled_grads", 1: "found_inf"},
    aims={"one non-finite": one_non_finite},
    filler="one non-finite",
)
def unscale(scaled_grads: list[Real], found_inf: Real, inv_scale: Real) -> tuple[list[Real], Array]:
    """Each tensor of a list times inv_scale, in place and correctly rounded. found_inf becomes 1
    if any element was NaN or infinite before that, and otherwise keeps its value."""
    finite = all(np.isfinite(x.value).all() for x in scaled_grads)
    scale = inv_scale.reshape(())
    return [x * scale for x in scaled_grads], np.where(finite, found_inf.value, 1)
