"""The values of a case's inputs: first those of each input's class, and then the recipe's aim.

A *class* is a kind of values, such as `ordinary` or `huge`, and values.py makes them. An *aim* is a
function of the operator's that then changes them into a hard case, such as x2 = -x1 for Add. Arrays
are keyed by `Place`: (the input's position in the entry, its item in a list of tensors).
"""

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
#: Each value from an aim is moved by one of these steps, in ULP, so that its neighbours are tested.
_STEPS_FROM_AIM = [-1, 0, 0, 1]


def filled(space: Space, recipe: Recipe, form: Form) -> dict[Place, Array]:
    """An array for each tensor of values in the form."""
    rng = generator_for(recipe.seed)
    attrs = {**recipe.attrs, **form.attrs}
    arrays: dict[Place, Array] = {}
    # The classes CROSSED and EVERY list all their values in order, and two such inputs must give
    # every pair. So they count like digits, the last input the fastest: x = 0 0 1 1, y = 0 1 0 1.
    # `later_combinations` is how many times this input repeats each value.
    later_combinations = 1
    for position, tensor in reversed(list(enumerate(space.entry.inputs))):
        to_fill = tensors_of(form.inputs[position])
        if not (tensor and to_fill):
            continue
        dtype = DTYPES[tensor.dtype]
        kind = recipe.values[position]
        maker = ValueMaker(rng, dtype, partial(space.landmarks, attrs, dtype), recipe.special_index)
        for item, data in enumerate(to_fill):
            size = prod(data.shape)
            affects_many = size * _MOST_RESULTS_AFFECTED < prod(recipe.shape)
            if kind is Values.MIXED and affects_many and position in space.data:
                kind = Values.ORDINARY

            # How many values the input lists, and whether it is large enough for every combination.
            enumerated = SPECIAL_COUNT if kind is Values.CROSSED else 256**dtype.itemsize
            has_room = data.shape == recipe.shape and later_combinations * enumerated <= size
            array = maker.make(kind, size, repeat=later_combinations if has_room else 1)
            if kind in (Values.CROSSED, Values.EVERY) and position not in space.scalars:
                later_combinations *= enumerated

            # The special value goes to one spot only, among ordinary values.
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
    """Replacements for arrays that no kernel may be given, such as integer divisors with a 0.

    Indices are wrapped into range, and then the operator's `valid` function is applied. The result
    has only the arrays that these two steps gave.
    """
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
    """Applies the operator's aim `name` to the arrays, and returns those that it changes."""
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
        # An aim computes in float64, and its results are rounded and then moved by up to 1 ULP. If
        # it returns the input's own dtype instead, it means those exact values, and they are kept.
        is_computed = new.dtype != old.dtype or new.dtype == np.float64
        if new.dtype != old.dtype:
            new = converted(new, old.dtype)
        if is_computed and name != hints.filler_aim and position not in space.indices:
            new = nudged(new, np.asarray(rng.choice(_STEPS_FROM_AIM, old.shape)))
        aimed[position, item] = new
    return aimed


def _to_shape(values: Array, shape: Shape) -> Array:
    """An aim's values in an input's shape. Where the input lacks an axis, index 0 is taken."""
    surplus_axes = values.ndim - len(shape)
    values = np.asarray(values[(0,) * surplus_axes])
    last_axes = shape[len(shape) - values.ndim :]
    first = tuple(slice(1) if size == 1 else slice(None) for size in last_axes)
    return np.broadcast_to(values[first], shape)
