"""Changing a case's shape and arrays, and keeping each change with which it still fails."""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.domain.forms import Data
from opcert.specs.dtypes import Array, Shape, bits
from opcert.strategies.arrays.build import GeneratedCase, Place, assemble
from opcert.strategies.shrinking.simpler import refitted
from opcert.strategies.valid.choices import Answer, replaying
from opcert.strategies.valid.space import Space, tensors_of

#: Runs a case. Gives None if it does not fail in the way sought, else a wrong element's index
#: in the output, or () if the failure has no place.
Fails = Callable[[GeneratedCase], Shape | None]

_ALL = slice(None)
#: No larger main shape is tried. It would take most of the time, and the memory of a second case.
_LARGEST = 1 << 26
#: An array of more elements than this gets a cheaper checksum.
_HASHED = 1 << 14


class PastDeadline(Exception):
    pass


class Cutter:
    def __init__(
        self,
        space: Space,
        accuracy: Accuracy,
        best: GeneratedCase,
        at: Shape,
        fails: Fails,
        deadline: float,
    ) -> None:
        self.space, self.accuracy, self.fails, self.deadline = space, accuracy, fails, deadline
        self.best, self.at = best, at
        self._tried = {_fingerprint(best)}

    @property
    def shape(self) -> Shape:
        return self.best.recipe.shape

    def attempt(
        self,
        shape: Shape | None = None,
        answers: Mapping[str, Answer] | None = None,
        arrays: Mapping[Place, Array] | None = None,
        **changes: Any,
    ) -> bool:
        """Adopt the case with these changes if it still fails."""
        if time.monotonic() > self.deadline:
            raise PastDeadline
        recipe = self.best.recipe
        shape = recipe.shape if shape is None else shape
        formed = self.space.form(shape, replaying({**recipe.answers, **(answers or {})}))
        if formed.shape != shape or prod(shape) > _LARGEST:
            return False
        old = {**self.best.data, **{place: _detached(x) for place, x in (arrays or {}).items()}}
        fitted = refitted(self.space.entry, formed.form, old)
        recipe = replace(recipe, shape=shape, chosen=formed.chosen, **changes)
        case = assemble(self.space, recipe, formed.form, fitted, self.accuracy)
        fingerprint = _fingerprint(case)
        if fingerprint in self._tried:
            return False
        self._tried.add(fingerprint)
        at = self.fails(case)
        if at is not None:
            self.best, self.at = case, at
        return at is not None

    def cut(self, windows: Mapping[int, slice]) -> bool:
        """Try keeping only these stretches of some axes of the main shape."""
        shape = tuple(len(range(n)[windows.get(a, _ALL)]) for a, n in enumerate(self.shape))
        arrays = {}
        for place, array, along in self.tensors():
            for own, axis in enumerate(along):
                size, length = self.shape[axis] if axis in windows else 0, array.shape[own]
                if size and size == length:
                    array = array[(_ALL,) * own + (windows[axis],)]
                elif size and length and length % size == 0:  # equal parts, as a GLU's two halves
                    kept = np.arange(length).reshape(-1, size)[:, windows[axis]]
                    array = array.take(kept.ravel(), own)
            arrays[place] = array
        return shape != self.shape and self.attempt(shape, arrays=arrays)

    def drop_axes(self) -> None:
        for axis in reversed(range(len(self.shape))):
            rank = len(self.shape)
            answers = {c.choice.name: c.without_axis(axis, rank) for c in self.best.recipe.chosen}
            shape = self.shape[:axis] + self.shape[axis + 1 :]
            if self.shape[axis] <= 1 or 0 < prod(self.shape) <= 512:
                arrays = {
                    place: np.take(array, 0, along.index(axis))
                    for place, array, along in self.tensors()
                    if axis in along and array.size
                }
                if self.attempt(shape, answers, arrays):
                    continue
            if axis:  # where only the total size matters, two axes can become one
                merged = prod(self.shape[axis - 1 : axis + 1])
                self.attempt((*shape[: axis - 1], merged, *shape[axis:]), answers)

    def tensors(self) -> Iterator[tuple[Place, Array, tuple[int, ...]]]:
        """Each array, with the axis of the main shape that each of its axes runs along."""
        for (i, j), array in self.best.data.items():
            data: Data = tensors_of(self.best.form.inputs[i])[j]
            rank = len(self.shape)
            yield (i, j), array, data.along or tuple(range(rank - array.ndim, rank))


def _detached(array: Array) -> Array:
    """A small view would keep alive the whole of the array that it was cut from."""
    base = array.base
    return (
        array.copy() if isinstance(base, np.ndarray) and base.nbytes > 2 * array.nbytes else array
    )


def _checksum(array: Array) -> int:
    """A large array is read in place. Small ones are many, so they get more bits."""
    return hash(array.tobytes()) if array.size <= _HASHED else zlib.crc32(bits(array).data)


def _fingerprint(case: GeneratedCase) -> int:
    contents = tuple((array.shape, _checksum(array)) for array in case.arrays)
    return hash((contents, case.layouts, repr(case.call.attrs)))
