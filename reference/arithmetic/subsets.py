"""The elements of a result whose bounds are being computed.

Bounds cost far more than values, and are needed only where a kernel's output is not the correctly
rounded result. So each step's `bounds` function is given a `Subset`, always named `select`:

    def bounds(select):
        lo, hi = x.hull(select)       # x's interval, at those elements alone
        size = select(x.value)        # any array, broadcast to the result and cut down to them
        select.leave_open(size == 0)  # some of them turn out not to be judged
        return [(lo - 1, hi + 1)]
"""

from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from opcert.specs.dtypes import Array, Shape

T = TypeVar("T")

#: Both ends are NaN where the result must be NaN.
Interval = tuple[Array, Array]


class Subset:
    """Some elements of a result of this `shape`, by their `flat` indices."""

    def __init__(self, shape: Shape, flat: Array) -> None:
        self.shape = shape
        self.flat = flat
        #: The shape to which everything that is gathered broadcasts.
        self.gathered: Shape = flat.shape
        #: The same elements as one index array for each axis. It is computed when first needed.
        self._index: tuple[Array, ...] | None = None
        #: For each shape of an operand, the flat positions in it of the chosen elements.
        self._places: dict[Shape, Any] = {}
        #: A mask of the open elements, or False while there are none.
        self._open: Any = False
        #: What `once` has computed, with the elements that it left open.
        self._known: dict[Hashable, tuple[Any, Any]] = {}

    def __call__(self, operand: Any) -> Array:
        """The operand's values at these elements: `broadcast_to(operand, shape).ravel()[flat]`.

        The branches are only faster ways to do that. A single value is left to broadcast.
        """
        array = np.asarray(operand)
        if array.size == 1:
            return array.reshape(1)
        if array.shape == self.shape and array.flags.c_contiguous:
            return np.asarray(array.reshape(-1)[self.flat])
        if self._index is None:
            self._index = np.unravel_index(self.flat, self.shape)
        if not array.flags.c_contiguous:
            return np.asarray(np.broadcast_to(array, self.shape)[self._index])
        # One flat index gathers far faster than an index for each axis.
        if array.shape not in self._places:
            axes = zip(self._index[-array.ndim :], array.shape, strict=True)
            indices = [index if size > 1 else 0 for index, size in axes]
            self._places[array.shape] = np.ravel_multi_index(indices, array.shape)
        return np.asarray(array.reshape(-1)[self._places[array.shape]])

    @property
    def open(self) -> Array:
        """The elements that turned out to be open while their intervals were computed."""
        return np.asarray(np.zeros(self.gathered, bool) | self._open)

    @property
    def has_open(self) -> bool:
        return self._open is not False

    def leave_open(self, mask: Any) -> None:
        """Marks these elements as open, so that they are not judged."""
        if mask is not False and np.count_nonzero(mask):  # quicker than `any`, if it is short
            self._open = self._open | mask

    def apart(self, compute: Callable[["Subset"], T]) -> tuple[T, Any]:
        """Calls `compute`, but does not let it mark any element of this subset as open.

        Gives its result, and the mask that it would have marked, or False for none.
        """
        before = self._open
        self._open = False
        result = compute(self)
        left_open = self._open
        self._open = before
        return result, left_open

    def once(self, key: Hashable, compute: Callable[["Subset"], T]) -> T:
        """What `compute` gives, kept under a key, so that a step used twice is bounded once."""
        if key not in self._known:
            self._known[key] = self.apart(compute)
        result: T
        result, open = self._known[key]
        self.leave_open(open)
        return result

    def span(self, corners: list[Array]) -> Interval:
        """The least interval that contains the `corners`, which are arrays of possible results.

        An element is open if some of its corners are NaN, but not all.
        """
        if len(corners) == 1:
            return corners[0], corners[0]
        lo, hi = reduce(np.minimum, corners), reduce(np.maximum, corners)
        undefined = np.isnan(lo)
        if np.count_nonzero(undefined):
            lo, hi = reduce(np.fmin, corners), reduce(np.fmax, corners)
            self.leave_open(undefined & ~np.isnan(lo))
        return lo, hi


class Block(Subset):
    """A `Subset` that is a rectangular block of the result, for bounding all elements.

    Calling it slices an operand, with no copy. An axis of size 1 is left to broadcast.
    """

    def __init__(self, shape: Shape, block: tuple[slice, ...] | None = None) -> None:
        """A `block` of None stands for all of the result."""
        super().__init__(shape, np.zeros(0, np.intp))
        self._block = block
        if block:
            self.gathered = tuple(axis.stop - axis.start for axis in block)
        else:
            self.gathered = shape or (1,)

    def __call__(self, operand: Any) -> Array:
        array = np.atleast_1d(operand)
        if self._block is None:
            return array
        axes = zip(self._block[-array.ndim :], array.shape, strict=True)
        return array[tuple(taken if size > 1 else slice(None) for taken, size in axes)]


def with_signs_kept(interval: Interval, below: Array, above: Array) -> Interval:
    """(below, above), which is a widened `interval`, cut at 0 where the widening crossed 0.

    If (1, 2) was widened to (-1, 4), this gives (0, 4). It changes `below` and `above` in place.
    """
    lo, hi = interval
    np.copyto(below, 0, where=(lo >= 0) & (below <= 0))
    np.copyto(above, 0, where=(hi <= 0) & (above >= 0))
    return below, above


def ends_of(interval: Interval) -> tuple[Array, ...]:
    """Both ends, or the only one of an exact value."""
    return interval[:1] if interval[0] is interval[1] else interval
