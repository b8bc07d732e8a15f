"""The crossings of the shapes at which kernels really run.

Libraries have kernels of their own for whole tiles, for one row at a time, as in decoding, and for
long contexts. These cases are affordable because they are gathered. One that cannot be is cut.
"""

from itertools import permutations

from opcert.specs.dtypes import DTYPES
from opcert.strategies.crossings.at_rank import AtRank, only_if
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.factors.answers import answer_named
from opcert.strategies.factors.rows import Row
from opcert.strategies.factors.sizes import (
    ALIGNED,
    LARGE,
    MOST_BOUNDED,
    TOTAL,
    Span,
    degenerate,
    exactly,
    only,
    size,
)

_FEW = Span(2, 8)
#: For the axes before those that a kernel cuts into tiles.
_BATCH = Span(2, 3)
_TILES = Span(128, 256, step=128)
_TILES_AND_TAIL = Span(129, 191, step=2)
_HEAD = Span(64, 128, step=64)
_LONG = Span(2048, 4096, step=2048)
#: Whole vectors of 8, but no whole number of any larger tile.
_LONG_WITH_TAIL = Span(2056, 4104, step=16)
_CONTEXT = Span(2048, 2304, step=256)
_PREFILL = Span(512, 768, step=256)
#: Past this, a float32 no longer holds every index, and 65,535 blocks of 256 threads are too few.
_HUGE = 1 << 24


def _costing(in_all: int, bounded: int) -> Row:
    """A case is cut if it costs several times `in_all`, or if its bounds cost more than allowed."""
    return {TOTAL: in_all, MOST_BOUNDED: bounded} | ALIGNED


_MODEST = _costing(in_all=LARGE // 2, bounded=LARGE)


def _tiled_axes(at: AtRank) -> range:
    """The last two axes, or three in a contraction. None if the family lists its own shapes."""
    count = 0 if at.space.family.in_models else 3 if at.is_contraction else 2
    return range(max(at.rank - count, 0), at.rank)


def _with_tiled_axes(at: AtRank, span: Span) -> Row:
    return {size(axis): span if axis in _tiled_axes(at) else _BATCH for axis in range(at.rank)}


def _in_tiles(at: AtRank) -> list[Row]:
    """Every axis in whole tiles, and then with a tail on each in turn."""
    whole = _with_tiled_axes(at, _TILES)
    with_a_tail = [whole | {size(axis): _TILES_AND_TAIL} for axis in _tiled_axes(at)]
    return [whole, *with_a_tail] if with_a_tail else []


def _thin_and_long(at: AtRank, is_one: bool) -> list[Row]:
    """One axis has size 1, or is short, while another is long."""
    rows = []
    for number, (thin, long) in enumerate(permutations(_tiled_axes(at), 2)):
        span = _LONG if number % 2 == is_one else _LONG_WITH_TAIL
        row = _with_tiled_axes(at, _TILES) | {size(thin): _FEW, size(long): span}
        rows.append(row | degenerate([thin], length=1) if is_one else row)
    return rows


def _long_contexts(at: AtRank) -> list[Row]:
    """One axis is long, as the keys are, and one of the last two has the size of a head.

    The axis before both has two items, for the heads, and any earlier axes have one.
    """
    rows = []
    for long in reversed(_tiled_axes(at)):
        head = at.rank - 2 if long == at.rank - 1 else at.rank - 1
        row = {size(axis): only(2) for axis in range(at.rank)}
        row |= {size(long): _CONTEXT, size(head): _HEAD}
        rows.append(row | degenerate(range(min(long, head) - 1), length=1))
    return rows if at.rank > 1 else []


def _listed_shapes(at: AtRank) -> list[Row]:
    return [
        exactly(listed.shape) | {answer_named(name): (n,) for name, n in listed.answers.items()}
        for listed in at.space.family.in_models
        if len(listed.shape) == at.rank
    ]


def _huge(at: AtRank) -> Row:
    """The first and the last of the tiled axes hold it all, so that a sum over another is short."""
    if at.rank < 2:
        return {}
    first, last = (_tiled_axes(at) or range(at.rank))[0], at.rank - 1
    row = {size(axis): only(2) for axis in range(at.rank)}
    return row | {size(first): Span(4097, 4159, step=2), size(last): only(4096)}


def _past_2_to_the_24(dtype: str, is_spare: bool) -> Crossing:
    """An index is the same in every dtype, so the 16-bit floats, which are cheap, stand for all."""
    return Crossing(
        name=f"{dtype} past 2^24",
        catches="an index that is kept in a float32, or a grid with too few blocks",
        factors=lambda at: [
            only_if(at.space.dtype == DTYPES[dtype] and not at.space.family.in_models),
            # Several inputs of that size would take too much memory.
            only_if(len(at.space.data) == 1 or not at.is_per_element),
            at.usual_options | at.parameters.default,
            at.busy_paths,
            _huge(at),
            _costing(in_all=_HUGE, bounded=LARGE // 2),
        ],
        most=1,
        is_spare=is_spare,
    )


CROSSINGS = [
    _past_2_to_the_24("float16", is_spare=False),
    _past_2_to_the_24("bfloat16", is_spare=True),
    Crossing(
        name="whole tiles × forms",
        catches="a fast path for two or more whole tiles on every axis, or on all but one",
        factors=lambda at: [_in_tiles(at), at.forms, _MODEST],
        strength=2,
        most=24,
        at_smoke=1,
    ),
    Crossing(
        name="decoding × forms",
        catches="a kernel for a single row or column, such as one token times the weights",
        factors=lambda at: [_thin_and_long(at, is_one=True), at.forms, _MODEST],
        strength=2,
        most=36,
    ),
    Crossing(
        name="small batches × forms",
        catches="a kernel for a few long rows, which splits each between cores",
        factors=lambda at: [_thin_and_long(at, is_one=False), at.forms, _MODEST],
        strength=2,
        most=12,
        is_spare=True,
    ),
    Crossing(
        name="prefill × forms",
        catches="a kernel for many tiles on every axis, which orders or pipelines them",
        factors=lambda at: [
            only_if(at.is_contraction and _tiled_axes(at)),
            at.forms,
            _with_tiled_axes(at, _PREFILL),
            _costing(in_all=LARGE, bounded=LARGE),
        ],
        most=1,
    ),
    Crossing(
        name="long contexts",
        catches="a kernel that goes through thousands of keys in blocks, for several heads",
        # In causal attention no axis of the scores is independent, so the bounds may cost much.
        factors=lambda at: [
            at.usual_options,
            _long_contexts(at),
            at.busy_paths,
            _costing(in_all=_HUGE, bounded=2 * _HUGE),
        ],
        most=3,
    ),
    Crossing(
        name="shapes of models",
        catches="a fast path for the sizes that the operator has in models",
        factors=lambda at: [_listed_shapes(at), at.paths, _costing(8 * LARGE, bounded=2 * LARGE)],
        ranks=(4,),
        strength=2,
        most=10,
    ),
]
