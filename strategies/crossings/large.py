"""The crossings of large tensors. Each row costs much, so there are few."""

from opcert.strategies.crossings.crossing import (
    ALIGNED,
    EQUAL,
    LIMIT,
    ODD,
    Crosser,
    Crossing,
    nearly_square,
)
from opcert.strategies.factors.rows import Row, cross
from opcert.strategies.factors.sizes import RANK, TOTAL, Span, each_axis, only, size
from opcert.strategies.recipe import Strides

#: The number of elements that a large tensor goes past.
LARGE = 1 << 20
#: With a higher total, one axis alone could be too long for an int32.
_MOST_ON_ONE_AXIS = 1 << 30
#: The views that a kernel may copy in whole rows or columns, so that their size can matter.
_BULK_VIEWS = [Strides.PERMUTED, Strides.PADDED, Strides.BROADCAST]


def paths(crosser: Crosser) -> Crossing:
    """For the methods of tensors that fit no on-chip buffer, such as a sum in several stages."""
    table = crosser.table
    rank = table.nearest_rank(2)
    square = crosser.usual_options | nearly_square(rank, LARGE)
    rows = crosser.on_paths(rank, [square], most_paths=4)
    if rank > 1:
        thin = each_axis(rank, [Span(2, 4)])[::-1]
        rows += crosser.on_nontrivial_paths(rank, thin, most_paths=2)
    rows[0] |= table.parameters.default
    rows[-1] |= table.parameters.all_changed

    for other_rank in table.nearest_ranks(1, 3):
        if other_rank != rank:
            rows += crosser.on_paths(other_rank, [{}], most_paths=1)
    if crosser.has_row_patterns:
        rows += cross(crosser.full_inputs, _later_aims(crosser), {RANK: table.nearest_rank(1)})
    return Crossing("paths past 2^20", crosser.with_filler(rows, {TOTAL: LARGE}, ODD))


def oblong_shapes(crosser: Crosser) -> Crossing:
    """For tiling along two axes: one has a few tiles, with or without a tail, and one has many."""
    rank = crosser.table.nearest_rank(2)
    shapes = each_axis(rank, [Span(65, 255), only(256)]) if rank > 1 else []
    rows = crosser.on_nontrivial_paths(rank, shapes, most_paths=3)
    return Crossing("paths × oblong shapes", crosser.with_filler(rows, {TOTAL: LARGE // 4}))


def hard_values_in_full_tiles(crosser: Crosser) -> Crossing:
    """For a contraction that loses precision on tensor cores, which need every axis in tiles."""
    rank = crosser.table.nearest_rank(2)
    long = cross(crosser.full_inputs, crosser.parameters.default, each_axis(rank, [only(4096)]))
    rows = cross(long, _later_aims(crosser), {RANK: rank, TOTAL: LARGE // 2}, EQUAL)
    return Crossing("hard values × long axes × full tiles", rows)


def long_axes_in_full_tiles(crosser: Crosser) -> Crossing:
    """For a 16-bit count in the path of a contraction that runs only when all axes fill tiles."""
    rank = crosser.table.nearest_rank(2)
    long = each_axis(rank, [Span(LIMIT + 1, LIMIT + 15)])
    rows = crosser.with_filler(crosser.full_inputs, long, {RANK: rank, TOTAL: 2 * LARGE}, EQUAL)
    return Crossing("axes past 2^16 × full tiles", rows)


def views(crosser: Crosser) -> Crossing:
    """For a bulk copy of aligned rows or columns that takes the wrong stride between them."""
    table = crosser.table
    rank = table.nearest_rank(2)
    each_view = [table.viewed_as(kind) for kind in _BULK_VIEWS]
    rows = crosser.on_nontrivial_paths(rank, each_view, most_paths=3 if table.moves_data else 1)
    square = crosser.usual_options | nearly_square(rank, LARGE)
    rows = crosser.with_filler(square, rows, {TOTAL: LARGE}, ALIGNED)
    return Crossing("views × paths past 2^20", rows)


def largest_rows(crosser: Crosser, total: int) -> list[Row]:
    """A few rows just past a total such as 2^24 or 2^31: square, wide, tall and flat.

    They are for an index that is kept in a float32 or an int32, and for a grid with too few blocks.
    """
    table = crosser.table
    rank = table.nearest_rank(2)
    may_have_a_huge_axis = total <= _MOST_ON_ONE_AXIS
    rows: list[Row] = []
    if rank > 1:
        wide = {size(0): only(3)}
        rows += crosser.on_paths(rank, [nearly_square(rank, total), wide], most_paths=1)
    if rank > 1 and total > LARGE and may_have_a_huge_axis:
        # A grid has at most 65,535 blocks, and a block may take one row or many.
        tall = [{size(0): Span(LIMIT + 1, LIMIT + 64)}, {size(1): only(3)}]
        rows += crosser.on_nontrivial_paths(rank, tall, most_paths=2)
    if may_have_a_huge_axis:
        rows += crosser.on_paths(table.nearest_rank(1), [{}], most_paths=1)
    plain = crosser.usual_options | table.parameters.default
    return crosser.with_filler(plain, rows, {TOTAL: total}, ODD)


def _later_aims(crosser: Crosser) -> list[Row]:
    """All aims but the first. That is nearly always the filler, which other large cases have."""
    return crosser.each_aim[1:]
