"""Simplifying the values of a failing case, so that those which the fault needs stand out.

An array first gets a plain pattern, such as all zeros. If the case then passes, as many elements as
possible are *cleared*: set to a plain background. The few that remain get simpler values.

A `Cutter` has the simplest failing case so far, and adopts a change only if the case still fails. A
`Place` is the key of one input tensor.
"""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from math import ceil

import numpy as np

from opcert.specs.dtypes import Array, Kind, bits, kind_of, limits
from opcert.strategies.arrays.places import Place
from opcert.strategies.arrays.values import converted
from opcert.strategies.shrinking.cutter import Cutter

#: Up to this many elements of an array are simplified one by one.
_FEW_ELEMENTS = 12
#: In an array up to this size, the values that the failure does not need are cleared.
_LARGEST_CLEARED = 1 << 13
_MOST_ATTEMPTS_TO_CLEAR = 64

_ZEROS = np.zeros(1)
_ONES = np.ones(1)
#: The numbers from 1 to 100, which fit every integer dtype.
_COUNTING = np.arange(1.0, 101)
_SIMPLE_NUMBERS = np.array([0, 1, -1, 2, 0.5, 3, 1.5, 2.5, -0.5])


def simplify_values(cutter: Cutter) -> None:
    """Gives each array a plain pattern, or failing that, simplifies as much of it as it can."""
    for place in list(cutter.best.data):
        array = cutter.best.data[place]
        patterns = _plain_patterns(cutter, place)
        if any(_adopt(cutter, place, _repeated(pattern, array)) for pattern in patterns):
            continue
        needed: Sequence[int] = range(array.size)
        if _FEW_ELEMENTS < array.size <= _LARGEST_CLEARED:
            background = _COUNTING if cutter.space.operator.meaning.moves else _ONES
            needed = _clear(cutter, place, _repeated(background, array))
        if len(needed) <= _FEW_ELEMENTS:
            for index in needed:
                _simplify_element(cutter, place, index, array.reshape(-1)[index : index + 1])


def _plain_patterns(cutter: Cutter, place: Place) -> list[Array]:
    """The values with which to try filling a whole array, the best first."""
    position, _ = place
    if cutter.space.operator.meaning.moves:  # distinct numbers show where each element went
        best, worst = _COUNTING, _ZEROS
    else:
        best, worst = _ZEROS, _COUNTING
    if position in cutter.space.scalars:  # a scalar is usually a multiplier, so 1 is plainest
        return [_ONES, best, worst]
    return [best, _ONES, worst]


def _clear(cutter: Cutter, place: Place, background: Array) -> list[int]:
    """Replaces elements with the background wherever the case still fails without them.

    It bisects: a stretch that cannot be cleared whole is split in two. Returns the flat indices
    that were not cleared.
    """
    stretches = deque([range(background.size)])
    needed: list[int] = []
    for _ in range(_MOST_ATTEMPTS_TO_CLEAR):
        if not stretches:
            break
        stretch = stretches.popleft()
        window = slice(stretch.start, stretch.stop)  # an older NumPy takes no range here
        changed = cutter.best.data[place].copy()
        changed.flat[window] = background.flat[window]
        if _adopt(cutter, place, changed):
            continue
        if len(stretch) == 1:
            needed.append(stretch.start)
        else:
            half = len(stretch) // 2
            stretches.extend([stretch[:half], stretch[half:]])
    return [*needed, *chain(*stretches)]


def _simplify_element(cutter: Cutter, place: Place, index: int, element: Array) -> None:
    """Gives the element at a flat index the simplest value with which the case still fails."""
    for value in _simpler_values(element):
        changed = cutter.best.data[place].copy()
        changed.reshape(-1)[index] = value
        if _adopt(cutter, place, changed):
            return


def _simpler_values(element: Array) -> Array:
    """Values to put in place of the one in this array, the simplest first."""
    dtype = element.dtype
    with np.errstate(all="ignore"):
        simple = converted(_SIMPLE_NUMBERS, dtype)
        if kind_of(dtype) is Kind.FLOAT:
            # Then the same number truncated to 1 significant bit, to 2 bits, and so on.
            pattern = bits(element)
            dropped = np.arange(limits(dtype).digits - 1, 0, -1).astype(pattern.dtype)
            return np.concatenate([simple, ((pattern >> dropped) << dropped).view(dtype)])
        if kind_of(dtype) is Kind.INTEGER:
            # Each smaller power of two and the number after it, with the same sign.
            magnitude = abs(int(element[0]))
            numbers = [(1 << k) + step for k in range(magnitude.bit_length()) for step in (0, 1)]
            smaller = np.array([number for number in numbers if number < magnitude], dtype)
            return np.concatenate([simple, smaller * np.sign(element)])
    return simple


def _adopt(cutter: Cutter, place: Place, array: Array) -> bool:
    """Attempts these values for one tensor. Returns True if the best case now has them."""
    has_them = np.array_equal(bits(array), bits(cutter.best.data[place]))
    return has_them or cutter.attempt(arrays={place: array})


def _repeated(pattern: Array, like: Array) -> Array:
    """An array with the shape and dtype of another, which holds the pattern over and over."""
    copies = ceil(like.size / pattern.size)
    return np.tile(converted(pattern, like.dtype), copies)[: like.size].reshape(like.shape)
