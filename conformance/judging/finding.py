"""One thing that was wrong with one call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opcert.backends.outcome import Outcome
from opcert.conformance.judging import indices
from opcert.conformance.judging.elements import mismatch_at
from opcert.conformance.judging.indices import Indices
from opcert.reference.acceptance.expected import Expected
from opcert.reference.definition import OperatorCase
from opcert.reports.records import Failure, FailureKind
from opcert.reports.text.numbers import attribute_texts, excerpts
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, Kind, Shape, kind_of

#: Any word with a digit in it, so an address or a temporary name too.
_NUMBER = re.compile(r"-?\b(\w*\d[\w.+-]*|inf|nan)\b")
_SHAPE = re.compile(r"[\[(][N, ]*[\])]")
_LONGEST_SYMPTOM = 300


@dataclass(frozen=True, eq=False)
class Finding:
    kind: FailureKind
    message: str
    case: OperatorCase
    outcome: Outcome
    expected: Sequence[Expected]
    #: The outputs as they were judged, in their right shapes and dtypes.
    outputs: Sequence[Array] = ()
    #: For wrong values: which output, and the flat indices of its wrong elements.
    output: int = 0
    wrong: Array | None = None
    #: If those are very many, `wrong` is a sample, and each in it stands for this many.
    weight: float = 1
    #: All that the sample was taken from. It is lost when a part of the sample is picked.
    all_wrong: Indices | None = None

    # Triage fills in the rest, once it knows how to make the fault show again.
    #: The calls to make first, because the fault needs the state that they leave behind.
    earlier: tuple[Case, ...] = ()
    #: If above 1, the fault is intermittent, and a replay must try this many times.
    repeats: int = 1
    facts: tuple[str, ...] = ()
    #: The size of the largest input that holds values. By default, of the largest input.
    input_elements: int | None = None
    #: If a stored example gives the very same outputs again: the failure that it was stored for.
    stored: Failure | None = None

    @property
    def failure_kind(self) -> FailureKind:
        """The kind to report. Crashes, hangs and overruns keep theirs even when intermittent."""
        fatal = FailureKind.CRASH, FailureKind.TIMEOUT, FailureKind.OUT_OF_BOUNDS
        flaky = self.repeats > 1 and self.kind not in fatal
        return FailureKind.NONDETERMINISTIC if flaky else self.kind

    @property
    def got(self) -> Array:
        """The output that has the wrong elements."""
        return self.outputs[self.output]

    @property
    def count(self) -> int:
        """The number of wrong elements."""
        return 0 if self.wrong is None else round(self.wrong.size * self.weight)

    @property
    def is_unwritten(self) -> bool:
        """Whether the wrong elements are those that the kernel never stored."""
        return bool(self.outcome.unwritten and self.outcome.unwritten.message == self.message)

    @property
    def cause(self) -> str:
        """Its whole message, without what differs from call to call. A wrong number has none."""
        if self.wrong is not None:
            return "an unwritten element" if self.is_unwritten else ""
        if self.kind in (FailureKind.SHAPE, FailureKind.TIMEOUT):
            return str(self.kind)
        words = " ".join(self.message.partition(", first at")[0].split()) or str(self.kind)
        if self.kind in (FailureKind.CRASH, FailureKind.DTYPE):  # here a number names the cause
            return words
        return _SHAPE.sub("[...]", _NUMBER.sub("N", words))

    @property
    def symptom(self) -> str:
        """What the kernel gave at the first wrong element, or else the cause."""
        if self.wrong is None or self.is_unwritten:
            return self.cause[:_LONGEST_SYMPTOM]
        (got,) = _numbers(self.got.reshape(-1)[self.wrong[:1]])
        if not np.isfinite(got):
            return "NaN" if np.isnan(got) else "infinity"
        if got != 0 or kind_of(self.got.dtype) is Kind.BOOL:  # false is as likely as true
            return "a wrong number"
        (right,) = _numbers(self.expected[self.output].values_at(self.wrong[:1]))
        return "the wrong sign of zero" if right == 0 else "zero"

    @property
    def relative_errors(self) -> Array:
        """For each wrong element. It is infinite where it has no size."""
        assert self.wrong is not None
        expected, got = self.expected[self.output], _numbers(self.got.reshape(-1)[self.wrong])
        exact = _numbers(
            (expected.exact_at if expected.has_bounds else expected.values_at)(self.wrong)
        )
        with np.errstate(all="ignore"):
            return np.nan_to_num(abs(got - exact) / abs(exact), nan=np.inf, posinf=np.inf)

    @property
    def at(self) -> Shape:
        """The index of the first wrong element, or () if the finding has no place."""
        if self.wrong is None:
            return ()
        return tuple(map(int, np.unravel_index(self.wrong[0], self.got.shape)))

    def only(self, kept: Array) -> "Finding":
        """With those of its wrong elements that `kept` marks, which must be at least one."""
        if self.wrong is None or kept.all():
            return self
        return self._listing(self.wrong[kept], self.weight, None)

    def with_wrong(self, wrong: Array | Indices) -> "Finding":
        """With these as all its wrong elements, which must be at least one."""
        if wrong.size <= indices.MOST_LISTED:
            return self._listing(wrong.listed() if isinstance(wrong, Indices) else wrong, 1, None)
        every = wrong if isinstance(wrong, Indices) else Indices([wrong])
        sample = every.listed()
        return self._listing(sample, every.size / sample.size, every)

    def includes(self, flat: Array) -> Array:
        """Marks those of some ascending flat indices that are among its wrong elements."""
        assert self.wrong is not None
        return self.all_wrong.includes(flat) if self.all_wrong else np.isin(flat, self.wrong)

    def _listing(self, wrong: Array, weight: float, every: Indices | None) -> "Finding":
        count = round(wrong.size * weight)
        message = self.message if self.is_unwritten else wrong_count(count, self.got.size)
        return replace(self, message=message, wrong=wrong, weight=weight, all_wrong=every)

    def failure(self) -> Failure:
        """As a record for a report, with no example file yet."""
        largest = max((array.size for array in self.case.arrays), default=0)
        mismatch = None
        if self.wrong is not None:
            right = self.expected[self.output]
            mismatch = mismatch_at(self.case, self.output, self.got, right, int(self.wrong[0]))
        return Failure(
            self.failure_kind,
            self.message,
            example=None,
            input_elements=largest if self.input_elements is None else self.input_elements,
            inputs=excerpts(self.case),
            attrs=attribute_texts(self.case),
            mismatch=mismatch,
            log=self.outcome.log,
            intermittent=self.repeats > 1,
            earlier_calls=len(self.earlier),
            facts=self.facts,
        )


def _numbers(array: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.ravel(abs(array) if kind_of(array.dtype) is Kind.COMPLEX else array).astype(float)


def wrong_count(wrong: int, elements: int) -> str:
    return f"{wrong:,} of {elements:,} elements {'is' if wrong == 1 else 'are'} wrong"
