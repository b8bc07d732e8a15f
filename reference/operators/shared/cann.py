"""CANN's chips, its numbers for dtypes, and the attributes that its entries fix.

CANN is the software stack of Huawei's Ascend chips, and defines most of the built-in operators. A
definition may differ between chips. An entry's `chip` says which one its spec file is for.
"""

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
    """The attributes for which the entry's kernel takes only one value, with that value."""
    return {attr.name: attr.value for attr in entry.attrs if attr.selects}


def is_for_950(entry: Entry) -> bool:
    """Whether the entry is for Ascend 950 or the related 350, where some operators take less."""
    return entry.chip in ("ascend950", "ascend350")


def is_for_910(entry: Entry) -> bool:
    """Whether the entry is for Ascend 910B or 910_93. The original Ascend 910 does not count."""
    return entry.chip in ("ascend910b", "ascend910_93")


def is_for_310p(entry: Entry) -> bool:
    return entry.chip == "ascend310p"


def is_older_chip(entry: Entry) -> bool:
    """Whether the entry is for any Ascend 910 or 310. CANN defines less for them than for 950."""
    return (entry.chip or "").startswith(("ascend910", "ascend310"))
