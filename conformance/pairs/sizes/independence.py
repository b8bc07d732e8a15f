"""Finding the axes along which a large case of a pair can be made of copies of a small one.

An axis is *independent* if each slice of the outputs depends only on the same slice of the inputs,
as for the rows of a softmax. If the inputs repeat every 7 rows, so do the outputs, and only 7 rows
need bounds. A `Repeat` describes such an axis: its `length`, its `period` (7 here), and which axis
it is in each input and output.

The axes are read from an *outline*: the reference's steps, recorded from shapes alone. It is made
at the case's own sizes, because a smaller call may take other steps. For example,
`y[:, 50257:] = -inf` does nothing to a short row.

In each method, `shapes` and `dtypes` are those of a case's inputs, and `attrs` are its scalars.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from opcert.conformance.pairs.inputs.signature import Structure
from opcert.conformance.pairs.reference import Reference
from opcert.reference.acceptance.repeats import Repeat, periods_of
from opcert.reference.tracing.independence.axes import independent_axes, is_same_on_slices
from opcert.specs.dtypes import DType, Shape

#: For each structure, how many of a tensor's last axes must not repeat. A triangular matrix whose
#: rows repeat is no longer triangular.
_STRUCTURED_AXES: Mapping[Structure | None, int] = {
    Structure.UPPER_TRIANGULAR: 2,
    Structure.LOWER_TRIANGULAR: 2,
    Structure.SYMMETRIC: 2,
    Structure.PROBABILITIES: 1,
}


class TracedIndependence:
    """The `Independence` of a pair's operator.

    It caches its answers, since they are needed when a case is planned, and again when it is built.
    """

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._axes: dict[object, list[Repeat]] = {}
        self._admitted: dict[object, bool] = {}

    def axes(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], attrs: Mapping[str, Any]
    ) -> list[Repeat]:
        """The independent axes along which the inputs may repeat without losing their structure."""
        found = self.all_axes(shapes, dtypes, attrs)
        return [axis for axis in found if self._keeps_structure(axis, shapes)]

    def all_axes(
        self, shapes: Sequence[Shape], dtypes: Sequence[DType], attrs: Mapping[str, Any]
    ) -> list[Repeat]:
        """Every independent axis, each with `period == length`. [] if there is no outline."""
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
        """Whether a call on one period of each repeat gives the first period of the large outputs.

        It does if both calls take the same steps on each slice. `x / len(x)`, say, does not.
        """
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
        """Whether, in every input, this axis comes before the axes that its structure needs."""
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
