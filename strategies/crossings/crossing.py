"""A crossing, and the rows that many of them share."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from opcert.strategies.factors.contents import SHOWING
from opcert.strategies.factors.rows import Row, cross, in_turn
from opcert.strategies.factors.sizes import TOTAL
from opcert.strategies.factors.table import Table

#: Where a grid of blocks ends, a 16-bit index wraps, and threads begin.
LIMIT = 1 << 16
#: As a number of paths.
ALL = 1 << 12
#: Keeps a row out of the large cases, where a kernel may take quite another path.
CHEAP: Row = {TOTAL: None}


class Crossing(NamedTuple):
    name: str
    rows: list[Row]
    #: How many of the rows `smoke` has.
    sample: int = 0


class Crosser:
    def __init__(self, table: Table, random: Random) -> None:
        self.table, self.space, self.parameters = table, table.space, table.parameters
        self._shown = table.holding(SHOWING) | table.dense
        self._paths: dict[int, list[Row]] = {}
        #: Where a family lists options, the first: the one in daily use.
        self.usual: Row = {}
        #: Contiguous inputs of their full size. If data only moves, it may take any path.
        self.whole = table.dense.copy()
        for rank, questions in table.questions.items():
            simplest, *others = questions.paths
            random.shuffle(others)
            # The simplest path computes most, but moves nothing.
            self._paths[rank] = [*others, simplest] if table.moves else [simplest, *others]
            self.usual |= questions.usual
            self.whole |= questions.usual if table.moves else questions.simplest

    def shown(self, *parts: Row | Sequence[Row]) -> list[Row]:
        """Crossed, on values that show a misplaced element; contiguous unless a part says not."""
        return cross(self._shown, *parts)

    def on_paths(self, rank: int, rows: Sequence[Row], most: int) -> list[Row]:
        """Each row on at most this many of the paths of a rank."""
        return in_turn(rows, self._paths[rank], most)

    def on_busy_paths(self, rank: int, rows: Sequence[Row], most: int) -> list[Row]:
        """The same, but not on a path that only copies, such as the identity. For costly cases."""
        paths, copies = self._paths[rank], self.table.moves and self.table.questions[rank].can_idle
        return in_turn(rows, paths[:-1] if copies and len(paths) > 1 else paths, most)

    def inner_paths(self, rank: int) -> list[Row]:
        """Those that leave all but the last three axes alone, as one batch."""
        simplest, *others = self.table.questions[rank].paths

        def batch(path: Row) -> list[object]:
            return [answer[:-3] for answer in path.values() if isinstance(answer, tuple)]

        inner = [path for path in self._paths[rank] if batch(path) == batch(simplest)]
        return [path for path in inner if path is not simplest or not others]

    def by_rank(self, *most_paths: int) -> Iterator[tuple[int, int]]:
        """Ranks 1, 2 and so on, or the nearest that the entry has, each with its number.

        A rank whose number is 0 is left out.
        """
        ranks: dict[int, int] = {}
        for wanted, most in enumerate(most_paths, 1):
            rank = self.table.nearest_rank(wanted)
            ranks[rank] = max(most, ranks.get(rank, 0))
        return ((rank, most) for rank, most in ranks.items() if most)
