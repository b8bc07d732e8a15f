"""The language in which a tensor's axes are written, as in `... m (2 d)`.

    shape  = "()" | axis axis ...        with spaces between the axes
    axis   = "..." | factor | "(" factor factor ... ")" | factor "*" factor ...
    factor = name | count                a count is a whole number, such as 64 or 2^10

A name is a *dimension*, and has one size wherever it stands. `...` stands for the batch axes.

There are two front ends. `dimensions` in dimensions.py adds outputs and optional inputs. The
--inputs of a check adds dtypes, ranges of values, scalars and limits on sizes.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.domain.text import COUNT, NAME, TextSpan, count_of
from opcert.specs.dtypes import Shape

#: The name that stands for the batch axes.
BATCH = "..."

#: The size of each dimension.
NamedSizes = Mapping[str, int]


class Point(NamedTuple):
    """A size for each batch axis and each dimension. It fixes the shape of every tensor."""

    batch: Shape
    sizes: NamedSizes

    @classmethod
    def of(cls, main_shape: Shape, names: Sequence[str]) -> "Point":
        """The point for a main shape: (2, 3, 8) with the names ["n"] has batch (2, 3) and n = 8.

        A main shape has the batch axes first, and then one axis for each of the names.
        """
        rank = len(main_shape) - len(names)
        return cls(main_shape[:rank], dict(zip(names, main_shape[rank:], strict=True)))

    def main_shape(self, names: Sequence[str]) -> Shape:
        return (*self.batch, *(self.sizes[name] for name in names))


class SymbolicAxis(NamedTuple):
    """An axis whose size is the product of some dimensions and a number.

    `(2 h d)` has the names ("h", "d") and the factor 2.
    """

    names: tuple[str, ...]
    factor: Fraction = Fraction(1)

    @classmethod
    def fixed(cls, size: int) -> "SymbolicAxis":
        return cls((), Fraction(size))

    def size(self, sizes: NamedSizes) -> int:
        """The size of the axis, given the size of each dimension."""
        named = prod(sizes[name] for name in self.names)
        return named * self.factor.numerator // self.factor.denominator  # a Fraction is slow

    def __str__(self) -> str:
        words = list(self.names)
        if self.factor != 1 or not words:
            words.insert(0, str(self.factor))
        return words[0] if len(words) == 1 else f"({' '.join(words)})"


BATCH_AXES = SymbolicAxis((BATCH,))

SymbolicShape = tuple[SymbolicAxis, ...]


def parse_shape(tensor: TextSpan, words: Sequence[TextSpan]) -> SymbolicShape:
    """Reads one tensor's axes from `words`. An error may point at its whole text, `tensor`."""
    if [str(word) for word in words] == ["()"]:
        return ()
    axes = tuple(map(parse_axis, words))
    if axes.count(BATCH_AXES) > 1:
        tensor.refuse("a tensor can have ... only once")
    return axes


def parse_axis(word: TextSpan) -> SymbolicAxis:
    if str(word) == BATCH:
        return BATCH_AXES
    factors = str(word).strip("()").replace("*", " ").split()
    if not factors or not all(re.fullmatch(rf"{NAME}|{COUNT}", text) for text in factors):
        word.refuse("an axis is a name, a number, a product such as (h d), or ...")
    number = prod(count_of(word, text) for text in factors if text[0].isdigit())
    if number == 0:
        word.refuse("a fixed size is 1 or more; only a dimension with a name can have size 0")
    names = tuple(text for text in factors if not text[0].isdigit())
    return SymbolicAxis(names, Fraction(number))


def names_in(shapes: Iterable[SymbolicShape]) -> list[str]:
    """Each name once, in the order of their first use. BATCH is among them if it is used."""
    return list(dict.fromkeys(name for axes in shapes for axis in axes for name in axis.names))


def shape_at(axes: SymbolicShape, point: Point) -> Shape:
    """The concrete shape that these axes have at the sizes of `point`."""
    shape: list[int] = []
    for axis in axes:
        if BATCH in axis.names:
            shape += point.batch
        else:
            shape.append(axis.size(point.sizes))
    return tuple(shape)


def batch_in(symbolic: Sequence[SymbolicShape], shapes: Sequence[Shape]) -> Shape:
    """The sizes that `...` stands for, read from the first tensor that has it. () if none does.

    `symbolic` and `shapes` describe the same tensors. Any further `shapes` are ignored.
    """
    for axes, shape in zip(symbolic, shapes, strict=False):
        if BATCH_AXES in axes:
            first = axes.index(BATCH_AXES)
            rank = len(shape) - (len(axes) - 1)
            return shape[first : first + rank]
    return ()


def sizes_in(symbolic: Sequence[SymbolicShape], shapes: Sequence[Shape]) -> dict[str, int]:
    """The size of each dimension, read from the concrete `shapes` of the `symbolic` tensors.

    Only an axis with one name shows a size: `(2 d)` of size 10 gives d = 5, but `(h d)` gives
    nothing.
    """
    sizes = {}
    for axes, shape in zip(symbolic, shapes, strict=False):
        position = 0
        for axis in axes:
            if BATCH in axis.names:
                position += len(shape) - (len(axes) - 1)
                continue
            if len(axis.names) == 1:
                sizes[axis.names[0]] = int(shape[position] / axis.factor)
            position += 1
    return sizes


def along(axes: SymbolicShape, batch: Iterable[int], named: Mapping[str, int]) -> tuple[int, ...]:
    """The axis of the main shape that each axis of a tensor runs along, as `Data` takes them.

    `batch` and `named` give the positions, in the main shape, of the tensor's batch axes and of
    the dimensions. A product runs along the last of its dimensions that the main shape has.
    """
    positions: list[int] = []
    for axis in axes:
        if BATCH in axis.names:
            positions += batch
        else:
            known = [named[name] for name in axis.names if name in named]
            positions.append(known[-1] if known else OFF_AXIS)
    return tuple(positions)
