"""What is accepted for a large output, computed for one piece at a time and then dropped."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import Comparer, Comparison, Expected, Tolerated
from opcert.reference.acceptance.rules import Totals
from opcert.reference.arithmetic.pieces import Piece, Pieces
from opcert.specs.dtypes import Array


class Pieced(Expected):
    """`part` gives what is accepted for one piece, and `first` is that of the first piece."""

    pieces: Pieces

    def __init__(self, pieces: Pieces, part: Callable[[Piece], Expected], first: Expected) -> None:
        self.pieces, self._compute = pieces, part
        self._latest = 0, first
        self.shape, self.dtype, self.has_bounds = pieces.shape, first.dtype, first.has_bounds
        self._is_joint = isinstance(first, Tolerated) and first.rule.is_joint

    def _part(self, piece: Piece) -> Expected:
        if self._latest[0] != piece.start:
            self._latest = piece.start, self._compute(piece)
        return self._latest[1]

    def whole(self) -> Expected:
        index = tuple(slice(0, size) for size in self.shape)
        return self._compute(Piece(0, int(np.prod(self.shape)), index))

    @cached_property
    def open(self) -> Array | None:  # type: ignore[override]
        return self.whole().open

    @property
    def values(self) -> Array:
        values = np.empty(self.shape, self.dtype)
        for piece in self.pieces:
            values[piece.block] = self._part(piece).values
        return values

    def values_at(self, flat: Array) -> Array:
        return self._gathered(flat, lambda part, places: part.values_at(places))

    def exact_at(self, flat: Array) -> Array:
        return self._gathered(flat, lambda part, places: part.exact_at(places))

    def _gathered(self, flat: Array, take: Callable[[Expected, Array], Array]) -> Array:
        parts = self.pieces.holding(flat)
        return np.concatenate([take(self._part(piece), places) for piece, places in parts])

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        piece = self.pieces.around(flat)
        return self._part(piece).accepted(flat - piece.start)

    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        return self.whole().compare(got, outputs)

    def comparer(self, got: Array, outputs: Sequence[Array]) -> Comparer:
        def totals_of(piece: Piece) -> Totals:
            part = self._part(piece)
            assert isinstance(part, Tolerated)
            return part.totals(got[piece.block])

        @cache
        def totals() -> Totals:
            return reduce(Totals.joined, map(totals_of, self.pieces))

        def compare(piece: Piece) -> Comparison:
            part = self._part(piece)
            if self._is_joint and isinstance(part, Tolerated):
                return part.compare_within(got[piece.block], totals)
            return part.compare(got[piece.block], [output[piece.block] for output in outputs])

        return compare
