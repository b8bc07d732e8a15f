"""The values of one case, in the shapes of another.

Shrinking uses this to carry a failing case's values over to a smaller case. Arrays are keyed by
`Place`: (the input's position in the entry, its item in a list of tensors).
"""

from collections.abc import Mapping
from math import prod

import numpy as np

from opcert.reference.domain.forms import Form
from opcert.specs.dtypes import DTYPES, Array, Shape
from opcert.specs.entry import Entry
from opcert.strategies.arrays.places import Place
from opcert.strategies.valid.constraints import tensors_of


def refitted(entry: Entry, form: Form, arrays: Mapping[Place, Array]) -> dict[Place, Array]:
    """An array for each tensor of `form`, made by cutting or repeating one of `arrays`.

    A new item of a list takes the values of the first item. A new input is filled with ones.
    """
    fitted = {}
    for position, (tensor, slot) in enumerate(zip(entry.inputs, form.inputs, strict=True)):
        if tensor:
            first = arrays.get((position, 0), np.ones(1, DTYPES[tensor.dtype]))
            for item, data in enumerate(tensors_of(slot)):
                fitted[position, item] = _resized(arrays.get((position, item), first), data.shape)
    return fitted


def _resized(array: Array, shape: Shape) -> Array:
    """An array of this shape that keeps as many of the values in place as it can."""
    array = np.asarray(array)
    if array.shape == shape:
        return array
    if not array.size:
        return np.ones(shape, array.dtype)
    if array.size == prod(shape) or array.ndim > len(shape):
        # The axes do not correspond, so the values are taken in their flat order.
        return np.resize(array, shape)
    # Each axis is cut short, or repeated, on its own.
    array = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    wrapped = (np.arange(new) % old for new, old in zip(shape, array.shape, strict=True))
    return np.asarray(array[np.ix_(*wrapped)])
