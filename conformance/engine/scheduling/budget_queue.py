"""The queue of a test that has a budget, and so may not run all its cases.

The cases are ordered so that the test is a good one wherever it stops: each covers as many new
classes as it can for its cost and work. A class is a kind of case, such as "unit axis" (see
strategies/coverage.py). The order depends only on the seed and the kernel.

A case's cost is its size in elements. Its work is what Triton's interpreter does for it, also in
elements, and 0 for any other kernel. Both are the same on every machine, and count against the work
budget. A case that would exceed that budget is passed over. The clock decides only where to stop.
"""

import math
import time
from collections.abc import Callable, Sequence
from itertools import permutations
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

#: The fixed cost of making and judging a case: about as long as this many more elements would take.
_WORK_OF_A_CASE = 1 << 14
#: A Triton kernel's grid has several programs each way if two dimensions are past such sizes. The
#: first is more than a group of eight tiles, of 32 or of 128.
_GRIDS = (256, 32), (1024, 128)


class BudgetQueue(CaseQueue):
    """Gives the cases one at a time, for as long as the next is estimated to fit the budget.

    Each case that has run gives an estimate of the others' time and work, as if both grew in
    proportion to size. That overestimates, so the least estimate is kept. `CaseQueue` says what
    each public method is for.
    """

    def __init__(
        self,
        space: Space,
        recipes: Sequence[Recipe],
        done: Sequence[tuple[Recipe, Outcome]],
        limits: WorkLimits,
        deadline: float = math.inf,
    ) -> None:
        """`done` are the required cases, which have run. `deadline` is a `time.monotonic` time."""
        self._all, self._limits, self._deadline = recipes, limits, deadline
        self._shapes = space.operator.domain.shapes
        listed = [*recipes, *(recipe for recipe, _ in done)]
        sizes = np.array([self._dimensions(recipe) for recipe in listed])
        membership = _membership(space, listed)
        if any(outcome.work for _, outcome in done):
            membership = np.column_stack([membership, *_grid_classes(sizes)])
        #: A row for each case and a column for each class, with 1 where the case is in the class.
        self._membership = membership[: len(recipes)]
        #: For each class, how many of its cases have run.
        self._times_run = membership[len(recipes) :].sum(axis=0)
        #: False for each case that the backend turned out not to take.
        self._is_owed = np.ones(len(recipes), bool)
        self._costs = np.array([self._cost(recipe) for recipe in recipes])
        self._sizes = sizes[: len(recipes)]
        #: The estimated seconds and work of each case. They start at infinity, and `_learn` lowers
        #: them. If no case has run yet, they are 0, so that some case runs.
        self._seconds = np.full(len(recipes), np.inf if done else 0.0)
        self._work = self._seconds.copy()
        self._work_left = limits.in_all
        self._is_waiting = np.ones(len(recipes), bool)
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
        """The share of classes that have run, among those that the backend takes.

        None if no case was skipped.
        """
        if not self.skipped:
            return None
        has_run = self._times_run > 0
        owed = self._membership[self._is_owed].any(0) | has_run
        thousandths = 1000 * int(has_run.sum()) // int(owed.sum())  # rounded down, so 1 means all
        return thousandths / 1000

    def __len__(self) -> int:
        return int(self._is_waiting.sum())

    def take(
        self, build: Callable[[Recipe], GeneratedCase], admits: Callable[[GeneratedCase], bool]
    ) -> list[GeneratedCase]:
        """A batch of the next case, or an empty one if the backend is not given that case.

        Once no case fits the work budget, or the next would end after the deadline, all that are
        left count as skipped, and the queue is emptied.
        """
        k = self._next()
        if k is None or time.monotonic() + self._seconds[k] > self._deadline:
            self.skipped += len(self) if k is None else len(self) + 1
            self._is_waiting[:] = False
            return []
        if not admits(case := build(self._all[k])):
            self._is_owed[k] = False
            return []
        self._times_run += self._membership[k]
        return [case]

    def build_ahead(
        self, build: Callable[[Recipe], GeneratedCase], running: Sequence[GeneratedCase]
    ) -> None:
        """Does nothing: the next case depends on what the running one takes."""

    def _next(self) -> int | None:
        """Removes and gives the position of the next case that fits the work budget, or None.

        That is the case with the highest worth: the sum of its classes' weights, divided by the
        square root of its cost and work. A class that has run n times weighs 1 / (1 + n)².
        """
        prices = self._work + self._costs
        fits = self._is_waiting & (self._work <= self._limits.each) & (prices <= self._work_left)
        if not fits.any():
            return None
        # The weights are scaled and rounded to integers. Their sums are then exact, so the order in
        # which a processor adds cannot break a tie.
        worth = self._membership @ np.round(2.0**30 / (1 + self._times_run) ** 2) / np.sqrt(prices)
        k = int(np.where(fits, worth, -1).argmax())
        self._is_waiting[k] = False
        return k

    def note(self, recipe: Recipe, outcome: Outcome) -> None:
        """Charges a case that has run to the work budget, and updates the estimates."""
        self._work_left -= self._cost(recipe) + outcome.work
        if outcome.is_too_slow:
            self.skipped += 1
        self._learn(recipe, outcome)

    def charge(self, work: int) -> None:
        self._work_left -= work

    def _learn(self, recipe: Recipe, outcome: Outcome) -> None:
        """Lowers the estimates of all cases, given what one case took.

        If it took 2 s, a case of three times its cost takes at most 6 s, and a smaller one 2 s.
        """
        growth = np.maximum(self._costs / self._cost(recipe), 1)
        self._seconds = np.minimum(self._seconds, outcome.seconds * growth)
        # A call that the interpreter gave up does not show its whole work.
        if not outcome.is_too_slow:
            by_dimension = np.maximum(self._sizes / self._dimensions(recipe), 1).prod(axis=1)
            self._work = np.minimum(self._work, outcome.work * np.maximum(growth, by_dimension))

    def put_back(self, unrun: Sequence[GeneratedCase]) -> None:
        """Does nothing: a batch has one case, so none is ever left unrun."""

    def keep_only(self, is_kept: Callable[[Recipe], bool]) -> None:
        self._is_waiting &= [is_kept(recipe) for recipe in self._all]

    def postpone_like(self, fatal: Recipe) -> None:
        """Does nothing: the order must depend only on the seed."""


def _membership(space: Space, recipes: Sequence[Recipe]) -> Array:
    """A matrix of recipes by classes, with 1 where the recipe is in the class and 0 elsewhere."""
    rows = [structure_classes(space, recipe) | content_classes(space, recipe) for recipe in recipes]
    classes = sorted(set().union(*rows))
    return np.array([[name in row for name in classes] for row in rows], float)


def _grid_classes(sizes: Array) -> list[Array]:
    """Further columns of `_membership`, from a matrix of recipes by their dimensions' sizes."""
    pairs = permutations(sizes.T, 2)
    return [(one > long) & (other > short) for one, other in pairs for long, short in _GRIDS]
