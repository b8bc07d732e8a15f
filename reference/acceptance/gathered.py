"""What is accepted for a large output whose inputs repeat those of a small case.

Say that the input of a softmax has 100,000 rows, which are copies of the first 7. Then the
reference runs on those 7 rows only. They are the *first period* (see repeats.py), and its
`Expected` is called `part`. Row i of the large output has the bounds of row i % 7 of `part`, so
every element is still judged. Such an output is *gathered*.

`got` is the kernel's output, and `flat` is an array of indices into the flattened output.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import (
    NO_DIFFERENCES,
    AnyOf,
    Differences,
    Expected,
    pieces_with,
)
from opcert.reference.acceptance.pieced import Pieced
from opcert.reference.acceptance.repeats import Repeat, first_period, periods_of_output, tiled
from opcert.reference.acceptance.tolerated import Tolerated
from opcert.reference.arithmetic.pieces import Piece, Pieces
from opcert.specs.dtypes import Array, Shape, bits

#: Most pieces need only a comparison of bits, so they are this many times the usual size.
_PIECE_SCALE = 2


def gathered(
    small: Sequence[Expected], repeats: Sequence[Repeat], whole: Callable[[], list[Expected]]
) -> list[Expected] | None:
    """What is accepted for each output of a large case, given that for its `small` case.

    `whole` runs the reference on the large case, which is slow. The result is None if the small
    outputs cannot be repeated to give the large ones, and the caller must then use `whole`.
    """
    parts = [output.whole() for output in small]
    whole = cache(whole)
    outputs: list[Expected] = []
    for k, part in enumerate(parts):
        if not can_be_gathered(part) or 0 in part.shape:
            return None
        shape = list(part.shape)
        for repeat in repeats:
            axis = repeat.outputs[k]
            if axis is None:
                continue
            if shape[axis] != repeat.period:
                return None
            shape[axis] = repeat.length
        if tuple(shape) == part.shape:
            outputs.append(part)
        elif isinstance(part, AnyOf):
            outputs.append(_any_of(part, k, tuple(shape), repeats, whole))
        else:
            outputs.append(Gathered(part, tuple(shape)))
    return outputs


def can_be_gathered(output: Expected) -> bool:
    """Whether this kind of `Expected` can be repeated to judge a larger output."""
    return output.judges_each_element_alone or isinstance(output, AnyOf)


def _any_of(
    part: AnyOf,
    position: int,
    shape: Shape,
    repeats: Sequence[Repeat],
    whole: Callable[[], list[Expected]],
) -> AnyOf:
    """The large form of an `AnyOf`, such as a sort's output. `position` is that of the output.

    Its check compares whole slices of all outputs. If the kernel's outputs all repeat, checking the
    first period is enough. If not, as when ties fell differently, the `whole` case is computed.
    """

    def rejects(*outputs: Array) -> Array:
        firsts = [first_period(y, periods_of_output(k, repeats)) for k, y in enumerate(outputs)]
        if all(first is not None for first in firsts):
            return tiled(np.asarray(part.rejects(*firsts)).reshape(part.shape), shape)
        is_wrong = np.zeros(shape, bool)
        is_wrong.flat[whole()[position].compare(outputs[position], outputs).wrong] = True
        return is_wrong

    open = None if part.open is None else tiled(np.broadcast_to(part.open, part.shape), shape)
    return AnyOf(tiled(part.values, shape), rejects, open)


class Gathered(Pieced):
    """A large output of this `shape`. `part` is what is accepted for its first period."""

    def __init__(self, part: Expected, shape: Shape) -> None:
        self.part = part
        self.pieces = Pieces(shape, _PIECE_SCALE)
        self.shape, self.dtype, self.has_bounds = shape, part.dtype, part.has_bounds

    def _part(self, piece: Piece) -> Expected:
        """What is accepted for one piece: for each element, the matching element of `part`."""
        numbers = np.arange(prod(self.part.shape)).reshape(self.part.shape)
        return self.part.picked(_in_piece(numbers, piece))

    def whole(self) -> Expected:
        return self._part(Piece.whole(self.shape))

    @property
    def values(self) -> Array:
        return tiled(self.part.values, self.shape)

    def values_at(self, flat: Array) -> Array:
        return self.part.values.reshape(-1)[self._in_part(flat)]

    def exact_at(self, flat: Array) -> Array:
        return self.part.exact_at(self._in_part(flat))

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        return self.part.accepted(int(self._in_part(np.array(flat))))

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        """Compares the first period with its bounds, and the rest with the first period.

        An element that has the same bits as its counterpart in the kernel's first period gets the
        same verdict. Only the others, marked `is_new`, are compared with bounds. The last result
        has the errors of the first period's accepted elements.
        """
        # A joint rule, such as a limit on the mean error, must measure every element.
        if isinstance(self.part, Tolerated) and self.part.rule.is_joint:
            yield from super().differences(got, outputs, among)
            return
        first = np.ascontiguousarray(got[tuple(map(slice, self.part.shape))])
        in_first = self.part.compare(first, ())
        is_wrong = np.zeros(first.shape, bool)
        is_wrong.flat[in_first.wrong] = True
        # The wrong elements of the first period count as new, so that their errors are measured
        # with their piece: the judge may yet accept them. Their copies are only listed as wrong.
        wrong_in_first = self._in_whole(in_first.wrong)
        same = 0  # the number of elements that are not new
        for piece in pieces_with(self.pieces, among):
            is_new = bits(got[piece.block]) != _in_piece(bits(first), piece)
            if wrong_in_first.size:
                here = wrong_in_first - piece.start
                is_new.flat[here[(here >= 0) & (here < is_new.size)]] = True
            found = self._judged_afresh(got[piece.block], is_new, piece)
            same += is_new.size - int(np.count_nonzero(is_new))
            if wrong_in_first.size:
                is_wrong_here = _in_piece(is_wrong, piece) & ~is_new
                is_wrong_here.flat[found.wrong - piece.start] = True
                found = replace(found, wrong=np.flatnonzero(is_wrong_here) + piece.start)
            yield found
        yield self._of_accepted(in_first, same)

    def distinct(self, got: Array, flat: Array) -> tuple[Array, Array]:
        """Removes the duplicates from some ascending flat indices.

        Two elements are duplicates if they copy the same element of the first period, and have the
        same bits in `got`. Gives the indices that remain, and for each of `flat` the position among
        those of the one that stands for it.
        """
        # One number for each pair of bits and position in the first period. Different pairs get
        # different numbers, unless 64-bit values overflow onto the same one.
        keys = bits(got.reshape(-1)[flat]).astype(np.uint64) * np.uint64(prod(self.part.shape) | 1)
        keys += self._in_part(flat).astype(np.uint64)
        _, firsts, of_each = np.unique(keys, return_index=True, return_inverse=True)
        ascending = np.sort(firsts)
        return flat[ascending], np.searchsorted(ascending, firsts)[of_each]

    def _judged_afresh(self, got: Array, is_new: Array, piece: Piece) -> Differences:
        """Compares the `is_new` elements of one piece with their bounds. `got` is that piece."""
        if not is_new.any():
            return NO_DIFFERENCES
        flat = np.flatnonzero(is_new) + piece.start
        found = self.part.picked(self._in_part(flat)).compare(got[is_new], ())
        return replace(found, wrong=flat[found.wrong], inexact=flat[found.inexact])

    def _of_accepted(self, in_first: Differences, same: int) -> Differences:
        """The errors of the first period's accepted elements, with counts for the whole output.

        `in_first` is the comparison of the first period. `same` is the number of elements that were
        not measured with their piece, because they have the bits of the first period.
        """
        accepted = in_first.accepting(np.ones(in_first.wrong.size, bool))
        in_one_period = prod(self.part.shape)
        # An incomplete last period is taken to have its share of open elements.
        open = in_first.open * (same + in_first.wrong.size) // in_one_period
        measured = in_one_period - in_first.wrong.size - in_first.open
        return replace(
            accepted,
            open=open,
            inexact=self._in_whole(accepted.inexact),
            repeated=max(same - open - measured, 0),
        )

    def _in_whole(self, flat: Array) -> Array:
        """Turns flat indices of the first period into those of the whole output."""
        index = np.unravel_index(flat, self.part.shape)
        return np.asarray(np.ravel_multi_index(index, self.shape))

    def _in_part(self, flat: Array) -> Array:
        """Turns flat indices of the whole output into those of the first period."""
        index = np.unravel_index(flat, self.shape)
        return np.asarray(np.ravel_multi_index(index, self.part.shape, mode="wrap"))


def _in_piece(first: Array, piece: Piece) -> Array:
    """One piece of the large array that repeats `first`, without building the large array."""
    for axis, (taken, period) in enumerate(zip(piece.block, first.shape, strict=True)):
        # If the piece starts inside a period, or is shorter than one, rotate and cut the period.
        if taken.start % period or taken.stop - taken.start < period:
            positions = np.arange(taken.start, min(taken.stop, taken.start + period))
            first = first.take(positions % period, axis)
    return tiled(first, tuple(taken.stop - taken.start for taken in piece.block))
