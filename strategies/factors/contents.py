"""The factors of what the inputs hold, and of how they lie in memory."""

import numpy as np

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import bits
from opcert.strategies.arrays.build import build
from opcert.strategies.factors.rows import Factor
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space

AIM = Factor("aim")
#: Which special value an input of the class EACH holds, and where, if not throughout.
TURN, SPOT = Factor("special value"), Factor("spot")

#: The level of `values` for cases that test a shape. `showing_values` says what it stands for.
SHOWING = "showing"

COMPUTED_CLASSES = [
    Values.ORDINARY, Values.WHOLE, Values.LANDMARKS, Values.SPECIAL, Values.BITS, Values.WIDE,
    Values.SUBNORMAL, Values.HUGE, Values.TINY, Values.ZERO, Values.MIXED,
]  # fmt: skip
#: A copy through arithmetic loses the last four. Each fills a whole tensor, which may be a scalar.
MOVED_CLASSES = [
    Values.WHOLE, Values.BITS, Values.SPECIAL, Values.MIXED, Values.ZERO, Values.MINUS_ZERO,
    Values.SUBNORMAL, Values.INFINITY, Values.NAN,
]  # fmt: skip
VIEWS = list(Strides)[1:]
#: The views that a kernel may copy in whole rows or columns, so that their size can matter.
BULK_VIEWS = [Strides.PERMUTED, Strides.PADDED, Strides.BROADCAST]

_CANDIDATES = [Values.ORDINARY, Values.WHOLE, Values.LANDMARKS, Values.WIDE, Values.SPECIAL]
#: An earlier candidate is preferred if it shows this share of what the best one does.
_NEARLY = 0.55


def values(position: int) -> Factor:
    return Factor("values", position)


def layout(position: int) -> Factor:
    return Factor("layout", position)


def showing_values(space: Space) -> tuple[Values, Values]:
    """The classes on which a misplaced element shows best: for large inputs, and for small ones.

    Most of ordinary values are outside Acos's domain, and no two are Equal. One NaN among the
    few values of a small input could hide a whole row. An operator's own filler is taken as it is.
    """
    filler = space.operator.hints.filler
    if filler is not Values.MIXED or space.operator.hints.filler_aim:
        return filler, filler
    variety = {candidate: _variety(space, candidate) for candidate in [filler, *_CANDIDATES]}
    enough = _NEARLY * max(variety.values())
    good = [candidate for candidate, share in variety.items() if share >= enough]
    return good[0], next((candidate for candidate in good if candidate is not filler), filler)


def _variety(space: Space, candidate: Values) -> float:
    """The share of output elements that differ from the one before."""
    formed, inputs = space.form((23, 23), Choice.simplest), range(len(space.entry.inputs))
    classes = tuple(Values.ONE if i in space.scalars else candidate for i in inputs)
    dense = (Strides.CONTIGUOUS,) * len(inputs)
    case = build(space, Recipe(formed.shape, formed.chosen, space.defaults, classes, dense))
    output = case.expected[0].values.ravel()
    with np.errstate(all="ignore"):
        differs = (bits(output[1:]) != bits(output[:-1])) & (output[1:] == output[1:])
    return float(differs.mean()) if differs.size else 1.0
