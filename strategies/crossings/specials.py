"""The rows that put each special value, or every 16-bit value, in each input.

A row sets some factors. `values(i)` is the factor for the class of values of input i. Under the
class EACH, the input holds one special value: SPECIAL_INDEX says which, and SPOT says where.
"""

from collections.abc import Iterator
from itertools import islice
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
#: Candidate main shapes. The first that gives an input at least 65,536 elements is used.
_SHAPES_FOR_16_BITS = (256, 256), (_16_BIT_PATTERNS, 2), (2, _16_BIT_PATTERNS), (_16_BIT_PATTERNS,)
#: The most paths to search for those on which an input has a single element.
_PATHS_SEARCHED = 16


def each_special_value(at: AtRank, position: int | None = None) -> list[Row]:
    """A row for each special value of the input at `position`, or of every input for None."""
    if at.table.moves_data:
        return []
    rows = []
    for i in at.space.data if position is None else [position]:
        indices = levels(SPECIAL_INDEX, range(at.table.special_count(i)))
        rows += cross({values(i): Values.EACH, SPOT: None}, indices)  # no spot: the whole input
    return rows


def each_special_value_as_a_scalar(at: AtRank) -> list[Row]:
    """Rows in which one input is a single special value, broadcast against a larger input."""
    classes_of_others = [Values.MIXED]
    if at.hints.landmarks:
        # A kernel may have a fast path for such a scalar, as for an exponent of 2. Random bits in
        # the other input test that path at every magnitude.
        classes_of_others.append(Values.BITS)
    rows = []
    for i in at.space.data:
        for path in _paths_with_one_element(at, i):
            rows += cross(at.holding(*classes_of_others), path, each_special_value(at, i))
    # The family's other options are spread over these rows, without adding any.
    return in_turn(rows, cross(*at.questions.not_about_axes)) if rows else []


def each_truth_as_a_scalar(at: AtRank) -> list[Row]:
    """Rows in which a boolean input is a single false, or a single true, beside a larger input."""
    rows: list[Row] = []
    for i in at.space.data:
        if at.space.data_dtypes[i].kind == "b":
            first_path = list(islice(_paths_with_one_element(at, i), 1))
            rows += cross(first_path, levels(values(i), [Values.ZERO, Values.ONE]))
    return rows


def _paths_with_one_element(at: AtRank, position: int) -> Iterator[Row]:
    """The paths on which the input at `position` has one element, and some other input has more.

    Any other input of one element gets an ordinary value, as a NaN there would mask every result.
    """
    space = at.space
    for path in at.questions.paths[:_PATHS_SEARCHED]:
        # With `min` in place of a random number, any further question gets its lowest answer.
        answerer = answerer_for(at.questions.simplest | path, randint=min)
        formed = space.unconstrained_form((2,) * at.rank, answerer)
        if not formed.form.inputs:  # the family refused these answers
            continue
        single = [i for i in space.data if _elements(formed, i) == 1]
        are_all_single = single == space.data
        if position in single and not are_all_single:
            yield path | dict.fromkeys(map(values, single), Values.ORDINARY)


def every_bit_pattern(at: AtRank) -> list[Row]:
    """Rows with every value of a 16-bit input, and with every pair of values of 8-bit inputs.

    A wider input gets 65,536 evenly spaced bit patterns.
    """
    table, space = at.table, at.space
    rows = []
    for i in space.data:
        contents = table.holding(Values.ORDINARY) | {values(i): Values.EVERY}
        rows.append(_without_repeats(at, _shape_for_16_bits(space, i)) | contents)
    if len(space.data) > 1 and all(dtype.itemsize == 1 for dtype in space.data_dtypes.values()):
        rows.append(_without_repeats(at, (256, 256)) | table.holding(Values.EVERY))
    return rows


def _without_repeats(at: AtRank, shape: Shape) -> Row:
    """A case of exactly this shape, in the simplest form, that does not repeat a smaller one."""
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
