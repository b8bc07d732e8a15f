"""The search for other values that fail with simpler attributes.

A fault may show on other values when an attribute changes. Round may be wrong on the tie 0.25 with
`decimals` = 1, and on 2.5 with the default. If shrinking kept the value 0.25, the attribute would
look needed. So this builds cases with fresh values and simpler attributes, and runs those.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.arrays.build import GeneratedCase, build
from opcert.strategies.recipe import Recipe
from opcert.strategies.shrinking.cutter import Cutter, PastDeadline
from opcert.strategies.shrinking.structure import shrink_structure
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.space import Space

#: How many of each attribute's listed values are tried.
_MOST_OPTIONS = 3
#: The most elements in a case of the search.
_MOST_ELEMENTS = 1 << 14
#: The most that such a case may cost. In a check, each of its elements may stand for a whole row.
_MOST_COST = 1 << 20
#: How many sets of fresh values a shape of several elements gets. Perhaps only one element can be
#: wrong, as in a tail, so many may be needed. The defaults are most worth finding, and get more.
_REFILLS, _REFILLS_AT_DEFAULTS = 6, 48
#: The search ends this long before the deadline, to leave time for the steps after it.
_SECONDS_IN_RESERVE = 3.0


def search_for_simpler_attrs(cutter: Cutter) -> None:
    """Tries fresh values with all attributes at their defaults, and then with one made simpler."""
    space = cutter.space
    if cutter.best.recipe.attrs == space.defaults or _search(cutter, space.defaults):
        return
    for name, options in space.options.items():
        attrs = cutter.best.recipe.attrs
        # The options are simplest first, so stop at the present value or at the first success.
        for option in options[:_MOST_OPTIONS]:
            if repr(option) == repr(attrs[name]) or _search(cutter, {**attrs, name: option}):
                break


def _search(cutter: Cutter, attrs: Mapping[str, Any]) -> bool:
    """Looks for fresh values that fail with these attributes, and shrinks that case.

    Returns True if it became the cutter's best case.
    """
    if not 0 < prod(cutter.shape) <= _MOST_ELEMENTS:
        return False
    for recipe in _fresh_recipes(cutter.space, cutter.best.recipe, attrs):
        if time.monotonic() > cutter.deadline - _SECONDS_IN_RESERVE:
            return False
        case = build(cutter.space, recipe, cutter.accuracy)
        wrong_index = cutter.fails(case)
        if wrong_index is not None:
            return _adopt_if_as_small(cutter, case, wrong_index)
    return False


def _fresh_recipes(space: Space, old: Recipe, attrs: Mapping[str, Any]) -> Iterator[Recipe]:
    """Recipes like the old one, with these attributes, for several classes of values and aims."""
    contents: list[tuple[Values, str | None]] = [
        (kind, None) for kind in (Values.LANDMARKS, Values.ORDINARY, Values.BITS)
    ]
    contents += [(Values.ORDINARY, aim) for aim in space.operator.hints.aims]
    shapes = [old.shape] * (_REFILLS_AT_DEFAULTS if attrs == space.defaults else _REFILLS)
    if prod(old.shape) == 1:  # the shape does not matter, so many values are tried at once
        long = space.nearest_shape((_MOST_ELEMENTS,))
        if space.family.cost(long) <= _MOST_COST:
            shapes = [long]
    for seed, shape in enumerate(shapes):
        formed = space.form(shape, replaying(old.answers))
        for kind, aim in contents:
            values = tuple(kind if i in space.data else kept for i, kept in enumerate(old.values))
            recipe = Recipe(formed.shape, formed.chosen, attrs, values, old.strides, aim, seed)
            yield replace(recipe, reversal=old.reversal)


def _adopt_if_as_small(cutter: Cutter, case: GeneratedCase, wrong_index: Shape) -> bool:
    """Shrinks another failing case, and makes it the best unless it stays larger.

    Returns True if it was adopted.
    """
    deadline = cutter.deadline - _SECONDS_IN_RESERVE
    other = Cutter(cutter.space, cutter.accuracy, case, wrong_index, cutter.fails, deadline)
    with suppress(PastDeadline):
        shrink_structure(other)
    # The best case is run again, since `shrink` must return the last one that was seen to fail.
    if other.best.elements > cutter.best.elements and cutter.fails(cutter.best) is not None:
        return False
    cutter.best, cutter.wrong_index = other.best, other.wrong_index
    return True
