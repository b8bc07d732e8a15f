"""A test's sensitivity: the least relative error, over a whole output, that it would reject.

At 0.001, a kernel whose every result is 0.1% too large, or too small, would fail. At 1, even an
output of zeros might pass.
"""

from collections import Counter
from math import ceil
from typing import NamedTuple

import numpy as np

from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.expected import Bounded, Expected
from opcert.reference.acceptance.gathered import Gathered
from opcert.reference.acceptance.sampled import Sampled
from opcert.reference.arithmetic.subsets import Subset
from opcert.specs.call import output_slots
from opcert.specs.dtypes import spacing

#: Cases run from the smallest up, and small ones have the tightest bounds. So once an output's
#: sensitivity is below 1, it is measured in only this many cases,
_CASES = 6
#: and in each case on this many elements.
_ELEMENTS = 256
#: An output that is judged in pieces must be computed whole to be measured. With more elements than
#: this, it is not measured.
_LARGEST_MEASURED = 1 << 22


class _Rejected(NamedTuple):
    """The least relative error that would be rejected, in each direction. Each is at most 1."""

    away_from_zero: float = 1.0
    toward_zero: float = 1.0


class Sensitivity:
    """Measures the bounds of a test's cases, and keeps the tightest for each output."""

    def __init__(self) -> None:
        # For each output, by its position in the entry: its least rejected errors in any case, and
        # the number of cases measured.
        self._least: dict[int, _Rejected] = {}
        self._cases = Counter[int]()
        #: The outputs that need no more measuring.
        self._done: set[int] = set()

    @property
    def value(self) -> float | None:
        """The sensitivity of the least sensitive output, in its worse direction, to two digits.

        None if nothing was measured, as when every expected value was 0, infinite or NaN.
        """
        return max((float(f"{max(least):.2g}") for least in self._least.values()), default=None)

    def add(self, judgement: Judgement) -> None:
        """Measures each output of a judged case, unless enough cases have been measured for it."""
        call = judgement.case.call
        if len(self._done) == len(call.entry.outputs):
            return
        positions = [slot.position for slot in output_slots(call) if slot.spec]
        for k, right, got in zip(positions, judgement.expected, judgement.outputs, strict=False):
            if k in self._done:
                continue
            # These have bounds for only a part of a large output, so that part is measured.
            if isinstance(right, Sampled | Gathered):
                right = right.part
            if not got.size or (right.pieces and got.size > _LARGEST_MEASURED):
                continue
            if rejected := _least_rejected(right):
                self._least[k] = _Rejected(*map(min, self._least.get(k, rejected), rejected))
                self._cases[k] += 1
                if self._cases[k] >= _CASES and max(self._least[k]) < 1:
                    self._done.add(k)


def _least_rejected(right: Expected) -> _Rejected | None:
    """The least relative errors that one expected output rejects.

    None if no element is finite and non-zero, since only such an element has a relative error.
    """
    right = right.whole()
    with np.errstate(all="ignore"):
        places = np.flatnonzero((right.values != 0) & np.isfinite(right.values))
        if not places.size:
            return None
        if isinstance(right, Bounded):
            stride = ceil(places.size / _ELEMENTS)
            return _least_outside_bounds(right, Subset(right.shape, places[::stride]))
    # An integer or a copy must be exact, so any error is rejected, unless no element is judged.
    is_all_open = right.open_among(Subset(right.shape, places)).all()
    return _Rejected() if is_all_open else _Rejected(0.0, 0.0)


def _least_outside_bounds(right: Bounded, select: Subset) -> _Rejected:
    """The least relative errors that would put one of the selected elements outside its bounds.

    For example, an exact value of 2 with bounds [1.998, 2.004] gives the ratios 0.999 and 1.002. It
    rejects errors above 0.002 away from zero, and above 0.001 toward zero.
    """
    exact = select(right.real.value)
    # Each end of each accepted interval, divided by the exact value. An element may have several.
    ends = []
    for lo, hi in right.intervals(select):
        # Up to 0.5 ULP past an end, a result would round back to that end.
        ends.append((lo - spacing(lo, right.dtype) / 2) / exact)
        ends.append((hi + spacing(hi, right.dtype) / 2) / exact)
    ratios = np.array(np.broadcast_arrays(*ends))
    ratios[np.isnan(ratios)] = 1
    # One rejected element fails the case, so the element with the tightest bounds decides.
    judged = ~right.open_among(select)
    return _Rejected(
        away_from_zero=float(np.min(ratios.max(0) - 1, where=judged, initial=1)),
        toward_zero=float(np.min(1 - ratios.min(0), where=judged, initial=1)),
    )
