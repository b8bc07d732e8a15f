"""Counts, elements, tensors and tables as text."""

from collections.abc import Sequence

import numpy as np

from opcert.reports.records import Excerpt, Number
from opcert.specs.call import Case, Slot
from opcert.specs.dtypes import Array, Kind, bits, kind_of, name_of

_SHOWN = 16  # elements of each input that a failure records


def counted(count: int, noun: str) -> str:
    """Such as "1 case" and "1,024 cases"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(element: Array | np.generic) -> Number:
    array = np.asarray(element).reshape(1)
    kind = kind_of(array.dtype)
    with np.errstate(invalid="ignore"):
        if kind is Kind.FLOAT and array.itemsize < 4:
            # In full: the shortest text that would read back hides how coarse these dtypes are.
            text = repr(float(array[0]))
        else:
            text = str(bits(array)[0] != 0 if kind is Kind.BOOL else array[0])
    return Number(text, f"0x{int(bits(array)[0]):0{2 * array.itemsize}x}")


def excerpts(case: Case) -> tuple[Excerpt, ...]:
    return tuple(
        Excerpt(
            _name(slot),
            name_of(array.dtype),
            array.shape,
            tuple(map(number, array.reshape(-1)[:_SHOWN])),
            *(layout or (None, 0)),
        )
        for slot, array, layout in zip(case.slots, case.call.inputs, case.layouts, strict=True)
        if array is not None
    )


def _name(slot: Slot) -> str:
    position, spec, item = slot
    return (spec.name or f"input {position}") + f"[{item}]" * spec.dynamic if spec else ""


def attribute_texts(case: Case) -> dict[str, str]:
    return {name: repr(value) for name, value in case.call.attrs.items()}


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
