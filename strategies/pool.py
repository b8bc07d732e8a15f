"""A small pool of shapes, for backends that compile once for each shape.

A recipe's *structure* is its shape, form and layouts. The pool is a few recipes, the *hosts*. Every
other recipe is *moved*: it keeps its values and attributes, and takes a host's structure. The
*anchors* are the hosts that are chosen first, because they are large enough for the cases that test
values. The others are chosen to cover the most classes of case (coverage.py).

Such a backend may compile for each setting of the attributes too. So each structure runs with the
default attributes and with one other setting. All further settings share two structures.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import log, prod

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.coverage import EMPTY, ONE_ELEMENT, Aspect, Class, structure_classes
from opcert.strategies.factors.sizes import LARGE
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.space import Space

#: A host with fewer elements takes no other recipes, since it has no room for their values.
_LEAST_HOST = 64
#: A host is of about the size of a recipe if their numbers of elements are within this factor.
_SIZE_FACTOR = 4
#: A recipe with fewer elements may take any host that one of this size could.
_CHEAP = 4096
_EMPTY: Class = Aspect.SHAPES, EMPTY
_ANY_VIEW: Class = Aspect.LAYOUTS, "any view"


def pooled(space: Space, recipes: Sequence[Recipe], size: int) -> list[Recipe]:
    """The recipes moved onto at most `size` structures. Their values and attributes stay."""
    most_anchors = max(size // 2, min(size, 2))  # half of the pool, but two if there is room
    anchors = _anchors(space, recipes)[:most_anchors]
    pool = _filled_pool(space, recipes, anchors, size)
    hosts = list(pool.values())
    shared_hosts = anchors[:2] or hosts[:1]
    setting_of_structure: dict[str, str] = {}
    moved = []
    for turn, recipe in enumerate(recipes):
        host = pool.get(recipe.structure) or _host_for(recipe, hosts, anchors, turn)
        if recipe.attrs != space.defaults:
            setting = repr(recipe.attrs)
            # If this host already has another setting, use one of the shared hosts instead.
            if setting_of_structure.setdefault(host.structure, setting) != setting:
                host = _host_for(recipe, shared_hosts, shared_hosts, turn)
        moved.append(_moved(recipe, host))
    return moved


def nearest(recipe: Recipe, moved: Sequence[Recipe]) -> Recipe:
    """One more recipe, moved onto a structure that is already compiled for its attributes."""
    hosts = [host for host in moved if host.attrs == recipe.attrs] or moved
    return _moved(recipe, min(hosts, key=partial(_distance, recipe)))


def left_out(space: Space, recipes: Sequence[Recipe], moved: Sequence[Recipe]) -> tuple[str, ...]:
    """The classes of case that the recipes exercise, and no longer do once they are pooled."""
    lost = _exercised_by_any(space, recipes) - _exercised_by_any(space, moved) - {_ANY_VIEW}
    return tuple(f"{aspect} {name}" for aspect, name in sorted(lost))


def _moved(recipe: Recipe, host: Recipe) -> Recipe:
    """The recipe with the host's structure. It then counts toward no crossing."""
    return replace(
        recipe,
        shape=host.shape,
        chosen=host.chosen,
        strides=host.strides,
        reversal=host.reversal,
        crossings=frozenset(),
    )


def _distance(recipe: Recipe, host: Recipe) -> float:
    """How far apart the numbers of elements are, on a logarithmic scale."""
    return abs(log(max(prod(host.shape), 1) / max(prod(recipe.shape), 1)))


def _enumerates_values(recipe: Recipe) -> bool:
    """Whether the recipe lists every bit pattern, or every combination of special values."""
    return Values.EVERY in recipe.values or Values.CROSSED in recipe.values


def _host_for(recipe: Recipe, hosts: list[Recipe], anchors: list[Recipe], turn: int) -> Recipe:
    """A host of about the recipe's size. Where there are several, they take turns."""
    elements = max(prod(recipe.shape), 1)
    distance = partial(_distance, recipe)
    # Enumerated values need all their room, which a broadcast input or view would take away.
    if _enumerates_values(recipe):
        large_enough = [anchor for anchor in anchors if prod(anchor.shape) >= elements]
        if large_enough:
            return min(large_enough, key=distance)
    roomy = [host for host in hosts if prod(host.shape) >= _LEAST_HOST]
    nearest_first = sorted(roomy or hosts, key=distance)
    least = elements / _SIZE_FACTOR
    most = max(elements, _CHEAP) * _SIZE_FACTOR
    alike = [host for host in nearest_first if least <= prod(host.shape) <= most]
    return alike[turn % len(alike)] if alike else nearest_first[0]


def _anchors(space: Space, recipes: Sequence[Recipe]) -> list[Recipe]:
    """The hosts that every pool should have, the most important first.

    They are for ordinary values, for every bit pattern, for more than 2^20 elements, and for the
    other recipes that enumerate values. In most families the first three have rank 2, so that one
    graph of dynamic shapes serves them.
    """
    contiguous = [r for r in recipes if not r.drawn and set(r.strides) <= {Strides.CONTIGUOUS}]
    rank = len(space.nearest_shape((2, 2)))  # 2, or the nearest valid rank
    anchors = []
    everyday = [r for r in contiguous if len(r.shape) == rank and _is_modest_with_tails(r.shape)]
    if everyday:
        # For arithmetic, take the simplest answers, so that no input is broadcast. For data
        # movement, take the least simple, so that the case is not a plain copy.
        pick = max if space.operator.meaning.moves else min
        anchors.append(pick(everyday, key=_varied_answers))
    anchors += [r for r in contiguous if Values.EVERY in r.values][:1]
    anchors += [r for r in contiguous if prod(r.shape) > LARGE][:1]
    anchors += filter(_enumerates_values, contiguous)
    return list({anchor.structure: anchor for anchor in anchors}.values())


def _is_modest_with_tails(shape: Shape) -> bool:
    """Whether a shape is cheap, has room for many values, and has a tail on every axis."""
    return 512 < prod(shape) < 4096 and all(size % 2 == 1 and size > 4 for size in shape)


def _varied_answers(recipe: Recipe) -> int:
    """How many of the recipe's answers are not the simplest."""
    return sum(answer != choice.simplest() for choice, answer in recipe.chosen)


def _filled_pool(
    space: Space, recipes: Sequence[Recipe], anchors: list[Recipe], size: int
) -> dict[str, Recipe]:
    """The hosts by structure: the anchors, and then whichever adds most classes of case."""
    pool = {anchor.structure: anchor for anchor in anchors}
    spare = {recipe.structure: recipe for recipe in recipes if recipe.structure not in pool}
    classes = {structure: _exercised(space, recipe) for structure, recipe in spare.items()}
    covered = _exercised_by_any(space, anchors)
    while spare and len(pool) < size:
        gains = {structure: sum(map(_weight, classes[structure] - covered)) for structure in spare}
        # Among equals, a structure that moves or broadcasts something tests more.
        best = max(spare, key=lambda key: (gains[key], _varied_answers(spare[key])))
        if gains[best] or not covered:
            pool[best] = spare.pop(best)
            covered |= classes[best]
        else:  # every class is covered, so start again and cover each with a second shape
            covered = set()
    return pool


def _exercised_by_any(space: Space, recipes: Iterable[Recipe]) -> set[Class]:
    return set[Class]().union(*(_exercised(space, recipe) for recipe in recipes))


def _exercised(space: Space, recipe: Recipe) -> set[Class]:
    """The classes of structure that a recipe tests. Those of size are omitted, as too many."""
    classes = structure_classes(space, recipe)
    # A tensor of one element or none tests no tail, form or layout, whatever its shape says.
    if prod(recipe.shape) == 0:
        return classes & {_EMPTY}
    if prod(recipe.shape) == 1:
        return classes & {(Aspect.SHAPES, ONE_ELEMENT), (Aspect.RANKS, "0")}
    if any(aspect is Aspect.LAYOUTS and name != Strides.CONTIGUOUS for aspect, name in classes):
        classes.add(_ANY_VIEW)
    return {(aspect, name) for aspect, name in classes if aspect is not Aspect.SIZES}


def _weight(case_class: Class) -> int:
    """How much it is worth to add this class to the pool."""
    if case_class in (_EMPTY, _ANY_VIEW):
        return 5  # even a small pool should have these
    aspect, _ = case_class
    return 2 if aspect is Aspect.SHAPES else 1
