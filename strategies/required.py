"""The few cases without which a pass would be no evidence. They run first, in this order."""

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

#: The sizes of the last axes, for a case with tails and for one of whole tiles. Each later row
#: is for a reference that does not take the earlier ones, or for a kernel too slow to run them.
_TAILS = ((3, 19, 37, 67), (3, 67, 37, 19), (3, 37, 37, 37), (3, 5, 9, 19), (2, 4, 4, 4))
_TILES = ((2, 128, 128, 128), (2, 64, 64, 64), (2, 32, 32, 32), (2, 16, 16, 16), (2, 4, 4, 4))
#: A lone axis needs more, since its blocks are longer.
_LONE_TAILS, _LONE_TILES = (2051, 67, 4), (4096, 128, 4)
_TINY = (1, 2, 4, 16, 64)
#: Leading axes are cut until a case costs no more than this: in a check of one kernel, and in each
#: of the many tests of a library.
COST_IN_A_CHECK, COST_IN_A_LIBRARY = 1 << 19, 1 << 14
#: An aim works on float64 copies of every input, so a dearer case goes without.
_LARGEST_AIMED = 1 << 24


@dataclass(frozen=True)
class Requirement:
    #: For reports, as in "the case with scale=2".
    name: str
    #: They are tried in order, until one is evidence.
    recipes: Sequence[Recipe]
    #: Its shape is the user's own, and no other will do.
    is_stated: bool = False


def requirements_of(space: Space, seed: int, most_cost: int) -> list[Requirement]:
    rank = len(
        space.fit((2,) * max(len(space.operator.domain.shapes.names) + 1, 2))
    )  # with a batch
    tails, tiles, tiny = (
        [_cheap(space, shape, most_cost) for shape in shapes]
        for shapes in (
            _shapes(rank, _TAILS, _LONE_TAILS),
            _shapes(rank, _TILES, _LONE_TILES),
            [(size,) * rank for size in _TINY],
        )
    )
    salt = zlib.crc32(f"{space.entry.bin_filename} {seed}".encode())

    def recipes(shapes: Sequence[Shape], **attrs: Any) -> list[Recipe]:
        return [ordinary(space, shape, salt, attrs) for shape in dict.fromkeys(shapes)]

    required = [
        Requirement("a tiny case", recipes(tiny)),
        Requirement("a case with tails", recipes(tails + tiny)),
        Requirement("a case of whole tiles", recipes(tiles + tiny)),
    ]
    for name, options in space.options.items():
        required += (
            Requirement(f"the case with {name}={value!r}", recipes(tails + tiny, **{name: value}))
            for value in options[1:]
        )
    stated = [_stated(space, shape, salt) for shape in space.operator.domain.shapes.stated]
    # Where every size is fixed, a stated case serves for the first three.
    shapes = set(space.operator.domain.shapes.stated)
    return [one for one in required if not _is_among(one, shapes, space)] + stated


def _is_among(requirement: Requirement, shapes: set[Shape], space: Space) -> bool:
    return all(one.shape in shapes and one.attrs == space.defaults for one in requirement.recipes)


def ordinary(
    space: Space, shape: Shape, seed: int, attrs: Mapping[str, Any] | None = None
) -> Recipe:
    """Dense inputs of everyday values. An attribute that is not given has its default."""
    attrs = attrs or {}
    # A form may choose an attribute itself, by a question of that name.
    answers = {name: (space.options[name].index(value),) for name, value in attrs.items()}
    formed, inputs = space.form(shape, replaying(answers)), range(len(space.entry.inputs))
    values = tuple(Values.BITS if i in space.indices else Values.ORDINARY for i in inputs)
    is_aimed = space.operator.domain.shapes.cost(formed.shape) <= _LARGEST_AIMED
    aim, dense = (
        space.operator.hints.filler_aim if is_aimed else None,
        (Strides.CONTIGUOUS,) * len(values),
    )
    return Recipe(
        formed.shape, formed.chosen, {**space.defaults, **attrs}, values, dense, aim, seed
    )


def _stated(space: Space, shape: Shape, seed: int) -> Requirement:
    """On ordinary values, a logarithm may give only NaN, and a long sum may cancel."""
    first = ordinary(space, shape, seed)

    def holding(values: Values) -> Recipe:
        held = tuple(own if own is Values.BITS else values for own in first.values)
        return replace(first, values=held, aim=None)

    names = space.operator.domain.shapes.names
    sizes = ", ".join(
        f"{name}={size}" for name, size in zip(names, shape[-len(names) :], strict=False)
    )
    others = [Values.ORDINARY] if first.aim else []
    recipes = [first, *map(holding, [*others, Values.WHOLE, Values.NEAR_ONE])]
    return Requirement(f"the stated size ({sizes})" if sizes else "the stated size", recipes, True)


def _shapes(rank: int, rows: Sequence[Shape], lone: Sequence[int]) -> list[Shape]:
    return [(size,) for size in lone] if rank == 1 else [_padded(row, rank) for row in rows]


def _padded(row: Shape, rank: int) -> Shape:
    """The last sizes of a row, with its first repeated if there are too few."""
    sizes = (row[0],) * rank + row[1:]
    return sizes[len(sizes) - rank :]


def _cheap(space: Space, shape: Shape, most_cost: int) -> Shape:
    """Leading axes give way first, since it is the last ones that kernels cut into tiles."""
    cost = space.operator.domain.shapes.cost
    for shorter in _ever_shorter(shape):
        # Fitting a shape to an entry may run the reference on it, so a dear one is not tried.
        if cost(space.ranked(shorter)) <= most_cost and cost(space.fit(shorter)) <= most_cost:
            break
    if prod(shorter) > most_cost:
        shorter = (1,) * len(shape)
    return space.fit(shorter)


def _ever_shorter(shape: Shape) -> Iterator[Shape]:
    sizes = list(shape)
    yield shape
    for axis in range(len(sizes)):
        while sizes[axis] > 3:
            sizes[axis] = sizes[axis] // 2 | sizes[axis] % 2  # a tail stays a tail
            yield tuple(sizes)
