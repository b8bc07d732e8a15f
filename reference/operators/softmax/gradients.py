"""SoftmaxGrad and LogSoftmaxGrad.

Both have a sum along each row, whose bound could hide a lost term. So the aim "visible terms" makes
that sum exact. The other aims give inputs as they are in training.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Real, exp, operator, total
from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.definition import NewValues
from opcert.reference.domain import patterns, scores
from opcert.reference.domain.rows import Axes, Pattern, in_rows
from opcert.reference.operators.softmax.axes import along_axes, axes_of
from opcert.reference.primitives.reductions import total_of_exact_products
from opcert.reference.primitives.softmax import softmax_gradient
from opcert.specs.dtypes import Array, DType


def _rows(pattern: Pattern, rng: Generator, x: Array, **attrs: Any) -> Array:
    """An array of x's shape with the pattern along the axes of the softmax, or x if it is empty."""
    return np.asarray(in_rows(pattern, axes_of)(rng, x, **attrs).get(0, x))


def _log_probabilities(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows that a log-softmax could have given."""
    pattern = rng.choice(["contenders", "contenders", "rising", "masked start"])
    rows = scores.PATTERNS[pattern](rng, count, length, FLOAT32)
    rows -= rows.max(-1, keepdims=True)
    return np.asarray(rows - np.log(np.exp(rows).sum(-1, keepdims=True))).astype(dtype)


def _visible_products(
    rng: Generator, y: Array, grad: Array, dtypes: Sequence[DType], **attrs: Any
) -> dict[str, Any]:
    """An aim in which the products y·grad are whole numbers that sum exactly in any order."""
    terms = _rows(patterns.visible_terms, rng, y, dtypes=dtypes, **attrs)
    y = rng.choice(np.array([1, 0.5, 0.25], np.float32), y.shape)
    return {
        "softmax": y.astype(dtypes[0]),
        "grad_softmax": (terms.astype(np.float32) / y).astype(dtypes[1]),
    }


def _probabilities(spread: float) -> NewValues:
    """An aim in which y is a real softmax, and the gradient varies by ±`spread` about a constant.

    With a spread of 0, dy equals Σ y·dy, so the result cancels to nearly 0.
    """

    def aim(
        rng: Generator, y: Array, grad: Array, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[str, Any]:
        y = np.exp(_rows(_log_probabilities, rng, y, dtypes=[FLOAT32], **attrs))
        grad = rng.uniform(-1, 1) + spread * rng.uniform(-1, 1, y.shape)
        return {"softmax": y.astype(dtypes[0]), "grad_softmax": grad.astype(dtypes[1])}

    return aim


@operator(
    "SoftmaxGrad",
    shapes=along_axes(inputs=2),
    attrs={"axes": Attr([-1])},
    aims={
        "visible terms": _visible_products,
        "probabilities": _probabilities(spread=5),
        "cancellation": _probabilities(spread=0),
    },
    filler="visible terms",
)
def softmax_grad(softmax: Real, grad_softmax: Real, axes: Axes) -> Real:
    """y·(dy - s) or y·dy - y·s, where y is a softmax, dy its gradient, and s = Σ y·dy over the axes
    may be in any order.
    """
    s = total_of_exact_products(softmax, grad_softmax, axes_of(axes=axes))
    return softmax_gradient(softmax, grad_softmax, s)


def _visible_gradients(
    rng: Generator, grad: Array, x: Array, dtypes: Sequence[DType], **attrs: Any
) -> dict[str, Any]:
    """An aim in which Σ grad is exact. exp(x) is from 1/e to 1, so an error in the sum shows."""
    terms = _rows(patterns.visible_terms, rng, grad, dtypes=dtypes, **attrs)
    return {"grad": terms, "x": (-rng.random(x.shape, np.float32)).astype(dtypes[1])}


def _of_a_loss(
    rng: Generator, grad: Array, x: Array, dtypes: Sequence[DType], **attrs: Any
) -> dict[str, Any]:
    """An aim with the gradient that NLLLoss gives: one non-zero element in each row.

    The sum is then exact, so the bounds are tight and test exp alone.
    """

    def one_hot(rng: Generator, count: int, length: int, dtype: DType) -> Array:
        hot = np.arange(length) == patterns.anywhere(rng, count, length)[:, None]
        return np.where(hot, rng.uniform(-5, 5, (count, 1)), 0).astype(dtype)

    grad = _rows(one_hot, rng, x, dtypes=dtypes, **attrs)
    return {"grad": grad, "x": _rows(_log_probabilities, rng, x, dtypes=dtypes, **attrs)}


@operator(
    "LogSoftmaxGrad",
    shapes=along_axes(inputs=2, attribute="axis"),
    attrs={"axis": Attr([-1])},
    aims={"visible terms": _visible_gradients, "one-hot": _of_a_loss},
    filler="visible terms",
)
def log_softmax_grad(grad: Real, x: Real, axis: Axes) -> Real:
    """grad - exp(x)·Σ grad over the axes, where x is a log-softmax. The sum is bounded as ReduceSum
    is.
    """
    sums: Real = total(grad, axes_of(axis=axis))
    return grad - exp(x) * sums
