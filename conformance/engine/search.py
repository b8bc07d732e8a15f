"""The search for a kernel's worst error. It runs last, and only in a test that has not failed.

If the error exceeds its bound at only a few inputs, it is usually close to the bound at nearby
inputs. So each new case is filled with values near those that came closest to failing.

share   an error divided by its bound. Above 1, the element fails
centre  the case, or the single element, with the largest share so far
reach   for each input, how many ULP a new case's values may lie from the centre's

Hypothesis chooses each reach, and tries to raise the share. strategies/nearby.py makes the cases.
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

#: A case with more elements than this is never made the centre.
_LARGEST = 1 << 17
#: The same limit for a case that cannot be cut to one element, since each new case is then as
#: large.
_LARGEST_UNCUT = 1 << 13
#: The most cases in one round, which is one run of Hypothesis.
_ROUND = 32


class _Centre(NamedTuple):
    """What new cases are made from."""

    #: New cases take their values from this case. Where possible, it has only one element.
    values: GeneratedCase
    #: New cases take their shapes and layouts from this case. If None, each is one long row.
    structure: GeneratedCase | None


class ErrorSearch:
    """Give each judged case of a test to `add`, which finds the centre. Then call `run`."""

    def __init__(self, space: Space, accuracy: Accuracy, pooled: bool = False) -> None:
        """`pooled` says that the backend compiles for each shape, and so must get no new shape."""
        self._space, self._accuracy, self._pooled = space, accuracy, pooled
        self._has_failed = False
        self._centre: _Centre | None = None
        #: The error at the centre, as a share of its bound.
        self._share = 0.0

    def add(self, judgement: Judgement) -> float:
        """Moves the centre to this case, if it came closer to failing than any case before.

        Returns the largest share in the case's first output. That is 0 if the output has no
        measured errors, or if any case has failed.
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
        """A centre for the output element at this flat index. None if the case is too large."""
        if case.elements > _LARGEST:
            return None
        right = case.expected[0].values
        at = tuple(map(int, np.unravel_index(flat, right.shape)))
        # For an elementwise operator, one element of each input gives this output element. For a
        # sum, no such case exists, and the whole case becomes the centre.
        alone = cut_to_element(self._space, self._accuracy, case, at, np.asarray(right[at]))
        if alone and alone.elements == 1:
            return _Centre(alone, case if self._pooled else None)
        return _Centre(case, case) if case.elements <= _LARGEST_UNCUT else None

    def run(
        self, count: int, seed: int, attempt: Callable[[GeneratedCase], Judgement | None]
    ) -> None:
        """Tries up to `count` new cases, and stops at the first that fails.

        `attempt` runs and judges a case. It gives None if the backend was not given the case.
        """
        entry_seed = zlib.crc32(f"{self._space.entry.bin_filename} {seed}".encode())
        rng = np.random.default_rng(entry_seed)
        # An exception is kept here and raised at the end, so that Hypothesis never sees it.
        raised: list[Exception] = []

        def goes_on() -> bool:
            return count > 0 and not self._has_failed and not raised

        def visit(reach: Reach) -> None:
            """Runs one case with this reach, and gives its share to Hypothesis to maximise."""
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
