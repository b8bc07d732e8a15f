"""A small pool of shapes, for backends that compile once for each shape.

Such a backend may compile for each setting of the attributes too. So every structure in the pool
meets the defaults and one other setting, and the remaining settings share two structures.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import log, prod

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.coverage import Aspect, Class, structure_classes
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.space import Space

#: Values are judged only where there is room for them, so no recipe moves onto a smaller shape.
_ROOMY = 64
_EMPTY, _SOME_VIEW = (Aspect.SHAPES, "empty"), (Aspect.LAYOUTS, "any view")


def pooled(space: Space, recipes: Sequence[Recipe], size: int) -> list[Recipe]:
    """The recipes moved onto at most `size` structures. Their values and attributes stay."""
    anchors = _anchors(space, recipes)[: max(size // 2, min(size, 2))]
    pool = _filled(space, recipes, anchors, size)
    shared = anchors[:2] or list(pool.values())[:1]
    settings: dict[str, str] = {}
    moved = []
    for turn, recipe in enumerate(recipes):
        host = pool.get(recipe.structure) or _host(recipe, list(pool.values()), anchors, turn)
        if recipe.attrs != space.defaults:
            setting = repr(recipe.attrs)
            if settings.setdefault(host.structure, setting) != setting:
                host = _host(recipe, shared, shared, turn)
        moved.append(_moved(recipe, host))
    return moved


def nearest(recipe: Recipe, moved: Sequence[Recipe]) -> Recipe:
    """A further recipe, on a structure that the pooled ones have with the same attributes."""
    hosts = [host for host in moved if host.attrs == recipe.attrs] or moved
    host = min(hosts, key=lambda host: _distance(host, recipe))
    return _moved(recipe, host)


def _moved(recipe: Recipe, host: Recipe) -> Recipe:
    recipe = replace(recipe, shape=host.shape, chosen=host.chosen, crossings=frozenset())
    return replace(recipe, strides=host.strides, reversal=host.reversal)


def _distance(host: Recipe, recipe: Recipe) -> float:
    return abs(log(max(prod(host.shape), 1) / max(prod(recipe.shape), 1)))


def left_out(space: Space, recipes: Sequence[Recipe], moved: Sequence[Recipe]) -> tuple[str, ...]:
    """The classes of case that the recipes exercise, and no longer do once they are pooled."""
    before, after = (
        set[Class]().union(*(_exercised(space, recipe) for recipe in some))
        for some in (recipes, moved)
    )
    return tuple(f"{aspect} {name}" for aspect, name in sorted(before - after - {_SOME_VIEW}))


def _enumerates(recipe: Recipe) -> bool:
    return Values.EVERY in recipe.values or Values.CROSSED in recipe.values


def _host(recipe: Recipe, pool: list[Recipe], anchors: list[Recipe], turn: int) -> Recipe:
    """A structure of about the recipe's size. Recipes take turns among several such."""
    elements = max(prod(recipe.shape), 1)
    distance = partial(_distance, recipe=recipe)
    # Enumerated values need all their room, which a broadcast input or view would take away.
    if _enumerates(recipe) and (room := [a for a in anchors if prod(a.shape) >= elements]):
        return min(room, key=distance)
    hosts = sorted([host for host in pool if prod(host.shape) >= _ROOMY] or pool, key=distance)
    alike = [host for host in hosts if elements / 4 <= prod(host.shape) <= 4 * max(elements, 4096)]
    return alike[turn % len(alike)] if alike else hosts[0]


def _anchors(space: Space, recipes: Sequence[Recipe]) -> list[Recipe]:
    """Room for everyday values, for every 16-bit value, past 2^20 elements, and for crossings.

    In most families the first three have rank 2, so that one graph of dynamic shapes serves them.
    """
    dense = [r for r in recipes if not r.drawn and set(r.strides) <= {Strides.CONTIGUOUS}]
    rank = len(space.fit((2, 2)))
    tailed = [r for r in dense if len(r.shape) == rank and _has_tails(r.shape)]
    # Arithmetic wants every input at its full size, and data movement wants something to move.
    pick = max if space.operator.meaning.moves else min
    groups: list[Iterable[Recipe]] = [
        [pick(tailed, key=_varied)] if tailed else [],
        [r for r in dense if Values.EVERY in r.values][:1],
        [r for r in dense if prod(r.shape) > 1 << 20][:1],
        filter(_enumerates, dense),
    ]
    return list({recipe.structure: recipe for group in groups for recipe in group}.values())


def _has_tails(shape: Shape) -> bool:
    return 512 < prod(shape) < 4096 and all(size % 2 and size > 4 for size in shape)


def _varied(recipe: Recipe) -> int:
    return sum(answer != choice.simplest() for choice, answer in recipe.chosen)


def _filled(
    space: Space, recipes: Sequence[Recipe], anchors: list[Recipe], size: int
) -> dict[str, Recipe]:
    """The anchors, and then whichever structure covers most classes that are still missing."""
    pool = {anchor.structure: anchor for anchor in anchors}
    spare = {recipe.structure: recipe for recipe in recipes if recipe.structure not in pool}
    classes = {key: _exercised(space, recipe) for key, recipe in (pool | spare).items()}
    covered = set[Class]().union(*(classes[key] for key in pool))
    while spare and len(pool) < size:
        gains = {key: sum(map(_weight, classes[key] - covered)) for key in spare}
        # Among equals, a structure that moves or broadcasts something tests more.
        best = max(spare, key=lambda key: (gains[key], _varied(spare[key])))
        if gains[best] or not covered:
            pool[best] = spare.pop(best)
            covered |= classes[best]
        else:  # every class has a shape: go round again with other shapes
            covered = set()
    return pool


def _exercised(space: Space, recipe: Recipe) -> set[Class]:
    """A tensor with no elements tests no tail, form or layout, whatever its shape says."""
    classes = {one for one in structure_classes(space, recipe) if one[0] is not Aspect.SIZES}
    if prod(recipe.shape) == 0:
        return classes & {_EMPTY}
    if prod(recipe.shape) == 1:
        return classes & {(Aspect.SHAPES, "one element"), (Aspect.RANKS, "0")}
    views = {name for aspect, name in classes if aspect is Aspect.LAYOUTS} - {Strides.CONTIGUOUS}
    return classes | {_SOME_VIEW} if views else classes


def _weight(one: Class) -> int:
    if one in (_EMPTY, _SOME_VIEW):
        return 5  # even a small pool should have these
    return 2 if one[0] is Aspect.SHAPES else 1
