"""How the arrays of a case are keyed, and how they are passed to an operator's functions.

A form has one *slot* for each input of the entry: `Data` for a tensor to fill with values, a list
of `Data` for a list of tensors, `Index` for given numbers such as axes, or None for an optional
input that is omitted.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opcert.reference.domain.forms import Data, Form, Index
from opcert.specs.dtypes import DTYPES, Array
from opcert.specs.entry import Entry
from opcert.strategies.valid.constraints import tensors_of

#: The key of a tensor of values: the position of its input in the entry, and which item of that
#: input it is. The item is 0 unless the input is a list: (0, 2) is the third tensor of input 0.
Place = tuple[int, int]


def tensors_in(form: Form) -> Iterator[tuple[Place, Data]]:
    """Each tensor that is to be filled with values."""
    for position, slot in enumerate(form.inputs):
        for item, data in enumerate(tensors_of(slot)):
            yield (position, item), data


def main_axes_of(data: Data, rank: int) -> tuple[int, ...]:
    """For each axis of a tensor, the axis of the main shape it runs along. Negative for none.

    `rank` is that of the main shape. By default they are its last axes, as in broadcasting.
    """
    return data.along or tuple(range(rank - len(data.shape), rank))


def resized(form: Form, sizes: Mapping[tuple[Place, int], int]) -> Form:
    """The form with other sizes for some axes. `sizes` is keyed by (tensor, axis)."""
    if not sizes:
        return form

    def with_sizes(place: Place, data: Data) -> Data:
        shape = tuple(sizes.get((place, axis), size) for axis, size in enumerate(data.shape))
        return replace(data, shape=shape)

    inputs = list(form.inputs)
    for position, slot in enumerate(inputs):
        if isinstance(slot, list):
            inputs[position] = [with_sizes((position, k), data) for k, data in enumerate(slot)]
        elif isinstance(slot, Data):
            inputs[position] = with_sizes((position, 0), slot)
    return replace(form, inputs=inputs)


def as_inputs(
    entry: Entry, form: Form, arrays: Mapping[Place, Array]
) -> tuple[list[Array | None], list[int]]:
    """The inputs of a call, and how many of them belong to each input of the entry."""
    inputs: list[Array | None] = []
    counts = []
    for argument in as_arguments(entry, form, arrays):
        tensors = argument if isinstance(argument, list) else [argument]
        inputs += tensors
        counts.append(len(tensors))
    return inputs, counts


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
