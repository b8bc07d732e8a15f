"""The crossings of ranks and paths, on small shapes and on those with unit or empty axes."""

from itertools import chain

from opcert.strategies.crossings.at_rank import AtRank, only_if
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.factors.rows import Row
from opcert.strategies.factors.sizes import (
    CHEAP,
    DEGENERATE,
    EQUAL,
    SMALL,
    TINY,
    TOTAL,
    VARIED,
    degenerate,
)

_LOW_RANKS, _ALL_RANKS = range(1, 5), range(9)
#: Where there are more, the notable ones come first.
_MOST_PATHS_OF_A_HIGH_RANK = 32


def _several_unit_axes(at: AtRank) -> list[Row]:
    """A sample of the sets that have two axes or more, but not all."""
    axes = tuple(range(at.rank))
    alternate = [axes[::2], axes[1::2]]
    without_an_end = [axes[1:], axes[:-1], axes[1:-1]]
    two_at_an_end = [axes[:2], axes[-2:]]
    sets = sorted({*alternate, *without_an_end, *two_at_an_end})
    return [degenerate(some, length=1) for some in sets if 1 < len(some) < at.rank]


def _empty_axes(at: AtRank) -> list[Row]:
    shapes = [degenerate([axis], length=0) for axis in range(at.rank)]
    if at.rank > 1:
        shapes.append(degenerate(range(at.rank), length=0))
        # Of the first two axes, one is empty and the other has size 1.
        shapes += [{DEGENERATE: ((0, 0), (1, 1))}, {DEGENERATE: ((1, 0), (0, 1))}]
    return shapes if at.space.allows_empty else []


def _one_element(at: AtRank) -> Row:
    # Rank 0 gets a unit axis too, though it has no axes, so that no other row is packed into it.
    return degenerate(range(max(at.rank, 1)), length=1)


CROSSINGS = [
    Crossing(
        name="paths up to rank 4",
        catches="one wrong pattern among many, as when two axes are merged that must not be",
        # The axes have different sizes, so that one taken for another shows.
        factors=lambda at: [
            at.usual_options,
            at.paths,
            at.parameters.default_and_changed[::-1],
            {TOTAL: TINY} | VARIED,
        ],
        ranks=_LOW_RANKS,
        strength=2,
        most=170,
        at_smoke=24,
    ),
    Crossing(
        name="paths of ranks 5 and 8",
        catches="a table of sizes or strides that is too short, or axes merged to fit one",
        factors=lambda at: [
            at.usual_options,
            at.paths[:_MOST_PATHS_OF_A_HIGH_RANK],
            # On so short an axis, a random amount would often move nothing.
            at.questions.extreme_amounts or [{}],
            {TOTAL: TINY},
            VARIED,
        ],
        ranks=(5, 8),
        most=2 * _MOST_PATHS_OF_A_HIGH_RANK,
        at_smoke=6,
    ),
    Crossing(
        name="paths of ranks 6 and 7",
        catches="code for each rank, of which a rare one is wrong",
        factors=lambda at: [at.usual_options, at.paths, {TOTAL: TINY}, VARIED],
        ranks=(6, 7),
        most=8,
        at_smoke=2,
    ),
    Crossing(
        name="paths × equal sizes",
        catches="a kernel that takes equal shapes to mean that nothing has to move",
        factors=lambda at: [at.usual_options, at.paths, {TOTAL: SMALL}, EQUAL],
        ranks=(3, 4),
        most=24,
        at_smoke=4,
    ),
    Crossing(
        name="choices × equal sizes",
        catches="a kernel that lines up the wrong axes where their sizes allow it",
        factors=lambda at: [at.paths, at.options_together or [{}], {TOTAL: SMALL}, EQUAL],
        strength=2,
        most=16,
        at_smoke=2,
    ),
    Crossing(
        name="paths × unit axes",
        catches="a kernel that drops axes of size 1, and then numbers the others wrongly",
        factors=lambda at: [at.each_unit_axis, at.paths],
        ranks=(2, 3, 4),
        strength=2,
        most=56,
        at_smoke=10,
        is_spare=True,
    ),
    Crossing(
        name="choices × unit axes",
        catches="a shortcut for a call that only adds or drops axes of size 1",
        factors=lambda at: [at.each_unit_axis, at.options_together, at.questions.paths[0]],
        strength=2,
        most=8,
    ),
    Crossing(
        name="several unit axes",
        catches="the same, where more than one axis is dropped",
        factors=lambda at: [_several_unit_axes(at), at.paths],
        ranks=(3, 4, 5, 8),
        most=24,
        at_smoke=3,
    ),
    Crossing(
        name="paths × empty axes",
        catches="tiling that divides by zero, or an early return that leaves an output unwritten",
        factors=lambda at: [only_if(at.rank), _empty_axes(at), at.paths],
        ranks=(1, 2, 3),
        strength=2,
        most=32,
        at_smoke=8,
    ),
    Crossing(
        name="paths × an empty batch",
        catches="a kernel that cannot broadcast an axis of size 1 against an empty one",
        factors=lambda at: [
            only_if(at.space.allows_empty and at.rank),
            at.usual_options | degenerate([0], length=0),
            at.paths,
            at.options_together or [{}],
        ],
        ranks=(4,),
        strength=2,
        most=24,
        is_spare=True,
    ),
    Crossing(
        name="choices × a last unit axis of five",
        catches="a kernel for four axes, which drops a fifth before it resolves a negative axis",
        factors=lambda at: [
            only_if(at.rank == 5),
            at.usual_options | degenerate([4], length=1),
            at.other_options,
            at.paths[1:4],
            {TOTAL: TINY} | VARIED,
        ],
        ranks=(5,),
        strength=2,
        most=18,
        is_spare=True,
    ),
    Crossing(
        name="paths × other choices",
        catches="an option, such as a negative axis or an absent input, that some path lacks",
        factors=lambda at: [list(chain(*at.questions.others)), at.paths, CHEAP],
        ranks=_LOW_RANKS,
        strength=2,
        most=96,
        at_smoke=8,
    ),
    Crossing(
        name="choices × many axes",
        catches="a way to write axes, such as with mixed signs, that goes wrong only with several",
        factors=lambda at: [
            at.usual_options,
            at.other_options,
            at.parameters.default_and_changed,
            # In the order of the paths, these change the last two axes, and then only the first.
            at.paths[1:4] + at.paths[len(at.paths) // 2 :][:1],
            {TOTAL: TINY} | VARIED,
        ],
        ranks=(5,),
        strength=3,
        most=48,
    ),
    Crossing(
        name="one element × ranks",
        catches="a special path for scalars",
        factors=lambda at: [_one_element(at)],
        ranks=_ALL_RANKS,
        most=9,
        at_smoke=2,
    ),
    Crossing(
        name="one element × parameters and values",
        catches="such a path that forgets a parameter or a special value",
        factors=lambda at: [[*at.parameters.corners, *at.classes], _one_element(at)],
        ranks=(0, 1),
        most=24,
        at_smoke=6,
        is_about_shapes=False,
    ),
]
