"""Keeping most results judged. What a quantiser makes of NaN is open, and one NaN fills a row."""

import numpy as np

from opcert.specs.dtypes import Array, bits

#: One row in this many may hold NaN and infinities, which must reach no other row.
_PERIOD = 16


def made_finite(x: Array, row_length: int = 0) -> Array:
    """x with NaN and infinities replaced, except in one row of every `_PERIOD`.

    Each loses the top bit of its exponent, and so becomes a number from 1 to 2 in size. With no
    `row_length`, all are replaced.
    """
    flat = bits(x).reshape(-1)
    exponent_bits = bits(np.array(np.inf, x.dtype))  # all are set in NaN and the infinities
    places = np.flatnonzero((flat & exponent_bits) == exponent_bits)
    if row_length:
        rows = places // row_length
        places = places[rows % _PERIOD != 1]
    if not places.size:
        return x
    flat = flat.copy()
    top_exponent_bit = 1 << (8 * x.itemsize - 2)
    flat[places] ^= top_exponent_bit
    return flat.view(x.dtype).reshape(x.shape)
