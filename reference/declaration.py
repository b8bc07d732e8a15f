"""Declaring an operator: its mathematics and its domain, in one place."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.domain.families import broadcast, elementwise
from opcert.reference.domain.forms import Attr, Shapes, Values
from opcert.specs.dtypes import Kind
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
    #: The aim that gives the cases about shapes their values, if `filler` named one.
    filling: str | None
    subject: int
    monotonic: bool
    refuses: Callable[[Entry], str | None] | None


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
    refuses: Callable[[Entry], str | None] | None = None,
) -> Callable[[F], F]:
    """Declare the decorated function to be the meaning of the operator `name`.

    The function takes the inputs by position and the attributes by name. A float input arrives
    as a `Real` and any other as an array. It returns a `Real`, or an array that must be matched
    exactly, or a tuple of them. Parameters named `in_dtype`, `out_dtype` and `precision` receive
    the main input's dtype, the first output's dtype and the working precision.

    shapes:    the family of forms. By default the inputs broadcast against each other.
    dtypes:    the kinds that the main input may have, of "float", "integer" and "bool".
               By default "float", or every kind if the operator `moves`.
    outputs:   how many outputs an entry lists.
    moves:     the operator only moves data. Inputs arrive as they are, and results are bit-exact.
    tolerance: the function is plain NumPy. Floats arrive as float64 arrays, and results are
               accepted within this tolerance.
    landmarks: inputs at which the operator changes its behaviour, or a function
               `(dtype, **attrs)` that gives them. Cases crowd around them.
    aims:      named functions `(rng, *inputs, **attrs)` that get filled inputs as float64 arrays,
               and return `{position: values}` to make a hard case, such as a cancellation.
               Values are rounded into the input's dtype, and half then move by one ULP.
               Along an axis on which the input is broadcast, the first value is taken.
               A parameter named `dtypes` receives the inputs' dtypes.
    valid:     keeps from every backend the values that no kernel may be given, such as an integer
               divisor of 0. A function `(*inputs, **attrs)` that gets each case's inputs in their
               own dtypes, and returns `{position: values}` to take the place of those it repairs.
               It too may ask for `out_dtype`.
    filler:    the values of the cases that are about shapes: a class, or the name of an aim.
               That aim's values are never moved, and every aim is also tried on very long rows.
    subject:   the position of the main input, whose dtype names the test.
    monotonic: the result never falls as the one input rises, at the default attributes.
    refuses:   gives the reason why an entry of this name cannot be tested, or None.
    """

    def declare(function: F) -> F:
        parameters = inspect.signature(function).parameters
        attributes = dict(attrs or {})
        if missing := attributes.keys() - parameters.keys():
            raise TypeError(f"{name}: the function has no parameter for {sorted(missing)}")
        inputs = sum(p not in attributes and p not in CONTEXT for p in parameters)
        kinds = dtypes or (list(Kind) if moves else [Kind.FLOAT])
        filling = None if isinstance(filler, Values) else filler
        if filling is not None and filling not in (aims or {}):
            raise TypeError(f"{name}: the filler {filling!r} is neither of Values nor an aim")
        values = filler if isinstance(filler, Values) else None
        DECLARED.append(
            Operator(
                name=name,
                function=function,
                inputs=inputs,
                context=tuple(p for p in CONTEXT if p in parameters),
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
                filling=filling,
                subject=subject,
                monotonic=monotonic,
                refuses=refuses,
            )
        )
        return function

    return declare
