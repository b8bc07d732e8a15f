"""From a recipe to a concrete case: its arrays, and what is accepted for its outputs.

A large case is *gathered* if it can be: only a small case is filled and bounded, and the large one
repeats it along its independent axes. For example, a softmax of 1,000 rows may repeat 13 distinct
rows. The *period* of that axis is then 13, and those rows are the *first period*.

Arrays are keyed by `Place`: (the input's position in the entry, its item in a list of tensors).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from opcert.reference.acceptance.expected import Expected
from opcert.reference.acceptance.gathered import gathered
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.acceptance.repeats import Repeat, first_period, tiled
from opcert.reference.definition import OperatorCase
from opcert.reference.domain.forms import Form
from opcert.reference.evaluation import STANDARD, evaluate
from opcert.reference.left_out import made_finite
from opcert.specs.allowances import Allowance
from opcert.specs.call import Call, Layout, Output, own_copy
from opcert.specs.dtypes import Array, Shape
from opcert.strategies.arrays.filling import filled, made_valid
from opcert.strategies.arrays.independence import Period, sizes_of
from opcert.strategies.arrays.layouts import layout_in_case
from opcert.strategies.arrays.periods import periods_for, periods_like
from opcert.strategies.arrays.places import Place, as_inputs, resized, tensors_in
from opcert.strategies.recipe import Recipe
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
    #: The period of each repeated axis, keyed by that axis in the first output, or by None if that
    #: output lacks it. Empty unless the case is gathered.
    periods: Mapping[int | None, int]

    @property
    def first_periods(self) -> Mapping[Place, Array]:
        """The arrays of the small case that a gathered case repeats. Otherwise all of `data`."""
        starts = [0, *accumulate(self.counts)]
        return {(i, item): self.first_period(starts[i] + item) for i, item in self.data}


def build(space: Space, recipe: Recipe, accuracy: Accuracy = STANDARD) -> GeneratedCase:
    """The case that a recipe describes."""
    form = space.form_of(recipe.shape, recipe.chosen)
    periods = periods_for(space, recipe, form)
    with np.errstate(all="ignore"):
        arrays = filled(space, recipe, resized(form, sizes_of(periods)))
    return _case_of(space, recipe, form, arrays, accuracy, periods)


def assemble(
    space: Space,
    recipe: Recipe,
    form: Form,
    arrays: Mapping[Place, Array],
    accuracy: Accuracy,
    source: GeneratedCase | None = None,
) -> GeneratedCase:
    """The case that has these arrays and this form, with the recipe's layouts and attributes.

    Some values may be replaced: those that no kernel may be given, and those along a stride of 0.
    If the arrays come from a gathered `source` and still repeat, this case is gathered too.
    """
    if source and (periods := periods_like(space, recipe, form, source.periods)):
        starts = {place: first_period(x, _by_axis(periods, place)) for place, x in arrays.items()}
        small = {place: x for place, x in starts.items() if x is not None}
        if len(small) == len(arrays):  # every array still repeats
            return _case_of(space, recipe, form, small, accuracy, periods)
    return _case_of(space, recipe, form, arrays, accuracy, periods=())


def with_first_periods(
    space: Space, case: GeneratedCase, arrays: Mapping[Place, Array], accuracy: Accuracy
) -> GeneratedCase:
    """The case with other values in place of some of its `first_periods`."""
    periods = periods_like(space, case.recipe, case.form, case.periods)
    arrays = {**case.first_periods, **arrays}
    return _case_of(space, case.recipe, case.form, arrays, accuracy, periods)


def _case_of(
    space: Space,
    recipe: Recipe,
    form: Form,
    arrays: Mapping[Place, Array],
    accuracy: Accuracy,
    periods: Sequence[Period],
) -> GeneratedCase:
    """Makes the values valid, runs the reference on them, and repeats them if there are periods.

    `arrays` are those of the small case: along each axis in `periods`, they have one period.
    """
    operator = space.operator
    attrs = {**recipe.attrs, **form.attrs}
    entry = entry_of(space.entry, form)
    shapes = {place: tensor.shape for place, tensor in tensors_in(form)}
    views = {place: _layout(space, recipe, form, place, shapes[place]) for place in arrays}
    data = {place: _as_viewed(x, views[place]) for place, x in arrays.items()}
    if Allowance.FINITE_INPUTS in accuracy.allowances:
        data = {(i, item): made_finite(operator, i, x) for (i, item), x in data.items()}
    for place, array in made_valid(space, form, attrs, data, accuracy).items():
        data[place] = array
        if views[place] and _as_viewed(array, views[place]).tobytes() != array.tobytes():
            views[place] = None  # the new values differ along a stride of 0, so drop the view

    inputs, counts = as_inputs(entry, form, data)
    expected = evaluate(operator, entry, inputs, counts, attrs, accuracy)
    repeats = _repeats(periods, counts)
    if repeats:
        data = {place: tiled(x, shapes[place]) for place, x in data.items()}
        inputs, _ = as_inputs(entry, form, data)
        # `gathered` repeats the small case's bounds. If it cannot, the large case gets its own.
        whole = partial(evaluate, operator, entry, inputs, counts, attrs, accuracy)
        expected = gathered(expected, repeats, whole) or whole()

    outputs = tuple(Output(output.shape, output.dtype) for output in expected)
    return GeneratedCase(
        Call(entry, tuple(inputs), own_copy(attrs), outputs),
        tuple(views.get((i, item)) for i, count in enumerate(counts) for item in range(count)),
        tuple(counts),
        operator,
        expected,
        recipe,
        form,
        data,
        periods={period.axis.outputs[0]: period.slices for period in periods},
        repeats=repeats,
    )


def _by_axis(periods: Sequence[Period], place: Place) -> dict[int, int]:
    """The period along each axis of one tensor that has one."""
    return {p.axis.inputs[place]: p.slices for p in periods if place in p.axis.inputs}


def _repeats(periods: Sequence[Period], counts: Sequence[int]) -> tuple[Repeat, ...]:
    """The periods as the reference takes them: keyed by position in the call's flat inputs."""
    starts = [0, *accumulate(counts)]
    return tuple(
        Repeat(
            axis.length,
            slices,
            {starts[position] + item: k for (position, item), k in axis.inputs.items()},
            axis.outputs,
        )
        for axis, slices in periods
    )


def _layout(space: Space, recipe: Recipe, form: Form, place: Place, shape: Shape) -> Layout | None:
    """The layout of one tensor, or None if it is contiguous."""
    layout = layout_in_case(recipe, form, place, shape)
    position, _ = place
    # An input that the kernel overwrites cannot have a stride of 0, since several results would
    # share one address.
    if layout and 0 in layout.strides and position in space.operator.meaning.in_place.values():
        return None
    return layout


def _as_viewed(array: Array, layout: Layout | None) -> Array:
    """The array as a view of this layout would show it: constant along each stride of 0."""
    if layout and 0 in layout.strides:
        first = tuple(slice(None) if stride else slice(1) for stride in layout.strides)
        array = np.broadcast_to(array[first], array.shape)
    return np.asarray(array, order="C")
