"""The crossings of inputs that are not contiguous, for a backend that takes such views."""

from opcert.reference.domain.forms import MAX_RANK
from opcert.strategies.crossings.crossing import ALL_PATHS, CHEAP, Crosser, Crossing
from opcert.strategies.factors.contents import VIEWS
from opcert.strategies.factors.rows import Row, cross, in_turn, levels
from opcert.strategies.factors.sizes import MEDIUM, RANK, SMALL, TINY, TOTAL, each_unit_axis
from opcert.strategies.recipe import Strides


def on_paths(crosser: Crosser) -> Crossing:
    """For a path that ignores the strides, or that merges axes which are not adjacent in memory."""
    views = _views_of_all_inputs(crosser)
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({1: ALL_PATHS, 2: 9, 3: 6, 4: 3, 5: 1, 6: 1}):
        rows += crosser.on_paths(rank, views, most_paths)
    rows += crosser.on_paths(crosser.table.nearest_rank(MAX_RANK), views, most_paths=1)
    rows = in_turn(crosser.with_filler(rows), levels(TOTAL, [TINY, SMALL, MEDIUM]))
    return Crossing("views × paths", rows, rows_at_smoke=20)


def of_each_input(crosser: Crosser) -> Crossing:
    """For a kernel that looks at one input's strides, and assumes that the others have the same."""
    table = crosser.table
    one_view = [table.viewed_as(kind, [i]) for kind in VIEWS for i in crosser.space.data]
    rows: list[Row] = []
    for rank in table.nearest_ranks(1, 2, 3, 4):
        rows += cross(crosser.full_inputs, one_view, {RANK: rank})
    return Crossing("views × inputs × ranks", crosser.with_filler(rows, CHEAP), rows_at_smoke=10)


def with_unit_axes(crosser: Crosser) -> Crossing:
    """For a kernel that trusts the stride of an axis of size 1, though that may be anything."""
    table = crosser.table
    views = _views_of_all_inputs(crosser)
    rows: list[Row] = []
    for rank in table.nearest_ranks(2, 3):
        rows += crosser.on_paths(rank, cross(views, each_unit_axis(rank)), most_paths=1)
    # An offset view counts as contiguous, so it reaches the fast paths with such strides.
    offset = table.viewed_as(Strides.OFFSET)
    for rank in table.nearest_ranks(2, 3, 4):
        rows += crosser.on_paths(rank, cross(offset, each_unit_axis(rank)), most_paths=4)
    return Crossing("views × unit axes", crosser.with_filler(rows), rows_at_smoke=2)


def _views_of_all_inputs(crosser: Crosser) -> list[Row]:
    """A row for each kind of view, which the scalar inputs have too."""
    inputs = crosser.space.data + crosser.space.scalars
    return [crosser.table.viewed_as(kind, inputs) for kind in VIEWS]
