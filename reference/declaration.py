"""Declaring an operator: its mathematics and its domain, in one place.

The words are those of the glossary. *CANN* is Huawei's toolkit for its NPUs. Its *tiling* is the
host code that splits a call into tiles before a kernel runs, and that refuses some calls.

    @operator("LeakyRelu", attrs={"slope": Attr(0.01, 0.5)}, landmarks=[0.0], pointwise=True)
    def leaky_relu(x, slope):
        return where(x.value < 0, x * slope, x)
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, TypeVar

from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.context import asked_by
from opcert.reference.definition import Domain, Hints, Meaning, NewValues, Operator
from opcert.reference.domain.families import broadcast, elementwise
from opcert.reference.domain.forms import Attr, Shapes, Values
from opcert.specs.dtypes import Kind
from opcert.specs.entry import Entry
from opcert.specs.errors import unknown

F = TypeVar("F", bound=Callable[..., Any])
#: One of an operator's inputs, by the name of its parameter or by its position.
Input = str | int

#: Every declaration so far, oldest first.
DECLARED: list[Operator] = []


def operator(
    name: str,
    *,
    shapes: Shapes | None = None,
    attrs: Mapping[str, Attr] | None = None,
    dtypes: Sequence[str] | None = None,
    outputs: int = 1,
    moves: bool = False,
    tolerance: Tolerance | None = None,
    landmarks: Sequence[float] | Callable[..., Any] = (),
    aims: Mapping[str, NewValues] | None = None,
    valid: NewValues | None = None,
    filler: Values | str | None = None,
    subject: Input = 0,
    monotonic: bool = False,
    pointwise: bool | Mapping[Any, tuple[int, ...]] = False,
    refuses: Callable[[Entry], str | None] | None = None,
    in_place: Mapping[int, Input] | None = None,
    tiling: Callable[..., str | None] | None = None,
    masks: Sequence[Input] = (),
) -> Callable[[F], F]:
    """Declare the decorated function to be the meaning of the operator `name`.

    The function takes the inputs by position, and the attributes by name or as `**attrs`. A float
    input arrives as a `Real`, and any other as an array. It returns a `Real`, or an array that must
    be matched exactly, or a tuple of them. An input that is left out arrives as None, and the
    result for an output that is left out is ignored. If a `Real` is returned for an integer output,
    any integer within its bounds is accepted.

    The function, and those given as `aims`, `valid` and `tiling`, may also ask for parts of the
    call's `Context`, with parameters named `in_dtype`, `out_dtype`, `dtypes` and `precision`, and
    a keyword-only `entry`. Below, an *input* is the name of a parameter, or else its position.

    shapes:    which shapes the inputs may have. Default: they broadcast against each other.
    attrs:     `{name: Attr(default, other values...)}`: the attributes, and the values to test.
    dtypes:    the kinds of dtype that the main input may have: "float", "integer" or "bool".
               Default: "float", or every kind if the operator `moves`.
    outputs:   how many outputs an entry lists.
    moves:     the operator only moves data. Inputs arrive as they are, and results are bit-exact.
    tolerance: accept results within this tolerance. Floats then arrive as plain float64 arrays.
    landmarks: inputs at which the operator changes its behaviour, such as 0 for Relu, or a
               function `(dtype, **attrs)` that gives them. Cases use values at and near them.
    aims:      named functions that make a hard case, such as x2 = -x1 for Add. Each is called as
               `(rng, *inputs, **attrs)` on float64 inputs, and returns `{input: values}`.
               The values are rounded into the input's dtype, and about 50% of them are then moved
               by one ULP.
               Along an axis on which the input is broadcast, the first value is taken.
    valid:     replaces values that no kernel may be given, such as an integer divisor of 0. It is
               called as `(*inputs, **attrs)` on every case, with inputs in their own dtypes, and
               returns `{input: values}`. For example: `lambda a, b: {"b": np.where(b == 0, 1, b)}`.
    filler:    the values for cases whose purpose is to test a shape, such as a tail. Give a member
               of `Values`, or the name of one of the `aims`. Default: `Values.MIXED`, or
               `Values.BITS` if the operator `moves`. If it names an aim, that aim's values are not
               moved by an ULP, and all the aims are also run on long rows.
    subject:   the main input, whose dtype names the test.
    monotonic: at the default attributes, the result never falls as the only input rises.
    pointwise: each output element depends only on the input elements that broadcast to it, so a
               large case can be judged in pieces. True assumes NumPy's broadcasting, which lines
               an input up with the output's last axes. If not, give `{input: axes of the output}`.
               The outer product y[i, j] = a[i] * b[j] has `{"a": (0,), "b": (1,)}`.
    refuses:   a function `(entry)` that says why an entry cannot be tested, or gives None.
    in_place:  `{position of an output: input}`, for outputs that a kernel may write over an input.
               `{0: "var"}` says that output 0 is the input `var`, updated. If every output is in
               place, an entry need not list its outputs.
    tiling:    says why CANN's tiling would refuse a valid call, or gives None. It is called as
               `(*inputs, **attrs)`, with inputs in their own dtypes.
    masks:     the inputs in which -∞ hides an element, as in a softmax. The allowance
               `finite-inputs` removes infinities from other inputs, but keeps -∞ in these.
    """

    def declare(function: F) -> F:
        inputs = _inputs_of(name, function, attrs or {})
        position = partial(_position, name, inputs)
        # None means not pointwise. {} means pointwise, with NumPy's broadcasting for every input.
        pointwise_axes = None
        if isinstance(pointwise, Mapping):
            pointwise_axes = {position(x): axes for x, axes in pointwise.items()}
        elif pointwise:
            pointwise_axes = {}
        meaning = Meaning(
            function,
            inputs,
            outputs,
            moves=moves,
            tolerance=tolerance,
            in_place={output: position(x) for output, x in (in_place or {}).items()},
            monotonic=monotonic,
            pointwise_axes=pointwise_axes,
        )
        domain = Domain(
            shapes or (elementwise() if len(inputs) == 1 else broadcast(len(inputs))),
            dict(attrs or {}),
            position(subject),
            _kinds(dtypes, moves),
            valid=by_position(valid, name, inputs) if valid else None,
            refuses=refuses,
            tiling=tiling,
            masks=frozenset(map(position, masks)),
        )
        all_aims = {key: by_position(aim, name, inputs) for key, aim in (aims or {}).items()}
        # A filler that is an aim is applied on top of the usual class of values.
        usual = Values.BITS if moves else Values.MIXED
        if isinstance(filler, Values):
            hints = Hints(landmarks, all_aims, filler, filler_aim=None)
        elif filler is None or filler in all_aims:
            hints = Hints(landmarks, all_aims, usual, filler_aim=filler)
        else:
            raise TypeError(f"{name}: the filler {filler!r} is neither of Values nor an aim")
        DECLARED.append(Operator(name, meaning, domain, hints))
        return function

    return declare


def _inputs_of(op: str, function: Callable[..., Any], attrs: Mapping[str, Attr]) -> tuple[str, ...]:
    """The names of the parameters that take neither an attribute nor a part of the context."""
    parameters = inspect.signature(function).parameters.values()
    named = [p.name for p in parameters if p.kind is not inspect.Parameter.VAR_KEYWORD]
    takes_any_attribute = len(named) < len(parameters)
    if not takes_any_attribute and (missing := attrs.keys() - named):
        raise TypeError(f"{op}: the function has no parameter for {sorted(missing)}")
    return tuple(name for name in named if name not in (*attrs, *asked_by(function)))


def _position(op: str, inputs: Sequence[str], which: Input) -> int:
    """The position of an input that is given by name or by position. Errors name `op`."""
    if not isinstance(which, str):
        return which
    if which not in inputs:
        raise TypeError(f"{op}: {unknown('input', which, inputs)}")
    return inputs.index(which)


def by_position(function: NewValues, op: str, inputs: Sequence[str]) -> NewValues:
    """Wraps an aim or a `valid` function, so that the keys of its result are positions.

    The function itself may use names: for the inputs (a, b), {"b": values} becomes {1: values}.
    """

    @wraps(function)  # so that `asked_by` sees the parameters
    def positional(*arguments: Any, **keywords: Any) -> dict[int, Any]:
        changes = function(*arguments, **keywords)
        return {_position(op, inputs, x): values for x, values in changes.items()}

    return positional


def _kinds(dtypes: Sequence[str] | None, moves: bool) -> frozenset[Kind]:
    """The kinds of dtype that the main input may have, from those two arguments of `operator`."""
    if not dtypes:
        return frozenset(Kind if moves else [Kind.FLOAT])
    return frozenset(map(Kind, [dtypes] if isinstance(dtypes, str) else dtypes))


#: Short for `operator(..., pointwise=True)`.
pointwise = partial(operator, pointwise=True)
#: Short for `operator(..., moves=True)`.
moving = partial(operator, moves=True)
