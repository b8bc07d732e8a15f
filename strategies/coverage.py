"""The classes of case that a recipe belongs to, as they are recorded in a result."""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from math import prod

from opcert.specs.dtypes import Shape
from opcert.strategies.factors.sizes import SIZE_CLASSES
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.choices import ChoiceKind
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
    classes = {(Aspect.RANKS, str(len(recipe.shape)))}
    classes |= {(Aspect.SHAPES, name) for name in _shape_classes(recipe.shape)}
    classes |= {(Aspect.SIZES, name) for name in _size_classes(space, recipe.shape)}
    classes |= {(Aspect.LAYOUTS, str(recipe.strides[i])) for i in space.data}
    if recipe.reversal:
        classes.add((Aspect.LAYOUTS, str(recipe.reversal)))
    for choice, answer in recipe.chosen:
        if choice.kind is ChoiceKind.PERMUTATION and len(answer) < 2:
            continue  # there is nothing to permute
        how = "plain" if answer == choice.simplest() else "varied"
        classes.add((Aspect.FORMS, f"{choice.name} {how}"))
    return classes


def present_in(classes: set[Class], shapes: Iterable[Shape]) -> set[Class]:
    """The classes, less those of shape that no tensor has: a form may alter its main shape."""
    present = {name for shape in shapes for name in _shape_classes(shape)}
    return {
        (aspect, name) for aspect, name in classes if aspect is not Aspect.SHAPES or name in present
    }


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


def _size_classes(space: Space, shape: Shape) -> set[str]:
    """The class of size of each named dimension, or else that of the last axis."""
    if 0 in shape:
        return set()
    names = space.family.names or ("last axis",)
    last_axes = zip(reversed(names), reversed(shape), strict=False)
    return {f"{name} {_size_class(size)}" for name, size in last_axes}


@lru_cache(maxsize=1 << 12)
def _size_class(size: int) -> str:
    if size == 1:
        return "of 1"
    for low, high, _ in SIZE_CLASSES:
        if size <= high:
            return f"of {low:,} to {high:,}"
    return f"past {SIZE_CLASSES[-1].high:,}"


@lru_cache(maxsize=1 << 12)
def _shape_classes(shape: Shape) -> list[str]:
    size = prod(shape)
    long = [n for n in shape if n > 1]
    tiled = [n for n in shape if n >= _SHORTEST_TILED_AXIS]
    with_tails = [n for n in tiled if n % _VECTOR_LANES]
    facts = {
        EMPTY: size == 0,
        ONE_ELEMENT: size == 1,
        "unit axis": 1 in shape and bool(long),
        "equal sizes": len(long) > 1 and len(set(long)) == 1,
        "2^k": any(n.bit_count() == 1 for n in tiled),
        "2^k + 1": any((n - 1).bit_count() == 1 for n in tiled),
        "2^k - 1": any((n + 1).bit_count() == 1 for n in tiled),
        "tails on two axes": len(with_tails) > 1,
        "axis past 2^16": max(shape, default=0) > 1 << 16,
        **{f"past 2^{k} elements": size > 1 << k for k in (16, 20, 24, 31)},
    }
    return [name for name, holds in facts.items() if holds]
