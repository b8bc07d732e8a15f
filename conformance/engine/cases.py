"""The generated cases of one test: their recipes, and the arrays that are built from each.

A worker usually tests one entry on each backend in turn. So the latest `Cases` is cached, and keeps
its small built cases for the next backend.
"""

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
from opcert.strategies.effort import Level
from opcert.strategies.levels import digest, recipes_for
from opcert.strategies.pool import left_out, nearest, pooled
from opcert.strategies.recipe import Recipe
from opcert.strategies.required import ordinary, requirements_of
from opcert.strategies.sharing import Sharing, sharers_among
from opcert.strategies.valid.space import Space

_LARGEST_KEPT = 1 << 13  # elements. For larger cases, building is little of the cost
_MOST_KEPT = 1 << 21  # elements in all, which take about 100 MB with their references


@dataclass(frozen=True)
class CaseTerms:
    """Everything that decides which cases a test has. Tests with equal terms share their cases."""

    operator: Operator
    entry: Entry
    level: Level
    #: The seed, and the other facts that the random choices depend on. A baseline records them.
    draw: CaseSeed
    max_elements: int | None
    #: The most elements that a required case may cost.
    required_cost: int
    #: These three say whether the backend takes such tensors, as in its `Capabilities`.
    strided: bool
    negative_strides: bool
    degenerate_shapes: bool
    #: The most distinct shapes that the backend is to be given, or None for no limit.
    shape_pool: int | None


class Cases:
    """The recipes of one test, each with its number, and a cache of the cases built from them."""

    def __init__(self, terms: CaseTerms, keep: bool) -> None:
        """With `keep`, small cases are built only once."""
        entry, draw, pool = terms.entry, terms.draw, terms.shape_pool
        self.draw, seed = draw, draw.seed
        self.space = space = Space(entry, terms.degenerate_shapes, terms.operator)
        # The recipes depend on the entry's name, and on how many entries its file has. If either
        # has changed since the baseline, the old one is used, to get the baseline's cases again.
        if (draw.entry, draw.entries_in_file) != (entry.bin_filename, entry.in_file):
            as_drawn = replace(entry, bin_filename=draw.entry, in_file=draw.entries_in_file)
            space = Space(as_drawn, terms.degenerate_shapes, terms.operator)
        of_level = recipes_for(
            space,
            terms.level,
            seed,
            terms.max_elements,
            terms.strided,
            terms.negative_strides,
            Sharing(draw.shares_shapes, draw.spare_one_in, draw.shares_values),
        )
        # The shapes that lie at the limits on sizes that a user has set.
        limits = space.operator.domain.shapes.at_limits
        of_level += [ordinary(space, shape, seed) for shape in limits]
        #: All but the required cases. With a shape pool, they use only the pool's shapes.
        self.recipes = _distinct_objects(pooled(space, of_level, pool) if pool else of_level)
        cost = min(terms.required_cost, terms.max_elements or terms.required_cost)
        #: The required cases. Each has a first recipe, and fallbacks in case that is no evidence.
        self.requirements = requirements_of(space, seed, cost)
        if pool:
            self.requirements = [
                replace(one, recipes=[nearest(one.recipes[0], self.recipes)])
                for one in self.requirements
            ]
        # The numbers go to `recipes`, then to the first recipe of each requirement, then to the
        # second of each, and so on. The fallbacks seldom run, so they are numbered last.
        turns = zip_longest(*(one.recipes for one in self.requirements))
        numbered = [*self.recipes, *(recipe for turn in turns for recipe in turn if recipe)]
        self._numbers = {id(recipe): number for number, recipe in enumerate(numbered)}
        self._replacements: list[Recipe] = []
        #: A hash of all the recipes, which shows whether two runs had the same cases.
        self.digest = digest(numbered)
        #: The classes of case that the level requires, and that the pool leaves out.
        self.uncovered = left_out(space, of_level, self.recipes) if pool else ()
        #: The built cases, by the `id` of the recipe and the accuracy of the bounds.
        self._kept: dict[tuple[int, Accuracy], GeneratedCase] = {}
        #: How many more elements may be kept.
        self._room = _MOST_KEPT if keep else 0

    def number(self, recipe: Recipe) -> int:
        """The number by which the test's ledger lists this recipe's case."""
        return self._numbers[id(recipe)]

    def number_as(self, recipe: Recipe, original: Recipe) -> None:
        """Gives a recipe the number of one that it replaces."""
        self._replacements.append(recipe)  # so that no other object gets its `id`
        self._numbers[id(recipe)] = self.number(original)

    def build(self, recipe: Recipe, accuracy: Accuracy) -> GeneratedCase:
        """The case for one of `recipes`. It can be reused, since a backend gets only copies."""
        if kept := self._kept.get((id(recipe), accuracy)):
            return kept
        case = build(self.space, recipe, accuracy)
        if self._room > 0 and case.elements <= _LARGEST_KEPT:
            self._kept[id(recipe), accuracy] = case
            self._room -= case.elements + 100  # 100 is for the objects around its arrays
        return case


def _distinct_objects(recipes: list[Recipe]) -> list[Recipe]:
    """The same recipes, with a copy in place of each object that was already in the list.

    A case is known by its recipe's `id`, so a recipe that is run twice needs two objects.
    """
    distinct: dict[int, Recipe] = {}
    for recipe in recipes:
        own = copy(recipe) if id(recipe) in distinct else recipe
        distinct[id(own)] = own
    return list(distinct.values())


def cases_for(test: Test, plan: Plan, session: Session, may_follow: bool = False) -> Cases:
    """The cases of a test, for the capabilities of the session's backend.

    If a baseline has known faults of the operator, its seed is used. The test then has the
    baseline's cases, and can be compared with it case by case. With `may_follow`, it leaves most
    cases to its leader.
    """
    entry, settings, capabilities = test.entry, plan.settings, session.open()
    # A test may run only a sample of some kinds of case, because similar tests of this run cover
    # them. See strategies/sharing.py.
    leader = test.leader if may_follow else None
    own_draw = CaseSeed(
        settings.seed,
        entry.bin_filename,
        entry.in_file,
        shares_shapes=bool(leader),
        shares_values=bool(leader and leader.is_twin),
        spare_one_in=sharers_among(test.tested_in_file),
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
