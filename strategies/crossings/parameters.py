"""The crossings of attributes and scalar inputs with hard values."""

from opcert.reference.domain.forms import Values
from opcert.strategies.crossings.crossing import BODY_AND_TAIL, Crosser, Crossing
from opcert.strategies.factors.contents import FILLER
from opcert.strategies.factors.rows import Row, cross, in_turn
from opcert.strategies.factors.sizes import exactly

#: With no more settings of the parameters than this, each meets up to eight aims, and not just one.
_FEW_SETTINGS = 32


def on_each_class_of_values(crosser: Crosser) -> Crossing:
    """For a fast path, chosen by a parameter, that is wrong for one class of values."""
    table = crosser.table
    # An aim starts from random values. A pattern for rows keeps little of them, so one class does.
    starts = [Values.ORDINARY]
    if not crosser.has_row_patterns:
        starts += [Values.WIDE, Values.WHOLE]
    aims = crosser.space.operator.hints.aims
    aimed = [table.holding(start, aim) for aim in aims for start in starts]
    contents = crosser.each_class + aimed
    rows = cross(crosser.full_inputs, BODY_AND_TAIL, contents, crosser.parameters.corners)
    return Crossing("values × parameters", rows, rows_at_smoke=8 if table.moves_data else 50)


def on_special_values(crosser: Crosser) -> Crossing:
    """For a shortcut that is right only for finite values, such as 0 · x = 0 or x^0.5 = √x."""
    table = crosser.table
    settings = crosser.parameters.listed_together
    plain = crosser.full_inputs | BODY_AND_TAIL
    contents = [_crossed_special_values(crosser)]
    if crosser.space.operator.hints.landmarks:
        contents.append(table.holding(Values.LANDMARKS))
    rows = cross(plain, contents, settings)
    aims_per_setting = 8 if len(settings) <= _FEW_SETTINGS else 1
    rows += in_turn(cross(plain, settings), crosser.each_aim, aims_per_setting)
    at_smoke = 16 if table.moves_data else 70
    return Crossing("special values × listed parameters", rows, at_smoke)


def borderline(crosser: Crosser) -> Crossing:
    """For a kernel that compares a parameter with 0 or 1 within a tolerance, or narrows it."""
    settings = crosser.parameters.borderline
    plain = crosser.full_inputs | BODY_AND_TAIL
    rows = in_turn(cross(plain, settings), crosser.each_aim or [crosser.table.holding(FILLER)])
    if crosser.space.scalars:
        rows += cross(plain, _crossed_special_values(crosser), settings)
    return Crossing("borderline parameters", rows, rows_at_smoke=24)


def _crossed_special_values(crosser: Crosser) -> Row:
    """The 16 special values, with room for all 16³ combinations if there are several inputs."""
    shape = (256, 16) if len(crosser.space.data) > 1 else (33,)
    return crosser.table.holding(Values.CROSSED) | exactly(shape)
