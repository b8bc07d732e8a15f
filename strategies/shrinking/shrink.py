"""Shrinking a failing case: its shape, its form, its attributes, and the values it holds.

It works on concrete arrays, cutting them along the axes of the main shape. So it keeps the exact
values that fail, which shrinking a recipe would not, and it serves directed cases as well as drawn.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Array, Shape, bits
from opcert.strategies.arrays.build import GeneratedCase, Place, build
from opcert.strategies.arrays.values import converted
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.shrinking.cutter import Cutter, Fails, PastDeadline
from opcert.strategies.shrinking.simpler import shorter, simpler
from opcert.strategies.valid.choices import GIVEN, ChoiceKind, replaying
from opcert.strategies.valid.space import Space

_ONE_BY_ONE = 12  # up to this many elements of an array are each simplified
#: Clearing the values that a failure does not need: up to what size, and in how many attempts.
_CLEARED, _CLEARINGS = 1 << 13, 64
#: The search for values that fail with simpler attributes: how many of an attribute's options it
#: tries, on how many elements at once, and how often it refills a shape that cannot grow.
_SEARCHED_OPTIONS, _ROOM, _REFILLS = 3, 1 << 14, 6
_WAY_BACK = 3.0  # seconds that the search leaves for what comes after it


def shrink(
    space: Space, accuracy: Accuracy, case: GeneratedCase, at: Shape, fails: Fails, deadline: float
) -> GeneratedCase:
    """The smallest failing case found by `deadline`, which is on the `time.monotonic` clock.

    It is the last case for which `fails` gave a place, or `case` if there was none.
    """
    shrinker = _Shrinker(space, accuracy, case, at, fails, deadline)
    with suppress(PastDeadline):
        shrinker.shrink_structure()
        shrinker.search_simpler_attrs()
        shrinker.simplify_values()
        shrinker.simplify_attrs()
    return shrinker.best


class _Shrinker(Cutter):
    def shrink_structure(self) -> None:
        self.isolate_in_list()
        before = None
        while self.best is not before:
            before = self.best
            self.cut_around_failure()
            self.cut_axes()
            self.drop_axes()
            self.simplify_form()
            self.simplify_attrs()

    def isolate_in_list(self) -> None:
        """Where lists give a list, most failures need only one place in each of them."""
        data, count = self.best.data, self.best.counts[self.space.operator.domain.subject]
        if count < 2 or not any(output and output.dynamic for output in self.space.entry.outputs):
            return
        answers = {choice.name: choice.simplest() for choice, _ in self.best.recipe.chosen}
        for item in range(count):
            arrays = {(i, 0): x for (i, j), x in data.items() if j == item}
            for i in (i for i in self.space.scalars if np.size(data.get((i, 0), ())) == count):
                arrays[i, 0] = data[i, 0][item : item + 1]
            if self.attempt(data[self.space.operator.domain.subject, item].shape, answers, arrays):
                return

    def cut_around_failure(self) -> None:
        """Most wrong values need only their own element, and many shape faults a tiny shape."""
        if len(self.at) == len(self.shape):
            at = (i % max(n, 1) for i, n in zip(self.at, self.shape, strict=True))
            self.cut({axis: slice(i, i + 1) for axis, i in enumerate(at)})
        for size in (1, 2, 3):
            if self.cut({axis: slice(size) for axis, n in enumerate(self.shape) if n > size}):
                return

    def cut_axes(self) -> None:
        for axis in sorted(range(len(self.shape)), key=lambda axis: -self.shape[axis]):
            # Axes of equal size go together first, in case the fault needs them equal.
            equal = [other for other, n in enumerate(self.shape) if n == self.shape[axis]]
            if len(equal) > 1 and axis == equal[0]:
                self._shorten(equal)
            self._shorten([axis])

    def _shorten(self, axes: Sequence[int]) -> None:
        """Smallest sizes first, since a failing attempt may cost a restart; then bisect."""
        if self.shape[axes[0]] == 0:
            self.attempt(tuple(1 if a in axes else n for a, n in enumerate(self.shape)))
        passed = 0
        for size in shorter(self.shape[axes[0]]):
            if self._keep(axes, size):
                break
            passed = size
        while self.shape[axes[0]] - passed > 1:
            middle = (self.shape[axes[0]] + passed) // 2
            if not self._keep(axes, middle):
                passed = middle

    def _keep(self, axes: Sequence[int], size: int) -> bool:
        length = self.shape[axes[0]]
        wanted = tuple(size if axis in axes else n for axis, n in enumerate(self.shape))
        if (size := self.space.operator.domain.shapes.nearest(wanted)[axes[0]]) >= length:
            return False
        starts = [length - size, 0]
        if len(self.at) == len(self.shape) and self.at[axes[0]] < length:
            starts.insert(0, max(self.at[axes[0]] - size + 1, 0))
        if prod(self.shape) > 1 << 16 and size > 4096:
            starts = starts[:1]  # at this size it is the size that matters, and attempts are slow
        return any(self.cut(dict.fromkeys(axes, slice(s, s + size))) for s in dict.fromkeys(starts))

    def simplify_form(self) -> None:
        if self.best.recipe.reversal:
            self.attempt(reversal=None)
        for i in range(len(self.best.recipe.strides)):
            strides = self.best.recipe.strides
            # Of the views, a stepped one needs the fewest axes. A reversed one needs no gaps.
            plainest = Strides.OFFSET if self.best.recipe.reversal else Strides.STEPPED
            for kind in (Strides.CONTIGUOUS, plainest):
                if strides[i] is kind or self.attempt(
                    strides=(*strides[:i], kind, *strides[i + 1 :])
                ):
                    break
        for choice, answer in self.best.recipe.chosen:
            plain = choice.simplest()
            if choice.name.startswith(GIVEN):  # an input is simplest when it is left out
                self.attempt(answers={choice.name: (1,)})
                continue
            if answer == plain or self.attempt(answers={choice.name: plain}):
                continue
            for k in range(len(answer)) if choice.kind is not ChoiceKind.PERMUTATION else ():
                near = plain[k], plain[k] + 1, plain[k] - 1, answer[k] // 2
                for value in range(answer[k]) if choice.kind is ChoiceKind.PICK else near:
                    other = (*answer[:k], value, *answer[k + 1 :])
                    nearer = abs(value - plain[k]) < abs(answer[k] - plain[k])
                    if nearer and self.attempt(answers={choice.name: other}):
                        answer = other
                        break

    def simplify_attrs(self) -> None:
        for name, options in self.space.options.items():
            for option in options:
                attrs = self.best.recipe.attrs
                if repr(option) == repr(attrs[name]) or self.attempt(attrs={**attrs, name: option}):
                    break

    def search_simpler_attrs(self) -> None:
        """Other attributes may need other values: a tie, say, moves with the decimals."""
        if self.best.recipe.attrs == self.space.defaults or self._search(self.space.defaults):
            return
        for name, options in self.space.options.items():
            for option in options[:_SEARCHED_OPTIONS]:
                attrs = self.best.recipe.attrs
                if repr(option) == repr(attrs[name]) or self._search({**attrs, name: option}):
                    break

    def _search(self, attrs: Mapping[str, Any]) -> bool:
        """Adopt these attributes if fresh values fail with them, and shrink as far."""
        space, recipe = self.space, self.best.recipe
        if not 0 < prod(self.shape) <= _ROOM:
            return False
        classes = Values.LANDMARKS, Values.ORDINARY, Values.BITS
        fills: list[tuple[Values, str | None]] = [(values, None) for values in classes]
        fills += [(Values.ORDINARY, aim) for aim in space.operator.hints.aims]
        # One element stands for any, so many are tried at once. A shape that matters has to stay.
        shapes = [space.fit((_ROOM,))] if prod(self.shape) == 1 else [self.shape] * _REFILLS
        for (seed, shape), (fill, aim) in product(enumerate(shapes), fills):
            values = tuple(fill if i in space.data else v for i, v in enumerate(recipe.values))
            formed = space.form(shape, replaying(recipe.answers))
            fresh = Recipe(formed.shape, formed.chosen, attrs, values, recipe.strides, aim, seed)
            fresh = replace(fresh, reversal=recipe.reversal)
            if time.monotonic() > self.deadline - _WAY_BACK:
                return False
            case = build(space, fresh, self.accuracy)
            if (at := self.fails(case)) is not None:
                return self._switch(case, at)
        return False

    def _switch(self, case: GeneratedCase, at: Shape) -> bool:
        deadline = self.deadline - _WAY_BACK
        other = _Shrinker(self.space, self.accuracy, case, at, self.fails, deadline)
        with suppress(PastDeadline):
            other.shrink_structure()
        # If it is larger, go back. The case returned must be the last that was seen to fail.
        if other.best.elements > self.best.elements and self.fails(self.best) is not None:
            return False
        self.best, self.at = other.best, other.at
        return True

    def simplify_values(self) -> None:
        for place in list(self.best.data):
            array = self.best.data[place]
            counting = np.arange(1.0, 101)
            plain = [np.zeros(1), np.ones(1), counting]
            if self.space.operator.meaning.moves:
                plain.reverse()  # distinct numbers show where each element went
            if place[0] in self.space.scalars:
                plain.insert(0, plain.pop(1))  # a factor is plainest at 1
            if any(self._holds(place, _repeated(values, array)) for values in plain):
                continue
            needed = list(range(array.size)) if array.size <= _ONE_BY_ONE else []
            if _ONE_BY_ONE < array.size <= _CLEARED:
                backdrop = counting if self.space.operator.meaning.moves else np.ones(1)
                needed = self._clear(place, _repeated(backdrop, array))
            for flat in needed if len(needed) <= _ONE_BY_ONE else ():
                for value in simpler(array.reshape(-1)[flat : flat + 1]):
                    changed = self.best.data[place].copy()
                    changed.reshape(-1)[flat] = value
                    if self._holds(place, changed):
                        break

    def _clear(self, place: Place, backdrop: Array) -> list[int]:
        """Put the backdrop wherever the failure allows, by halves. Gives the places that remain."""
        stretches, needed = deque([range(backdrop.size)]), list[int]()
        for _ in range(_CLEARINGS):
            if not stretches:
                break
            stretch, changed = stretches.popleft(), self.best.data[place].copy()
            span = slice(stretch.start, stretch.stop)  # an older NumPy takes no range here
            changed.flat[span] = backdrop.flat[span]
            if self._holds(place, changed):
                continue
            if half := len(stretch) // 2:
                stretches += stretch[:half], stretch[half:]
            else:
                needed += stretch
        return [*needed, *chain(*stretches)]

    def _holds(self, place: Place, array: Array) -> bool:
        same = np.array_equal(bits(array), bits(self.best.data[place]))
        return same or self.attempt(arrays={place: array})


def _repeated(values: Array, like: Array) -> Array:
    """An array with the shape and dtype of another, which holds these values over and over."""
    copies = -(-like.size // values.size)
    return np.tile(converted(values, like.dtype), copies)[: like.size].reshape(like.shape)
