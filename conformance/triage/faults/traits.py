"""The traits of a case: yes-or-no statements, any of which a kernel might branch on."""

from collections.abc import Iterator
from functools import lru_cache
from math import isfinite, prod
from typing import Any, NamedTuple

from opcert.conformance.triage.facts.cases import Outline
from opcert.reference.domain.forms import MAX_RANK
from opcert.reports.records import MANY_ELEMENTS
from opcert.specs.call import Layout
from opcert.specs.dtypes import Shape
from opcert.strategies.space import Space


class Trait(NamedTuple):
    subject: str
    statement: str
    #: Set if shrinking tries to take the trait away. If it stays, the fault needs this.
    need: str | None = None
    #: It is about an attribute or a scalar, and not about the tensors' shapes or layouts.
    of_parameter: bool = False


_VIEW = "a non-contiguous input"
RANK_ZERO = Trait("rank", "= 0")
_EMPTY = Trait("size", "= 0", "an empty tensor")


def traits_of(case: Outline, space: Space) -> frozenset[Trait]:
    shapes = _of_shapes(tuple(case.shapes), len(case.layouts), max(min(space.ranks), 1))
    parameters = (trait._replace(of_parameter=True) for trait in _parameters(case, space))
    return shapes.union(_layouts(case), parameters)


def is_structural(need: str) -> bool:
    return need in (_VIEW, _EMPTY.need)


def is_slight(trait: Trait) -> bool:
    """Whether it says how near a parameter is to having no effect, and so how large an error is."""
    return trait.statement.startswith(("is tiny", "is nearly 1"))


@lru_cache(maxsize=1 << 12)
def size_of(traits: frozenset[Trait]) -> int:
    """The binary logarithm of the size of the case's largest tensor, and -1 if it is empty."""
    if _EMPTY in traits:
        return -1
    return sum(trait.need == MANY_ELEMENTS for trait in traits)


@lru_cache(maxsize=1 << 10)
def _of_shapes(shapes: tuple[Shape, ...], inputs: int, least_rank: int) -> frozenset[Trait]:
    return frozenset(_structure(Outline(list(shapes), {}, (None,) * inputs, {}), least_rank))


def _structure(case: Outline, least: int) -> Iterator[Trait]:
    largest, output = case.largest, case.shapes[-1]
    yield Trait("rank", f"= {case.rank}")
    for rank in range(1, MAX_RANK + 1):
        need = f"a rank above {least}" if least < rank <= case.rank else None
        yield Trait("rank", f">= {rank}" if case.rank >= rank else f"< {rank}", need)
    if 0 in (*case.shapes[0], *output):
        yield _EMPTY
        return
    yield from _sizes("size", prod(largest), MANY_ELEMENTS)
    yield from _sizes("last axis", (1, *output)[-1])
    yield from _sizes("rows", prod(output[:-1]))
    yield from _sizes("longest axis", max((1, *largest)))
    long = [n for n in largest if n > 1]
    yield Trait("long axes", f"= {len(long)}")
    yield from (Trait("long axes", f">= {count}") for count in range(2, len(long) + 1))
    yield Trait("unit axes", str(1 in largest))
    yield Trait("equal sizes", str(len(set(long)) < len(long)))
    for i, shape in enumerate(case.shapes[: len(case.layouts)][:4]):
        yield Trait(f"input {i}", f"has rank {len(shape)}")
        yield Trait(f"input {i}", f"has the output's shape: {shape == output}")
        yield Trait(f"input {i}", f"has the output's rank: {len(shape) == len(output)}")
        yield Trait(f"input {i}", f"is smaller than the output: {prod(shape) < prod(output)}")
        if 0 < len(shape) <= len(output):
            yield from _matching_axes(f"input {i}", shape, output)


def _sizes(subject: str, size: int, need: str | None = None) -> Iterator[Trait]:
    for k in range(1, size.bit_length()):
        yield Trait(subject, f">= 2^{k}", need)
    for width in (8, 32, 256):
        if size >= width:
            yield Trait(subject, f"modulo {width} is {min(size % width, 2)}")
            yield Trait(subject, f"is a multiple of {width}: {size % width == 0}")


def _matching_axes(subject: str, shape: Shape, output: Shape) -> Iterator[Trait]:
    """Which axes keep their size, with unit axes dropped and neighbours that agree merged."""
    padded = (1,) * (len(output) - len(shape)) + shape
    kept = [own == size for own, size in zip(padded, output, strict=True) if size > 1]
    runs = tuple(same for i, same in enumerate(kept) if not i or same != kept[i - 1])
    yield Trait(subject, f"keeps {runs}")
    yield Trait(subject, f"keeps, of the last axes, {runs[-2:]}")
    yield from (Trait(subject, f"has {count} runs or more") for count in range(2, len(runs) + 1))


def _layouts(case: Outline) -> Iterator[Trait]:
    if not case.strided:
        yield Trait("inputs", "are contiguous")
        return
    yield Trait("inputs", "are not all contiguous", _VIEW)
    for i, layout in enumerate(case.layouts[:4]):
        yield Trait(f"input {i}", f"is a view: {layout is not None}")
        if layout:
            yield from (Trait(f"input {i}", kind) for kind in _kinds(layout, case.shapes[i]))


def _kinds(layout: Layout, shape: Shape) -> Iterator[str]:
    strides = [stride for stride, n in zip(layout.strides, shape, strict=True) if n > 1]
    yield f"has a stride of 0: {0 in strides}"
    yield f"has a last stride of 1: {strides[-1:] == [1]}"
    yield f"is permuted: {strides != sorted(strides, key=abs, reverse=True)}"
    if layout.negative:
        yield "has a negative stride"
    yield f"has an offset: {layout.offset > 0}"


def _parameters(case: Outline, space: Space) -> Iterator[Trait]:
    chosen = space.ranks[max(space.ranks)].form.attrs  # such as an axis, which has no plain value
    for name, default in space.defaults.items():
        yield from _parameter(name, case.attrs[name], None if name in chosen else default)
    for i, tensor in enumerate(space.entry.inputs):
        if tensor and i not in space.data:
            default = 1 if i in space.scalars else None
            yield from _parameter(tensor.name or f"input {i}", case.parameter(i), default)


def _parameter(name: str, value: Any, default: Any) -> Iterator[Trait]:
    yield Trait(name, f"= {value!r}")
    if default is not None and value != default:
        yield Trait(name, "is not its default", f"another {name}")
    if isinstance(value, list):
        yield from _list_traits(name, value)
    elif isinstance(value, int | float):
        yield Trait(name, f"is negative: {value < 0}")
        yield Trait(name, f"is zero: {value == 0}")
        yield Trait(name, f"is finite: {isfinite(value)}")
        yield Trait(name, f"is tiny: {0 < abs(value) < 1e-3}")
        yield Trait(name, f"is large: {abs(value) > 5}")
        yield Trait(name, f"is nearly 1: {0 < abs(value - 1) < 1e-2}")
    if type(value) is int and value > 2:  # a count, which a kernel takes in batches
        yield from (Trait(name, f"> 2^{k}") for k in range(1, (value - 1).bit_length()))


def _list_traits(name: str, values: list[Any]) -> Iterator[Trait]:
    if not values or not all(isinstance(value, int) for value in values):
        return
    yield Trait(name, f"has a negative number: {min(values) < 0}")
    axes = [value % len(values) for value in values]
    if sorted(axes) == list(range(len(axes))):
        yield Trait(name, f"permutes as {axes}")
        yield Trait(name, f"moves an axis: {axes != sorted(axes)}")
        yield Trait(name, f"moves the last axis: {axes[-1] != len(axes) - 1}")
