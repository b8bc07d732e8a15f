"""The generated cases of one test. A worker keeps the small ones for the entry's next backend."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest

from opcert.backends.session.base import Session
from opcert.conformance.planning.plan import Plan, Test
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import Operator
from opcert.reports.records import CaseSeed
from opcert.specs.entry import Entry
from opcert.strategies.arrays.build import GeneratedCase, build
from opcert.strategies.levels import Level, digest, recipes_for
from opcert.strategies.pool import left_out, nearest, pooled
from opcert.strategies.recipe import Recipe
from opcert.strategies.required import ordinary, requirements_of
from opcert.strategies.sharing import LEAST_ENTRIES, Sharing
from opcert.strategies.valid.space import Space

_LARGEST_KEPT = 1 << 13  # elements. For larger cases, building is little of the cost
_MOST_KEPT = 1 << 21  # elements in all, which take about 100 MB with their references


@dataclass(frozen=True)
class CaseTerms:
    """All that decides which cases a test has."""

    operator: Operator
    entry: Entry
    level: Level
    draw: CaseSeed
    max_elements: int | None
    required_cost: int
    #: What the backend takes.
    strided: bool
    negative_strides: bool
    degenerate_shapes: bool
    shape_pool: int | None


class Cases:
    def __init__(self, terms: CaseTerms, keep: bool) -> None:
        """With `keep`, small cases are built only once."""
        entry, draw, pool = terms.entry, terms.draw, terms.shape_pool
        self.draw, seed = draw, draw.seed
        self.space = space = Space(entry, terms.degenerate_shapes, terms.operator)
        if (draw.entry, draw.entries_in_file) != (entry.bin_filename, entry.in_file):
            as_drawn = replace(entry, bin_filename=draw.entry, in_file=draw.entries_in_file)
            space = Space(as_drawn, terms.degenerate_shapes, terms.operator)
        required = recipes_for(
            space,
            terms.level,
            seed,
            terms.max_elements,
            terms.strided,
            terms.negative_strides,
            Sharing(draw.shares_shapes, draw.shares_spare_crossings),
        )
        limits = space.operator.domain.shapes.at_limits
        required += [ordinary(space, shape, seed) for shape in limits]
        self.recipes = _distinct_objects(pooled(space, required, pool) if pool else required)
        cost = min(terms.required_cost, terms.max_elements or terms.required_cost)
        self.requirements = requirements_of(space, seed, cost)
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


def _distinct_objects(recipes: list[Recipe]) -> list[Recipe]:
    """A case is known by its recipe's `id`, so a recipe that is run twice must be copied."""
    distinct: dict[int, Recipe] = {}
    for recipe in recipes:
        own = copy(recipe) if id(recipe) in distinct else recipe
        distinct[id(own)] = own
    return list(distinct.values())


def cases_for(test: Test, plan: Plan, session: Session) -> Cases:
    """A test whose operator has known faults gets the cases that it has in the baseline."""
    entry, settings, capabilities = test.entry, plan.settings, session.open()
    own_draw = CaseSeed(
        settings.seed,
        entry.bin_filename,
        entry.in_file,
        shares_shapes=bool(test.same_binary and session.supports(test.same_binary)),
        shares_spare_crossings=test.tested_in_file >= LEAST_ENTRIES,
    )
    baseline_draw = test.earlier.draw if test.earlier else None
    terms = CaseTerms(
        test.operator,
        entry,
        settings.level,
        baseline_draw or own_draw,
        settings.max_elements,
        test.policy.required_cost,
        capabilities.strided,
        capabilities.negative_strides,
        capabilities.degenerate_shapes,
        capabilities.shape_pool,
    )
    return _latest_cases(terms, keep=len(plan.backends) > 1)


_latest_cases = lru_cache(maxsize=1)(Cases)
