"""How the arrays of a case are keyed, and how they are passed to an operator's functions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opcert.reference.domain.forms import Form, Index
from opcert.specs.dtypes import DTYPES, Array
from opcert.specs.entry import Entry

#: The key of a tensor of values: the position of its input in the entry, and which item of that
#: input it is. The item is 0 unless the input is a list.
Place = tuple[int, int]


def as_arguments(entry: Entry, form: Form, arrays: Mapping[Place, Array]) -> Iterator[Any]:
    """For each input of the entry: an array, a list of arrays, or None."""
    for position, (tensor, slot) in enumerate(zip(entry.inputs, form.inputs, strict=True)):
        if tensor is None or slot is None:
            yield None
        elif isinstance(slot, Index):
            yield np.array(slot.values, DTYPES[tensor.dtype])
        elif isinstance(slot, list):
            yield [arrays[position, item] for item in range(len(slot))]
        else:
            yield arrays[position, 0]


def by_place(new_values: Mapping[int, Any]) -> Iterator[tuple[Place, Array]]:
    """Each array in the `{position: values}` that an operator's aim or `valid` returns."""
    for position, values in new_values.items():
        tensors = values if isinstance(values, list) else [values]
        for item, tensor in enumerate(tensors):
            yield (position, item), np.asarray(tensor)
