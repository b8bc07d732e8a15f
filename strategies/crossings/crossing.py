"""What a crossing is, and how its rows are chosen.

For example, the factors [paths, sizes, layouts] at strength 2 give a row for each path with each
size, and those rows take the layouts in turn. If that is more than `most` rows, the first are kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, zip_longest
from math import lcm, prod
from random import Random

from opcert.strategies.crossings.at_rank import AtRank
from opcert.strategies.factors.rows import Row

#: The levels of one factor, or a single row that holds in all of a crossing.
Part = Sequence[Row] | Row


@dataclass(frozen=True, kw_only=True)
class Crossing:
    #: Reports list it if all of its cases ran.
    name: str
    #: The kind of fault that it is for.
    catches: str
    #: Gives its factors. A later one overrides an earlier. If one has no levels, there are no rows.
    #: Unless a factor says otherwise, the inputs are contiguous and hold the filler.
    factors: Callable[[AtRank], Sequence[Part]]
    #: The entry's nearest rank stands in for one that it lacks.
    ranks: Sequence[int] = (2,)
    #: How many of the factors, from the first, meet in every combination. The others take turns.
    strength: int = 1
    #: The most rows at `standard`, and at `smoke`. A row costs a case, unless it fits into one.
    most: int
    at_smoke: int = 0
    #: Whether it tests shapes and layouts, which is the same work in every dtype of one width.
    is_about_shapes: bool = True
    #: Whether it is a margin: a quarter of its rows, with the other crossings, catch every fault of
    #: the benchmark. The entries of one spec file may then share it out.
    is_spare: bool = False
    #: Whether even a test that leaves the other crossings to a like kernel has this one.
    is_for_every_test: bool = False

    def rows(
        self, at_ranks: Sequence[AtRank], strength: int, most: int, random: Random
    ) -> list[Row]:
        """At most `most` rows. The ranks take turns, so a rank that has few rows keeps them all."""
        by_rank = [_rows([at.filler, *self.factors(at)], strength, random) for at in at_ranks]
        in_turn = chain.from_iterable(zip_longest(*by_rank))
        return list(islice(filter(None, in_turn), most))


def _rows(parts: Sequence[Part], strength: int, random: Random) -> Iterator[Row]:
    """The rows at one rank. Any prefix has each level of each factor about equally often."""
    factors = [k for k, part in enumerate(parts) if not isinstance(part, dict)]
    levels = [[part] if isinstance(part, dict) else part for part in parts]
    if not all(levels):
        return
    crossed = {k: list(next(_passes(levels[k], random))) for k in factors[:strength]}
    turns = {k: chain.from_iterable(_passes(levels[k], random)) for k in factors[strength:]}
    counts = [len(some) for some in crossed.values()]
    for step in range(prod(counts)):
        chosen = {k: next(turn) for k, turn in turns.items()}
        for k, position in zip(crossed, _diagonal(step, counts), strict=True):
            chosen[k] = crossed[k][position]
        row: Row = {}
        for k, some in enumerate(levels):
            row |= chosen.get(k, some[0])
        yield row


def _passes(levels: Sequence[Row], random: Random) -> Iterator[list[Row]]:
    """The levels again and again, each time shuffled. The plain level leads the first pass."""
    for number in count():
        kept = 0 if number else 1
        yield [*levels[:kept], *random.sample(levels[kept:], len(levels) - kept)]


def _diagonal(step: int, counts: Sequence[int]) -> Iterator[int]:
    """For one row, the position of its level in each factor. `counts` are the numbers of levels.

    The steps up to the product of the counts give every combination once. All positions advance at
    each step, and one skips a place where it would otherwise repeat a combination. For counts of
    (2, 2), the steps give (0, 0), (1, 1), (0, 1) and (1, 0).
    """
    earlier = 1
    for levels in counts:
        own_step = step % (earlier * levels)
        yield (own_step + own_step // lcm(earlier, levels)) % levels
        earlier *= levels
