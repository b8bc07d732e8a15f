"""The factors of the inputs' values, and of how the inputs lie in memory."""

from functools import cache
from typing import NamedTuple

import numpy as np

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import bits
from opcert.strategies.arrays.build import build
from opcert.strategies.factors.rows import Factor
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space

#: The name of one of the operator's aims, which turn random values into a hard case.
AIM = Factor("aim")
#: Which special value fills an input of the class EACH, as an index into `notable_values`.
SPECIAL_INDEX = Factor("special value")
#: Where in the input that value is put. With the level None, it fills the whole input.
SPOT = Factor("spot")
#: Whether a large case may repeat the values of a small one, which saves time. By default it may.
MAY_REPEAT = Factor("may repeat")

#: A level of the factor `values`, for a case that tests a shape. It stands for a class on which a
#: lost or misplaced element changes the result. `filler_classes` finds that class.
FILLER = "filler"

#: The classes of values that are most likely to show a fault of arithmetic.
HARD_CLASSES = [
    Values.LANDMARKS,
    Values.SPECIAL,
    Values.BITS,
    Values.WIDE,
    Values.SUBNORMAL,
    Values.HUGE,
    Values.TINY,
    Values.ZERO,
]
#: The classes of values for an operator that computes.
COMPUTED_CLASSES = [Values.ORDINARY, Values.WHOLE, *HARD_CLASSES, Values.MIXED]
#: The classes of values for data movement.
MOVED_CLASSES = [
    Values.WHOLE,
    Values.BITS,
    Values.SPECIAL,
    Values.MIXED,
    Values.ZERO,
    # A copy through arithmetic may change these. Each fills its tensor, which may be a scalar.
    Values.MINUS_ZERO,
    Values.SUBNORMAL,
    Values.INFINITY,
    Values.NAN,
]
VIEWS = [kind for kind in Strides if kind is not Strides.CONTIGUOUS]

#: What may take the place of mixed values as the filler, the most preferred first.
_OTHER_FILLERS = [Values.ORDINARY, Values.WHOLE, Values.LANDMARKS, Values.WIDE, Values.SPECIAL]
#: A class can be the filler if its `_variety` is at least this fraction of the best class's.
_ENOUGH_VARIETY = 0.55
_SHAPE_FOR_VARIETY = (23, 23)


@cache
def values(position: int) -> Factor:
    """The factor whose level is the class of one input's values, or FILLER."""
    return Factor("values", position)


@cache
def layout(position: int) -> Factor:
    """The factor whose level is the `Strides` of one input."""
    return Factor("layout", position)


class FillerClasses(NamedTuple):
    """The classes of values that FILLER stands for, by the size of the input."""

    for_large_inputs: Values
    #: Not MIXED if another class will do, since one NaN in a small input can make a whole row NaN.
    for_small_inputs: Values


def filler_classes(space: Space) -> FillerClasses:
    """The classes of values on which a misplaced element changes the operator's result.

    The default, MIXED, does not always work: most of its values are outside the domain of Acos, and
    Equal gives False for nearly all. So other classes are tried, unless the operator names its own.
    """
    hints = space.operator.hints
    if hints.filler is not Values.MIXED or hints.filler_aim:
        return FillerClasses(hints.filler, hints.filler)
    variety = {kind: _variety(space, kind) for kind in [Values.MIXED, *_OTHER_FILLERS]}
    enough = _ENOUGH_VARIETY * max(variety.values())
    good = [kind for kind, share in variety.items() if share >= enough]
    unmixed = [kind for kind in good if kind is not Values.MIXED]
    return FillerClasses(good[0], unmixed[0] if unmixed else Values.MIXED)


def _variety(space: Space, kind: Values) -> float:
    """The fraction of results that differ from their neighbour, on values of this class.

    A NaN never counts as different. If the fraction is high, a misplaced element is likely to show.
    """
    formed = space.form(_SHAPE_FOR_VARIETY, Choice.simplest)
    positions = range(len(space.entry.inputs))
    classes = tuple(Values.ONE if i in space.scalars else kind for i in positions)
    strides = (Strides.CONTIGUOUS,) * len(positions)
    case = build(space, Recipe(formed.shape, formed.chosen, space.defaults, classes, strides))
    results = case.expected[0].values.ravel()
    earlier, later = results[:-1], results[1:]
    with np.errstate(all="ignore"):
        is_nan = later != later
    differs = (bits(later) != bits(earlier)) & ~is_nan
    return float(differs.mean()) if differs.size else 1.0
