"""What the failing cases have in common, that passing ones lack.

A *trait* is a yes-or-no property of a case, such as "has rank 3". A trait that every failing case
has, and that few passing cases have, becomes a sentence in the report: "seen only in cases that
have rank 3: 9 of 12 such cases, and none of 80 others".
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.domain.forms import MAX_RANK
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, Shape
from opcert.strategies.arrays.build import GeneratedCase
from opcert.strategies.coverage import Aspect, Class, structure_classes
from opcert.strategies.recipe import Recipe
from opcert.strategies.valid.space import Space

#: A pattern is reported only if its probability by chance is below this (as a logarithm). About a
#: hundred patterns are looked for, so one failure in a thousand gets a meaningless one.
UNLIKELY = log(1e-5)
#: A trait that more than this share of the cases or elements have is too common to mean much.
COMMON = 0.75
#: A trait is reported only if at least this many passing cases lack it.
_FEWEST_SET_ASIDE = 5

#: The wording of the traits that come from a recipe's classes. Other aspects are not reported.
_FACTOR_WORDS = {
    Aspect.FORMS: "have the form '{}'",
    Aspect.LAYOUTS: "have an input with the layout '{}'",
}


class Outline(NamedTuple):
    """The shapes, attributes and small inputs of a case, without its large arrays."""

    #: Of each input, and then of each output.
    shapes: list[Shape]
    attrs: Mapping[str, Any]
    strided: bool
    negative_strides: bool
    #: The inputs that are small enough to be a scalar or a list of axes, by position in the entry.
    small: Mapping[int, Array]
    #: None for a stored example.
    recipe: Recipe | None = None

    @classmethod
    def of(cls, case: Case) -> "Outline":
        small = {
            slot.position: x
            for slot, x in zip(case.slots, case.call.inputs, strict=True)
            if x is not None and x.size <= MAX_RANK and not slot.item
        }
        recipe = case.recipe if isinstance(case, GeneratedCase) else None
        return cls(case.shapes, case.call.attrs, case.strided, case.negative_strides, small, recipe)

    @property
    def largest(self) -> Shape:
        """The shape of the largest tensor: the output's, unless an input is larger."""
        return max(reversed(self.shapes), key=prod)

    @property
    def rank(self) -> int:
        """The rank of the first input or of the last output, whichever is higher."""
        return max(len(self.shapes[0]), len(self.shapes[-1]))

    def parameter(self, key: str | int) -> Any:
        """An attribute by name, or a small input by its position in the entry."""
        if isinstance(key, str):
            return self.attrs[key]
        array = self.small.get(key)
        if array is None:
            return None
        return array.item() if array.size == 1 else array.tolist()


#: The words that follow "cases that", and a test of whether a case has the trait.
Trait = tuple[str, Callable[[Outline], bool]]


def case_facts(
    space: Space, failed: Sequence[Outline], passed: Sequence[Outline], example: Outline
) -> list[str]:
    """Sentences on the traits that every failing case has, and that few passing cases have.

    The first is about the trait that the fewest passing cases have. Each later one looks only at
    the cases that have the earlier traits. `example` is the shrunk case, and must have them too.
    """
    if len(failed) < 2:
        return []
    shared = [
        (words, has)
        for words, has in _traits(space, [*failed, example])
        if has(example) and all(map(has, failed))
    ]
    facts: list[str] = []
    while shared:
        passing_with = {words: list(filter(has, passed)) for words, has in shared}
        words = min(passing_with, key=lambda words: len(passing_with[words]))
        with_trait = len(failed) + len(passing_with[words])
        without_trait = len(passed) - len(passing_with[words])
        share = with_trait / (with_trait + without_trait)
        # If cases failed at random, all failures would have the trait with a probability of share
        # ** len(failed).
        may_be_chance = len(failed) * log(share) > UNLIKELY
        if may_be_chance or without_trait < _FEWEST_SET_ASIDE or (facts and share > COMMON):
            break
        facts.append(
            f"{'among those,' if facts else 'seen'} only in cases that {words}: {len(failed):,} "
            f"of {with_trait:,} such cases, and none of {without_trait:,} others"
        )
        passed = passing_with[words]
        shared = [(other, has) for other, has in shared if other != words]
    return facts


def _traits(space: Space, failed: Sequence[Outline]) -> Iterator[Trait]:
    """The traits worth asking about. Of two that hold for the same cases, the first is stated."""
    yield "have an input that is not contiguous", lambda case: case.strided
    yield "have an input with a negative stride", lambda case: case.negative_strides
    if not prod(failed[0].shapes[-1]) or not prod(failed[0].shapes[0]):
        yield "have an empty tensor", lambda case: any(0 in shape for shape in case.shapes)
    else:
        yield from _shape_traits(failed)
    # The attributes, and then the inputs that are scalars or lists of axes.
    for name, options in space.options.items():
        yield from _parameter_traits(name, name, options[0], failed[0])
    for i, tensor in enumerate(space.entry.inputs):
        if tensor and i not in space.data:
            default = 1 if i in space.scalars else None
            yield from _parameter_traits(tensor.name or f"input {i}", i, default, failed[0])
    yield from _factor_traits(space, failed)


def _factor_traits(space: Space, failed: Sequence[Outline]) -> Iterator[Trait]:
    """Traits of a recipe: the size of each named dimension, the form, and the layouts."""

    def has(level: Class, case: Outline) -> bool:
        return case.recipe is not None and level in structure_classes(space, case.recipe)

    def reaches(axis: int, least: int, case: Outline) -> bool:
        return case.recipe is not None and case.recipe.shape[axis] >= least

    recipes = [case.recipe for case in failed if case.recipe]
    if not recipes:
        return
    # Only a lower limit is stated. A range would suggest an upper limit too, which few faults have.
    # The names, such as (m, k, n), are those of the main shape's last axes.
    names = space.operator.domain.shapes.names
    for axis, name in enumerate(names, -len(names)):
        least = min(recipe.shape[axis] for recipe in recipes)
        if least > 1:
            yield f"have {name} = {least:,} or more", partial(reaches, axis, least)
    for aspect, name in sorted(structure_classes(space, recipes[0])):
        if aspect in _FACTOR_WORDS:
            yield _FACTOR_WORDS[aspect].format(name), partial(has, (aspect, name))


def _shape_traits(failed: Sequence[Outline]) -> Iterator[Trait]:
    """Traits of the rank and the sizes, with limits that are taken from the failing cases."""
    rank = min(case.rank for case in failed)
    least = min(prod(case.largest) for case in failed)
    # A fault that depends only on values shrinks to one element of rank 0. The conditions below
    # keep trivial limits, such as "1 element or more", from being stated for it.
    yield f"have rank {rank}", lambda case: case.rank == rank
    if rank > 1:
        yield f"have rank {rank} or more", lambda case: case.rank >= rank
    if least > 1 << max(rank, 2):  # more than a shape of all twos has
        yield f"have {least:,} elements or more", lambda case: prod(case.largest) >= least
    if least > 1:
        yield "have axes of equal size only", lambda case: _is_cube(case.largest)
        yield "have an axis of size 1", lambda case: 1 in case.largest
        yield from _remainders("a number of elements", lambda case: prod(case.largest), failed)
        yield from _remainders("a last axis", _last_axis_of_output, failed)


def _last_axis_of_output(case: Outline) -> int:
    shape = case.shapes[-1]
    return shape[-1] if shape else 1


def _is_cube(shape: Shape) -> bool:
    return len(shape) > 1 and len(set(shape)) == 1


def _remainders(
    what: str, size: Callable[[Outline], int], failed: Sequence[Outline]
) -> Iterator[Trait]:
    """The trait that every failing size has the same remainder modulo a power of two.

    The largest such power is taken. The sizes 17, 33 and 65 are "1 more than a multiple of 16".
    """
    sizes = set(map(size, failed))
    if len(sizes) < 3:  # any two sizes agree in some way
        return
    first = min(sizes)
    differing = int(np.bitwise_or.reduce([n - first for n in sizes]))
    width = differing & -differing  # the lowest bit in which any two sizes differ
    if width >= 4:
        rest = first % width
        words = f"{rest} more than a multiple" if rest else "a multiple"
        yield f"have {what} that is {words} of {width}", lambda case: size(case) % width == rest


def _parameter_traits(name: str, key: str | int, default: Any, first: Outline) -> Iterator[Trait]:
    """The traits of one attribute or small input, starting from its value in one failing case."""
    value = first.parameter(key)
    # A value that is not the default is compared by its text, since NaN != NaN and -0.0 == 0.0.
    if value != default:
        yield f"have {name} = {_text(value)}", lambda c: repr(c.parameter(key)) == repr(value)
    elif value is not None:
        yield f"have {name} = {_text(value)}", lambda c: c.parameter(key) == value
    if default is not None:
        yield f"have {name} other than {_text(default)}", lambda c: c.parameter(key) != default

    def numbers(case: Outline) -> list[float]:
        held = case.parameter(key)
        items = held if isinstance(held, list) else [held]
        return [item for item in items if isinstance(item, int | float)]

    if isinstance(value, list):
        yield f"have a negative number in {name}", lambda c: min(numbers(c), default=0) < 0
    elif numbers(first) and not isinstance(value, bool) and default != -1:
        yield f"have {name} below 0", lambda c: min(numbers(c), default=0) < 0
        if default == 0:
            yield f"have {name} above 0", lambda c: max(numbers(c), default=0) > 0


def _text(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else repr(value)
