"""CANN's chips, its numbers for dtypes, and the attributes that its entries fix."""

from typing import Any

from opcert.specs.dtypes import DTYPES
from opcert.specs.entry import Entry

#: The numbers of CANN's DataType enum, which attributes such as `dst_type` hold.
CODES = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "uint32": 8,
    "int64": 9,
    "uint64": 10,
    "double": 11,
    "bool": 12,
    "bfloat16": 27,
    "float8_e5m2": 35,
    "float8_e4m3fn": 36,
}
DTYPE_OF_CODE = {code: DTYPES[name] for name, code in CODES.items()}


def fixed_attrs(entry: Entry) -> dict[str, Any]:
    """The attributes that have one value in all calls of this entry."""
    return {attr.name: attr.value for attr in entry.attrs if attr.selects}


def is_for_950(entry: Entry) -> bool:
    """These chips have kernels of their own, for which some operators are defined more narrowly."""
    return entry.chip in ("ascend950", "ascend350")


def is_for_910(entry: Entry) -> bool:
    return entry.chip in ("ascend910b", "ascend910_93")


def is_for_310p(entry: Entry) -> bool:
    return entry.chip == "ascend310p"


def is_older_chip(entry: Entry) -> bool:
    """Whether the entry is for a chip before Ascend 950, for which CANN defines less."""
    return (entry.chip or "").startswith(("ascend910", "ascend310"))
