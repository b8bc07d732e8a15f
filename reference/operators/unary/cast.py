"""Cast. The dtype that it converts to is called the *target*.

The attribute `dst_type` holds CANN's number for the target, and must agree with the entry's output.
"""

from functools import partial

import numpy as np

from opcert.reference import Attr, Real, either
from opcert.reference.acceptance.expected import Exact
from opcert.reference.arithmetic.pieces import in_pieces
from opcert.reference.arithmetic.precision import FLOAT32, FLOAT64, Precision
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.cann import CODES, DTYPE_OF_CODE, fixed_attrs
from opcert.reference.operators.shared.operands import ANY_REAL, plain
from opcert.reference.operators.shared.values import both_signs
from opcert.specs.dtypes import DTYPES, Array, DType, Kind, is_float, kind_of, limits, spacing
from opcert.specs.entry import Entry


def output_code(entry: Entry) -> int:
    """The value of dst_type that matches the entry's output."""
    return CODES[entry.tensors[-1].dtype]


def wrong_dst_type(entry: Entry) -> str | None:
    """For `refuses=`: a reason if the entry fixes dst_type to another dtype than its output's."""
    code = fixed_attrs(entry).get("dst_type", output_code(entry))
    if code != output_code(entry):
        return f"dst_type {code} is not the output's dtype, {entry.tensors[-1].dtype}"
    return None


def edges(dtype: DType, dst_type: int) -> list[float]:
    """Cast's landmarks: where the target overflows, underflows, or drops a fraction."""
    target = DTYPE_OF_CODE[dst_type]
    if is_float(target):
        info = limits(target)
        overflow = info.max + float(spacing(np.array(info.max), target)) / 2
        return both_signs(0, info.max, overflow, info.tiny, info.least, info.least / 2)
    # `top` is the first value above an integer target's range. For bool it is a value that is true,
    # but becomes 0 if a kernel converts by way of float16. So do 2^8 and 2^16 in narrow integers.
    top = np.iinfo(target).max + 1.0 if kind_of(target) is Kind.INTEGER else 2.0**-25
    return both_signs(0, 0.5, 1, 1.5, 2**8, 2**16, 2**24, top, top - 1, top / 2)


def ties(rng: np.random.Generator, x: Array, dst_type: int) -> dict[str, Array]:
    """An aim: values of the target, and values halfway between two, at every exponent and sign."""
    target = DTYPE_OF_CODE[dst_type]
    if is_float(target):
        low, high = np.log2([limits(target).least, limits(target).max])
        # Half of the exponents cover the target's range, and half the range that an integer x can
        # have.
        exponents = rng.uniform(low, high, x.shape), rng.uniform(0, min(high, 64), x.shape)
        magnitude = 2 ** np.where(rng.random(x.shape) < 0.5, *exponents)
        half = spacing(magnitude, target) / 2
    else:
        magnitude, half = 2 ** rng.uniform(-1, 8 * target.itemsize - 1, x.shape), np.array(0.5)
    return {"x": np.rint(magnitude / half) * half * rng.choice([-1, 1], x.shape)}


def mostly_fitting(x: Array, dst_type: int) -> dict[str, Array]:
    """For `valid=`: in a cast from float to integer, move most values into the integer's range.

    A value outside it is not judged, and about half of all floats are outside. `in_pieces` only
    saves memory on a large x.
    """
    target = DTYPE_OF_CODE[dst_type]
    if not is_float(x.dtype) or kind_of(target) is not Kind.INTEGER:
        return {}
    return {"x": in_pieces(partial(scaled_into, target), x)}


def scaled_into(target: DType, x: Array) -> Array:
    """x, with values outside the integer dtype `target` replaced by values inside it.

    NaN, the infinities and the largest finite values stay. For an unsigned target, signs are
    dropped.
    """
    wide = x.astype(float)
    stray = outside(wide, target) & (abs(wide) < limits(x.dtype).max)
    moved = abs(wide[stray]) if target.kind == "u" else wide[stray]
    # Keep the mantissa and change only the exponent, so that x's dtype represents the result
    # exactly.
    scaled = np.frexp(moved)[0] * float(np.iinfo(target).max + 1)
    fitting = x.copy()
    fitting[stray] = np.where(outside(moved, target), scaled, moved)
    return fitting


@pointwise(
    "Cast",
    attrs={"dst_type": Attr(output_code)},
    dtypes=ANY_REAL,
    landmarks=edges,
    aims={"ties": ties},
    valid=mostly_fitting,
    refuses=wrong_dst_type,
)
def cast(x: Real | Array, dst_type: int, in_dtype: DType, out_dtype: DType) -> Real | Exact:
    """x in the output's dtype. Integers wrap. As a bool, every value except zero is true.

    Into a float it rounds to nearest even, at once or by way of float32, and past the range of
    float8_e4m3fn gives NaN or saturates. A float into an integer is truncated and NaN gives 0;
    it is open if it does not fit, except that float16 infinities saturate int16.
    """
    values = plain(x)
    if kind_of(out_dtype) is Kind.BOOL:
        return Exact(values != 0)
    if is_float(out_dtype):
        return to_float(values, out_dtype)
    if not is_float(in_dtype):
        return Exact(values.astype(out_dtype))
    if (in_dtype, out_dtype) == (DTYPES["float16"], DTYPES["int16"]):
        values = np.nan_to_num(values, posinf=2**15 - 1, neginf=-(2**15))
    open = outside(values, out_dtype)
    return Exact(np.where(open | np.isnan(values), 0, values).astype(out_dtype), open)


def to_float(values: Array, target: DType) -> Real | Exact:
    """What is accepted for a cast into a float dtype."""
    if target == FLOAT64:
        return Exact(values.astype(target))
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        values = rounded_to_odd(values)
    # Allow rounding to float32 first, even from double: CANN's own tests convert in those two
    # steps.
    y = Real(values, Precision(FLOAT32))
    if target == DTYPES["float8_e4m3fn"]:
        # With no infinity to overflow to, CANN's test oracle gives NaN and PyTorch saturates.
        return either(y, y.value.clip(-limits(target).max, limits(target).max))
    return y


def rounded_to_odd(integers: Array) -> Array:
    """64-bit integers, reduced to the 53 bits of a double by *rounding to odd*.

    A plain conversion to double could land on a tie of the target, which would then round the wrong
    way. Rounding to odd keeps a sticky bit, so the second rounding is still correct.
    """
    # The low 11 bits go. If any of them was set, the lowest bit that stays is set.
    rest = integers & 0x7FF
    sticky = (integers - rest) | ((rest != 0).astype(integers.dtype) << 11)
    return np.where(abs(integers.astype(float)) < 2.0**53, integers, sticky)


def outside(values: Array, target: DType) -> Array:
    """Where a float without its fraction does not fit an integer dtype."""
    whole, info = np.trunc(values), np.iinfo(target)
    return np.asarray((whole < float(info.min)) | (whole >= float(info.max + 1)))
