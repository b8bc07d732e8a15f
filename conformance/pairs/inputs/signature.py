"""The inputs of a function: its tensors, its scalars, and the sizes of each dimension."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.reference.domain.axes import (
    BATCH,
    NamedSizes,
    Point,
    SymbolicAxis,
    SymbolicShape,
    batch_in,
    shape_at,
    sizes_in,
)
from opcert.specs.dtypes import Shape

#: Stands for the scalars of one call. For each argument, it has the index of the call's value in
#: `Argument.values`, or 0 for a tensor. Unlike the values themselves, it can be the key of a cache.
ScalarKey = tuple[int, ...]


class Structure(Enum):
    """What a kernel may rely on, because every example of an input has it."""

    UPPER_TRIANGULAR = auto()
    LOWER_TRIANGULAR = auto()
    SYMMETRIC = auto()
    #: Along the last axis.
    PROBABILITIES = auto()
    #: Every value is at one end of the range.
    TWO_VALUES = auto()


@dataclass(frozen=True)
class TensorInput:
    """One tensor of a signature. Most fields are options of --inputs, as in `n int8 in -8..7`."""

    name: str
    axes: SymbolicShape
    #: None for the dtype that is being tested.
    dtype: str | None = None
    #: The least and the greatest value. None for any.
    range: tuple[float, float] | None = None
    #: The values are positions along an axis of this size, or else `ignore_index`.
    index: SymbolicAxis | None = None
    ignore_index: int | None = None
    #: The values only show or hide: false and true, 0 and 1, or for a float 0 and -∞.
    mask: bool = False
    #: The tensor may be a view that is not contiguous.
    strided: bool = False
    #: The tensor gets no gradient.
    constant: bool = False
    structure: Structure | None = None
    #: The tensor is a module's, and would not usually be varied. It is an input because a call
    #: changes it, or because a checkpoint would set it.
    is_extra_state: bool = False

    def __str__(self) -> str:
        """The tensor in the syntax of --inputs, with any structure added in words."""
        words = [str(axis) for axis in self.axes] or ["()"]
        if self.dtype:
            words.append(self.dtype)
        if self.range:
            low, high = self.range
            words.append(f"in {low:g}..{high:g}")
        if self.index:
            words.append(f"index {self.index}")
        if self.ignore_index:
            words.append(f"or {self.ignore_index}")
        if self.mask:
            words.append("mask")
        if self.strided:
            words.append("strided")
        if self.structure:
            words.append(f"({self.structure.name.lower().replace('_', ' ')})")
        return " ".join(words)


@dataclass(frozen=True)
class Argument:
    """An argument of the call. A scalar has the `values` to test, and a tensor has none."""

    name: str
    by_keyword: bool = False
    values: tuple[Any, ...] = ()

    def position_in_values(self, attrs: Mapping[str, Any]) -> int:
        """The index in `values` of this scalar's value in a call. 0 if `attrs` does not have it.

        Raises ValueError if the call has a value that is not in `values`.
        """
        if self.name not in attrs:
            return 0
        candidates = [_as_in_a_call(value) for value in self.values]
        return candidates.index(_as_in_a_call(attrs[self.name]))


def _as_in_a_call(value: Any) -> str:
    """A text by which to compare scalars. A call holds floats as float32, and tuples as lists."""
    if isinstance(value, list | tuple):
        return repr([_as_in_a_call(item) for item in value])
    return repr(np.float32(value) if type(value) in (int, float) else value)


@dataclass(frozen=True)
class Signature:
    """What a reference and its kernel take."""

    arguments: tuple[Argument, ...]
    #: One for each argument that is a tensor, and then one for each parameter of a module.
    tensors: tuple[TensorInput, ...]
    #: The sizes that each dimension may have. Those of BATCH limit the product of the batch axes.
    allowed: Mapping[str, AllowedSizes] = field(default_factory=dict)
    #: The dtype to test, if none is asked for.
    dtype: str = "float32"
    #: The sizes of the examples, or those that a KernelBench problem states.
    stated: NamedSizes = field(default_factory=dict)

    def __str__(self) -> str:
        tensors = ", ".join(map(str, self.tensor_arguments))
        texts = (sizes.text(name) for name, sizes in self.allowed.items())
        limits = ", ".join(filter(None, texts))
        return "; ".join(filter(None, [tensors, limits]))

    @property
    def identity(self) -> str:
        """A text that names the entries. Two signatures with the same text take the same cases."""
        scalars = [(scalar.name, scalar.values) for scalar in self.scalars]
        constants = [x.name for x in self.tensors if x.constant and not x.is_extra_state]
        parameters = [str(x) for x in self.parameters if not x.is_extra_state]
        return f"{self}; {scalars}; {parameters}; {constants}"

    @property
    def tensor_arguments(self) -> tuple[TensorInput, ...]:
        """The tensors that are arguments of the call, and not a module's own."""
        return self.tensors[: len(self.arguments) - len(self.scalars)]

    @property
    def parameters(self) -> tuple[TensorInput, ...]:
        """Those of a module's parameters and buffers that are inputs."""
        return self.tensors[len(self.tensor_arguments) :]

    @property
    def extra_state(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.is_extra_state]

    @property
    def scalars(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.values]

    @property
    def varied_scalars(self) -> list[Argument]:
        return [argument for argument in self.arguments if len(argument.values) > 1]

    @property
    def scalar_choices(self) -> list[dict[str, Any]]:
        """Sets of scalars to try: {} for the first value of each, and then one change at a time.

        For `scale=1|2, dim=0|-1`, they are {}, {"scale": 2} and {"dim": -1}.
        """
        others = ({scalar.name: value} for scalar in self.scalars for value in scalar.values[1:])
        return [{}, *others]

    def key_of(self, scalars: Mapping[str, Any]) -> ScalarKey:
        return tuple(argument.position_in_values(scalars) for argument in self.arguments)

    def scalars_of(self, key: ScalarKey) -> dict[str, Any]:
        """The inverse of `key_of`. It omits the scalars that have only one value."""
        return {
            argument.name: argument.values[position]
            for argument, position in zip(self.arguments, key, strict=True)
            if len(argument.values) > 1
        }

    @property
    def dimensions(self) -> list[str]:
        return [name for name in self.allowed if name != BATCH]

    @property
    def hidden_dimensions(self) -> set[str]:
        """The dimensions whose size no shape shows, since no axis has one as its only name."""
        axes = {axis.names for tensor in self.tensors for axis in tensor.axes}
        return {name for name in self.dimensions if (name,) not in axes}

    def least_sizes(self) -> dict[str, int]:
        return {name: self.allowed[name].least for name in self.dimensions}

    def small_sizes(self) -> dict[str, int]:
        """Sizes a little past the least. They differ, so that no dimension is taken for another."""
        return {
            name: sizes.at_least(sizes.least + 4 + k)
            for k, (name, sizes) in enumerate(self.allowed.items())
        }

    @cached_property
    def _symbolic_shapes(self) -> list[SymbolicShape]:
        return [tensor.axes for tensor in self.tensors]

    def shapes(self, point: Point) -> list[Shape]:
        """The shape of each tensor, at these sizes of the batch axes and the dimensions."""
        return [shape_at(axes, point) for axes in self._symbolic_shapes]

    def least_shapes(self) -> list[Shape]:
        return self.shapes(Point((), self.least_sizes()))

    def batch_in(self, shapes: Sequence[Shape]) -> Shape:
        """The sizes of the batch axes, read from the shapes of the tensors."""
        return batch_in(self._symbolic_shapes, shapes)

    def sizes_in(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """The size of each dimension that is fixed, or that the shapes show."""
        fixed = {name: sizes.least for name, sizes in self.allowed.items() if sizes.is_fixed}
        return fixed | sizes_in(self._symbolic_shapes, shapes)
