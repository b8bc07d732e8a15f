"""Which parameter of the reference gets each tensor and each scalar of --inputs."""

import ast
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any, NoReturn

from opcert.conformance.pairs.inputs.items import Assignment
from opcert.conformance.pairs.inputs.signature import Argument
from opcert.reference.domain.text import TextSpan
from opcert.specs.errors import unknown


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """The parameters of a function, or of a module's `forward`.

    PyTorch's built-in functions have no signature, so they are taken to accept any arguments.
    """
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:
        return parameters_of(lambda *tensors, **scalars: None)


def scalar_values(scalar: Assignment) -> tuple[Any, ...]:
    """The values of a scalar: (0.5, 2) for `scale=0.5|2`."""
    values = []
    for text in map(str.strip, scalar.value.split("|")):
        try:
            values.append(float(text) if text.lstrip("-") == "inf" else ast.literal_eval(text))
        except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
            scalar.item.refuse(
                f"{text!r} is not a Python number, bool, None, tuple or quoted string"
            )
    return tuple(values)


def arguments_for(
    parameters: Sequence[Parameter],
    tensors: Sequence[TextSpan],
    assignments: Sequence[Assignment],
    dimensions: Collection[str],
) -> list[Argument]:
    """Gives the tensors of the text to the reference's parameters in order, and scalars by name.

    `assignments` are all the items like `name=value`. One that names one of the `dimensions` is a
    limit, and the others are scalars. Arguments are passed by position until a parameter is skipped
    or is keyword-only, since a kernel may have other names for its parameters.
    """
    names = [parameter.name for parameter in parameters]
    scalars = [scalar for scalar in assignments if scalar.name not in dimensions]
    unplaced = _values_by_name(scalars)
    arguments: list[Argument] = []
    placed_tensors = 0
    by_keyword = False
    for parameter in parameters:
        if parameter.kind is Parameter.KEYWORD_ONLY:
            by_keyword = True
        if parameter.name in unplaced:
            arguments.append(Argument(parameter.name, by_keyword, unplaced.pop(parameter.name)))
        elif parameter.kind is Parameter.VAR_POSITIONAL:
            arguments += (Argument(f"x{k + 1}") for k in range(placed_tensors, len(tensors)))
            placed_tensors = len(tensors)
        elif parameter.kind is Parameter.VAR_KEYWORD:
            arguments += (
                Argument(name, by_keyword=True, values=values) for name, values in unplaced.items()
            )
            unplaced.clear()
        elif placed_tensors < len(tensors) and _may_be_a_tensor(parameter):
            arguments.append(Argument(parameter.name, by_keyword))
            placed_tensors += 1
        # A required parameter gets nothing. If some scalar has an unknown name, it may be this
        # parameter misspelt, so the error about that scalar is raised instead, below.
        elif parameter.default is Parameter.empty and unplaced.keys() <= set(names):
            _refuse_missing(parameter, tensors[0])
        else:
            by_keyword = True  # this parameter keeps its default
    for scalar in scalars:
        if scalar.name in unplaced:
            scalar.item.refuse(
                unknown("dimension or parameter", scalar.name, [*dimensions, *names])
            )
    if placed_tensors < len(tensors):
        takes = "1 tensor" if placed_tensors == 1 else f"{placed_tensors} tensors"
        hint = 'a comma starts a new one, so a matrix is "m n"'
        tensors[placed_tensors].refuse(f"the reference takes only {takes}; {hint}")
    _check_unambiguous(assignments, parameters, arguments, dimensions)
    return arguments


def _values_by_name(scalars: Sequence[Assignment]) -> dict[str, tuple[Any, ...]]:
    values = {}
    for scalar in scalars:
        if scalar.name in values:
            scalar.item.refuse(f"{scalar.name} is given twice; to try two values, join them with |")
        values[scalar.name] = scalar_values(scalar)
    return values


def _may_be_a_tensor(parameter: Parameter) -> bool:
    return not isinstance(parameter.default, int | float | str | tuple)


def _refuse_missing(parameter: Parameter, item: TextSpan) -> NoReturn:
    """Raises the error for a parameter that gets no argument. It points at the end of the text."""
    end = replace(item, start=len(item.whole), end=len(item.whole))
    hint = f"add its axes, or a scalar as in {parameter.name}=1"
    end.refuse(f"the reference also takes {parameter.name!r}; {hint}")


def _check_unambiguous(
    assignments: Sequence[Assignment],
    parameters: Sequence[Parameter],
    arguments: Sequence[Argument],
    dimensions: Collection[str],
) -> None:
    """Refuses an item like `n=4` whose meaning is in doubt.

    That is so if n names both a dimension and an unused parameter, or if it differs from a
    dimension only in case.
    """
    names = {parameter.name for parameter in parameters}
    with_default = {p.name for p in parameters if p.default is not Parameter.empty}
    left_out = with_default - {argument.name for argument in arguments}
    for item, name, _ in assignments:
        if name in dimensions and name in left_out:
            item.refuse(f"{name} is also a parameter of the reference; rename the dimension")
        is_known = name in dimensions or name in names
        if not is_known and name.lower() in map(str.lower, dimensions):  # **kwargs would take it
            item.refuse(unknown("dimension", name, dimensions))
