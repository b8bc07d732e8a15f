"""What a backend is asked to compute.

A *spec* here is an entry's description of one input or output (a `TensorSpec`).

An entry lists its inputs once, but a *dynamic* input stands for any number of tensors, and a call
has them all in one flat list. A `Slot` says where a tensor of that list comes from. For the entry
(x dynamic, axis) and the call (a, b, c, axis), the *counts* are (3, 1), and b's slot is item 1 of
position 0.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry, TensorSpec

#: The byte that fills the gaps between the elements of a view. It is a large number in every dtype,
#: so a kernel that reads a gap gives a clearly wrong result.
GAP = 0x77
_IMMUTABLE = {bool, int, float, str}

#: The pairs of tensors that share memory after a call. Each tensor is a number: the arguments come
#: first, and then the results.
Sharing = frozenset[tuple[int, int]]


class Output(NamedTuple):
    """The shape and dtype of an output that the backend must return."""

    shape: Shape
    dtype: DType


@dataclass(frozen=True, eq=False)
class Call:
    """One call to a kernel."""

    #: An optional tensor that this call leaves out is None in its entry too.
    entry: Entry
    #: NumPy arrays in spec order. A dynamic input adds all its tensors in place, and an optional
    #: input that is left out is None.
    inputs: tuple[Any, ...]
    #: Every attribute of the operator, as plain Python values.
    attrs: Mapping[str, Any]
    outputs: tuple[Output, ...]

    @property
    def op(self) -> str:
        return self.entry.op

    @property
    def in_place(self) -> dict[int, int]:
        """`{position in outputs: position in inputs}`, for outputs that may overwrite an input."""
        if all(not spec or spec.overwrites is None for spec in self.entry.outputs):
            return {}
        inputs = slots_of(self.entry.inputs, counts_of(self.entry.inputs, len(self.inputs)))
        input_at = {(slot.position, slot.item): i for i, slot in enumerate(inputs)}
        present = [(slot.spec, slot.item) for slot in output_slots(self) if slot.spec]
        return {
            output: input_at[spec.overwrites, item]
            for output, (spec, item) in enumerate(present)
            if spec.overwrites is not None
        }


def own_copy(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the attributes, which a backend may change without harm.

    Numbers and strings are not copied, since they cannot change and deepcopy is slow.
    """
    return {name: x if type(x) in _IMMUTABLE else deepcopy(x) for name, x in attrs.items()}


class Layout(NamedTuple):
    """Where a view's elements lie in its buffer, counted in elements."""

    strides: tuple[int, ...]
    #: The position of the view's first element. Along a negative stride, the others lie before it.
    offset: int = 0

    @property
    def negative(self) -> bool:
        return any(stride < 0 for stride in self.strides)

    def span(self, shape: Shape) -> int:
        """The length in elements of a buffer for a view of this shape.

        It is long enough that a kernel which ignores the strides, or their signs, reads wrong data
        but never past the end.
        """
        last = sum((size - 1) * abs(step) for size, step in zip(shape, self.strides, strict=True))
        return self.offset + max(last + 1, prod(shape))

    def view(self, memory: Array, like: Array) -> Array:
        """An array with the shape and dtype of `like`, laid out over the bytes of `memory`."""
        width = like.dtype.itemsize
        strides = [stride * width for stride in self.strides]
        return np.ndarray(like.shape, like.dtype, memory, self.offset * width, strides)

    def buffer(self, values: Array, gap: int = GAP) -> Array:
        """The bytes of a new buffer that holds `values` in this layout, with `gap` between them."""
        memory = np.full(self.span(values.shape) * values.itemsize, gap, np.uint8)
        self.view(memory, values)[...] = values
        return memory


class Slot(NamedTuple):
    """Which of an entry's inputs or outputs a tensor of a call belongs to."""

    position: int
    #: None for an optional tensor that the entry leaves out.
    spec: TensorSpec | None
    #: Its place among the tensors of a dynamic input or output. Otherwise 0.
    item: int


def slots_of(specs: Sequence[TensorSpec | None], counts: Sequence[int]) -> list[Slot]:
    """The slot of each tensor, where `counts` says how many tensors each spec stands for."""
    return [
        Slot(position, spec, item)
        for position, (spec, count) in enumerate(zip(specs, counts, strict=True))
        for item in range(count)
    ]


def counts_of(specs: Sequence[TensorSpec | None], tensors: int) -> tuple[int, ...]:
    """The *counts*: how many of a call's `tensors` each spec stands for.

    It assumes that all dynamic specs have equally many.
    """
    dynamic = [bool(spec and spec.dynamic) for spec in specs]
    if not any(dynamic):
        return (1,) * len(specs)
    length = (tensors - dynamic.count(False)) // max(sum(dynamic), 1)
    return tuple(length if many else 1 for many in dynamic)


def grouped(
    specs: Sequence[TensorSpec | None], counts: Sequence[int], tensors: Sequence[Any]
) -> list[Any]:
    """Group a call's flat tensors by spec: one tensor for each, or a list for a dynamic one."""
    left = iter(tensors)
    return [
        list(islice(left, count)) if spec and spec.dynamic else next(left)
        for spec, count in zip(specs, counts, strict=True)
    ]


def output_slots(call: Call) -> list[Slot]:
    """The slot of each output. An absent output has one too, though it is not in `call.outputs`."""
    specs = call.entry.outputs
    return slots_of(specs, counts_of(specs, len(call.outputs) + specs.count(None)))


@dataclass(frozen=True, eq=False)
class Case:
    """A call as opcert keeps it: contiguous inputs, and the layout in which a backend gets each."""

    call: Call
    #: One for each input; None is contiguous.
    layouts: tuple[Layout | None, ...]
    #: How many of the call's inputs belong to each input of the entry.
    counts: tuple[int, ...]

    @classmethod
    def of(cls, call: Call) -> "Case":
        """The case of a call that someone else made, with every input taken as contiguous."""
        count = len(call.inputs)
        return cls(call, (None,) * count, counts_of(call.entry.inputs, count))

    @property
    def slots(self) -> list[Slot]:
        """One for each of the call's inputs."""
        return slots_of(self.call.entry.inputs, self.counts)

    @property
    def arrays(self) -> list[Array]:
        return [array for array in self.call.inputs if array is not None]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of every input and output that is present."""
        return [array.shape for array in self.arrays] + [out.shape for out in self.call.outputs]

    @property
    def rank(self) -> int:
        return max(map(len, self.shapes))

    @cached_property
    def elements(self) -> int:
        """The number of elements in the largest tensor."""
        return max(map(prod, self.shapes))

    @property
    def empty(self) -> bool:
        return any(0 in shape for shape in self.shapes)

    @property
    def strided(self) -> bool:
        return any(self.layouts)

    @property
    def negative_strides(self) -> bool:
        return any(layout and layout.negative for layout in self.layouts)
