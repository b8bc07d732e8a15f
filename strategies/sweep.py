"""Every input of an elementwise operator, in chunks that are numbered by bit pattern."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.domain.forms import Data, Values
from opcert.reference.evaluation import evaluate
from opcert.specs.call import Call, Case, Output
from opcert.specs.dtypes import DTYPES, Array, bits, is_float
from opcert.specs.errors import InputError
from opcert.strategies.build import GeneratedCase, assemble
from opcert.strategies.choices import Choice
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.space import Space

_MOST_INPUTS = 1 << 32
_LARGEST_CHUNK = 1 << 18  # a float32 chunk and its float64 reference stay in cache
_LEAST_CHUNKS = 16  # so that a small sweep can still be shared out


class Sweep:
    def __init__(self, space: Space, attrs: Mapping[str, Any]) -> None:
        self.space, self.attrs, entry = space, {**space.defaults, **attrs}, space.entry
        self.dtypes = [DTYPES[tensor.dtype] for tensor in entry.inputs if tensor]
        self._counts = [2 if dtype.kind == "b" else 256**dtype.itemsize for dtype in self.dtypes]
        self.total = prod(self._counts)
        self.size = min(max(self.total // _LEAST_CHUNKS, 2), _LARGEST_CHUNK)
        formed = space.form((self.size,), Choice.simplest)
        self._form, positions = formed.form, len(entry.inputs)
        if list(formed.form.inputs) != [Data((self.size,))] * len(self.dtypes) or formed.form.attrs:
            raise InputError(f"{entry.op} cannot be swept: it is not elementwise on flat tensors")
        if self.total > _MOST_INPUTS:
            raise InputError(
                f"{entry.op} on {'/'.join(entry.dtypes)} has 2^{self.total.bit_length() - 1} "
                "inputs, and a sweep takes at most 2^32"
            )
        values, strides = (Values.BITS,) * positions, (Strides.CONTIGUOUS,) * positions
        self._recipe = Recipe(formed.shape, formed.chosen, self.attrs, values, strides)

    @property
    def chunks(self) -> int:
        return self.total // self.size

    def inputs(self, start: int, size: int) -> list[Array]:
        """The inputs numbered from `start`. The last input's bit pattern changes fastest."""
        index = np.arange(size, dtype=np.uint32)
        index += np.uint32(start)
        arrays, later = [], self.total
        for dtype, count in zip(self.dtypes, self._counts, strict=True):
            later //= count
            patterns = index if count == self.total else index // later % count
            arrays.append(patterns.astype(f"u{dtype.itemsize}", copy=False).view(dtype))
        return arrays

    def case(self, chunk: int, accuracy: Accuracy) -> GeneratedCase:
        arrays = {(i, 0): x for i, x in enumerate(self.inputs(chunk * self.size, self.size))}
        return assemble(self.space, self._recipe, self._form, arrays, accuracy)

    def plateau(self, chunk: int, accuracy: Accuracy) -> tuple[Case, Array] | None:
        """The chunk's case and its one correctly rounded result, if it has only one.

        A monotonic function that rounds to one value at both ends does so all the way between.
        For Exp, that spares the reference seven of every eight float32 inputs.
        """
        operator, entry = self.space.operator, self.space.entry
        if not operator.monotonic or self.attrs != self.space.defaults or len(self.dtypes) > 1:
            return None
        # A chunk never spans the sign bit, and holds a NaN only if it ends in one.
        (x,) = self.inputs(chunk * self.size, self.size)
        ends = x[[0, -1]]
        if not is_float(x.dtype) or not np.isfinite(ends).all():
            return None
        (right,) = evaluate(entry, [ends], [1], self.attrs, accuracy)
        first, last = bits(right.values)
        if first != last or right.open is not None or np.isnan(right.values[0]):
            return None
        call = Call(entry, (x,), self.attrs, (Output(x.shape, right.dtype),))
        return Case(call, (None,), (1,)), right.values[:1]
