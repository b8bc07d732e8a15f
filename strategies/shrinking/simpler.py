"""What shrinking tries in place of a size, a value or an array."""

from collections.abc import Mapping
from math import prod

import numpy as np

from opcert.reference.domain.forms import Form
from opcert.specs.dtypes import DTYPES, Array, Kind, Shape, bits, kind_of, limits
from opcert.specs.entry import Entry
from opcert.strategies.arrays.values import converted
from opcert.strategies.valid.constraints import tensors_of


def shorter(size: int) -> list[int]:
    """Sizes below this one that keep what may matter: a power of two, a tail past a tile."""
    powers = [1 << k for k in range(size.bit_length())]
    sizes = {n for p in powers for n in (p, p + 1, p - 1, size % p, p + size % p)}
    return sorted(n for n in sizes | set(range(1, 10)) if 0 < n < size)


def simpler(element: Array) -> Array:
    """Values to put in one element's place, the simplest first."""
    dtype = element.dtype
    with np.errstate(all="ignore"):
        plain = converted(np.array([0, 1, -1, 2, 0.5, 3, 1.5, 2.5, -0.5]), dtype)
        if kind_of(dtype) is Kind.FLOAT:
            # The same number with ever more of its leading bits.
            unsigned = bits(element).dtype
            drops = np.arange(limits(dtype).digits - 1, 0, -1).astype(unsigned)
            return np.concatenate([plain, (bits(element) >> drops << drops).view(dtype)])
        if kind_of(dtype) is Kind.INTEGER:
            powers = [(1 << k) + odd for k in range(int(element[0]).bit_length()) for odd in (0, 1)]
            smaller = [n for n in powers if n < abs(int(element[0]))]
            return np.concatenate([plain, np.array(smaller, dtype) * np.sign(element)])
    return plain


def refitted(
    entry: Entry, form: Form, arrays: Mapping[tuple[int, int], Array]
) -> dict[tuple[int, int], Array]:
    """The tensors of a form, with the values of those of another. One that it lacked has ones."""
    fitted = {}
    for i, (tensor, slot) in enumerate(zip(entry.inputs, form.inputs, strict=True)):
        if tensor:
            first = arrays.get((i, 0), np.ones(1, DTYPES[tensor.dtype]))
            for j, data in enumerate(tensors_of(slot)):
                fitted[i, j] = conformed(arrays.get((i, j), first), data.shape)
    return fitted


def conformed(array: Array, shape: Shape) -> Array:
    """An array of this shape that keeps as many of the values in place as it can."""
    array = np.asarray(array)
    if array.shape == shape:
        return array
    if not array.size:
        return np.ones(shape, array.dtype)
    if array.size == prod(shape) or array.ndim > len(shape):
        return np.resize(array, shape)
    array = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    wrapped = (np.arange(new) % old for new, old in zip(shape, array.shape, strict=True))
    return np.asarray(array[np.ix_(*wrapped)])
