"""Every input of an elementwise operator, in chunks that are numbered by bit pattern.

The bit patterns of all inputs are read as the digits of one number. For two int8 inputs, number
0x0102 is x = 1 and y = 2. A *chunk* is a run of consecutive numbers, and becomes one case. A
*plateau* is a chunk in which every element has the same expected result.
"""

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
    """All `total` combinations of an entry's input values, in chunks of `size`."""

    def __init__(self, space: Space, attrs: Mapping[str, Any]) -> None:
        entry = space.entry
        self.space = space
        self.attrs = {**space.defaults, **attrs}
        self.dtypes = [DTYPES[tensor.dtype] for tensor in entry.inputs if tensor]
        #: How many values each input can have.
        self._counts = [2 if dtype.kind == "b" else 256**dtype.itemsize for dtype in self.dtypes]
        self.total = prod(self._counts)
        self.size = min(max(self.total // _LEAST_CHUNKS, 2), _LARGEST_CHUNK)
        formed = space.form((self.size,), Choice.simplest)
        self._form = formed.form
        if list(formed.form.inputs) != [Data((self.size,))] * len(self.dtypes) or formed.form.attrs:
            raise InputError(f"{entry.op} cannot be swept: it is not elementwise on flat tensors")
        if self.total > _MOST_INPUTS:
            raise InputError(
                f"{entry.op} on {'/'.join(entry.dtypes)} has 2^{self.total.bit_length() - 1} "
                "inputs, and a sweep takes at most 2^32"
            )
        values = (Values.BITS,) * len(entry.inputs)
        strides = (Strides.CONTIGUOUS,) * len(entry.inputs)
        self._recipe = Recipe(formed.shape, formed.chosen, self.attrs, values, strides)
        self._plateaus = cache(self._find_plateaus)

    @property
    def chunks(self) -> int:
        return self.total // self.size

    def inputs(self, start: int, size: int) -> list[Array]:
        """An array for each input, with the `size` combinations numbered from `start`."""
        return self._inputs_numbered(_counting(size) + np.uint32(start))

    def _inputs_numbered(self, numbers: Array) -> list[Array]:
        """An array for each input, whose bit patterns are the digits of these numbers."""
        arrays = []
        place_value = self.total
        for dtype, count in zip(self.dtypes, self._counts, strict=True):
            place_value //= count
            is_only_input = count == self.total
            patterns = numbers if is_only_input else numbers // place_value % count
            arrays.append(patterns.astype(f"u{dtype.itemsize}", copy=False).view(dtype))
        return arrays

    def case(self, chunk: int, accuracy: Accuracy) -> GeneratedCase:
        """The case that has the inputs of one chunk."""
        arrays = {(i, 0): x for i, x in enumerate(self.inputs(chunk * self.size, self.size))}
        return assemble(self.space, self._recipe, self._form, arrays, accuracy)

    def plateau(self, chunk: int, accuracy: Accuracy) -> tuple[OperatorCase, Array] | None:
        """A plateau's case and its single correctly rounded result. None for any other chunk.

        A monotonic function that rounds to one value at both ends does so all the way between.
        For Exp, that spares the reference seven of every eight float32 inputs.
        """
        right = self._plateaus(accuracy).get(chunk)
        if right is None:
            return None
        (x,) = self.inputs(chunk * self.size, self.size)
        call = Call(self.space.entry, (x,), self.attrs, (Output(x.shape, right.dtype),))
        return OperatorCase(call, layouts=(None,), counts=(1,), operator=self.space.operator), right

    def _find_plateaus(self, accuracy: Accuracy) -> dict[int, Array]:
        """The result of each plateau, by chunk. The reference runs on the chunks' ends alone."""
        monotonic = self.space.operator.meaning.monotonic and self.attrs == self.space.defaults
        if not monotonic or len(self.dtypes) > 1 or not is_float(self.dtypes[0]):
            return {}
        starts = np.arange(self.chunks) * self.size
        (ends,) = self._inputs_numbered(starts[:, None] + [0, self.size - 1])
        # A chunk never spans the sign bit, and contains a NaN only if it ends in one.
        with np.errstate(invalid="ignore"):
            finite_chunks = np.flatnonzero(np.isfinite(ends).all(axis=1))
            inputs = [ends[finite_chunks].ravel()]
            space = self.space
            (right,) = evaluate(space.operator, space.entry, inputs, [1], self.attrs, accuracy)
            is_judged = ~np.isnan(right.values)
        if right.open is not None:
            is_judged &= ~right.open
        # One row for each chunk, with the results at its two ends.
        results = right.values.reshape(-1, 2)
        first, last = bits(results).T
        is_plateau = (first == last) & is_judged.reshape(-1, 2).all(axis=1)
        return dict(zip(finite_chunks[is_plateau].tolist(), results[is_plateau, :1], strict=True))


@cache
def _counting(size: int) -> Array:
    return np.arange(size, dtype=np.uint32)
