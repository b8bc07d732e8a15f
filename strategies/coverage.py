"""The classes of case that a recipe belongs to, as they are recorded in a result."""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from math import prod

from opcert.specs.dtypes import Shape
from opcert.strategies.factors.sizes import SPANS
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


Class = tuple[Aspect, str]


def structure_classes(space: Space, recipe: Recipe) -> set[Class]:
    classes = {(Aspect.RANKS, str(len(recipe.shape)))}
    classes |= {(Aspect.SHAPES, name) for name in _shape_classes(recipe.shape)}
    classes |= {(Aspect.SIZES, name) for name in _size_classes(space, recipe.shape)}
    classes |= {(Aspect.LAYOUTS, str(recipe.strides[i])) for i in space.data}
    if recipe.reversal:
        classes.add((Aspect.LAYOUTS, str(recipe.reversal)))
    return classes | {
        (Aspect.FORMS, f"{choice.name} {'plain' if answer == choice.simplest() else 'varied'}")
        for choice, answer in recipe.chosen
        if choice.kind is not ChoiceKind.PERMUTATION or len(answer) > 1
    }


def present_in(classes: set[Class], shapes: Iterable[Shape]) -> set[Class]:
    """Without the kinds of shape that no tensor has, as a form may alter its main shape."""
    real = {name for shape in shapes for name in _shape_classes(shape)}
    return {one for one in classes if one[0] is not Aspect.SHAPES or one[1] in real}


def content_classes(space: Space, recipe: Recipe) -> set[Class]:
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
    names = space.operator.domain.shapes.names or ("last axis",)
    own = zip(names[::-1], shape[::-1], strict=False) if all(shape) else ()
    return {f"{name} {_size_class(size)}" for name, size in own}


@lru_cache(maxsize=1 << 12)
def _size_class(size: int) -> str:
    if size == 1 or size > SPANS[-1].high:
        return "of 1" if size == 1 else f"past {SPANS[-1].high:,}"
    return next(f"of {low:,} to {high:,}" for low, high in SPANS if size <= high)


@lru_cache(maxsize=1 << 12)
def _shape_classes(shape: Shape) -> list[str]:
    size, long = prod(shape), [n for n in shape if n > 1]
    tiled = [n for n in shape if n >= 15]
    facts = {
        "empty": size == 0,
        "one element": size == 1,
        "unit axis": 1 in shape and bool(long),
        "equal sizes": len(long) > 1 and len(set(long)) == 1,
        "2^k": any(n.bit_count() == 1 for n in tiled),
        "2^k + 1": any((n - 1).bit_count() == 1 for n in tiled),
        "2^k - 1": any((n + 1).bit_count() == 1 for n in tiled),
        "tails on two axes": sum(n % 8 > 0 for n in tiled) > 1,
        "axis past 2^16": max(shape, default=0) > 1 << 16,
        **{f"past 2^{k} elements": size > 1 << k for k in (16, 20, 24, 31)},
    }
    return [name for name, holds in facts.items() if holds]
