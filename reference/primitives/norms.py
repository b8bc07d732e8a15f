"""Layer and RMS norm, and their gradients. docs/families/norms.md derives the bounds.

A *row* is the elements that are normalised together. `centre` is a row's mean, rstd is the
reciprocal of its standard deviation, and gamma and beta are the weight and the bias.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import either, where
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementary import reciprocal_of_root
from opcert.reference.primitives.elementwise import product
from opcert.reference.primitives.reductions import mean, moments, total
from opcert.specs.dtypes import DType, rounded

#: The most steps in one term of dx, apart from its sum: two subtractions of the mean, three factors
#: of rstd and three other products, a rounded 1/n with its product, a factor of n, two additions.
_GRADIENT_STEPS = 13


def last_axes(count: int) -> Sequence[int]:
    return range(-count, 0)


def inverse_root(variance: Real, epsilon: float) -> Real:
    """rstd, which is 1 / √(variance + epsilon)."""
    return reciprocal_of_root(variance + epsilon)


def inverse_rms(x: Real, axes: Sequence[int], epsilon: float) -> Real:
    return inverse_root(mean(x * x, axes).clamp(low=0), epsilon)


def scaled(x: Real, rstd: Real, gamma: Real, stored: DType | None = None) -> Real:
    """x·rstd·gamma, multiplied in any order.

    If `stored` is a narrow dtype, a kernel may also round x·rstd to it before it applies gamma.
    """
    y: Real = product(x, rstd, gamma)
    if stored is None or not is_narrow(stored, x):
        return y
    return either(y, (x * rstd).maybe_stored(stored) * gamma)


def rms_normalised(
    addends: Sequence[Real], gamma: Real, epsilon: float, dtype: DType
) -> tuple[Real, Real, Real]:
    """RMS norm of x, which is one tensor of `dtype` or the sum of two. Returns (y, rstd, x).

    A kernel may normalise the sum before or after rounding it to `dtype`. For the mean square, it
    is assumed to make the same choice for a whole row, which gives far tighter bounds than a choice
    for each element.
    """
    x = sum(addends[1:], addends[0])
    versions = [x]  # x unrounded, and perhaps x rounded
    if len(addends) > 1 and is_narrow(dtype, x):
        stored = x.exactly(rounded(x.value, dtype))
        if (stored.value != x.value).any():
            versions.append(stored)
    rstd = either(*(inverse_rms(version, last_axes(gamma.ndim), epsilon) for version in versions))
    operand = x if len(versions) == 1 else either(*versions)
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

    `gamma` and `beta` are None if the norm has none. If `stored` is a narrow dtype, the product may
    be rounded to it before gamma and after gamma. A row whose rstd is NaN is NaN. Open: centre·s
    may overflow, or s is infinite.
    """
    # The first form is computed, with extra roundings that cover the second. That rounds x·s,
    # centre·s and the bracket. Since |x| ≤ |x - centre| + |centre|, each of the three counts once
    # for the centre. One also counts for (x - centre)·s, and one for beta.
    centred = x - centre.within_roundings(3)
    factor = rstd.within_roundings(1)
    y = centred * factor if gamma is None else scaled(centred, factor, gamma, stored)
    if beta is not None:
        if stored and is_narrow(stored, x):
            y = y.maybe_stored(stored)
        y = y + beta.within_roundings(1)
    y = y.within(lambda: x.precision.underflow)  # x·s and centre·s may each underflow

    # Open where the second form may overflow. |centre·s| is at most of_row·of_column.
    of_row = np.maximum(abs(centre.value), 1) * rstd.value
    of_column = 1 if gamma is None else np.maximum(abs(gamma.value), 1)
    beta_magnitude = 0 if beta is None else np.nan_to_num(abs(beta.value), posinf=0)
    room = (x.precision.max - beta_magnitude) / 2  # the bracket includes beta too
    if _greatest(of_row) * _greatest(of_column) > np.min(room, initial=np.inf):  # seldom true
        y = y.open_where(of_row * of_column > room)
    return where(np.isnan(rstd.value), np.nan, y)


def layer_normalised(
    x: Real,
    axes: Sequence[int],
    gamma: Real | None,
    beta: Real | None,
    epsilon: float,
    dtype: DType,
) -> tuple[Real, Real, Real]:
    """The result, the mean and rstd of a layer norm whose input has this dtype."""
    centre, variance = moments(x, axes)
    rstd = inverse_root(variance, epsilon)
    return normalised(x, centre, rstd, gamma, beta, dtype), centre, rstd


def _greatest(values: Any) -> Any:
    """The greatest of all the values, ignoring NaN."""
    return np.fmax.reduce(values, None, initial=0)


def is_narrow(dtype: DType, x: Real) -> bool:
    """Whether `dtype` is narrower than x's working precision, so that storing x rounds it."""
    return dtype.itemsize < x.precision.working.itemsize


def norm_gradients(
    dy: Real, x: Real, rstd: Real, centre: Real | None, gamma: Real
) -> tuple[Real, Real]:
    """The gradients (dx, dgamma) of layer norm, or of RMS norm if `centre` is None.

    With z = (x - centre)·rstd and g = dy·gamma, dx = (g - mean(g) - z·mean(g·z))·rstd, and
    dgamma = Σ dy·z over the rows. RmsNorm has neither the centre nor mean(g).
    """
    row, batch = last_axes(gamma.ndim), range(x.ndim - gamma.ndim)
    # Every term of dx has one factor of gamma, so this admits any order of the steps.
    g = dy * gamma.within_roundings(_GRADIENT_STEPS)
    # As in the forward pass, x and the mean may each be scaled before they are subtracted.
    centred = x if centre is None else x - centre.within_roundings(4)
    z = centred * rstd
    mean_gz = mean(g * z, row)
    centred_g = g
    if centre is not None:
        # A kernel may also compute Σg·(x - centre) as Σg·x - centre·Σg. Each of those two sums has
        # n + 1 roundings for a row of n elements, and their errors do not cancel.
        error_of_two_sums = (2 * gamma.size + 2) * x.precision.u * abs(centre.value) * rstd.value
        mean_abs_g = abs(g.value).mean(tuple(row), keepdims=True)
        mean_gz = mean_gz.within(np.multiply, error_of_two_sums, mean_abs_g)
        centred_g = g - mean(g, row)
        rstd = rstd.open_where(x.precision.overflows(centre.value * rstd.value))
    dx = (centred_g - z * mean_gz) * rstd
    # Multiplied out, the longest term of dx has these factors.
    dx = _with_range_errors(dx, [dy, gamma, x, x, rstd, rstd, rstd], row)
    terms_of_dgamma = product(dy, centred, rstd.within_roundings(2))
    return dx, total(terms_of_dgamma, batch).reshape(gamma.shape)


def _with_range_errors(dx: Real, factors: Sequence[Real], row: Sequence[int]) -> Real:
    """Widens dx for overflow and underflow in a partial product of its factors, such as rstd³.

    `most` bounds every partial product, and a row's sum of them. So dx is open where `most`
    overflows, and the error of an underflow is multiplied by at most `most`.
    """
    largest = {id(f): np.abs(f.value).max(tuple(row), keepdims=True, initial=1) for f in factors}
    # The 4 is there because |x - centre| may be twice the largest |x|, and is a factor twice.
    most = 4 * prod(dx.shape[row[0] :]) * reduce(np.multiply, (largest[id(f)] for f in factors))
    lost = _GRADIENT_STEPS * dx.precision.underflow
    return dx.within(lambda most: lost * most, most).open_where(most >= dx.precision.max)
