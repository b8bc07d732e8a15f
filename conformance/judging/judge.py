"""Judging what a backend did with one case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from operator import mul

import numpy as np

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.comparing import Comparison, compared, rejected_among
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.indices import Indices
from opcert.reference.acceptance.expected import Expected, NoResult
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import OperatorCase
from opcert.reference.evaluation import expect
from opcert.reports.records import FailureKind
from opcert.specs.dtypes import Array, Shape, bits, is_float, name_of, rounded


@dataclass(frozen=True, eq=False)
class Judgement:
    case: OperatorCase
    outcome: Outcome
    expected: Sequence[Expected]
    findings: tuple[Finding, ...] = ()
    #: The outputs in their right shapes and dtypes, if their values could be judged.
    outputs: tuple[Array, ...] = ()
    #: One for each of `outputs`.
    comparisons: tuple[Comparison, ...] = ()


def judge(
    case: OperatorCase,
    outcome: Outcome,
    accuracy: Accuracy,
    expected: Sequence[Expected] | None = None,
) -> Judgement:
    """Check the shape, the dtype and every element of each output, and what else was written."""
    expected = expect(case, accuracy) if expected is None else expected
    findings: list[Finding] = []
    outputs = _conformed(outcome.outputs, expected)
    comparisons = compared(case, outputs, accuracy, expected) if outputs else []

    def found(kind: FailureKind, message: str) -> None:
        findings.append(Finding(kind, message, case, outcome, expected, outputs))

    if outcome.kind.needs_restart:
        found(FailureKind(outcome.kind), outcome.message)
    elif outcome.wrong_nesting:
        found(FailureKind.SHAPE, outcome.wrong_nesting)
    elif outcome.kind is OutcomeKind.RETURNED:
        for kind, message in dict(_wrong_shapes_and_dtypes(outcome.outputs, expected)).items():
            found(kind, message)
        for k, comparison in enumerate(comparisons):
            if comparison.wrong.size or outcome.unwritten:
                blank = Finding(FailureKind.VALUE, "", case, outcome, expected, outputs, k)
                findings += _wrong_values(blank, comparison)
        if outcome.alternatives:
            first, *rest = outcome.alternatives
            other = replace(outcome, outputs=first, alternatives=tuple(rest))
            later = judge(case, other, accuracy, expected)
            if not findings:
                return _with_fact(later, outcome.alternative_cause)
            findings += _wrong_in_another_way(later, outputs)
        if outcome.changed:
            found(FailureKind.INPUT_CHANGED, outcome.changed)
        if aliasing := outcome.overwritten or _wrong_sharing(case, outcome):
            found(FailureKind.ALIASING, aliasing)
    why_invalid = case.operator.domain.why_invalid if findings else None
    if reason := why_invalid and why_invalid(case):
        refused = Outcome(OutcomeKind.DECLINED, message=reason, is_invalid=True)
        return Judgement(case, refused, expected)
    return Judgement(case, outcome, expected, tuple(findings), outputs, tuple(comparisons))


def _wrong_in_another_way(later: Judgement, first: Sequence[Array]) -> Iterator[Finding]:
    """A small error in a case's first call must not hide a gross one in a later call."""
    for finding in later.findings if first else ():
        if finding.wrong is not None and not finding.is_unwritten:
            then, now = (y.reshape(-1)[finding.wrong] for y in (first[finding.output], finding.got))
            if (differs := bits(then) != bits(now)).any():
                yield finding.only(differs)


def _with_fact(judgement: Judgement, fact: str | None) -> Judgement:
    findings = tuple(
        replace(finding, facts=(fact,)) if fact and finding.wrong is not None else finding
        for finding in judgement.findings
    )
    return replace(judgement, findings=findings)


def _wrong_sharing(case: OperatorCase, outcome: Outcome) -> str | None:
    wrong_sharing = case.operator.meaning.wrong_sharing
    return wrong_sharing(case, outcome.sharing) if wrong_sharing else None


def run_and_judge(
    session: Session,
    case: OperatorCase,
    accuracy: Accuracy,
    expected: Sequence[Expected] | None = None,
) -> Judgement:
    """The case may have been made for another backend, so views are dropped if need be."""
    expected = expect(case, accuracy) if expected is None else expected
    if expected and isinstance(missing := expected[0], NoResult):
        return Judgement(case, Outcome(OutcomeKind.DECLINED, message=missing.reason), expected)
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
    return rejected_among(finding.wrong, finding.output, finding.case, finding.outputs, accuracy)


def _wrong_values(blank: Finding, comparison: Comparison) -> Iterator[Finding]:
    """The elements of one output that were never stored, and then the other wrong ones."""
    wrong = comparison.wrong
    if (left := blank.outcome.unwritten) and left.output == blank.output:
        yield replace(blank, message=left.message).with_wrong(left.elements)
        unwritten = Indices([left.elements])
        wrong = Indices(batch[~unwritten.includes(batch)] for batch in wrong)
    if wrong.size:
        yield blank.with_wrong(wrong)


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


def _is_reshaped(got: Shape, right: Shape) -> bool:
    """Whether one has the other's axes, but for merging some and for those of size 1."""
    fewer, more = sorted(({1, *accumulate(shape, mul)} for shape in (got, right)), key=len)
    return prod(got) == prod(right) and fewer <= more


def _conformed(outputs: Sequence[Array], expected: Sequence[Expected]) -> tuple[Array, ...]:
    """A wrong dtype, or axes that were merged or split, still leaves values that can be judged."""
    if len(outputs) != len(expected):
        return ()
    conformed = []
    for got, right in zip(outputs, expected, strict=True):
        if not _is_reshaped(got.shape, right.shape):
            return ()
        if got.dtype != right.dtype:
            if not np.can_cast(got.dtype, np.longdouble):  # such as complex numbers, or text
                return ()
            with np.errstate(all="ignore"):
                both = is_float(got.dtype) and is_float(right.dtype)
                got = rounded(got.astype(float), right.dtype) if both else got.astype(right.dtype)
        conformed.append(got.reshape(right.shape))
    return tuple(conformed)
