"""Holding very many wrong elements in little memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from opcert.specs.dtypes import Array

#: A finding lists at most this many of its wrong elements, which takes 16 MiB.
MOST_LISTED = 1 << 21
#: Batches share one bitmap until they span this many elements.
_SPAN = 1 << 21


class IndexSet:
    """A set of flat indices, stored as a bitmap: one bit for each element that they span.

    It is made from *batches*, which are arrays of indices. The indices must ascend within each
    batch, and from one batch to the next.
    """

    def __init__(self, batches: Iterable[Array]) -> None:
        self.size = 0
        #: For each group of batches: its first index, and a bit for each element from there on.
        self._packed: list[tuple[int, Array]] = []
        for group in _regrouped(batches):
            marks = np.zeros(group[-1] - group[0] + 1, bool)
            marks[group - group[0]] = True
            self._packed.append((int(group[0]), np.packbits(marks)))
            self.size += group.size

    def __iter__(self) -> Iterator[Array]:
        """Gives the indices in batches, none of which is empty."""
        for first, packed in self._packed:
            yield np.flatnonzero(np.unpackbits(packed).view(bool)) + first

    def listed(self) -> Array:
        """All the indices, or if they are too many, an even sample with the first and the last."""
        if self.size <= MOST_LISTED:
            return np.concatenate([np.zeros(0, np.intp), *self])
        # Which indices to take, by their positions in the whole set. `passed` counts those that
        # earlier batches had.
        ranks = np.linspace(0, self.size - 1, MOST_LISTED, dtype=np.intp)
        sample = []
        passed = 0
        for batch in self:
            low, high = np.searchsorted(ranks, [passed, passed + batch.size])
            sample.append(batch[ranks[low:high] - passed])
            passed += batch.size
        return np.concatenate(sample)

    def includes(self, flat: Array) -> Array:
        """Marks which of some ascending indices are stored here."""
        marks = np.zeros(flat.size, bool)
        for first, packed in self._packed:
            low, high = np.searchsorted(flat, [first, first + 8 * packed.size])
            if low < high:
                marks[low:high] = np.unpackbits(packed)[flat[low:high] - first]
        return marks


def _regrouped(batches: Iterable[Array]) -> Iterator[Array]:
    """Joins neighbouring batches into groups that each span about `_SPAN` elements."""
    group: list[Array] = []
    for batch in batches:
        if not batch.size:
            continue
        if group and batch[0] - group[0][0] >= _SPAN:
            yield np.concatenate(group)
            group = []
        group.append(batch)
    if group:
        yield np.concatenate(group)
