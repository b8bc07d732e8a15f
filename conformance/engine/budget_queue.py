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
from opcert.conformance.engine.budget import WorkLimits
from opcert.conformance.engine.queue import CaseQueue
from opcert.specs.dtypes import Array
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.coverage import content_classes, structure_classes
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

#: Making and judging any case takes about as long as this many elements more would.
_WORK_OF_A_CASE = 1 << 14


class BudgetQueue(CaseQueue):
    """A case's time and work are estimated from above, as if they grew in proportion to its size
    from those of each case that has run."""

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
        self._shapes, every = (
            space.operator.domain.shapes,
            [*recipes, *(recipe for recipe, _ in done)],
        )
        own = [structure_classes(space, one) | content_classes(space, one) for one in every]
        classes = sorted(set().union(*own))
        has = np.array([[one in some for one in classes] for some in own], float)
        self._has, self._times_run = has[: len(recipes)], has[len(recipes) :].sum(0)
        self._is_owed = np.ones(len(recipes), bool)
        self._costs = np.array([self._cost(recipe) for recipe in recipes])
        self._sizes = np.array([self._dimensions(recipe) for recipe in recipes])
        self._waiting = deque(_most_novel_first(self._has, self._times_run, self._costs))
        self._seconds, self._work = np.full((2, len(recipes)), np.inf if done else 0.0)
        self._work_left = limits.in_all
        #: Those that seemed too dear. Later cases may show that they are not.
        self._passed_over, self._may_go_back = list[int](), False
        for recipe, outcome in done:
            self._learn(recipe, outcome)

    def _cost(self, recipe: Recipe) -> float:
        return float(_WORK_OF_A_CASE + self._shapes.cost(recipe.shape))

    def _dimensions(self, recipe: Recipe) -> list[int]:
        """The interpreter may be slow by the row, or by any other dimension, and not by element."""
        named = len(self._shapes.names) or 1
        shape = (1,) * named + recipe.shape
        return [max(size, 1) for size in (prod(shape[:-named]), *shape[-named:])]

    @property
    def covered_share(self) -> float | None:
        """Of the classes that the backend is to be given, the share that have been run."""
        if not self.skipped:
            return None
        has_run = self._times_run > 0
        owed = self._has[self._is_owed].any(0) | has_run
        return 1000 * int(has_run.sum()) // int(owed.sum()) / 1000

    def __len__(self) -> int:
        return len(self._waiting) + len(self._passed_over)

    def take(
        self, build: Callable[[Recipe], GeneratedCase], admits: Callable[[GeneratedCase], bool]
    ) -> list[GeneratedCase]:
        """One case, or none. All are given up once there is no room for the next."""
        k = self._next()
        if k is None or time.monotonic() + self._seconds[k] > self._deadline:
            self.skipped += len(self) + (k is not None)
            self._waiting.clear()
            self._passed_over.clear()
            return []
        if not admits(case := build(self._all[k])):
            self._is_owed[k] = False
            return []
        self._times_run += self._has[k]
        return [case]

    def _next(self) -> int | None:
        while self._waiting or self._may_go_back:
            if not self._waiting:
                self._waiting, self._passed_over = deque(self._passed_over), []
                self._may_go_back = False
                continue
            k = self._waiting.popleft()
            work = self._work[k] + self._costs[k]
            if self._work[k] <= self._limits.each and work <= self._work_left:
                return k
            self._passed_over.append(k)
        return None

    def note(self, recipe: Recipe, outcome: Outcome) -> None:
        self._work_left -= self._cost(recipe) + outcome.work
        self.skipped += outcome.is_too_slow
        self._may_go_back = True
        self._learn(recipe, outcome)

    def _learn(self, recipe: Recipe, outcome: Outcome) -> None:
        growth = np.maximum(self._costs / self._cost(recipe), 1)
        self._seconds = np.minimum(self._seconds, outcome.seconds * growth)
        if not outcome.is_too_slow:
            growth = np.maximum(
                growth, np.maximum(self._sizes / self._dimensions(recipe), 1).prod(1)
            )
            self._work = np.minimum(self._work, outcome.work * growth)

    def put_back(self, unrun: Sequence[GeneratedCase]) -> None:
        """A batch of one case leaves none over."""

    def keep_only(self, is_kept: Callable[[Recipe], bool]) -> None:
        self._waiting = deque(k for k in self._waiting if is_kept(self._all[k]))
        self._passed_over = [k for k in self._passed_over if is_kept(self._all[k])]

    def postpone_like(self, fatal: Recipe) -> None:
        """The order is fixed."""


def _most_novel_first(has: Array, times_run: Array, costs: Array) -> list[int]:
    """Next comes the case that adds most for its cost. A class adds less each time that it runs."""
    times, prices, order = times_run.copy(), np.sqrt(costs), []
    is_waiting = np.ones(len(costs), bool)
    for _ in costs:
        # Rounded, so that the order in which a processor adds cannot break a tie.
        worth = (has @ np.round(2.0**30 / (1 + times) ** 2)) / prices
        order.append(int(np.where(is_waiting, worth, -1).argmax()))
        is_waiting[order[-1]] = False
        times += has[order[-1]]
    return order
