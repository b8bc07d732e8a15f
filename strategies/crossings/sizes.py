"""The crossings of sizes. Kernels choose their method and their tiles by them."""

from itertools import combinations

from opcert.strategies.crossings.at_rank import AtRank, only_if
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.factors.contents import MAY_REPEAT
from opcert.strategies.factors.rows import Row, cross, levels
from opcert.strategies.factors.sizes import (
    ALIGNED,
    CHEAP,
    EQUAL,
    EXACT_SIZES,
    GROWING,
    LARGE,
    LIMIT,
    ODD,
    RANK,
    ROOMY,
    SIZE_CLASSES,
    SMALL,
    TOTAL,
    VARIED,
    Span,
    degenerate,
    exactly,
    highest_cost,
    only,
    size,
    size_classes,
)

#: Just past a tile of 1,024, and odd.
_LONG_ROW = 1027
_SIZES_OF_LAYERS = [256, 512, 768, 1024, 2048, 3072, 4096, 8192, 11008]
_PAST_LIMIT: Row = {TOTAL: LIMIT}
_PAST_LARGE: Row = {TOTAL: LARGE}
#: With a higher total, one axis alone could be too long for an int32.
_MOST_ON_ONE_AXIS = 1 << 30


def _exact_sizes(at: AtRank) -> list[Row]:
    """On the last axis. A pointwise kernel may take a tensor as one row, so it gets a vector."""
    rank = at.table.nearest_rank(1 if at.space.operator.meaning.is_pointwise else 2)
    spans = [only(length) for length in EXACT_SIZES if at.rank == rank > 0]
    return cross(levels(size(rank - 1), spans), {TOTAL: None, GROWING: None})


def _pairs_of_axes(at: AtRank) -> list[Row]:
    """Any two axes in any two classes of size, as far as that makes no large case."""
    spans = size_classes(5)
    rows: list[Row] = []
    for first, second in combinations(range(at.rank), 2):
        rows += cross({RANK: at.rank}, levels(size(first), spans), levels(size(second), spans))
    return [row | CHEAP for row in rows if highest_cost(row, at.table.cost) <= LIMIT]


def _thin_and_square(at: AtRank) -> list[Row]:
    """Past 2^16. Rows of 3 elements divide no tile, and rows of 16 are whole vectors."""
    shapes = [at.nearly_square(LIMIT) | ODD]
    if at.rank > 1:
        shapes += cross(levels(size(at.rank - 1), [only(3), only(16)]), {GROWING: None})
        shapes += at.each_axis(Span(65, 100))
    return shapes


LARGE_TENSORS = [
    Crossing(
        name="paths past 2^20",
        catches="the methods for tensors that fit no on-chip buffer, such as a sum in stages",
        factors=lambda at: [
            at.usual_options,
            at.paths,
            at.nearly_square(LARGE),
            ODD,
            at.parameters.default_and_changed,
        ],
        ranks=(1, 2, 3),
        most=6,
    ),
    Crossing(
        name="paths × axes past 2^20",
        catches="a row, or a number of rows, that one pass or one grid does not hold",
        # Only where the path picks the axis of a sum or a search does each need these costly cases.
        factors=lambda at: [
            only_if(at.rank > 1),
            at.each_axis_growing,
            at.busy_paths if at.has_row_patterns and len(at.space.data) == 1 else at.busy_paths[:1],
            _PAST_LARGE | ODD,
            at.parameters.default_and_changed[::-1],
        ],
        strength=2,
        most=4,
        is_spare=True,
    ),
    Crossing(
        name="patterns past 2^20",
        catches="partial results of a very long row that are combined wrongly",
        factors=lambda at: [
            only_if(at.has_row_patterns),
            at.full_inputs,
            at.other_aims,
            _PAST_LARGE | ODD,
        ],
        ranks=(1,),
        most=8,
    ),
    Crossing(
        name="each position of a long row",
        catches="a search, such as for a maximum or for any true element, that skips one position",
        # One element decides each row, so it takes as many different rows as there are columns.
        factors=lambda at: [
            only_if(at.has_row_patterns and not at.is_contraction and len(at.space.data) == 1),
            at.usual_options,
            at.paths,
            exactly((_LONG_ROW, _LONG_ROW)) | {MAY_REPEAT: False},
        ],
        most=4,
    ),
    Crossing(
        name="paths × oblong shapes",
        catches="tiling along two axes, where one has a few tiles and the other has many",
        factors=lambda at: [
            only_if(at.rank > 1),
            at.each_axis(Span(65, 255), only(256)),
            at.busy_paths,
            {TOTAL: LARGE // 4},
        ],
        strength=2,
        most=8,
        is_spare=True,
    ),
    Crossing(
        name="hard values × long axes × full tiles",
        catches="precision that is lost on tensor cores, which need every axis in tiles",
        factors=lambda at: [
            only_if(at.is_contraction),
            at.full_inputs | at.parameters.default,
            at.each_axis(only(4096)),
            at.other_aims,
            at.paths,
            {TOTAL: LARGE // 4} | EQUAL,
        ],
        strength=2,
        most=15,
        is_about_shapes=False,
    ),
    Crossing(
        name="axes past 2^16 × full tiles",
        catches="a 16-bit count in the path of a contraction that needs every axis in tiles",
        factors=lambda at: [
            only_if(at.is_contraction),
            at.full_inputs,
            at.each_axis(Span(LIMIT + 1, LIMIT + 15)),
            {TOTAL: 2 * LARGE} | EQUAL,
        ],
        most=6,
    ),
]

PAST_THE_LIMIT = [
    Crossing(
        name="paths past 2^16",
        catches="work that is shared out wrongly between cores, or a parameter lost on the way",
        factors=lambda at: [
            at.usual_options,
            _thin_and_square(at),
            at.paths,
            _PAST_LIMIT,
            at.parameters.default_and_changed[::-1],
        ],
        strength=2,
        most=20,
        at_smoke=2,
    ),
    Crossing(
        name="paths × runs of axes past 2^16",
        catches="a 16-bit count or a dimension of a grid, which may hold several merged axes",
        factors=lambda at: [
            at.usual_options,
            at.each_run_growing,
            at.busy_paths,
            _PAST_LIMIT,
            [ODD, VARIED, ALIGNED],
        ],
        ranks=(1, 2, 3),
        strength=2,
        most=40,
        at_smoke=2,
    ),
    Crossing(
        name="runs of four axes past 2^16",
        catches="the same, in a kernel for images or for heads",
        factors=lambda at: [at.each_run_growing, at.busy_paths, _PAST_LIMIT, [ODD, ALIGNED]],
        ranks=(4,),
        most=10,
    ),
    Crossing(
        name="five axes × a last axis past 2^16",
        catches="the same, in a kernel for volumes or videos, on a batch of one",
        factors=lambda at: [
            at.paths_of_last_three_axes,
            degenerate([0], length=1) | {GROWING: (at.rank - 1,)},
            only_if(at.rank == 5),
            _PAST_LIMIT,
        ],
        ranks=(5,),
        most=2,
        is_spare=True,
    ),
    Crossing(
        name="largest amounts × axes past 2^16",
        catches="an amount, such as a shift or an offset, that is kept in too few bits",
        factors=lambda at: [
            at.usual_options,
            at.each_axis_growing,
            at.questions.extreme_amounts,
            at.paths,
            _PAST_LIMIT,
        ],
        ranks=(1, 2),
        strength=3,
        most=12,
        is_spare=True,
    ),
    Crossing(
        name="middling amounts × a row past 2^16",
        catches="a buffer for the part that is moved or cut off, which only a large part overfills",
        factors=lambda at: [
            at.usual_options,
            at.questions.middling_amounts or [],
            at.busy_paths,
            _PAST_LIMIT,
        ],
        ranks=(1,),
        most=2,
    ),
    Crossing(
        name="paths × unit axes past 2^16",
        catches="a kernel that shares out its work along an axis which turns out to have size 1",
        factors=lambda at: [at.each_unit_axis, at.busy_paths, _PAST_LIMIT],
        ranks=(2, 3),
        most=5,
        is_spare=True,
    ),
]

EACH_AXIS = [
    Crossing(
        name="choices × long axes",
        catches="a special method for long rows that forgets an option, or a pair of them",
        factors=lambda at: [
            only_if(at.options),
            at.paths_and_options if at.is_per_element else at.forms,
            at.each_axis(Span(8193, 12288)),
        ],
        strength=2,
        most=40,
    ),
    Crossing(
        name="lengths of pieces × long axes",
        catches="a narrow piece beside a long one, whose rows are too far apart for 16 bits",
        factors=lambda at: [
            only_if(at.has_lists and at.table.moves_data and at.rank > 1),
            at.usual_options,
            at.other_options,
            at.busy_paths,
            {size(at.rank - 1): Span(LIMIT + 1, LIMIT + 64), size(0): Span(2, 3)},
        ],
        strength=2,
        most=48,
    ),
    Crossing(
        name="choices × largest amounts × large planes",
        catches="a pass for the corners of a large plane, which forgets an option",
        factors=lambda at: [
            at.usual_options,
            at.other_options,
            at.questions.extreme_amounts,
            at.paths,
            {TOTAL: 4 * ROOMY},
        ],
        strength=3,
        most=48,
    ),
    Crossing(
        name="pairs of axes × classes of size",
        catches="a method that is chosen by two sizes at once, such as one for many short rows",
        factors=lambda at: [_pairs_of_axes(at), at.paths],
        ranks=(2, 3),
        most=20,
        at_smoke=3,
        is_spare=True,
    ),
    Crossing(
        name="paths × axes × classes of size",
        catches="a method that runs only on one path, and only while one axis is in some range",
        factors=lambda at: [at.each_axis(*SIZE_CLASSES), at.paths, at.parameters.all_changed],
        ranks=(1, 2, 3),
        strength=2,
        most=63,
        at_smoke=8,
    ),
    Crossing(
        name="paths × long lists",
        catches="a list that takes several launches, of which a later one miscounts its tensors",
        # In the families that have long lists, a main shape (n,) stands for n tensors.
        factors=lambda at: [
            only_if(at.has_lists),
            at.each_axis(*(Span(low, low + 63) for low in range(128, 512, 64))),
            at.paths,
        ],
        ranks=(1,),
        strength=2,
        most=18,
    ),
    Crossing(
        name="paths × a tail after whole tiles",
        catches="a loop over the tiles of one axis that loses the last, on one path",
        factors=lambda at: [at.each_axis(Span(33, 127, step=2)), at.busy_paths, {TOTAL: SMALL}],
        ranks=(3,),
        strength=2,
        most=15,
    ),
    Crossing(
        name="paths × tails and whole vectors",
        catches="a wrong tail or corner tile, or a fast path that needs every axis to be aligned",
        factors=lambda at: [at.paths, [ODD, ALIGNED], {TOTAL: ROOMY}],
        ranks=(2, 3, 4),
        strength=2,
        most=24,
        at_smoke=10,
        is_spare=True,
    ),
    Crossing(
        name="rows × exact sizes",
        catches="a threshold that is off by one, or a kernel that is specialised for one size",
        factors=lambda at: [_exact_sizes(at), at.busy_paths, VARIED],
        ranks=(1, 2),
        most=len(EXACT_SIZES),
        at_smoke=12,
    ),
    Crossing(
        name="axes × sizes of layers",
        catches="a kernel that is specialised for one size of a summed axis, or of the rows",
        factors=lambda at: [
            only_if(not at.is_per_element),
            at.each_axis(*map(only, _SIZES_OF_LAYERS)),
            at.busy_paths,
            VARIED,
        ],
        most=36,
    ),
    Crossing(
        name="axes × exact sizes",
        catches="the same, on any axis",
        factors=lambda at: [
            at.each_axis(*(only(length) for length in EXACT_SIZES if length <= ROOMY)),
            at.busy_paths,
            VARIED,
        ],
        most=12,
        at_smoke=2,
        is_spare=True,
    ),
]


def _largest_shapes(at: AtRank, total: int) -> list[Row]:
    """Square, wide and tall, or flat."""
    may_have_a_huge_axis = total <= _MOST_ON_ONE_AXIS
    if at.rank < 2:
        return [{}] if may_have_a_huge_axis else []
    shapes = [at.nearly_square(total), {size(0): only(3)}]
    if total > LARGE and may_have_a_huge_axis:
        # A grid has at most 65,535 blocks, and a block may take one row or many.
        shapes += [{size(0): Span(LIMIT + 1, LIMIT + 64)}, {size(1): only(3)}]
    return shapes


def largest_tensors(total: int) -> Crossing:
    """A few cases just past a total such as 2^24 or 2^31."""
    return Crossing(
        name=f"past {total:,} elements",
        catches="an index that is kept in a float32 or an int32, or a grid with too few blocks",
        factors=lambda at: [
            at.usual_options | at.parameters.default,
            _largest_shapes(at, total),
            at.busy_paths,
            {TOTAL: total} | ODD,
        ],
        ranks=(2, 1),
        most=5,
    )
