"""The cases of one test: the directed ones and then the drawn ones, for a level and a seed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from random import Random
from typing import NamedTuple

from opcert.specs.entry import Entry
from opcert.strategies.crossings.at_rank import AtRank
from opcert.strategies.crossings.caching import opening_rows
from opcert.strategies.crossings.crossing import Crossing
from opcert.strategies.crossings.listing import CROSSINGS
from opcert.strategies.crossings.mixtures import EACH_FACTOR
from opcert.strategies.crossings.sizes import largest_tensors
from opcert.strategies.drawn import draw_recipes
from opcert.strategies.effort import EFFORTS, Level
from opcert.strategies.factors.covering import Cover
from opcert.strategies.factors.rows import Row
from opcert.strategies.factors.sizes import LARGE
from opcert.strategies.factors.table import FactorTable
from opcert.strategies.recipe import Recipe, Reversal, Strides
from opcert.strategies.sharing import NO_SHARING, Sharing, is_among
from opcert.strategies.valid.space import Space

#: In the first round of `thorough`, a crossing has one more factor in every combination, and may
#: have this many times its rows.
_MORE_ROWS_WHEN_THOROUGH = 8
#: The most that a case just past LARGE costs, since short axes may multiply a long one. A run that
#: is limited to LARGE certifies, so it keeps such cases.
_MOST_JUST_PAST_LARGE = 5 * LARGE
#: At `smoke`, a spec file whose entries have more tensors than this in all gets thinner samples.
_MOST_TENSORS_AT_SMOKE = 36
#: For that purpose, a dynamic input or output counts as this many tensors.
_TENSORS_IN_A_LIST = 16
#: How many axes longer than 1 each reversal needs, to differ from those before it.
_AXES_NEEDED = {Reversal.ALL: 1, Reversal.FIRST: 2, Reversal.LAST: 2, Reversal.INNER: 3}


def recipes_for(
    space: Space,
    level: Level = Level.STANDARD,
    seed: int = 0,
    max_elements: int | None = None,
    strided: bool = False,
    negative_strides: bool = False,
    sharing: Sharing = NO_SHARING,
) -> list[Recipe]:
    """The recipes of one test, in the order in which they run. They depend on the arguments alone.

    `max_elements` is the size that the largest tensors go past, in place of the level's.
    """
    entry = space.entry
    effort = EFFORTS[level]
    table = FactorTable(space, strided)
    random = Random(repr((seed, entry.op, entry.bin_filename, entry.dtypes)))
    chooser = _RowChooser(table, random)

    first, *opening = [_recipe(table, row, _new_seed(random)) for row in opening_rows(table)]
    share = _share_of_smoke(entry) if level is Level.SMOKE else 1
    # The opening cases show a fault of caching only together, so they cannot be thinned. Instead an
    # entry gets all of them, and the drawn cases, with a probability of `share`.
    is_chosen = share == 1 or random.random() < share
    if level is Level.THOROUGH:
        sharing = NO_SHARING
    recipes = [first, first]  # the same call twice, for a kernel that keeps state
    if is_chosen:
        recipes += opening

    for number in range(effort.rounds):
        wanted = []
        for crossing in CROSSINGS:
            if level is Level.SMOKE:
                wanted.append(chooser.sample(crossing, share))
            else:
                wanted.append(chooser.whole(crossing, level is Level.THOROUGH and number == 0))
        recipes += _covering(table, wanted, random, sharing)

    if is_chosen and not sharing.shapes:
        for recipe in draw_recipes(space, strided, seed, effort.drawn):
            if is_among(sharing.of_drawn_cases, recipe_seed := _new_seed(random)):
                recipes.append(replace(recipe, seed=recipe_seed))

    if sharing.shapes:  # its sample of the shapes does without the dearest
        recipes = [one for one in recipes if one.crossings or table.cost(one.shape) <= LARGE]
    limit = max_elements or effort.elements
    if limit < effort.elements:
        most_cost = limit if limit < LARGE else max(limit, _MOST_JUST_PAST_LARGE)
        recipes = _without_larger(table, recipes, most_cost)
    elif level is Level.THOROUGH and limit > effort.elements:
        recipes += chooser.largest(effort.elements)
    # The crossings go past LARGE in many ways, but past a higher total in one way at most.
    if (max_elements or level is Level.THOROUGH) and limit > min(effort.elements, LARGE):
        recipes += chooser.largest(limit)

    if negative_strides:
        recipes += _with_reversed_axes(recipes)
    return recipes


def digest(recipes: Iterable[Recipe]) -> str:
    """A hash that is equal for two tests of an entry only if they have the same cases."""
    text = "\n".join(recipe.identity for recipe in recipes)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _new_seed(random: Random) -> int:
    return random.getrandbits(63)


def _recipe(table: FactorTable, row: Row, seed: int, crossings: Iterable[str] = ()) -> Recipe:
    fraction = Random(seed).random

    def randint(low: int, high: int) -> int:
        return low + int(fraction() * (high - low + 1))  # Random.randint takes far longer

    return table.recipe(row, randint, seed, frozenset(crossings))


def _share_of_smoke(entry: Entry) -> float:
    """The share of the usual `smoke` cases that an entry gets.

    The entries of a large file are mostly one kernel in many dtypes, so they share the cases out.
    """
    tensors = sum(_TENSORS_IN_A_LIST if tensor.dynamic else 1 for tensor in entry.tensors)
    return min(_MOST_TENSORS_AT_SMOKE / (tensors * entry.in_file), 1)


class _Wanted(NamedTuple):
    """Some rows of a crossing."""

    crossing: Crossing
    rows: list[Row]
    #: If they are only a sample, no report lists the crossing as covered.
    are_all: bool


class _RowChooser:
    def __init__(self, table: FactorTable, random: Random) -> None:
        self._table, self._random = table, random
        self._at = cache(partial(AtRank, table))

    def whole(self, crossing: Crossing, is_deeper: bool = False) -> _Wanted:
        strength, most = crossing.strength, crossing.most
        if is_deeper:
            strength, most = strength + 1, most * _MORE_ROWS_WHEN_THOROUGH
        return _Wanted(crossing, self._rows(crossing, strength, most), are_all=True)

    def sample(self, crossing: Crossing, share: float) -> _Wanted:
        """This share of its rows at `smoke`. Every test has each level of each factor."""
        if crossing is EACH_FACTOR:
            return self.whole(crossing)
        luck = self._random.random()  # for rounding a share of the rows up or down
        if crossing.at_smoke * share + luck < 1:
            return _Wanted(crossing, [], are_all=False)
        rows = self._rows(crossing, crossing.strength, crossing.at_smoke)
        some = self._random.sample(rows, int(len(rows) * share + luck))
        return _Wanted(crossing, some, are_all=False)

    def largest(self, total: int) -> list[Recipe]:
        rows = self.whole(largest_tensors(total)).rows
        return [_recipe(self._table, row, _new_seed(self._random)) for row in rows]

    def _rows(self, crossing: Crossing, strength: int, most: int) -> list[Row]:
        at_ranks = list(map(self._at, self._table.nearest_ranks(*crossing.ranks)))
        return crossing.rows(at_ranks, strength, most, self._random)


def _covering(
    table: FactorTable, wanted: Sequence[_Wanted], random: Random, sharing: Sharing
) -> list[Recipe]:
    """Recipes that between them have every wanted row, roughly the cheapest first.

    With any `sharing`, they are some of the recipes that there would be without it.
    """
    cover = Cover(table.can_share)
    names = defaultdict[int, set[str]](set)
    chances = defaultdict[int, float](float)
    for crossing, rows, are_all in wanted:
        share = sharing.of(crossing, is_a_sample=not are_all)
        for position in map(cover.add, rows):
            chances[position] = max(chances[position], share)
            if are_all and share == 1:
                names[position].add(crossing.name)
    recipes = []
    for position, row in enumerate(cover.rows):
        if is_among(chances[position], seed := _new_seed(random)):
            recipes.append(_recipe(table, row, seed, names[position]))
    return sorted(recipes, key=lambda recipe: table.cost(recipe.shape).bit_length())


def _without_larger(table: FactorTable, recipes: Sequence[Recipe], limit: int) -> list[Recipe]:
    """The recipes that cost at most `limit`. They no longer name a crossing that lost a case."""
    larger = [recipe for recipe in recipes if table.cost(recipe.shape) > limit]
    incomplete = {name for recipe in larger for name in recipe.crossings}
    kept = [recipe for recipe in recipes if table.cost(recipe.shape) <= limit]
    return [replace(recipe, crossings=recipe.crossings - incomplete) for recipe in kept]


def _with_reversed_axes(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Each case that has a view, again with each reversal that makes a difference to its shape."""
    reversed_recipes = []
    for recipe in recipes:
        if set(recipe.strides) == {Strides.CONTIGUOUS}:
            continue
        long_axes = sum(size > 1 for size in recipe.shape)
        for reversal, needed in _AXES_NEEDED.items():
            if long_axes >= needed:
                reversed_recipes.append(replace(recipe, reversal=reversal))
    return reversed_recipes
