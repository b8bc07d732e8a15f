"""The calls with which a test opens, for a kernel that caches something under too small a key."""

from opcert.strategies.factors.answers import FROM_END
from opcert.strategies.factors.contents import FILLER
from opcert.strategies.factors.rows import Row, cross
from opcert.strategies.factors.sizes import exactly
from opcert.strategies.factors.table import FactorTable

_MOST_PATHS = 8


def opening_rows(table: FactorTable) -> list[Row]:
    """One tiny shape again and again, as one thing at a time changes. Each row is a case, in order.

    They run first and are tiny, because a fault that needs earlier calls cannot be shrunk.
    """
    filler = table.holding(FILLER) | table.contiguous
    ranks = table.nearest_ranks(2, 3)
    rows: list[Row] = []
    for rank in ranks:
        questions = table.questions(rank)
        unchanged = exactly((2,) * rank) | table.parameters.default | questions.simplest
        unchanged[FROM_END] = False
        if rank == ranks[0]:
            changes: list[Row] = [{}, {}]  # at first, only the values of the tensors change
            for default, *others in table.parameters.everyday:
                changes += [*others, default]
            rows += cross(filler, unchanged, changes)
        paths = questions.paths[:_MOST_PATHS]
        if len(paths) > 1:
            # In both orders, since what is cached for one path may happen to serve for the later.
            rows += cross(filler, unchanged, [*reversed(paths[1:]), *paths])
    return rows
