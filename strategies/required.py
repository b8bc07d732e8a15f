"""The few cases without which a pass would be no evidence. They run first, in this order.

Each `Requirement` has several recipes. The later ones are fallbacks, for when the reference refuses
a case, the kernel is too slow for it, or too few of its elements can be judged. A *cost* is a
number of elements, as the operator's shape family counts them.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import Shape
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import replaying
from opcert.strategies.valid.space import Space

# In these lists, each later shape is a fallback for the earlier ones.
#: The size of every leading axis, and then the sizes of the last three.
_WITH_TAILS = ((3, 19, 37, 67), (3, 67, 37, 19), (3, 37, 37, 37), (3, 5, 9, 19), (2, 4, 4, 4))
_IN_TILES = ((2, 128, 128, 128), (2, 64, 64, 64), (2, 32, 32, 32), (2, 16, 16, 16), (2, 4, 4, 4))
#: The same two lists for rank 1, where a kernel's blocks are longer.
_VECTORS_WITH_TAILS = ((2051,), (67,), (4,))
_VECTORS_IN_TILES = ((4096,), (128,), (4,))
#: The size of every axis of a tiny case.
_TINY_SIZES = (1, 2, 4, 16, 64)

#: Leading axes are cut until a case costs no more than this: in a check of one kernel, and in each
#: of the many tests of a library.
COST_IN_A_CHECK, COST_IN_A_LIBRARY = 1 << 19, 1 << 14
#: An aim works on float64 copies of every input, so a case that costs more than this has no aim.
_LARGEST_AIMED = 1 << 24


@dataclass(frozen=True)
class Requirement:
    """A kind of case that a test must judge."""

    #: For reports, as in "the case with scale=2".
    name: str
    #: These are tried in order, until one gives a result that counts as evidence.
    recipes: Sequence[Recipe]
    #: Whether the user stated the shape, so that no other will do.
    is_stated: bool = False


def requirements_of(space: Space, seed: int, most_cost: int) -> list[Requirement]:
    """The required cases of an entry. All but the stated sizes are cut to cost `most_cost`.

    They are a tiny case, one with tails, one of whole tiles, one for each listed value of each
    attribute, and one for each size that the user stated.
    """
    salt = zlib.crc32(f"{space.entry.bin_filename} {seed}".encode())
    # The rank has room for the named axes, such as (m, k, n), and for one batch axis before them.
    axes_with_a_batch = max(len(space.family.names) + 1, 2)
    rank = len(space.nearest_shape((2,) * axes_with_a_batch))

    def cut_to_cost(shapes: Sequence[Shape]) -> list[Shape]:
        return [_within_cost(space, _of_rank(shape, rank), most_cost) for shape in shapes]

    tails = cut_to_cost(_VECTORS_WITH_TAILS if rank == 1 else _WITH_TAILS)
    tiles = cut_to_cost(_VECTORS_IN_TILES if rank == 1 else _IN_TILES)
    tiny = cut_to_cost([(size,) for size in _TINY_SIZES])

    def recipes(shapes: Sequence[Shape], attrs: Mapping[str, Any] | None = None) -> list[Recipe]:
        return [ordinary(space, shape, salt, attrs) for shape in dict.fromkeys(shapes)]

    general = [
        Requirement("a tiny case", recipes(tiny)),
        Requirement("a case with tails", recipes(tails + tiny)),
        Requirement("a case of whole tiles", recipes(tiles + tiny)),
    ]
    for name, options in space.options.items():
        for value in options[1:]:
            with_value = recipes(tails + tiny, {name: value})
            general.append(Requirement(f"the case with {name}={value!r}", with_value))
    stated = [_stated_size(space, shape, salt) for shape in space.family.stated]
    return [required for required in general if not _is_a_stated_case(space, required)] + stated


def ordinary(
    space: Space, shape: Shape, seed: int, attrs: Mapping[str, Any] | None = None
) -> Recipe:
    """A recipe of contiguous inputs and everyday values. Attributes not given have the default."""
    attrs = attrs or {}
    # A shape family may choose an attribute itself, by a question of that name. The answer is then
    # the index of the wanted value.
    answers = {name: (space.options[name].index(value),) for name, value in attrs.items()}
    formed = space.form(shape, replaying(answers))
    positions = range(len(space.entry.inputs))
    is_aimed = space.family.cost(formed.shape) <= _LARGEST_AIMED
    return Recipe(
        formed.shape,
        formed.chosen,
        attrs={**space.defaults, **attrs},
        values=tuple(Values.BITS if i in space.indices else Values.ORDINARY for i in positions),
        strides=(Strides.CONTIGUOUS,) * len(positions),
        aim=space.operator.hints.filler_aim if is_aimed else None,
        seed=seed,
        may_repeat=True,
    )


def _is_a_stated_case(space: Space, requirement: Requirement) -> bool:
    """Whether a stated size already meets a requirement, as it does where every size is fixed."""
    return all(
        recipe.shape in space.family.stated and recipe.attrs == space.defaults
        for recipe in requirement.recipes
    )


def _stated_size(space: Space, shape: Shape, seed: int) -> Requirement:
    """The requirement for a shape that the user stated.

    It has recipes of other values in reserve. On ordinary ones, a logarithm may give only NaN, and
    a long sum may cancel.
    """
    first = ordinary(space, shape, seed)
    reserves = [Values.WHOLE, Values.NEAR_ONE]
    if first.aim:
        reserves.insert(0, Values.ORDINARY)
    recipes = [first]
    for kind in reserves:
        values = tuple(old if i in space.indices else kind for i, old in enumerate(first.values))
        recipes.append(replace(first, values=values, aim=None))

    names = space.family.names
    named_sizes = zip(names, shape[-len(names) :], strict=False)
    sizes = ", ".join(f"{name}={size}" for name, size in named_sizes)
    name = f"the stated size ({sizes})" if sizes else "the stated size"
    return Requirement(name, recipes, is_stated=True)


def _of_rank(sizes: Shape, rank: int) -> Shape:
    """The last `rank` of the sizes, with the first repeated if there are too few.

    (3, 19, 37, 67) gives (37, 67) at rank 2, and (3, 3, 19, 37, 67) at rank 5.
    """
    padded = (sizes[0],) * rank + sizes[1:]
    return padded[len(padded) - rank :]


def _within_cost(space: Space, shape: Shape, most_cost: int) -> Shape:
    """A valid shape near this one, with its axes shortened until it costs at most `most_cost`."""
    cost = space.family.cost
    for shorter in _ever_shorter(shape):
        # Fitting a shape to an entry may run the reference on it, so a costly one is not fitted.
        is_worth_fitting = cost(space.with_valid_rank(shorter)) <= most_cost
        if is_worth_fitting and cost(space.nearest_shape(shorter)) <= most_cost:
            return space.nearest_shape(shorter)
    if prod(shorter) > most_cost:
        shorter = (1,) * len(shape)
    return space.nearest_shape(shorter)


def _ever_shorter(shape: Shape) -> Iterator[Shape]:
    """The shape, halved again and again. Leading axes go first, since kernels tile the last."""
    sizes = list(shape)
    yield shape
    for axis in range(len(sizes)):
        while sizes[axis] > 3:
            half, was_odd = divmod(sizes[axis], 2)
            sizes[axis] = half | was_odd  # an odd size stays odd, so that it keeps a tail
            yield tuple(sizes)
