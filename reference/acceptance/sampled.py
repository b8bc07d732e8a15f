"""What is accepted for an output that is too slow to bound whole: the bounds of some slices.

For example, of a softmax over 100,000 rows, the reference computes only 64 rows, and only those
rows of the kernel's output are judged. `flat` is an array of indices into the flattened output.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.acceptance.expected import Differences, Expected
from opcert.specs.dtypes import Array, Shape


class Slices(NamedTuple):
    """Some ascending positions along an axis of this length."""

    positions: Array
    length: int


#: The slices that are taken from one tensor, by axis. Any other axis is taken whole.
Taken = Mapping[int, Slices]


@dataclass(frozen=True)
class Sample:
    """The slices to take from each input, and the slices of each output that they give."""

    inputs: Sequence[Taken]
    outputs: Sequence[Taken]


def index_of(taken: Taken, shape: Shape) -> tuple[Array, ...]:
    """The NumPy index that picks these slices from an array of this shape."""
    axes = (taken[k].positions if k in taken else np.arange(n) for k, n in enumerate(shape))
    return np.ix_(*axes)


def sliced(array: Array, taken: Taken) -> Array:
    """The array cut down to these slices."""
    return array[index_of(taken, array.shape)] if taken else array


class Sampled(Expected):
    """An output of which only the `taken` slices are judged. `part` is their `Expected`."""

    def __init__(self, part: Expected, taken: Taken) -> None:
        self.part, self._taken = part, taken
        self.shape = tuple(taken[k].length if k in taken else n for k, n in enumerate(part.shape))
        self.dtype, self.has_bounds = part.dtype, part.has_bounds
        self.unsampled = prod(self.shape) - prod(part.shape)

    @property
    def open(self) -> Array:  # type: ignore[override]
        return self.spread(False if self.part.open is None else self.part.open, others=True)

    @property
    def values(self) -> Array:
        return self.spread(self.part.values)

    def spread(self, part: Any, others: Any = 0) -> Array:
        """An array of the whole shape, with `part` in the slices and `others` everywhere else."""
        whole = np.full(self.shape, others, np.asarray(part).dtype)
        whole[index_of(self._taken, self.shape)] = part
        return whole

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        for found in self.part.differences(sliced(got, self._taken), ()):
            yield replace(
                found, wrong=self._in_whole(found.wrong), inexact=self._in_whole(found.inexact)
            )

    def values_at(self, flat: Array) -> Array:
        """An element outside the slices gets the value of the next one inside."""
        return self.part.values.reshape(-1)[self._in_part(flat)]

    def exact_at(self, flat: Array) -> Array:
        return self.part.exact_at(self._in_part(flat))

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        return self.part.accepted(int(self._in_part(np.array([flat]))[0]))

    def _in_whole(self, flat: Array) -> Array:
        """Turns flat indices of the slices into those of the whole output."""
        index = list(np.unravel_index(flat, self.part.shape))
        for axis, slices in self._taken.items():
            index[axis] = slices.positions[index[axis]]
        return np.asarray(np.ravel_multi_index(index, self.shape))

    def _in_part(self, flat: Array) -> Array:
        """Turns flat indices of the whole output into those of the slices."""
        index = list(np.unravel_index(flat, self.shape))
        for axis, slices in self._taken.items():
            index[axis] = np.searchsorted(slices.positions, index[axis])
        return np.asarray(np.ravel_multi_index(index, self.part.shape, mode="clip"))
