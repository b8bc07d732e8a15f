"""The crossings of hard values, with the paths, inputs and places that they meet."""

from collections.abc import Iterator
from itertools import chain
from math import prod

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.crossings.crossing import BODY_AND_TAIL, CHEAP, LIMIT, Crosser, Crossing
from opcert.strategies.factors.answers import answerer_for
from opcert.strategies.factors.contents import HARD_CLASSES, MAY_REPEAT, SPECIAL_INDEX, SPOT, values
from opcert.strategies.factors.rows import Row, at_strength, cross, in_turn, levels
from opcert.strategies.factors.sizes import (
    RANK,
    ROOMY,
    SIZE_CLASSES,
    TOTAL,
    Span,
    each_axis,
    exactly,
    size_classes,
)
from opcert.strategies.recipe import Spot
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.constraints import tensors_of
from opcert.strategies.valid.fitting import Formed
from opcert.strategies.valid.space import Space

_16_BIT_PATTERNS = 1 << 16
#: Which of these main shapes gives an input room for them all depends on the shape family.
_SHAPES_FOR_16_BITS = (256, 256), (_16_BIT_PATTERNS, 2), (2, _16_BIT_PATTERNS), (_16_BIT_PATTERNS,)
#: Every 16-bit value meets each combination of the parameters, if there are no more than this.
_MOST_SETTINGS_FOR_16_BITS = 24
#: A long row meets each option, if there are no more than this. Otherwise it meets half this many.
_MOST_OPTIONS_ON_LONG_ROWS = 20
#: So many paths are searched for those on which an input has one element.
_PATHS_SEARCHED = 16


def on_paths(crosser: Crosser) -> Crossing:
    """For a path that has arithmetic of its own, and gets one class of values wrong."""
    rows: list[Row] = []
    for rank, most_paths in crosser.paths_by_rank({1: 2, 2: 4}):
        rows += crosser.on_paths(rank, crosser.each_class + crosser.each_aim, most_paths)
    if crosser.has_row_patterns:
        rows += _rows_of_each_length(crosser)
    rows = cross(crosser.table.contiguous, CHEAP, rows)
    return Crossing("values × paths", rows, rows_at_smoke=10)


def _rows_of_each_length(crosser: Crosser) -> list[Row]:
    """For a sum or a search that combines its partial results wrongly, which needs a long row."""
    table = crosser.table
    aims = crosser.each_aim
    rank = table.nearest_rank(2)
    short_and_long = each_axis(rank, [Span(5, 16), Span(257, 1024)])
    rows = crosser.on_paths(rank, cross(crosser.usual_options, aims, short_and_long), most_paths=4)

    rank = table.nearest_rank(1)
    one_row = crosser.full_inputs | {RANK: rank}
    longest = cross(one_row, aims, each_axis(rank, [SIZE_CLASSES[-1]]))
    options = list(chain(*table.questions[rank].not_about_axes)) or [{}]
    if len(options) <= _MOST_OPTIONS_ON_LONG_ROWS:
        rows += cross(longest, options)
    else:
        rows += in_turn(longest, options, per_row=_MOST_OPTIONS_ON_LONG_ROWS // 2)

    classes = [Values.MIXED, Values.SPECIAL, Values.WHOLE, Values.ORDINARY]
    rows += cross(one_row, list(map(table.holding, classes)), each_axis(rank, size_classes(5)))

    # A 16-bit count of 2^16 like elements wraps to exactly 0.
    all_alike = [table.holding(Values.ZERO), table.holding(Values.ONE)]
    return rows + cross(crosser.full_inputs, aims + all_alike, exactly((LIMIT,)))


def every_16_bit_value(crosser: Crosser) -> Crossing:
    """For a fault at a few isolated values, such as one wrong entry of a table.

    It has all patterns of each 16-bit input, all pairs of 8-bit inputs, and a spread of wider ones.
    """
    table = crosser.table
    space = crosser.space
    settings = _settings_for_16_bits(crosser)
    plain = table.contiguous | crosser.simplest_form | {MAY_REPEAT: False}
    rows: list[Row] = []
    for i in space.data:
        contents = table.holding(Values.ORDINARY) | {values(i): Values.EVERY}
        rows += cross(plain, exactly(_shape_for_16_bits(space, i)), contents, settings)
    if len(space.data) > 1 and all(dtype.itemsize == 1 for dtype in space.data_dtypes.values()):
        rows += cross(plain, exactly((256, 256)), table.holding(Values.EVERY), settings[0])

    if table.moves_data:
        at_smoke = 1
    elif len(space.data) <= 2:
        at_smoke = 2
    else:
        at_smoke = 4
    return Crossing("every value of 16 bits", rows, at_smoke)


def _settings_for_16_bits(crosser: Crosser) -> list[Row]:
    """As many settings of the parameters as cases of 2^16 elements can afford."""
    parameters = crosser.parameters
    if crosser.table.moves_data:
        return [parameters.default]
    if len(crosser.space.data) > 1:
        return parameters.default_and_changed
    if len(parameters.listed_together) > _MOST_SETTINGS_FOR_16_BITS:
        return parameters.default_and_changed + parameters.listed_alone
    return parameters.listed_together


def _shape_for_16_bits(space: Space, position: int) -> Shape:
    """The first main shape that gives an input room for every pattern, or else for most of them."""

    def room(formed: Formed) -> int:
        return min(_elements(formed, position), _16_BIT_PATTERNS)

    forms = [space.form(shape, Choice.simplest) for shape in _SHAPES_FOR_16_BITS]
    return max(forms, key=room).shape


def of_two_inputs(crosser: Crosser) -> Crossing:
    """For an intermediate result that overflows or underflows, as in huge · huge · tiny."""
    space = crosser.space
    parameters = crosser.parameters
    plain = crosser.full_inputs | BODY_AND_TAIL | crosser.table.holding(Values.ORDINARY)
    rows: list[Row] = []
    if len(space.data) > 1:
        pairs = at_strength(2, [levels(values(i), HARD_CLASSES) for i in space.data])
        rows += cross(plain, pairs)
    extremes = [Values.HUGE, Values.TINY]
    extreme_tensor = [row for i in space.data for row in levels(values(i), extremes)]
    for i in space.scalars:
        extreme_scalar = parameters.scalar_holding(i, extremes)
        rows += cross(plain, parameters.default, extreme_tensor, extreme_scalar)
    return Crossing("values of two inputs", rows, rows_at_smoke=6)


def each_special_value(crosser: Crosser) -> Crossing:
    """For a special value that is handled in one place only: in the body, say, but not the tail."""
    rows = [row for i in crosser.space.data for row in _special_values_of(crosser, i)]
    return Crossing("each special value × where it sits", rows, rows_at_smoke=22)


def _special_values_of(crosser: Crosser, position: int) -> Iterator[Row]:
    """Each special value of one input: throughout it, alone in it, and as its only element."""
    table = crosser.table
    rank = table.nearest_rank(1)
    plain = crosser.full_inputs | crosser.parameters.default | BODY_AND_TAIL | {RANK: rank}
    indices = levels(SPECIAL_INDEX, range(table.special_count(position)))
    each_value = cross({values(position): Values.EACH, SPOT: None}, indices)

    if crosser.has_row_patterns:
        # The other inputs hold ones, since another special value in the row would hide this one.
        throughout = cross(plain, table.holding(Values.ONE), each_value)
        yield from throughout
        several_rows = cross(throughout, {TOTAL: ROOMY})
        yield from crosser.on_paths(table.nearest_rank(2), several_rows, most_paths=2)
    elif len(crosser.space.data) > 1:
        yield from cross(plain, table.holding(Values.CROSSED), each_value)

    among_ordinary = cross(plain, table.holding(Values.ORDINARY), each_value)
    yield from in_turn(among_ordinary, levels(SPOT, Spot))

    other_inputs = [table.holding(Values.MIXED)]
    if crosser.space.operator.hints.landmarks:
        # A scalar at a landmark may select another formula, which must hold for any magnitude.
        other_inputs.append(table.holding(Values.BITS))
    options = cross(*table.questions[rank].not_about_axes)
    for path in _paths_with_one_element(crosser, rank, position):
        yield from in_turn(cross(plain, other_inputs, path, each_value), options)


def _paths_with_one_element(crosser: Crosser, rank: int, position: int) -> Iterator[Row]:
    """The paths on which this input has one element and another has more.

    Any other input of one element gets an ordinary value, so that it hides nothing.
    """
    space = crosser.space
    questions = crosser.table.questions[rank]
    for path in questions.paths[:_PATHS_SEARCHED]:
        answerer = answerer_for(questions.simplest | path, randint=min)
        formed = space.unconstrained_form((2,) * rank, answerer)
        if not formed.form.inputs:  # the family refused these answers
            continue
        single = [i for i in space.data if _elements(formed, i) == 1]
        if position in single and single != space.data:
            yield path | dict.fromkeys(map(values, single), Values.ORDINARY)


def many_hard_values(crosser: Crosser) -> Crossing:
    """For an error at rare values, where the inputs are too wide for every pattern to be tried."""
    table = crosser.table
    space = crosser.space
    contents = [table.holding(Values.WIDE), table.holding(Values.LANDMARKS), *crosser.each_aim]
    if crosser.has_row_patterns:
        contents.append(table.holding(Values.HUGE))
    rows: list[Row] = []
    if sum(dtype.itemsize for dtype in space.data_dtypes.values()) > 2:
        settings = crosser.parameters.default_and_changed
        rows = cross(
            crosser.full_inputs, exactly((255, 257)), {MAY_REPEAT: False}, contents, settings
        )

    # `smoke` needs these only from three inputs on, whose special values leave most elements open.
    at_smoke = 0
    if len(space.data) > 2:
        at_smoke = 2 if crosser.has_row_patterns else len(rows)
    return Crossing("many hard values", rows, at_smoke)


def _elements(formed: Formed, position: int) -> int:
    """How many elements an input has. For a list, how many its largest tensor has."""
    return max((prod(data.shape) for data in tensors_of(formed.form.inputs[position])), default=0)
