"""The rows that put each special value, or every 16-bit value, in each input."""

from collections.abc import Iterator
from math import prod

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.crossings.at_rank import AtRank
from opcert.strategies.factors.answers import answerer_for
from opcert.strategies.factors.contents import MAY_REPEAT, SPECIAL_INDEX, SPOT, values
from opcert.strategies.factors.rows import Row, cross, in_turn, levels
from opcert.strategies.factors.sizes import exactly
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.constraints import tensors_of
from opcert.strategies.valid.fitting import Formed
from opcert.strategies.valid.space import Space

_16_BIT_PATTERNS = 1 << 16
#: Which of these main shapes gives an input room for them all depends on the shape family.
_SHAPES_FOR_16_BITS = (256, 256), (_16_BIT_PATTERNS, 2), (2, _16_BIT_PATTERNS), (_16_BIT_PATTERNS,)
#: So many paths are searched for those on which an input has one element.
_PATHS_SEARCHED = 16


def each_special_value(at: AtRank, position: int | None = None) -> list[Row]:
    """One input is filled with each of its special values in turn. By default, each input is."""
    if at.table.moves_data:
        return []
    rows = []
    for i in at.space.data if position is None else [position]:
        indices = levels(SPECIAL_INDEX, range(at.table.special_count(i)))
        rows += cross({values(i): Values.EACH, SPOT: None}, indices)
    return rows


def each_special_value_as_a_scalar(at: AtRank) -> list[Row]:
    """On the paths where that input has one element, and another has more."""
    others = [Values.MIXED]
    if at.hints.landmarks:
        # A scalar at a landmark may select another formula, which must hold for any magnitude.
        others.append(Values.BITS)
    rows = []
    for i in at.space.data:
        for path in _paths_with_one_element(at, i):
            rows += cross(at.holding(*others), path, each_special_value(at, i))
    return in_turn(rows, cross(*at.questions.not_about_axes)) if rows else []


def _paths_with_one_element(at: AtRank, position: int) -> Iterator[Row]:
    """Any other input of one element gets an ordinary value, so that it hides nothing."""
    space = at.space
    for path in at.questions.paths[:_PATHS_SEARCHED]:
        answerer = answerer_for(at.questions.simplest | path, randint=min)
        formed = space.unconstrained_form((2,) * at.rank, answerer)
        if not formed.form.inputs:  # the family refused these answers
            continue
        single = [i for i in space.data if _elements(formed, i) == 1]
        if position in single and single != space.data:
            yield path | dict.fromkeys(map(values, single), Values.ORDINARY)


def every_pattern(at: AtRank) -> list[Row]:
    """All patterns of each 16-bit input, all pairs of 8-bit inputs, and a spread of wider ones."""
    table, space = at.table, at.space
    rows = []
    for i in space.data:
        contents = table.holding(Values.ORDINARY) | {values(i): Values.EVERY}
        rows.append(_whole(at, _shape_for_16_bits(space, i)) | contents)
    if len(space.data) > 1 and all(dtype.itemsize == 1 for dtype in space.data_dtypes.values()):
        rows.append(_whole(at, (256, 256)) | table.holding(Values.EVERY))
    return rows


def _whole(at: AtRank, shape: Shape) -> Row:
    """A case of this shape in the simplest form, whose values are all its own."""
    simplest = at.table.questions(at.table.nearest_rank(len(shape))).simplest
    return simplest | exactly(shape) | {MAY_REPEAT: False}


def _shape_for_16_bits(space: Space, position: int) -> Shape:
    """The first main shape that gives an input room for every pattern, or else for most of them."""

    def room(formed: Formed) -> int:
        return min(_elements(formed, position), _16_BIT_PATTERNS)

    forms = [space.form(shape, Choice.simplest) for shape in _SHAPES_FOR_16_BITS]
    return max(forms, key=room).shape


def _elements(formed: Formed, position: int) -> int:
    """How many elements an input has. For a list, how many its largest tensor has."""
    return max((prod(data.shape) for data in tensors_of(formed.form.inputs[position])), default=0)
