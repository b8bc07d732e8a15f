"""The constants, structs and functions of ../opcert.h, for ctypes.

The header explains each of them. The two files must agree in every value and in the order of
fields.
"""

from ctypes import POINTER, Structure, c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

VERSION = 1
# A function's status. UNSUPPORTED is "opc" in ASCII, so that no usual error code is equal to it.
OK = 0
UNSUPPORTED = 0x6F7063
FAILED = 1
MESSAGE_SIZE = 1024
NO_LIMIT = -1

#: The dtype code of an optional tensor that is omitted.
ABSENT = 0
DTYPE_CODES = {
    "bool": 1,
    "int8": 2,
    "int16": 3,
    "int32": 4,
    "int64": 5,
    "uint8": 6,
    "uint16": 7,
    "uint32": 8,
    "uint64": 9,
    "float16": 10,
    "bfloat16": 11,
    "float32": 12,
    "double": 13,
    "float8_e4m3fn": 14,
    "float8_e5m2": 15,
    "complex64": 16,
}


class AttrType(IntEnum):
    NONE = 0
    BOOL = 1
    INT = 2
    FLOAT = 3
    STRING = 4
    LIST = 5


class TensorStruct(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("name", c_char_p),
        ("format", c_char_p),
        ("dtype", c_int32),
        ("item_size", c_int32),
        ("rank", c_int32),
        ("slot", c_int32),
    )


class AttrStruct(Structure):
    pass  # its fields come next, because one of them points to this very type


AttrStruct._fields_ = (
    ("name", c_char_p),
    ("type", c_int64),
    ("integer", c_int64),
    ("real", c_double),
    ("string", c_char_p),
    ("items", POINTER(AttrStruct)),
    ("count", c_int64),
)


class CallStruct(Structure):
    _fields_ = (
        ("op", c_char_p),
        ("entry", c_char_p),
        ("chip", c_char_p),
        ("inputs", POINTER(TensorStruct)),
        ("outputs", POINTER(TensorStruct)),
        ("attrs", POINTER(AttrStruct)),
        ("input_count", c_int64),
        ("output_count", c_int64),
        ("attr_count", c_int64),
    )


class PairStruct(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class DeclarationsStruct(Structure):
    _fields_ = (
        ("alignment", c_int64),
        ("over_read", c_int64),
        ("flushes_subnormals", c_uint64),
        ("max_rank", c_int64),
        ("max_elements", c_int64),
        ("shape_pool", c_int64),
        ("strided", c_int32),
        ("degenerate_shapes", c_int32),
    )


#: The result of each function, then its parameters.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "opcert_abi_version": (c_int32,),
    "opcert_run": (c_int32, POINTER(CallStruct), c_char_p),
    "opcert_name": (c_char_p,),
    "opcert_open": (c_int32, c_char_p, POINTER(PairStruct), c_char_p),
    "opcert_close": (None,),
    "opcert_declare": (None, POINTER(DeclarationsStruct)),
    "opcert_allowances": (c_char_p,),
    "opcert_describe": (POINTER(PairStruct),),
    "opcert_supports": (c_int32, POINTER(CallStruct)),
    "opcert_prepare": (c_int32, POINTER(CallStruct), c_char_p),
}


def encoded(text: str) -> bytes:
    """Text for C. Bytes of a command line that were not UTF-8 go back to what they were."""
    return text.encode("utf-8", "surrogateescape")


def decoded(text: bytes | None) -> str:
    return (text or b"").decode("utf-8", "backslashreplace")
