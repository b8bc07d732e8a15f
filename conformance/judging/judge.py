"""Judging what a backend did with one case.

`judge` takes the `Outcome` of a call, and gives a `Judgement` with a `Finding` for each thing that
is wrong. comparing.py compares the values.
"""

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
from opcert.conformance.judging.indices import IndexSet
from opcert.reference.acceptance.expected import Expected, NoResult
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import OperatorCase
from opcert.reference.evaluation import expect, repeats_hold
from opcert.reports.records import FailureKind
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array, Shape, bits, is_float, name_of, rounded
from opcert.strategies.arrays.build import GeneratedCase


@dataclass(frozen=True, eq=False)
class Judgement:
    """One call and all that was found about it. The call passed if there are no findings."""

    case: OperatorCase
    outcome: Outcome
    expected: Sequence[Expected]
    findings: tuple[Finding, ...] = ()
    #: The outputs in their expected shapes and dtypes, if their values could be judged.
    outputs: tuple[Array, ...] = ()
    #: One for each of `outputs`.
    comparisons: tuple[Comparison, ...] = ()


def judge(
    case: OperatorCase,
    outcome: Outcome,
    accuracy: Accuracy,
    expected: Sequence[Expected] | None = None,
) -> Judgement:
    """Checks the shape, the dtype and every element of each output, and what else was written.

    `expected` is what is accepted for each output. If it is None, the reference is run to get it.
    """
    expected = expect(case, accuracy) if expected is None else expected
    outputs = _conformed(outcome.outputs, expected)
    comparisons = tuple(compared(case, outputs, accuracy, expected)) if outputs else ()
    # Bounds that allow flushing are computed only for a case that needs them.
    flushing = _with_its_flushing(accuracy, outcome)
    if flushing != accuracy and any(one.wrong.size for one in comparisons):
        return judge(case, outcome, flushing)
    findings: list[Finding] = []

    def finding(kind: FailureKind, message: str, output: int = 0) -> Finding:
        return Finding(kind, message, case, outcome, expected, outputs, output)

    if outcome.kind.needs_restart:  # an exception, a stray write, a crash or a timeout
        findings.append(finding(FailureKind(outcome.kind), outcome.message))
    elif outcome.stray_access:
        findings.append(finding(FailureKind.OUT_OF_BOUNDS, outcome.stray_access))
    elif outcome.race:
        findings.append(finding(FailureKind.RACE, outcome.race))
    elif outcome.wrong_nesting:  # the result's tuples or dicts are not those of the reference
        findings.append(finding(FailureKind.SHAPE, outcome.wrong_nesting))
    elif outcome.kind is OutcomeKind.RETURNED:
        for kind, message in _wrong_shapes_and_dtypes(outcome.outputs, expected).items():
            findings.append(finding(kind, message))
        for output, comparison in enumerate(comparisons):
            if comparison.wrong.size or outcome.unwritten:
                findings += _wrong_values(finding(FailureKind.VALUE, "", output), comparison.wrong)
        # A backend may make several calls for one case. `alternatives` has the outputs of the later
        # calls, and they must be right too.
        if outcome.alternatives:
            later = judge(case, _next_alternative(outcome), accuracy, expected)
            if not findings:
                return _with_fact(later, outcome.alternative_cause)
            findings += _wrong_in_another_way(later, outputs)
        if outcome.changed:
            findings.append(finding(FailureKind.INPUT_CHANGED, outcome.changed))
        if aliasing := outcome.overwritten or _wrong_sharing(case, outcome):
            findings.append(finding(FailureKind.ALIASING, aliasing))
        if outcome.wraps_when_large:
            findings.append(finding(FailureKind.OUT_OF_BOUNDS, outcome.wraps_when_large))
        if outcome.fails_when_large:
            findings.append(finding(FailureKind.EXCEPTION, outcome.fails_when_large))

    # A large case may be *gathered*: it repeats a small case, and reuses that case's bounds. Before
    # the kernel is blamed, check that the reference's results really repeat. If they do not,
    # compute bounds for the whole case, and judge again.
    if case.repeats and not all(_is_gathered_rightly(one, accuracy) for one in findings):
        whole = expect(replace(case, repeats=()), accuracy)
        return judge(_bounded_whole(case, whole), outcome, accuracy, whole)
    # A kernel is not to blame for a case that turns out to be outside the operator's domain.
    if findings and (reason := _why_invalid(case)):
        refused = Outcome(OutcomeKind.DECLINED, message=reason, is_invalid=True)
        return Judgement(case, refused, expected)
    return Judgement(case, outcome, expected, tuple(findings), outputs, comparisons)


def _with_its_flushing(accuracy: Accuracy, outcome: Outcome) -> Accuracy:
    """The accuracy, which also accepts the flushing that a Triton kernel's compiled code has.

    That code flushes float32. A bfloat16 subnormal is one in float32 too.
    """
    if outcome.launches and Allowance.FLUSHED_SUBNORMALS in outcome.launches.shortcuts:
        return accuracy.allowing((), flushes=("float32", "bfloat16"))
    return accuracy


def _is_gathered_rightly(finding: Finding, accuracy: Accuracy) -> bool:
    """Whether the repeated bounds of the small case are valid for this finding's output."""
    return finding.wrong is None or repeats_hold(finding.case, accuracy, finding.output)


def _bounded_whole(case: OperatorCase, expected: list[Expected]) -> OperatorCase:
    """The same case, no longer marked as gathered, with the bounds of its whole outputs."""
    if isinstance(case, GeneratedCase):
        return replace(case, repeats=(), periods={}, expected=expected)
    return replace(case, repeats=())


def _next_alternative(outcome: Outcome) -> Outcome:
    """The outcome, with the outputs of the next call in place of the first call's."""
    outputs, *others = outcome.alternatives
    return replace(outcome, outputs=outputs, alternatives=tuple(others))


def _wrong_in_another_way(later: Judgement, first_outputs: Sequence[Array]) -> Iterator[Finding]:
    """The wrong elements of a later call that differ from what the first call gave.

    A small error in the first call must not hide a gross one in a later call.
    """
    if not first_outputs:
        return
    for finding in later.findings:
        if finding.wrong is None or finding.is_unwritten:
            continue
        before = first_outputs[finding.output].reshape(-1)[finding.wrong]
        differs = bits(before) != bits(finding.got.reshape(-1)[finding.wrong])
        if differs.any():
            yield finding.only(differs)


def _with_fact(judgement: Judgement, fact: str | None) -> Judgement:
    """Puts the fact on each finding that has wrong values."""
    findings = tuple(
        replace(finding, facts=(fact,)) if fact and finding.wrong is not None else finding
        for finding in judgement.findings
    )
    return replace(judgement, findings=findings)


def _wrong_sharing(case: OperatorCase, outcome: Outcome) -> str | None:
    """What is wrong with the way that the outputs share memory with the inputs, if anything."""
    wrong_sharing = case.operator.meaning.wrong_sharing
    return wrong_sharing(case, outcome.sharing) if wrong_sharing else None


def _why_invalid(case: OperatorCase) -> str | None:
    """Why the reference itself refuses the case, or None if the case is valid."""
    why_invalid = case.operator.domain.why_invalid
    return why_invalid(case) if why_invalid else None


def run_and_judge(
    session: Session,
    case: OperatorCase,
    accuracy: Accuracy,
    expected: Sequence[Expected] | None = None,
) -> Judgement:
    """Runs a case on the backend, and judges what comes back."""
    expected = expect(case, accuracy) if expected is None else expected
    if expected and isinstance(expected[0], NoResult):  # the reference has no result to compare
        return Judgement(case, Outcome(OutcomeKind.DECLINED, message=expected[0].reason), expected)
    # The case may have been made for another backend, which takes views that this one does not.
    takes = session.open()
    if (case.strided and not takes.strided) or (
        case.negative_strides and not takes.negative_strides
    ):
        case = replace(case, layouts=(None,) * len(case.layouts))
    return judge(case, session.run(case), accuracy, expected)


def wrong_under(finding: Finding, accuracy: Accuracy) -> Array:
    """Marks those of a finding's wrong elements that another accuracy rejects too."""
    if finding.is_unwritten:
        return np.ones(finding.flat.size, bool)
    accuracy = _with_its_flushing(accuracy, finding.outcome)
    return rejected_among(finding.flat, finding.output, finding.case, finding.outputs, accuracy)


def _wrong_values(blank: Finding, wrong: IndexSet) -> Iterator[Finding]:
    """Up to two findings: the elements that were never written, and the other wrong ones.

    `blank` is a finding for the output that has no message and no elements yet.
    """
    unwritten = blank.outcome.unwritten
    if unwritten and unwritten.output == blank.output:
        yield replace(blank, message=unwritten.message).with_wrong(unwritten.elements)
        reported = IndexSet([unwritten.elements])
        wrong = IndexSet(batch[~reported.includes(batch)] for batch in wrong)
    if wrong.size:
        yield blank.with_wrong(wrong)


def _wrong_shapes_and_dtypes(
    outputs: Sequence[Array], expected: Sequence[Expected]
) -> dict[FailureKind, str]:
    """One message for each kind of failure, about the last output that has it."""
    if len(outputs) != len(expected):
        return {FailureKind.SHAPE: f"the number of outputs is {len(outputs)}, not {len(expected)}"}
    messages = {}
    for k, (got, right) in enumerate(zip(outputs, expected, strict=True)):
        name = f"output {k}" if len(outputs) > 1 else "the output"
        if got.shape != right.shape:
            message = f"{name} has shape {list(got.shape)}, not {list(right.shape)}"
            messages[FailureKind.SHAPE] = message
        if got.dtype != right.dtype:
            message = f"{name} is {name_of(got.dtype)}, not {name_of(right.dtype)}"
            messages[FailureKind.DTYPE] = message
    return messages


def _is_reshaped(got: Shape, right: Shape) -> bool:
    """Whether merging axes, and adding or dropping those of size 1, makes one shape the other."""
    # The running products of a shape say where its axes end. Merging axes only removes some ends:
    # (2, 3, 4) has {1, 2, 6, 24}, and (6, 4) has {1, 6, 24}.
    got_ends, right_ends = {1, *accumulate(got, mul)}, {1, *accumulate(right, mul)}
    return prod(got) == prod(right) and (got_ends <= right_ends or right_ends <= got_ends)


def _conformed(outputs: Sequence[Array], expected: Sequence[Expected]) -> tuple[Array, ...]:
    """The outputs converted to their expected shapes and dtypes. Empty if any cannot be converted.

    A wrong dtype, or axes that were merged or split, still leaves values that can be judged.
    """
    if len(outputs) != len(expected):
        return ()
    conformed = []
    for got, right in zip(outputs, expected, strict=True):
        if got.shape != right.shape:
            if not _is_reshaped(got.shape, right.shape):
                return ()
            got = got.reshape(right.shape)
        if got.dtype != right.dtype:
            if not np.can_cast(got.dtype, np.longdouble):  # such as complex numbers, or text
                return ()
            with np.errstate(all="ignore"):
                if is_float(got.dtype) and is_float(right.dtype):
                    got = rounded(got.astype(float), right.dtype)
                else:
                    got = got.astype(right.dtype)
        conformed.append(got)
    return tuple(conformed)
