"""A test's cases under a budget: in an order of which any prefix is a good test.

The order depends on the cases alone, and so on the seed. Work, which is the same on any machine,
may pass over a case. The clock decides only where to stop.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from opcert.backends.outcome import Outcome
from opcert.conformance.engine.scheduling.budget import WorkLimits
from opcert.conformance.engine.scheduling.queue import CaseQueue
from opcert.specs.dtypes import Array
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.coverage import content_classes, structure_classes
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

#: Making and judging any case takes about as long as this many elements more would.
_WORK_OF_A_CASE = 1 << 14


class BudgetQueue(CaseQueue):
    """Gives the cases one at a time, for as long as the next is estimated to fit the budget.

    Each case that has run gives an estimate of the others' time and work, as if those grew in
    proportion to size. That is an upper limit, so the least estimate is kept.
    """

    def __init__(
        self,
        space: Space,
        recipes: Sequence[Recipe],
        done: Sequence[tuple[Recipe, Outcome]],
        limits: WorkLimits,
        deadline: float = math.inf,
    ) -> None:
        """`done` are the required cases. The deadline is on the `time.monotonic` clock."""
        self._all, self._limits, self._deadline = recipes, limits, deadline
        self._shapes = space.operator.domain.shapes
        membership = _membership(space, [*recipes, *(recipe for recipe, _ in done)])
        #: 1 where the case of a row is in the class of a column.
        self._membership = membership[: len(recipes)]
        #: For each class, how many of its cases have run.
        self._times_run = membership[len(recipes) :].sum(axis=0)
        #: False for each case that the backend turned out not to take.
        self._is_owed = np.ones(len(recipes), bool)
        self._costs = np.array([self._cost(recipe) for recipe in recipes])
        self._sizes = np.array([self._dimensions(recipe) for recipe in recipes])
        #: The estimates for each case.
        self._seconds = np.full(len(recipes), np.inf if done else 0.0)
        self._work = self._seconds.copy()
        self._work_left = limits.in_all
        #: Cases are known here by their positions in `recipes`.
        self._waiting = deque(_most_novel_first(self._membership, self._times_run, self._costs))
        #: Those that seemed to need too much work. Later cases may lower their estimates.
        self._passed_over: list[int] = []
        self._has_new_estimates = False
        for recipe, outcome in done:
            self._learn(recipe, outcome)

    def _cost(self, recipe: Recipe) -> float:
        return float(_WORK_OF_A_CASE + self._shapes.cost(recipe.shape))

    def _dimensions(self, recipe: Recipe) -> list[int]:
        """The size of the batch, and of each named dimension.

        Triton's interpreter may be slow by the row, or by any other dimension, and not by element.
        """
        named = len(self._shapes.names) or 1
        shape = (1,) * named + recipe.shape
        return [max(size, 1) for size in (prod(shape[:-named]), *shape[-named:])]

    @property
    def covered_share(self) -> float | None:
        """Of the classes that the backend is to be given, the share that have been run."""
        if not self.skipped:
            return None
        has_run = self._times_run > 0
        owed = self._membership[self._is_owed].any(0) | has_run
        thousandths = 1000 * int(has_run.sum()) // int(owed.sum())  # rounded down, so 1 means all
        return thousandths / 1000

    def __len__(self) -> int:
        return len(self._waiting) + len(self._passed_over)

    def take(
        self, build: Callable[[Recipe], GeneratedCase], admits: Callable[[GeneratedCase], bool]
    ) -> list[GeneratedCase]:
        """One case, or none. All are given up once there is no room for the next."""
        k = self._next()
        if k is None or time.monotonic() + self._seconds[k] > self._deadline:
            self.skipped += len(self) if k is None else len(self) + 1
            self._waiting.clear()
            self._passed_over.clear()
            return []
        if not admits(case := build(self._all[k])):
            self._is_owed[k] = False
            return []
        self._times_run += self._membership[k]
        return [case]

    def _next(self) -> int | None:
        while self._waiting or self._has_new_estimates:
            if not self._waiting:
                self._waiting, self._passed_over = deque(self._passed_over), []
                self._has_new_estimates = False
                continue
            k = self._waiting.popleft()
            work = self._work[k] + self._costs[k]
            if self._work[k] <= self._limits.each and work <= self._work_left:
                return k
            self._passed_over.append(k)
        return None

    def note(self, recipe: Recipe, outcome: Outcome) -> None:
        self._work_left -= self._cost(recipe) + outcome.work
        if outcome.is_too_slow:
            self.skipped += 1
        self._has_new_estimates = True
        self._learn(recipe, outcome)

    def _learn(self, recipe: Recipe, outcome: Outcome) -> None:
        growth = np.maximum(self._costs / self._cost(recipe), 1)
        self._seconds = np.minimum(self._seconds, outcome.seconds * growth)
        if not outcome.is_too_slow:
            by_dimension = np.maximum(self._sizes / self._dimensions(recipe), 1).prod(axis=1)
            self._work = np.minimum(self._work, outcome.work * np.maximum(growth, by_dimension))

    def put_back(self, unrun: Sequence[GeneratedCase]) -> None:
        """A batch of one case leaves none over."""

    def keep_only(self, is_kept: Callable[[Recipe], bool]) -> None:
        self._waiting = deque(k for k in self._waiting if is_kept(self._all[k]))
        self._passed_over = [k for k in self._passed_over if is_kept(self._all[k])]

    def postpone_like(self, fatal: Recipe) -> None:
        """The order is fixed."""


def _membership(space: Space, recipes: Sequence[Recipe]) -> Array:
    """A row for each recipe and a column for each class of case, with 1 where it is in that."""
    rows = [structure_classes(space, recipe) | content_classes(space, recipe) for recipe in recipes]
    classes = sorted(set().union(*rows))
    return np.array([[name in row for name in classes] for row in rows], float)


def _most_novel_first(membership: Array, times_run: Array, costs: Array) -> list[int]:
    """Next comes the case that adds most for its cost. A class adds less each time that it runs."""
    times, prices = times_run.copy(), np.sqrt(costs)
    order = []
    is_waiting = np.ones(len(costs), bool)
    for _ in costs:
        # Rounded, so that the order in which a processor adds cannot break a tie.
        worth = (membership @ np.round(2.0**30 / (1 + times) ** 2)) / prices
        order.append(int(np.where(is_waiting, worth, -1).argmax()))
        is_waiting[order[-1]] = False
        times += membership[order[-1]]
    return order
