"""Large tensors that repeat a small one along some of their axes.

Bounds are slow to compute, so a very large case is made of copies of a small one. If a (1000, 64)
input is copies of its first 7 rows, then axis 0 *repeats*, with the *length* 1000 and the *period*
7. The (7, 64) array at its start is its *first period*.
"""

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
    """A new array of this shape that repeats `small`, or `small` itself if it has that shape.

    No axis of `shape` may be shorter than that of `small`. The last copy may be incomplete.
    """
    if small.shape == shape:
        return small
    large = np.empty(shape, small.dtype)
    target = bits(large)
    target[tuple(map(slice, small.shape))] = bits(small)
    # The last axis goes first, so that the largest copies are of contiguous memory.
    for axis in reversed(range(len(shape))):
        # The later axes are full by now. Along this one, double the filled part until it is full.
        along = np.moveaxis(target[tuple(map(slice, small.shape[:axis]))], axis, 0)
        filled = small.shape[axis]
        while filled < shape[axis]:
            count = min(filled, shape[axis] - filled)
            along[filled : filled + count] = along[:count]
            filled += count
    return large


def first_period(x: Array, periods: Mapping[int, int]) -> Array | None:
    """x cut to its first period. `periods` maps each axis that should repeat to its period.

    None if x is empty, or does not repeat in that way, bit for bit.
    """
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
    """`{axis: period}` for the axes along which the input at `position` repeats."""
    return {one.inputs[position]: one.period for one in repeats if position in one.inputs}


def periods_of_output(position: int, repeats: Sequence[Repeat]) -> dict[int, int]:
    """As `periods_of`, for one output."""
    return {axis: one.period for one in repeats if (axis := one.outputs[position]) is not None}


def small_inputs(
    inputs: Sequence[Array | None], repeats: Sequence[Repeat]
) -> list[Array | None] | None:
    """The first period of each input. None if some input does not repeat as `repeats` says."""
    small = list(inputs)
    for position, x in enumerate(inputs):
        if x is not None and (periods := periods_of(position, repeats)):
            small[position] = first_period(x, periods)
            if small[position] is None:
                return None
    return small


def repeated_inputs(small: Sequence[Array | None], repeat: Repeat) -> list[Array | None]:
    """The inputs of a small case, tiled to `repeat.length` along the axis of this repeat."""
    inputs = list(small)
    for position, axis in repeat.inputs.items():
        if (x := inputs[position]) is not None:
            inputs[position] = tiled(x, (*x.shape[:axis], repeat.length, *x.shape[axis + 1 :]))
    return inputs
