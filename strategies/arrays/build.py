"""From a recipe to a concrete case."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import Expected
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.context import Context
from opcert.reference.definition import OperatorCase
from opcert.reference.domain.forms import Form
from opcert.reference.evaluation import STANDARD, evaluate
from opcert.reference.left_out import made_finite
from opcert.specs.allowances import Allowance
from opcert.specs.call import Call, Layout, Output
from opcert.specs.dtypes import Array
from opcert.strategies.arrays.filling import filled, wrapped_indices
from opcert.strategies.arrays.layouts import layout_in_case
from opcert.strategies.arrays.places import Place, as_arguments, by_place
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.constraints import entry_of
from opcert.strategies.valid.space import Space


@dataclass(frozen=True, eq=False)
class GeneratedCase(OperatorCase):
    """A case with what is accepted for it, and with the parts from which to make a smaller one."""

    expected: list[Expected]
    recipe: Recipe
    form: Form
    #: The inputs that hold values, as opposed to axes, sizes and the like.
    data: Mapping[Place, Array]


def build(space: Space, recipe: Recipe, accuracy: Accuracy = STANDARD) -> GeneratedCase:
    """The case that a recipe describes."""
    form = space.form(recipe.shape, replaying(recipe.answers)).form
    with np.errstate(all="ignore"):
        arrays = filled(space, recipe, form)
    return assemble(space, recipe, form, arrays, accuracy)


def assemble(
    space: Space, recipe: Recipe, form: Form, arrays: Mapping[Place, Array], accuracy: Accuracy
) -> GeneratedCase:
    """The case of a form whose tensors have these values, with the recipe's layouts and attributes.

    Values that a view cannot hold, or that no kernel may be given, are replaced.
    """
    operator = space.operator
    attrs = {**recipe.attrs, **form.attrs}
    entry = entry_of(space.entry, form)
    views = {place: _layout(space, recipe, form, place, x) for place, x in arrays.items()}
    data = {place: _as_viewed(x, views[place]) for place, x in arrays.items()}
    if Allowance.FINITE_INPUTS in accuracy.allowances:
        data = {(i, item): made_finite(operator, i, x) for (i, item), x in data.items()}

    def replace_values(changes: Mapping[Place, Array]) -> None:
        for place, array in changes.items():
            data[place] = array
            if views[place] and _as_viewed(array, views[place]).tobytes() != array.tobytes():
                views[place] = None  # a stride of 0 cannot hold the new values

    replace_values(wrapped_indices(form, data))
    replace_values(_made_valid(Context(operator, entry, accuracy), attrs, form, data))

    counts = []
    inputs: list[Array | None] = []
    layouts: list[Layout | None] = []
    for position, argument in enumerate(as_arguments(entry, form, data)):
        tensors = argument if isinstance(argument, list) else [argument]
        counts.append(len(tensors))
        inputs += tensors
        layouts += [views.get((position, item)) for item in range(len(tensors))]
    expected = evaluate(operator, entry, inputs, counts, attrs, accuracy)
    outputs = tuple(Output(output.shape, output.dtype) for output in expected)
    call = Call(entry, tuple(inputs), copy.deepcopy(attrs), outputs)
    return GeneratedCase(
        call, tuple(layouts), tuple(counts), operator, expected, recipe, form, data
    )


def _layout(space: Space, recipe: Recipe, form: Form, place: Place, array: Array) -> Layout | None:
    """The layout of one tensor, or None if it is contiguous."""
    layout = layout_in_case(recipe, form, place, array.shape)
    position, _ = place
    if layout and 0 in layout.strides and position in space.operator.meaning.in_place.values():
        return None  # the kernel writes over it, and its elements could not take different results
    return layout


def _as_viewed(array: Array, layout: Layout | None) -> Array:
    """The values that a view can hold: along a stride of 0, they are all the first."""
    if layout and 0 in layout.strides:
        first = tuple(slice(None) if stride else slice(1) for stride in layout.strides)
        array = np.broadcast_to(array[first], array.shape)
    return np.asarray(array, order="C")


def _made_valid(
    context: Context, attrs: Mapping[str, Any], form: Form, arrays: Mapping[Place, Array]
) -> dict[Place, Array]:
    """The arrays that the operator's `valid` changes, such as integer divisors that hold a 0."""
    valid = context.operator.domain.valid
    if valid is None:
        return {}
    arguments = list(as_arguments(context.entry, form, arrays))
    with np.errstate(all="ignore"):
        return {
            place: np.broadcast_to(new, arrays[place].shape).astype(arrays[place].dtype, order="C")
            for place, new in by_place(context.call(valid, arguments, attrs))
        }
