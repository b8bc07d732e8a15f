"""Factors, rows of their levels, and the ways to combine rows.

A *level* is one value that a factor can take. A *row* gives levels to some factors, as in {RANK:
2}, and stands for any case that has them.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations, cycle, islice
from typing import Any, NamedTuple, TypeVar

from opcert.strategies.valid.choices import RandInt

T = TypeVar("T")


class Factor(NamedTuple):
    """One thing that can differ between cases."""

    name: str
    #: Which axis, input or question the factor is about, if there are several with this name.
    about: Hashable = None


#: Levels for some factors. The other factors are free. Rows are joined with `|`.
Row = dict[Factor, Any]


def levels(factor: Factor, values: Iterable[Hashable]) -> list[Row]:
    """One row for each of these levels of a factor."""
    return [{factor: value} for value in values]


def cross(*parts: Row | Sequence[Row]) -> list[Row]:
    """Joins one row from each part, in every combination. A later part overrides an earlier one.

    `cross([a, b], [c, d])` is `[a | c, a | d, b | c, b | d]`. A single row counts as a list of one.
    """
    rows: list[Row] = [{}]
    for part in parts:
        others = [part] if isinstance(part, dict) else part
        rows = [row | other for row in rows for other in others]
    return rows


def in_turn(rows: Sequence[Row], partners: Sequence[Row], per_row: int = 1) -> list[Row]:
    """Joins each row with at most `per_row` of the partners, which take turns.

    `in_turn([a, b, c], [x, y])` is `[a | x, b | y, c | x]`, which is fewer rows than `cross` gives.
    """
    turns = cycle(partners)
    count = min(per_row, len(partners))
    return [row | partner for row in rows for partner in islice(turns, count)]


def at_strength(strength: int, factors: Sequence[Sequence[Row]]) -> list[Row]:
    """Every combination of the levels of any `strength` of the factors. 2 gives all pairs.

    Each item of `factors` is the list of rows for the levels of one factor.
    """
    groups = combinations(factors, min(strength, len(factors)))
    return [row for group in groups for row in cross(*group)]


def any_of(options: Sequence[T], randint: RandInt) -> T:
    """A random option. One that is listed twice comes twice as often."""
    return options[randint(0, len(options) - 1)]


def often_first(options: Sequence[T], randint: RandInt) -> T:
    """A random option, which is the first about half of the time.

    The first option is the plain one, and a kernel's fast path needs many factors to be plain.
    """
    others = len(options) - 1
    position = randint(0, 2 * others) - others
    return options[max(position, 0)]
