"""Holding very many wrong elements in little memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from opcert.specs.dtypes import Array

#: A finding lists at most this many of its wrong elements.
MOST_LISTED = 1 << 21
#: Indices that are packed together span at most this many elements, and one more batch.
_SPAN = 1 << 21


class Indices:
    """Ascending flat indices, at one bit for each element that they span."""

    def __init__(self, batches: Iterable[Array]) -> None:
        self.size = 0
        self._packed: list[tuple[int, Array]] = []
        for group in _regrouped(batches):
            marks = np.zeros(group[-1] - group[0] + 1, bool)
            marks[group - group[0]] = True
            self._packed.append((int(group[0]), np.packbits(marks)))
            self.size += group.size

    def __iter__(self) -> Iterator[Array]:
        """In batches, none of which is empty."""
        for first, packed in self._packed:
            yield np.flatnonzero(np.unpackbits(packed)) + first

    def listed(self) -> Array:
        """All of them, or if they are too many, an even sample with the first and the last."""
        if self.size <= MOST_LISTED:
            return np.concatenate([np.zeros(0, np.intp), *self])
        ranks, passed, sample = np.linspace(0, self.size - 1, MOST_LISTED, dtype=np.intp), 0, []
        for batch in self:
            low, high = np.searchsorted(ranks, [passed, passed + batch.size])
            sample.append(batch[ranks[low:high] - passed])
            passed += batch.size
        return np.concatenate(sample)

    def includes(self, flat: Array) -> Array:
        """Marks those of some ascending indices that are among these."""
        marks = np.zeros(flat.size, bool)
        for first, packed in self._packed:
            low, high = np.searchsorted(flat, [first, first + 8 * packed.size])
            marks[low:high] = np.unpackbits(packed)[flat[low:high] - first]
        return marks


def _regrouped(batches: Iterable[Array]) -> Iterator[Array]:
    group: list[Array] = []
    for batch in (batch for batch in batches if batch.size):
        if group and batch[0] - group[0][0] >= _SPAN:
            yield np.concatenate(group)
            group = []
        group.append(batch)
    if group:
        yield np.concatenate(group)
