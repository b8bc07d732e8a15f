"""Checks whether a wrong output matches a common mistake, such as ignoring an attribute.

The reference is run with each mistake built in. If it then accepts what the kernel gave, the report
says that the wrong elements "are what the default alpha would give", or the like.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opcert.backends.memory import InputBuffer
from opcert.conformance.judging.comparing import Comparison
from opcert.conformance.judging.finding import Finding
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.evaluation import evaluate
from opcert.reports.examples.file import can_store
from opcert.specs.call import Layout
from opcert.specs.dtypes import Array, bits
from opcert.strategies.valid.space import Space

#: What a reference may raise for a call that is outside its domain.
DOMAIN_ERRORS = ValueError, IndexError, TypeError, ArithmeticError
#: With fewer distinct wrong values than this, an explanation may fit by chance.
VARIED = 6


def explanations(
    space: Space, accuracy: Accuracy, clearest: Finding | None, example: Finding
) -> list[str]:
    """Sentences on the mistakes that would give the wrong elements of both findings.

    `clearest` is the failing case that shows its pattern best, and `example` is the shrunk case.
    """
    if not clearest or np.unique(bits(_wrong_values(clearest))).size < VARIED:
        return []
    if clearest.weight > 1 or not can_store(clearest.case):
        return []  # only a sample of the elements is known, or the checks need too much memory
    reasons = [
        f"are what {mistake} would give"
        for mistake in _mistakes(space, accuracy, clearest)
        if mistake in _mistakes(space, accuracy, example)
    ]
    where = f"in an output of shape {list(clearest.got.shape)}, all {clearest.count:,} wrong"
    if not reasons:
        reasons = list(_misplacement(space, clearest))
    return [f"{where} elements {reason}" for reason in reasons]


def _wrong_values(finding: Finding) -> Array:
    return np.asarray(finding.got.reshape(-1)[finding.wrong])


def _mistakes(space: Space, accuracy: Accuracy, finding: Finding) -> Iterator[str]:
    """Names each mistake that would give all of the wrong elements. The backend is not called."""
    case = finding.case
    call = case.call

    def explains(inputs: Sequence[Array | None], attrs: Mapping[str, Any]) -> bool:
        """Whether the reference, on these changed arguments, accepts every wrong element."""
        outputs = finding.outputs
        try:
            rights = evaluate(case.operator, call.entry, inputs, case.counts, attrs, accuracy)
        except DOMAIN_ERRORS:
            return False
        if [right.shape for right in rights] != [got.shape for got in outputs]:
            return False
        right = rights[finding.output]
        comparison = Comparison.of(right.differences(finding.got, outputs), right.dtype)
        rejected = comparison.wrong.includes(finding.flat)
        # An open element accepts anything, which explains nothing.
        return comparison.open < finding.flat.size and not rejected.any()

    # Mistake 1: ignoring strides. The bytes that this reads may be invalid inputs, so it is not
    # tried for an operator that restricts its values with `valid`.
    if case.strided and not space.operator.domain.valid:
        dense = list(map(_as_if_contiguous, call.inputs, case.layouts))
        if explains(dense, call.attrs):
            yield "reading the inputs as if contiguous"
    # Mistake 2: ignoring an attribute.
    for name, (default, *others) in space.options.items():
        differs = others and call.attrs[name] != default
        if differs and explains(call.inputs, {**call.attrs, name: default}):
            yield f"the default {name}"
    # Mistake 3: ignoring a scalar input, as if it were 1.
    if set(case.counts) != {1}:  # a list of tensors shifts the positions of the inputs after it
        return
    for i in space.scalars:
        inputs = list(call.inputs)
        tensor = space.entry.inputs[i]
        if inputs[i] is None:
            continue
        inputs[i] = np.ones_like(inputs[i])
        if tensor and explains(inputs, call.attrs):
            yield f"{tensor.name or f'input {i}'} = 1"


def _as_if_contiguous(array: Array | None, layout: Layout | None) -> Array | None:
    """The values that a kernel would read from this view if it ignored the strides."""
    if array is None or layout is None:
        return array
    # The same bytes as the backend was given, those between the elements included.
    view = InputBuffer(array, layout).array
    integers = as_strided(bits(view), (array.size,), (array.itemsize,))
    return np.array(integers).view(array.dtype).reshape(array.shape)


def _misplacement(space: Space, finding: Finding) -> Iterator[str]:
    """Says so if the wrong values are the expected ones reordered, or copies of other elements."""
    assert finding.wrong is not None
    right = finding.expected[finding.output]
    got = bits(_wrong_values(finding))
    if np.array_equal(np.sort(got), np.sort(bits(right.values_at(finding.wrong)))):
        yield "are right values in the wrong places"
    elif space.operator.meaning.moves:
        source = np.union1d(np.unique(bits(right.values)), np.unique(bits(finding.case.arrays[0])))
        # A large input of a narrow dtype contains most bit patterns, and so would match anything.
        bit_patterns = 256**got.itemsize
        if source.size <= bit_patterns // 8 and np.isin(got, source).all():
            yield "are copies of other elements"
