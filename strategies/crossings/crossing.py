"""What a crossing is, and the rows that many of them share."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isqrt
from random import Random

from opcert.strategies.factors.contents import FILLER
from opcert.strategies.factors.rows import Row, cross, in_turn
from opcert.strategies.factors.sizes import GROWING, MEDIUM, ROUNDING, TOTAL, Rounding, Span, size
from opcert.strategies.factors.table import FactorTable

#: Where a grid of blocks ends, a 16-bit index wraps, and libraries begin to use threads.
LIMIT = 1 << 16
#: As a number of paths: all that there are.
ALL_PATHS = sys.maxsize

#: Keeps a row from being packed into a large case, where a kernel may take quite another path.
CHEAP: Row = {TOTAL: None}
ODD: Row = {ROUNDING: Rounding.ODD}
ALIGNED: Row = {ROUNDING: Rounding.ALIGNED}
VARIED: Row = {ROUNDING: Rounding.VARIED}
EQUAL: Row = {ROUNDING: Rounding.EQUAL}
#: The shape of a case that tests values: a body of whole vectors, and then a tail.
BODY_AND_TAIL: Row = {TOTAL: MEDIUM} | ODD


@dataclass(frozen=True)
class Crossing:
    #: Reports list it if all of its cases ran. A sample of a crossing has no name.
    name: str | None
    rows: list[Row]
    #: How many of the rows the level `smoke` has.
    rows_at_smoke: int = 0


class Crosser:
    """Makes rows for the crossings of one entry. `random` decides the order of the paths."""

    def __init__(self, table: FactorTable, random: Random) -> None:
        self.table = table
        self.space = table.space
        self.parameters = table.parameters
        hints = table.space.operator.hints
        #: Whether the operator's aims are patterns for whole rows, as those of a sum or a sort are.
        self.has_row_patterns = bool(hints.filler_aim)
        #: Whether it also needs three axes or more: a matrix product, a convolution, a max pool.
        self.is_contraction = self.has_row_patterns and table.nearest_rank(2) > 2

        #: A row for each of the operator's aims.
        self.each_aim = [table.holding(FILLER, aim) for aim in hints.aims]
        #: A row for each class of values.
        self.each_class = [table.holding(kind) for kind in table.value_classes]
        #: Wherever the shape family lists options, the one in daily use.
        self.usual_options: Row = {}
        #: The simplest answer to every question, at any rank.
        self.simplest_form: Row = {}
        self._paths: dict[int, list[Row]] = {}
        for rank, questions in table.questions.items():
            self.usual_options |= questions.usual_options
            self.simplest_form |= questions.simplest
            simplest, *others = questions.paths
            random.shuffle(others)
            # The simplest path computes most, since nothing is broadcast, but it moves nothing.
            self._paths[rank] = [*others, simplest] if table.moves_data else [simplest, *others]
        #: Contiguous inputs, of which none is broadcast. Data movement may still take any path.
        self.full_inputs = table.contiguous | (
            self.usual_options if table.moves_data else self.simplest_form
        )

    def with_filler(self, *parts: Row | Sequence[Row]) -> list[Row]:
        """Crosses the parts, on values that show a misplaced element: for rows that test shapes.

        Unless a part says otherwise, no input is a view, and no axis has size 0 or 1.
        """
        return cross(self.table.holding(FILLER), self.table.contiguous, *parts)

    def paths_by_rank(self, budgets: Mapping[int, int]) -> list[tuple[int, int]]:
        """Fits `{rank: most paths}` to the entry: its nearest rank stands in for one it lacks."""
        fitted: dict[int, int] = {}
        for wanted, most_paths in budgets.items():
            rank = self.table.nearest_rank(wanted)
            fitted[rank] = max(most_paths, fitted.get(rank, 0))
        return list(fitted.items())

    def on_paths(self, rank: int, rows: Sequence[Row], most_paths: int) -> list[Row]:
        """Each row on at most this many of the paths of a rank. The paths take turns."""
        return in_turn(rows, self._paths[rank], most_paths)

    def on_nontrivial_paths(self, rank: int, rows: Sequence[Row], most_paths: int) -> list[Row]:
        """As `on_paths`, but no costly case is spent on a path that only copies its input."""
        paths = self._paths[rank]
        last_is_a_copy = self.table.moves_data and self.table.questions[rank].has_identity_path
        if last_is_a_copy and len(paths) > 1:
            paths = paths[:-1]
        return in_turn(rows, paths, most_paths)

    def paths_of_last_three_axes(self, rank: int) -> list[Row]:
        """The paths that treat all earlier axes as one batch. The simplest only if it is alone."""
        simplest, *others = self.table.questions[rank].paths
        if not others:
            return [simplest]

        def on_batch_axes(path: Row) -> list[object]:
            return [answer[:-3] for answer in path.values() if isinstance(answer, tuple)]

        return [
            path
            for path in self._paths[rank]
            if path is not simplest and on_batch_axes(path) == on_batch_axes(simplest)
        ]


def nearly_square(rank: int, total: int) -> Row:
    """A matrix just past the total, a little taller than wide. At other ranks the axes are free."""
    row: Row = {GROWING: None}
    if rank == 2:
        side = isqrt(total)
        row |= {size(0): Span(side + 9, side + 64), size(1): Span(side + 1, side + 8)}
    return row
