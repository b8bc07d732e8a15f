"""What an entry demands of a form, and how far a form is from meeting it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Data, Form, Index, Indices
from opcert.reference.evaluation import evaluate
from opcert.specs.dtypes import DTYPES, Array, Shape
from opcert.specs.entry import Entry, TensorSpec


def tensors_of(slot: Data | Index | list[Data] | None) -> list[Data]:
    """The tensors to be filled with values for one input of a form."""
    return slot if isinstance(slot, list) else [slot] if isinstance(slot, Data) else []


def entry_of(entry: Entry, form: Form) -> Entry:
    """Without the tensors that a form leaves out."""
    absent = [i for i, slot in enumerate(form.inputs) if slot is None]
    return entry.without(absent, form.absent_outputs)


def placeholders(entry: Entry, form: Form) -> tuple[list[Array | None], list[int]]:
    """The plainest inputs of a form, and how many belong to each input of the entry."""
    tensors: list[list[Any]] = []
    for tensor, slot in zip(entry.inputs, form.inputs, strict=True):
        if not tensor or slot is None:
            tensors.append([None])
        elif isinstance(slot, Index):
            tensors.append([np.array(slot.values, DTYPES[tensor.dtype])])
        else:
            fill = np.zeros if isinstance(slot, Indices) else np.ones
            tensors.append([fill(data.shape, DTYPES[tensor.dtype]) for data in tensors_of(slot)])
    return [array for arrays in tensors for array in arrays], list(map(len, tensors))


class Gap(NamedTuple):
    """An axis of some tensor whose size is outside its range."""

    size: int
    low: int
    high: int | None

    @property
    def nearest(self) -> int:
        return self.low if self.high is None or self.size < self.low else self.high

    @property
    def spread(self) -> int:
        """A size in the range, such that different misses give different sizes."""
        if self.high is None:
            return self.low + max(self.size - 1, 0)
        if self.size < self.low:
            return self.low + max(self.size - 1, 0) % (self.high - self.low + 1)
        return max(self.high - self.size % 4, min(self.low or 1, self.high))


class Misfit(NamedTuple):
    #: Lower is nearer: whether inputs or only outputs are unmet; then what no change of a size
    #: can mend, such as ranks and attributes; then the total distance of the sizes.
    score: tuple[int, int, int]
    gaps: tuple[Gap, ...] = ()


FITS = Misfit((0, 0, 0))
_OUTPUTS, _INPUTS = 1, 2
REFUSED = Misfit((_INPUTS + 1, 0, 0))


class Constraints:
    def __init__(
        self,
        operator: Operator,
        entry: Entry,
        defaults: Mapping[str, Any],
        fixed: Mapping[str, Any],
        lengths: Mapping[str, int],
    ) -> None:
        """`fixed` and `lengths` are the values and list lengths that attributes must have."""
        self._operator = operator
        self._entry, self._defaults, self._fixed, self._lengths = entry, defaults, fixed, lengths
        self._sized_outputs = any(tensor and tensor.sizes is not None for tensor in entry.outputs)
        #: Whether the entry limits any rank or size.
        self.sized = any(tensor.sizes is not None for tensor in entry.tensors)
        self._evaluated: dict[str, list[Shape] | Exception] = {}

    def misfit(self, form: Form, degenerate: bool, doubtful: bool) -> Misfit:
        """A `doubtful` form holds an attribute that its family did not offer."""
        unmet = sum(self._attr_distance(name, value) for name, value in form.attrs.items())
        if not degenerate:
            unmet += any(0 in data.shape for slot in form.inputs for data in tensors_of(slot))
        misfit = _measured(_INPUTS, unmet, self._inputs(form) if self.sized else ())
        if misfit is not FITS or not (doubtful or self._sized_outputs):
            return misfit
        shapes = self.outputs(form)
        if isinstance(shapes, Exception):
            return REFUSED
        tensors = list(filter(None, entry_of(self._entry, form).outputs))
        dynamic = sum(tensor.dynamic for tensor in tensors)
        each = (len(shapes) - len(tensors) + dynamic) // max(dynamic, 1)
        tensors = [tensor for tensor in tensors for _ in range(each if tensor.dynamic else 1)]
        return _measured(_OUTPUTS, 0, zip(tensors, shapes, strict=False))

    def outputs(self, form: Form) -> list[Shape] | Exception:
        """The output shapes, found by running the reference on ones, or why it refuses."""
        key = repr(form)
        if key not in self._evaluated:
            try:
                self._evaluated[key] = self._evaluate(form)
            except Exception as error:  # it is a user's function on a user's attributes
                self._evaluated[key] = error.with_traceback(None)
        return self._evaluated[key]

    def _evaluate(self, form: Form) -> list[Shape]:
        entry, attrs = entry_of(self._entry, form), {**self._defaults, **form.attrs}
        outputs = evaluate(self._operator, entry, *placeholders(entry, form), attrs)
        return [output.shape for output in outputs]

    def _attr_distance(self, name: str, value: Any) -> int:
        if name in self._lengths:
            return abs(len(value) - self._lengths[name]) if isinstance(value, list | tuple) else 1
        return int(name in self._fixed and self._fixed[name] != value)

    def _inputs(self, form: Form) -> Iterator[tuple[TensorSpec, Shape]]:
        for tensor, slot in zip(self._entry.inputs, form.inputs, strict=True):
            if tensor and isinstance(slot, Index):
                yield tensor, np.shape(slot.values)
            elif tensor:
                yield from ((tensor, data.shape) for data in tensors_of(slot))


def _measured(stage: int, unmet: int, shapes: Iterable[tuple[TensorSpec, Shape]]) -> Misfit:
    gaps = []
    for tensor, shape in shapes:
        if tensor.sizes is None:
            continue
        if len(shape) != len(tensor.sizes):
            unmet += abs(len(shape) - len(tensor.sizes))
            continue
        for size, (low, high) in zip(shape, tensor.sizes, strict=True):
            if size < low or (high is not None and size > high):
                gaps.append(Gap(size, low, high))
    if not (unmet or gaps):
        return FITS
    return Misfit((stage, unmet, sum(abs(gap.nearest - gap.size) for gap in gaps)), tuple(gaps))
