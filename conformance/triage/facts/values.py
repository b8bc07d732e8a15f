"""What the wrong elements have in common: in their inputs, their expected results, their errors.

Each failing case gives a sample of its wrong elements, and a sample of all its elements. A property
such as "the input is subnormal" is reported if every wrong element has it, and too few of the
others have it for that to be chance.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.cases import COMMON, UNLIKELY
from opcert.conformance.triage.facts.mistakes import DOMAIN_ERRORS
from opcert.conformance.triage.facts.places import INDEPENDENT
from opcert.reference.domain.forms import Data
from opcert.reference.evaluation import evaluate
from opcert.specs.dtypes import Array, DType, Kind, is_float, kind_of, limits, spacing
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space

#: The most elements in each of the two samples of one case.
_EXAMINED = 128
#: A direction of error is stated only for this many distinct results: 2^-17 is below 1e-5.
_ENOUGH = 17
#: An error of up to this many ULP suggests lost precision, not wrong logic.
_SLIGHT = 64
#: Up to this many wrong elements may all have one value by chance.
_FEW = 8
#: Values are compared in float64, which represents every integer up to this.
_EXACT_INTEGERS = 2**53
_GOLDEN_RATIO = 0.6180339887
#: The name of the column of expected results, as the report words it.
_RIGHT = "the right result"


@dataclass(frozen=True, eq=False)
class ElementSample:
    """Some wrong elements of one case, followed by some of all its elements for comparison."""

    #: The number of wrong elements in the sample, and what the kernel gave for them.
    wrong: int
    got: Array
    #: By name: each input that has one value for each output element, and the expected result. In
    #: each array, the first `wrong` items belong to the wrong elements.
    columns: Mapping[str, Array]
    attrs: Mapping[str, Any]

    @classmethod
    def of(cls, finding: Finding, space: Space) -> "ElementSample":
        assert finding.wrong is not None
        got, call = finding.got, finding.case.call
        wrong = finding.wrong[_scattered(finding.wrong.size)]
        others = _scattered(got.size)
        right = finding.expected[finding.output]
        at = np.unravel_index(np.concatenate([wrong, others]), got.shape or (1,))
        columns = {
            _input_name(space, i): np.atleast_1d(array)[at]
            for i, array in lined_up(finding.case, space, finding.output)
        }
        columns[_RIGHT] = np.concatenate([right.values_at(wrong), right.values_at(others)])
        return cls(wrong.size, np.atleast_1d(got)[at][: wrong.size], columns, call.attrs)


def _scattered(size: int) -> Array:
    """Up to `_EXAMINED` indices below `size`.

    They are a golden ratio of the size apart, so that they match no period in the data.
    """
    if size <= _EXAMINED:
        return np.arange(size)
    return np.unique((np.arange(_EXAMINED) * (size * _GOLDEN_RATIO) % size).astype(np.intp))


def _input_name(space: Space, position: int) -> str:
    if len(space.data) <= 1:
        return "the input"
    tensor = space.entry.inputs[position]
    return f"input {tensor.name if tensor and tensor.name else position}"


#: Marks the elements of a sample that have some property.
Marks = Callable[[ElementSample], Array]


def value_facts(
    space: Space, samples: Sequence[ElementSample], example: ElementSample
) -> list[str]:
    """Sentences on the first property that sets the wrong elements apart, and on their errors.

    `samples` are from the failing cases. `example` is from the shrunk case, and must agree.
    """
    if not samples or kind_of(example.got.dtype) is Kind.COMPLEX:
        return []
    every = [example, *samples]
    # The right result comes last, as an input is nearer to the cause.
    names = [name for name in example.columns if all(name in s.columns for s in samples)]
    properties = [each for name in names for each in _properties(space, name, every)]
    if len(names) == 3:  # two inputs and the right result
        properties.insert(0, ("the two inputs are equal", partial(_are_equal, names[0], names[1])))
    facts = []
    for words, marks in properties:
        if _is_significant(marks, example, samples):
            facts.append(words)
            break
    facts += _errors(every)
    count = sum(sample.wrong for sample in samples)
    return [f"in all {count:,} wrong elements examined, {fact}" for fact in facts]


def _is_significant(marks: Marks, example: ElementSample, samples: Sequence[ElementSample]) -> bool:
    """Whether every wrong element has the property, and too few others for that to be chance."""
    # The example must agree. It adds no evidence, since it was cut from one of the samples.
    if not marks(example)[: example.wrong].all():
        return False
    log_chance = 0.0
    for sample in samples:
        marked = marks(sample)
        if not marked[: sample.wrong].all():
            return False
        others = marked[sample.wrong :]
        # The fraction of all elements that have the property. The 1s keep it above zero.
        share = (others.sum() + 1) / (others.size + 1)
        if share <= COMMON:
            log_chance += min(sample.wrong, INDEPENDENT) * np.log(share)
    return log_chance < UNLIKELY


def _are_equal(first: str, second: str, sample: ElementSample) -> Array:
    return np.asarray(sample.columns[first] == sample.columns[second])


def _properties(
    space: Space, name: str, samples: Sequence[ElementSample]
) -> Iterator[tuple[str, Marks]]:
    """The properties to look for in the column `name`, the most specific first.

    Each is the words for the report, and a function that marks the elements which have it.
    """
    dtype = samples[0].columns[name].dtype
    if kind_of(dtype) not in (Kind.FLOAT, Kind.INTEGER):
        return

    def test(words: str, holds: Callable[[Array], Array]) -> tuple[str, Marks]:
        return f"{name} is {words}", lambda sample: holds(sample.columns[name].astype(float))

    wrong = np.concatenate([s.columns[name][: s.wrong].astype(float) for s in samples])
    first = wrong[0]
    least = np.abs(wrong).min()
    yield test("NaN", np.isnan)
    if abs(first) < _EXACT_INTEGERS or np.isinf(first):
        yield test(_text(first), lambda x: (x == first) & (np.signbit(x) == np.signbit(first)))
    if 0 < abs(first) < _EXACT_INTEGERS:
        yield test(f"±{_text(abs(first))}", lambda x: abs(x) == abs(first))
    yield test("infinite", np.isinf)
    yield test("NaN or infinite", lambda x: ~np.isfinite(x))
    yield test("zero", lambda x: x == 0)
    if is_float(dtype):
        tiny = limits(dtype).tiny
        yield test("subnormal", lambda x: (x != 0) & (abs(x) < tiny))
        yield test("subnormal or nearly so", lambda x: (x != 0) & (abs(x) < 2 * tiny))
    if name != _RIGHT and _is_elementwise(space):
        yield f"{name} lies exactly on a tie or step", partial(_on_step, space, name, 0)
        yield f"{name} lies within 2 ULP of a tie or step", partial(_on_step, space, name, 2)
    if least >= 1 << 11:  # where float16, the narrowest intermediate, stops having every integer
        yield test(f"{_text(least)} or more in magnitude", lambda x: abs(x) >= least)
    if name != _RIGHT:
        yield test("negative", lambda x: x < 0)


def _is_elementwise(space: Space) -> bool:
    """Whether the operator is a plain function of one tensor, with one output."""
    form = space.form((2,), Choice.simplest).form
    return list(form.inputs) == [Data((2,))] and not form.attrs and len(space.entry.outputs) == 1


def _on_step(space: Space, name: str, ulps: int, sample: ElementSample) -> Array:
    """Marks the inputs within `ulps` of a jump in the exact result, such as 2.5 for Round.

    The reference runs on two points below each input and two above. There is a jump if the result
    is constant on each side, and differs between the sides.
    """
    x = sample.columns[name]
    if is_float(x.dtype):
        if x.dtype.itemsize > 4 and not ulps:
            return np.zeros(x.shape, bool)  # no wider dtype has points closer than 1 ULP
        # To test for an exact tie, the points are a tiny fraction of one ULP away.
        step = spacing(x.astype(float), x.dtype) * (ulps or 2.0**-16)
        x = x.astype(float)
    else:
        step = np.full(x.shape, ulps + 1, x.dtype)
    around = np.stack([x - step - step, x - step, x + step, x + step + step])
    try:
        (right,) = evaluate(space.operator, space.entry, [around.ravel()], [1], sample.attrs)
    except DOMAIN_ERRORS:
        return np.zeros(x.shape, bool)
    exact = right.exact_at(np.arange(around.size))
    far_below, below, above, far_above = exact.reshape(around.shape)
    return np.asarray((far_below == below) & (above == far_above) & (below != above))


def _errors(samples: Sequence[ElementSample]) -> Iterator[str]:
    """Phrases for what the wrong results share: one value, a direction, or a small error."""
    dtype: DType = samples[0].got.dtype
    if kind_of(dtype) is Kind.BOOL:
        return
    got = np.concatenate([sample.got for sample in samples]).astype(float)
    right = np.concatenate([s.columns[_RIGHT][: s.wrong] for s in samples]).astype(float)
    if dtype.itemsize == 8 and not is_float(dtype) and (got == right).any():
        return  # float64 cannot tell these integers apart
    if np.unique(got).size == 1 and got.size > _FEW:
        given = _text(got[0] if _has_one_sign(got) else abs(got[0]))
        if np.unique(right).size == 1 and _has_one_sign(right):
            given += f" for {_text(right[0])}"
        yield f"the kernel gave {given}"
    elif np.isinf(got).all() and got.size > _FEW:
        yield "the kernel gave an infinity"
    elif np.unique(right).size >= _ENOUGH:
        ways = {
            "only the sign is wrong": got == -right,
            "the error is toward zero": (abs(got) < abs(right)) & (got * right >= 0),
            "the error is away from zero": (abs(got) > abs(right)) & (got * right >= 0),
            "the result is too high": got > right,
            "the result is too low": got < right,
        }
        yield from [words for words, holds in ways.items() if holds.all()][:1]
        worst = np.max(abs(got - right) / spacing(right, dtype)) if is_float(dtype) else np.inf
        if worst <= _SLIGHT:
            yield f"the result is within {np.ceil(worst):.0f} ULP of the correctly rounded one"


def _has_one_sign(values: Array) -> bool:
    """Whether all sign bits are equal. This tells 0.0 from -0.0, which `np.unique` does not."""
    return bool(np.unique(np.signbit(values)).size == 1)


def _text(value: float) -> str:
    """A whole number in full, and any other with the nine digits that identify a float32."""
    if np.isnan(value):
        return "NaN"
    is_whole = abs(value) < 1e16 and value % 1 == 0
    return f"{value:.16g}" if is_whole else f"{value:.9g}"
