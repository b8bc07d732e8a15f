"""Changing a case's shape and arrays, and keeping each change with which it still fails.

A `Cutter` has the *best* case, which is the simplest failing one so far. To *attempt* a change is
to build the changed case and run it. If it fails too, it is *adopted* as the new best.

Changes are stated on the main shape, such as (m, k, n) for a matmul. Cutting k there cuts the
matching axis of both inputs. Arrays are keyed by `Place`: (the input's position, its list item).
"""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.specs.dtypes import Array, Shape, bits
from opcert.strategies.arrays.build import GeneratedCase, assemble
from opcert.strategies.arrays.places import Place, main_axes_of
from opcert.strategies.arrays.refitting import refitted
from opcert.strategies.valid.choices import Answer, replaying
from opcert.strategies.valid.constraints import tensors_of
from opcert.strategies.valid.space import Space

#: Runs a case. Gives None if it does not fail in the way sought. Otherwise gives the index of a
#: wrong element of the output, or () for a failure that has none, such as a crash. Since () is
#: falsy, always test the result with `is None`.
Fails = Callable[[GeneratedCase], Shape | None]

_WHOLE_AXIS = slice(None)
#: No larger main shape is tried. It would take most of the time, and the memory of a second case.
_LARGEST = 1 << 26
#: In a case of up to this many elements, `drop_axes` also tries to drop axes longer than 1.
_SMALL = 512
#: An array of more elements than this gets a cheaper checksum.
_LARGEST_HASHED = 1 << 14


class PastDeadline(Exception):
    """The time for shrinking is over."""


class Cutter:
    """Holds the simplest failing case so far, and tries changes to it."""

    def __init__(
        self,
        space: Space,
        accuracy: Accuracy,
        case: GeneratedCase,
        wrong_index: Shape,
        fails: Fails,
        deadline: float,
    ) -> None:
        """`case` is known to fail at `wrong_index`. `deadline` is a `time.monotonic` time."""
        self.space = space
        self.accuracy = accuracy
        self.fails = fails
        self.deadline = deadline
        self.best = case
        #: What `fails` gave for the best case.
        self.wrong_index = wrong_index
        #: The hash of every case that has been run, so that none runs twice.
        self._tried = {_fingerprint(case)}

    @property
    def shape(self) -> Shape:
        """The main shape of the best case."""
        return self.best.recipe.shape

    def attempt(
        self,
        shape: Shape | None = None,
        answers: Mapping[str, Answer] | None = None,
        arrays: Mapping[Place, Array] | None = None,
        **recipe_fields: Any,
    ) -> bool:
        """Tries the best case with some changes. Returns True if it still fails, and is adopted.

        - `shape` is a new main shape.
        - `answers` are new answers to some of the shape family's questions, such as which axis to
          reduce, by the question's name.
        - `arrays` are new values for some inputs. All arrays are cut or repeated to the new shapes.
        - `recipe_fields` are other fields of the `Recipe` to replace, such as `attrs` or `strides`.

        Whatever is not given stays as it is. An invalid case, or one that was tried before, is not
        run and gives False. Raises `PastDeadline` when the time is over.
        """
        if time.monotonic() > self.deadline:
            raise PastDeadline
        recipe = self.best.recipe
        shape = recipe.shape if shape is None else shape
        formed = self.space.form(shape, replaying({**recipe.answers, **(answers or {})}))
        # `form` gives the nearest valid shape, so another shape means that this one is invalid.
        if formed.shape != shape or prod(shape) > _LARGEST:
            return False
        changed = {place: _detached(array) for place, array in (arrays or {}).items()}
        data = refitted(self.space.entry, formed.form, {**self.best.data, **changed})
        recipe = replace(recipe, shape=shape, chosen=formed.chosen, **recipe_fields)
        case = assemble(self.space, recipe, formed.form, data, self.accuracy, source=self.best)

        fingerprint = _fingerprint(case)
        if fingerprint in self._tried:
            return False
        self._tried.add(fingerprint)
        wrong_index = self.fails(case)
        if wrong_index is None:
            return False
        self.best, self.wrong_index = case, wrong_index
        return True

    def cut(self, windows: Mapping[int, slice]) -> bool:
        """Attempts to keep only a slice of some main axes. Returns True if that was adopted.

        For example, `{1: slice(4)}` keeps the first 4 indices of axis 1.
        """
        shape = tuple(
            len(range(size)[windows.get(axis, _WHOLE_AXIS)]) for axis, size in enumerate(self.shape)
        )
        if shape == self.shape:
            return False
        arrays = {}
        for place, array, main_axes in self.tensors():
            for axis, main_axis in enumerate(main_axes):
                if main_axis in windows:
                    array = _cut_axis(array, axis, windows[main_axis], self.shape[main_axis])
            arrays[place] = array
        return self.attempt(shape, arrays=arrays)

    def cut_to_index(self, index: Shape) -> bool:
        """Attempts to keep only one position along each axis of the main shape."""
        return self.cut({axis: slice(i, i + 1) for axis, i in enumerate(index)})

    def drop_axes(self) -> None:
        """Attempts to lower the rank of the main shape, at each axis from the last to the first.

        It first tries to drop the axis, keeping its first slice: (4, 3, 5) becomes (4, 3). If that
        is not adopted, it tries to merge the axis into the one before: (4, 3, 5) becomes (4, 15).
        """
        for axis in reversed(range(len(self.shape))):
            # Answers that name axes, such as a permutation, are renumbered for the lower rank.
            answers = {c.choice.name: c.without_axis(axis) for c in self.best.recipe.chosen}
            before, after = self.shape[:axis], self.shape[axis + 1 :]
            if self.shape[axis] <= 1 or 0 < prod(self.shape) <= _SMALL:
                first_slices = {
                    place: np.take(array, 0, main_axes.index(axis))
                    for place, array, main_axes in self.tensors()
                    if axis in main_axes and array.size
                }
                if self.attempt(before + after, answers, first_slices):
                    continue
            if before:  # where only the total size matters, two axes can become one
                self.attempt((*before[:-1], before[-1] * self.shape[axis], *after), answers)

    def tensors(self) -> Iterator[tuple[Place, Array, tuple[int, ...]]]:
        """Each array, with the axis of the main shape that each of its axes runs along."""
        rank = len(self.shape)
        for (position, item), array in self.best.data.items():
            data = tensors_of(self.best.form.inputs[position])[item]
            yield (position, item), array, main_axes_of(data, rank)


def _cut_axis(array: Array, axis: int, window: slice, main_size: int) -> Array:
    """The array with one axis cut to `window`, which is a slice of a main axis of `main_size`.

    The array is unchanged if its axis has an unrelated length, as when it is broadcast.
    """
    length = array.shape[axis]
    if not length or not main_size or length % main_size:
        return array
    if length == main_size:
        return array[(_WHOLE_AXIS,) * axis + (window,)]
    # The axis is several copies of the main axis, like the two halves of a GLU. Each is cut alike.
    kept = np.arange(length).reshape(-1, main_size)[:, window]
    return array.take(kept.ravel(), axis)


def _detached(array: Array) -> Array:
    """The array, or a copy if it is a small view that would keep a large array alive."""
    if isinstance(array.base, np.ndarray) and array.base.nbytes > 2 * array.nbytes:
        return array.copy()
    return array


def _checksum(array: Array) -> int:
    """A hash of the array's bytes."""
    if array.size <= _LARGEST_HASHED:  # many small arrays are tried, so 32 bits might collide
        return hash(array.tobytes())
    return zlib.crc32(bits(array).data)  # which reads the array in place


def _fingerprint(case: GeneratedCase) -> int:
    """A hash of all that a kernel would see of a case."""
    contents = tuple((array.shape, _checksum(array)) for array in case.arrays)
    return hash((contents, case.layouts, repr(case.call.attrs)))
