"""The planned cases of one entry, which a worker keeps while it runs them on several backends."""

from functools import lru_cache

from opcert.conformance.planning.entries import Subject
from opcert.reference.acceptance.profiles import Accuracy
from opcert.strategies.build import Specimen, build
from opcert.strategies.levels import Effort, digest, plan
from opcert.strategies.recipe import Recipe
from opcert.strategies.space import Space

_LARGEST_KEPT = 1 << 13  # elements. For larger cases, building is little of the cost
_MOST_KEPT = 1 << 21  # elements in all, which take about 100 MB with their references


class Workload:
    def __init__(self, space: Space, recipes: list[Recipe], keep: bool) -> None:
        self.space, self.recipes, self.digest = space, recipes, digest(recipes)
        self._kept: dict[tuple[int, Accuracy], Specimen] = {}
        self._room = _MOST_KEPT if keep else 0

    def specimen(self, recipe: Recipe, accuracy: Accuracy) -> Specimen:
        """For one of `recipes`. It can be used again, since a backend only ever gets copies."""
        if kept := self._kept.get((id(recipe), accuracy)):
            return kept
        specimen = build(self.space, recipe, accuracy)
        if self._room > 0 and (size := specimen.case.elements) <= _LARGEST_KEPT:
            self._kept[id(recipe), accuracy] = specimen
            self._room -= size + 100  # and something for its records
        return specimen


@lru_cache(maxsize=1)
def workload(
    subject: Subject, effort: Effort, strided: bool, degenerate: bool, pool: int | None, keep: bool
) -> Workload:
    space = Space(subject.entry, degenerate)
    return Workload(space, plan(space, effort, strided, pool), keep)
