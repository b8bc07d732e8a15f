"""The classes of case that a recipe belongs to, as they are recorded in a result.

A *class* is a named property of a case, such as having an axis of size 1. A report lists the
classes that a test covered, under one heading for each `Aspect`.
"""

from collections.abc import Callable, Iterator, Sequence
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
    return {*_shape_classes(recipe.shape), *_other_structure_classes(space, [recipe])}


def content_classes(space: Space, recipe: Recipe) -> set[Class]:
    """The classes of a recipe's values, attributes and scalar inputs."""
    return set(_content_classes(space, [recipe]))


def classes_covered(space: Space, cases: Sequence[tuple[Recipe, Sequence[Shape]]]) -> set[Class]:
    """All the classes of some cases, each given as its recipe and the shapes of its tensors.

    A recipe's main shape need not be that of a tensor. So a class of shape counts only if the main
    shape and some tensor both have it.
    """
    recipes = [recipe for recipe, _ in cases]
    of_shapes = (
        (Aspect.SHAPES, name)
        for name, holds in _SHAPE_CLASSES.items()
        if any(holds(recipe.shape) and any(map(holds, shapes)) for recipe, shapes in cases)
    )
    others = _other_structure_classes(space, recipes)
    return {*of_shapes, *others, *_content_classes(space, recipes)}


def _other_structure_classes(space: Space, recipes: Sequence[Recipe]) -> Iterator[Class]:
    """The classes of rank, size, layout and form that any of the recipes has."""
    for rank in {len(recipe.shape) for recipe in recipes}:
        yield Aspect.RANKS, str(rank)
    # Each named dimension has a class of size, or else the last axis has.
    shapes = [recipe.shape for recipe in recipes if 0 not in recipe.shape]
    for k, name in enumerate(reversed(space.family.names or ("last axis",)), start=1):
        for size in {shape[-k] for shape in shapes if len(shape) >= k}:
            yield Aspect.SIZES, f"{name} {_size_class(size)}"
    layouts = {recipe.strides[i] for recipe in recipes for i in space.data}
    for layout in layouts | {recipe.reversal for recipe in recipes if recipe.reversal}:
        yield Aspect.LAYOUTS, str(layout)
    for chosen in {chosen for recipe in recipes for chosen in recipe.chosen}:
        yield from _form_classes(chosen)


def _content_classes(space: Space, recipes: Sequence[Recipe]) -> Iterator[Class]:
    for values, aim in {(recipe.values, recipe.aim) for recipe in recipes}:
        yield from ((Aspect.VALUES, str(values[i])) for i in space.data)
        if aim:
            yield Aspect.VALUES, aim
        for i in space.scalars:
            if tensor := space.entry.inputs[i]:
                yield Aspect.ATTRIBUTES, f"{tensor.name or i} {values[i]}"
    if any(len(options) > 1 for options in space.options.values()):
        for recipe in recipes:
            changed = [name for name, x in recipe.attrs.items() if x != space.defaults[name]]
            yield Aspect.ATTRIBUTES, " + ".join(changed) or "defaults"


@lru_cache(maxsize=1 << 12)
def _form_classes(chosen: Chosen) -> list[Class]:
    """The class of an answer to a shape family's question: the simplest, or any other."""
    choice, answer = chosen
    if choice.kind is ChoiceKind.PERMUTATION and len(answer) < 2:
        return []  # there is nothing to permute
    how = "plain" if answer == choice.simplest() else "varied"
    return [(Aspect.FORMS, f"{choice.name} {how}")]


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
    return [(Aspect.SHAPES, name) for name, holds in _SHAPE_CLASSES.items() if holds(shape)]


def _has_equal_sizes(shape: Shape) -> bool:
    long = [n for n in shape if n > 1]
    return len(long) > 1 and len(set(long)) == 1


def _tiled(shape: Shape) -> list[int]:
    return [n for n in shape if n >= _SHORTEST_TILED_AXIS]


#: The name of every class of shape, and whether a shape belongs to it.
_SHAPE_CLASSES: dict[str, Callable[[Shape], bool]] = {
    EMPTY: lambda shape: 0 in shape,
    ONE_ELEMENT: lambda shape: prod(shape) == 1,
    "unit axis": lambda shape: 1 in shape and max(shape) > 1,
    "equal sizes": _has_equal_sizes,
    "2^k": lambda shape: any(n.bit_count() == 1 for n in _tiled(shape)),
    "2^k + 1": lambda shape: any((n - 1).bit_count() == 1 for n in _tiled(shape)),
    "2^k - 1": lambda shape: any((n + 1).bit_count() == 1 for n in _tiled(shape)),
    "tails on two axes": lambda shape: sum(n % _VECTOR_LANES > 0 for n in _tiled(shape)) > 1,
    "axis past 2^16": lambda shape: max(shape, default=0) > 1 << 16,
    "past 2^16 elements": lambda shape: prod(shape) > 1 << 16,
    "past 2^20 elements": lambda shape: prod(shape) > 1 << 20,
    "past 2^24 elements": lambda shape: prod(shape) > 1 << 24,
    "past 2^31 elements": lambda shape: prod(shape) > 1 << 31,
}
