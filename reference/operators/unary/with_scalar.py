"""Adds and Muls: arithmetic with a float32 attribute, on integer tensors too.

On floats each rounds once. Most of this file is about integers, which a kernel converts to
float32, computes on, and truncates back. So 7·0.5 is 3, and from 2^24 up several results are right.
"""

from collections.abc import Callable
from functools import partial
from operator import add, mul
from typing import Any

import numpy as np

from opcert.reference import Attr, Real
from opcert.reference.acceptance.expected import AnyOf
from opcert.reference.arithmetic.pieces import in_pieces
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import past_the_sum
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.operands import NUMBERS, attribute
from opcert.reference.operators.shared.values import both_signs, range_limits
from opcert.specs.dtypes import DTYPES, Array, DType, is_float, limits
from opcert.specs.entry import Entry

#: The operation `(x, value)`, which is `add` or `mul`.
Operation = Callable[[Any, float], Any]

_IN_FLOAT32 = Precision()


def ends(dtype: DType) -> Array:
    """The results at which overflow or underflow begins, in this dtype and in float32.

    The landmarks of Adds and Muls are the inputs whose result is one of these, or is 0.
    """
    if is_float(dtype):
        return np.array(both_signs(*range_limits(dtype)))
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], float)


def may_not_fit(result: Array, dtype: DType) -> Array:
    """A mask of the results that may not fit the integer dtype, after two roundings in float32."""
    info = np.iinfo(dtype)
    # Two roundings move it by about 2u at most. 4u leaves room for the terms of higher order.
    largest_possible = result * (1 + 4 * _IN_FLOAT32.u)
    return np.asarray((largest_possible <= info.min - 1.0) | (largest_possible >= info.max + 1.0))


def mostly_fitting(operation: Operation, smaller: Operation) -> Callable[..., dict[str, Array]]:
    """Make a `valid=` function that keeps most integer results in range, so that they are judged.

    Where `operation(x, value)` may not fit, it replaces x by `smaller(x, value)`. The dtype's
    minimum and maximum stay as they are.
    """

    def without_overflow(value: float, x: Array) -> Array:
        info, wide = np.iinfo(x.dtype), x.astype(float)
        overflows = may_not_fit(operation(wide, value), x.dtype) & (x != info.min) & (x != info.max)
        new_x = x.copy()
        new_x[overflows] = smaller(wide[overflows], value)
        return new_x

    def repair(x: Array, value: float) -> dict[str, Array]:
        return {} if is_float(x.dtype) else {"x": in_pieces(partial(without_overflow, value), x)}

    return repair


def on_integers(operation: Operation, x: Array, value: float, or_nearest: bool = False) -> AnyOf:
    """What is accepted on integers: the operation, in float32 or better, and then truncated.

    With `or_nearest`, it may be rounded to the nearest integer instead.
    """
    result = np.asarray(operation(x.astype(float), value))
    open = may_not_fit(result, x.dtype)
    usual = np.where(open, 0, result).astype(x.dtype)

    def rejects(got: Array) -> Array:
        """A mask of the wrong elements. Bounds are computed only where `got` is not `usual`."""
        differs = np.asarray(got != usual)
        least, most = _accepted_range(operation, x[differs].astype(float), value, or_nearest)
        seen = got[differs].astype(float)
        wrong = differs.copy()
        wrong[differs] = (seen < least) | (seen > most)
        return wrong

    return AnyOf(usual, rejects, open)


def _accepted_range(
    operation: Operation, x: Array, value: float, or_nearest: bool
) -> tuple[Array, Array]:
    """The least and the greatest integer that a right kernel may give. x is in float64."""
    # Above 2^24, x itself may round to float32, and `outward` widens an interval to include that.
    # `slack` is one ULP of double, for two reasons. An int64 may have lost that much in float64.
    # And an x halfway between two float32 values may convert to either, as in CANN's kernels.
    slack = np.where(abs(x) * _IN_FLOAT32.u > 1, np.spacing(abs(x)), 0)
    operands = _IN_FLOAT32.outward(x - slack, x + slack)
    results = [operation(operand, value) for operand in operands]
    # In double, 5 - 1e-20 is 5, but the exact sum truncates to 4. `past_the_sum` gives the next
    # double beyond an inexact sum, so that 4 is accepted too.
    if operation is add:
        results += [past_the_sum(operand, np.array(value)) for operand in operands]
    lo, hi = _IN_FLOAT32.outward(np.min(results, axis=0), np.max(results, axis=0))
    least, most = np.trunc(lo), np.trunc(hi)
    if or_nearest:
        return np.minimum(least, np.ceil(lo - 0.5)), np.maximum(most, np.floor(hi + 0.5))
    return least, most


def huge_addend(entry: Entry) -> float:
    """An addend that takes some sums past the dtype's range, and leaves others inside it."""
    dtype = DTYPES[entry.dtypes[0]]
    return min(1.5 * limits(dtype).max, 2.0**127) if is_float(dtype) else np.iinfo(dtype).max / 2


@pointwise(
    "Adds",
    # 16-bit floats cannot represent 0.1 or 2049. Random values stay below 2^15, to suit int16.
    attrs={
        "value": Attr(1.0, 0.1, -2.5, 2049.0, huge_addend, 0.0, -1.0, 1e-7, magnitudes=(1e-30, 3e4))
    },
    dtypes=NUMBERS,
    landmarks=lambda dtype, value: np.append(ends(dtype), 0) - value,
    # A sum overflows only if x has the sign of value, so x takes the other sign.
    valid=mostly_fitting(add, smaller=lambda x, value: -x / 2),
    monotonic=True,
)
def adds(x: Real | Array, value: float) -> Real | AnyOf:
    """x + value, rounded once, where value is float32 whatever the dtype.

    Integers may pass through float32, as CANN's definition warns, and the sum is truncated.
    Open: an integer result that may not fit, which CANN wraps or saturates by dtype.
    """
    return x + attribute(value, x) if isinstance(x, Real) else on_integers(add, x, value)


@pointwise(
    "Muls",
    # 16-bit floats cannot represent 0.1, and the last two lie outside float16's range.
    attrs={"value": Attr(3.0, 0.1, -2.5, 1.0, 0.0, -1.0, 1e5, 1e-8, magnitudes=(1e-30, 1e30))},
    dtypes=NUMBERS,
    landmarks=lambda dtype, value: np.append(ends(dtype), 0) / (value or 1),
    valid=mostly_fitting(mul, smaller=lambda x, value: x / (2 * max(abs(value), 1))),
    monotonic=True,
)
def muls(x: Real | Array, value: float) -> Real | AnyOf:
    """x·value, rounded once, where value is float32 whatever the dtype.

    Integers may pass through float32, and the product is truncated; int64 may also go to the
    nearest, as CANN's kernel does. Open: an integer result that may not fit.
    """
    if isinstance(x, Real):
        return x * attribute(value, x)
    return on_integers(mul, x, value, or_nearest=x.dtype == np.int64)
