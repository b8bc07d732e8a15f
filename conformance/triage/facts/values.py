"""What the wrong elements have in common: in their inputs, their right results, their errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from opcert.conformance.judging.elements import lined_up
from opcert.conformance.judging.finding import Finding
from opcert.conformance.triage.facts.cases import UNLIKELY
from opcert.conformance.triage.facts.mistakes import DOMAIN_ERRORS
from opcert.reference.domain.forms import Data
from opcert.reference.evaluation import evaluate
from opcert.specs.dtypes import Array, DType, Kind, is_float, kind_of, limits, spacing
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space

_EXAMINED = 128  # wrong elements of one case, and as many of all its elements to compare them with
_ENOUGH = 17  # different errors: that so many fall on one side by chance is UNLIKELY
_SLIGHT = 64  # ULP; an error up to this suggests lost precision, not wrong logic
_RIGHT = "the right result"


@dataclass(frozen=True, eq=False)
class Sample:
    """Some wrong elements of one case, followed by some of all its elements for comparison."""

    wrong: int
    got: Array
    #: The right result, and each input that lines up with the output, by name.
    columns: Mapping[str, Array]
    attrs: Mapping[str, Any]

    @classmethod
    def of(cls, finding: Finding, space: Space) -> "Sample":
        assert finding.wrong is not None
        got, call = finding.got, finding.case.call
        wrong = finding.wrong[_spread(finding.wrong.size)]
        others, right = _spread(got.size), finding.expected[finding.output]
        at = np.unravel_index(np.concatenate([wrong, others]), got.shape or (1,))
        columns = {
            _input_name(space, i): np.atleast_1d(array)[at]
            for i, array in lined_up(finding.case, space, finding.output)
        }
        columns[_RIGHT] = np.concatenate([right.values_at(wrong), right.values_at(others)])
        return cls(wrong.size, np.atleast_1d(got)[at][: wrong.size], columns, call.attrs)


def _spread(size: int) -> Array:
    """Positions at steps of the golden ratio, so that they match no period in the data."""
    if size <= _EXAMINED:
        return np.arange(size)
    return np.unique((np.arange(_EXAMINED) * (size * 0.6180339887) % size).astype(np.intp))


def _input_name(space: Space, position: int) -> str:
    tensor = space.entry.inputs[position]
    return f"input {(tensor and tensor.name) or position}" if len(space.data) > 1 else "the input"


#: Marks the elements of a sample that have some property.
Marks = Callable[[Sample], Array]


def value_facts(space: Space, samples: Sequence[Sample], example: Sample) -> list[str]:
    if not samples or kind_of(example.got.dtype) is Kind.COMPLEX:
        return []
    every = [example, *samples]
    # The right result comes last, as an input is nearer to the cause.
    names = [name for name in example.columns if all(name in one.columns for one in samples)]
    properties = [each for name in names for each in _properties(space, name, every)]
    if len(names) == 3:
        properties.insert(0, ("the two inputs are equal", partial(_are_equal, names[0], names[1])))
    found = islice((words for words, marks in properties if _is_significant(marks, every)), 1)
    count = sum(sample.wrong for sample in samples)
    return [f"in all {count:,} wrong elements examined, {w}" for w in (*found, *_errors(every))]


def _is_significant(marks: Marks, samples: Sequence[Sample]) -> bool:
    """Whether every wrong element has the property, and too few others for that to be chance."""
    chance = 0.0
    for k, sample in enumerate(samples):
        marked = marks(sample)
        if not marked[: sample.wrong].all():
            return False
        others = marked[sample.wrong :]
        share = (others.sum() + 1) / (others.size + 1)
        if k and share <= 0.75:  # the first is the example, which was cut from one of the rest
            chance += min(sample.wrong, 4) * np.log(share)
    return chance < UNLIKELY


def _are_equal(first: str, second: str, sample: Sample) -> Array:
    return np.asarray(sample.columns[first] == sample.columns[second])


def _properties(space: Space, name: str, samples: Sequence[Sample]) -> Iterator[tuple[str, Marks]]:
    """The properties to look for, the most specific first."""
    dtype = samples[0].columns[name].dtype
    if kind_of(dtype) not in (Kind.FLOAT, Kind.INTEGER):
        return

    def test(words: str, holds: Callable[[Array], Array]) -> tuple[str, Marks]:
        return f"{name} is {words}", lambda sample: holds(sample.columns[name].astype(float))

    wrong = np.concatenate([one.columns[name][: one.wrong].astype(float) for one in samples])
    first, least = wrong[0], np.abs(wrong).min()
    yield test("NaN", np.isnan)
    if abs(first) < 2**53 or np.isinf(first):
        yield test(_text(first), lambda x: (x == first) & (np.signbit(x) == np.signbit(first)))
    if 0 < abs(first) < 2**53:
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
    if least >= 1 << 11:  # where float16, the narrowest intermediate, stops holding every integer
        yield test(f"{_text(least)} or more in magnitude", lambda x: abs(x) >= least)
    if name != _RIGHT:
        yield test("negative", lambda x: x < 0)


def _is_elementwise(space: Space) -> bool:
    form = space.form((2,), Choice.simplest).form
    return list(form.inputs) == [Data((2,))] and not form.attrs and len(space.entry.outputs) == 1


def _on_step(space: Space, name: str, ulps: int, sample: Sample) -> Array:
    """Marks the inputs at which the exact result jumps from one constant value to another."""
    x = sample.columns[name]
    if is_float(x.dtype):
        if x.dtype.itemsize > 4 and not ulps:
            return np.zeros(x.shape, bool)  # there is no wider input to step aside in
        x, step = x.astype(float), spacing(x.astype(float), x.dtype) * (ulps or 2.0**-16)
    else:
        step = np.full(x.shape, ulps + 1, x.dtype)
    around = np.stack([x - step - step, x - step, x + step, x + step + step])
    try:
        (right,) = evaluate(space.operator, space.entry, [around.ravel()], [1], sample.attrs)
    except DOMAIN_ERRORS:
        return np.zeros(x.shape, bool)
    exact = right.exact_at(np.arange(around.size))
    a, b, c, d = exact.reshape(around.shape)
    return np.asarray((a == b) & (c == d) & (b != c))


def _errors(samples: Sequence[Sample]) -> Iterator[str]:
    dtype: DType = samples[0].got.dtype
    if kind_of(dtype) is Kind.BOOL:
        return
    got = np.concatenate([one.got for one in samples]).astype(float)
    right = np.concatenate([one.columns[_RIGHT][: one.wrong] for one in samples]).astype(float)
    if dtype.itemsize == 8 and not is_float(dtype) and (got == right).any():
        return  # float64 cannot tell these integers apart
    if np.unique(got).size == 1 and got.size > 8:
        same = np.unique(right).size == 1 and np.unique(np.signbit(right)).size == 1
        signs = np.unique(np.signbit(got)).size
        given = _text(got[0] if signs == 1 else abs(got[0]))
        yield f"the kernel gave {given}" + (f" for {_text(right[0])}" if same else "")
    elif np.isinf(got).all() and got.size > 8:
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


def _text(value: float) -> str:
    return (
        "NaN"
        if np.isnan(value)
        else f"{value:.{16 if abs(value) < 1e16 and value % 1 == 0 else 9}g}"
    )
