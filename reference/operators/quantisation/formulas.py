"""The steps that all quantisers share. docs/families/quantisation.md says why each is accepted."""

from typing import Any

import numpy as np

from opcert.reference import Real, clip, quotient, where
from opcert.reference.arithmetic.budgets import constant
from opcert.specs.dtypes import DType, is_float, limits

#: The rounding function for each value of `round_mode`. "round" sends ties to the even neighbour.
ROUNDINGS = {"round": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}


def ends(dtype: DType) -> tuple[float, float]:
    """The least and the greatest finite value."""
    if is_float(dtype):
        return -limits(dtype).max, limits(dtype).max
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def divided(x: Real, scale: Real) -> Real:
    """x / scale, within the usual 2.5 ULP of a division, but exact if scale is a power of two.

    Such a scale has an exact reciprocal, so a tie stays a tie however a kernel divides.
    """
    fraction, _ = np.frexp(scale.value)
    is_power_of_two = abs(fraction) == 0.5
    return where(is_power_of_two, x / scale, quotient(x, scale))


def quantised(scaled: Real, zero_point: Any, dtype: DType, round_mode: str = "round") -> Real:
    """scaled + zero_point, rounded into the dtype. It saturates at both ends, and NaN is open."""
    if isinstance(zero_point, np.ndarray):
        zero_point = constant(zero_point, scaled)  # float32 does not hold every int32
    y = scaled if zero_point is None else scaled + zero_point
    if not is_float(dtype):
        y = y.apply(ROUNDINGS[round_mode])
    saturated: Real = clip(y, *ends(dtype))
    return saturated.open_where(np.isnan(y.value))
