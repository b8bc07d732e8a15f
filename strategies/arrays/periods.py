"""Choosing the periods with which a large case repeats a small one.

Each period is a prime, so a slice that is misplaced by a tile or two always lands on other values.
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
#: From this length on, an axis may be cut into tiles, whose sizes have factors of 3, 5 and 7.
_TILED_LENGTH, _LEAST_ON_TILES = 64, 11
#: Counts of 8, 12 and 16 bits end here, so a kernel may take a longer axis in parts of this length.
#: A period that divides one would hide a part that reads the inputs of the part before.
_MOST_IN_A_LAUNCH = 255, 4095, 65535
#: The least period on a shorter axis.
_LEAST = 3
#: Past this cost, even that is too many, and a short axis has only one slice.
_MOST_WITH_SHORT_PERIODS = 1 << 22
#: Past this one, a long axis has as few slices as a short one would.
_MOST_WITH_LONG_PERIODS = 1 << 23


def periods_for(space: Space, recipe: Recipe, form: Form) -> list[Period]:
    """The periods of a recipe's case. There are none if it is to be filled whole."""
    cost = space.family.cost(recipe.shape)
    if not recipe.may_repeat or cost <= _MOST_WHOLE:
        return []
    axes = sorted(_repeatable_axes(space, recipe, form), key=lambda axis: axis.length)
    lengths = [axis.length for axis in axes]
    # No other case need have a stated size, so a kernel that mixes up its slices must fail there.
    fewest = _LEAST if recipe.shape in space.family.stated else 1
    slices = _slices(lengths, cost / prod(lengths), fewest, Random(recipe.seed))
    periods = _usable(space, recipe, form, map(Period, axes, slices))
    # The slices of a sample must all differ, or a misplaced one might not show.
    return [] if is_sampled(space, recipe, form, periods) else periods


def periods_like(
    space: Space, recipe: Recipe, form: Form, slices: Mapping[int | None, int]
) -> list[Period]:
    """Those of another case's periods, by axis of its first output, that suit this case."""
    if not slices or space.family.cost(recipe.shape) <= _MOST_WHOLE:
        return []
    axes = _repeatable_axes(space, recipe, form)
    periods = (Period(axis, slices.get(axis.outputs[0], axis.length)) for axis in axes)
    return _usable(space, recipe, form, periods)


def cost_of_bounds(space: Space, recipe: Recipe, form: Form) -> float:
    """The cost of the part of a case that is bounded. Data movement needs no bounds."""
    if space.operator.meaning.moves:
        return 0
    periods = periods_for(space, recipe, form)
    shares = (period.slices / period.axis.length for period in periods)
    return space.family.cost(recipe.shape) * prod(shares)


def _repeatable_axes(space: Space, recipe: Recipe, form: Form) -> list[Independent]:
    is_costly = space.family.cost(recipe.shape) > _MOST_WITH_SHORT_PERIODS
    return independent_axes(space, recipe, form, shortest=2 if is_costly else _LEAST + 1)


def _usable(space: Space, recipe: Recipe, form: Form, periods: Iterable[Period]) -> list[Period]:
    """Those that are shorter than their axes, and that the operator admits."""
    shorter = [period for period in periods if period.slices < period.axis.length]
    if can_repeat(space, recipe, form, shorter):
        return shorter
    usable: list[Period] = []
    for period in shorter:
        if can_repeat(space, recipe, form, [*usable, period]):
            usable.append(period)
    return usable


def _slices(lengths: Sequence[int], cost: float, fewest: int, random: Random) -> list[int]:
    """A period for each of some rising lengths. `cost` is that of one slice along all of them.

    If the case is costly, a short axis has the `fewest` slices.
    """
    least = [_LEAST_ON_TILES if length >= _TILED_LENGTH else _LEAST for length in lengths]
    if cost * prod(least) > _MOST_WITH_SHORT_PERIODS:
        least = [fewest if period == _LEAST else period for period in least]
    if is_very_costly := cost * prod(least) > _MOST_WITH_LONG_PERIODS:
        least = [min(period, _LEAST) for period in least]
    periods: list[int] = []
    for k, length in enumerate(lengths):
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
    hides_a_launch = any(length > most and most % period == 0 for most in _MOST_IN_A_LAUNCH)
    is_all_that_it_can_afford = period < _LEAST_ON_TILES
    return _is_odd_prime(period) and (is_all_that_it_can_afford or not hides_a_launch)


def _is_odd_prime(number: int) -> bool:
    return number > 2 and all(number % factor for factor in range(2, isqrt(number) + 1))
