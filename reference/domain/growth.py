"""Size limits for operators that repeat or pad, so that a case stays near its intended size."""

from collections.abc import Callable, Sequence
from math import prod

from opcert.specs.dtypes import Shape


def room(shape: Shape) -> int:
    """The most elements that an input or output may have, in a case with this main shape.

    The tensors of a dynamic input or output count together. A large tensor may grow threefold. The
    constant lets a small one grow on every axis at once.
    """
    return 3 * _volume(shape) + (1 << 13)


def halved(shape: Shape, amounts: Sequence[int], grown: Callable[[list[int]], Shape]) -> list[int]:
    """The amounts, halved until the shape that `grown` makes of them fits in `room`.

    An amount is a padding, say, or a number of further copies. Once none is above 1, they become 0
    one at a time, so that as many axes as possible stay changed.
    """
    amounts = list(amounts)
    while _volume(grown(amounts)) > room(shape):
        if max(amounts) > 1:
            amounts = [(amount + 1) // 2 for amount in amounts]
        else:
            amounts[amounts.index(1)] = 0
    return amounts


def share(shape: Shape, count: int) -> Shape:
    """The shape, with its longest axes halved until there is room for `count` tensors of it."""
    sizes = list(shape)
    while count * _volume(sizes) > room(shape) and _volume(sizes) > 1:
        sizes[sizes.index(max(sizes))] = (max(sizes) + 1) // 2
    return tuple(sizes)


def _volume(shape: Sequence[int]) -> int:
    """The number of elements, with an empty axis counted as 1, since it may be padded."""
    return prod(size or 1 for size in shape)
