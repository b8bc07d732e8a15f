"""Hard inputs (aims) for matrix products and convolutions.

Both are seen here as two sets of rows of length k, where k is the axis that is summed over. Each
pattern in domain/products.py makes the two sets. This file copies them into an operator's operands
x1 and x2, and adds a bias and scales that do not hide a kernel's mistake.

The pattern `visible_terms` makes whole numbers, chosen so that every partial sum is exact in
float32 or int32. A right kernel then has no error, and one lost or repeated product is *visible*.
To keep that, the bias and the scales must be simple numbers too. The other patterns test rounding,
so their bias and scales use every digit.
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

#: The name of the aim that gives the values of the cases that test a shape.
FILLER = "visible terms"

#: The scales for exact sums. They are near 1, so a change of one product still changes the output.
#: 0.5 and 1.5 turn an odd sum into a tie, which tests the rounding to an integer.
_PLAIN_SCALES = np.array([1, -1, 0.5, 1.5, 2], np.float32)
#: For inexact sums, the first scale brings a typical sum to about this magnitude. It is half of
#: int8's limit of 128, so that most results do not saturate.
_WITHIN_INT8 = 64
#: The positions of the two operands. Every contraction has them first.
_X1, _X2 = 0, 1

#: Called as `(x1, x2, **attrs)`. Gives a view of each operand in which the summed axis is last.
AsRows = Callable[..., tuple[Array, Array]]


def contraction_aims(
    as_rows: AsRows, *, bias: int, scales: Sequence[int] = (), has_taps: bool = False
) -> dict[str, Aim]:
    """An aim for each pattern of products, by the pattern's name.

    as_rows:  gives views of the two operands with the summed axis last. See `AsRows`.
    bias:     the position of the bias among the inputs.
    scales:   the positions of the scales. The first brings the results into the range of int8.
    has_taps: x2 is a convolution's filter, whose view is (output channels, taps..., k).
    """

    def aim(
        pattern: products.Operands, rng: Generator, *inputs: Any, dtypes: Any, **attrs: Any
    ) -> dict[int, Any]:
        """New values for the operands, the bias and the scales, by their positions."""
        is_exact = pattern is products.visible_terms
        # New operands, which are filled below by writing through their views.
        x1 = np.ones(inputs[_X1].shape, np.float32)
        x2 = np.ones(inputs[_X2].shape, np.float32)
        x1_view, x2_view = as_rows(x1, x2, **attrs)
        typical_sum = 1.0
        if x1.size and x2.size:
            k = x1_view.shape[-1]
            taps = prod(x2_view.shape[1:-1]) if has_taps else 1
            # m and n count all the rows of length k. So m includes any batch axes, and for a filter
            # n is the output channels times the taps.
            sizes = products.Sizes(m=x1.size // k, n=x2.size // k, k=k, taps=taps)
            rows, columns = pattern(rng, sizes, dtypes[_X1])
            x1_view[...] = rows.reshape(x1_view.shape)
            x2_view[...] = columns.reshape(x2_view.shape)
            if scales and not is_exact:
                typical_sum = _typical_sum(rows, columns, taps)

        values = {_X1: x1, _X2: x2}
        # An optional input that this case does not have is None.
        if inputs[bias] is not None:
            values[bias] = _bias(rng, inputs[bias].shape, dtypes[bias], is_exact, typical_sum)
        for scale in scales:
            if inputs[scale] is not None:
                magnitude = _WITHIN_INT8 / typical_sum if scale == scales[0] else 1
                values[scale] = _scale(rng, inputs[scale].shape, dtypes[scale], is_exact, magnitude)
        return {position: x.astype(dtypes[position]) for position, x in values.items()}

    return {name: partial(aim, pattern) for name, pattern in products.PATTERNS.items()}


def _typical_sum(rows: Array, columns: Array, taps: int) -> Any:
    """Estimate the magnitude of a result, from the first three rows of each operand. Never 0."""
    largest = np.abs(rows[:3] @ columns[:3].T).max()
    if largest == 0:
        return 1.0
    # A result adds one inner product for each tap. With random signs, that grows as √taps.
    return largest * taps**0.5


def _bias(rng: Generator, shape: Shape, dtype: DType, is_exact: bool, typical_sum: float) -> Array:
    """Values for the bias. An integer bias of inexact sums is within ±`typical_sum`."""
    if is_exact:
        # Whole numbers up to 49, which is as much as one of the products that do not cancel.
        return products.whole(rng, shape, products.SMALL**2)
    if is_float(dtype):
        return products.full_width(rng, shape, dtype)
    # 2^30 is half of int32's range, which leaves the other half for the sum.
    return rng.uniform(-typical_sum, typical_sum, shape).clip(-(2**30), 2**30)


def _scale(rng: Generator, shape: Shape, dtype: DType, is_exact: bool, magnitude: float) -> Array:
    """Values for a scale: `_PLAIN_SCALES` for exact sums, and otherwise about ±`magnitude`."""
    if is_exact:
        values = rng.choice(_PLAIN_SCALES, shape)
    else:
        # `full_width` gives magnitudes from 0.5 to 4, so these are 0.25 to 2 times `magnitude`.
        values = products.full_width(rng, shape, FLOAT32) * magnitude / 2
    if is_float(dtype):
        return values
    # A scale with an integer dtype is *packed*: each 64-bit word contains a float scale and an
    # offset to add to the int8 result (scales.py). Offsets within ±50 leave most results in range.
    return packed(values, offset=rng.integers(-50, 50, shape))
