"""Putting the patterns of products into an operator's inputs, with a bias and scales to match."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.domain import products
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.contractions import scales
from opcert.specs.dtypes import Array, DType, Shape, is_float

FILLER = "visible terms"

#: None of these scales makes a result so large or so small that a term hides. A half makes ties.
_PLAIN_SCALES = np.array([1, -1, 0.5, 1.5, 2], np.float32)
#: The size to which other scales bring a typical sum.
_WITHIN_INT8 = 64


def contraction_aims(
    as_rows: Callable[..., tuple[Array, Array]],
    bias: int = 2,
    scale: Sequence[int] = (),
    has_taps: bool = False,
) -> dict[str, Aim]:
    """An aim for each pattern of products. The operands are the first two inputs.

    as_rows:     `(x1, x2, **attrs)` gives views of both that are summed along their last axis.
    bias, scale: the positions of those inputs.
    has_taps:    the middle axes of the second view are the taps of a filter.
    """

    def aim(
        pattern: products.Operands, rng: Generator, *inputs: Any, dtypes: Any, **attrs: Any
    ) -> dict[int, Any]:
        is_exact = pattern is products.visible_terms
        values = {i: np.ones(inputs[i].shape, np.float32) for i in (0, 1)}
        a, b = as_rows(values[0], values[1], **attrs)
        typical_sum = 1.0
        if a.size and b.size:
            k = a.shape[-1]
            taps = prod(b.shape[1:-1]) if has_taps else 1
            sizes = products.Sizes(a.size // k, b.size // k, k, taps)
            rows, columns = pattern(rng, sizes, dtypes[0])
            a[...], b[...] = rows.reshape(a.shape), columns.reshape(b.shape)
            if scale and not is_exact:
                typical_sum = np.abs(rows[:3] @ columns[:3].T).max() * taps**0.5 or 1.0
        if inputs[bias] is not None:
            values[bias] = _bias(rng, inputs[bias].shape, dtypes[bias], is_exact, typical_sum)
        for i in scale:
            if inputs[i] is not None:
                size = _WITHIN_INT8 / typical_sum if i == scale[0] else 1
                values[i] = _scale(rng, inputs[i].shape, dtypes[i], is_exact, size)
        return {i: x.astype(dtypes[i]) for i, x in values.items()}

    return {name: partial(aim, pattern) for name, pattern in products.PATTERNS.items()}


def _bias(rng: Generator, shape: Shape, dtype: DType, is_exact: bool, size: float) -> Array:
    if is_exact:
        return products.whole(rng, shape, products.SMALL**2)
    if is_float(dtype):
        return products.full_width(rng, shape, dtype)
    return rng.uniform(-size, size, shape).clip(-(2**30), 2**30)


def _scale(rng: Generator, shape: Shape, dtype: DType, is_exact: bool, size: float) -> Array:
    if is_exact:
        values = rng.choice(_PLAIN_SCALES, shape)
    else:
        values = products.full_width(rng, shape, FLOAT32) * size / 2
    return values if is_float(dtype) else scales.packed(values, rng.integers(-50, 50, shape))
