"""Running an operator's declaration on concrete inputs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import Bounded, Exact, Expected, NoResult, Stepped
from opcert.reference.acceptance.pieced import Pieced
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.acceptance.sampled import Sampled, sliced
from opcert.reference.acceptance.tolerated import Tolerated
from opcert.reference.arithmetic.pieces import Piece, Pieces, is_large
from opcert.reference.arithmetic.real import Real
from opcert.reference.context import Context
from opcert.reference.definition import Operator, OperatorCase
from opcert.reference.lining import Lining
from opcert.specs.call import grouped, slots_of
from opcert.specs.dtypes import DTYPES, Array, DType, bits, is_float, name_of, rounded, subnormal
from opcert.specs.entry import Entry

STANDARD = Accuracy()


class SignatureError(TypeError):
    """An entry's outputs are not those that the operator gives."""


def expect(
    case: OperatorCase, accuracy: Accuracy = STANDARD, flushed: Collection[int] = ()
) -> list[Expected]:
    """What is accepted for each output of a case, if the `flushed` inputs have no subnormals."""
    call = case.call
    return evaluate(
        case.operator, call.entry, call.inputs, case.counts, call.attrs, accuracy, flushed
    )


def evaluate(
    operator: Operator,
    entry: Entry,
    inputs: Sequence[Array | None],
    counts: Sequence[int],
    attrs: Mapping[str, Any],
    accuracy: Accuracy = STANDARD,
    flushed: Collection[int] = (),
) -> list[Expected]:
    """For a large case of a pointwise operator, the work is left until a piece is asked for."""

    def run(arrays: Sequence[Array | None]) -> list[Expected]:
        if flushed:
            arrays = [_flushed(x) if i in flushed else x for i, x in enumerate(arrays)]
        return _evaluate_whole(operator, entry, arrays, counts, attrs, accuracy)

    sampler, arrays = operator.meaning.sample, [x for x in inputs if x is not None]
    if sampler and (sample := sampler([x.shape for x in arrays], attrs)):
        parts = zip(run(list(map(sliced, arrays, sample.inputs))), sample.outputs, strict=True)
        return [
            Sampled(part, taken) if taken and not isinstance(part, NoResult) else part
            for part, taken in parts
        ]
    lining = _lining_if_large(operator, entry, inputs, counts)
    return (lining and _in_pieces(lining, run)) or run(inputs)


def _lining_if_large(
    operator: Operator, entry: Entry, inputs: Sequence[Array | None], counts: Sequence[int]
) -> Lining | None:
    if (along := operator.meaning.pointwise_axes) is None:
        return None
    # An upper limit on the size of the output, which is quick enough for every small case.
    shapes = [x.shape for x in inputs if x is not None]
    if not is_large(prod(map(prod, shapes if along else set(shapes)))):
        return None
    slots = enumerate(slots_of(entry.inputs, counts))
    named = {i: along[slot.position] for i, slot in slots if slot.spec and slot.position in along}
    lining = Lining.of(inputs, named)
    return lining if lining and is_large(prod(lining.shape)) else None


def _in_pieces(
    lining: Lining, run: Callable[[Sequence[Array | None]], list[Expected]]
) -> list[Expected]:
    """Empty if an output does not have the shape that the inputs broadcast to."""

    def part(output: int, piece: Piece) -> Expected:
        return run(lining.cut(piece))[output]

    pieces = Pieces(lining.shape)
    first = pieces.around(0)
    outputs = run(lining.cut(first))
    if any(output.shape != tuple(axis.stop for axis in first.block) for output in outputs):
        return []
    return [Pieced(pieces, partial(part, k), output) for k, output in enumerate(outputs)]


def _flushed(x: Array | None) -> Array:
    assert x is not None
    sign = bits(x) & bits(x).dtype.type(1 << 8 * x.itemsize - 1)
    return np.where(subnormal(x), sign, bits(x)).view(x.dtype)


def _evaluate_whole(
    operator: Operator,
    entry: Entry,
    inputs: Sequence[Array | None],
    counts: Sequence[int],
    attrs: Mapping[str, Any],
    accuracy: Accuracy,
) -> list[Expected]:

    def expected(result: Any, dtype: DType) -> Expected:
        if isinstance(result, Expected):
            return result
        if is_float(dtype) and operator.meaning.tolerance and not isinstance(result, Real):
            result = Real(result, accuracy.precision(entry))
        if not isinstance(result, Real):
            result = np.asarray(result)
            narrows = result.dtype != dtype and is_float(result.dtype) and is_float(dtype)
            return Exact(rounded(result, dtype) if narrows else result.astype(dtype, copy=False))
        if not is_float(dtype):
            return Stepped(result, dtype)
        flushes = name_of(dtype) in accuracy.flushes
        if rule := accuracy.rule(dtype) or operator.meaning.tolerance:
            excuses = rule is not accuracy.tolerance and rule is not operator.meaning.tolerance
            return Tolerated(result, dtype, flushes, rule, excuses)
        return Bounded(result, dtype, flushes)

    slots = results_of(operator, entry, inputs, counts, attrs, accuracy)
    for i, (tensor, slot) in enumerate(zip(entry.outputs, slots, strict=True)):
        if tensor and slot is None:
            raise SignatureError(f"the reference gives no output {i} here")
        if tensor and tensor.dynamic != isinstance(slot, list):
            given = "one tensor" if tensor.dynamic else "a list, so it must be dynamic"
            raise SignatureError(f"the reference's output {i} is {given}")
    with np.errstate(all="ignore"):
        return [
            expected(result, DTYPES[tensor.dtype])
            for tensor, slot in zip(entry.outputs, slots, strict=True)
            if tensor
            for result in (slot if tensor.dynamic else [slot])
        ]


def results_of(
    operator: Operator,
    entry: Entry,
    inputs: Sequence[Array | None],
    counts: Sequence[int],
    attrs: Mapping[str, Any],
    accuracy: Accuracy = STANDARD,
) -> list[Any]:
    """What the operator's function returns for each output of the entry."""
    precision = accuracy.precision(entry)

    def operand(array: Array | None) -> Any:
        if array is None or operator.meaning.moves or not is_float(array.dtype):
            return array
        if array.dtype == np.float16:
            # NumPy widens float16 by its bits, so a signalling NaN would stay one, and C's fmin,
            # fmax and pow treat that unlike any other NaN. The hardware's widening quiets it.
            array = array.astype(np.float32)
        return (
            array.astype(precision.exact) if operator.meaning.tolerance else Real(array, precision)
        )

    with np.errstate(all="ignore"):
        arguments = grouped(entry.inputs, counts, list(map(operand, inputs)))
        results = Context(operator, entry, accuracy).call(
            operator.meaning.function, arguments, attrs
        )
    return list(results) if operator.meaning.outputs > 1 else [results]
