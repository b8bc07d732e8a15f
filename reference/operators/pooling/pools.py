"""MaxPoolV3 and AvgPoolV2.

windows.py has their shapes and attributes. A *plane* is the height and width of one channel of one
image. The aims treat each plane as one row, and fill it with a pattern, mostly from
domain/patterns.py. `in_rows(pattern, plane)` makes such an aim.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Real, Values, operator
from opcert.reference.acceptance.ordering import finite_keys, from_keys
from opcert.reference.domain import patterns
from opcert.reference.domain.rows import in_rows
from opcert.reference.operators.pooling.windows import ATTRS, IMAGES, plane, windows_of
from opcert.reference.operators.shared.operands import NUMBERS
from opcert.reference.primitives.windows import average_pool, divisors, pooled
from opcert.specs.dtypes import Array, DType


def _close_values(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows of values within a few thousand ULP of each other, with few ties and one maximum.

    So windows have different maxima, which only an exact comparison finds. About half of the rows
    are negative, which catches a kernel that pads with 0.
    """
    # Keys number the dtype's values in order, so neighbouring keys are 1 ULP apart.
    low, high = finite_keys(dtype)
    spread = min(high // 2, 1 << 12)
    top = rng.integers(low + spread, high, (count, 1), endpoint=True)
    keys = top - 1 - rng.integers(0, spread, (count, length))
    keys[np.arange(count), patterns.anywhere(rng, count, length)] = top[:, 0]
    return from_keys(keys, dtype)


#: The patterns for MaxPoolV3, by the names of their aims.
_WINNERS = {
    "close values": _close_values,
    "in order": patterns.in_order,
    "lone NaN": patterns.extremes(largest=True)["lone NaN"],
}


@operator(
    "MaxPoolV3",
    shapes=IMAGES,
    attrs=ATTRS,
    dtypes=NUMBERS,
    aims={name: in_rows(pattern, plane) for name, pattern in _WINNERS.items()},
    filler="close values",
)
def max_pool_v3(x: Any, **attrs: Any) -> Any:
    """The greatest element of each window, exactly; NaN if any is. Padding never wins. With
    ceil_mode a last window may reach past the padding, but none starts past the image.
    """
    windows = windows_of(x.shape, **attrs)
    if isinstance(x, Real):
        return x.exactly(pooled(windows, np.maximum, x.value, -np.inf))
    return pooled(windows, np.maximum, x, np.iinfo(x.dtype).min)


def _one_sign(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Positive whole numbers, whose sums soon exceed what a 16-bit float represents exactly."""
    return np.abs(patterns.visible_terms(rng, count, length, dtype))


@operator(
    "AvgPoolV2",
    shapes=IMAGES,
    attrs=ATTRS | {"exclusive": Attr(True, False), "divisor_override": Attr(0, 3, 1, 255)},
    aims={
        "visible terms": in_rows(patterns.visible_in_means, plane),
        "one sign": in_rows(_one_sign, plane),
    },
    filler=Values.WHOLE,
)
def avg_pool_v2(x: Real, exclusive: bool, divisor_override: int, **attrs: Any) -> Real:
    """The sum of each of MaxPoolV3's windows, over divisor_override if that is not 0, or else over
    the number of its elements. Padding is among them unless exclusive. Bounded as ReduceMean is.
    """
    windows = windows_of(x.shape, **attrs)
    divisor = divisor_override or divisors(windows, x.ndim, with_padding=not exclusive)
    return average_pool(x, windows, divisor)
