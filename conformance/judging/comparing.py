"""Comparing the outputs of a case with what is accepted: whole, or one piece at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from opcert.conformance.judging.errors import ErrorCounts
from opcert.conformance.judging.indices import Indices
from opcert.reference.acceptance.expected import Comparer, Comparison, Expected
from opcert.reference.acceptance.pieced import Pieced
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.arithmetic.pieces import Piece, Pieces, is_large
from opcert.reference.definition import OperatorCase
from opcert.reference.evaluation import expect
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, DType, name_of, subnormal

_FEW_OUTPUTS = 8
#: For a case with more: its latest outputs, and their wrong elements under each accuracy.
_COMPARED = WeakKeyDictionary[Case, tuple[Sequence[Array], dict[Accuracy, list[Array]]]]()


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary(Comparison):
    """The comparisons of all pieces of an output.

    `wrong` may be only a sample of `all_wrong`, and `inexact` lists only the worst element.
    """

    all_wrong: Indices
    errors: ErrorCounts | None


def errors_of(comparison: Comparison, dtype: DType) -> ErrorCounts | None:
    """None if every judged element is correctly rounded."""
    if isinstance(comparison, Summary):
        return comparison.errors
    return ErrorCounts.of(comparison, dtype) if comparison.inexact.size else None


def compared(
    case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy, expected: Sequence[Expected]
) -> list[Comparison]:
    """One comparison for each output."""
    if _is_judged_whole(case, accuracy, expected):
        return _compared_whole(case, outputs, accuracy, expected)
    return [
        summary(right.pieces, _comparer(case, outputs, accuracy, right, k), right.dtype)
        if right.pieces
        else right.compare(outputs[k], outputs)
        for k, right in enumerate(expected)
    ]


def rejected_among(
    flat: Array, output: int, case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy
) -> Array:
    """Marks those of some ascending elements of one output that are not accepted."""
    if len(outputs) > _FEW_OUTPUTS:
        return np.isin(flat, _wrong_in_each(case, outputs, accuracy)[output], assume_unique=True)
    expected = expect(case, accuracy)
    right = expected[output]
    if not right.pieces or _is_judged_whole(case, accuracy, expected):
        wrong = _compared_whole(case, outputs, accuracy, expected)[output].wrong
        return np.isin(flat, wrong, assume_unique=True)
    compare, parts = _comparer(case, outputs, accuracy, right, output), right.pieces.holding(flat)
    return np.concatenate([np.isin(places, compare(piece).wrong) for piece, places in parts])


def _wrong_in_each(case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy) -> list[Array]:
    """Each tensor of a long list may have a finding, and one comparison serves them all."""
    if case not in _COMPARED or _COMPARED[case][0] is not outputs:
        _COMPARED[case] = outputs, {}
    known = _COMPARED[case][1]
    if accuracy not in known:
        comparisons = _compared_whole(case, outputs, accuracy, expect(case, accuracy))
        known[accuracy] = [comparison.wrong for comparison in comparisons]
    return known[accuracy]


def summary(pieces: Pieces, compare: Comparer, dtype: DType) -> Summary:
    open = excused = 0
    errors: ErrorCounts | None = None

    def wrong_in(piece: Piece) -> Array:
        nonlocal open, excused, errors
        part = compare(piece)
        open, excused = open + part.open, excused + part.excused
        if part.inexact.size:
            counts = ErrorCounts.of(part, dtype, piece.start)
            errors = errors.joined(counts) if errors else counts
        return part.wrong + piece.start

    wrong = Indices(map(wrong_in, pieces))
    whole = Summary(wrong.listed(), open, excused=excused, all_wrong=wrong, errors=errors)
    if not errors:
        return whole
    at, ulps, share = (
        np.array([x]) for x in (errors.worst_at, errors.worst_ulps, errors.worst_share)
    )
    return replace(whole, inexact=at, ulps=ulps, shares=share)


def _is_judged_whole(case: OperatorCase, accuracy: Accuracy, expected: Sequence[Expected]) -> bool:
    if _may_flush(case, accuracy):  # the reference then runs again, which must be in pieces too
        return not isinstance(expected[0], Pieced)
    return not any(right.pieces for right in expected)


def _compared_whole(
    case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy, expected: Sequence[Expected]
) -> list[Comparison]:
    def compare(rights: Sequence[Expected]) -> list[Comparison]:
        return [right.compare(got, outputs) for got, right in zip(outputs, rights, strict=True)]

    comparisons, variants = compare(expected), _flushed_inputs(case, accuracy)
    while any(c.wrong.size for c in comparisons) and (flushed := next(variants, None)):
        comparisons = list(map(_best_of, comparisons, compare(expect(case, accuracy, flushed))))
    return comparisons


def _comparer(
    case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy, right: Expected, output: int
) -> Comparer:
    plain = right.comparer(outputs[output], outputs)

    @cache
    def others() -> list[Comparer]:
        variants = (expect(case, accuracy, flushed) for flushed in _flushed_inputs(case, accuracy))
        return [rights[output].comparer(outputs[output], outputs) for rights in variants]

    def compare(piece: Piece) -> Comparison:
        comparison = plain(piece)
        for other in others() if comparison.wrong.size else ():
            if not (comparison := _best_of(comparison, other(piece))).wrong.size:
                break
        return comparison

    return compare


def _may_flush(case: OperatorCase, accuracy: Accuracy) -> bool:
    return bool(accuracy.flushes) and not case.operator.meaning.moves


def _flushed_inputs(case: OperatorCase, accuracy: Accuracy) -> Iterator[tuple[int, ...]]:
    """The sets of inputs whose subnormals may act as zero. A kernel may flush any."""
    holders = [
        i
        for i, x in enumerate(case.call.inputs if _may_flush(case, accuracy) else ())
        if x is not None and name_of(x.dtype) in accuracy.flushes and _has_subnormals(x)
    ]
    # Every subset of up to five inputs; of more than that, all together and each alone.
    for size in range(len(holders), 0, -1) if len(holders) <= 5 else (len(holders), 1):
        yield from combinations(holders, size)


def _has_subnormals(x: Array) -> bool:
    parts = (x[piece.block] for piece in Pieces(x.shape)) if is_large(x.size) else [x]
    return any(subnormal(part).any() for part in parts)


def _best_of(first: Comparison, other: Comparison) -> Comparison:
    """An element stays wrong only if both reject it. If `other` accepts it, it has no error."""
    wrong = np.intersect1d(first.wrong, other.wrong, assume_unique=True)
    kept = ~np.isin(first.inexact, np.setdiff1d(first.wrong, wrong, assume_unique=True))
    measures = {name: getattr(first, name)[kept] for name in ("inexact", "ulps", "shares")}
    return replace(first, wrong=wrong, **measures)
