"""The generated cases of one test. A worker keeps the small ones for the entry's next backend."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from opcert.backends.base import Capabilities
from opcert.conformance.planning.plan import Plan
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.declaration import Operator
from opcert.reference.registry import operators
from opcert.specs.entry import Entry
from opcert.strategies.build import GeneratedCase, build
from opcert.strategies.levels import Level, recipes_for
from opcert.strategies.pool import left_out, nearest, pooled
from opcert.strategies.recipe import Recipe
from opcert.strategies.required import Requirement, ordinary, requirements_of
from opcert.strategies.space import Space

_LARGEST_KEPT = 1 << 13  # elements. For larger cases, building is little of the cost
_MOST_KEPT = 1 << 21  # elements in all, which take about 100 MB with their references


class Cases:
    def __init__(
        self, entry: Entry, level: Level, seed: int, max_elements: int | None,
        strided: bool, negative_strides: bool, degenerate: bool, pool: int | None, keep: bool,
    ) -> None:  # fmt: skip
        self.space = space = Space(entry, degenerate)
        required = recipes_for(space, level, seed, max_elements, strided, negative_strides)
        limits = space.operator.shapes.at_limits
        required += [ordinary(space, shape, seed) for shape in limits]
        self._seed, self._is_pooled = seed, bool(pool)
        self.recipes = pooled(space, required, pool) if pool else required
        #: The classes of case that the level requires, and that the pool leaves out.
        self.uncovered = left_out(space, required, self.recipes) if pool else ()
        self._kept: dict[tuple[int, Accuracy], GeneratedCase] = {}
        self._room = _MOST_KEPT if keep else 0

    @cached_property
    def requirements(self) -> list[Requirement]:
        """A backend that has a pool of shapes gets the nearest in that."""
        wanted = requirements_of(self.space, self._seed)
        if not self._is_pooled:
            return wanted
        return [replace(one, recipes=[nearest(one.recipes[0], self.recipes)]) for one in wanted]

    def build(self, recipe: Recipe, accuracy: Accuracy) -> GeneratedCase:
        """The case for one of `recipes`. It can be used again, as a backend only gets copies."""
        if kept := self._kept.get((id(recipe), accuracy)):
            return kept
        case = build(self.space, recipe, accuracy)
        if self._room > 0 and case.elements <= _LARGEST_KEPT:
            self._kept[id(recipe), accuracy] = case
            self._room -= case.elements + 100  # and something for its records
        return case


def cases_for(entry: Entry, plan: Plan, capabilities: Capabilities) -> Cases:
    amount = plan.settings.level, plan.settings.seed, plan.settings.max_elements
    views = capabilities.strided, capabilities.negative_strides
    shapes = capabilities.degenerate_shapes, capabilities.shape_pool
    return _latest(operators()[entry.op], entry, *amount, *views, *shapes, len(plan.backends) > 1)


@lru_cache(maxsize=1)
def _latest(operator: Operator, *arguments: Any) -> Cases:
    """The operator is part of the key, since two reference functions may have one name."""
    return Cases(*arguments)
