"""Judging what a backend did with one case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.finding import Finding, wrong_count
from opcert.reference.acceptance.expected import Comparison, Expected
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.evaluation import evaluate, expect
from opcert.reference.registry import operators
from opcert.reports.records import FailureKind
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, bits, is_float, name_of, rounded, subnormal


@dataclass(frozen=True, eq=False)
class Judgement:
    case: Case
    outcome: Outcome
    expected: Sequence[Expected]
    findings: tuple[Finding, ...] = ()
    #: The outputs in their right shapes and dtypes, if their values could be judged.
    outputs: tuple[Array, ...] = ()
    #: One for each of `outputs`.
    comparisons: tuple[Comparison, ...] = ()


def judge(
    case: Case, outcome: Outcome, accuracy: Accuracy, expected: Sequence[Expected] | None = None
) -> Judgement:
    """Check the shape, the dtype and every element of each output, and that no input changed."""
    expected = expect(case, accuracy) if expected is None else expected
    findings: list[Finding] = []
    outputs = _conformed(outcome.outputs, expected)
    comparisons = _compared(case, outputs, accuracy, expected) if outputs else []

    def found(kind: FailureKind, message: str, output: int = 0, wrong: Array | None = None) -> None:
        findings.append(Finding(kind, message, case, outcome, expected, outputs, output, wrong))

    if outcome.kind.needs_restart:
        found(FailureKind(outcome.kind), outcome.message)
    elif outcome.kind is OutcomeKind.RETURNED:
        for kind, message in dict(_wrong_shapes_and_dtypes(outcome.outputs, expected)).items():
            found(kind, message)
        for k, comparison in enumerate(comparisons):
            wrong = comparison.wrong
            if (left := outcome.unwritten) and left.output == k:
                found(FailureKind.VALUE, left.message, k, left.elements)
                wrong = np.setdiff1d(wrong, left.elements, assume_unique=True)
            if wrong.size:
                found(FailureKind.VALUE, wrong_count(wrong.size, outputs[k].size), k, wrong)
        if outcome.alternatives and not findings:
            first, *rest = outcome.alternatives
            other = replace(outcome, outputs=first, alternatives=tuple(rest))
            return judge(case, other, accuracy, expected)
        if outcome.changed:
            found(FailureKind.INPUT_CHANGED, outcome.changed)
    return Judgement(case, outcome, expected, tuple(findings), outputs, tuple(comparisons))


def run_and_judge(
    session: Session, case: Case, accuracy: Accuracy, expected: Sequence[Expected] | None = None
) -> Judgement:
    """The case may have been made for another backend, so views are dropped if need be."""
    takes = session.open()
    if (case.strided and not takes.strided) or (
        case.negative_strides and not takes.negative_strides
    ):
        case = replace(case, layouts=(None,) * len(case.layouts))
    return judge(case, session.run(case), accuracy, expected)


def wrong_under(finding: Finding, accuracy: Accuracy) -> Array:
    """Marks those of a finding's wrong elements that another accuracy rejects too."""
    assert finding.wrong is not None
    if finding.is_unwritten:
        return np.ones(finding.wrong.size, bool)
    rights = expect(finding.case, accuracy)
    comparison = _compared(finding.case, finding.outputs, accuracy, rights)[finding.output]
    return np.isin(finding.wrong, comparison.wrong, assume_unique=True)


def _wrong_shapes_and_dtypes(
    outputs: Sequence[Array], expected: Sequence[Expected]
) -> Iterator[tuple[FailureKind, str]]:
    if len(outputs) != len(expected):
        yield FailureKind.SHAPE, f"the number of outputs is {len(outputs)}, not {len(expected)}"
        return
    for k, (got, right) in enumerate(zip(outputs, expected, strict=True)):
        name = f"output {k}" if len(outputs) > 1 else "the output"
        if got.shape != right.shape:
            yield FailureKind.SHAPE, f"{name} has shape {list(got.shape)}, not {list(right.shape)}"
        if got.dtype != right.dtype:
            yield FailureKind.DTYPE, f"{name} is {name_of(got.dtype)}, not {name_of(right.dtype)}"


def _conformed(outputs: Sequence[Array], expected: Sequence[Expected]) -> tuple[Array, ...]:
    """A wrong dtype, or a wrong axis of size 1, still leaves values that can be judged."""
    if len(outputs) != len(expected):
        return ()
    conformed = []
    for got, right in zip(outputs, expected, strict=True):
        if [n for n in got.shape if n != 1] != [n for n in right.shape if n != 1]:
            return ()
        if got.dtype != right.dtype:
            if not np.can_cast(got.dtype, np.longdouble):  # such as complex numbers, or text
                return ()
            with np.errstate(all="ignore"):
                both = is_float(got.dtype) and is_float(right.dtype)
                got = rounded(got.astype(float), right.dtype) if both else got.astype(right.dtype)
        conformed.append(got.reshape(right.shape))
    return tuple(conformed)


def _compared(
    case: Case, outputs: Sequence[Array], accuracy: Accuracy, expected: Sequence[Expected]
) -> list[Comparison]:
    def compare(rights: Sequence[Expected]) -> list[Comparison]:
        return [right.compare(got, outputs) for got, right in zip(outputs, rights, strict=True)]

    comparisons, call = compare(expected), case.call
    if accuracy.flushes and not operators()[call.op].moves:
        variants = _flushed_inputs(case, accuracy)
        while any(c.wrong.size for c in comparisons) and (inputs := next(variants, None)):
            others = compare(evaluate(call.entry, inputs, case.counts, call.attrs, accuracy))
            comparisons = list(map(_best_of, comparisons, others))
    return comparisons


def _flushed_inputs(case: Case, accuracy: Accuracy) -> Iterator[list[Array | None]]:
    """The inputs, with the subnormals in some of them set to zero. A kernel may flush any."""
    inputs, zeroed = case.call.inputs, {}
    for i, array in enumerate(inputs):
        if array is not None and name_of(array.dtype) in accuracy.flushes:
            small = subnormal(array)
            if small.any():
                sign = bits(array) & bits(array).dtype.type(1 << 8 * array.itemsize - 1)
                zeroed[i] = np.where(small, sign, bits(array)).view(array.dtype)
    # Every subset of up to five inputs; of more than that, all together and each alone.
    sizes = range(len(zeroed), 0, -1) if len(zeroed) <= 5 else (len(zeroed), 1)
    for subset in (subset for size in sizes for subset in combinations(zeroed, size)):
        yield [zeroed[i] if i in subset else array for i, array in enumerate(inputs)]


def _best_of(first: Comparison, other: Comparison) -> Comparison:
    """An element stays wrong only if both reject it. If `other` accepts it, it has no error."""
    wrong = np.intersect1d(first.wrong, other.wrong, assume_unique=True)
    kept = ~np.isin(first.inexact, np.setdiff1d(first.wrong, wrong, assume_unique=True))
    measures = {name: getattr(first, name)[kept] for name in ("inexact", "ulps", "shares")}
    return replace(first, wrong=wrong, **measures)
