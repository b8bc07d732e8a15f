"""The dtype names of spec files, and their NumPy counterparts."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from opcert.specs.enums import TextEnum
from opcert.specs.errors import InputError, unknown

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

DTYPES: dict[str, DType] = {
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "float8_e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
    **{f"{u}int{bits}": np.dtype(f"{u}int{bits}") for bits in (8, 16, 32, 64) for u in ("", "u")},
    "bool": np.dtype(np.bool_),
    "complex64": np.dtype(np.complex64),
}

#: Dtypes that the spec files of CANN (Huawei's software for Ascend chips) may name, but for which
#: opcert generates no values.
UNTESTED = frozenset(
    {
        "complex32",
        "complex128",
        "float4_e1m2",
        "float4_e2m1",
        "float6_e2m3",
        "float6_e3m2",
        "float8_e8m0",
        "hifloat4",
        "hifloat8",
        "int2",
        "int4",
        "qint8",
        "qint16",
        "qint32",
        "quint8",
        "quint16",
        "string",
        "uint1",
        "uint2",
        "uint4",
    }
)

#: The dtypes of each width in bytes. A kernel that its spec file marks `DtypeByte` takes every
#: dtype of one width, and is tested with all of them.
BY_WIDTH = {
    1: ("int8", "uint8", "bool", "float8_e4m3fn", "float8_e5m2"),
    2: ("float16", "bfloat16", "int16", "uint16"),
    4: ("float32", "int32", "uint32"),
    8: ("int64", "uint64", "double", "complex64"),
}

#: Other names that spec files use.
_ALIASES = {"float": "float32", "float64": "double"}
#: What a user may write, besides the names of spec files.
_SPELLINGS = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "double",
    "int": "int32",
    "long": "int64",
}
_LIBRARY = re.compile(r"^(torch|numpy|np|jnp|tl)\.")
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
#: With only these bits, a float64 becomes the power of two at or below its magnitude.
_EXPONENT_OF_DOUBLE = 0x7FF << 52


class Kind(TextEnum):
    FLOAT = "float"
    INTEGER = "integer"
    BOOL = "bool"
    COMPLEX = "complex"


class Limits(NamedTuple):
    """The range and precision of a float dtype."""

    max: float
    tiny: float  #: the smallest normal number
    least: float  #: the smallest subnormal number
    digits: int  #: bits of precision, the hidden one included


def canonical(name: str) -> str:
    """The usual spelling of a dtype name from a spec file: "float" becomes "float32"."""
    name = name.strip().lower()
    return _ALIASES.get(name, name)


def usual_name(name: str) -> str:
    """The usual spelling of a name that a user wrote, such as FP16 or torch.half.

    It takes more spellings than `canonical`. It does not check that the result is a dtype.
    """
    name = _LIBRARY.sub("", name.strip().lower())
    return canonical(_SPELLINGS.get(name, name))


def checked_name(name: str) -> str:
    """As `usual_name`, but raises InputError if the result is not a known dtype."""
    if usual_name(name) not in DTYPES.keys() | UNTESTED:
        raise InputError(unknown("dtype", name, DTYPES.keys() | UNTESTED))
    return usual_name(name)


def name_of(dtype: DType) -> str:
    """The name in spec files, or NumPy's name for a dtype that opcert does not test."""
    return _NAMES.get(dtype) or str(dtype)


@cache
def kind_of(dtype: DType) -> Kind:
    kinds = {"b": Kind.BOOL, "i": Kind.INTEGER, "u": Kind.INTEGER, "c": Kind.COMPLEX}
    return kinds.get(dtype.kind, Kind.FLOAT)


def is_float(dtype: DType) -> bool:
    return kind_of(dtype) is Kind.FLOAT


@cache
def limits(dtype: DType) -> Limits:
    info = ml_dtypes.finfo(dtype)
    return Limits(float(info.max), float(info.tiny), float(info.smallest_subnormal), info.nmant + 1)


_UNSIGNED = {width: np.dtype(f"u{width}") for width in (1, 2, 4, 8)}


def bits(array: Array) -> Array:
    """The same memory as unsigned integers."""
    return array.view(_UNSIGNED[array.itemsize])


def subnormal(array: Array) -> Array:
    """A mask of the subnormal elements of a float array."""
    sign_bit = 1 << (8 * array.dtype.itemsize - 1)
    least_normal = 1 << (limits(array.dtype).digits - 1)  # as bits
    magnitude = bits(array) & (sign_bit - 1)
    return np.asarray((magnitude != 0) & (magnitude < least_normal))


def rounded(values: Array, dtype: DType) -> Array:
    """Round floats into `dtype` once, to nearest even."""
    with np.errstate(all="ignore"):
        if dtype.itemsize >= 4 or values.dtype.itemsize <= 4 or _rounds_once(values.dtype, dtype):
            return np.asarray(values.astype(dtype))
        # Casts to narrow floats may go through float32 and so round twice. That matters only
        # where the first rounding lands on a tie of the second, so step those back off the tie.
        wide = values.reshape(-1)
        single = wide.astype(np.float32)
        # A narrow float has at most 11 of float32's 24 bits of precision. A tie has one bit more,
        # so as a float32 it ends in 12 zero bits.
        may_be_tie = (bits(single) & 0xFFF) == 0
        moved = np.flatnonzero(may_be_tie & (single != wide))
        if moved.size:
            toward = np.where(wide[moved] > single[moved], np.inf, -np.inf).astype(np.float32)
            single[moved] = np.nextafter(single[moved], toward)
        return single.astype(dtype).reshape(values.shape)


@cache
def _rounds_once(source: DType, dtype: DType) -> bool:
    """Whether a plain cast from `source` to `dtype` rounds once, and not by way of float32.

    That depends on library versions. So it tries a value just above a tie, which must round up.
    """
    step = 2.0 ** -limits(dtype).digits
    return bool(np.array([1 + step + 2.0**-40], source).astype(dtype)[0] > 1)


def most_ulps(dtype: DType) -> float:
    """An error of more ULP than this is larger than the value itself, so ULP do not describe it."""
    return float(1 << limits(dtype).digits)


def spacing(values: Array, dtype: DType) -> Array:
    """One ULP of `dtype` at each value: never less than its smallest subnormal."""
    values, info = np.asarray(values), limits(dtype)
    if values.dtype == np.float64:  # this is several times as fast as frexp and ldexp
        # `binade` is the power of two at or below |value|, clipped to the dtype's normal range.
        binade = (values.view(np.int64) & _EXPONENT_OF_DOUBLE).view(np.float64)
        largest = math.ldexp(0.5, math.frexp(info.max)[1])
        binade = np.minimum(np.maximum(binade, info.tiny), largest)
        return np.asarray(binade * 2.0 ** (1 - info.digits))
    _, exponent = np.frexp(np.clip(np.abs(values), info.tiny, info.max))
    return np.asarray(np.ldexp(1.0, exponent - info.digits))
