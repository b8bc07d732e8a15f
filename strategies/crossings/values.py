"""The crossings of hard values, with the parameters, paths and places that they meet."""

from collections.abc import Iterator
from math import prod

from opcert.reference.domain.forms import Values
from opcert.strategies.crossings.crossing import CHEAP, LIMIT, Crosser, Crossing
from opcert.strategies.crossings.sizes import each_axis
from opcert.strategies.factors.answers import source_of
from opcert.strategies.factors.contents import SHOWING, SPOT, TURN, values
from opcert.strategies.factors.rows import Row, at_strength, cross, in_turn, levels
from opcert.strategies.factors.sizes import RANK, ROUNDING, SPANS, TOTAL, Rounding, exactly
from opcert.strategies.recipe import Spot
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Formed, tensors_of

#: A body of whole vectors, and then a tail.
_ROOMY: Row = {TOTAL: 1 << 9, ROUNDING: Rounding.ODD}
#: Each gives some input of some family 65,536 elements.
_WITH_ROOM_FOR_16_BITS = (256, 256), (LIMIT, 2), (2, LIMIT), (LIMIT,)


def of_parameters(crosser: Crosser) -> Iterator[Crossing]:
    table, parameters, operator = crosser.table, crosser.parameters, crosser.space.operator
    plain, aimed = crosser.whole | _ROOMY, _aimed(crosser)
    held = list(map(table.holding, table.classes))
    backgrounds = [Values.ORDINARY, Values.WIDE, Values.WHOLE][
        : 1 if operator.hints.filler_aim else 3
    ]
    held += [table.holding(level, aim) for aim in operator.hints.aims for level in backgrounds]
    rows = cross(plain, held, parameters.corners)
    yield Crossing("values × parameters", rows, 8 if table.moves else 50)

    # This has room for every combination of three inputs' special values.
    crossed = table.holding(Values.CROSSED) | exactly((256, 16) if len(table.dtypes) > 1 else (33,))
    marked = [table.holding(Values.LANDMARKS)] * bool(operator.hints.landmarks)
    rows = cross(plain, [crossed, *marked], parameters.every)
    rows += in_turn(cross(plain, parameters.every), aimed, 8 if len(parameters.every) <= 32 else 1)
    yield Crossing("special values × listed parameters", rows, 16 if table.moves else 70)

    rows = in_turn(cross(plain, parameters.borderline), aimed or [table.holding(SHOWING)])
    rows += cross(plain, crossed, parameters.borderline if crosser.space.scalars else [])
    yield Crossing("borderline parameters", rows, 24)


def of_paths(crosser: Crosser) -> Crossing:
    table, aimed, rows = crosser.table, _aimed(crosser), list[Row]()
    for rank, most in crosser.by_rank(2, 4):
        rows += crosser.on_paths(rank, [*map(table.holding, table.classes), *aimed], most)
    if crosser.space.operator.hints.filler_aim:  # the aims are then patterns for rows of any length
        one, two = table.nearest_rank(1), table.nearest_rank(2)
        rows += crosser.on_paths(two, cross(crosser.usual, aimed, each_axis(two, SPANS[1::3])), 4)
        choices = [level for own in table.questions[one].unranked for level in own] or [{}]
        long = cross(crosser.whole, aimed, {RANK: one}, each_axis(one, SPANS[-1:]))
        rows += in_turn(long, choices, 10) if len(choices) > 20 else cross(long, choices)
        everyday = map(table.holding, [Values.MIXED, Values.SPECIAL, Values.WHOLE, Values.ORDINARY])
        rows += cross(crosser.whole, list(everyday), {RANK: one}, each_axis(one, SPANS[1:]))
        # A 16-bit count of like elements wraps to exactly 0.
        alike = [table.holding(Values.ZERO), table.holding(Values.ONE)]
        rows += cross(crosser.whole, [*aimed, *alike], exactly((LIMIT,)))
    return Crossing("values × paths", cross(table.dense, CHEAP, rows), 10)


def of_inputs(crosser: Crosser) -> Iterator[Crossing]:
    """For operators that compute."""
    table, space, parameters = crosser.table, crosser.space, crosser.parameters
    plain = crosser.whole | _ROOMY | table.holding(Values.ORDINARY)
    each = [levels(values(i), table.classes[2:-1]) for i in space.data]
    rows = cross(plain, at_strength(2, each) if len(each) > 1 else [])
    extremes = [Values.HUGE, Values.TINY]
    for i in space.scalars:
        apart = [row for k in space.data for row in levels(values(k), extremes)]
        rows += cross(plain, parameters.default, apart, parameters.scalar(i, extremes))
    yield Crossing("values of two inputs", rows, 6)
    yield Crossing("each special value × where it sits", list(_each_special(crosser)), 22)
    if sum(dtype.itemsize for dtype in table.dtypes.values()) > 2:
        dense = [*map(table.holding, (Values.WIDE, Values.LANDMARKS)), *_aimed(crosser)]
        dense += [table.holding(Values.HUGE)] * bool(space.operator.hints.filler_aim)
        rows = cross(crosser.whole, exactly((255, 257)), dense, parameters.ends)
        # Crossing three inputs' special values leaves many elements open. These are judged.
        sample = 2 if space.operator.hints.filler_aim else len(rows)
        yield Crossing("many hard values", rows, sample * (len(space.data) > 2))


def of_every_value(crosser: Crosser) -> Crossing:
    """All patterns of each 16-bit input, all pairs of 8-bit ones, and a spread of wider ones."""
    table, space, sets, rows = crosser.table, crosser.space, crosser.parameters.every, list[Row]()
    if table.moves or len(space.data) > 1:
        sets = crosser.parameters.ends[: 1 if table.moves else 2]
    elif len(sets) > 24:
        sets = [*crosser.parameters.ends, *crosser.parameters.alone]
    whole = table.dense.copy()
    for questions in table.questions.values():
        whole |= questions.simplest
    roomy = [space.form(shape, Choice.simplest) for shape in _WITH_ROOM_FOR_16_BITS]
    for i in space.data:
        sizes = [min(_size(formed, i), LIMIT) for formed in roomy]
        shape = roomy[sizes.index(max(sizes))].shape
        held = table.holding(Values.ORDINARY) | {values(i): Values.EVERY}
        rows += cross(whole, exactly(shape), held, sets)
    if len(space.data) > 1 and all(dtype.itemsize == 1 for dtype in table.dtypes.values()):
        rows += cross(whole, exactly((256, 256)), table.holding(Values.EVERY), sets[0])
    sample = 1 if table.moves else 4 if len(space.data) > 2 else 2
    return Crossing("every value of 16 bits", rows, sample)


def _aimed(crosser: Crosser) -> list[Row]:
    return [crosser.table.holding(SHOWING, aim) for aim in crosser.space.operator.hints.aims]


def _each_special(crosser: Crosser) -> Iterator[Row]:
    """Throughout an input, alone among ordinary values, and in an input of one element."""
    table, data, operator = crosser.table, crosser.space.data, crosser.space.operator
    plain = crosser.whole | crosser.parameters.default | _ROOMY | {RANK: table.nearest_rank(1)}
    # In a row, any other special value would hide this one.
    others = table.holding(Values.ONE if operator.hints.filler_aim else Values.CROSSED)
    # At a landmark, a path for one element may have a formula of its own, for operands of any size.
    beside = list(
        map(table.holding, [Values.MIXED, *[Values.BITS] * bool(operator.hints.landmarks)])
    )
    choices = cross(*table.questions[plain[RANK]].unranked)
    for i in data:
        each = cross({values(i): Values.EACH, SPOT: None}, levels(TURN, table.turns(i)))
        if len(data) > 1 or operator.hints.filler_aim:
            yield from cross(plain, others, each)
        if operator.hints.filler_aim:
            rows = cross(plain, others, each, {TOTAL: 1 << 11})
            yield from crosser.on_paths(table.nearest_rank(2), rows, 2)
        yield from in_turn(cross(plain, table.holding(Values.ORDINARY), each), levels(SPOT, Spot))
        for path in _with_one_element(crosser, plain[RANK], i):
            yield from in_turn(cross(plain, beside, path, each), choices)


def _with_one_element(crosser: Crosser, rank: int, position: int) -> Iterator[Row]:
    """The paths on which this input has one element and another has more."""
    questions, data = crosser.table.questions[rank], crosser.space.data
    for path in questions.paths[:16]:
        formed = crosser.space.unfitted((2,) * rank, source_of(questions.simplest | path, min))
        single = [i for i in data if formed.form.inputs and _size(formed, i) == 1]
        if position in single and single != data:
            yield path | dict.fromkeys(map(values, single), Values.ORDINARY)


def _size(formed: Formed, position: int) -> int:
    return max((prod(data.shape) for data in tensors_of(formed.form.inputs[position])), default=0)
