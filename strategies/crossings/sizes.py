"""The crossings of the size of each axis, and of the limits that axes pass."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import isqrt

from opcert.strategies.crossings.crossing import ALL, LIMIT, Crosser, Crossing
from opcert.strategies.factors.contents import BULK_VIEWS, SHOWING, VIEWS
from opcert.strategies.factors.rows import Row, cross, in_turn, levels
from opcert.strategies.factors.sizes import (
    EXACT_SIZES,
    GROWING,
    RANK,
    ROUNDING,
    SPANS,
    TOTAL,
    Rounding,
    Span,
    most_cost,
    size,
    unit_axes,
)

_ODD, _VARIED, _ALIGNED = levels(ROUNDING, [Rounding.ODD, Rounding.VARIED, Rounding.ALIGNED])


def each_axis(rank: int, spans: Sequence[Span]) -> list[Row]:
    """The largest classes come first, as the others can be packed around them."""
    return [
        {size(axis): span, TOTAL: None, GROWING: None}
        for span in spans[::-1]
        for axis in range(rank)
    ]


def of_axes(crosser: Crosser) -> Iterator[Crossing]:
    on_paths, cost = crosser.on_paths, crosser.table.cost
    classes, pairs, rounded, exact, viewed, chosen = (list[Row]() for _ in range(6))
    for rank, most in crosser.by_rank(ALL, 9, 8, 4, 1):
        classes += on_paths(rank, each_axis(rank, SPANS if rank < 4 else SPANS[:5]), most)
    for rank, most in crosser.by_rank(0, 3, 8):
        spans = SPANS[1:] if rank == crosser.table.nearest_rank(2) else SPANS[1:3]
        for axes in combinations(range(rank), 2):
            both = cross({RANK: rank, TOTAL: None}, *(levels(size(a), spans) for a in axes))
            pairs += on_paths(rank, [row for row in both if most_cost(row, cost) <= LIMIT], most)
    tiled = [{TOTAL: 1 << 11} | _ODD, {TOTAL: 1 << 11} | _ALIGNED, {TOTAL: 1 << 14} | _VARIED]
    for rank, most in crosser.by_rank(0, 9, 27, 27, 4):
        rounded += on_paths(rank, tiled, most)
    flattest = crosser.table.nearest_rank(1)
    for rank in crosser.table.ranks(1, 2):
        spans = [Span(n, n) for n in EXACT_SIZES if rank == flattest or n < 1 << 14]
        exact += on_paths(rank, cross(each_axis(rank, spans), _VARIED), 1)
    for rank, most in crosser.by_rank(1, 2) if crosser.table.strided else ():
        views = cross(list(map(crosser.table.viewed, VIEWS)), each_axis(rank, SPANS[-1:]))
        viewed += on_paths(rank, views, most)
    for rank, most in crosser.by_rank(0, 2):
        choices = [level for own in crosser.table.questions[rank].unranked for level in own]
        long = cross(each_axis(rank, [Span(8193, 12288)]), choices)
        chosen += crosser.on_busy_paths(rank, long, most)
    yield Crossing("choices × paths × long axes", crosser.shown(chosen))
    yield Crossing("views × paths × long axes", crosser.shown(viewed), 1)
    yield Crossing("pairs of axes × classes of size", crosser.shown(pairs), 4)
    yield Crossing("paths × axes × classes of size", crosser.shown(classes), 12)
    yield Crossing("paths × tails and whole tiles", crosser.shown(rounded), 14)
    yield Crossing("axes × exact sizes", crosser.shown(exact), 20)


def of_limits(crosser: Crosser) -> Iterator[Crossing]:
    """A limit of 2^16 may be on one axis, on a run of axes, or on the whole."""
    table, on_paths, two = crosser.table, crosser.on_paths, crosser.table.nearest_rank(2)
    runs, far, views, units = (list[Row]() for _ in range(4))
    for rank, most in crosser.by_rank(2, 9, 6, 1):
        neighbours = [tuple(range(*ends)) for ends in combinations(range(rank + 1), 2)]
        runs += crosser.on_busy_paths(rank, levels(GROWING, neighbours), most)
    deep = table.nearest_rank(5)
    runs += on_paths(deep, [{}], 1)
    batched = cross(unit_axes(deep)[:1], {GROWING: (deep - 1,)})
    runs += in_turn(batched, crosser.inner_paths(deep), 2)
    for rank, most in crosser.by_rank(0, 3, 3):
        units += crosser.on_busy_paths(rank, unit_axes(rank), most)
    for rank, most in crosser.by_rank(2, 4):
        long = levels(GROWING, combinations(range(rank), 1))
        far += on_paths(rank, cross(crosser.usual, long, table.questions[rank].extremes), most)
    for rank, most in crosser.by_rank(0, 2, 1) if table.strided else ():
        views += crosser.on_busy_paths(rank, list(map(table.viewed, VIEWS)), most)
    # Rows that divide no tile, and rows of whole vectors. Then each path at its most usual.
    thin = [{size(two - 1): Span(n, n), GROWING: None} for n in (3, 16) if two > 1]
    whole = on_paths(two, cross(crosser.usual, thin), 9)
    square = crosser.usual | _square(two, LIMIT) | _ODD
    whole += on_paths(two, cross(square, table.parameters.ends), 9)
    oblong = each_axis(two, [Span(65, 100)] * (two > 1))
    whole += on_paths(two, cross(crosser.usual, oblong, table.parameters.ends[1:]), 4)
    runs = in_turn(crosser.shown(runs, {TOTAL: LIMIT}), [_ODD, _VARIED, _ALIGNED])
    yield Crossing("paths past 2^16", crosser.shown(whole[::-1], {TOTAL: LIMIT}), 3)
    yield Crossing("paths × runs of axes past 2^16", runs, 3)
    yield Crossing("largest amounts × axes past 2^16", crosser.shown(far, {TOTAL: LIMIT}))
    yield Crossing("paths × unit axes past 2^16", crosser.shown(units, {TOTAL: LIMIT}))
    yield Crossing("views × paths past 2^16", crosser.shown(views, {TOTAL: LIMIT}), 1)


def of_large_tensors(crosser: Crosser, total: int) -> Iterator[Crossing]:
    table, on_paths, two = crosser.table, crosser.on_paths, crosser.table.nearest_rank(2)
    square, past = crosser.usual | _square(two, total), f"past 2^{total.bit_length() - 1}"
    rows = on_paths(two, [square], 4)
    rows += crosser.on_busy_paths(two, each_axis(two, SPANS[:1] * (two > 1))[::-1], 2)
    rows[0] |= table.parameters.default
    rows[-1] |= table.parameters.ends[-1]
    for rank in set(table.ranks(1, 3)) - {two}:
        rows += on_paths(rank, [{}], 1)
    if table.space.operator.hints.filler_aim:
        aimed = [table.holding(SHOWING, aim) for aim in table.space.operator.hints.aims]
        rows += cross(crosser.whole, aimed[1:], {RANK: table.nearest_rank(1)})
    yield Crossing(f"paths {past}", crosser.shown(rows, {TOTAL: total}, _ODD))
    # One axis has a tail or is whole tiles, and the other is past a thousand.
    spans = [Span(65, 255), Span(256, 256)] * (two > 1)
    oblong = crosser.on_busy_paths(two, each_axis(two, spans), 3)
    yield Crossing("paths × oblong shapes", crosser.shown(oblong, {TOTAL: total // 4}))
    if table.space.operator.hints.filler_aim and two > 2:
        # A contraction may move to tensor cores only where every axis fills their tiles.
        long = cross(crosser.whole, table.parameters.default, each_axis(two, [Span(4096, 4096)]))
        filled = {RANK: two, TOTAL: total // 2, ROUNDING: Rounding.EQUAL}
        yield Crossing("hard values × long axes × full tiles", cross(long, aimed[1:], filled))
        past_limit = each_axis(two, [Span(LIMIT + 1, LIMIT + 15)])
        rows = crosser.shown(crosser.whole, past_limit, filled | {TOTAL: 2 * total})
        yield Crossing("axes past 2^16 × full tiles", rows)
    if table.strided:
        bulk = list(map(table.viewed, BULK_VIEWS))
        views = crosser.on_busy_paths(two, bulk, 3 if table.moves else 1)
        yield Crossing(
            f"views × paths {past}", crosser.shown(square, views, {TOTAL: total}, _ALIGNED)
        )


def largest(crosser: Crosser, total: int) -> list[Row]:
    """A few cases just past this size: square, thin and flat. No axis is too long for an int32."""
    table, two = crosser.table, crosser.table.nearest_rank(2)
    shapes = [_square(two, total), {size(0): Span(3, 3)}] if two > 1 else []
    rows = crosser.on_paths(two, shapes, 1)
    if total <= 1 << 30:
        # A grid has at most 65,535 blocks, and a block may take one row or many.
        tall = [{size(0): Span(LIMIT + 1, LIMIT + 64)}, {size(1): Span(3, 3)}] if two > 1 else []
        rows += crosser.on_busy_paths(two, tall, 2) if total > 1 << 20 else []
        rows += crosser.on_paths(table.nearest_rank(1), [{}], 1)
    return crosser.shown(crosser.usual, table.parameters.default, rows, {TOTAL: total}, _ODD)


def _square(rank: int, total: int) -> Row:
    """Rows just past the square root, and more rows than that. More axes share the total."""
    side = isqrt(total)
    spans = [Span(side + 9, side + 64), Span(side + 1, side + 8)] if rank == 2 else []
    return {GROWING: None, **{size(axis): span for axis, span in enumerate(spans)}}
