"""Addr: a matrix x1, plus the outer product of the vectors x2 and x3, each with a factor."""

from typing import Any

import numpy as np

from opcert.reference import Data, Draw, Form, Real, Shapes, operator, product
from opcert.reference.operators.shared.operands import ANY_REAL
from opcert.reference.operators.shared.shapes import one_element
from opcert.specs.dtypes import Array, Shape


def outer_update(shape: Shape, draw: Draw) -> Form:
    """The main shape is the output's. x2 and x3 run along its two axes, and x1 broadcasts to it."""
    n, m = shape
    x1 = draw.pick("x1", [(n, m), (m,), (1, m), (n, 1), (1, 1), (1,)])
    beta, alpha = one_element(draw, "beta"), one_element(draw, "alpha")
    return Form([Data(x1), Data((n,), along=(0,)), Data((m,), along=(1,)), beta, alpha])


def cancellation(rng: np.random.Generator, *inputs: Array) -> dict[str, Array]:
    """x1 such that the two terms nearly cancel."""
    x1, x2, x3, beta, alpha = inputs
    # Where x1 is broadcast, it cancels the first row or column.
    rows, columns = np.atleast_2d(x1).shape
    opposite = -alpha.item() * np.outer(x2[:rows], x3[:columns]) / (beta.item() or 1)
    return {"x1": opposite.reshape(x1.shape)} if opposite.size == x1.size else {}


@operator(
    "Addr",
    shapes=Shapes(outer_update, ranks=(2, 2)),
    dtypes=ANY_REAL,
    aims={"cancellation": cancellation},
    pointwise={"x2": (0,), "x3": (1,)},
)
def addr(x1: Any, x2: Any, x3: Any, beta: Any, alpha: Any) -> Any:
    """beta·x1 + alpha·outer(x2, x3). beta = 0 ignores x1, even NaN."""
    if not isinstance(x1, Real):  # integers wrap, and on bools + is `or` and * is `and`
        return beta * x1 + (alpha * x2)[:, None] * x3
    alpha, beta, x2 = alpha.reshape(()), beta.reshape(()), x2[:, None]
    # A kernel may factor either scalar out of the sum, which gives each term up to five roundings.
    # The products written here have one and two of them, so 4 and 3 more are allowed.
    kept = (beta * x1).within_roundings(4)
    outer = product(alpha, x2, x3).within_roundings(3)
    if alpha.value == 0:  # a kernel may skip the product, or make NaN of 0·infinity
        outer = outer.open_where(np.isnan(outer.value))
    return kept + outer if beta.value else outer
