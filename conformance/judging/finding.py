"""One thing that was wrong with one call.

A *flat index* is an element's position in the flattened output. *Marks* are arrays of booleans,
with one for each element that `Finding.wrong` lists.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opcert.backends.outcome import Outcome
from opcert.conformance.judging import indices
from opcert.conformance.judging.elements import mismatch_at
from opcert.conformance.judging.indices import IndexSet
from opcert.reference.acceptance.expected import Expected
from opcert.reference.arithmetic.subsets import Subset
from opcert.reference.definition import OperatorCase
from opcert.reports.records import Failure, FailureKind
from opcert.reports.text.numbers import attribute_texts, excerpts
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, Kind, Shape, kind_of

#: Any word with a digit in it, which includes addresses and the names of temporary files.
_NUMBER = re.compile(r"-?\b(\w*\d[\w.+-]*|inf|nan)\b")
#: A list or a tuple of numbers, once each number has become N.
_SHAPE = re.compile(r"[\[(][N, ]*[\])]")
_LONGEST_SYMPTOM = 300
#: These kinds are reported as they are, even when they happen only now and then.
_FATAL = FailureKind.CRASH, FailureKind.TIMEOUT, FailureKind.OUT_OF_BOUNDS


@dataclass(frozen=True, eq=False)
class Finding:
    """A crash, a wrong shape or the like, or else some wrong elements of one output."""

    kind: FailureKind
    message: str
    case: OperatorCase
    #: What the backend returned, and what is accepted for each output.
    outcome: Outcome
    expected: Sequence[Expected]
    #: The outputs as they were judged, in their right shapes and dtypes.
    outputs: Sequence[Array] = ()
    #: For wrong values: which output, and the ascending flat indices of its wrong elements. `wrong`
    #: is None for any other finding, such as a crash.
    output: int = 0
    wrong: Array | None = None
    #: If very many elements are wrong, `wrong` is a sample, and each stands for this many.
    weight: float = 1
    #: All wrong elements, if `wrong` is a sample. `only` drops this, since it sees only the sample.
    all_wrong: IndexSet | None = None

    # Triage fills in the rest, once it knows how to make the fault show again.
    #: The calls to make first, because the fault needs the state that they leave behind.
    earlier: tuple[Case, ...] = ()
    #: If above 1, the fault is intermittent, and a replay must try this many times.
    repeats: int = 1
    #: Sentences about the fault, for the report.
    facts: tuple[str, ...] = ()
    #: For the report: the number of elements in the largest input of values, as opposed to one of
    #: axes or sizes. If None, the largest input of any kind is used.
    input_elements: int | None = None
    #: If a stored example gives the very same outputs again: the failure that it was stored for.
    stored: Failure | None = None

    @property
    def failure_kind(self) -> FailureKind:
        """The kind to report, which for an intermittent fault is usually `nondeterministic`."""
        if self.repeats > 1 and self.kind not in _FATAL:
            return FailureKind.NONDETERMINISTIC
        return self.kind

    @property
    def got(self) -> Array:
        """The output that has the wrong elements."""
        return self.outputs[self.output]

    @property
    def right(self) -> Expected:
        """What is accepted for that output."""
        return self.expected[self.output]

    @property
    def flat(self) -> Array:
        """`wrong`, for a finding that is known to be about values."""
        assert self.wrong is not None
        return self.wrong

    def at_wrong(self, array: Array) -> Array:
        """The values at the wrong elements, of an array that broadcasts to the output's shape."""
        return Subset(self.got.shape, self.flat)(array)

    @property
    def count(self) -> int:
        """The number of wrong elements."""
        return 0 if self.wrong is None else round(self.wrong.size * self.weight)

    @property
    def is_unwritten(self) -> bool:
        """Whether the wrong elements are those that the kernel never stored."""
        return bool(self.outcome.unwritten and self.outcome.unwritten.message == self.message)

    @property
    def is_at_another_size(self) -> bool:
        """Whether the fault is at a large size, which the kernel was given along with this case."""
        return self.message in (self.outcome.wraps_when_large, self.outcome.fails_when_large)

    @property
    def cause(self) -> str:
        """The message without the numbers that differ from call to call, for grouping findings.

        For example, "bad size [3, 5]" becomes "bad size [...]". It is empty for wrong values.
        """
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
        (right,) = _numbers(self.right.values_at(self.wrong[:1]))
        return "the wrong sign of zero" if right == 0 else "zero"

    @property
    def relative_errors(self) -> Array:
        """|got - exact| / |exact| for each wrong element. Infinite where that has no value."""
        got = _numbers(self.got.reshape(-1)[self.flat])
        exact = _numbers(self.right.exact_at(self.flat))
        with np.errstate(all="ignore"):
            return np.nan_to_num(abs(got - exact) / abs(exact), nan=np.inf, posinf=np.inf)

    @property
    def at(self) -> Shape:
        """The index of the first wrong element, or () if the finding is not about values."""
        if self.wrong is None:
            return ()
        return tuple(map(int, np.unravel_index(self.wrong[0], self.got.shape)))

    def only(self, kept: Array) -> "Finding":
        """A copy with only the wrong elements that `kept` marks. It must mark at least one."""
        if self.wrong is None or kept.all():
            return self
        return self._listing(self.wrong[kept], self.weight)

    def with_wrong(self, wrong: Array | IndexSet) -> "Finding":
        """A copy with these wrong elements in place of its own. There must be at least one."""
        if not isinstance(wrong, IndexSet):
            if wrong.size <= indices.MOST_LISTED:
                return self._listing(wrong)
            wrong = IndexSet([wrong])
        listed = wrong.listed()
        if listed.size == wrong.size:
            return self._listing(listed)
        return self._listing(listed, wrong.size / listed.size, all_wrong=wrong)

    def includes(self, flat: Array) -> Array:
        """Marks which of some ascending flat indices are among the wrong elements."""
        return self.all_wrong.includes(flat) if self.all_wrong else np.isin(flat, self.flat)

    def _listing(
        self, wrong: Array, weight: float = 1, all_wrong: IndexSet | None = None
    ) -> "Finding":
        """A copy that lists these wrong elements, with a message that has their new count."""
        count = round(wrong.size * weight)
        message = self.message if self.is_unwritten else _count_message(count, self.got.size)
        return replace(self, message=message, wrong=wrong, weight=weight, all_wrong=all_wrong)

    def failure(self) -> Failure:
        """As a record for a report, with no example file yet."""
        largest = max((array.size for array in self.case.arrays), default=0)
        mismatch = None
        if self.wrong is not None:
            mismatch = mismatch_at(self.case, self.output, self.got, self.right, int(self.wrong[0]))
        tunings = self.outcome.launches.tunings if self.outcome.launches else ()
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
            configurations=tuple(f"{one.kernel}: {one.configuration}" for one in tunings),
        )


def _numbers(array: Array) -> Array:
    """The values as flat float64. A complex number gives its magnitude."""
    with np.errstate(all="ignore"):
        return np.ravel(abs(array) if kind_of(array.dtype) is Kind.COMPLEX else array).astype(float)


def _count_message(wrong: int, elements: int) -> str:
    return f"{wrong:,} of {elements:,} elements {'is' if wrong == 1 else 'are'} wrong"
