"""The cases that a test has yet to run, and how many of them go to the backend at once."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from math import prod

from opcert.backends.outcome import Outcome
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

#: A batch ends at whichever limit comes first. Each stage runs over a whole batch, which keeps its
#: code in the processor's caches. With more elements, the arrays would not stay there.
_MOST_CASES, _MOST_ELEMENTS = 256, 1 << 19
#: An element's exact value and bounds take about as much memory as this many plain elements.
_WEIGHT_OF_BOUNDS = 8
#: Two heavy batches are never held at once. One is heavy if it weighs more than this many elements.
_HEAVY = 1 << 23


class CaseQueue:
    """Gives out all the cases, in batches. `BudgetQueue` is the subclass that may skip some."""

    #: How many cases a budget has left out.
    skipped = 0

    def __init__(self, space: Space, recipes: Iterable[Recipe]) -> None:
        self._shapes = space.operator.domain.shapes
        self._recipes, self._batch_size = deque(recipes), 1
        #: The cases that `build_ahead` has made for the next batch, by the `id` of the recipe.
        self._ahead: dict[int, GeneratedCase] = {}

    def __len__(self) -> int:
        return len(self._recipes)

    def take(
        self, build: Callable[[Recipe], GeneratedCase], admits: Callable[[GeneratedCase], bool]
    ) -> list[GeneratedCase]:
        """Builds the next batch. A case for which `admits` is False is dropped from the queue."""
        batch, room = list[GeneratedCase](), float(_MOST_ELEMENTS)
        ahead, self._ahead = self._ahead, {}
        while self._recipes and len(batch) < self._batch_size and room > 0:
            recipe = self._recipes.popleft()
            if admits(case := ahead.pop(id(recipe), None) or build(recipe)):
                batch.append(case)
                room -= self._room_taken_by(case)
        return batch

    def build_ahead(
        self, build: Callable[[Recipe], GeneratedCase], running: Sequence[GeneratedCase]
    ) -> None:
        """Builds the cases that `take` will probably need next, while the backend runs a batch.

        It changes neither which cases run nor their order.
        """
        weight = sum(
            case.elements + _WEIGHT_OF_BOUNDS * self._cost_of_bounds(case) for case in running
        )
        room = float(_MOST_ELEMENTS)
        with suppress(Exception):  # `take` raises it again, once the backend has answered
            for recipe in islice(self._recipes, self._batch_size):
                may_be_heavy = _WEIGHT_OF_BOUNDS * self._shapes.cost(recipe.shape) > _HEAVY
                if room <= 0 or (may_be_heavy and weight > _HEAVY):
                    break
                case = self._ahead[id(recipe)] = build(recipe)
                room -= self._room_taken_by(case)

    def _room_taken_by(self, case: GeneratedCase) -> float:
        """How much of a batch's `_MOST_ELEMENTS` a case uses."""
        return max(case.elements, self._cost_of_bounds(case))

    def _cost_of_bounds(self, case: GeneratedCase) -> float:
        """The cost of the part of a case that has bounds, which counts its intermediate values."""
        shares = (repeat.period / repeat.length for repeat in case.repeats)
        return self._shapes.cost(case.recipe.shape) * prod(shares)

    @property
    def covered_share(self) -> float | None:
        """The share of the classes of case that have run. None if no case was skipped, as here."""
        return None

    def note(self, recipe: Recipe, outcome: Outcome) -> None:
        """Is told the outcome of each case. Only a queue with a budget needs it."""

    def charge(self, work: int) -> None:
        """Is told of further work in Triton's interpreter. Only a queue with a budget needs it."""

    def put_back(self, unrun: Sequence[GeneratedCase]) -> None:
        """After each batch: returns its unrun cases to the front, and sets the next size.

        A batch ends at a crash or a hang, and its later cases were then built in vain. So the size
        grows fourfold after each complete batch, and goes back to 1 after an incomplete one.
        """
        self._recipes.extendleft(case.recipe for case in reversed(unrun))
        self._batch_size = 1 if unrun else min(4 * self._batch_size, _MOST_CASES)

    def slow_down(self) -> None:
        """Makes the next batch a single case, and drops any cases that were built ahead."""
        self._batch_size, self._ahead = 1, {}

    def keep_only(self, is_kept: Callable[[Recipe], bool]) -> None:
        self._recipes = deque(filter(is_kept, self._recipes))

    def postpone_like(self, fatal: Recipe) -> None:
        """Moves cases like one that crashed or hung to the end.

        Those with its rank go after the others, and those with its exact shape go last of all.
        """

        def likeness(other: Recipe) -> int:
            if other.shape == fatal.shape:
                return 2
            return 1 if len(other.shape) == len(fatal.shape) else 0

        self._recipes = deque(sorted(self._recipes, key=likeness))
