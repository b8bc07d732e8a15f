"""The cases of one test: the directed ones and then the drawn ones, for a level and a seed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from random import Random

from opcert.specs.entry import Entry
from opcert.strategies.crossings import sizes, structure, values
from opcert.strategies.crossings.crossing import Crosser, Crossing
from opcert.strategies.drawn import draw_recipes
from opcert.strategies.factors.covering import Cover
from opcert.strategies.factors.rows import Row
from opcert.strategies.factors.table import Table
from opcert.strategies.recipe import Recipe, Reversal, Strides
from opcert.strategies.valid.space import Space


class Level(StrEnum):
    SMOKE = "smoke"
    STANDARD = "standard"
    THOROUGH = "thorough"

    @property
    def elements(self) -> int:
        """The size that this level's largest tensors go past."""
        return {Level.SMOKE: 1 << 16, Level.STANDARD: 1 << 20, Level.THOROUGH: 1 << 24}[self]

    @property
    def searched(self) -> int:
        """How many cases the search for the worst error may take."""
        return {Level.SMOKE: 0, Level.STANDARD: 32, Level.THOROUGH: 500}[self]


_DRAWN = {Level.SMOKE: 8, Level.STANDARD: 100, Level.THOROUGH: 2000}
#: The strength of each round of the cover. Rounds differ in what they leave to chance.
_STRENGTHS = {Level.SMOKE: [1], Level.STANDARD: [2], Level.THOROUGH: [3, *[2] * 11]}
#: At `smoke`, a spec file whose entries have more tensors than this in all gets thinner samples.
_MOST_TENSORS = 36
_TENSORS_IN_A_LIST = 16
_LEAST_AXES = {Reversal.ALL: 1, Reversal.FIRST: 2, Reversal.LAST: 2, Reversal.INNER: 3}


def recipes_for(
    space: Space,
    level: Level = Level.STANDARD,
    seed: int = 0,
    max_elements: int | None = None,
    strided: bool = False,
    negative_strides: bool = False,
) -> list[Recipe]:
    """The recipes of one test, in the order in which they run. They depend on the arguments alone.

    `max_elements` is the size that the largest tensors go past, if not the level's own.
    """
    entry, table = space.entry, Table(space, strided)
    random = Random(repr((seed, entry.op, entry.bin_filename, entry.dtypes)))
    crosser = Crosser(table, random)
    first, *opening = (_recipe(table, row, random) for row in structure.opening(crosser))
    share = _share(entry) if level is Level.SMOKE else 1
    # Faults of caching need all of the opening, so an entry takes it whole or not at all.
    takes_turn = share == 1 or random.random() < share
    recipes = [first, first, *opening * takes_turn]
    for strength in _STRENGTHS[level]:
        wanted = list(crossings(Crosser(table, random), strength))
        if level is Level.SMOKE:
            wanted = _samples(wanted, share, random)
        recipes += _covering(table, wanted, random)
    drawn = draw_recipes(space, strided, seed, _DRAWN[level]) if takes_turn else []
    recipes += [replace(recipe, seed=random.getrandbits(63)) for recipe in drawn]
    limit = max_elements or level.elements
    if limit < level.elements:
        recipes = _without_larger(table, recipes, limit)
    elif level is Level.THOROUGH:
        recipes += [_recipe(table, row, random) for row in sizes.largest(crosser, level.elements)]
    if limit > level.elements:
        recipes += [_recipe(table, row, random) for row in sizes.largest(crosser, limit)]
    return recipes + _reversed(recipes) if negative_strides else recipes


def crossings(crosser: Crosser, strength: int) -> Iterator[Crossing]:
    """Those that leave least free come first, so that the others can be packed into their cases."""
    if strength > 1:
        yield from sizes.of_large_tensors(crosser, Level.STANDARD.elements)
    yield from sizes.of_limits(crosser)
    yield from sizes.of_axes(crosser)
    yield from structure.of_paths(crosser)
    yield from values.of_parameters(crosser)
    yield values.of_paths(crosser)
    yield values.of_every_value(crosser)
    if not crosser.table.moves:
        yield from values.of_inputs(crosser)
    if crosser.table.strided:
        yield from structure.of_views(crosser)
    yield structure.of_any_factors(crosser, strength)


def digest(recipes: Iterable[Recipe]) -> str:
    text = "\n".join(recipe.identity for recipe in recipes)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _recipe(table: Table, row: Row, random: Random, names: Iterable[str] = ()) -> Recipe:
    def randint(low: int, high: int) -> int:
        return low + int(random.random() * (high - low + 1))  # Random.randint takes far longer

    return table.recipe(row, randint, random.getrandbits(63), frozenset(names))


def _share(entry: Entry) -> float:
    """The entries of a large file are one kernel in many dtypes, so they share the samples out."""
    tensors = sum(_TENSORS_IN_A_LIST if tensor.dynamic else 1 for tensor in entry.tensors)
    return min(_MOST_TENSORS / (tensors * entry.in_file), 1)


def _samples(wanted: Sequence[Crossing], share: float, random: Random) -> list[Crossing]:
    """Any share keeps all of the last crossing, which has every level of each factor."""
    *others, each_factor = (_sampled(crossing, random) for crossing in wanted)
    if share < 1:
        others = [
            Crossing("", [row for row in crossing.rows if random.random() < share])
            for crossing in others
        ]
    return [*others, each_factor]


def _sampled(crossing: Crossing, random: Random) -> Crossing:
    """The first row, and others at even steps. A part of a crossing does not go by its name."""
    rows, count = crossing.rows, crossing.sample
    if len(rows) <= count:
        return crossing
    start = random.random()
    steps = [int((start + k) * len(rows) / count) if k else 0 for k in range(count)]
    return Crossing("", [rows[step] for step in steps])


def _covering(table: Table, wanted: Sequence[Crossing], random: Random) -> list[Recipe]:
    """Recipes that have every row of the crossings, the cheapest first."""
    cover, names = Cover(table.fits), defaultdict[int, set[str]](set)
    for crossing in wanted:
        for row in crossing.rows:
            names[cover.add(row)].add(crossing.name)
    recipes = [_recipe(table, row, random, names[k] - {""}) for k, row in enumerate(cover.rows)]
    return sorted(recipes, key=lambda recipe: table.cost(recipe.shape).bit_length())


def _without_larger(table: Table, recipes: Sequence[Recipe], limit: int) -> list[Recipe]:
    """A crossing that loses a case is no longer claimed."""
    larger = [recipe for recipe in recipes if table.cost(recipe.shape) > limit]
    lost = frozenset[str]().union(*(recipe.crossings for recipe in larger))
    kept = (recipe for recipe in recipes if table.cost(recipe.shape) <= limit)
    return [replace(recipe, crossings=recipe.crossings - lost) for recipe in kept]


def _reversed(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Each case that has a view, again with each reversal that differs at its rank."""
    return [
        replace(recipe, reversal=reversal)
        for recipe in recipes
        if set(recipe.strides) != {Strides.CONTIGUOUS}
        for reversal, least in _LEAST_AXES.items()
        if sum(size > 1 for size in recipe.shape) >= least
    ]
