"""The independent axes of a pair's cases, from the reference's steps at each case's own sizes.

No smaller call could stand for those, since `y[:, 50257:] = -inf` does nothing to a short row.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from opcert.conformance.pairs.inputs.signature import Structure
from opcert.conformance.pairs.reference import Reference
from opcert.reference.acceptance.repeats import Repeat, periods_of
from opcert.reference.tracing.independence.axes import independent_axes, is_same_on_slices
from opcert.specs.dtypes import DType, Shape

#: A tensor would lose its structure if it were repeated along so many of its last axes.
_STRUCTURED_AXES: Mapping[Structure | None, int] = {
    Structure.UPPER_TRIANGULAR: 2,
    Structure.LOWER_TRIANGULAR: 2,
    Structure.SYMMETRIC: 2,
    Structure.PROBABILITIES: 1,
}


class TracedIndependence:
    """An `Independence`. It keeps its answers, since a case is planned long before it is built."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._axes: dict[object, list[Repeat]] = {}
        self._admitted: dict[object, bool] = {}

    def axes(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], attrs: Mapping[str, Any]
    ) -> list[Repeat]:
        """Those along which the inputs may repeat."""
        found = self.all_axes(shapes, dtypes, attrs)
        return [axis for axis in found if self._keeps_structure(axis, shapes)]

    def all_axes(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], attrs: Mapping[str, Any]
    ) -> list[Repeat]:
        key = self._key(shapes, dtypes, attrs)
        if key not in self._axes:
            graph = self._reference.outline_for(shapes, dtypes, attrs)
            self._axes[key] = independent_axes(graph) if graph else []
        return self._axes[key]

    def admits(
        self,
        repeats: Sequence[Repeat],
        shapes: Sequence[Shape],
        dtypes: Sequence[DType],
        attrs: Mapping[str, Any],
    ) -> bool:
        key = self._key(shapes, dtypes, attrs), repr(repeats)
        if key not in self._admitted:
            large = self._reference.outline_for(shapes, dtypes, attrs)
            small = self._reference.outline_for(first_periods(shapes, repeats), dtypes, attrs)
            self._admitted[key] = bool(large and small and is_same_on_slices(large, small, repeats))
        return self._admitted[key]

    def _key(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], attrs: Mapping[str, Any]
    ) -> object:
        return tuple(shapes), tuple(dtypes), self._reference.signature.key_of(attrs)

    def _keeps_structure(self, repeat: Repeat, shapes: Sequence[Shape]) -> bool:
        tensors = self._reference.inputs
        return all(
            axis < len(shapes[i]) - _STRUCTURED_AXES.get(tensors[i].structure, 0)
            for i, axis in repeat.inputs.items()
        )


def first_periods(shapes: Sequence[Shape], repeats: Sequence[Repeat]) -> list[Shape]:
    """The shapes of the inputs, with each axis that repeats cut to its period."""
    return [
        tuple(periods_of(position, repeats).get(axis, size) for axis, size in enumerate(shape))
        for position, shape in enumerate(shapes)
    ]
