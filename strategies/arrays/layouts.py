"""Strides for each kind of non-contiguous view."""

from collections.abc import Sequence
from random import Random

from opcert.specs.call import Layout
from opcert.specs.dtypes import Shape
from opcert.strategies.recipe import Reversal, Strides


def layout_for(kind: Strides, shape: Shape, salt: int) -> Layout | None:
    """A layout of this kind, or None where that would be the contiguous one."""
    if kind is Strides.CONTIGUOUS or 0 in shape:
        return None
    random, axes = Random(salt), list(range(len(shape)))
    dense = _strides(shape, axes)
    long = [axis for axis in axes if shape[axis] > 1]
    if kind is Strides.OFFSET:
        loose = [
            stride if axis in long else random.choice([1, 7, 13, 29])
            for axis, stride in enumerate(dense)
        ]
        return Layout(tuple(loose), random.choice([1, 3, 7]))
    if not long:
        return None
    match kind:
        case Strides.PERMUTED:
            random.shuffle(axes)
            if [axis for axis in axes if axis in long] == long:
                axes.reverse()
            strides = _strides(shape, axes)
        case Strides.CHANNELS_LAST:
            strides = _strides(shape, [0, *axes[2:], 1] if len(shape) > 2 else axes[::-1])
        case Strides.STEPPED:
            step = random.choice([2, 3])
            strides = tuple(stride * step for stride in dense)
        case Strides.PADDED:
            gap = random.choice(long[1:] or long)
            strides = _strides([size + 3 * (axis == gap) for axis, size in enumerate(shape)], axes)
        case _:
            flat = long[0] if kind is Strides.BROADCAST else random.choice(long[1:] or long)
            stored = _strides(
                [1 if axis == flat else size for axis, size in enumerate(shape)], axes
            )
            strides = tuple(0 if axis == flat else stride for axis, stride in enumerate(stored))
    if all(strides[axis] == dense[axis] for axis in long):
        return None
    return Layout(strides, random.choice([0, 0, 5]))


def reversed_layout(layout: Layout, shape: Shape, reversal: Reversal) -> Layout:
    """The same elements of the buffer, with some axes running backwards."""
    long = [axis for axis, size in enumerate(shape) if size > 1 and layout.strides[axis]]
    axes = {
        Reversal.FIRST: long[:1],
        Reversal.INNER: long[1:-1],
        Reversal.LAST: long[-1:],
        Reversal.ALL: long,
    }[reversal]
    strides = tuple(-step if axis in axes else step for axis, step in enumerate(layout.strides))
    return Layout(strides, layout.offset + sum((shape[a] - 1) * layout.strides[a] for a in axes))


def _strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """Dense strides, with the axes of `order` from slowest to fastest."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)
