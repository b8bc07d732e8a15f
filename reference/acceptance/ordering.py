"""The order of values, and what is accepted of an operator that ranks them.

NaN is above every number, and -0 equals 0.

The results are `AnyOf`s. Each has an example of a right output, and a function that gets all the
kernel's outputs and marks the wrong elements. So any order of equal values can be accepted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import AnyOf, is_same_number
from opcert.reference.arithmetic.real import Real
from opcert.specs.dtypes import Array, DType, Kind, kind_of, limits, subnormal


def keys(array: Array, flushes: bool = False) -> Array:
    """Signed integers of the same width and in the same order as the values.

    With `flushes`, a subnormal has the key of 0.
    """
    signed = np.dtype(f"i{array.itemsize}")
    info, words = np.iinfo(signed), array.view(signed)
    if kind_of(array.dtype) is not Kind.FLOAT:
        # Flipping the top bit puts unsigned integers in signed order.
        return words ^ info.min if array.dtype.kind == "u" else words
    # Without its sign bit, a float's bits rise with its magnitude.
    magnitudes = words & info.max
    if flushes:
        magnitudes = np.where(subnormal(array), 0, magnitudes)
    return np.where(np.isnan(array), info.max, np.where(words < 0, -magnitudes, magnitudes))


def from_keys(order: Array, dtype: DType) -> Array:
    """The values that have these keys."""
    words = order.astype(f"i{dtype.itemsize}")
    sign = np.iinfo(words.dtype).min
    if kind_of(dtype) is Kind.FLOAT:
        return np.where(words < 0, -words | sign, words).view(dtype)
    return (words ^ sign if dtype.kind == "u" else words).view(dtype)


def finite_keys(dtype: DType) -> tuple[int, int]:
    """The keys of the least and the greatest finite value."""
    if kind_of(dtype) is Kind.FLOAT:
        top = int(keys(np.array([limits(dtype).max], dtype))[0])
        return -top, top
    info = np.iinfo(f"i{dtype.itemsize}")
    return info.min, info.max


def winner(rows: Array, dtype: DType, largest: bool, first: bool) -> AnyOf:
    """The index of the largest or the least value in each row, as argmax and argmin give it.

    Any NaN wins. Of equal values any may win, unless it must be the `first`.
    """
    best = np.asarray(rows.argmax(-1) if largest else rows.argmin(-1))

    def at(indices: Array) -> Array:
        return np.take_along_axis(rows, indices[..., None], -1)[..., 0]

    def rejects(indices: Array, *values: Array) -> Array:
        inside = (indices >= 0) & (indices < rows.shape[-1])
        found = at(np.where(inside, indices, 0).astype(np.intp))
        is_best = (indices == best) if first else (found == at(best))
        return np.asarray(~(inside & (is_best | np.isnan(found))))

    return AnyOf(best.astype(dtype), rejects)


def leading(
    x: Any,
    dtypes: tuple[DType, DType],
    axis: int,
    count: int,
    largest: bool,
    ordered: bool = True,
    stable: bool = False,
) -> tuple[AnyOf, AnyOf]:
    """What is accepted from a sort or a top-k along `axis`: for its values, and for its indices.

    The outputs have the first `count` elements of each sorted row, and the two `dtypes`. The sort
    is descending if `largest`. Unless `ordered`, those elements may come in any order.

    Equal values come in any order unless `stable`. The indices of a row must differ, and each value
    must be, bit for bit, the element that its index names.
    """
    flushes = isinstance(x, Real) and x.precision.flushes
    rows = np.moveaxis(x.value.astype(dtypes[0]) if isinstance(x, Real) else x, axis, -1)

    def ranks(values: Array, flushes: bool = flushes) -> Array:
        """Keys that rise in the order in which the values must come."""
        return ~keys(values, flushes) if largest else keys(values, flushes)

    order = np.argsort(ranks(rows, flushes=False), kind="stable")[..., :count]
    best = np.take_along_axis(rows, order, -1)

    def wrong_values(values: Array, indices: Array) -> Array:
        seen = ranks(np.moveaxis(values, axis, -1))
        if ordered:
            wrong: Array = seen != ranks(best)
        else:
            wrong = _once_sorted(seen, lambda row: row != ranks(best))
        return np.moveaxis(wrong, -1, axis)

    def wrong_indices(values: Array, indices: Array) -> Array:
        values, indices = np.moveaxis(values, axis, -1), np.moveaxis(indices, axis, -1)
        wrong: Array = (indices < 0) | (indices >= rows.shape[-1])
        named = np.take_along_axis(rows, np.where(wrong, 0, indices).astype(np.intp), -1)
        # A kernel that flushes subnormals may output one as 0, and may or may not sort it as 0.
        both_zero = np.zeros(wrong.shape, bool)
        if flushes:
            both_zero = (keys(named, flushes) == 0) & (keys(values, flushes) == 0)
        wrong |= ~(is_same_number(named, values) | both_zero)
        if stable:
            is_out_of_order = indices != order
            if flushes:
                is_out_of_order &= ~(both_zero & subnormal(rows).any(-1, keepdims=True))
            wrong |= is_out_of_order
        has_repeats = (np.diff(np.sort(indices)) == 0).any()
        if has_repeats:
            wrong |= _once_sorted(indices, lambda row: np.diff(row, prepend=-1) == 0)
        return np.moveaxis(wrong, -1, axis)

    return (
        AnyOf(np.moveaxis(best, -1, axis), wrong_values),
        AnyOf(np.moveaxis(order, -1, axis).astype(dtypes[1]), wrong_indices),
    )


def _once_sorted(rows: Array, marks: Callable[[Array], Array]) -> Array:
    """Applies `marks` to each row in sorted order, and gives its mask in the original order."""
    order = np.argsort(rows)
    marked = np.empty(rows.shape, bool)
    np.put_along_axis(marked, order, marks(np.take_along_axis(rows, order, -1)), -1)
    return marked
