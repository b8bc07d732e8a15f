"""What an entry demands of a form, and how far a form is from meeting it.

A spec file may fix the rank of a tensor, limit its sizes, or fix an attribute. A `Misfit` measures
how far a form is from all that, so that fitting.py can search for a form that fits.

A form has one *slot* for each input: `Data` for a tensor to fill with values, a list of `Data`,
`Index` for given numbers such as axes, or None for an optional input that is omitted.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Data, Form, Index, Indices
from opcert.reference.evaluation import evaluate
from opcert.specs.dtypes import DTYPES, Array, Shape
from opcert.specs.entry import Entry, TensorSpec


def tensors_of(slot: Data | Index | list[Data] | None) -> list[Data]:
    """The tensors that are to be filled with values, for one input of a form."""
    if isinstance(slot, list):
        return slot
    return [slot] if isinstance(slot, Data) else []


def entry_of(entry: Entry, form: Form) -> Entry:
    """The entry without the tensors that a form leaves out."""
    absent = [i for i, slot in enumerate(form.inputs) if slot is None]
    return entry.without(absent, form.absent_outputs)


def placeholders(entry: Entry, form: Form) -> tuple[list[Array | None], list[int]]:
    """Dummy inputs for a form, and how many of them belong to each input of the entry.

    They are ones, except that indices are zeros.
    """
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
    """An axis of some tensor whose size is outside the range that the entry gives it."""

    size: int
    low: int
    #: None if the size has no upper limit.
    high: int | None

    @property
    def nearest(self) -> int:
        """The end of the range that is nearest to the size."""
        return self.low if self.high is None or self.size < self.low else self.high

    @property
    def scattered(self) -> int:
        """A size within the range that depends on `size`, so that cases do not all get one size."""
        if self.high is None:
            return self.low + max(self.size - 1, 0)
        if self.size < self.low:
            return self.low + max(self.size - 1, 0) % (self.high - self.low + 1)
        least = min(self.low or 1, self.high)
        return max(self.high - self.size % 4, least)


class Obstacle(IntEnum):
    """What keeps a form from meeting the entry. A lower number is nearer to a valid form."""

    NONE = 0
    OUTPUTS = 1  #: the inputs fit, but an output's shape does not
    INPUTS = 2  #: an input's shape, or an attribute, does not fit
    REFUSAL = 3  #: the family or the reference raised an error


class Misfit(NamedTuple):
    """How far a form is from meeting the entry."""

    obstacle: Obstacle
    #: How much is wrong that no change of a size can mend, such as ranks and attributes.
    mismatches: int = 0
    gaps: tuple[Gap, ...] = ()

    @property
    def distance(self) -> tuple[int, int, int]:
        """A key by which the nearest of several forms comes first."""
        return self.obstacle, self.mismatches, sum(abs(g.nearest - g.size) for g in self.gaps)


FITS = Misfit(Obstacle.NONE)
REFUSED = Misfit(Obstacle.REFUSAL)


class Constraints:
    """The ranks, sizes and attributes that one entry demands."""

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
        self._entry = entry
        self._defaults = defaults
        self._fixed = fixed
        self._lengths = lengths
        #: Whether the entry limits any rank or size.
        self.limits_shapes = any(tensor.sizes is not None for tensor in entry.tensors)
        self._limits_outputs = any(tensor and tensor.sizes is not None for tensor in entry.outputs)
        self._limits_only_ranks = not any(map(_limits_a_size, entry.outputs))
        #: Caches for `_shapes_of_any_like` and for `output_shapes`.
        self._shapes_by_outline: dict[str, list[Shape] | Exception] = {}
        self._output_shapes: dict[str, list[Shape] | Exception] = {}

    def misfit(self, form: Form, allows_empty: bool, was_overruled: bool) -> Misfit:
        """How far a form is from meeting the entry, or FITS.

        With `was_overruled`, it has an attribute that its family did not offer, so only running
        the reference can show whether it is valid.
        """
        mismatches = sum(self._attr_distance(name, value) for name, value in form.attrs.items())
        if not allows_empty and _has_empty_input(form):
            mismatches += 1
        inputs = self._input_shapes(form) if self.limits_shapes else ()
        misfit = _misfit_of(inputs, Obstacle.INPUTS, mismatches)
        if misfit is not FITS or not (was_overruled or self._limits_outputs):
            return misfit
        # The inputs fit. The outputs' shapes can be found only by running the reference.
        if self._limits_only_ranks and not was_overruled:
            shapes = self._shapes_of_any_like(form)
        else:
            shapes = self.output_shapes(form)
        if isinstance(shapes, Exception):
            return REFUSED
        outputs = zip(self._output_specs(form, len(shapes)), shapes, strict=False)
        return _misfit_of(outputs, Obstacle.OUTPUTS, mismatches=0)

    def output_shapes(self, form: Form) -> list[Shape] | Exception:
        """The shapes that the reference gives for inputs of ones, or the error that it raises."""
        key = repr(form)
        if key not in self._output_shapes:
            try:
                self._output_shapes[key] = self._evaluate(form)
            except Exception as error:  # it is a user's function on a user's attributes
                self._output_shapes[key] = error.with_traceback(None)
        return self._output_shapes[key]

    def _shapes_of_any_like(self, form: Form) -> list[Shape] | Exception:
        """The output shapes of some form whose outputs have the same ranks as this one's.

        Forms that differ only in sizes share an *outline*, and the reference runs once for each
        outline. That is enough where the entry limits only the ranks of its outputs.
        """
        outline = repr(
            (
                [_outline_of(slot) for slot in form.inputs],
                {name: np.shape(x) or x for name, x in form.attrs.items()},
                form.absent_outputs,
            )
        )
        if not isinstance(self._shapes_by_outline.get(outline), list):
            self._shapes_by_outline[outline] = self.output_shapes(form)
        return self._shapes_by_outline[outline]

    def _evaluate(self, form: Form) -> list[Shape]:
        entry = entry_of(self._entry, form)
        inputs, counts = placeholders(entry, form)
        outputs = evaluate(self._operator, entry, inputs, counts, {**self._defaults, **form.attrs})
        return [output.shape for output in outputs]

    def _attr_distance(self, name: str, value: Any) -> int:
        """0 if the entry allows this value. Else 1, or for a list, how far off its length is."""
        if name in self._lengths:
            return abs(len(value) - self._lengths[name]) if isinstance(value, list | tuple) else 1
        return int(name in self._fixed and self._fixed[name] != value)

    def _input_shapes(self, form: Form) -> Iterator[tuple[TensorSpec, Shape]]:
        for tensor, slot in zip(self._entry.inputs, form.inputs, strict=True):
            if tensor and isinstance(slot, Index):
                yield tensor, np.shape(slot.values)
            elif tensor:
                yield from ((tensor, data.shape) for data in tensors_of(slot))

    def _output_specs(self, form: Form, results: int) -> Iterator[TensorSpec]:
        """The spec of each of the reference's results. All dynamic outputs are equally long."""
        specs = [spec for spec in entry_of(self._entry, form).outputs if spec]
        lists = sum(spec.dynamic for spec in specs)
        single_tensors = len(specs) - lists
        for spec in specs:
            count = (results - single_tensors) // lists if spec.dynamic else 1
            yield from [spec] * count


def _limits_a_size(tensor: TensorSpec | None) -> bool:
    """Whether the spec limits some size of this tensor, and not only its rank."""
    return bool(tensor and tensor.sizes and set(tensor.sizes) != {(0, None)})


def _outline_of(slot: Data | Index | list[Data] | None) -> object:
    """The values of an input of axes or sizes, and the rank of any other."""
    return slot if isinstance(slot, Index) else [len(data.shape) for data in tensors_of(slot)]


def _has_empty_input(form: Form) -> bool:
    return any(0 in data.shape for slot in form.inputs for data in tensors_of(slot))


def _misfit_of(
    shapes: Iterable[tuple[TensorSpec, Shape]], obstacle: Obstacle, mismatches: int
) -> Misfit:
    """Compares shapes with their specs, and adds wrong ranks to the mismatches so far."""
    gaps = []
    for tensor, shape in shapes:
        if tensor.sizes is None:
            continue
        if len(shape) != len(tensor.sizes):
            mismatches += abs(len(shape) - len(tensor.sizes))
            continue
        for size, (low, high) in zip(shape, tensor.sizes, strict=True):
            if size < low or (high is not None and size > high):
                gaps.append(Gap(size, low, high))
    return Misfit(obstacle, mismatches, tuple(gaps)) if mismatches or gaps else FITS
