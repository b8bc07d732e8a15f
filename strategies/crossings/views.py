"""The crossings of inputs that are not contiguous, for a backend that takes such views."""

from opcert.strategies.crossings.at_rank import AtRank, only_if
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.factors.contents import VIEWS
from opcert.strategies.factors.rows import Row, levels
from opcert.strategies.factors.sizes import (
    ALIGNED,
    CHEAP,
    LARGE,
    LIMIT,
    MEDIUM,
    SIZE_CLASSES,
    SMALL,
    TINY,
    TOTAL,
)
from opcert.strategies.recipe import Strides

#: The views that a kernel may copy in whole rows or columns, so that their size can matter.
_BULK_VIEWS = [Strides.PERMUTED, Strides.PADDED, Strides.BROADCAST]


def _one_view(at: AtRank) -> list[Row]:
    """Each input in turn is the only view, of each kind."""
    if len(at.space.data) < 2 or not at.table.strided:
        return []
    return [at.table.viewed_as(kind, [i]) for kind in VIEWS for i in at.space.data]


LARGE_VIEWS = [
    Crossing(
        name="views × paths past 2^20",
        catches="a bulk copy of aligned rows or columns that takes the wrong stride between them",
        factors=lambda at: [
            at.usual_options,
            at.views(_BULK_VIEWS),
            at.busy_paths[: 3 if at.table.moves_data else 1],
            at.nearly_square(LARGE) | ALIGNED,
        ],
        strength=2,
        most=9,
    ),
    Crossing(
        name="views × paths past 2^16",
        catches="a parallel path that finds the start of each part as if the input were contiguous",
        factors=lambda at: [at.views(), at.busy_paths, {TOTAL: LIMIT}],
        strength=2,
        most=10,
        at_smoke=1,
        is_spare=True,
    ),
    Crossing(
        name="views × long axes",
        catches="a kernel that minds the strides within a tile, but not from one tile to the next",
        factors=lambda at: [at.views(), at.each_axis(SIZE_CLASSES[-1]), at.paths],
        strength=2,
        most=10,
        at_smoke=1,
        is_spare=True,
    ),
]

SMALL_VIEWS = [
    Crossing(
        name="views × paths",
        catches="a path that ignores the strides, or merges axes that are not adjacent in memory",
        factors=lambda at: [at.views(), at.paths, levels(TOTAL, [TINY, SMALL, MEDIUM])],
        ranks=(1, 2, 3, 4, 8),
        strength=2,
        most=56,
        at_smoke=14,
    ),
    Crossing(
        name="views × inputs",
        catches="a kernel that looks at one input's strides, and assumes the same of the others",
        factors=lambda at: [at.full_inputs, _one_view(at), CHEAP],
        ranks=(2, 4),
        most=42,
        at_smoke=7,
    ),
    Crossing(
        name="views × lists",
        catches="a kernel that looks at the strides of only some tensors of a list",
        # Which tensors of a list are views is left to chance, so each path and view comes often.
        factors=lambda at: [
            only_if(at.has_lists),
            at.views(),
            at.paths,
            levels(TOTAL, [TINY, SMALL, MEDIUM]),
        ],
        ranks=(2, 3, 4),
        strength=3,
        most=256,
    ),
    Crossing(
        name="views × choices",
        catches="an option, such as a transposed operand, whose own loop ignores the strides",
        factors=lambda at: [at.if_it_computes, at.views(), at.options_together, CHEAP],
        strength=2,
        most=28,
    ),
    Crossing(
        name="views × choices × paths of a copy",
        catches="an option, such as new leading axes, that makes new strides from the sizes alone",
        factors=lambda at: [
            only_if(at.table.moves_data),
            at.busy_paths,
            at.other_options,
            at.views([Strides.STEPPED]),
            {TOTAL: TINY},
        ],
        ranks=(3,),
        strength=2,
        most=21,
    ),
    Crossing(
        name="views × values",
        catches="a loop for views with arithmetic of its own, which gets some values wrong",
        factors=lambda at: [
            at.if_it_computes,
            at.full_inputs,
            at.classes + at.aims,
            at.views(),
            CHEAP,
        ],
        strength=2,
        most=16,
        is_about_shapes=False,
        is_spare=True,
    ),
    Crossing(
        name="views × unit axes",
        catches="a kernel that trusts the stride of an axis of size 1, though that may be anything",
        factors=lambda at: [
            at.each_unit_axis,
            at.views([Strides.PERMUTED, Strides.STEPPED]),
            at.paths,
        ],
        ranks=(2, 3, 4),
        strength=2,
        most=18,
        at_smoke=1,
        is_spare=True,
    ),
    Crossing(
        name="offset views × unit axes × paths",
        catches="the same on a fast path, which an offset view reaches as it counts as contiguous",
        factors=lambda at: [at.views([Strides.OFFSET]), at.each_unit_axis, at.paths],
        ranks=(2, 3, 4),
        strength=3,
        most=24,
        at_smoke=1,
        is_spare=True,
    ),
]
