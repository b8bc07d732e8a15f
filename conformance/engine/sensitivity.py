"""A test's sensitivity: the least relative error, over a whole output, that it would reject."""

from collections import Counter, defaultdict

import numpy as np

from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.expected import Bounded, Expected
from opcert.reference.acceptance.sampled import Sampled
from opcert.reference.arithmetic.subsets import Subset
from opcert.specs.call import output_slots
from opcert.specs.dtypes import Array, spacing

#: Cases run from the smallest up, and small ones have the tightest bounds. So once zeros are ruled
#: out, an output is measured in this many cases, and in each on this many elements.
_CASES, _ELEMENTS = 12, 256
_LARGEST_MEASURED = 1 << 22


class Sensitivity:
    def __init__(self) -> None:
        #: By the output's position in the entry: the least errors upward and toward 0. At 1, which
        #: gives zeros, they are cut off.
        self._least = defaultdict[int, Array](lambda: np.ones(2))
        self._cases = Counter[int]()

    @property
    def value(self) -> float | None:
        """That of the least sensitive output. None if no right result was a number other than 0."""
        return max((float(f"{pair.max():.2g}") for pair in self._least.values()), default=None)

    def add(self, judgement: Judgement) -> None:
        slots = [slot for slot in output_slots(judgement.case.call) if slot.spec]
        for slot, right, got in zip(slots, judgement.expected, judgement.outputs, strict=False):
            k = slot.position
            if self._cases[k] >= _CASES and self._least[k].max() < 1:
                continue
            right = right.part if isinstance(right, Sampled) else right
            is_dear = right.pieces and got.size > _LARGEST_MEASURED  # it would be computed whole
            if got.size and not is_dear and (pair := _least_rejected(right)) is not None:
                self._least[k] = np.minimum(self._least[k], pair)
                self._cases[k] += 1


def _least_rejected(right: Expected) -> Array | None:
    right = right.whole()
    with np.errstate(all="ignore"):
        places = np.flatnonzero((right.values != 0) & np.isfinite(right.values))
        if not places.size:
            return None
        if not isinstance(right, Bounded):  # an integer, or a copy, has no relative error
            open = right.open is not None and np.all(Subset(right.shape, places)(right.open))
            return np.full(2, float(open))
        select = Subset(right.shape, places[:: -(-places.size // _ELEMENTS)])
        exact, ends = select(right.real.value), right.intervals(select)
        ratios = [
            # Up to half a step past an end, a result would round back to it.
            (end + side * spacing(end, right.dtype) / 2) / exact
            for pair in ends
            for end, side in zip(pair, (-1, 1), strict=True)
        ]
        ratios = [np.where(np.isnan(ratio), 1, ratio) for ratio in np.broadcast_arrays(*ratios)]
        judged = ~(select.open | (False if right.open is None else select(right.open)))
        errors = np.max(ratios, 0) - 1, 1 - np.min(ratios, 0)
        return np.array([np.min(error, where=judged, initial=1) for error in errors], float)
