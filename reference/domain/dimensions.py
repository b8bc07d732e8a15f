"""Shape families that are written as einsum writes them: "... m k, ... k n -> ... m n"."""

import inspect
import re
from collections.abc import Callable, Mapping
from math import prod

from opcert.reference.domain import families
from opcert.reference.domain.forms import MAX_RANK, OFF_AXIS, Data, Draw, Form, Shapes
from opcert.specs.dtypes import Shape

_BATCH = "..."
_AXIS = re.compile(r"\.\.\.|\([\w\s]+\)|\w+")
#: By default, this many steps of arithmetic cost as much as one element in memory.
_STEPS_IN_AN_ELEMENT = 64

#: A tensor's axes. Each is the batch, or the names and numbers whose product is its size.
Term = list[list[str]]


def dimensions(
    signature: str,
    *,
    broadcast: bool = False,
    multiple_of: Mapping[str, int] | None = None,
    derived: Mapping[str, Callable[..., int]] | None = None,
    cost: Callable[..., int] | None = None,
    empty: bool = True,
) -> Shapes:
    """Inputs whose axes have names. Each name is a dimension, which opcert varies on its own.

    Commas part the inputs, and spaces their axes. `...` is any number of batch axes, a number is
    a fixed size, and `(h d)` is one axis of size h·d. An input that ends in `?` is left out of
    some cases, if its entry allows that. The outputs may follow `->`.

    broadcast:   the inputs' batch axes broadcast against each other. By default they are equal.
    multiple_of: for some dimensions, a number that divides each of their sizes.
    derived:     dimensions that follow from others, as in `{"half": lambda n: n // 2}`.
    cost:        how many elements one item of the batch counts as, from dimensions by name. By
                 default: its largest tensor, or 1/64 of the product of all dimensions.
    empty:       whether a dimension may have size 0.
    """
    multiples, formulas = dict(multiple_of or {}), dict(derived or {})
    before, arrow, after = signature.partition("->")
    texts = [text.strip() for text in before.split(",")]
    inputs = [_term(text.removesuffix("?"), signature) for text in texts]
    optional = [i for i, text in enumerate(texts) if text.endswith("?")]
    outputs = [_term(text, signature) for text in after.split(",")] if arrow else []
    names = [name for name in _names(inputs) if name not in formulas]
    asked = [name for f in formulas.values() for name in inspect.signature(f).parameters]
    for name in [*multiples, *asked, *(n for n in _names(outputs) if n not in formulas)]:
        if name not in names:
            known = ", ".join(names)
            raise ValueError(f"{signature!r} has no dimension {name!r}; its inputs have {known}")
    for name in inspect.signature(cost).parameters if cost else ():
        if name not in (*names, *formulas):
            raise ValueError(f"{signature!r} has no dimension {name!r} for the cost")
    if min(multiples.values(), default=1) < 1:
        raise ValueError(f"{signature!r}: each number in multiple_of must be 1 or more")
    batched = [term for term in inputs if [_BATCH] in term]

    def sizes_in(shape: Shape) -> tuple[Shape, dict[str, int]]:
        cut = len(shape) - len(names)
        own = zip(names, shape[cut:], strict=True)
        sizes = {name: size + -size % multiples.get(name, 1) for name, size in own}
        return shape[:cut], sizes | {name: _called(f, sizes) for name, f in formulas.items()}

    def form(shape: Shape, draw: Draw) -> Form:
        batch, sizes = sizes_in(shape)
        family = (families.broadcast if broadcast else families.elementwise)(len(batched))
        batches = iter(family.form(batch, draw).inputs if batched else ())
        axis_of = {name: len(batch) + k for k, name in enumerate(names)}
        tensors = []
        for term in inputs:
            axes: list[tuple[int, int]] = []
            for axis in term:
                if axis == [_BATCH] and isinstance(own := next(batches), Data):
                    axes += zip(
                        own.shape, range(len(batch) - len(own.shape), len(batch)), strict=True
                    )
                else:
                    axes.append((_size(axis, sizes), axis_of.get(" ".join(axis), OFF_AXIS)))
            tensors.append(Data(tuple(n for n, _ in axes), tuple(along for _, along in axes)))
        absent = [i for i in optional if not draw.given(i)]
        return Form([None if i in absent else tensor for i, tensor in enumerate(tensors)])

    def cost_of(shape: Shape) -> int:
        batch, sizes = sizes_in(shape)
        if cost:
            return prod(batch) * _called(cost, sizes)
        tensors = (prod(_size(axis, sizes) for axis in term) for term in inputs + outputs)
        return prod(batch) * max(*tensors, prod(shape[len(batch) :]) // _STEPS_IN_AN_ELEMENT)

    named_axes = max(len(names), *(len(term) - ([_BATCH] in term) for term in inputs + outputs))
    most_batch = max(MAX_RANK - named_axes, 0) if batched else 0
    return Shapes(form, (len(names), len(names) + most_batch), empty, tuple(names), cost_of)


def _term(text: str, signature: str) -> Term:
    if stray := _AXIS.sub("", text).strip():
        raise ValueError(f"{signature!r}: {stray!r} is not a name, a number, (a product) or ...")
    term = [axis.strip("()").split() for axis in _AXIS.findall(text)]
    if term.count([_BATCH]) > 1:
        raise ValueError(f"{signature!r}: a tensor can have ... only once")
    return term


def _names(terms: list[Term]) -> list[str]:
    words = (word for term in terms for axis in term for word in axis)
    return [word for word in dict.fromkeys(words) if word != _BATCH and not word.isdecimal()]


def _size(axis: list[str], sizes: Mapping[str, int]) -> int:
    return prod(int(word) if word.isdecimal() else sizes.get(word, 1) for word in axis)


def _called(function: Callable[..., int], sizes: Mapping[str, int]) -> int:
    return function(**{name: sizes[name] for name in inspect.signature(function).parameters})
