"""Hard inputs for matrix products and convolutions.

domain/products.py has the patterns. Each makes two sets of rows, whose inner products show some
mistake. This file copies them into an operator's two operands, and adds a bias and scales that do
not hide that mistake.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.domain import products
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.contractions.scales import packed
from opcert.specs.dtypes import Array, DType, Shape, is_float

#: The aim that fills the cases about shapes.
FILLER = "visible terms"

#: None of these scales makes a result so large or so small that a term hides. A half makes ties.
_PLAIN_SCALES = np.array([1, -1, 0.5, 1.5, 2], np.float32)
#: Other scales bring a typical sum to this size, which int8 holds without saturating.
_WITHIN_INT8 = 64
#: The positions of the two operands. Every contraction has them first.
_X1, _X2 = 0, 1

#: Called as `(x1, x2, **attrs)`. Gives a view of each operand in which the summed axis is last.
AsRows = Callable[..., tuple[Array, Array]]


def contraction_aims(
    as_rows: AsRows, *, bias: int, scales: Sequence[int] = (), has_taps: bool = False
) -> dict[str, Aim]:
    """An aim for each pattern of products.

    bias:     the position of the bias among the inputs.
    scales:   the positions of the scales. The first brings the results into the range of int8.
    has_taps: x2 is a filter, and the middle axes of its view are its taps: height, width and so on.
    """

    def aim(
        pattern: products.Operands, rng: Generator, *inputs: Any, dtypes: Any, **attrs: Any
    ) -> dict[int, Any]:
        is_exact = pattern is products.visible_terms
        x1 = np.ones(inputs[_X1].shape, np.float32)
        x2 = np.ones(inputs[_X2].shape, np.float32)
        x1_view, x2_view = as_rows(x1, x2, **attrs)
        typical_sum = 1.0
        if x1.size and x2.size:
            k = x1_view.shape[-1]
            taps = prod(x2_view.shape[1:-1]) if has_taps else 1
            sizes = products.Sizes(m=x1.size // k, n=x2.size // k, k=k, taps=taps)
            rows, columns = pattern(rng, sizes, dtypes[_X1])
            x1_view[...] = rows.reshape(x1_view.shape)
            x2_view[...] = columns.reshape(x2_view.shape)
            if scales and not is_exact:
                typical_sum = _typical_sum(rows, columns, taps)

        values = {_X1: x1, _X2: x2}
        if inputs[bias] is not None:
            values[bias] = _bias(rng, inputs[bias].shape, dtypes[bias], is_exact, typical_sum)
        for scale in scales:
            if inputs[scale] is not None:
                size = _WITHIN_INT8 / typical_sum if scale == scales[0] else 1
                values[scale] = _scale(rng, inputs[scale].shape, dtypes[scale], is_exact, size)
        return {position: x.astype(dtypes[position]) for position, x in values.items()}

    return {name: partial(aim, pattern) for name, pattern in products.PATTERNS.items()}


def _typical_sum(rows: Array, columns: Array, taps: int) -> Any:
    """The size of a result, estimated from the first few. It is never 0."""
    largest = np.abs(rows[:3] @ columns[:3].T).max()
    if largest == 0:
        return 1.0
    return largest * taps**0.5  # a sum of random signs grows as the root of its length


def _bias(rng: Generator, shape: Shape, dtype: DType, is_exact: bool, size: float) -> Array:
    """A whole number beside exact sums. Otherwise, an int32 bias is about as large as `size`."""
    if is_exact:
        return products.whole(rng, shape, products.SMALL**2)
    if is_float(dtype):
        return products.full_width(rng, shape, dtype)
    return rng.uniform(-size, size, shape).clip(-(2**30), 2**30)


def _scale(rng: Generator, shape: Shape, dtype: DType, is_exact: bool, size: float) -> Array:
    """Plain scales beside exact sums, and otherwise scales of about `size`."""
    if is_exact:
        values = rng.choice(_PLAIN_SCALES, shape)
    else:
        values = products.full_width(rng, shape, FLOAT32) * size / 2
    if is_float(dtype):
        return values
    return packed(values, offset=rng.integers(-50, 50, shape))
