"""From a recipe to a concrete case."""

import copy
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.expected import Expected
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.context import Context
from opcert.reference.definition import OperatorCase
from opcert.reference.domain.forms import Form, Index, Indices, Values
from opcert.reference.evaluation import STANDARD, evaluate
from opcert.reference.left_out import made_finite
from opcert.specs.allowances import Allowance
from opcert.specs.call import Call, Layout, Output
from opcert.specs.dtypes import DTYPES, Array, Kind, Shape, kind_of
from opcert.specs.entry import Entry
from opcert.strategies.arrays.layouts import layout_for, reversed_layout
from opcert.strategies.arrays.values import SPECIALS, Filler, converted, nudged
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.constraints import entry_of
from opcert.strategies.valid.space import Space, tensors_of

#: A tensor of values: its position among the entry's inputs, and within a dynamic input.
Place = tuple[int, int]

#: An input gets no special values if each of its elements affects more results than this. One NaN
#: there would make much of a large case trivial, or open.
_REACH = 1 << 14


@dataclass(frozen=True, eq=False)
class GeneratedCase(OperatorCase):
    """A case with what is accepted for it, and with the parts from which to make a smaller one."""

    expected: list[Expected]
    recipe: Recipe
    form: Form
    #: The inputs that hold values, as opposed to axes, sizes and the like.
    data: Mapping[Place, Array]


def build(space: Space, recipe: Recipe, accuracy: Accuracy = STANDARD) -> GeneratedCase:
    form = space.form(recipe.shape, replaying(recipe.answers)).form
    with np.errstate(all="ignore"):
        arrays = _filled(space, recipe, form)
    return assemble(space, recipe, form, arrays, accuracy)


def assemble(
    space: Space, recipe: Recipe, form: Form, arrays: Mapping[Place, Array], accuracy: Accuracy
) -> GeneratedCase:
    """The case of a form whose tensors have these values."""
    attrs = {**recipe.attrs, **form.attrs}
    entry = entry_of(space.entry, form)
    views = {place: _layout(recipe, form, place, array.shape) for place, array in arrays.items()}
    overwritten = space.operator.meaning.in_place.values()
    for place, view in views.items():
        if place[0] in overwritten and view and 0 in view.strides:
            views[place] = None  # its elements could not take different results
    arrays = {place: _as_viewed(array, views[place]) for place, array in arrays.items()}
    if Allowance.FINITE_INPUTS in accuracy.allowances:
        arrays = {place: made_finite(space.operator, place[0], x) for place, x in arrays.items()}
    for repair in (
        _wrapped_indices,
        partial(_repairs, Context(space.operator, entry, accuracy), attrs),
    ):
        for place, array in repair(form, arrays).items():
            arrays[place] = array
            if views[place] and _as_viewed(array, views[place]).tobytes() != array.tobytes():
                views[place] = None  # a stride of 0 cannot hold the repaired values
    counts = []
    inputs: list[Array | None] = []
    layouts: list[Layout | None] = []
    for i, argument in enumerate(_arguments(entry, form, arrays)):
        tensors = argument if isinstance(argument, list) else [argument]
        counts.append(len(tensors))
        inputs += tensors
        layouts += [views.get((i, j)) for j in range(len(tensors))]
    expected = evaluate(space.operator, entry, inputs, counts, attrs, accuracy)
    outputs = tuple(Output(output.shape, output.dtype) for output in expected)
    call = Call(entry, tuple(inputs), copy.deepcopy(attrs), outputs)
    return GeneratedCase(
        call, tuple(layouts), tuple(counts), space.operator, expected, recipe, form, arrays
    )


def _layout(recipe: Recipe, form: Form, place: Place, shape: Shape) -> Layout | None:
    strides, count = recipe.strides[place[0]], len(tensors_of(form.inputs[place[0]]))
    if strides is Strides.CONTIGUOUS:
        return None
    # Not from the recipe's seed: recipes of one structure must have the same strides.
    salt = zlib.crc32(repr((recipe.shape, place[0], recipe.answers)).encode())
    # A kernel may judge a list by one of its tensors, so at times only the first or last is a view.
    if place[1] not in (range(count), range(count), [0], [count - 1])[salt >> 8 & 3]:
        return None
    layout = layout_for(strides, shape, salt + place[1])
    if layout and recipe.reversal:
        return reversed_layout(layout, shape, recipe.reversal)
    return layout


def _as_viewed(array: Array, layout: Layout | None) -> Array:
    """The values that a view can hold: along a stride of 0, they are all the first."""
    if layout and 0 in layout.strides:
        first = tuple(slice(None if stride else 1) for stride in layout.strides)
        array = np.broadcast_to(array[first], array.shape)
    return np.asarray(array, order="C")


def _arguments(entry: Entry, form: Form, arrays: Mapping[Place, Array]) -> Iterator[Any]:
    """For each input of the entry: an array, a list of them, or None."""
    for i, (tensor, slot) in enumerate(zip(entry.inputs, form.inputs, strict=True)):
        if tensor is None or slot is None:
            yield None
        elif isinstance(slot, Index):
            yield np.array(slot.values, DTYPES[tensor.dtype])
        else:
            yield (
                [arrays[i, j] for j in range(len(slot))] if isinstance(slot, list) else arrays[i, 0]
            )


def _placed(changes: Mapping[int, Any]) -> Iterator[tuple[Place, Array]]:
    for i, slot in changes.items():
        for j, values in enumerate(slot if isinstance(slot, list) else [slot]):
            yield (i, j), np.asarray(values)


def _wrapped_indices(form: Form, arrays: Mapping[Place, Array]) -> dict[Place, Array]:
    """Each input of indices, with the values that are out of range wrapped into it."""
    wrapped = {}
    for (i, j), array in arrays.items():
        if isinstance(slot := form.inputs[i], Indices) and array.size:
            size = np.minimum(slot.size, np.iinfo(array.dtype).max).astype(array.dtype)
            remainder = np.fmod if slot.negative else np.mod
            valid = (array < size) & (array >= (-size if slot.negative else 0))
            wrapped[i, j] = np.where(valid, array, remainder(array, size))
    return wrapped


def _repairs(
    context: Context, attrs: Mapping[str, Any], form: Form, arrays: Mapping[Place, Array]
) -> dict[Place, Array]:
    """The arrays that must change before any kernel is given this case."""
    valid = context.operator.domain.valid
    if valid is None:
        return {}
    arguments = list(_arguments(context.entry, form, arrays))
    with np.errstate(all="ignore"):
        return {
            place: np.broadcast_to(new, arrays[place].shape).astype(arrays[place].dtype, order="C")
            for place, new in _placed(context.call(valid, arguments, attrs))
        }


def _filled(space: Space, recipe: Recipe, form: Form) -> dict[Place, Array]:
    rng = np.random.default_rng(recipe.seed)
    attrs = {**recipe.attrs, **form.attrs}

    landmarks = cache(partial(space.landmarks, attrs))

    arrays: dict[Place, Array] = {}
    later = 1  # how many combinations of enumerated values the inputs to the right have
    for i, tensor in reversed(list(enumerate(space.entry.inputs))):
        if tensor is None:
            continue
        dtype, values = DTYPES[tensor.dtype], recipe.values[i]
        filler = Filler(rng, dtype, partial(landmarks, dtype), recipe.turn)
        for j, data in enumerate(tensors_of(form.inputs[i])):
            size = prod(data.shape)
            if values is Values.MIXED and i in space.data and size * _REACH < prod(recipe.shape):
                values = Values.ORDINARY
            period = SPECIALS if values is Values.CROSSED else 256**dtype.itemsize
            crosses = data.shape == recipe.shape and later * period <= size
            arrays[i, j] = filler.fill(values, size, later if crosses else 1).reshape(data.shape)
            if values in (Values.CROSSED, Values.EVERY) and i not in space.scalars:
                later *= period
            if values is Values.EACH and recipe.spot and size:
                others = filler.fill(Values.ORDINARY, size)
                others[recipe.spot.within(size)] = arrays[i, j].flat[0]
                arrays[i, j] = others.reshape(data.shape)
    if recipe.aim:
        _aim(space, recipe.aim, form, attrs, arrays, rng)
    return arrays


def _aim(
    space: Space,
    name: str,
    form: Form,
    attrs: Mapping[str, Any],
    arrays: dict[Place, Array],
    rng: np.random.Generator,
) -> None:
    if any(kind_of(array.dtype) is Kind.COMPLEX for array in arrays.values()):
        return
    aim, entry = space.operator.hints.aims[name], space.entry
    arrays |= _wrapped_indices(form, arrays)
    wide = {
        place: x if place[0] in space.indices else x.astype(float) for place, x in arrays.items()
    }
    arguments = [rng, *_arguments(entry, form, wide)]
    for place, values in _placed(Context(space.operator, entry).call(aim, arguments, attrs)):
        old = arrays.get(place)
        if old is None or not values.size:
            continue
        new = _cut_to(values, old.shape)
        if name == space.operator.hints.filler_aim or place[0] in space.indices:
            new = new if new.dtype == old.dtype else converted(new, old.dtype)
        elif new.dtype != old.dtype or new.dtype == np.float64:
            # Half stay where they were aimed, and the rest move to a neighbour.
            steps = np.asarray(rng.choice([-1, 0, 0, 1], old.shape))
            new = nudged(converted(new, old.dtype), steps)
        arrays[place] = new


def _cut_to(values: Array, shape: Shape) -> Array:
    """Broadcast to `shape`, taking the first value along the axes on which that is the smaller."""
    values = np.asarray(values[(0,) * (values.ndim - len(shape))])
    own = shape[len(shape) - values.ndim :]
    return np.broadcast_to(values[tuple(slice(1 if n == 1 else None) for n in own)], shape)
