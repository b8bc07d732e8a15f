"""Packing wanted rows into few cases: a covering array, built one wanted row at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from opcert.strategies.factors.rows import Factor, Row


class Cover:
    def __init__(self, fits: Callable[[Row, Row], bool] = lambda row, wanted: True) -> None:
        """`fits` can refuse to add a wanted row to a row that does not contradict it."""
        self.rows: list[Row] = []
        self._fits = fits
        #: Sets of rows, as bits: those that give a factor some level, and each level.
        self._taken = defaultdict[Factor, int](int)
        self._having = defaultdict[tuple[Factor, Any], int](int)

    def add(self, wanted: Row) -> int:
        """Make some row have all these levels, and give its position."""
        present = possible = (1 << len(self.rows)) - 1
        for item in wanted.items():
            having = self._having[item]
            present &= having
            possible &= having | ~self._taken[item[0]]
        if present:
            return next(_members(present))
        fitting = (k for k in _members(possible) if self._fits(self.rows[k], wanted))
        position = next(fitting, len(self.rows))
        if position == len(self.rows):
            self.rows.append({})
        self.rows[position] |= wanted
        bit = 1 << position
        for item in wanted.items():
            self._having[item] |= bit
            self._taken[item[0]] |= bit
        return position


def packed(wanted: list[Row]) -> list[Row]:
    cover = Cover()
    for row in wanted:
        cover.add(row)
    return cover.rows


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
