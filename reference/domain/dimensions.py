"""Shape families that are written as einsum writes them: "... m k, ... k n -> ... m n".

axes.py reads the axes of each tensor. This file adds the commas, `?` and `->` around them.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod

from opcert.reference.domain import families
from opcert.reference.domain.axes import (
    BATCH,
    BATCH_AXES,
    NamedSizes,
    Point,
    SymbolicShape,
    along,
    names_in,
    parse_shape,
    shape_at,
)
from opcert.reference.domain.forms import MAX_RANK, Data, Draw, Form, Shapes
from opcert.reference.domain.text import TextSpan
from opcert.specs.dtypes import Shape

#: By default, this many steps of arithmetic cost as much as one element in memory.
_STEPS_IN_AN_ELEMENT = 64

#: Takes some dimensions as keyword arguments.
_Formula = Callable[..., int]


def dimensions(
    signature: str,
    *,
    broadcast: bool = False,
    multiple_of: Mapping[str, int] | None = None,
    derived: Mapping[str, _Formula] | None = None,
    cost: _Formula | None = None,
    empty: bool = True,
) -> Shapes:
    """Inputs whose axes have names. Each name is a dimension, which opcert varies on its own.

    Commas separate the inputs, and spaces their axes. `...` is any number of batch axes, a number
    is a fixed size, `(h d)` is one axis of size h·d, and `()` is a tensor with no axes. An input
    that ends in `?` is omitted in some cases, if its entry allows that. Outputs may follow `->`.

    broadcast:   the inputs' batch axes broadcast against each other. By default they are equal.
    multiple_of: for some dimensions, a number that divides each of their sizes.
    derived:     dimensions that follow from others, as in `{"half": lambda n: n // 2}`.
    cost:        how many elements one item of the batch counts as, from dimensions by name. By
                 default: its largest tensor, or 1/64 of the product of all dimensions.
    empty:       whether a dimension may have size 0.
    """
    tensors = _Tensors.parse(signature)
    formulas = dict(derived or {})
    names = tuple(name for name in names_in(tensors.inputs) if name not in (BATCH, *formulas))
    family = _NamedFamily(tensors, names, broadcast, dict(multiple_of or {}), formulas, cost)
    family.check(signature)
    return Shapes(family.form, family.ranks, empty, names, family.cost)


@dataclass(frozen=True)
class _Tensors:
    """The symbolic shapes of the inputs and outputs that the text lists."""

    inputs: list[SymbolicShape]
    outputs: list[SymbolicShape]
    #: The positions of the inputs that a case may leave out.
    optional: list[int]

    @classmethod
    def parse(cls, signature: str) -> "_Tensors":
        before_arrow, *after_arrow = TextSpan.of("dimensions", signature).split("->")
        if len(after_arrow) > 1:
            after_arrow[1].refuse("there can be only one ->")
        marked = before_arrow.split(",")
        inputs = [text.removesuffix("?") for text in marked]
        outputs = after_arrow[0].split(",") if after_arrow else []
        return cls(
            inputs=[parse_shape(text, text.words()) for text in inputs],
            outputs=[parse_shape(text, text.words()) for text in outputs],
            optional=[i for i, text in enumerate(marked) if str(text).endswith("?")],
        )

    @property
    def batched_inputs(self) -> list[int]:
        return [i for i, axes in enumerate(self.inputs) if BATCH_AXES in axes]


@dataclass(frozen=True)
class _NamedFamily:
    """The shape family that `dimensions` makes. Its fields are that function's arguments.

    The main shape has the batch axes, and then one axis for each of `names`.
    """

    tensors: _Tensors
    #: The dimensions that are not derived.
    names: tuple[str, ...]
    broadcast: bool
    multiples: Mapping[str, int]
    derived: Mapping[str, _Formula]
    item_cost: _Formula | None

    def check(self, signature: str) -> None:
        """Raises ValueError if an output or an option names a dimension that no input has."""
        used = list(self.multiples)
        for formula in self.derived.values():
            used += _parameters(formula)
        in_outputs = names_in(self.tensors.outputs)
        used += [name for name in in_outputs if name not in (BATCH, *self.derived)]
        for name in used:
            if name not in self.names:
                known = ", ".join(self.names)
                raise ValueError(
                    f"{signature!r} has no dimension {name!r}; its inputs have {known}"
                )
        for name in _parameters(self.item_cost) if self.item_cost else ():
            if name not in (*self.names, *self.derived):
                raise ValueError(f"{signature!r} has no dimension {name!r} for the cost")
        if any(multiple < 1 for multiple in self.multiples.values()):
            raise ValueError(f"{signature!r}: each number in multiple_of must be 1 or more")

    @property
    def ranks(self) -> tuple[int, int]:
        """The least and the greatest rank of the main shape.

        The batch axes are limited so that neither the main shape nor any tensor exceeds MAX_RANK.
        """
        named = len(self.names)
        if not self.tensors.batched_inputs:
            return named, named
        shapes = self.tensors.inputs + self.tensors.outputs
        longest = max(named, *(len(axes) - axes.count(BATCH_AXES) for axes in shapes))
        return named, named + max(MAX_RANK - longest, 0)

    def form(self, shape: Shape, draw: Draw) -> Form:
        """The shape of each input, for one main shape."""
        batch, sizes = self._point(shape)
        rank = len(batch)
        positions = {name: rank + k for k, name in enumerate(self.names)}
        batches = self._batches(batch, draw)
        inputs: list[Data | None] = []
        for i, axes in enumerate(self.tensors.inputs):
            if i in self.tensors.optional and not draw.given(i):
                inputs.append(None)
                continue
            input_batch = batches.get(i, ())
            last_batch_axes = range(rank - len(input_batch), rank)
            input_shape = shape_at(axes, Point(input_batch, sizes))
            inputs.append(Data(input_shape, along(axes, last_batch_axes, positions)))
        return Form(inputs)

    def cost(self, shape: Shape) -> int:
        """How many elements a main shape counts as. `dimensions` gives the rule."""
        batch, sizes = self._point(shape)
        if self.item_cost:
            return prod(batch) * _evaluated(self.item_cost, sizes)
        one_item = Point((), sizes)
        shapes = self.tensors.inputs + self.tensors.outputs
        largest_tensor = max(prod(shape_at(axes, one_item)) for axes in shapes)
        steps = prod(shape[len(batch) :])
        return prod(batch) * max(largest_tensor, steps // _STEPS_IN_AN_ELEMENT)

    def _point(self, shape: Shape) -> Point:
        """The sizes for a main shape: each rounded up to its multiple, and the derived ones too."""
        batch, given = Point.of(shape, self.names)
        sizes = {name: size + -size % self.multiples.get(name, 1) for name, size in given.items()}
        derived = {name: _evaluated(formula, sizes) for name, formula in self.derived.items()}
        return Point(batch, sizes | derived)

    def _batches(self, batch: Shape, draw: Draw) -> dict[int, Shape]:
        """The batch axes of each input that has `...`, by the input's position."""
        batched = self.tensors.batched_inputs
        if not (batched and self.broadcast):
            return dict.fromkeys(batched, batch)
        shapes = families.broadcast_shapes(len(batched), batch, draw)
        return dict(zip(batched, shapes, strict=True))


def _parameters(formula: _Formula) -> list[str]:
    return list(inspect.signature(formula).parameters)


def _evaluated(formula: _Formula, sizes: NamedSizes) -> int:
    """Calls a formula with the sizes of the dimensions that its parameters name."""
    return formula(**{name: sizes[name] for name in _parameters(formula)})
