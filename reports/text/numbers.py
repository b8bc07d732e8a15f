"""Elements and tensors as text."""

import numpy as np

from opcert.reports.records import Excerpt, Number
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, Kind, bits, kind_of, name_of

_SHOWN = 16  # elements of each input that a failure records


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
    names = [
        (tensor.name or f"input {i}") + (f"[{j}]" if tensor.dynamic else "") if tensor else ""
        for i, (tensor, count) in enumerate(zip(case.call.entry.inputs, case.counts, strict=True))
        for j in range(count)
    ]
    return tuple(
        Excerpt(
            name,
            name_of(array.dtype),
            array.shape,
            tuple(map(number, array.reshape(-1)[:_SHOWN])),
            *(layout or (None, 0)),
        )
        for name, array, layout in zip(names, case.call.inputs, case.layouts, strict=True)
        if array is not None
    )


def attribute_texts(case: Case) -> dict[str, str]:
    return {name: repr(value) for name, value in case.call.attrs.items()}
