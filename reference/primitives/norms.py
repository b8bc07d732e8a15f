"""The steps that the norms share. docs/families/norms.md says why each is accepted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real, either, where
from opcert.reference.primitives.elementary import product, quotient, sqrt
from opcert.reference.primitives.reductions import mean
from opcert.specs.dtypes import DType, rounded


def last_axes(count: int) -> Sequence[int]:
    return range(-count, 0)


def inverse_root(variance: Real, epsilon: float) -> Real:
    """1 / √(variance + epsilon). The error of those two steps also admits rsqrt."""
    return quotient(1, sqrt(variance + epsilon))


def inverse_rms(x: Real, axes: Sequence[int], epsilon: float) -> Real:
    return inverse_root(mean(x * x, axes).clamp(low=0), epsilon)


def scaled(x: Real, rstd: Real, gamma: Real, stored: DType | None = None) -> Real:
    """x·rstd·gamma in any order, or with x·rstd rounded to the dtype `stored` first."""
    y: Real = product(x, rstd, gamma)
    if stored is None or not is_narrow(stored, x):
        return y
    return either(y, (x * rstd).maybe_stored(stored) * gamma)


def rms_normalised(
    addends: Sequence[Real], gamma: Real, epsilon: float, dtype: DType
) -> tuple[Real, Real, Real]:
    """y, rstd and x, where x is one tensor of `dtype` or the sum of two.

    A kernel may go on with the sum as it is or as it has stored it. The mean square takes one of
    the two for a whole row, which is far tighter than a choice for each element.
    """
    x = sum(addends[1:], addends[0])
    forms, operand = [x], x
    if len(addends) > 1 and is_narrow(dtype, x):
        stored = x.exactly(rounded(x.value, dtype))
        if (stored.value != x.value).any():
            forms, operand = [x, stored], either(x, stored)
    rstd = either(*(inverse_rms(form, last_axes(gamma.ndim), epsilon) for form in forms))
    return scaled(operand, rstd, gamma, dtype), rstd, x


def normalised(
    x: Real,
    centre: Real,
    rstd: Real,
    gamma: Real | None,
    beta: Real | None,
    stored: DType | None = None,
) -> Real:
    """(x - centre)·rstd·gamma + beta, or x·s + (beta - centre·s) where s is rstd·gamma.

    The product may be rounded to the dtype `stored` before gamma and after it. Open: centre·s may
    overflow, or s is infinite. A row whose rstd is NaN is NaN.
    """
    # The second form rounds x·s, centre·s and the bracket, and |x| ≤ |x - centre| + |centre|.
    centred, factor = x - centre.within_roundings(3), rstd.within_roundings(1)
    y = centred * factor if gamma is None else scaled(centred, factor, gamma, stored)
    if beta is not None:
        y = y.maybe_stored(stored) if stored and is_narrow(stored, x) else y
        y = y + beta.within_roundings(1)
    y = y.within(lambda: x.precision.underflow)  # x·s and centre·s may each underflow
    reach = np.maximum(abs(centre.value), 1) * rstd.value
    weight = 1 if gamma is None else np.maximum(abs(gamma.value), 1)
    shift = 0 if beta is None else np.nan_to_num(abs(beta.value), posinf=0)
    room = (x.precision.max - shift) / 2  # the bracket holds beta too
    if _greatest(reach) * _greatest(weight) > np.min(room, initial=np.inf):
        y = y.open_where(reach * weight > room)
    return where(np.isnan(rstd.value), np.nan, y)


def _greatest(values: Any) -> Any:
    return np.fmax.reduce(values, None, initial=0)


def is_narrow(dtype: DType, x: Real) -> bool:
    """Whether storing x in the dtype is one more rounding than the working precision has."""
    return dtype.itemsize < x.precision.working.itemsize
