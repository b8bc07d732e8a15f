"""The crossings of sizes past 2^16. The limit may be on an axis, a run of axes, or the whole."""

from itertools import combinations

from opcert.strategies.crossings.crossing import (
    ALIGNED,
    LIMIT,
    ODD,
    VARIED,
    Crosser,
    Crossing,
    nearly_square,
)
from opcert.strategies.factors.contents import VIEWS
from opcert.strategies.factors.rows import Row, cross, in_turn, levels
from opcert.strategies.factors.sizes import (
    GROWING,
    TOTAL,
    Span,
    each_axis,
    each_unit_axis,
    only,
    size,
)

_PAST_LIMIT: Row = {TOTAL: LIMIT}


def paths(crosser: Crosser) -> Crossing:
    """For work that is shared out wrongly between cores, or a parameter that is lost on the way."""
    rank = crosser.table.nearest_rank(2)
    usual = crosser.usual_options
    settings = crosser.parameters.default_and_changed
    thin: list[Row] = []
    oblong: list[Row] = []
    if rank > 1:
        # Rows of 3 elements divide no tile, and rows of 16 are whole vectors.
        thin = cross(usual, levels(size(rank - 1), [only(3), only(16)]), {GROWING: None})
        oblong = cross(usual, each_axis(rank, [Span(65, 100)]), settings[1:])
    square = cross(usual, nearly_square(rank, LIMIT), ODD, settings)
    rows = [
        *crosser.on_paths(rank, thin, most_paths=9),
        *crosser.on_paths(rank, square, most_paths=9),
        *crosser.on_paths(rank, oblong, most_paths=4),
    ]
    rows.reverse()  # `smoke` always has the first row, and these end with changed parameters
    return Crossing("paths past 2^16", crosser.with_filler(rows, _PAST_LIMIT), rows_at_smoke=3)


def runs_of_axes(crosser: Crosser) -> Crossing:
    """For a 16-bit count or a dimension of a grid, which may hold several merged axes."""
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({1: 2, 2: 9, 3: 6, 4: 1}):
        runs = [tuple(range(start, stop)) for start, stop in combinations(range(rank + 1), 2)]
        rows += crosser.on_nontrivial_paths(rank, levels(GROWING, runs), most_paths)

    # Five axes have too many runs. They get any shape, and a long last axis in a batch of one.
    rank = crosser.table.nearest_rank(5)
    rows += crosser.on_paths(rank, [{}], most_paths=1)
    batch_of_one = cross(each_unit_axis(rank)[:1], {GROWING: (rank - 1,)})
    rows += in_turn(batch_of_one, crosser.paths_of_last_three_axes(rank), per_row=2)

    rows = in_turn(crosser.with_filler(rows, _PAST_LIMIT), [ODD, VARIED, ALIGNED])
    return Crossing("paths × runs of axes past 2^16", rows, rows_at_smoke=3)


def largest_amounts(crosser: Crosser) -> Crossing:
    """For an amount, such as a shift or an offset, that is kept in too few bits."""
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({1: 2, 2: 4}):
        long = levels(GROWING, [(axis,) for axis in range(rank)])
        amounts = crosser.table.questions[rank].extreme_amounts
        rows += crosser.on_paths(rank, cross(crosser.usual_options, long, amounts), most_paths)
    return Crossing("largest amounts × axes past 2^16", crosser.with_filler(rows, _PAST_LIMIT))


def unit_axes(crosser: Crosser) -> Crossing:
    """For a kernel that shares out its work along an axis which turns out to have size 1."""
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({2: 3, 3: 3}):
        rows += crosser.on_nontrivial_paths(rank, each_unit_axis(rank), most_paths)
    return Crossing("paths × unit axes past 2^16", crosser.with_filler(rows, _PAST_LIMIT))


def views(crosser: Crosser) -> Crossing:
    """For a parallel path that finds the start of each part as if the input were contiguous."""
    each_view = [crosser.table.viewed_as(kind) for kind in VIEWS]
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({2: 2, 3: 1}):
        rows += crosser.on_nontrivial_paths(rank, each_view, most_paths)
    rows = crosser.with_filler(rows, _PAST_LIMIT)
    return Crossing("views × paths past 2^16", rows, rows_at_smoke=1)
