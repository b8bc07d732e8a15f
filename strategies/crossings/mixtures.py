"""The crossings of any few factors, for the faults that no other crossing foresees."""

from itertools import chain

from opcert.strategies.crossings.at_rank import AtRank
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.factors.contents import layout
from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Row, at_strength, levels
from opcert.strategies.factors.sizes import (
    ALIGNED,
    CHEAP,
    LARGE,
    LIMIT,
    MEDIUM,
    ODD,
    RANK,
    TINY,
    TOTAL,
)
from opcert.strategies.recipe import Strides


def _options(at: AtRank) -> list[list[Row]]:
    """The everyday levels of each parameter, and of each choice that is not about axes."""
    questions = at.table.questions(at.table.nearest_rank(2))
    return [*at.parameters.everyday, *questions.not_about_axes]


def _shapes(at: AtRank) -> list[list[Row]]:
    ranks = levels(RANK, at.table.nearest_ranks(1, 2, 3, 4, 5))
    return [ranks, levels(TOTAL, [TINY, MEDIUM]), [ODD, ALIGNED]]


def _structure(at: AtRank) -> list[list[Row]]:
    return [*_shapes(at), *_options(at)]


def _layouts(at: AtRank) -> list[list[Row]]:
    return [levels(layout(i), Strides) for i in at.space.data if at.table.strided]


def _contents(at: AtRank) -> list[Row]:
    return at.classes + at.aims


def _plainly_written(at: AtRank) -> Row:
    """An input of sizes has the sizes themselves, and no shorthand such as -1."""
    return at.questions.simplest | at.busy_paths[0] if at.space.written_out else at.usual_options


def _each_level(at: AtRank) -> list[Row]:
    return packed(at_strength(1, [*_structure(at), _contents(at), *_layouts(at)]))


# The rank is 4 unless it is one of the factors: on fewer axes, some layouts are the same.
EACH_FACTOR = Crossing(
    name="each factor",
    catches="a kernel that ignores one option, or is wrong for one class of values or one layout",
    factors=lambda at: [CHEAP, _each_level(at)],
    ranks=(4,),
    most=32,
    at_smoke=32,
    is_for_every_test=True,
)

#: In most tests, other crossings have these rows already.
EACH_RANK_AND_SIZE = [
    Crossing(
        name="each rank",
        catches="code for one rank that is wrong in only one of several like kernels",
        factors=lambda at: [{TOTAL: TINY}],
        ranks=range(1, 9),
        most=8,
        is_for_every_test=True,
    ),
    Crossing(
        name="each axis past 2^16",
        catches="a size that only one of several like kernels keeps in 16 bits",
        factors=lambda at: [_plainly_written(at), at.each_axis_growing, {TOTAL: LIMIT}],
        most=2,
        is_for_every_test=True,
    ),
    Crossing(
        name="past 2^20",
        catches="a method for large tensors that is wrong in only one of several like kernels",
        factors=lambda at: [at.usual_options, {TOTAL: LARGE}],
        most=1,
        is_for_every_test=True,
    ),
]

CROSSINGS = [
    Crossing(
        name="each option past 2^16",
        catches="a parallel path that forgets an option",
        factors=lambda at: [packed(list(chain(*_options(at)))), {TOTAL: LIMIT}],
        most=8,
        is_spare=True,
    ),
    Crossing(
        name="any 2 factors of values",
        catches="a fault that needs a class of values and any one rank, size or rounding",
        factors=lambda at: [
            at.if_it_computes,
            CHEAP,
            packed(at_strength(2, [_contents(at), *_shapes(at)])),
        ],
        ranks=(4,),
        most=48,
        is_about_shapes=False,
        is_spare=True,
    ),
    Crossing(
        name="any 2 factors of shape",
        catches="a fault that needs any two of a rank, a size, an option and a layout",
        factors=lambda at: [CHEAP, packed(at_strength(2, [*_layouts(at), *_structure(at)]))],
        ranks=(4,),
        most=36,
        is_spare=True,
    ),
]
