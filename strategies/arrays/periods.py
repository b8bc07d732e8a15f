"""Choosing the periods with which a large case repeats a small one.

Only the small case needs values and bounds. With a *period* of 13 along an axis, slice i of the
large case is slice i % 13 of the small one. That works only along an *independent* axis, where each
slice of the output depends only on the same slice of the inputs (independence.py).

Each period is a prime, so a slice that a kernel misplaces by a tile or two lands on other values. A
*cost* is a number of elements, as the operator's shape family counts them.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from math import isqrt, prod
from random import Random

from opcert.reference.domain.forms import Form
from opcert.strategies.arrays.independence import (
    Independent,
    Period,
    can_repeat,
    independent_axes,
    is_sampled,
)
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

#: A case that costs no more than this is filled and bounded whole.
_MOST_WHOLE = 1 << 15
#: The cost that a small case should have, if the least periods allow it.
_SMALL_CASE = 1 << 12
#: On an axis of at least 64, the period is at least 11. Kernels cut such an axis into tiles whose
#: sizes may be multiples of 3, 5 or 7, and a period that divides a tile would hide a misplaced one.
_TILED_LENGTH, _LEAST_ON_TILES = 64, 11
#: The largest counts of 8, 12 and 16 bits. A kernel may process a longer axis in launches of this
#: length. A period that divides it would hide a launch that reads the inputs of the one before.
_MOST_IN_A_LAUNCH = 255, 4095, 65535
#: The least period on an axis shorter than `_TILED_LENGTH`.
_LEAST = 3
#: If the small case would cost more than this, the short axes may get a period of 1.
_MOST_WITH_SHORT_PERIODS = 1 << 22
#: If it would still cost more than this, the long axes get a period of about `_LEAST`.
_MOST_WITH_LONG_PERIODS = 1 << 23


def periods_for(space: Space, recipe: Recipe, form: Form) -> list[Period]:
    """The periods of a recipe's case. There are none if it is to be filled whole."""
    cost = space.family.cost(recipe.shape)
    if not recipe.may_repeat or cost <= _MOST_WHOLE:
        return []
    axes = sorted(_repeatable_axes(space, recipe, form), key=lambda axis: axis.length)
    lengths = [axis.length for axis in axes]
    # A size that the user stated may occur in no other case. A period of 1 would hide a kernel that
    # mixes up its slices there, so it is not allowed.
    fewest = _LEAST if recipe.shape in space.family.stated else 1
    slices = _slices(lengths, cost / prod(lengths), fewest, Random(recipe.seed))
    periods = _usable(space, recipe, form, map(Period, axes, slices))
    # If only a sample of the slices is judged, they must all differ, or a misplaced one might pass.
    return [] if is_sampled(space, recipe, form, periods) else periods


def periods_like(
    space: Space, recipe: Recipe, form: Form, slices: Mapping[int | None, int]
) -> list[Period]:
    """The periods of another case, applied to this one as far as they suit it.

    `slices` has the other case's periods, keyed by the axis of its first output.
    """
    if not slices or space.family.cost(recipe.shape) <= _MOST_WHOLE:
        return []
    axes = _repeatable_axes(space, recipe, form)
    periods = (Period(axis, slices.get(axis.outputs[0], axis.length)) for axis in axes)
    return _usable(space, recipe, form, periods)


def cost_of_bounds(space: Space, recipe: Recipe, form: Form) -> float:
    """The cost of the part of a case that needs bounds. It is 0 for data movement."""
    if space.operator.meaning.moves:
        return 0
    periods = periods_for(space, recipe, form)
    shares = (period.slices / period.axis.length for period in periods)
    return space.family.cost(recipe.shape) * prod(shares)


def _repeatable_axes(space: Space, recipe: Recipe, form: Form) -> list[Independent]:
    """The independent axes that are longer than the least period which they could get."""
    is_costly = space.family.cost(recipe.shape) > _MOST_WITH_SHORT_PERIODS
    return independent_axes(space, recipe, form, shortest=2 if is_costly else _LEAST + 1)


def _usable(space: Space, recipe: Recipe, form: Form, periods: Iterable[Period]) -> list[Period]:
    """The periods that are shorter than their axes, and that the operator accepts together."""
    shorter = [period for period in periods if period.slices < period.axis.length]
    if can_repeat(space, recipe, form, shorter):
        return shorter
    usable: list[Period] = []
    for period in shorter:
        if can_repeat(space, recipe, form, [*usable, period]):
            usable.append(period)
    return usable


def _slices(lengths: Sequence[int], cost: float, fewest: int, random: Random) -> list[int]:
    """A distinct prime period for each axis, so that the small case costs about `_SMALL_CASE`.

    `lengths` are those of the axes, in ascending order. `cost` is that of a case with one slice
    along each. If the case is costly, a short axis gets the period `fewest`.
    """
    least = [_LEAST_ON_TILES if length >= _TILED_LENGTH else _LEAST for length in lengths]
    if cost * prod(least) > _MOST_WITH_SHORT_PERIODS:
        least = [fewest if period == _LEAST else period for period in least]
    if is_very_costly := cost * prod(least) > _MOST_WITH_LONG_PERIODS:
        least = [min(period, _LEAST) for period in least]
    periods: list[int] = []
    for k, length in enumerate(lengths):
        # The period that would reach `_SMALL_CASE` if this axis and all later ones had it.
        even_share = (_SMALL_CASE / cost / prod(periods)) ** (1 / (len(lengths) - k))
        # The random part makes periods differ from case to case.
        period = round(max(even_share, least[k]) * random.uniform(1, 1.3))
        if is_very_costly:
            period = least[k]
        if period > 1:
            period = next(n for n in count(period) if _suits(n, length) and n not in periods)
        periods.append(min(period, length))
    return periods


def _suits(period: int, length: int) -> bool:
    """Whether a period is an odd prime that divides no launch size which this axis exceeds.

    A period below `_LEAST_ON_TILES` is for a short axis or a costly case. It need only be prime.
    """
    hides_a_launch = any(length > most and most % period == 0 for most in _MOST_IN_A_LAUNCH)
    is_all_that_it_can_afford = period < _LEAST_ON_TILES
    return _is_odd_prime(period) and (is_all_that_it_can_afford or not hides_a_launch)


def _is_odd_prime(number: int) -> bool:
    return number > 2 and all(number % factor for factor in range(2, isqrt(number) + 1))
