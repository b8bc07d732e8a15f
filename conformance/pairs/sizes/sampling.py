"""Choosing the slices on which a case is judged, if bounding all of it would cost too much.

The kernel still gets the whole case, but only some slices of its output, the *sample*, are judged.
They lie along *independent* axes, such as the rows of a softmax, where a slice of the output needs
only the same slice of the inputs. A `Repeat` describes such an axis. Here its `period` is the
number of slices to take. Costs are counted in elements (cost.py).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf, prod
from typing import Any

import numpy as np

from opcert.conformance.pairs.inputs.signature import ScalarKey
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.cost import Cost, cost_of
from opcert.conformance.pairs.sizes.independence import TracedIndependence, first_periods
from opcert.reference.acceptance.repeats import Repeat
from opcert.reference.acceptance.sampled import Sample, Slices
from opcert.specs.dtypes import Shape

#: The most that the bounds of one case may cost. They then take a few gigabytes.
MOST_COST = 1 << 26
#: A sample is cut until it costs no more than this, which takes about a second.
_SAMPLE_COST = 1 << 23
#: How many slices a sample takes along each axis. The first count that is cheap enough is used.
_SLICE_COUNTS = (1024, 256, 64, 16, 4, 2)
#: A case within MOST_COST is sampled only if the sample is more than this many times cheaper.
_WORTHWHILE_SAVING = 3


class Sampler:
    """Decides whether each case of a pair is sampled, and on which slices."""

    def __init__(
        self, reference: Reference, independence: TracedIndependence, cost: Cost, most_whole: int
    ) -> None:
        """A case that costs no more than `most_whole` is judged whole."""
        self._reference = reference
        self._independence = independence
        self._cost = cost
        self._most_whole = most_whole
        self._dtypes = reference.input_dtypes(reference.dtype)
        self._cached_sample = lru_cache(maxsize=32)(self._sample)

    def sample(self, shapes: Sequence[Shape], scalars: Mapping[str, Any]) -> Sample | None:
        """The slices to judge, for inputs of these shapes.

        None if the case is to be judged whole, or if no sample of it is cheap enough.
        """
        if self._cost.of_shapes(shapes) <= self._most_whole:
            return None
        return self._cached_sample(tuple(shapes), self._reference.signature.key_of(scalars))

    def can_judge(self, shapes: Sequence[Shape]) -> bool:
        """Whether a case is cheap enough to judge, either whole or on a sample."""
        is_cheap = self._cost.of_shapes(shapes) <= max(MOST_COST, self._most_whole)
        return is_cheap or self.sample(shapes, {}) is not None

    def _sample(self, shapes: tuple[Shape, ...], key: ScalarKey) -> Sample | None:
        """`sample`, for a case that is estimated to cost too much. `key` stands for its scalars."""
        scalars = self._reference.signature.scalars_of(key)
        whole = self._exact_cost(shapes, scalars)
        # The estimate may be too high, as for an attention whose queries alone have been cut.
        if whole <= self._most_whole:
            return None
        for count in _SLICE_COUNTS:
            repeats = self._cut_to(count, shapes, scalars)
            cost = self._exact_cost(first_periods(shapes, repeats), scalars)
            # The smallest sample is the last chance, so it may cost more than the others.
            if repeats and cost <= (MOST_COST if count == _SLICE_COUNTS[-1] else _SAMPLE_COST):
                is_worthwhile = whole > min(_WORTHWHILE_SAVING * cost, MOST_COST)
                return _sample_of(repeats, len(shapes)) if is_worthwhile else None
        return None

    def _cut_to(
        self, count: int, shapes: Sequence[Shape], scalars: Mapping[str, Any]
    ) -> list[Repeat]:
        """The independent axes that can all be cut to `count` slices, each with that period."""
        call = shapes, self._dtypes, scalars
        repeats: list[Repeat] = []
        for axis in self._independence.all_axes(*call):
            more = [*repeats, replace(axis, period=count)]
            if axis.length > count and self._independence.admits(more, *call):
                repeats = more
        return repeats

    def _exact_cost(self, shapes: Sequence[Shape], scalars: Mapping[str, Any]) -> float:
        """The cost from the reference's steps at these very shapes. ∞ if that needs values."""
        graph = self._reference.outline_for(shapes, self._dtypes, scalars)
        return max(cost_of(graph), *map(prod, shapes)) if graph else inf


def _sample_of(repeats: Sequence[Repeat], input_count: int) -> Sample:
    """The sample that takes `period` slices, spread over each repeat's whole length."""
    inputs: list[dict[int, Slices]] = [{} for _ in range(input_count)]
    outputs: list[dict[int, Slices]] = [{} for _ in repeats[0].outputs]
    for repeat in repeats:
        slices = _spread_over(repeat.length, repeat.period)
        for position, axis in repeat.inputs.items():
            inputs[position][axis] = slices
        for position, output_axis in enumerate(repeat.outputs):
            if output_axis is not None:
                outputs[position][output_axis] = slices
    return Sample(inputs, outputs)


def _spread_over(length: int, count: int) -> Slices:
    """`count` ascending positions along an axis of this length.

    They are both ends, where grids and tails go wrong, and one at random from each of `count - 2`
    equal stretches between.
    """
    edges = np.linspace(1, length - 1, count - 1).astype(int)
    between = np.random.default_rng(length).integers(edges[:-1], edges[1:])
    return Slices(np.array([0, *between, length - 1]), length)
