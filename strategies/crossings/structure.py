"""The crossings of ranks, paths, unit and empty axes, and views; and of any two factors."""

from collections.abc import Iterable, Iterator
from itertools import combinations, permutations

from opcert.reference.domain.forms import MAX_RANK
from opcert.strategies.crossings.crossing import ALL, CHEAP, LIMIT, Crosser, Crossing
from opcert.strategies.factors.answers import FROM_END, source_of
from opcert.strategies.factors.contents import SHOWING, VIEWS, layout
from opcert.strategies.factors.rows import Row, at_strength, cross, in_turn, levels
from opcert.strategies.factors.sizes import (
    CHEAP_TOTALS,
    DEGENERATE,
    RANK,
    ROUNDING,
    TOTAL,
    Rounding,
    exactly,
    unit_axes,
)
from opcert.strategies.recipe import Strides


def opening(crosser: Crosser) -> list[Row]:
    """For faults of caching: one tiny shape again and again, as one thing at a time changes.

    These come first, as a fault that needs earlier calls is stored in the size it is found in.
    """
    table, rows = crosser.table, list[Row]()
    for rank in table.ranks(2, 3):
        questions = table.questions[rank]
        same = exactly((2,) * rank) | table.parameters.default | questions.simplest
        same[FROM_END] = False
        if not rows:
            walk = [level for own in table.parameters.factors for level in [*own[1:], own[0]]]
            rows += crosser.shown(same, [{}, {}, *walk])
        # There and back, as the first form seen may be one that serves for all the others.
        if len(paths := questions.paths[:8]) > 1:
            rows += crosser.shown(same, [*paths[:0:-1], *paths])
    return rows


def of_paths(crosser: Crosser) -> Iterator[Crossing]:
    table, on_paths = crosser.table, crosser.on_paths
    every, choices, units, empty = (list[Row]() for _ in range(4))
    tiny = crosser.usual | {TOTAL: 0, ROUNDING: Rounding.VARIED}
    for rank, questions in table.questions.items():
        if not rank:
            continue
        deep, axes = rank > 4, range(rank)
        every += on_paths(rank, [tiny], ALL if rank < 6 else 32)
        every += on_paths(rank, [{TOTAL: 1 << 6, ROUNDING: Rounding.EQUAL}], 2 if deep else 24)
        others = [level for own in questions.others for level in own]
        choices += on_paths(rank, others, 8 if rank < 4 else 1) if rank < 6 else []
        several = {axes[::2], axes[1::2], axes[1:], axes[:-1], axes[:2], axes[-2:], axes[1:-1]}
        sets = sorted({tuple(some) for some in several if 1 < len(some) < rank})
        units += _distinct(crosser, on_paths(rank, unit_axes(rank), 1 if deep else 81))
        units += on_paths(rank, [_degenerate(1, some) for some in sets], 2 if deep else 4)
        if crosser.space.empty:
            rows = [_degenerate(0, some) for some in [*combinations(axes, 1), axes]]
            rows += [{DEGENERATE: ((a, 0), (b, 1))} for a, b in permutations(axes[:2], 2)]
            empty += on_paths(rank, rows if rank < 5 else rows[-4:-2], 8 if rank < 4 else 1)
    # Rank 0 is marked as degenerate too, so that no other row is packed into it.
    single = [{RANK: rank} | _degenerate(1, range(rank or 1)) for rank in table.questions]
    held = [table.holding(values) for values in table.classes]
    single += cross(single[:2], table.parameters.corners) + in_turn(held, single[:2])
    yield Crossing("every path", crosser.shown(every), 44)
    yield Crossing("paths × unit axes", crosser.shown(units), 14)
    yield Crossing("paths × empty axes", crosser.shown(empty), 12)
    yield Crossing("paths × other choices", crosser.shown(choices, CHEAP), 10)
    yield Crossing("one element × ranks and parameters", crosser.shown(single), 10)


def of_views(crosser: Crosser) -> Iterator[Crossing]:
    table, space = crosser.table, crosser.space
    paths, alone, units = (list[Row]() for _ in range(3))
    views = [table.viewed(kind, space.data + space.scalars) for kind in VIEWS]
    for rank, most in crosser.by_rank(ALL, 9, 6, 3, 1, 1):
        paths += crosser.on_paths(rank, views, most)
    paths += crosser.on_paths(table.nearest_rank(MAX_RANK), views, 1)
    each = [table.viewed(kind, [i]) for kind in VIEWS for i in space.data]
    for rank in table.ranks(1, 2, 3, 4):
        alone += cross(crosser.whole, each, {RANK: rank})
    for rank in table.ranks(2, 3):
        rows = cross(views, unit_axes(rank))
        units += crosser.on_paths(rank, rows, 1)
    for rank in table.ranks(
        2, 3, 4
    ):  # such a view counts as contiguous, whatever those strides are
        loose = table.viewed(Strides.OFFSET)
        units += crosser.on_paths(rank, cross(loose, unit_axes(rank)), 4)
    small = levels(TOTAL, CHEAP_TOTALS[:3])
    yield Crossing("views × paths", in_turn(crosser.shown(paths), small), 20)
    yield Crossing("views × inputs × ranks", crosser.shown(alone, CHEAP), 10)
    yield Crossing("views × unit axes", crosser.shown(units), 2)


def of_any_factors(crosser: Crosser, strength: int) -> Crossing:
    table, space = crosser.table, crosser.space
    held = [table.holding(level) for level in [SHOWING, *table.classes]]
    choices = [*table.parameters.factors, *table.questions[table.nearest_rank(2)].unranked]
    factors = [
        levels(RANK, table.ranks(1, 2, 3, 4, 5)),
        levels(TOTAL, CHEAP_TOTALS[::2]),
        levels(ROUNDING, [Rounding.ODD, Rounding.ALIGNED]),
        held + [table.holding(SHOWING, aim) for aim in space.operator.hints.aims],
        *choices,
        *(levels(layout(i), Strides) for i in space.data if table.strided),
    ]
    # On fewer axes, some layouts and choices make no difference.
    shown = table.holding(SHOWING) | {RANK: table.nearest_rank(4)} | CHEAP
    rows = cross(shown, at_strength(strength, factors))
    large = {TOTAL: LIMIT, RANK: table.nearest_rank(2)}
    rows += crosser.shown(large, [row for own in choices for row in own] if strength > 1 else [])
    return Crossing("each factor" if strength == 1 else f"any {strength} factors", rows, len(rows))


def _degenerate(length: int, axes: Iterable[int]) -> Row:
    return {DEGENERATE: tuple((axis, length) for axis in axes)}


def _distinct(crosser: Crosser, rows: list[Row]) -> list[Row]:
    """One row for each form. It makes no difference whether a unit axis is broadcast, say."""
    forms = {}
    for row in rows:
        shape = tuple(dict(row[DEGENERATE]).get(axis, 2) for axis in range(row[RANK]))
        asked = crosser.table.questions[row[RANK]].simplest | row | {FROM_END: False}
        forms[repr(crosser.space.unfitted(shape, source_of(asked, min)).form)] = row
    return list(forms.values())
