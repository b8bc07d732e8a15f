"""Declaring an operator: its mathematics and its domain, in one place."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.acceptance.sampled import Sample
from opcert.reference.domain.families import broadcast, elementwise
from opcert.reference.domain.forms import Attr, Shapes, Values
from opcert.specs.call import Case, Sharing
from opcert.specs.dtypes import Kind, Shape
from opcert.specs.entry import Entry

F = TypeVar("F", bound=Callable[..., Any])

#: Parameters that an operator's function may ask for, beside its inputs and attributes.
CONTEXT = ("in_dtype", "out_dtype", "precision")


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    function: Callable[..., Any]
    inputs: int
    context: tuple[str, ...]
    shapes: Shapes
    attrs: Mapping[str, Attr]
    kinds: frozenset[Kind]
    outputs: int
    moves: bool
    tolerance: Tolerance | None
    landmarks: Sequence[float] | Callable[..., Any]
    aims: Mapping[str, Callable[..., Mapping[int, Any]]]
    valid: Callable[..., Mapping[int, Any]] | None
    filler: Values
    #: The name that `filler` gave, if it named an aim.
    filler_aim: str | None
    subject: int
    monotonic: bool
    #: None unless the operator is pointwise. It names the inputs that do not have the last axes.
    along: Mapping[int, tuple[int, ...]] | None
    refuses: Callable[[Entry], str | None] | None
    in_place: Mapping[int, int]
    tiling: Callable[..., str | None] | None
    masks: frozenset[int]

    # Only the operator of a reference function has these.
    #: The inputs that are never given as views, even if the backend takes others so.
    dense: frozenset[int] = frozenset()
    #: Says how the memory that a kernel's results share differs from the reference's, if it does.
    wrong_sharing: Callable[[Case, Sharing], str | None] | None = None
    #: Says why the reference itself refuses a case, which only running it on the values can show.
    why_invalid: Callable[[Case], str | None] | None = None
    #: Gives the slices on which a case is judged, if the whole is too dear.
    sample: Callable[[Sequence[Shape], Mapping[str, Any]], Sample | None] | None = None
    #: What has one value in every case, though a caller could give it another.
    unvaried: tuple[str, ...] = ()

    @property
    def input_names(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[: self.inputs]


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
    aims: Mapping[str, Callable[..., Mapping[int, Any]]] | None = None,
    valid: Callable[..., Mapping[int, Any]] | None = None,
    filler: Values | str | None = None,
    subject: int = 0,
    monotonic: bool = False,
    pointwise: bool | Mapping[int, tuple[int, ...]] = False,
    refuses: Callable[[Entry], str | None] | None = None,
    in_place: Mapping[int, int] | None = None,
    tiling: Callable[..., str | None] | None = None,
    masks: Sequence[int] = (),
) -> Callable[[F], F]:
    """Declare the decorated function to be the meaning of the operator `name`.

    The function takes the inputs by position and the attributes by name. A float input arrives
    as a `Real`, and any other as an array. It returns a `Real`, or an array that must be matched
    exactly, or a tuple of them. Parameters named `in_dtype`, `out_dtype` and `precision` receive
    the main input's dtype, the first output's dtype and the working precision, and a keyword-only
    `entry` receives the call's entry. An input that is left out arrives as None, and the result for
    an output that is left out is ignored. If a `Real` is returned for an integer output, any
    integer within its bounds is accepted.

    shapes:    which shapes the inputs may have. Default: they broadcast against each other.
    dtypes:    the kinds of dtype that the main input may have: "float", "integer" or "bool".
               Default: "float", or every kind if the operator `moves`.
    outputs:   how many outputs an entry lists.
    moves:     the operator only moves data. Inputs arrive as they are, and results are bit-exact.
    tolerance: accept results within this tolerance. Floats then arrive as plain float64 arrays.
    landmarks: inputs at which the operator changes its behaviour, such as 0 for Relu, or a
               function `(dtype, **attrs)` that gives them. Cases use values at and near them.
    aims:      named functions that make a hard case, such as x2 = -x1 for Add. Each is called as
               `(rng, *inputs, **attrs)` on float64 inputs, and returns `{position: values}`.
               The values are rounded into the input's dtype, and half then move by one ULP.
               Along an axis on which the input is broadcast, the first value is taken.
               A parameter named `dtypes` receives the inputs' dtypes.
    valid:     replaces values that no kernel may be given, such as an integer divisor of 0. It is
               called as `(*inputs, **attrs)` on every case, with inputs in their own dtypes, and
               returns `{position: values}`. It may also ask for `out_dtype`.
    filler:    which values to use when a case tests a shape: a member of `Values`, or the name of
               an aim. Default: ordinary and special values mixed, or random bits if it `moves`.
               With an aim, its values are used exactly, and all aims are also run on long rows.
    subject:   the position of the main input, whose dtype names the test.
    monotonic: at the default attributes, the result never falls as the only input rises.
    pointwise: each output element depends only on the input elements that broadcast to it, so a
               large case can be judged in pieces. If an input runs along other axes of the output
               than the last, give `{position: axes}` in place of True.
    refuses:   a function `(entry)` that says why an entry cannot be tested, or gives None.
    in_place:  `{output: input}`, by position, for outputs that a kernel may write over an input.
               If all outputs are such, an entry need not list them.
    tiling:    says why CANN's tiling would refuse a valid call, or gives None. It is called as
               `(*inputs, **attrs)`, with inputs in their own dtypes, and may ask for `entry`.
    masks:     the positions of the inputs in which -∞ hides an element, as in a softmax. It stays
               there under the allowance `finite-inputs`.
    """

    def declare(function: F) -> F:
        parameters = inspect.signature(function).parameters
        attributes = dict(attrs or {})
        if missing := attributes.keys() - parameters.keys():
            raise TypeError(f"{name}: the function has no parameter for {sorted(missing)}")
        context = [p for p in CONTEXT if p in parameters]
        if "entry" in parameters and parameters["entry"].kind is inspect.Parameter.KEYWORD_ONLY:
            context += ["entry"] * ("entry" not in attributes)
        inputs = sum(p not in attributes and p not in context for p in parameters)
        kinds = dtypes or (list(Kind) if moves else [Kind.FLOAT])
        filler_aim = None if isinstance(filler, Values) else filler
        if filler_aim is not None and filler_aim not in (aims or {}):
            raise TypeError(f"{name}: the filler {filler_aim!r} is neither of Values nor an aim")
        values = filler if isinstance(filler, Values) else None
        along = pointwise if isinstance(pointwise, Mapping) else {} if pointwise else None
        DECLARED.append(
            Operator(
                name=name,
                function=function,
                inputs=inputs,
                context=tuple(context),
                shapes=shapes or (elementwise() if inputs == 1 else broadcast(inputs)),
                attrs=attributes,
                kinds=frozenset(map(Kind, [kinds] if isinstance(kinds, str) else kinds)),
                outputs=outputs,
                moves=moves,
                tolerance=tolerance,
                landmarks=landmarks,
                aims=dict(aims or {}),
                valid=valid,
                filler=values or (Values.BITS if moves else Values.MIXED),
                filler_aim=filler_aim,
                subject=subject,
                monotonic=monotonic,
                along=along,
                refuses=refuses,
                in_place=dict(in_place or {}),
                tiling=tiling,
                masks=frozenset(masks),
            )
        )
        return function

    return declare


#: `operator`, for the many that compute each element on its own.
pointwise = partial(operator, pointwise=True)
