"""The crossings of ranks and paths, on small shapes and on those with unit or empty axes."""

from itertools import chain

from opcert.strategies.crossings.crossing import ALL_PATHS, CHEAP, EQUAL, VARIED, Crosser, Crossing
from opcert.strategies.factors.answers import FROM_END, answerer_for
from opcert.strategies.factors.rows import Row, cross, in_turn
from opcert.strategies.factors.sizes import (
    DEGENERATE,
    RANK,
    SMALL,
    TINY,
    TOTAL,
    degenerate,
    each_unit_axis,
)


def every_path(crosser: Crosser) -> Crossing:
    """For one wrong pattern among many, as when two axes are merged that must not be.

    The axes first have different sizes, so that one taken for another shows. Then they have equal
    sizes, for a kernel that takes equal shapes to mean that nothing has to move.
    """
    different = crosser.usual_options | {TOTAL: TINY} | VARIED
    equal = {TOTAL: SMALL} | EQUAL
    rows: list[Row] = []
    for rank in _ranks_with_axes(crosser):
        rows += crosser.on_paths(rank, [different], most_paths=ALL_PATHS if rank <= 5 else 32)
        rows += crosser.on_paths(rank, [equal], most_paths=24 if rank <= 4 else 2)
    return Crossing("every path", crosser.with_filler(rows), rows_at_smoke=44)


def unit_axes(crosser: Crosser) -> Crossing:
    """For a kernel that drops axes of size 1, and then numbers the others wrongly."""
    rows: list[Row] = []
    for rank in _ranks_with_axes(crosser):
        single = crosser.on_paths(rank, each_unit_axis(rank), most_paths=81 if rank <= 4 else 1)
        rows += _one_for_each_form(crosser, single)
        several = [degenerate(axes, length=1) for axes in _sets_of_axes(rank)]
        rows += crosser.on_paths(rank, several, most_paths=4 if rank <= 4 else 2)
    return Crossing("paths × unit axes", crosser.with_filler(rows), rows_at_smoke=14)


def empty_axes(crosser: Crosser) -> Crossing:
    """For tiling that divides by zero, and for an early return that leaves an output unwritten."""
    rows: list[Row] = []
    for rank in _ranks_with_axes(crosser):
        axes = range(rank) if rank <= 4 else [rank - 1]
        shapes = [degenerate([axis], length=0) for axis in axes]
        shapes.append(degenerate(range(rank), length=0))
        if 2 <= rank <= 4:  # of the first two axes, one is empty and the other has size 1
            shapes += [{DEGENERATE: ((0, 0), (1, 1))}, {DEGENERATE: ((1, 0), (0, 1))}]
        rows += crosser.on_paths(rank, shapes, most_paths=8 if rank <= 3 else 1)
    return Crossing("paths × empty axes", crosser.with_filler(rows), rows_at_smoke=12)


def other_choices(crosser: Crosser) -> Crossing:
    """For an option, such as a negative axis or an absent input, that only some paths handle."""
    rows: list[Row] = []
    for rank in _ranks_with_axes(crosser):
        if rank <= 5:
            choices = list(chain(*crosser.table.questions[rank].others))
            rows += crosser.on_paths(rank, choices, most_paths=8 if rank <= 3 else 1)
    return Crossing("paths × other choices", crosser.with_filler(rows, CHEAP), rows_at_smoke=10)


def one_element(crosser: Crosser) -> Crossing:
    """For a special path for scalars, which may forget a parameter or a special value."""
    # Rank 0 gets a unit axis too, though it has no axes, so that no other row is packed into it.
    each_rank = [
        {RANK: rank} | degenerate(range(max(rank, 1)), length=1) for rank in crosser.space.ranks
    ]
    lowest_ranks = each_rank[:2]
    rows = [
        *each_rank,
        *cross(lowest_ranks, crosser.parameters.corners),
        *in_turn(crosser.each_class, lowest_ranks),
    ]
    rows = crosser.with_filler(rows)
    return Crossing("one element × ranks and parameters", rows, rows_at_smoke=10)


def _ranks_with_axes(crosser: Crosser) -> list[int]:
    return [rank for rank in crosser.space.ranks if rank > 0]


def _sets_of_axes(rank: int) -> list[tuple[int, ...]]:
    """A sample of the sets that have two axes or more, but not all."""
    axes = tuple(range(rank))
    alternate = [axes[::2], axes[1::2]]
    without_an_end = [axes[1:], axes[:-1], axes[1:-1]]
    two_at_an_end = [axes[:2], axes[-2:]]
    sets = {*alternate, *without_an_end, *two_at_an_end}
    return sorted(some for some in sets if 1 < len(some) < rank)


def _one_for_each_form(crosser: Crosser, rows: list[Row]) -> list[Row]:
    """Drops rows that give the same form. It makes no difference if a unit axis is broadcast."""
    by_form = {}
    for row in rows:
        unit_sizes = dict(row[DEGENERATE])
        shape = tuple(unit_sizes.get(axis, 2) for axis in range(row[RANK]))
        answers = crosser.table.questions[row[RANK]].simplest | row | {FROM_END: False}
        formed = crosser.space.unconstrained_form(shape, answerer_for(answers, randint=min))
        by_form[repr(formed.form)] = row
    return list(by_form.values())
