"""Rows that are hard to normalise, with weights that show every misplaced element.

A *row* is the elements that are normalised together. `anywhere(rng, count, length)` picks one
position for each row, often at an end or at the edge of a tile.

Each *pattern* is called as `(rng, count, length, dtype)`, and gives `count` rows of that length.
`hard_rows` turns the patterns into aims, which put them into an operator's inputs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.domain.patterns import anywhere
from opcert.reference.domain.rows import Aim, Axes, Pattern, in_rows
from opcert.specs.dtypes import Array, DType, limits, spacing

#: The name of the aim that gives the values of the cases that test a shape.
FILLER = "outliers"


def ordinary(rng: Generator, shape: Any, dtype: DType) -> Array:
    """Random values of either sign and of magnitude 0.5 to 2, which use every bit of the dtype."""
    values = rng.random(shape, np.float32) * 3 - 1.5
    return np.asarray(values + np.copysign(np.float32(0.5), values)).astype(dtype)


def _noise(rng: Generator, count: int, length: int) -> Array:
    return ordinary(rng, (count, length), np.dtype(np.float32))


def _sizes(rng: Generator, count: int, least: float, most: float) -> Array:
    """A column with one random magnitude for each row, from 2^least to 2^most."""
    return np.exp2(rng.uniform(least, most, (count, 1))).astype(np.float32)


def outliers(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows with different means and magnitudes, each with four elements of about √length.

    Those four make up most of the sum of squares. So rounding cannot hide the loss of one of them,
    however long the row is. They are the first, the last, and two that may be anywhere.
    """
    rows = _noise(rng, count, length) + rng.uniform(-1, 1, (count, 1)).astype(np.float32)
    for places in 0, -1, anywhere(rng, count, length), anywhere(rng, count, length):
        rows[np.arange(count), places] = _noise(rng, 1, count)[0] * np.sqrt(length)
    return np.asarray(rows * _sizes(rng, count, -3, 2)).astype(dtype)


def sparse(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Zeros, but for two elements. There is no long sum in which lost precision could hide."""
    rows = np.zeros((count, length), dtype)
    for _ in range(2):
        rows[np.arange(count), anywhere(rng, count, length)] = ordinary(rng, count, dtype)
    return rows


def far_mean(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """A mean far larger than the standard deviation, so that E[x²] - E[x]² cancels badly."""
    centre = _noise(rng, count, 1) * _sizes(rng, count, 4, 12)
    # The spread about each mean is at most 2^(4 - digits) of it, but at least 1 ULP.
    digits = min(limits(dtype).digits, 16)
    spread = np.maximum(centre * _sizes(rng, count, -digits, 4 - digits), spacing(centre, dtype))
    return np.asarray(centre + spread * _noise(rng, count, length)).astype(dtype)


def constant(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """No variance at all. Every fourth row is 0, as padding is."""
    level = _noise(rng, count, 1) * _sizes(rng, count, -6, 6)
    level[1::4] = 0
    return level.astype(dtype).repeat(length, axis=1)


def near_epsilon(epsilon: float, rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """A variance within a factor of 100 of epsilon."""
    size = np.sqrt(epsilon or 1e-12) * _sizes(rng, count, -3, 3)
    return np.asarray(_noise(rng, count, length) * size).astype(dtype)


def large_squares(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Values whose squares overflow float16, while the sum of the squares fits float32."""
    # The noise is below 2, so 2 bits under the dtype's maximum keeps x finite. 2^40 squared leaves
    # float32 room for any sum.
    most = min(np.log2(limits(dtype).max) - 2, 40)
    return (_noise(rng, count, length) * _sizes(rng, count, 8, most)).astype(dtype)


def one_not_finite(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """One NaN or infinity in every eighth row, which must affect that row and no other."""
    rows = outliers(rng, count, length, dtype)
    chosen = np.arange(count // 2 % 8, count, 8)
    values = rng.choice([np.nan, np.nan, np.inf, -np.inf], chosen.size)
    rows[chosen, anywhere(rng, chosen.size, length)] = values
    return rows


def patterns(epsilon: float) -> dict[str, Pattern]:
    """All the patterns, by the names of their aims. `epsilon` is the case's attribute."""
    return {
        FILLER: outliers,
        "sparse rows": sparse,
        "mean far above the spread": far_mean,
        "constant rows": constant,
        "variance near epsilon": partial(near_epsilon, epsilon),
        "large squares": large_squares,
        "one not finite": one_not_finite,
    }


def hard_rows(
    axes_of: Callable[..., Axes], addends: int = 1, weights: Sequence[int] = ()
) -> dict[str, Aim]:
    """An aim for each pattern, which puts it in the rows of the first input.

    `axes_of(*inputs, **attrs)` gives the axes of a row. With two `addends`, the first two inputs
    add up to the pattern. The inputs at the positions `weights` get ordinary values.
    """

    def aim(
        name: str, rng: Generator, *inputs: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        pattern = patterns(attrs.get("epsilon", attrs.get("eps", 0)))[name]
        values = in_rows(pattern, axes_of)(rng, *inputs, dtypes=dtypes, **attrs)
        if values and addends == 2:
            values[0], values[1] = _two_addends(rng, values[0], dtypes[1])
        present = [i for i in weights if inputs[i] is not None]
        return values | {i: ordinary(rng, inputs[i].shape, dtypes[i]) for i in present}

    return {name: partial(aim, name) for name in patterns(epsilon=0)}


def _two_addends(rng: Generator, total: Array, dtype: DType) -> tuple[Array, Array]:
    """Split `total` into two arrays that add up to it. The second has this dtype.

    The first is within a factor of two of the total, so their difference is exact (Sterbenz's
    lemma). Where the total is not finite, the second is 0.
    """
    wide = total.astype(np.float32)
    near = (wide * (rng.random(total.shape, np.float32) + 0.5)).astype(total.dtype)
    rest = (wide - near.astype(np.float32)).astype(dtype).astype(np.float32)
    rest[~np.isfinite(rest)] = 0
    return (wide - rest).astype(total.dtype), rest.astype(dtype)


def axes_of_gamma(position: int) -> Callable[..., Axes]:
    """For `hard_rows`: a row has as many of the last axes as gamma, which is input `position`."""
    return lambda *inputs, **attrs: range(-inputs[position].ndim, 0)
