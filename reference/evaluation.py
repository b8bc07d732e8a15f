"""Running an operator on the inputs of a case, to get an `Expected` for each output.

Start at `expect`. A small case is computed whole. A large one is handled in one of three ways:

gathered  its inputs repeat a small case, so only that one, the *first period*, is computed
sampled   only some slices of it are computed and judged
pieced    the operator is pointwise, so the output is computed one piece at a time

acceptance/ has a file for each. `inputs` is always a flat list, with None for an omitted input.
`counts` says how many of those belong to each input of the entry, since a dynamic one has several.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import Bounded, Exact, Expected, NoResult, Stepped
from opcert.reference.acceptance.gathered import gathered
from opcert.reference.acceptance.pieced import Pieced
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.acceptance.repeats import repeated_inputs, small_inputs
from opcert.reference.acceptance.sampled import Sample, Sampled, sliced
from opcert.reference.acceptance.tolerated import Tolerated
from opcert.reference.arithmetic.pieces import Piece, Pieces, is_large
from opcert.reference.arithmetic.real import Real
from opcert.reference.context import Context
from opcert.reference.definition import Operator, OperatorCase
from opcert.reference.lining import Lining
from opcert.specs.call import grouped, slots_of
from opcert.specs.dtypes import (
    DTYPES,
    Array,
    DType,
    bits,
    is_float,
    name_of,
    rounded,
    subnormal,
)
from opcert.specs.entry import Entry

STANDARD = Accuracy()

#: Runs an operator on some inputs, or on parts of them, with everything else fixed.
_Run = Callable[[Sequence[Array | None]], list[Expected]]


class SignatureError(TypeError):
    """An entry's outputs are not those that the operator gives."""


def expect(
    case: OperatorCase, accuracy: Accuracy = STANDARD, flushed: Collection[int] = ()
) -> list[Expected]:
    """What is accepted for each output of a case.

    The subnormals of the inputs at the `flushed` positions are first replaced by zeros.
    """
    run = _run_of(case, accuracy, flushed)
    if case.repeats and (small := small_inputs(case.call.inputs, case.repeats)):
        whole = partial(run, case.call.inputs)
        return gathered(run(small), case.repeats, whole) or whole()
    return run(case.call.inputs)


def expect_of_first_periods(case: OperatorCase, small: Sequence[Array | None]) -> list[Expected]:
    """As `expect`, for the case with these values in place of the first period of each input."""
    run = _run_of(case, STANDARD)

    def whole() -> list[Expected]:
        return run(reduce(repeated_inputs, case.repeats, small))

    return (gathered(run(small), case.repeats, whole) if case.repeats else None) or whole()


def _run_of(case: OperatorCase, accuracy: Accuracy, flushed: Collection[int] = ()) -> _Run:
    """A function that evaluates the case's operator, with its attributes, on any inputs."""

    def run(inputs: Sequence[Array | None]) -> list[Expected]:
        entry, attrs = case.call.entry, case.call.attrs
        return evaluate(case.operator, entry, inputs, case.counts, attrs, accuracy, flushed)

    return run


def repeats_hold(case: OperatorCase, accuracy: Accuracy, output: int) -> bool:
    """Checks that a gathered case's axes really are independent, for the output at this position.

    The axes were found by running the operator on trial values, which may have hidden a dependence.
    So before a kernel is blamed, the operator is run on the case's own values, with each axis in
    turn just over two periods long. The result must be the first period, repeated.
    """
    meaning = case.operator.meaning
    if meaning.is_pointwise or meaning.independence:  # these need no trials
        return True
    small = small_inputs(case.call.inputs, case.repeats)
    if small is None:
        return True
    run = _run_of(case, accuracy)
    first_period = run(small)
    for repeat in case.repeats:
        shorter = replace(repeat, length=min(2 * repeat.period + 1, repeat.length))
        whole = partial(run, repeated_inputs(small, shorter))
        assumed = gathered(first_period, [shorter], whole)
        try:
            actual = [result.values for result in whole()]
        except Exception:  # the operator refuses that length
            return False
        if not assumed or [x.shape for x in actual] != [x.shape for x in assumed]:
            return False
        if assumed[output].compare(actual[output], actual).wrong.size:
            return False
    return True


def evaluate(
    operator: Operator,
    entry: Entry,
    inputs: Sequence[Array | None],
    counts: Sequence[int],
    attrs: Mapping[str, Any],
    accuracy: Accuracy = STANDARD,
    flushed: Collection[int] = (),
) -> list[Expected]:
    """As `expect`, for inputs that belong to no case.

    An operator that is too slow to bound whole runs on a sample of slices. For a large case of a
    pointwise operator, the work is put off until a piece is asked for.
    """

    def run(arrays: Sequence[Array | None]) -> list[Expected]:
        if flushed:
            arrays = [_flushed(x) if i in flushed else x for i, x in enumerate(arrays)]
        return _evaluate_whole(operator, entry, arrays, counts, attrs, accuracy)

    if sampler := operator.meaning.sample:
        arrays = [x for x in inputs if x is not None]
        if sample := sampler([x.shape for x in arrays], attrs):
            return _on_sample(sample, arrays, run)
    lining = _lining_if_large(operator, entry, inputs, counts)
    pieced = _in_pieces(lining, run) if lining else None
    return pieced or run(inputs)


def _on_sample(sample: Sample, arrays: Sequence[Array], run: _Run) -> list[Expected]:
    """Runs the operator on the sample's slices of the inputs, so that only those are judged."""
    parts = run(list(map(sliced, arrays, sample.inputs)))
    return [
        Sampled(part, taken) if taken and not isinstance(part, NoResult) else part
        for part, taken in zip(parts, sample.outputs, strict=True)
    ]


def _lining_if_large(
    operator: Operator, entry: Entry, inputs: Sequence[Array | None], counts: Sequence[int]
) -> Lining | None:
    """How the inputs' axes line up with the output's, for cutting the inputs into pieces.

    None unless the operator is pointwise, and its output is large enough to cut.
    """
    along = operator.meaning.pointwise_axes
    if along is None:
        return None
    # Most cases are small, and a quick upper limit on the output's size rules them out. Inputs of
    # one shape broadcast to that shape, unless they run along different axes.
    shapes = [x.shape for x in inputs if x is not None]
    most_elements = prod(map(prod, shapes if along else set(shapes)))
    if not is_large(most_elements):
        return None
    # `along` counts the entry's inputs, but `Lining` counts the tensors of the flat list.
    slots = enumerate(slots_of(entry.inputs, counts))
    named = {i: along[slot.position] for i, slot in slots if slot.spec and slot.position in along}
    lining = Lining.of(inputs, named)
    return lining if lining and is_large(prod(lining.shape)) else None


def _in_pieces(lining: Lining, run: _Run) -> list[Expected] | None:
    """A `Pieced` for each output. Only the first piece is computed now.

    None if an output does not have the shape that the inputs broadcast to.
    """

    def part(output: int, piece: Piece) -> Expected:
        return run(lining.cut(piece))[output]

    pieces = Pieces(lining.shape)
    first = pieces.around(0)
    outputs = run(lining.cut(first))
    first_shape = tuple(axis.stop for axis in first.block)
    if any(output.shape != first_shape for output in outputs):
        return None
    return [Pieced(pieces, partial(part, k), output) for k, output in enumerate(outputs)]


def _flushed(x: Array | None) -> Array:
    """With a zero of the same sign in place of each subnormal."""
    assert x is not None
    sign_bit = bits(x).dtype.type(1 << (8 * x.itemsize - 1))
    return np.where(subnormal(x), bits(x) & sign_bit, bits(x)).view(x.dtype)


def _evaluate_whole(
    operator: Operator,
    entry: Entry,
    inputs: Sequence[Array | None],
    counts: Sequence[int],
    attrs: Mapping[str, Any],
    accuracy: Accuracy,
) -> list[Expected]:
    """Runs the operator on all of these inputs at once. Gives an `Expected` for each tensor."""
    results = results_of(operator, entry, inputs, counts, attrs, accuracy)
    expected = []
    for i, (tensor, result) in enumerate(zip(entry.outputs, results, strict=True)):
        if not tensor:  # the entry leaves this optional output out
            continue
        if result is None:
            raise SignatureError(f"the reference gives no output {i} here")
        if tensor.dynamic != isinstance(result, list):
            given = "one tensor" if tensor.dynamic else "a list, so it must be dynamic"
            raise SignatureError(f"the reference's output {i} is {given}")
        with np.errstate(all="ignore"):
            for item in result if tensor.dynamic else [result]:
                expected.append(_as_expected(item, DTYPES[tensor.dtype], operator, entry, accuracy))
    return expected


def _as_expected(
    result: Any, dtype: DType, operator: Operator, entry: Entry, accuracy: Accuracy
) -> Expected:
    """What is accepted for one result of a declaration: a `Real`, an array or an `Expected`."""
    if isinstance(result, Expected):
        return result
    declared_tolerance = operator.meaning.tolerance
    if not isinstance(result, Real):
        if not (declared_tolerance and is_float(dtype)):
            return Exact(_converted(np.asarray(result), dtype))
        result = Real(result, accuracy.precision(entry))
    if not is_float(dtype):
        return Stepped(result, dtype)
    flushes = name_of(dtype) in accuracy.flushes
    rule = accuracy.rule(dtype) or declared_tolerance
    if not rule:
        return Bounded(result, dtype, flushes)
    # A profile's published rule excuses unavoidable rounding. A user's tolerance is taken as given.
    is_published = rule is not accuracy.tolerance and rule is not declared_tolerance
    return Tolerated(result, dtype, flushes, rule, excuses=is_published)


def _converted(values: Array, dtype: DType) -> Array:
    if values.dtype != dtype and is_float(values.dtype) and is_float(dtype):
        return rounded(values, dtype)  # a plain cast may round twice
    return values.astype(dtype, copy=False)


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
        """An input as the function gets it. A float usually becomes a `Real`."""
        if array is None or operator.meaning.moves or not is_float(array.dtype):
            return array
        if array.dtype == np.float16:
            # NumPy widens float16 by its bits, so a signalling NaN would stay one, and C's fmin,
            # fmax and pow treat that unlike any other NaN. The hardware's widening quiets it.
            array = array.astype(np.float32)
        if operator.meaning.tolerance:  # such a declaration computes on plain arrays
            return array.astype(precision.exact)
        return Real(array, precision)

    with np.errstate(all="ignore"):
        arguments = grouped(entry.inputs, counts, list(map(operand, inputs)))
        results = Context(operator, entry, accuracy).call(
            operator.meaning.function, arguments, attrs
        )
    return list(results) if operator.meaning.outputs > 1 else [results]
