"""The search for a kernel's worst error. It runs last, and only in a test that has not failed.

An error that passes the bound at only a few inputs is usually near the bound at their neighbours.
So each new case crowds its values around the element that has come nearest to failing. Hypothesis
chooses how far they spread, and tries to raise the error's share of the bound.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hypothesis import target

from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.profiles import Accuracy
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.drawn import explore
from opcert.strategies.nearby import Reach, near, reaches
from opcert.strategies.shrinking.cuts import cut_to_element
from opcert.strategies.valid.space import Space

#: The search starts from no case with more elements than this.
_LARGEST = 1 << 17
#: The limit for a case that cannot be cut to one element, since each new case is then as large.
_LARGEST_UNCUT = 1 << 13
#: The most cases in one run of Hypothesis.
_ROUND = 32


class _Centre(NamedTuple):
    #: The case whose values the new ones stay near.
    values: GeneratedCase
    #: The case whose shapes the new ones keep, or None if they may have a shape of their own.
    structure: GeneratedCase | None


class ErrorSearch:
    def __init__(self, space: Space, accuracy: Accuracy, pooled: bool = False) -> None:
        """A `pooled` backend has a limited pool of shapes, and gets no new shape."""
        self._space, self._accuracy, self._pooled = space, accuracy, pooled
        self._has_failed = False
        self._centre: _Centre | None = None
        #: The error at the centre, as a share of its bound.
        self._share = 0.0

    def add(self, judgement: Judgement) -> float:
        """Moves the centre to this case if it came nearer to failing than any before.

        Gives the largest error of its first output, as a share of the bound.
        """
        if judgement.findings:
            self._has_failed = True
        case = judgement.case
        errors = judgement.comparisons[0].errors if judgement.comparisons else None
        if self._has_failed or errors is None or not isinstance(case, GeneratedCase):
            return 0.0
        share, flat = errors.nearest_miss
        if share > self._share and (centre := self._centre_at(case, flat)):
            self._share, self._centre = share, centre
        return share

    def _centre_at(self, case: GeneratedCase, flat: int) -> _Centre | None:
        """None if the case is too large to search from."""
        if case.elements > _LARGEST:
            return None
        right = case.expected[0].values
        at = tuple(map(int, np.unravel_index(flat, right.shape)))
        alone = cut_to_element(self._space, self._accuracy, case, at, np.asarray(right[at]))
        if alone and alone.elements == 1:
            return _Centre(alone, case if self._pooled else None)
        return _Centre(case, case) if case.elements <= _LARGEST_UNCUT else None

    def run(
        self, count: int, seed: int, attempt: Callable[[GeneratedCase], Judgement | None]
    ) -> None:
        """Tries up to `count` cases, and none after one fails.

        `attempt` runs and judges a case, or gives None if it withholds the case.
        """
        entry_seed = zlib.crc32(f"{self._space.entry.bin_filename} {seed}".encode())
        rng = np.random.default_rng(entry_seed)
        raised: list[Exception] = []

        def goes_on() -> bool:
            return count > 0 and not self._has_failed and not raised

        def visit(reach: Reach) -> None:
            nonlocal count
            if not (self._centre and goes_on()):
                return
            count -= 1
            try:
                judgement = attempt(near(self._space, self._accuracy, *self._centre, reach, rng))
                share = self.add(judgement) if judgement else 0.0
            except Exception as error:  # Hypothesis would run the case again, and call it flaky
                raised.append(error)
            else:
                target(share)

        # Hypothesis draws no reach twice in a round, but a reach is worth a new try once the centre
        # has moved. So there are several rounds.
        while self._centre and goes_on():
            explore(reaches(self._space), visit, entry_seed + count, min(count, _ROUND))
        if raised:
            raise raised[0]
