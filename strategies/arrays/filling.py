"""The values of a case's inputs: first those of each input's class, and then the recipe's aim."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.context import Context
from opcert.reference.domain.forms import Form, Indices, Values
from opcert.reference.evaluation import STANDARD
from opcert.specs.dtypes import DTYPES, Array, Kind, Shape, kind_of
from opcert.strategies.arrays.places import Place, as_arguments, by_place
from opcert.strategies.arrays.seeding import generator_for
from opcert.strategies.arrays.values import SPECIAL_COUNT, ValueMaker, converted, nudged
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.constraints import entry_of, tensors_of
from opcert.strategies.valid.space import Space

#: An input gets no special values mixed in if each of its elements affects more results than this.
#: One NaN there would make much of a large case trivial, or open.
_MOST_RESULTS_AFFECTED = 1 << 14
#: Half of an aim's values stay where they were aimed, and the rest move to a neighbour.
_STEPS_FROM_AIM = [-1, 0, 0, 1]


def filled(space: Space, recipe: Recipe, form: Form) -> dict[Place, Array]:
    """An array for each tensor of values in the form."""
    rng = generator_for(recipe.seed)
    attrs = {**recipe.attrs, **form.attrs}
    arrays: dict[Place, Array] = {}
    # Inputs that enumerate their values count like the digits of a number, the last the fastest.
    # So each repeats a value once for every combination of the values of the later ones.
    later_combinations = 1
    for position, tensor in reversed(list(enumerate(space.entry.inputs))):
        if tensor is None:
            continue
        dtype = DTYPES[tensor.dtype]
        kind = recipe.values[position]
        maker = ValueMaker(rng, dtype, partial(space.landmarks, attrs, dtype), recipe.special_index)
        for item, data in enumerate(tensors_of(form.inputs[position])):
            size = prod(data.shape)
            affects_many = size * _MOST_RESULTS_AFFECTED < prod(recipe.shape)
            if kind is Values.MIXED and affects_many and position in space.data:
                kind = Values.ORDINARY

            enumerated = SPECIAL_COUNT if kind is Values.CROSSED else 256**dtype.itemsize
            has_room = data.shape == recipe.shape and later_combinations * enumerated <= size
            array = maker.make(kind, size, repeat=later_combinations if has_room else 1)
            if kind in (Values.CROSSED, Values.EVERY) and position not in space.scalars:
                later_combinations *= enumerated

            if kind is Values.EACH and recipe.spot and size:
                special = array[0]
                array = maker.make(Values.ORDINARY, size)
                array[recipe.spot.index_in(size)] = special
            arrays[position, item] = array.reshape(data.shape)

    if recipe.aim and not any(kind_of(x.dtype) is Kind.COMPLEX for x in arrays.values()):
        arrays |= _wrapped_indices(form, arrays)
        arrays |= _aimed(space, recipe.aim, form, attrs, arrays, rng)
    return arrays


def made_valid(
    space: Space,
    form: Form,
    attrs: Mapping[str, Any],
    arrays: Mapping[Place, Array],
    accuracy: Accuracy = STANDARD,
) -> dict[Place, Array]:
    """New arrays for those that no kernel may be given, such as integer divisors that hold a 0."""
    changed = _wrapped_indices(form, arrays)
    if valid := space.operator.domain.valid:
        entry = entry_of(space.entry, form)
        arguments = list(as_arguments(entry, form, {**arrays, **changed}))
        with np.errstate(all="ignore"):
            new_values = Context(space.operator, entry, accuracy).call(valid, arguments, attrs)
            for place, new in by_place(new_values):
                old = arrays[place]
                changed[place] = np.broadcast_to(new, old.shape).astype(old.dtype, order="C")
    return changed


def _wrapped_indices(form: Form, arrays: Mapping[Place, Array]) -> dict[Place, Array]:
    """Each input of indices, with the values that are out of range wrapped into it."""
    wrapped = {}
    for (position, item), array in arrays.items():
        slot = form.inputs[position]
        if isinstance(slot, Indices) and array.size:
            size = np.minimum(slot.size, np.iinfo(array.dtype).max).astype(array.dtype)
            lowest = -size if slot.negative else 0
            remainder = np.fmod(array, size) if slot.negative else np.mod(array, size)
            wrapped[position, item] = np.where((lowest <= array) & (array < size), array, remainder)
    return wrapped


def _aimed(
    space: Space,
    name: str,
    form: Form,
    attrs: Mapping[str, Any],
    arrays: Mapping[Place, Array],
    rng: np.random.Generator,
) -> dict[Place, Array]:
    """The arrays that one of the operator's aims changes, to make a hard case of these."""
    hints = space.operator.hints
    in_float64 = {
        (position, item): x if position in space.indices else x.astype(float)
        for (position, item), x in arrays.items()
    }
    arguments = [rng, *as_arguments(space.entry, form, in_float64)]
    new_values = Context(space.operator, space.entry).call(hints.aims[name], arguments, attrs)
    aimed = {}
    for (position, item), values in by_place(new_values):
        old = arrays.get((position, item))
        if old is None or not values.size:
            continue
        new = _to_shape(values, old.shape)
        # A float64 result is the aim's arithmetic. Any other in the input's dtype is meant exactly.
        is_computed = new.dtype != old.dtype or new.dtype == np.float64
        if new.dtype != old.dtype:
            new = converted(new, old.dtype)
        if is_computed and name != hints.filler_aim and position not in space.indices:
            new = nudged(new, np.asarray(rng.choice(_STEPS_FROM_AIM, old.shape)))
        aimed[position, item] = new
    return aimed


def _to_shape(values: Array, shape: Shape) -> Array:
    """An aim's values in an input's shape. Where that is broadcast, the first value is taken."""
    surplus_axes = values.ndim - len(shape)
    values = np.asarray(values[(0,) * surplus_axes])
    last_axes = shape[len(shape) - values.ndim :]
    first = tuple(slice(1) if size == 1 else slice(None) for size in last_axes)
    return np.broadcast_to(values[first], shape)
