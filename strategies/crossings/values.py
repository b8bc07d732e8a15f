"""The crossings of hard values with parameters, paths, inputs and places."""

from functools import partial

from opcert.reference.domain.forms import Values
from opcert.strategies.crossings import specials
from opcert.strategies.crossings.at_rank import AtRank, only_if
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.factors.contents import HARD_CLASSES, MAY_REPEAT, SPOT, values
from opcert.strategies.factors.covering import packed
from opcert.strategies.factors.rows import Row, at_strength, cross, levels
from opcert.strategies.factors.sizes import (
    CHEAP,
    LIMIT,
    MEDIUM,
    ODD,
    ROOMY,
    SIZE_CLASSES,
    TOTAL,
    Span,
    exactly,
    size,
    size_classes,
)
from opcert.strategies.recipe import Spot

OfValues = partial(Crossing, is_about_shapes=False)

#: Every 16-bit value meets each combination of the parameters, if there are no more than this.
_MOST_SETTINGS_FOR_16_BITS = 24
_MANY_ROWS, _SHORT_ROW = Span(512, 1024), Span(33, 64)


def _plain(at: AtRank) -> Row:
    """No input is broadcast, and there is a body of whole vectors and then a tail."""
    return at.full_inputs | {TOTAL: MEDIUM} | ODD


def _classes_and_aims(at: AtRank) -> list[Row]:
    """An aim starts from random values. A pattern for rows keeps little of them, so one will do."""
    starts = [Values.ORDINARY]
    if not at.has_row_patterns:
        starts += [Values.WIDE, Values.WHOLE]
    return at.classes + [at.table.holding(start, aim) for aim in at.hints.aims for start in starts]


def _crossed_special_values(at: AtRank) -> Row:
    """The 16 special values, with room for all 16³ combinations if there are several inputs."""
    shape = (256, 16) if len(at.space.data) > 1 else (33,)
    return at.full_inputs | at.table.holding(Values.CROSSED) | exactly(shape)


def _landmarks_and_aims(at: AtRank) -> list[Row]:
    return at.aims + (at.holding(Values.LANDMARKS) if at.hints.landmarks else [])


def _hard_pairs(at: AtRank) -> list[Row]:
    """Any two inputs hold any two hard classes."""
    if len(at.space.data) < 2 or at.table.moves_data:
        return []
    return at_strength(2, [levels(values(i), HARD_CLASSES) for i in at.space.data])


def _extreme_tensor_and_scalar(at: AtRank) -> list[Row]:
    extremes = [Values.HUGE, Values.TINY]
    tensors = [row for i in at.space.data for row in levels(values(i), extremes)]
    scalars = [row for i in at.space.scalars for row in at.parameters.scalar_holding(i, extremes)]
    return [] if at.table.moves_data else cross(tensors, scalars)


def _settings_for_16_bits(at: AtRank) -> list[Row]:
    """As many settings of the parameters as cases of 2^16 elements can afford."""
    parameters = at.parameters
    if at.table.moves_data:
        return [parameters.default]
    if len(at.space.data) > 1:
        return parameters.default_and_changed
    if len(parameters.listed_together) <= _MOST_SETTINGS_FOR_16_BITS:
        return parameters.listed_together
    is_16_bits = at.space.dtype.itemsize == 2
    return parameters.default_and_changed + (parameters.listed_alone if is_16_bits else [])


def _for_rare_values(at: AtRank) -> list[Row]:
    """None if the inputs are so narrow that every pattern is tried anyway."""
    if at.table.moves_data or sum(dtype.itemsize for dtype in at.space.data_dtypes.values()) <= 2:
        return []
    if at.has_row_patterns:
        return at.holding(Values.WIDE, Values.LANDMARKS, Values.HUGE) + at.aims
    return at.holding(Values.WIDE, Values.LANDMARKS) + at.aims


def _among(at: AtRank, others: Values) -> Row:
    return _plain(at) | at.parameters.default | at.table.holding(others)


CROSSINGS = [
    OfValues(
        name="values × parameters",
        catches="a fast path, chosen by a parameter, that is wrong for one class of values",
        factors=lambda at: [_plain(at), _classes_and_aims(at), at.parameters.corners],
        strength=2,
        most=64,
        at_smoke=30,
    ),
    OfValues(
        name="special values × corners × tails",
        catches="a tail that lacks a shortcut, such as not reading a term whose factor is 0",
        factors=lambda at: [
            at.if_it_computes,
            _plain(at) | at.table.holding(Values.SPECIAL),
            at.parameters.corners,
        ],
        most=16,
    ),
    OfValues(
        name="special values × listed parameters",
        catches="a shortcut that is right only for finite values, such as 0 · x = 0 or x^0.5 = √x",
        factors=lambda at: [_crossed_special_values(at), at.parameters.one_hard],
        most=128,
        at_smoke=30,
    ),
    OfValues(
        name="special values × pairs of hard scalars",
        catches="the same, where two scalar inputs must both be hard, such as NaN and a subnormal",
        factors=lambda at: [
            only_if(len(at.space.scalars) > 1),
            _crossed_special_values(at),
            at.parameters.listed_together,
        ],
        most=128,
        is_spare=True,
    ),
    OfValues(
        name="landmarks × listed parameters",
        catches="a threshold or a tie that is wrong at one value of a parameter",
        factors=lambda at: [_plain(at), at.parameters.listed_together, _landmarks_and_aims(at)],
        strength=2,
        most=64,
        at_smoke=24,
    ),
    OfValues(
        name="borderline parameters",
        catches="a kernel that compares a parameter with 0 or 1 within a tolerance, or narrows it",
        factors=lambda at: [_plain(at), at.parameters.borderline, at.aims or [{}]],
        most=32,
        at_smoke=16,
    ),
    OfValues(
        name="borderline scalars × special values",
        catches="a kernel that takes -0 for a factor that is not zero",
        factors=lambda at: [
            only_if(at.space.scalars),
            _crossed_special_values(at),
            at.parameters.borderline,
        ],
        most=16,
        at_smoke=4,
    ),
    OfValues(
        name="values × paths",
        catches="a path that has arithmetic of its own, and gets one class of values wrong",
        factors=lambda at: [at.classes + at.aims, at.paths, CHEAP],
        ranks=(1, 2),
        strength=2,
        most=48,
        at_smoke=6,
    ),
    OfValues(
        name="values × choices",
        catches="an option, such as a way of rounding or a large window, with its own arithmetic",
        factors=lambda at: [at.if_it_computes, {TOTAL: ROOMY}, at.classes, at.options_together],
        strength=2,
        most=128,
        is_spare=True,
    ),
    OfValues(
        name="aims × choices",
        catches="the same, where it takes a hard case, and any other option would hide the fault",
        factors=lambda at: [_plain(at), at.aims, at.other_options],
        strength=2,
        most=160,
    ),
    OfValues(
        name="aims × parameters × absent inputs",
        catches="a kernel for calls with no mask or bias, which is wrong in one hard case",
        factors=lambda at: [
            _plain(at),
            at.aims,
            at.parameters.corners,
            at.questions.without_optional_inputs or [],
        ],
        # Each head or matrix of a batch gets a pattern of its own.
        ranks=(4,),
        strength=2,
        most=64,
    ),
    OfValues(
        name="patterns × paths × lengths of row",
        catches="a sum or a search down columns, or along short rows, with a method of its own",
        factors=lambda at: [
            only_if(at.has_row_patterns),
            at.usual_options,
            at.aims + at.holding(Values.HUGE),
            at.each_axis(Span(5, 16), Span(257, 1024)),
            at.paths,
        ],
        strength=3,
        most=80,
        at_smoke=2,
    ),
    OfValues(
        name="patterns × long rows × choices",
        catches="a sum or a search that combines its partial results wrongly",
        factors=lambda at: [
            only_if(at.has_row_patterns or at.options),
            at.full_inputs | ODD,
            at.aims,
            at.each_axis(SIZE_CLASSES[-1]),
            at.paths_and_options,
        ],
        ranks=(1,),
        strength=3,
        most=96,
        at_smoke=2,
    ),
    OfValues(
        name="wide values × long axes × choices",
        catches="precision that a long axis loses, which the exact sums of a filler do not show",
        factors=lambda at: [
            only_if(at.has_row_patterns or at.hints.filler is Values.WHOLE),
            at.if_it_computes,
            at.full_inputs | at.table.holding(Values.WIDE),
            at.paths_and_options,
            at.each_axis(Span(257, 1024)),
        ],
        ranks=(1,),
        strength=2,
        most=48,
    ),
    OfValues(
        name="values × lengths of row",
        catches="a special value that is lost between the partial results of a row",
        factors=lambda at: [
            only_if(at.has_row_patterns),
            at.full_inputs,
            at.each_axis(*size_classes(5)),
            at.holding(Values.MIXED, Values.SPECIAL, Values.WHOLE, Values.ORDINARY),
        ],
        ranks=(1,),
        strength=2,
        most=24,
        at_smoke=1,
        is_spare=True,
    ),
    OfValues(
        name="special values × many rows",
        catches="a kernel for hundreds of short rows, whose starting value hides NaN or infinity",
        factors=lambda at: [
            only_if(at.has_row_patterns and len(at.space.data) == 1 and at.rank == 2),
            at.table.holding(Values.SPECIAL),
            at.forms,
            [{size(axis): _MANY_ROWS, size(1 - axis): _SHORT_ROW} for axis in (0, 1)],
        ],
        strength=2,
        most=24,
        is_spare=True,
    ),
    OfValues(
        name="patterns × rows of 2^16",
        catches="a 16-bit count of like elements, which wraps to exactly 0",
        factors=lambda at: [
            only_if(at.has_row_patterns),
            at.full_inputs,
            at.aims + at.holding(Values.ZERO, Values.ONE),
            exactly((LIMIT,)),
        ],
        ranks=(1,),
        most=10,
    ),
    OfValues(
        name="every value of 16 bits",
        catches="a fault at a few isolated values, such as one wrong entry of a table",
        factors=lambda at: [specials.every_bit_pattern(at), _settings_for_16_bits(at)],
        strength=2,
        most=_MOST_SETTINGS_FOR_16_BITS,
        at_smoke=2,
    ),
    OfValues(
        name="values of two inputs",
        catches="an intermediate result that overflows or underflows, as in huge · huge · tiny",
        factors=lambda at: [_plain(at), at.holding(Values.ORDINARY)[0], packed(_hard_pairs(at))],
        most=64,
        at_smoke=4,
        is_spare=True,
    ),
    OfValues(
        name="values of an input and a scalar",
        catches="the same, where one factor is a scalar input",
        factors=lambda at: [_among(at, Values.ORDINARY), _extreme_tensor_and_scalar(at)],
        most=24,
        at_smoke=2,
        is_spare=True,
    ),
    OfValues(
        name="each special value × where it sits",
        catches="a special value that is handled in the body, say, but not in the tail",
        factors=lambda at: [
            _among(at, Values.ORDINARY),
            specials.each_special_value(at),
            levels(SPOT, Spot),
        ],
        ranks=(1,),
        most=64,
        at_smoke=6,
        is_spare=True,
    ),
    OfValues(
        name="each special value throughout",
        catches="a tail with a formula of its own, or a maximum that starts from a finite number",
        # Beside a pattern for rows, another special value would hide this one.
        factors=lambda at: [
            _among(at, Values.ONE if at.has_row_patterns else Values.CROSSED),
            specials.each_special_value(at),
        ],
        ranks=(1,),
        most=64,
        at_smoke=6,
    ),
    OfValues(
        name="each special value × paths",
        catches="the same, on a path for several long rows or columns",
        factors=lambda at: [
            only_if(at.has_row_patterns),
            _among(at, Values.ONE) | {TOTAL: ROOMY},
            specials.each_special_value(at),
            at.paths[:2],
        ],
        strength=2,
        most=48,
        at_smoke=2,
        is_spare=True,
    ),
    OfValues(
        name="each special value as a scalar",
        catches="a path for an input of one element, which has a formula of its own",
        factors=lambda at: [_among(at, Values.MIXED), specials.each_special_value_as_a_scalar(at)],
        ranks=(1,),
        most=168,
        at_smoke=6,
    ),
    OfValues(
        name="a mask of one element × choices",
        catches="a shortcut for a single condition, which misreads it at one of its ranks",
        factors=lambda at: [specials.each_truth_as_a_scalar(at), at.options or [{}]],
        strength=2,
        most=16,
    ),
    OfValues(
        name="many hard values",
        catches="an error at rare values, where the inputs are too wide to try every pattern",
        factors=lambda at: [
            at.full_inputs | exactly((255, 257)) | {MAY_REPEAT: False},
            _for_rare_values(at),
            at.parameters.default_and_changed,
        ],
        strength=2,
        most=8,
        at_smoke=1,
        is_spare=True,
    ),
]
