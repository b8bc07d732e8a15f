"""Removing most NaNs and infinities from a quantiser's inputs.

Quantising NaN may give any result, so those elements are not judged. One NaN in a row makes the
row's norm or scale NaN. Without this file, few elements of a case would be judged.
"""

import numpy as np

from opcert.specs.dtypes import Array, bits

#: One row in this many keeps its NaNs and infinities, to test that they affect no other row.
_PERIOD = 16


def made_finite(x: Array, row_length: int = 0) -> Array:
    """x with NaN and infinities replaced, except in rows 1, 17, 33 and so on.

    Each loses the top bit of its exponent, and so becomes a number of magnitude 1 to 2. With no
    `row_length`, all are replaced. If none is, x itself is returned.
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
