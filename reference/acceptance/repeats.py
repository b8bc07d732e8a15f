"""Large tensors that repeat a small one along some of their axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opcert.reference.arithmetic.pieces import Pieces
from opcert.specs.dtypes import Array, Shape, bits


@dataclass(frozen=True)
class Repeat:
    """An independent axis of a call, along which slice i is the same as slice i - `period`.

    An axis is *independent* if each slice of the outputs depends only on that slice of the inputs,
    and not on its position. The batch usually is, and so are m and n of a matrix product.
    """

    length: int
    period: int
    #: Which axis this is in each input that has it, by the input's position in the call.
    inputs: Mapping[int, int]
    #: Which axis it is in each output. None for one that no slice affects, such as a count.
    outputs: tuple[int | None, ...]


def tiled(small: Array, shape: Shape) -> Array:
    """An array of this shape that repeats `small` along each axis. No axis may be shorter."""
    if small.shape == shape:
        return small
    large = np.empty(shape, small.dtype)
    target = bits(large)
    target[tuple(map(slice, small.shape))] = bits(small)
    # The last axis goes first, so that the largest copies are of contiguous memory.
    for axis in reversed(range(len(shape))):
        along = np.moveaxis(target[tuple(map(slice, small.shape[:axis]))], axis, 0)
        filled = small.shape[axis]
        while filled < shape[axis]:
            count = min(filled, shape[axis] - filled)
            along[filled : filled + count] = along[:count]
            filled += count
    return large


def first_period(x: Array, periods: Mapping[int, int]) -> Array | None:
    """The start of an array, if it repeats with these periods along these axes."""
    if not x.size:
        return None
    for axis, period in sorted(periods.items()):
        along = np.moveaxis(bits(x), axis, 0)
        later, earlier = along[period:], along[:-period]
        pieces = Pieces(later.shape) if later.size else ()
        if not all(np.array_equal(later[p.block], earlier[p.block]) for p in pieces):
            return None
        x = np.ascontiguousarray(np.moveaxis(np.moveaxis(x, axis, 0)[:period], 0, axis))
    return x


def periods_of(position: int, repeats: Sequence[Repeat]) -> dict[int, int]:
    """The period of each axis along which one input repeats."""
    return {one.inputs[position]: one.period for one in repeats if position in one.inputs}


def periods_of_output(position: int, repeats: Sequence[Repeat]) -> dict[int, int]:
    """As `periods_of`, for one output."""
    return {axis: one.period for one in repeats if (axis := one.outputs[position]) is not None}


def small_inputs(
    inputs: Sequence[Array | None], repeats: Sequence[Repeat]
) -> list[Array | None] | None:
    """The first period of each input. None unless the inputs do repeat so."""
    small = list(inputs)
    for position, x in enumerate(inputs):
        if x is not None and (periods := periods_of(position, repeats)):
            small[position] = first_period(x, periods)
            if small[position] is None:
                return None
    return small


def repeated_inputs(small: Sequence[Array | None], repeat: Repeat) -> list[Array | None]:
    """The inputs of a small case, made as long as they are along one of the independent axes."""
    inputs = list(small)
    for position, axis in repeat.inputs.items():
        if (x := inputs[position]) is not None:
            inputs[position] = tiled(x, (*x.shape[:axis], repeat.length, *x.shape[axis + 1 :]))
    return inputs
