"""Declaring the Foreach operator of an elementwise formula.

    foreach("ForeachAddScalar", as_declared(add), "x* scalar")

declares an operator that adds one number to each tensor of the list x. It gets the bounds, the
landmarks and the aims of Add. Those are written for single tensors, so this file wraps each of them
to take lists. An input's `Role` says whether it is a list or holds scalars.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Real, either, operator
from opcert.reference.context import asked_by
from opcert.reference.declaration import DECLARED, by_position
from opcert.reference.definition import NewValues
from opcert.reference.operators.foreach.joining import Joint
from opcert.reference.operators.foreach.lists import Role, lists_with
from opcert.reference.operators.shared.operands import mixes_kinds
from opcert.specs.dtypes import Array, DType, is_float, rounded


@dataclass(frozen=True)
class Formula:
    """What is done to each tensor. The fields after `text` are as for `@operator`."""

    function: Callable[..., Any]
    #: What it computes, as the start of a sentence.
    text: str
    dtypes: Sequence[str] | None = None
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    landmarks: Sequence[float] | Callable[..., Any] = ()
    aims: Mapping[str, NewValues] = field(default_factory=dict)
    valid: NewValues | None = None
    moves: bool = False


def as_declared(function: Callable[..., Any], **fixed: Any) -> Formula:
    """The formula of the operator that was declared on `function`, such as `arithmetic.add`.

    Its attributes become constants: the values in `fixed`, or else their defaults.
    """
    wrapped = next(op for op in reversed(DECLARED) if op.meaning.function is function)
    attrs = {name: attr.default for name, attr in wrapped.domain.attrs.items()} | fixed
    marks = wrapped.hints.landmarks
    return Formula(
        partial(function, **attrs),
        wrapped.name + "".join(f" with {name} {value:g}" for name, value in fixed.items()),
        dtypes=[kind for kind in ("float", "integer") if kind in wrapped.domain.kinds],
        landmarks=partial(marks, **attrs) if callable(marks) else marks,
        aims={name: partial(aim, **attrs) for name, aim in wrapped.hints.aims.items()},
        valid=wrapped.domain.valid,
        moves=wrapped.meaning.moves,
    )


def foreach(name: str, formula: Formula, inputs: str) -> None:
    """Declare an operator that applies the formula to each tensor of some lists.

    `inputs` names the inputs, as in "x1* x2* alpha". A name that ends in * is a list, `scalars` has
    one number for each tensor, and any other is one number for all.
    """
    roles = [Role.named(word) for word in inputs.split()]
    first_list = roles.index(Role.LIST)
    in_place = name.endswith("Inplace")

    def function(*arguments: Any, **attrs: Any) -> list[Any]:
        """The new operator's meaning. Small tensors are joined, so that the formula runs once."""
        joint = Joint(roles, [_in_dtype_of(x, arguments[first_list][0]) for x in arguments])
        if joint.saves_time:
            return joint.cut(_applied(formula, roles, joint.joined(), attrs))
        return [_applied(formula, roles, operands, attrs) for operands in joint.apart()]

    # `operator` reads the names of the inputs from the function's signature.
    names = [*inputs.replace("*", "").split(), *formula.attrs]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__doc__ = _description(formula, roles, in_place)

    # The formula's aims and `valid` may name inputs. From here on, they give positions.
    aims = {key: by_position(aim, name, names) for key, aim in formula.aims.items()}
    valid = by_position(formula.valid, name, names) if formula.valid else None
    has_scalars = any(role is not Role.LIST for role in roles)
    if has_scalars and formula.landmarks and not callable(formula.landmarks):
        aims["scalars at landmarks"] = partial(_at_landmarks, roles, formula.landmarks)
    operator(
        name,
        shapes=lists_with(roles),
        attrs=formula.attrs,
        dtypes=formula.dtypes,
        moves=formula.moves,
        landmarks=formula.landmarks,
        aims={key: on_lists(roles, aim) for key, aim in aims.items()},
        valid=partial(_repairs, roles, valid) if has_scalars or valid else None,
        subject=first_list,
        refuses=mixes_kinds,
        in_place={0: first_list} if in_place else None,
    )(function)


def _description(formula: Formula, roles: Sequence[Role], in_place: bool) -> str:
    """The operator's docstring, which becomes its row in the documentation."""
    clauses = ["For each tensor of a list"]
    clauses += [f"with {role.value}" for role in roles if role is not Role.LIST]
    if in_place:
        clauses.append("in place")
    return f"{', '.join(clauses)}: {formula.text}."


def _in_dtype_of(argument: Any, tensor: Real | Array) -> Any:
    """If `argument` is a scalar input and `tensor` an integer, convert it to the tensor's dtype.

    Anything else is returned as it is. `_repairs` has made sure that the scalar fits.
    """
    if isinstance(argument, list) or isinstance(tensor, Real):
        return argument
    return argument.astype(tensor.dtype)


def _applied(formula: Formula, roles: Sequence[Role], operands: Sequence[Any], attrs: Any) -> Any:
    """The formula's result. If a kernel works in 16 bits, it may first round its scalars to 16
    bits.
    """
    y = formula.function(*operands, **attrs)
    tensor = operands[roles.index(Role.LIST)]
    works_in_16_bits = isinstance(tensor, Real) and tensor.precision.working.itemsize < 4
    has_scalars = any(role is not Role.LIST for role in roles)
    if not (works_in_16_bits and has_scalars and isinstance(y, Real)):
        return y
    narrowed = list(operands)
    for i, (role, x) in enumerate(zip(roles, operands, strict=True)):
        if role is not Role.LIST and isinstance(x, Real):
            narrowed[i] = x.exactly(rounded(x.value, x.precision.working))
    return either(y, formula.function(*narrowed, **attrs))


def on_lists(roles: Sequence[Role], aim: NewValues) -> NewValues:
    """Turn an aim for tensors into an aim for lists, by running it on the joined tensors."""

    def aimed(
        rng: Generator, *arguments: Any, dtypes: Sequence[DType], **attrs: Any
    ) -> dict[int, Any]:
        joint = Joint(roles, arguments)
        changes = with_dtypes(aim, dtypes)(rng, *joint.joined(), **attrs)
        return {i: joint.as_input(i, values) for i, values in changes.items()}

    return aimed


def with_dtypes(aim: NewValues, dtypes: Sequence[DType]) -> NewValues:
    """The aim, given `dtypes` if it has a parameter for them."""
    return partial(aim, dtypes=dtypes) if "dtypes" in asked_by(aim) else aim


def _at_landmarks(
    roles: Sequence[Role],
    landmarks: Sequence[float],
    rng: Generator,
    *inputs: Array,
    dtypes: Sequence[DType],
) -> dict[int, Array]:
    """An aim that sets each scalar input to one of the landmarks.

    Kernels have fast paths for such scalars, as for an exponent of 2 or 0.5.
    """
    return {
        i: np.asarray(rng.choice(landmarks, inputs[i].shape)).astype(dtypes[i])
        for i, role in enumerate(roles)
        if role is not Role.LIST
    }


def _repairs(
    roles: Sequence[Role], valid: NewValues | None, *arguments: Any, **attrs: Any
) -> dict[int, Any]:
    """The Foreach operator's `valid=`: make the scalars valid, then apply the formula's `valid`.

    Returns the new values by the positions of the inputs.
    """
    dtype = arguments[roles.index(Role.LIST)][0].dtype
    changes: dict[int, Any] = {}
    for i, (role, argument) in enumerate(zip(roles, arguments, strict=True)):
        if role is Role.LIST:
            continue
        if isinstance(argument, list):  # the call repeats the scalar for each tensor
            changes[i] = argument[:1] * len(argument)
        elif not is_float(dtype):  # it must be a value of the tensors' integer dtype
            changes[i] = argument.astype(dtype)
    if valid:
        joint = Joint(roles, [changes.get(i, old) for i, old in enumerate(arguments)])
        for i, new in valid(*joint.joined(), **attrs).items():
            changes[i] = joint.as_input(i, new)
    return changes
