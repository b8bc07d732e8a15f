"""Comparing the outputs of a case with what is accepted, one piece at a time.

A small output is a single piece. Only counts and packed indices are kept of each piece, so a large
output needs little memory.

A backend that flushes subnormals may read those of any input as zero. So an element is wrong only
if the reference also rejects it when it is run again with those inputs flushed.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, combinations
from weakref import WeakKeyDictionary

import numpy as np

from opcert.conformance.judging.errors import ErrorCounts
from opcert.conformance.judging.indices import IndexSet
from opcert.reference.acceptance.expected import Bounded, Differences, Expected
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.arithmetic.pieces import Pieces, is_large
from opcert.reference.definition import OperatorCase
from opcert.reference.evaluation import expect
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, DType, name_of, subnormal

#: With more outputs than this, as in a list of tensors, it is too slow to run the reference again
#: for each output that has a finding. Its results are then kept for as long as the case lives.
FEW_OUTPUTS = 8
#: A cache for the cases with that many outputs: the outputs that were last compared, and the wrong
#: elements of each under each accuracy.
_WRONG = WeakKeyDictionary[Case, tuple[Sequence[Array], dict[Accuracy, list[IndexSet]]]]()
#: If up to this many inputs have subnormals, every subset of them is flushed in turn: 2^5 - 1 runs.
_MOST_INPUTS_COMBINED = 5


@dataclass(frozen=True, eq=False)
class Comparison:
    """What comparing one whole output with the reference showed."""

    wrong: IndexSet
    #: None if every judged element is correctly rounded, or if the output has no bounds.
    errors: ErrorCounts | None
    #: Counts of the elements that are open, and so not judged;
    open: int
    #: that break a published rule only through rounding that float32 cannot avoid;
    excused: int
    #: that only repeat another element, so that their errors were not measured again;
    repeated: int
    #: and that were not looked at, because only a sample of the output has bounds.
    unsampled: int

    @classmethod
    def of(cls, pieces: Iterable[Differences], dtype: DType, unsampled: int = 0) -> "Comparison":
        """Adds up the pieces of an output, and holds only one of them at a time."""
        open = excused = repeated = 0
        errors: ErrorCounts | None = None

        def count_and_give_wrong(piece: Differences) -> Array:
            nonlocal open, excused, repeated, errors
            open += piece.open
            excused += piece.excused
            repeated += piece.repeated
            if piece.inexact.size:
                counts = ErrorCounts.of(piece, dtype)
                errors = errors.joined(counts) if errors else counts
            return piece.wrong

        wrong = IndexSet(map(count_and_give_wrong, pieces))
        return cls(wrong, errors, open, excused, repeated, unsampled)


def compared(
    case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy, expected: Sequence[Expected]
) -> list[Comparison]:
    """Compares each of a kernel's outputs with what is expected of it."""
    flushing = _Flushing(case, outputs, accuracy)
    comparisons = []
    for output, right in enumerate(expected):
        differences = right.differences(outputs[output], outputs)
        pieces = map(partial(flushing.allowed_for, output), differences)
        comparisons.append(Comparison.of(pieces, right.dtype, right.unsampled))
    return comparisons


def rejected_among(
    flat: Array, output: int, case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy
) -> Array:
    """Marks which elements of one output `accuracy` rejects, among the flat indices in `flat`.

    The indices must be ascending. Pieces that contain none of them are not compared.
    """
    if len(outputs) > FEW_OUTPUTS:
        return _remembered_wrong(case, outputs, accuracy)[output].includes(flat)
    rejected = np.ones(flat.size, bool)
    nothing_flushed: tuple[int, ...] = ()
    for flushed in chain([nothing_flushed], _flushable_inputs(case, accuracy)):
        right = expect(case, accuracy, flushed)[output]
        rejected &= _wrong_in(right, outputs[output], outputs, among=flat[rejected]).includes(flat)
        if not rejected.any():
            break
    return rejected


def _remembered_wrong(
    case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy
) -> list[IndexSet]:
    """The wrong elements of each output under `accuracy`, from the cache if they are there."""
    if case not in _WRONG or _WRONG[case][0] is not outputs:
        _WRONG[case] = outputs, {}
    _, by_accuracy = _WRONG[case]
    if accuracy not in by_accuracy:
        comparisons = compared(case, outputs, accuracy, expect(case, accuracy))
        by_accuracy[accuracy] = [comparison.wrong for comparison in comparisons]
    return by_accuracy[accuracy]


def _wrong_in(
    right: Expected, got: Array, outputs: Sequence[Array], among: Array | None = None
) -> IndexSet:
    """The wrong elements of the output `got`. With `among`, other elements may be skipped."""
    if among is not None and type(right) is Bounded and not right.pieces:
        # Bounds are computed only where an output differs from these values.
        only_among = np.array(right.values, order="C")
        only_among.reshape(-1)[among] = got.reshape(-1)[among]
        got = only_among
    return IndexSet(piece.wrong for piece in right.differences(got, outputs, among))


class _Flushing:
    """Accepts the wrong elements that are right if the subnormals of some inputs are zero.

    The reference runs at most once for each set of inputs, and only when an element needs it.
    """

    def __init__(self, case: OperatorCase, outputs: Sequence[Array], accuracy: Accuracy) -> None:
        self._case, self._outputs, self._accuracy = case, outputs, accuracy
        #: By the set of flushed inputs: the wrong elements of each output.
        self._wrong: dict[tuple[int, ...], list[IndexSet]] = {}

    def allowed_for(self, output: int, piece: Differences) -> Differences:
        """The piece's differences, without the wrong elements that flushing explains."""
        if not (piece.wrong.size and self._flushable):
            return piece
        still_wrong = np.ones(piece.wrong.size, bool)
        for flushed in self._flushable:
            still_wrong &= self._wrong_if(flushed)[output].includes(piece.wrong)
            if not still_wrong.any():
                break
        return piece.accepting(~still_wrong)

    @cached_property
    def _flushable(self) -> list[tuple[int, ...]]:
        return list(_flushable_inputs(self._case, self._accuracy))

    def _wrong_if(self, flushed: tuple[int, ...]) -> list[IndexSet]:
        """The wrong elements of each output, if the inputs at these positions are flushed."""
        if flushed not in self._wrong:
            pairs = zip(expect(self._case, self._accuracy, flushed), self._outputs, strict=True)
            self._wrong[flushed] = [_wrong_in(right, got, self._outputs) for right, got in pairs]
        return self._wrong[flushed]


def _flushable_inputs(case: OperatorCase, accuracy: Accuracy) -> Iterator[tuple[int, ...]]:
    """Each set of inputs, by position, whose subnormals a kernel may have read as zero."""
    if not accuracy.flushes or case.operator.meaning.moves:  # a copy must keep every bit
        return
    holders = [
        i
        for i, x in enumerate(case.call.inputs)
        if x is not None and name_of(x.dtype) in accuracy.flushes and _has_subnormals(x)
    ]
    sizes: Iterable[int] = range(len(holders), 0, -1)
    if len(holders) > _MOST_INPUTS_COMBINED:
        sizes = len(holders), 1  # all together, and each alone
    for size in sizes:
        yield from combinations(holders, size)


def _has_subnormals(x: Array) -> bool:
    parts = (x[piece.block] for piece in Pieces(x.shape)) if is_large(x.size) else [x]
    return any(subnormal(part).any() for part in parts)
