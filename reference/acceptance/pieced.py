"""What is accepted for a large output, computed for one piece at a time and then dropped.

A piece is a block of consecutive elements (arithmetic/pieces.py). Each public method does what
`Expected` says, by passing the question on to the `Expected` of the pieces concerned.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import Differences, Expected, pieces_with
from opcert.reference.acceptance.tolerated import Tolerated, Totals
from opcert.reference.arithmetic.pieces import Piece, Pieces
from opcert.specs.dtypes import Array


class Pieced(Expected):
    """A large output that is never in memory all at once.

    `compute` gives what is accepted for any one piece. `first` is its result for the first piece.
    """

    pieces: Pieces

    def __init__(
        self, pieces: Pieces, compute: Callable[[Piece], Expected], first: Expected
    ) -> None:
        self.pieces = pieces
        self.shape, self.dtype, self.has_bounds = pieces.shape, first.dtype, first.has_bounds
        self._compute = compute
        # Only the latest piece is kept, since questions about one piece come together.
        self._latest_start, self._latest = 0, first

    def _part(self, piece: Piece) -> Expected:
        """What is accepted for one piece."""
        if self._latest_start != piece.start:
            self._latest_start, self._latest = piece.start, self._compute(piece)
        return self._latest

    def whole(self) -> Expected:
        return self._compute(Piece.whole(self.shape))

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
        holding = self.pieces.holding(flat)
        return np.concatenate([self._part(piece).values_at(places) for piece, places in holding])

    def exact_at(self, flat: Array) -> Array:
        holding = self.pieces.holding(flat)
        return np.concatenate([self._part(piece).exact_at(places) for piece, places in holding])

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        piece = self.pieces.around(flat)
        return self._part(piece).accepted(flat - piece.start)

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        whole_totals = cache(lambda: self._totals(got))
        for piece in pieces_with(self.pieces, among):
            yield self._compare_piece(piece, got, outputs, whole_totals).shifted(piece.start)

    def _compare_piece(
        self, piece: Piece, got: Array, outputs: Sequence[Array], whole_totals: Callable[[], Totals]
    ) -> Differences:
        """The differences in one piece. Their flat indices count from the piece's start."""
        part = self._part(piece)
        if isinstance(part, Tolerated) and part.rule.is_joint:
            return part.compare_piece(got[piece.block], whole_totals)
        return part.compare(got[piece.block], [output[piece.block] for output in outputs])

    def _totals(self, got: Array) -> Totals:
        """The sums that a *joint* rule limits, such as the total error for a limit on the mean.

        They are over the whole output, so they need a further pass over every piece.
        """
        totals = Totals(0, 0, 0)
        for piece in self.pieces:
            part = self._part(piece)
            assert isinstance(part, Tolerated)
            totals += part.totals(got[piece.block])
        return totals
