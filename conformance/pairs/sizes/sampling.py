"""Choosing the slices on which a case is judged, if bounding all of it would cost too much.

Some axes are *independent*: taking slices of the inputs along them gives the same slices of the
outputs. The batch usually is, and so are m and n of a matrix product. They are found by trial on a
small call. The kernel still gets the whole case.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.backends.torch.tensors import to_numpy, to_tensor
from opcert.conformance.pairs.inputs.signature import ScalarKey
from opcert.conformance.pairs.inputs.values import other_values
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.cost import Cost, cost_of
from opcert.reference.acceptance.sampled import Sample, Slices, Taken, index_of, sliced
from opcert.reference.domain.axes import Point
from opcert.specs.dtypes import Array, Shape, is_float, limits

#: The most that the bounds of one case may cost. They then take a few gigabytes.
MOST_COST = 1 << 26
#: A sample is cut until it costs no more than this, which takes about a second.
_SAMPLE_COST = 1 << 23
#: A sample's steps are recorded by running them, so none is tried that is likely to cost more.
_MOST_RECORDED = 1 << 27
#: How many slices a sample takes along each axis. The first count that is cheap enough is used.
_SLICE_COUNTS = (1024, 256, 64, 16, 4, 2)
#: Of the ways to slice the axes of one length, only so many are tried.
_MOST_TRIALS = 256
#: The slices that a trial takes. They leave out a neighbour on each side.
_TRIED_SLICES = np.array([1, 3])
#: A trial puts each of these in the other slices. A maximum or a threshold may miss any one.
_OUTLIERS = (np.nan, 1e4, -1e4)

#: An axis of each of some tensors, by the tensor's position.
_Axes = Mapping[int, int]


class _Independent(NamedTuple):
    """One independent axis, as the inputs and the outputs have it."""

    inputs: _Axes
    outputs: _Axes

    def length_in(self, shapes: Sequence[Shape]) -> int:
        """`shapes` are those of the inputs."""
        position, axis = next(iter(self.inputs.items()))
        return shapes[position][axis]


class Sampler:
    def __init__(self, reference: Reference, cost: Cost, most_whole: int) -> None:
        """A case that costs no more than `most_whole` is judged whole."""
        self._reference = reference
        self._cost = cost
        self._most_whole = most_whole
        self._cached_sample = lru_cache(maxsize=32)(self._sample)

    def sample(self, shapes: Sequence[Shape], scalars: Mapping[str, Any]) -> Sample | None:
        """None if the case is to be judged whole, or if no sample of it is cheap enough."""
        if self._cost.of_shapes(shapes) <= self._most_whole:
            return None
        return self._cached_sample(tuple(shapes), self._reference.signature.key_of(scalars))

    def can_judge(self, shapes: Sequence[Shape]) -> bool:
        is_cheap = self._cost.of_shapes(shapes) <= max(MOST_COST, self._most_whole)
        return is_cheap or self.sample(shapes, {}) is not None

    def _sample(self, shapes: tuple[Shape, ...], key: ScalarKey) -> Sample | None:
        scalars = self._reference.signature.scalars_of(key)
        try:
            call = _SmallCall(self._reference, shapes, scalars)
        except Exception:  # the reference takes no small call like this one
            return None
        axes = call.independent_axes()
        if not axes:
            return None
        for count in _SLICE_COUNTS:
            slices = [_spread_over(axis.length_in(shapes), count) for axis in axes]
            share = prod(len(taken.positions) / taken.length for taken in slices)
            if share * self._cost.of_shapes(shapes) > _MOST_RECORDED:
                continue
            sample = call.sample_of(axes, slices)
            most = MOST_COST if count == _SLICE_COUNTS[-1] else _SAMPLE_COST
            if self._costs_at_most(most, sample, shapes, scalars):
                return sample
        return None

    def _costs_at_most(
        self, most: int, sample: Sample, shapes: Sequence[Shape], scalars: Mapping[str, Any]
    ) -> bool:
        cut = list(map(_sliced_shape, shapes, sample.inputs))
        with suppress(Exception):
            if max(map(prod, cut)) <= most:
                dtypes = self._reference.input_dtypes(self._reference.dtype)
                return cost_of(self._reference.graph_for(cut, dtypes, scalars)) <= most
        return False


def _sliced_shape(shape: Shape, taken: Taken) -> Shape:
    return tuple(len(taken[k].positions) if k in taken else size for k, size in enumerate(shape))


def _spread_over(length: int, count: int) -> Slices:
    """Both ends, where grids and tails go wrong, and one at random from each stretch between."""
    if length <= count:
        return Slices(np.arange(length), length)
    edges = np.linspace(1, length - 1, count - 1).astype(int)
    between = np.random.default_rng(length).integers(edges[:-1], edges[1:])
    return Slices(np.array([0, *between, length - 1]), length)


class _SmallCall:
    """A small call of the reference, with the ranks and the scalars of a large one."""

    def __init__(
        self, reference: Reference, large: Sequence[Shape], scalars: Mapping[str, Any]
    ) -> None:
        self._reference = reference
        self._scalars = scalars
        self._large = large
        signature = reference.signature
        batch = (int(_TRIED_SLICES[-1]) + 1,) * len(signature.batch_in(large))
        shapes = reference.input_shapes(Point(batch, reference.start.sizes), scalars)
        sizes = signature.sizes_in(shapes)
        rng = np.random.default_rng(0)
        dtypes = reference.input_dtypes(reference.dtype)
        self._inputs = [
            other_values(tensor, rng.integers(0, 4, shape).astype(dtype), sizes)
            for tensor, shape, dtype in zip(reference.inputs, shapes, dtypes, strict=True)
        ]
        self._outputs = self._called(self._inputs)

    def _called(self, inputs: Sequence[Array]) -> list[Array]:
        outputs = self._reference.forward(list(map(to_tensor, inputs)), self._scalars).outputs()
        return [to_numpy(output.detach()) for output in outputs]

    def _called_on_slices(self, sample: Sample) -> list[Array]:
        return self._called(list(map(sliced, self._inputs, sample.inputs)))

    def independent_axes(self) -> list[_Independent]:
        """The axes are independent together, and not only one at a time."""
        found: list[_Independent] = []
        for axes in self._candidates():
            if any(known.inputs.items() & axes.items() for known in found):
                continue
            with suppress(Exception):  # shapes that do not fit, as when one axis of k is sliced
                candidate = _Independent(axes, self._output_axes(axes))
                if candidate.outputs and self._are_independent([*found, candidate]):
                    found.append(candidate)
        return found

    def _candidates(self) -> Iterator[_Axes]:
        """Axes can be sliced together only if they have one length, here and in the large case."""
        # For each such pair of lengths, the axes of each input that have it.
        alike = defaultdict[tuple[int, int], dict[int, list[int]]](dict)
        for i, (x, large) in enumerate(zip(self._inputs, self._large, strict=True)):
            for axis, lengths in enumerate(zip(x.shape, large, strict=True)):
                if min(lengths) > _TRIED_SLICES[-1]:
                    alike[lengths].setdefault(i, []).append(axis)
        for by_input in alike.values():
            # Each input is sliced along one of those axes, or not at all.
            choices = product(*([*options, None] for options in by_input.values()))
            for chosen in islice(choices, _MOST_TRIALS):
                axes = {i: k for i, k in zip(by_input, chosen, strict=True) if k is not None}
                if axes:
                    yield axes

    def _output_axes(self, axes: _Axes) -> _Axes:
        """The axes of the outputs that get shorter when these axes of the inputs do."""
        cut = self._called_on_slices(self._trial_sample([_Independent(axes, {})]))
        return {
            k: axis
            for k, (whole, part) in enumerate(zip(self._outputs, cut, strict=True))
            for axis in range(whole.ndim)
            if whole.shape[axis] != part.shape[axis]
        }

    def _are_independent(self, axes: Sequence[_Independent]) -> bool:
        """Whether the slices alone give the same results as they do among any other values."""
        sample = self._trial_sample(axes)
        alone = self._called_on_slices(sample)
        newest = self._trial_sample(axes[-1:]).inputs
        wholes = [self._outputs]
        for value in _OUTLIERS:
            pairs = zip(self._inputs, newest, strict=True)
            wholes.append(self._called([_among(value, x, taken) for x, taken in pairs]))
        lengths_agree = all(
            self._outputs[k].shape[axis] == slices.length
            for k, taken in enumerate(sample.outputs)
            for axis, slices in taken.items()
        )
        return lengths_agree and all(
            _is_near(sliced(y, taken), part)
            for whole in wholes
            for y, taken, part in zip(whole, sample.outputs, alone, strict=True)
        )

    def _trial_sample(self, axes: Sequence[_Independent]) -> Sample:
        shapes = [x.shape for x in self._inputs]
        return self.sample_of(
            axes, [Slices(_TRIED_SLICES, axis.length_in(shapes)) for axis in axes]
        )

    def sample_of(self, axes: Sequence[_Independent], slices: Sequence[Slices]) -> Sample:
        inputs: list[dict[int, Slices]] = [{} for _ in self._inputs]
        outputs: list[dict[int, Slices]] = [{} for _ in self._outputs]
        for independent, taken in zip(axes, slices, strict=True):
            for position, axis in independent.inputs.items():
                inputs[position][axis] = taken
            for position, axis in independent.outputs.items():
                outputs[position][axis] = taken
        return Sample(inputs, outputs)


def _among(value: float, x: Array, taken: Taken) -> Array:
    """`x`, with this value in place of all but the slices that are taken."""
    if not (taken and is_float(x.dtype)):
        return x
    other = np.full(x.shape, value).astype(x.dtype)
    other[index_of(taken, x.shape)] = sliced(x, taken)
    return other


def _is_near(a: Array, b: Array) -> bool:
    """To half the digits, since PyTorch may add up a smaller tensor in another order."""
    if a.shape != b.shape or not is_float(a.dtype):
        return np.array_equal(a, b)
    relative_error = 2.0 ** (-limits(a.dtype).digits / 2)
    a, b = a.astype(float), b.astype(float)
    finite = b[np.isfinite(b)]
    if not finite.size:  # a result that is NaN on these values could hide any dependence
        return False
    return np.allclose(a, b, rtol=0, atol=relative_error * np.abs(finite).max(), equal_nan=True)
