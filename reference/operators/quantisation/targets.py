"""The *targets*, which are the dtypes that quantisers give, and the attributes that name them."""

from opcert.reference.operators.shared.cann import CODES, fixed_attrs
from opcert.specs.dtypes import DTYPES, DType
from opcert.specs.entry import Entry

#: What Quantize's `dtype` calls each dtype. Other operators give CANN's number in `dst_type`.
_NAMES = {
    "int8": "torch.qint8",
    "uint8": "torch.quint8",
    "int32": "torch.qint32",
    "float8_e4m3fn": "torch.float8_e4m3fn",
    "float8_e5m2": "torch.float8_e5m2",
}
#: Each target, under both its name and its number.
_TARGETS = {key: DTYPES[dtype] for dtype, name in _NAMES.items() for key in (name, CODES[dtype])}


def _first_output(entry: Entry) -> str:
    return next(filter(None, entry.outputs)).dtype


def target_name(entry: Entry) -> str:
    """The value of the attribute `dtype` that matches the entry's output."""
    return _NAMES[_first_output(entry)]


def target_code(entry: Entry) -> int:
    """The value of the attribute `dst_type` that matches the entry's output."""
    return CODES[_first_output(entry)]


def target_of(name_or_code: str | int) -> DType:
    """The dtype that a value of either attribute stands for."""
    return _TARGETS[name_or_code]


def wrong_target(entry: Entry) -> str | None:
    """For `refuses=`: a reason if the output is no target, or conflicts with an attribute."""
    dtype = _first_output(entry)
    if dtype not in _NAMES:
        return f"the reference does not quantise into {dtype}"
    for name, value in fixed_attrs(entry).items():
        if name in ("dtype", "dst_type") and value not in (_NAMES[dtype], CODES[dtype]):
            return f"{name} {value} is not the output's dtype, {dtype}"
    return None
