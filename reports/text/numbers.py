"""Counts, lists, elements, tensors and tables as text."""

from collections.abc import Mapping, Sequence

import numpy as np

from opcert.reports.records import Excerpt, Number
from opcert.specs.call import Case, Slot
from opcert.specs.dtypes import Array, Kind, bits, kind_of, name_of

_SHOWN = 16  # elements of each input that a failure records


def counted(count: int, noun: str) -> str:
    """Such as "1 case" and "1,024 cases"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def assignments(values: Mapping[str, str]) -> str:
    """Such as "axis=1, keep=True"."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


def number(element: Array | np.generic) -> Number:
    """One element as text and as hexadecimal bits."""
    array = np.asarray(element).reshape(1)
    kind = kind_of(array.dtype)
    with np.errstate(invalid="ignore"):
        if kind is Kind.FLOAT and array.itemsize < 4:
            # Print the value as a double would be: float16's 0.1 is 0.0999755859375. The short form
            # would hide how coarse these dtypes are.
            text = repr(float(array[0]))
        elif kind is Kind.BOOL:
            text = str(bits(array)[0] != 0)
        else:
            text = str(array[0])
    return Number(text, f"0x{int(bits(array)[0]):0{2 * array.itemsize}x}")


def excerpts(case: Case) -> tuple[Excerpt, ...]:
    """For each input that the case has: its name, dtype, shape, layout and first elements."""
    return tuple(
        Excerpt(
            name=_name(slot),
            dtype=name_of(array.dtype),
            shape=array.shape,
            values=tuple(map(number, array.reshape(-1)[:_SHOWN])),
            strides=layout.strides if layout else None,
            offset=layout.offset if layout else 0,
        )
        for slot, array, layout in zip(case.slots, case.call.inputs, case.layouts, strict=True)
        if array is not None
    )


def _name(slot: Slot) -> str:
    """An input's name, such as "x", or "x[2]" for one tensor of a dynamic input."""
    position, spec, item = slot
    if not spec:
        return ""
    name = spec.name or f"input {position}"
    return f"{name}[{item}]" if spec.dynamic else name


def attribute_texts(case: Case) -> dict[str, str]:
    return {name: repr(value) for name, value in case.call.attrs.items()}


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
