"""Factors, rows of their levels, and the ways to combine rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import combinations, cycle, islice
from typing import Any, NamedTuple, TypeVar

from opcert.strategies.valid.choices import RandInt

T = TypeVar("T")


class Factor(NamedTuple):
    name: str
    #: Which axis, input or question it is about.
    of: Hashable = None


#: Levels for some factors. The others are free. Rows are joined with `|`.
Row = dict[Factor, Any]


def levels(factor: Factor, values: Iterable[Hashable]) -> list[Row]:
    return [{factor: value} for value in values]


def cross(*parts: Row | Sequence[Row]) -> list[Row]:
    """One row from each part, in every combination. A later part overrides an earlier one."""
    rows: list[Row] = [{}]
    for part in parts:
        others = [part] if isinstance(part, Mapping) else part
        rows = [row | other for row in rows for other in others]
    return rows


def in_turn(rows: Sequence[Row], others: Sequence[Row], most: int = 1) -> list[Row]:
    """Each row with at most this many of the others, which take turns."""
    turns, count = cycle(others), min(most, len(others))
    return [row | other for row in rows for other in islice(turns, count)]


def at_strength(strength: int, factors: Sequence[Sequence[Row]]) -> list[Row]:
    """Every combination of the levels of any `strength` of the factors."""
    groups = combinations(factors, min(strength, len(factors)))
    return [row for group in groups for row in cross(*group)]


def any_of(options: Sequence[T], randint: RandInt) -> T:
    return options[randint(0, len(options) - 1)]


def often_first(options: Sequence[T], randint: RandInt) -> T:
    """The first about half the time, as a kernel's fast path needs many factors to be plain."""
    return options[max(randint(0, 2 * len(options) - 2) - len(options) + 1, 0)]
