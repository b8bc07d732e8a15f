"""The inputs of a function: each tensor's dimensions, and the sizes that those may have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.specs.dtypes import Shape

#: The name that stands for any batch axes. Its limits are on their product.
BATCH = "..."

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Size:
    """The sizes that one dimension may have."""

    low: int = 1
    high: int | None = None
    multiple: int = 1
    #: If there are any, it is one of these.
    choices: tuple[int, ...] = ()

    def admits(self, size: int) -> bool:
        listed = not self.choices or size in self.choices
        within = self.low <= size and (self.high is None or size <= self.high)
        return listed and within and size % self.multiple == 0

    def text(self, name: str) -> str:
        """Its limits, as --inputs takes them."""
        if self.choices:
            return f"{name}={'|'.join(map(str, self.options))}"
        ends = (
            f"{self.low}<=" * (self.low not in (1, self.multiple)),
            f"<={self.high}" * bool(self.high),
        )
        parts = [name.join(ends)] * any(ends) + [f"{name}%{self.multiple}==0"] * (self.multiple > 1)
        return ", ".join(parts)

    @cached_property
    def options(self) -> Sequence[int]:
        """Ascending. With no upper limit, they end far past any size that can be run."""
        if self.choices:
            return sorted(filter(self.admits, set(self.choices)))
        end = 1 << 40 if self.high is None else self.high + 1
        return range(self.low + -self.low % self.multiple, end, self.multiple)

    def at_least(self, size: int) -> int:
        """The first that is this large, or else the last."""
        options = self.options
        if isinstance(options, range):
            steps = max(-(-(size - options.start) // options.step), 0)
            return options[min(steps, len(options) - 1)]
        return next((option for option in options if option >= size), options[-1])

    def nearest(self, size: int) -> int:
        """Sizes that are out of range are spread over the few nearest, so that cases still vary."""
        options, spread = self.options, 4 if self.multiple <= 32 else 1
        if 0 < size < options[0]:
            return options[(size - 1) % min(spread, len(options))]
        if size > options[-1] and not self.choices:
            return options[-1 - size % min(spread, len(options))]
        return self.at_least(size)


class Axis(NamedTuple):
    """Its size is the product of some dimensions and a number."""

    names: tuple[str, ...]
    factor: Fraction = Fraction(1)

    def size(self, sizes: Sizes) -> int:
        named = prod(map(sizes.__getitem__, self.names))
        return named * self.factor.numerator // self.factor.denominator  # a Fraction is slow

    def __str__(self) -> str:
        words = [str(self.factor)] * (self.factor != 1 or not self.names) + list(self.names)
        return words[0] if len(words) == 1 else f"({' '.join(words)})"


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
class Tensor:
    name: str
    axes: tuple[Axis, ...]
    #: None for the dtype that is being tested.
    dtype: str | None = None
    range: tuple[float, float] | None = None
    #: Its values are positions along an axis of this size, or else the value `also`.
    index: Axis | None = None
    also: int | None = None
    mask: bool = False
    strided: bool = False
    #: It has no gradient.
    constant: bool = False
    structure: Structure | None = None
    #: It is a module's, and one of the reference's `further_inputs`.
    updated: bool = False

    def __str__(self) -> str:
        """As --inputs takes it, but for the structure."""
        words = [*map(str, self.axes or ["()"]), self.dtype]
        words += [self.range and "in {:g}..{:g}".format(*self.range)]
        words += [self.index and f"index {self.index}", f"or {self.also}" if self.also else None]
        words += [flag for flag in ("mask", "strided") if getattr(self, flag)]
        words += [self.structure and f"({self.structure.name.lower().replace('_', ' ')})"]
        return " ".join(str(word) for word in words if word)

    def shape(self, batch: Shape, sizes: Sizes) -> Shape:
        parts = (batch if axis.names == (BATCH,) else (axis.size(sizes),) for axis in self.axes)
        return tuple(size for part in parts for size in part)


@dataclass(frozen=True)
class Argument:
    """A tensor, unless it has `values`."""

    name: str
    by_keyword: bool = False
    values: tuple[Any, ...] = ()

    def place_of(self, attrs: Mapping[str, Any]) -> int:
        """Which of the values a call has. A call holds floats as float32, and tuples as lists."""

        def held(value: Any) -> str:
            if isinstance(value, list | tuple):
                return repr(list(map(held, value)))
            return repr(np.float32(value) if type(value) in (int, float) else value)

        if self.name not in attrs:
            return 0
        return list(map(held, self.values)).index(held(attrs[self.name]))


@dataclass(frozen=True)
class Signature:
    arguments: tuple[Argument, ...]
    #: One for each argument that is a tensor, and then one for each parameter of a module.
    tensors: tuple[Tensor, ...]
    sizes: Mapping[str, Size] = field(default_factory=dict)
    #: The dtype to test, if none is asked for.
    dtype: str = "float32"
    #: The sizes of the examples, or those that a KernelBench problem states.
    stated: Sizes = field(default_factory=dict)

    @property
    def tensor_arguments(self) -> int:
        return sum(not argument.values for argument in self.arguments)

    @property
    def parameters(self) -> tuple[Tensor, ...]:
        return self.tensors[self.tensor_arguments :]

    @property
    def updated(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.updated]

    @property
    def scalar_choices(self) -> list[dict[str, Any]]:
        """The first value of every scalar, and then each other value in turn."""
        others = ({one.name: value} for one in self.arguments for value in one.values[1:])
        return [{}, *others]

    def places_of(self, scalars: Mapping[str, Any]) -> tuple[int, ...]:
        """Which of its values each argument has. Unlike the scalars, this can be a key."""
        return tuple(argument.place_of(scalars) for argument in self.arguments)

    def scalars_at(self, places: Sequence[int]) -> dict[str, Any]:
        arguments = zip(self.arguments, places, strict=True)
        return {one.name: one.values[k] for one, k in arguments if len(one.values) > 1}

    @property
    def dimensions(self) -> list[str]:
        return [name for name in self.sizes if name != BATCH]

    @property
    def hidden(self) -> set[str]:
        """The dimensions that no axis has alone."""
        alone = {axis.names for tensor in self.tensors for axis in tensor.axes}
        return {name for name in self.dimensions if (name,) not in alone}

    def small_sizes(self) -> dict[str, int]:
        """They differ where they can, so that one dimension is not taken for another."""
        sizes = enumerate(self.sizes.items())
        return {name: own.at_least(own.options[0] + 4 + k) for k, (name, own) in sizes}

    def __str__(self) -> str:
        tensors = ", ".join(map(str, self.tensors[: self.tensor_arguments]))
        limits = ", ".join(filter(None, (size.text(name) for name, size in self.sizes.items())))
        return "; ".join(filter(None, [tensors, limits]))

    @property
    def identity(self) -> str:
        """Two signatures with the same one take the same cases."""
        scalars = [(one.name, one.values) for one in self.arguments if one.values]
        constants = [one.name for one in self.tensors if one.constant and not one.updated]
        parameters = [str(one) for one in self.parameters if not one.updated]
        return f"{self}; {scalars}; {parameters}; {constants}"

    def shapes(self, batch: Shape, sizes: Sizes) -> list[Shape]:
        return [tensor.shape(batch, sizes) for tensor in self.tensors]

    def least_shapes(self) -> list[Shape]:
        return self.shapes((), {name: self.sizes[name].options[0] for name in self.dimensions})

    def batch_in(self, shapes: Sequence[Shape]) -> Shape:
        for tensor, shape in zip(self.tensors, shapes, strict=False):
            if Axis((BATCH,)) in tensor.axes:
                first = tensor.axes.index(Axis((BATCH,)))
                return shape[first : first + len(shape) - len(tensor.axes) + 1]
        return ()

    def sizes_in(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """Of the dimensions that are fixed, or that some axis has alone."""
        sizes = {name: own.options[0] for name, own in self.sizes.items() if len(own.options) == 1}
        for tensor, shape in zip(self.tensors, shapes, strict=False):
            past_batch = 0
            for k, axis in enumerate(tensor.axes):
                if axis.names == (BATCH,):
                    past_batch = len(shape) - len(tensor.axes)
                elif len(axis.names) == 1:
                    sizes[axis.names[0]] = int(shape[k + past_batch] / axis.factor)
        return sizes
