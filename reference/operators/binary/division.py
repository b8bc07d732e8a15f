"""Quotients and remainders.

CANN's definitions do not say which way an integer quotient rounds, so its kernels decide: Div
rounds down, while RealDiv and DivNoNan truncate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Real, either, where
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.declaration import pointwise
from opcert.reference.operators.binary.aims import results_at_limits
from opcert.reference.operators.shared.operands import (
    ANY_REAL,
    NUMBERS,
    converted,
    mixes_kinds,
    unmixed,
)
from opcert.reference.operators.shared.values import signs
from opcert.reference.primitives.elementwise import floored_quotient, quotient, truncated_quotient
from opcert.specs.dtypes import DTYPES, Array, DType, is_float
from opcert.specs.entry import Entry


def no_overflow(x1: Array, x2: Array) -> dict[str, Array]:
    """For `valid=`: add 1 to each most negative integer in x1 that would be divided by -1.

    That quotient overflows. It traps on x86, and so does the remainder. {} changes no input.
    """
    if x1.dtype.kind != "i" or x2.dtype.kind != "i":
        return {}
    least, minus_one = x1 == np.iinfo(x1.dtype).min, x2 == -1
    if not (least.any() and minus_one.any()):
        return {}
    return {"x1": np.where(contributes_to(least & minus_one, x1), x1 + 1, x1)}


def contributes_to(marks: Array, x: Array) -> Array:
    """A mask in x's shape: true where that element of x is broadcast to a true element of `marks`.

    `marks` is a mask in the output's shape.
    """
    sizes = (1,) * (marks.ndim - x.ndim) + x.shape
    broadcast_axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.reshape(marks.any(broadcast_axes, keepdims=True), x.shape)


def no_zero(x1: Array, x2: Array) -> dict[str, Array]:
    """For `valid=`: as `no_overflow`, and replace each divisor of 0 by 1, in any dtype."""
    return {**no_overflow(x1, x2), "x2": np.where(x2 == 0, np.ones_like(x2), x2)}


def no_trap(x1: Array, x2: Array, out_dtype: DType) -> dict[str, Array]:
    """For `valid=`: as `no_zero` if the output is an integer. A float output takes any divisor."""
    return {} if is_float(out_dtype) else no_zero(x1, x2)


def floats_to_integers(entry: Entry) -> str | None:
    """For `refuses=`: a reason if the output is not a float, but an operand is float or bool."""
    floats = all(is_float(DTYPES[tensor.dtype]) for tensor in entry.outputs if tensor)
    if not floats and "bool" in entry.dtypes:
        return "the reference defines a quotient of bools only as a float"
    return None if floats else mixes_kinds(entry)


def whole_quotients(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Make x1 a whole multiple of x2, or next to one, where a rounded quotient or remainder jumps.

    Half of the quotients are below 16. The others have up to nearly as many bits as the dtype.
    """
    most_bits = rng.choice([4, 8 * dtypes[0].itemsize - 2], x2.shape)  # of the quotient
    return {"x1": x2 * np.floor(2 ** (rng.random(x2.shape) * most_bits)) * signs(rng, x2)}


def extreme_quotients(
    rng: Generator, x1: Array, x2: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Floats whose quotient is at an end of the dtype's range."""
    return {"x1": results_at_limits(rng, x2, dtypes[0]) * x2} if is_float(dtypes[0]) else {}


_REMAINDER_AIMS = {"whole quotients": whole_quotients}
_QUOTIENT_AIMS = {**_REMAINDER_AIMS, "range ends": extreme_quotients}


def truncated(x1: Array, x2: Array) -> Array:
    """The integer quotient, rounded toward zero as in C. NumPy's // rounds down."""
    return np.asarray((x1 - np.fmod(x1, x2)) // x2)


@unmixed("Div", dtypes=NUMBERS, aims=_QUOTIENT_AIMS, valid=no_trap)
def div(x1: Any, x2: Any) -> Any:
    """x1 / x2, within 2.5 ULP (OpenCL). An integer quotient rounds down. Integers are never
    divided by 0, nor the least one by -1."""
    return quotient(x1, x2) if isinstance(x1, Real) else x1 // x2


@pointwise(
    "RealDiv", dtypes=ANY_REAL, aims=_QUOTIENT_AIMS, valid=no_trap, refuses=floats_to_integers
)
def real_div(x1: Any, x2: Any, out_dtype: DType, precision: Precision) -> Any:
    """x1 / x2, within 2.5 ULP (OpenCL); integer operands may round to float32 first. An integer
    output is truncated, and never has a divisor of 0, nor the least integer over -1."""
    if not is_float(out_dtype):
        return truncated(x1, x2)
    return quotient(converted(x1, precision), converted(x2, precision))


@unmixed("DivNoNan", dtypes=NUMBERS, aims=_QUOTIENT_AIMS, valid=no_overflow)
def div_no_nan(x1: Any, x2: Any) -> Any:
    """0 where x2 is 0, whatever x1 is; elsewhere x1 / x2, within 2.5 ULP (OpenCL). An integer
    quotient is truncated, and the least integer is never divided by -1."""
    if isinstance(x1, Real):
        return where(x2.value == 0, 0, quotient(x1, x2))
    return np.where(x2 == 0, 0, truncated(x1, np.where(x2 == 0, 1, x2)))


@unmixed("Xdivy", aims=_QUOTIENT_AIMS)
def xdivy(x1: Real, x2: Real) -> Real:
    """0 where x1 is 0, even if x2 is 0 or NaN; elsewhere x1 / x2, within 2.5 ULP (OpenCL)."""
    return where(x1.value == 0, 0, quotient(x1, x2))


@unmixed("FloorDiv", dtypes=NUMBERS, aims=_QUOTIENT_AIMS, valid=no_trap)
def floor_div(x1: Any, x2: Any) -> Any:
    """floor(x1 / x2), of the exact or the correctly rounded quotient; from 2^22 up, within 3 ULP.
    Over an infinity of the other sign, a finite x1 gives 0 or -1. Integers are never divided by
    0, nor the least one by -1."""
    return floored_quotient(x1, x2) if isinstance(x1, Real) else x1 // x2


@pointwise(
    "TruncateDiv", dtypes=NUMBERS, aims=_QUOTIENT_AIMS, valid=no_zero, refuses=floats_to_integers
)
def truncate_div(x1: Any, x2: Any, out_dtype: DType, precision: Precision) -> Any:
    """trunc(x1 / x2), of the exact or the correctly rounded quotient; from 2^22 up, within 3 ULP.
    The divisor is never 0, and the least integer is never divided by -1."""
    if not is_float(out_dtype):
        return truncated(x1, x2)
    x1, x2 = converted(x1, precision), converted(x2, precision)
    # `no_zero` removes zeros, but a subnormal divisor may have been flushed to 0 since.
    return truncated_quotient(x1, x2).open_where(x2.value == 0)


@unmixed("Mod", dtypes=NUMBERS, aims=_REMAINDER_AIMS, valid=no_zero)
@unmixed("TruncateMod", dtypes=NUMBERS, aims=_REMAINDER_AIMS, valid=no_zero)
def mod(x1: Any, x2: Any) -> Any:
    """The remainder with the sign of x1, as C's fmod: exact (OpenCL). The divisor is never 0,
    and the least integer is never divided by -1."""
    if not isinstance(x1, Real):
        return np.fmod(x1, x2)
    return x1.exactly(np.fmod(x1.value, x2.value)).open_where(x2.value == 0)  # as in TruncateDiv


@unmixed("FloorMod", dtypes=NUMBERS, aims=_REMAINDER_AIMS, valid=no_zero)
def floor_mod(x1: Any, x2: Any) -> Any:
    """The remainder with the sign of x2, correctly rounded, which may make it x2 itself. The
    divisor is never 0, and the least integer is never divided by -1."""
    if not isinstance(x1, Real):
        return x1 % x2
    rest = mod(x1, x2)
    has_wrong_sign = (rest.value != 0) & ((rest.value < 0) != (x2.value < 0))
    y = rest + np.where(has_wrong_sign, x2.value, 0)
    if x1.precision.flushes:  # a subnormal remainder may count as 0, and then x2 is not added
        return either(y, where(abs(rest.value) < x1.precision.tiny, rest, y))
    return y
