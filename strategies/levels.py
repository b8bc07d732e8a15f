"""The cases of one test: the directed ones and then the drawn ones, for a level and a seed."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import islice
from math import prod
from random import Random

from opcert.specs.dtypes import Shape
from opcert.strategies import shapes
from opcert.strategies.directed import Directed
from opcert.strategies.drafts import Draft
from opcert.strategies.drawn import draw_recipes
from opcert.strategies.recipe import Recipe, Reversal, Strides
from opcert.strategies.space import Space


class Level(StrEnum):
    SMOKE = "smoke"
    STANDARD = "standard"
    THOROUGH = "thorough"

    @property
    def elements(self) -> int:
        """The size that this level's largest tensors go past."""
        return {Level.SMOKE: 1 << 16, Level.STANDARD: 1 << 20, Level.THOROUGH: 1 << 24}[self]


_DRAWN = {Level.SMOKE: 8, Level.STANDARD: 100, Level.THOROUGH: 2000}
_THOROUGH_ROUNDS = 16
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
    entry = space.entry
    name = repr((seed, entry.op, entry.bin_filename, entry.dtypes))
    random = Random(name)
    if level is Level.SMOKE:
        recipes = _smoke(Directed(space, random, strided))
    else:
        rounds = _THOROUGH_ROUNDS if level is Level.THOROUGH else 1
        recipes = [r for _ in range(rounds) for r in _standard(Directed(space, random, strided))]
    drawn = draw_recipes(space, strided, seed, _DRAWN[level])
    recipes += [replace(recipe, seed=random.getrandbits(63)) for recipe in drawn]
    limit = max_elements or level.elements
    if limit < level.elements:
        recipes = [recipe for recipe in recipes if prod(recipe.shape) <= limit]
    elif level is Level.THOROUGH:
        recipes += _large(Directed(space, random, strided), shapes.past(level.elements)[:2])
    if limit > level.elements:
        # The last two are left out, and so is the flat one where int32 could not give its size.
        largest = [shape for shape in shapes.past(limit)[:3] if max(shape) < 1 << 31]
        recipes += _large(Directed(space, random, strided), largest)
    return recipes + _reversed(recipes) if negative_strides else recipes


def digest(recipes: Iterable[Recipe]) -> str:
    text = "\n".join(recipe.identity for recipe in recipes)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _reversed(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Each case that has a view, again with each reversal that differs at its rank."""
    return [
        replace(recipe, reversal=reversal)
        for recipe in recipes
        if set(recipe.strides) != {Strides.CONTIGUOUS}
        for reversal, least in _LEAST_AXES.items()
        if sum(size > 1 for size in recipe.shape) >= least
    ]


def _standard(directed: Directed) -> list[Recipe]:
    return [
        *_opening(directed),
        *_recipes(
            directed,
            directed.ranks(),
            directed.one_element(),
            directed.values(),
            directed.uniform(),
            directed.broadcast_scalars(),
            directed.fragile(),
            directed.attributes(),
            directed.borderline(),
            directed.forms(),
            directed.paths(),
            directed.empties(),
            directed.layouts(),
            directed.layouts_crossed(),
            directed.tails(),
            directed.exhaustive(),
            directed.dense(),
            directed.sizes.rows(),
            directed.sizes.short_rows(),
            directed.sizes.parallel(),
            directed.sizes.long(),
            directed.sizes.large(shapes.past(Level.STANDARD.elements)),
        ),
    ]


def _smoke(directed: Directed) -> list[Recipe]:
    """The small groups of directed cases, and a sample of each of the others."""

    def some(drafts: Iterable[Draft], count: int, largest: int = 1 << 13) -> list[Draft]:
        every = [draft for draft in drafts if prod(draft.shape) <= largest]
        step = max(len(every) / count, 1)
        start = directed.random.random() * step
        return [every[int(start + k * step) % len(every)] for k in range(min(count, len(every)))]

    threefold = len(directed.space.data) > 2 and not directed.moves
    moves = directed.moves  # an entry that moves data goes wrong by shape, and others by value
    return [
        *_opening(directed),
        *_recipes(
            directed,
            some(directed.ranks(), 16),
            some(directed.one_element(), 4),
            some(directed.values(), 8 if moves else 50),
            some(directed.uniform(), 6),
            some(directed.broadcast_scalars(), 6),
            some(directed.fragile(), 8),
            some(directed.attributes(), 16 if moves else 70),
            some(directed.borderline(), 24),
            some(directed.forms(), 20 if moves else 12),
            some(directed.paths(), 24 if moves else 14),
            some(directed.empties(), 6),
            some(directed.layouts(), 8 if moves else 14),
            some(directed.layouts_crossed(), 10),
            some(directed.tails(), 10 if moves else 28),
            islice(directed.exhaustive(), 1 if moves else 2),
            some(directed.sizes.parallel(), 4, 1 << 17)
            if moves
            else islice(directed.sizes.parallel(), 2),
            some(directed.sizes.long(), 2, 1 << 18) if moves else (),
            # Crossing three inputs' special values leaves many elements open. These are judged.
            [*islice(directed.exhaustive(), 2, 4), *directed.dense()] if threefold else (),
        ),
    ]


def _large(directed: Directed, sized: Sequence[Shape]) -> list[Recipe]:
    return _recipes(directed, directed.sizes.large(sized))


def _opening(directed: Directed) -> list[Recipe]:
    """For faults of caching. It starts with the very same call twice running."""
    recipes = _recipes(directed, directed.caches())
    return [recipes[0], *recipes]


def _recipes(directed: Directed, *groups: Iterable[Draft]) -> list[Recipe]:
    return [directed.drafter.recipe(draft) for group in groups for draft in group]
