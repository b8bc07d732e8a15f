"""Every input of an elementwise operator, in chunks that are numbered by bit pattern."""

from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import OperatorCase
from opcert.reference.domain.forms import Data, Values
from opcert.reference.evaluation import evaluate
from opcert.specs.call import Call, Output
from opcert.specs.dtypes import DTYPES, Array, bits, is_float
from opcert.specs.errors import InputError
from opcert.strategies.arrays.build import GeneratedCase, assemble
from opcert.strategies.recipe import Recipe, Strides
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space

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
        self._plateaus = cache(self._find_plateaus)

    @property
    def chunks(self) -> int:
        return self.total // self.size

    def inputs(self, start: int, size: int) -> list[Array]:
        """The inputs numbered from `start`. The last input's bit pattern changes fastest."""
        return self._at(_counting(size) + np.uint32(start))

    def _at(self, index: Array) -> list[Array]:
        arrays, later = [], self.total
        for dtype, count in zip(self.dtypes, self._counts, strict=True):
            later //= count
            patterns = index if count == self.total else index // later % count
            arrays.append(patterns.astype(f"u{dtype.itemsize}", copy=False).view(dtype))
        return arrays

    def case(self, chunk: int, accuracy: Accuracy) -> GeneratedCase:
        arrays = {(i, 0): x for i, x in enumerate(self.inputs(chunk * self.size, self.size))}
        return assemble(self.space, self._recipe, self._form, arrays, accuracy)

    def plateau(self, chunk: int, accuracy: Accuracy) -> tuple[OperatorCase, Array] | None:
        """The chunk's case and its one correctly rounded result, if it has only one.

        A monotonic function that rounds to one value at both ends does so all the way between.
        For Exp, that spares the reference seven of every eight float32 inputs.
        """
        if (right := self._plateaus(accuracy).get(chunk)) is None:
            return None
        (x,) = self.inputs(chunk * self.size, self.size)
        call = Call(self.space.entry, (x,), self.attrs, (Output(x.shape, right.dtype),))
        return OperatorCase(call, (None,), (1,), self.space.operator), right

    def _find_plateaus(self, accuracy: Accuracy) -> dict[int, Array]:
        """The result of each chunk that has only one, from a single run of the reference."""
        monotonic = self.space.operator.meaning.monotonic and self.attrs == self.space.defaults
        if not monotonic or len(self.dtypes) > 1 or not is_float(self.dtypes[0]):
            return {}
        starts = np.arange(self.chunks) * self.size
        (ends,) = self._at(starts[:, None] + [0, self.size - 1])
        # A chunk never spans the sign bit, and holds a NaN only if it ends in one.
        with np.errstate(invalid="ignore"):
            chunks = np.flatnonzero(np.isfinite(ends).all(axis=1))
            (right,) = evaluate(
                self.space.operator,
                self.space.entry,
                [ends[chunks].ravel()],
                [1],
                self.attrs,
                accuracy,
            )
            judged = ~np.isnan(right.values) & (True if right.open is None else ~right.open)
        first, last = bits(right.values).reshape(-1, 2).T
        flat = (first == last) & judged.reshape(-1, 2).all(axis=1)
        return dict(zip(chunks[flat].tolist(), right.values[::2][flat, None], strict=True))


@cache
def _counting(size: int) -> Array:
    return np.arange(size, dtype=np.uint32)
