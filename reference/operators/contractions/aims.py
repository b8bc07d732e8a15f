"""Putting the patterns of products into an operator's inputs, with a bias and scales to match."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.domain import products
from opcert.reference.domain.rows import Aim
from opcert.reference.operators.contractions import scales
from opcert.specs.dtypes import Array, DType, is_float

FILLER = "visible terms"

#: None of them makes a result so large or so small that a term hides. A half makes ties.
_PLAIN_SCALES = np.array([1, -1, 0.5, 1.5, 2], np.float32)
_WITHIN_INT8 = 64


def contraction_aims(
    as_rows: Callable[..., tuple[Array, Array]],
    bias: int = 2,
    scale: Sequence[int] = (),
    has_taps: bool = False,
) -> dict[str, Aim]:
    """`as_rows(x1, x2, **attrs)` gives views of both operands that are summed along the last axis.

    `bias` and `scale` are the positions of inputs. If it `has_taps`, they are the middle axes of
    the second view.
    """

    def aim_at(pattern: products.Operands) -> Aim:
        exact = pattern is products.visible_terms

        def aim(
            rng: Generator, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
        ) -> dict[int, Any]:
            values = {i: np.ones(inputs[i].shape, np.float32) for i in (0, 1)}
            a, b = as_rows(*values.values(), **attrs)
            typical = 1.0
            if a.size and b.size:
                k, taps = a.shape[-1], prod(b.shape[1:-1]) if has_taps else 1
                sizes = products.Sizes(a.size // k, b.size // k, k, taps)
                rows, columns = pattern(rng, sizes, dtypes[0])
                a[...], b[...] = rows.reshape(a.shape), columns.reshape(b.shape)
                if scale and not exact:
                    typical = np.abs(rows[:3] @ columns[:3].T).max() * taps**0.5 or 1.0
            if inputs[bias] is not None:
                shape = inputs[bias].shape
                if exact:
                    values[bias] = products.whole(rng, shape, products.SMALL**2)
                elif is_float(dtypes[bias]):
                    values[bias] = products.full_width(rng, shape, dtypes[bias])
                else:
                    values[bias] = rng.uniform(-typical, typical, shape).clip(-(2**30), 2**30)
            for i in (i for i in scale if inputs[i] is not None):
                if exact:
                    values[i] = rng.choice(_PLAIN_SCALES, inputs[i].shape)
                else:
                    size = _WITHIN_INT8 / typical if i == scale[0] else 1
                    values[i] = products.full_width(rng, inputs[i].shape, np.dtype("f")) * size / 2
                if not is_float(dtypes[i]):
                    values[i] = scales.packed(values[i], rng.integers(-50, 50, inputs[i].shape))
            return {i: x.astype(dtypes[i]) for i, x in values.items()}

        return aim

    return {name: aim_at(pattern) for name, pattern in products.PATTERNS.items()}
