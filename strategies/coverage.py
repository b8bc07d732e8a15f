"""The classes of case that a recipe belongs to, as they are recorded in a result.

A *class* is a named property of a case, such as having an axis of size 1. A report lists the
classes that a test covered, under one heading for each `Aspect`.
"""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from math import prod

from opcert.specs.dtypes import Shape
from opcert.strategies.factors.sizes import SIZE_CLASSES
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.choices import ChoiceKind, Chosen
from opcert.strategies.valid.space import Space


class Aspect(StrEnum):
    RANKS = "ranks"
    SHAPES = "shapes"
    SIZES = "sizes"
    FORMS = "forms"
    LAYOUTS = "layouts"
    VALUES = "values"
    ATTRIBUTES = "attributes"
    CROSSINGS = "crossings"


#: A class of case, such as (Aspect.SHAPES, "unit axis").
Class = tuple[Aspect, str]

#: The names of two classes of shape.
EMPTY, ONE_ELEMENT = "empty", "one element"

#: One short of a tile of 16. A shorter axis says nothing of tiles and tails.
_SHORTEST_TILED_AXIS = 15
_VECTOR_LANES = 8


def structure_classes(space: Space, recipe: Recipe) -> set[Class]:
    """The classes of a recipe's shape, layouts and form."""
    classes = {*_shape_classes(recipe.shape), *_size_classes(space.family.names, recipe.shape)}
    classes.add((Aspect.RANKS, str(len(recipe.shape))))
    for i in space.data:
        classes.add((Aspect.LAYOUTS, str(recipe.strides[i])))
    if recipe.reversal:
        classes.add((Aspect.LAYOUTS, str(recipe.reversal)))
    for chosen in recipe.chosen:
        classes.update(_form_classes(chosen))
    return classes


@lru_cache(maxsize=1 << 12)
def _form_classes(chosen: Chosen) -> list[Class]:
    """The class of an answer to a shape family's question: the simplest, or any other."""
    choice, answer = chosen
    if choice.kind is ChoiceKind.PERMUTATION and len(answer) < 2:
        return []  # there is nothing to permute
    how = "plain" if answer == choice.simplest() else "varied"
    return [(Aspect.FORMS, f"{choice.name} {how}")]


def present_in(classes: set[Class], shapes: Iterable[Shape]) -> set[Class]:
    """The classes, without each class of shape that none of these tensor shapes has.

    A recipe's classes come from its main shape, but the actual tensors may have other shapes.
    """
    return classes - _EVERY_SHAPE_CLASS.difference(*map(_shape_classes, shapes))


def content_classes(space: Space, recipe: Recipe) -> set[Class]:
    """The classes of a recipe's values, attributes and scalar inputs."""
    classes = {(Aspect.VALUES, str(recipe.values[i])) for i in space.data}
    if recipe.aim:
        classes.add((Aspect.VALUES, recipe.aim))
    changed = [name for name, value in recipe.attrs.items() if value != space.defaults[name]]
    if any(len(options) > 1 for options in space.options.values()):
        classes.add((Aspect.ATTRIBUTES, " + ".join(changed) or "defaults"))
    for i in space.scalars:
        if tensor := space.entry.inputs[i]:
            classes.add((Aspect.ATTRIBUTES, f"{tensor.name or i} {recipe.values[i]}"))
    return classes


def _size_classes(names: tuple[str, ...], shape: Shape) -> list[Class]:
    """The class of size of each named dimension, or else that of the last axis."""
    if 0 in shape:
        return []
    last_axes = zip(reversed(names or ("last axis",)), reversed(shape), strict=False)
    return [(Aspect.SIZES, f"{name} {_size_class(size)}") for name, size in last_axes]


@lru_cache(maxsize=1 << 12)
def _size_class(size: int) -> str:
    if size == 1:
        return "of 1"
    for low, high, _ in SIZE_CLASSES:
        if size <= high:
            return f"of {low:,} to {high:,}"
    return f"past {SIZE_CLASSES[-1].high:,}"


@lru_cache(maxsize=1 << 12)
def _shape_classes(shape: Shape) -> list[Class]:
    return [(Aspect.SHAPES, name) for name, holds in _facts_of(shape).items() if holds]


def _facts_of(shape: Shape) -> dict[str, bool]:
    """The name of every class of shape, and whether this shape belongs to it."""
    size = prod(shape)
    long = [n for n in shape if n > 1]
    tiled = [n for n in shape if n >= _SHORTEST_TILED_AXIS]
    with_tails = [n for n in tiled if n % _VECTOR_LANES]
    return {
        EMPTY: size == 0,
        ONE_ELEMENT: size == 1,
        "unit axis": 1 in shape and bool(long),
        "equal sizes": len(long) > 1 and len(set(long)) == 1,
        "2^k": any(n.bit_count() == 1 for n in tiled),
        "2^k + 1": any((n - 1).bit_count() == 1 for n in tiled),
        "2^k - 1": any((n + 1).bit_count() == 1 for n in tiled),
        "tails on two axes": len(with_tails) > 1,
        "axis past 2^16": max(shape, default=0) > 1 << 16,
        "past 2^16 elements": size > 1 << 16,
        "past 2^20 elements": size > 1 << 20,
        "past 2^24 elements": size > 1 << 24,
        "past 2^31 elements": size > 1 << 31,
    }


# Any shape gives all the names.
_EVERY_SHAPE_CLASS: set[Class] = {(Aspect.SHAPES, name) for name in _facts_of(())}
