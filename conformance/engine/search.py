"""The search for a kernel's worst error, which ends the drawn cases of a test that has not failed.

An error that passes the bound at only a few inputs is usually near it at their neighbours. So each
case crowds its values around the worst element so far. Hypothesis targets the share of the bound.
"""

import zlib
from collections.abc import Callable

import numpy as np
from hypothesis import target

from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.profiles import Accuracy
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.drawn import explore
from opcert.strategies.nearby import Reach, near, reaches
from opcert.strategies.shrinking.cuts import cut_to_element
from opcert.strategies.valid.space import Space

#: The search starts from no larger case than this, or than that if it cannot be cut to an element.
_LARGEST, _LARGEST_WHOLE = 1 << 17, 1 << 13
_ROUND = 32


class ErrorSearch:
    def __init__(self, space: Space, accuracy: Accuracy, pooled: bool = False) -> None:
        """A `pooled` backend gets no new shape."""
        self._space, self._accuracy, self._pooled = space, accuracy, pooled
        self._share, self._failed = 0.0, False
        #: The values to stay near, and the case whose structure holds them, if not a new one.
        self._centre: tuple[GeneratedCase, GeneratedCase | None] | None = None

    def add(self, judgement: Judgement) -> float:
        """Take note of a case. Gives the largest share of the bound that any of its errors is."""
        self._failed |= bool(judgement.findings)
        case, first = judgement.case, next(iter(judgement.comparisons), None)
        if self._failed or not (first and first.errors and isinstance(case, GeneratedCase)):
            return 0.0
        share, flat = first.errors.nearest_miss
        if share > self._share and case.elements <= _LARGEST:
            right = case.expected[0].values
            at = tuple(map(int, np.unravel_index(flat, right.shape)))
            alone = cut_to_element(self._space, self._accuracy, case, at, np.asarray(right[at]))
            if alone and alone.elements == 1:
                self._share, self._centre = share, (alone, case if self._pooled else None)
            elif case.elements <= _LARGEST_WHOLE:
                self._share, self._centre = share, (case, case)
        return share

    def run(
        self, count: int, seed: int, attempt: Callable[[GeneratedCase], Judgement | None]
    ) -> None:
        """Try up to this many cases, and none after one fails. `attempt` may withhold a case."""
        salt = zlib.crc32(f"{self._space.entry.bin_filename} {seed}".encode())
        rng, errors = np.random.default_rng(salt), list[Exception]()

        def visit(reach: Reach) -> None:
            nonlocal count
            if self._failed or errors or not (count and self._centre):
                return
            count -= 1
            try:
                judgement = attempt(near(self._space, self._accuracy, *self._centre, reach, rng))
                share = self.add(judgement) if judgement else 0.0
            except Exception as error:  # Hypothesis would run the case again, and call it flaky
                errors.append(error)
            else:
                target(share)

        # Hypothesis draws no reach twice in a round, yet one is worth a new try at a new centre.
        while count and self._centre and not (self._failed or errors):
            explore(reaches(self._space), visit, salt + count, min(count, _ROUND))
        if errors:
            raise errors[0]
