"""The crossings of the size of each axis. Kernels choose their method, and their tiles, by it."""

from itertools import chain, combinations

from opcert.strategies.crossings.crossing import (
    ALIGNED,
    ALL_PATHS,
    CHEAP,
    LIMIT,
    ODD,
    VARIED,
    Crosser,
    Crossing,
)
from opcert.strategies.factors.contents import VIEWS
from opcert.strategies.factors.rows import Row, cross, levels
from opcert.strategies.factors.sizes import (
    EXACT_SIZES,
    RANK,
    ROOMY,
    SIZE_CLASSES,
    TOTAL,
    Span,
    each_axis,
    highest_cost,
    only,
    size,
    size_classes,
)

#: From here on, exact sizes are tested only on the flattest shape, since more axes cost too much.
_LONG_EXACT_SIZE = 1 << 14


def choices_on_long_axes(crosser: Crosser) -> Crossing:
    """For a kernel that has a special method for long rows, which forgets one of the options."""
    rank = crosser.table.nearest_rank(2)
    choices = list(chain(*crosser.table.questions[rank].not_about_axes))
    long = cross(each_axis(rank, [Span(8193, 12288)]), choices)
    rows = crosser.on_nontrivial_paths(rank, long, most_paths=2)
    return Crossing("choices × paths × long axes", crosser.with_filler(rows))


def views_with_long_axes(crosser: Crosser) -> Crossing:
    """For a kernel that minds the strides within a tile, but not when it steps to the next tile."""
    views = [crosser.table.viewed_as(kind) for kind in VIEWS]
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({1: 1, 2: 2}):
        long = each_axis(rank, [SIZE_CLASSES[-1]])
        rows += crosser.on_paths(rank, cross(views, long), most_paths)
    return Crossing("views × paths × long axes", crosser.with_filler(rows), rows_at_smoke=1)


def pairs_of_axes(crosser: Crosser) -> Crossing:
    """For a method that is chosen by two sizes at once, such as one for many short rows."""
    table = crosser.table
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({2: 3, 3: 8}):
        spans = size_classes(5) if rank == table.nearest_rank(2) else size_classes(5, 64)
        for first, second in combinations(range(rank), 2):
            pairs = cross(
                {RANK: rank}, CHEAP, levels(size(first), spans), levels(size(second), spans)
            )
            affordable = [row for row in pairs if highest_cost(row, table.cost) <= LIMIT]
            rows += crosser.on_paths(rank, affordable, most_paths)
    return Crossing("pairs of axes × classes of size", crosser.with_filler(rows), rows_at_smoke=4)


def classes_of_size(crosser: Crosser) -> Crossing:
    """For a method that runs only on one path, and only while one axis is in some range."""
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({1: ALL_PATHS, 2: 9, 3: 8, 4: 4, 5: 1}):
        spans = SIZE_CLASSES if rank < 4 else size_classes(2, 1024)
        rows += crosser.on_paths(rank, each_axis(rank, spans), most_paths)
    return Crossing("paths × axes × classes of size", crosser.with_filler(rows), rows_at_smoke=12)


def tails_and_whole_tiles(crosser: Crosser) -> Crossing:
    """For a wrong tail or corner tile, and for a fast path that needs every axis to be aligned."""
    shapes = [{TOTAL: ROOMY} | ODD, {TOTAL: ROOMY} | ALIGNED, {TOTAL: 1 << 14} | VARIED]
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({2: 9, 3: 27, 4: 27, 5: 4}):
        rows += crosser.on_paths(rank, shapes, most_paths)
    return Crossing("paths × tails and whole tiles", crosser.with_filler(rows), rows_at_smoke=14)


def exact_sizes(crosser: Crosser) -> Crossing:
    """For a threshold that is off by one, and for a kernel that is specialised for one size."""
    table = crosser.table
    rows: list[Row] = []
    for rank in table.nearest_ranks(1, 2):
        is_flattest = rank == table.nearest_rank(1)
        spans = [only(n) for n in EXACT_SIZES if is_flattest or n < _LONG_EXACT_SIZE]
        rows += crosser.on_paths(rank, cross(each_axis(rank, spans), VARIED), most_paths=1)
    return Crossing("axes × exact sizes", crosser.with_filler(rows), rows_at_smoke=20)
