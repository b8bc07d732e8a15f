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

    # Triage fills in the rest, once it knows how to make the fault show again.
    #: The calls to make first, because the fault needs the state that they leave behind.
    earlier: tuple[Case, ...] = ()
    #: If above 1, the fault is intermittent, and a replay must try this many times.
    repeats: int = 1
    facts: tuple[str, ...] = ()
    #: The size of the largest input that holds values. By default, of the largest input.
    input_elements: int | None = None

    @property
    def failure_kind(self) -> FailureKind:
        """The kind to report. Crashes, hangs and overruns keep theirs even when intermittent."""
        fatal = FailureKind.CRASH, FailureKind.TIMEOUT, FailureKind.OUT_OF_BOUNDS
        flaky = self.repeats > 1 and self.kind not in fatal
        return FailureKind.NONDETERMINISTIC if flaky else self.kind

    @property
    def at(self) -> Shape:
        """The index of the first wrong element, or () if the finding has no place."""
        if self.wrong is None:
            return ()
        return tuple(map(int, np.unravel_index(self.wrong[0], self.expected[self.output].shape)))

    def failure(self) -> Failure:
        """As a record for a report, with no example file yet."""
        largest = max((array.size for array in self.case.arrays), default=0)
        return Failure(
            self.failure_kind,
            self.message,
            example=None,
            input_elements=largest if self.input_elements is None else self.input_elements,
            inputs=excerpts(self.case),
            attrs=attribute_texts(self.case),
            mismatch=self._mismatch(),
            log=self.outcome.log,
            intermittent=self.repeats > 1,
            earlier_calls=len(self.earlier),
            facts=self.facts,
        )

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
