"""One thing that was wrong with one call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opcert.backends.outcome import Outcome
from opcert.reference.acceptance.expected import Bounded, Expected
from opcert.reports.records import Failure, FailureKind, Mismatch
from opcert.reports.text.numbers import attribute_texts, excerpts, number
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, Shape, spacing


@dataclass(frozen=True, eq=False)
class Finding:
    kind: FailureKind
    message: str
    case: Case
    outcome: Outcome
    expected: Sequence[Expected]
    #: For wrong values: which output, and the flat indices of its wrong elements.
    output: int = 0
    wrong: Array | None = None

    @property
    def at(self) -> Shape:
        """The index of the first wrong element, or () if the finding has no place."""
        if self.wrong is None:
            return ()
        return tuple(map(int, np.unravel_index(self.wrong[0], self.expected[self.output].shape)))

    def failure(self, input_elements: int | None = None) -> Failure:
        """As a record, with no example yet."""
        if input_elements is None:
            input_elements = max((array.size for array in self.case.arrays), default=0)
        inputs, attrs = excerpts(self.case), attribute_texts(self.case)
        mismatch, log = self._mismatch(), self.outcome.log
        return Failure(self.kind, self.message, None, input_elements, inputs, attrs, mismatch, log)

    def _mismatch(self) -> Mismatch | None:
        if self.wrong is None:
            return None
        right, got = self.expected[self.output], self.outcome.outputs[self.output][self.at]
        accepted = tuple((number(lo), number(hi)) for lo, hi in right.accepted(int(self.wrong[0])))
        inputs = {
            excerpt.name: number(array[self.at])
            for excerpt, array in zip(excerpts(self.case), self.case.arrays, strict=True)
            if array.shape == right.shape
        }
        if not isinstance(right, Bounded):
            return Mismatch(self.output, self.at, number(got), accepted, inputs=inputs)
        exact = right.real.value[self.at]
        with np.errstate(all="ignore"):
            ulps = float(abs(got.astype(exact.dtype) - exact) / spacing(exact, right.dtype))
        finite = ulps if np.isfinite(ulps) else None
        return Mismatch(self.output, self.at, number(got), accepted, str(exact), finite, inputs)
