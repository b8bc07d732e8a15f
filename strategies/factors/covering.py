"""Packing wanted rows into few cases: a covering array, built one wanted row at a time.

A row gives levels to some factors. Two rows fit in one case unless they give one factor different
levels. So {rank: 2}, {layout: padded} and {rank: 3} need only two cases: {rank: 2, layout: padded}
and {rank: 3}.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from opcert.strategies.factors.rows import Factor, Row

_ANY_LEVEL = object()


class Cover:
    """Rows that between them contain every row that was added. Each becomes one case."""

    def __init__(self, can_share: Callable[[Row, Row], bool] = lambda row, wanted: True) -> None:
        """`can_share` may refuse to merge a wanted row into a row that does not contradict it."""
        self.rows: list[Row] = []
        self._can_share = can_share
        # Sets of rows, as bit masks in which bit k stands for `rows[k]`. For each factor, the rows
        # that have each of its levels, and under `_ANY_LEVEL` those that have any.
        self._rows_with = defaultdict[Factor, dict[Any, int]](lambda: defaultdict(int))

    def add(self, wanted: Row) -> int:
        """Make some row have all the wanted levels, and give the position of that row."""
        all_rows = (1 << len(self.rows)) - 1
        containing, contradicting = all_rows, 0
        for factor, level in wanted.items():
            rows_with = self._rows_with[factor]
            with_level = rows_with[level]
            containing &= with_level
            contradicting |= with_level ^ rows_with[_ANY_LEVEL]
        if containing:
            return next(_set_bits(containing))

        # Merge into the first compatible row, or else start a new one.
        for position in _set_bits(all_rows ^ contradicting):
            if self._can_share(self.rows[position], wanted):
                break
        else:
            position = len(self.rows)
            self.rows.append({})
        self.rows[position] |= wanted
        bit = 1 << position
        for factor, level in wanted.items():
            rows_with = self._rows_with[factor]
            rows_with[level] |= bit
            rows_with[_ANY_LEVEL] |= bit
        return position


def packed(wanted: list[Row]) -> list[Row]:
    """Few rows that between them contain all the wanted ones."""
    cover = Cover()
    for row in wanted:
        cover.add(row)
    return cover.rows


def _set_bits(mask: int) -> Iterator[int]:
    """The positions of the bits that are set, the lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
