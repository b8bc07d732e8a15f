"""The generated cases of one test. A worker keeps the small ones for the entry's next backend."""

from copy import copy
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from opcert.backends.base import Capabilities
from opcert.conformance.planning.plan import Plan, Test
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.declaration import Operator
from opcert.reference.registry import operators
from opcert.reports.records import Draw
from opcert.specs.entry import Entry
from opcert.strategies.arrays.build import GeneratedCase, build
from opcert.strategies.levels import Level, digest, recipes_for
from opcert.strategies.pool import left_out, nearest, pooled
from opcert.strategies.recipe import Recipe
from opcert.strategies.required import COST_IN_A_CHECK, COST_IN_A_LIBRARY, ordinary, requirements_of
from opcert.strategies.valid.space import Space

_LARGEST_KEPT = 1 << 13  # elements. For larger cases, building is little of the cost
_MOST_KEPT = 1 << 21  # elements in all, which take about 100 MB with their references


class Cases:
    def __init__(
        self, entry: Entry, level: Level, draw: Draw, max_elements: int | None, required_cost: int,
        strided: bool, negative_strides: bool, degenerate: bool, pool: int | None, keep: bool,
    ) -> None:  # fmt: skip
        self.space = space = Space(entry, degenerate)
        self.draw, seed = draw, draw.seed
        if (draw.entry, draw.entries_in_file) != (entry.bin_filename, entry.in_file):
            as_drawn = replace(entry, bin_filename=draw.entry, in_file=draw.entries_in_file)
            space = Space(as_drawn, degenerate)
        required = recipes_for(space, level, seed, max_elements, strided, negative_strides)
        limits = space.operator.shapes.at_limits
        required += [ordinary(space, shape, seed) for shape in limits]
        # Copies, since a case is known by its recipe, and some are run twice.
        self.recipes = list(map(copy, pooled(space, required, pool) if pool else required))
        self.requirements = requirements_of(
            space, seed, min(required_cost, max_elements or required_cost)
        )
        if pool:
            self.requirements = [
                replace(one, recipes=[nearest(one.recipes[0], self.recipes)])
                for one in self.requirements
            ]
        # The recipes that stand in for a required one seldom run, so they are numbered last.
        turns = zip_longest(*(one.recipes for one in self.requirements))
        numbered = [*self.recipes, *(recipe for turn in turns for recipe in turn if recipe)]
        self._numbers = {id(recipe): number for number, recipe in enumerate(numbered)}
        self.digest = digest(numbered)
        #: The classes of case that the level requires, and that the pool leaves out.
        self.uncovered = left_out(space, required, self.recipes) if pool else ()
        self._kept: dict[tuple[int, Accuracy], GeneratedCase] = {}
        self._room = _MOST_KEPT if keep else 0

    def number(self, recipe: Recipe) -> int:
        """That of its case in a ledger."""
        return self._numbers[id(recipe)]

    def build(self, recipe: Recipe, accuracy: Accuracy) -> GeneratedCase:
        """The case for one of `recipes`. It can be used again, as a backend only gets copies."""
        if kept := self._kept.get((id(recipe), accuracy)):
            return kept
        case = build(self.space, recipe, accuracy)
        if self._room > 0 and case.elements <= _LARGEST_KEPT:
            self._kept[id(recipe), accuracy] = case
            self._room -= case.elements + 100  # and something for its records
        return case


def cases_for(test: Test, plan: Plan, capabilities: Capabilities) -> Cases:
    """A test whose operator has known faults gets the cases that it has in the baseline."""
    entry, kept = test.entry, test.earlier and test.earlier.draw
    draw = kept or Draw(plan.settings.seed, entry.bin_filename, entry.in_file)
    cost = COST_IN_A_CHECK if plan.settings.pair else COST_IN_A_LIBRARY
    amount = plan.settings.level, draw, plan.settings.max_elements, cost
    views = capabilities.strided, capabilities.negative_strides
    shapes = capabilities.degenerate_shapes, capabilities.shape_pool
    return _latest(operators()[entry.op], entry, *amount, *views, *shapes, len(plan.backends) > 1)


@lru_cache(maxsize=1)
def _latest(operator: Operator, *arguments: Any) -> Cases:
    """The operator is part of the key, since two reference functions may have one name."""
    return Cases(*arguments)
