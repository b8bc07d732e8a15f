"""Addr."""

from typing import Any

import numpy as np

from opcert.reference import Data, Draw, Form, Real, Scalar, Shapes, operator
from opcert.reference.arithmetic.precision import Precision
from opcert.specs.dtypes import Array, Shape


def outer_update(shape: Shape, draw: Draw) -> Form:
    n, m = shape
    x1 = draw.pick("x1", [(n, m), (m,), (1, m), (n, 1), (1, 1), (1,)])
    beta, alpha = (Scalar(draw.pick(name, [(), (1,)])) for name in ("beta", "alpha"))
    return Form([Data(x1), Data((n,), along=(0,)), Data((m,), along=(1,)), beta, alpha])


def cancellation(rng: np.random.Generator, *inputs: Array) -> dict[int, Array]:
    """x1 such that the two terms nearly cancel."""
    x1, x2, x3, beta, alpha = inputs
    rows, columns = np.atleast_2d(x1).shape
    opposite = -alpha.item() * np.outer(x2[:rows], x3[:columns]) / (beta.item() or 1)
    return {0: opposite.reshape(x1.shape)} if opposite.size == x1.size else {}


@operator(
    "Addr",
    shapes=Shapes(outer_update, ranks=(2, 2)),
    dtypes=("float", "integer", "bool"),
    aims={"cancellation": cancellation},
    pointwise={1: (0,), 2: (1,)},
)
def addr(x1: Any, x2: Any, x3: Any, beta: Any, alpha: Any) -> Any:
    """beta·x1 + alpha·outer(x2, x3). beta = 0 ignores x1, even NaN."""
    if not isinstance(x1, Real):  # integers wrap, and for bools NumPy's + and * are or and and
        return beta * x1 + (alpha * x2)[:, None] * x3
    precision = x1.precision
    a, b, rows, columns = alpha.value.flat[0], beta.value.flat[0], x2.value[:, None], x3.value
    kept, outer = b * x1.value if b else np.zeros(()), (a * rows) * columns

    def error(kept: Array, outer: Array, row: Array, column: Array) -> Any:
        # Three roundings reach either term, and 5u leaves room for their compounding. A product
        # that underflows loses an absolute amount, which the remaining factor then scales.
        factor = np.maximum(abs(a), np.maximum(abs(row), abs(column)))
        return 5 * precision.u * (abs(kept) + abs(outer)) + precision.underflow * (2 + factor)

    y = x1.exactly(kept + outer).within(error, kept, outer, rows, columns)
    return y.open_where(precision.overflows(kept)).open_where(
        depends_on_order(a, rows, columns, precision)
    )


def depends_on_order(alpha: Any, rows: Array, columns: Array, precision: Precision) -> Any:
    """Where some order of a triple product overflows, or makes a zero that meets an infinity."""
    largest = np.prod([np.max(abs(factor), initial=1) for factor in (alpha, rows, columns)])
    if largest < precision.max / 2:
        return False
    pairs = [(alpha * rows, columns), (alpha * columns, rows), (rows * columns, alpha)]
    unstable = precision.overflows(alpha * rows * columns)
    for pair, third in pairs:
        unstable |= precision.overflows(pair)
        if np.isinf(third).any():
            unstable |= np.isinf(third) & (pair != 0) & (abs(pair) < precision.tiny)
    # At alpha = 0 a kernel may skip the product, or make NaN of 0·infinity.
    return unstable | ~(np.isfinite(rows) & np.isfinite(columns)) if alpha == 0 else unstable
