"""Choosing the slices on which a case is judged, if the whole is too dear to bound.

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
from opcert.conformance.pairs.inputs.values import other_values
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.cost import Cost, cost_of
from opcert.reference.acceptance.sampled import Sample, Slices, Taken, index_of, sliced
from opcert.specs.dtypes import Array, Shape, is_float, limits

#: The most that the bounds of one case may cost. They then take a few gigabytes.
MOST_COST = 1 << 26
#: A sample is cut until it costs no more than this, which takes about a second.
_SAMPLE_COST = 1 << 23
_MOST_RECORDED = 1 << 27
_SLICE_COUNTS = (1024, 256, 64, 16, 4, 2)
_MOST_TRIALS = 256
#: The slices that a trial takes. They leave out a neighbour on each side.
_TRIED = np.array([1, 3])
#: A trial puts each of these in the other slices. A maximum or a threshold may miss any one.
_INTRUDERS = (np.nan, 1e4, -1e4)

#: An axis of each of some tensors, by the tensor's position.
_Axes = Mapping[int, int]


class _Independent(NamedTuple):
    inputs: _Axes
    outputs: _Axes


class Sampler:
    def __init__(self, reference: Reference, cost: Cost, most_whole: int) -> None:
        """A case that costs no more than `most_whole` is judged whole."""
        self._reference, self._cost, self._most_whole = reference, cost, most_whole
        self._known = lru_cache(maxsize=32)(self._sample)

    def sample(self, shapes: Sequence[Shape], scalars: Mapping[str, Any]) -> Sample | None:
        """None if the case is to be judged whole, or if no sample of it is cheap enough."""
        if self._cost.of_shapes(shapes) <= self._most_whole:
            return None
        return self._known(tuple(shapes), self._reference.signature.places_of(scalars))

    def can_judge(self, shapes: Sequence[Shape]) -> bool:
        is_cheap = self._cost.of_shapes(shapes) <= max(MOST_COST, self._most_whole)
        return is_cheap or self.sample(shapes, {}) is not None

    def _sample(self, shapes: tuple[Shape, ...], places: tuple[int, ...]) -> Sample | None:
        scalars = self._reference.signature.scalars_at(places)
        try:
            trial = _Trial(self._reference, shapes, scalars)
        except Exception:  # the reference takes no small call like this one
            return None
        axes = trial.independent_axes()
        lengths = [shapes[i][axis] for one in axes for i, axis in islice(one.inputs.items(), 1)]
        for count in _SLICE_COUNTS if axes else ():
            slices = [_spread_over(length, count) for length in lengths]
            # A sample's steps are recorded by running them, so it must not be far too dear.
            share = prod(len(one.positions) / one.length for one in slices)
            if share * self._cost.of_shapes(shapes) > _MOST_RECORDED:
                continue
            sample = trial.sample_of(axes, slices)
            most = MOST_COST if count == _SLICE_COUNTS[-1] else _SAMPLE_COST
            if self._costs_at_most(most, sample, shapes, scalars):
                return sample
        return None

    def _costs_at_most(
        self, most: int, sample: Sample, shapes: Sequence[Shape], scalars: Mapping[str, Any]
    ) -> bool:
        cut = [
            tuple(len(taken[k].positions) if k in taken else n for k, n in enumerate(shape))
            for shape, taken in zip(shapes, sample.inputs, strict=True)
        ]
        with suppress(Exception):
            if max(map(prod, cut)) <= most:
                dtypes = self._reference.input_dtypes(self._reference.dtype)
                return cost_of(self._reference.graph_for(cut, dtypes, scalars)) <= most
        return False


def _spread_over(length: int, count: int) -> Slices:
    """Both ends, where grids and tails go wrong, and one at random from each stretch between."""
    if length <= count:
        return Slices(np.arange(length), length)
    edges = np.linspace(1, length - 1, count - 1).astype(int)
    between = np.random.default_rng(length).integers(edges[:-1], edges[1:])
    return Slices(np.array([0, *between, length - 1]), length)


class _Trial:
    """A small call of the reference, with the ranks and the scalars of a large one."""

    def __init__(
        self, reference: Reference, large: Sequence[Shape], scalars: Mapping[str, Any]
    ) -> None:
        self._reference, self._scalars, self._large = reference, scalars, large
        signature = reference.signature
        rank = len(signature.batch_in(large))
        shapes = signature.shapes((4,) * rank, reference.start.sizes)
        shapes += reference.gradient_shapes(tuple(shapes), signature.places_of(scalars))
        rng, sizes = np.random.default_rng(0), signature.sizes_in(shapes)
        dtypes = reference.input_dtypes(reference.dtype)
        self._inputs = [
            other_values(tensor, rng.integers(0, 4, shape).astype(dtype), sizes)
            for tensor, shape, dtype in zip(reference.inputs, shapes, dtypes, strict=True)
        ]
        self._outputs = self._called(self._inputs)

    def _called(self, inputs: Sequence[Array]) -> list[Array]:
        outputs = self._reference.forward(list(map(to_tensor, inputs)), self._scalars).outputs()
        return [to_numpy(output.detach()) for output in outputs]

    def independent_axes(self) -> list[_Independent]:
        """They are independent together, and not only one at a time."""
        found = list[_Independent]()
        for axes in self._candidates():
            if any(one.inputs.items() & axes.items() for one in found):
                continue
            with suppress(Exception):  # shapes that do not fit, as when one axis of k is sliced
                both = [*found, _Independent(axes, self._output_axes(axes))]
                found = both if both[-1].outputs and self._holds(both) else found
        return found

    def _candidates(self) -> Iterator[_Axes]:
        """Axes can be sliced together only if they have one length, here and in the large case."""
        alike = defaultdict[tuple[int, int], dict[int, list[int]]](dict)
        for i, (x, large) in enumerate(zip(self._inputs, self._large, strict=True)):
            for axis, lengths in enumerate(zip(x.shape, large, strict=True)):
                if min(lengths) > _TRIED[-1]:
                    alike[lengths].setdefault(i, []).append(axis)
        for owners in alike.values():
            choices = product(*([*axes, None] for axes in owners.values()))
            for chosen in islice(choices, _MOST_TRIALS):
                if axes := {i: k for i, k in zip(owners, chosen, strict=True) if k is not None}:
                    yield axes

    def _output_axes(self, axes: _Axes) -> _Axes:
        """Those that get shorter when these do."""
        one = [_Independent(axes, {})]
        cut = self._called(list(map(sliced, self._inputs, self._tried(one).inputs)))
        return {
            k: axis
            for k, (whole, part) in enumerate(zip(self._outputs, cut, strict=True))
            for axis in range(whole.ndim)
            if whole.shape[axis] != part.shape[axis]
        }

    def _holds(self, axes: Sequence[_Independent]) -> bool:
        """Whether the slices alone give the same results as they do among any other values."""
        sample = self._tried(axes)
        alone = self._called(list(map(sliced, self._inputs, sample.inputs)))
        newest = self._tried(axes[-1:]).inputs
        wholes = [self._outputs]
        for value in _INTRUDERS:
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

    def _tried(self, axes: Sequence[_Independent]) -> Sample:
        firsts = (next(iter(one.inputs.items())) for one in axes)
        return self.sample_of(axes, [Slices(_TRIED, self._inputs[i].shape[k]) for i, k in firsts])

    def sample_of(self, axes: Sequence[_Independent], slices: Sequence[Slices]) -> Sample:
        inputs: list[dict[int, Slices]] = [{} for _ in self._inputs]
        outputs: list[dict[int, Slices]] = [{} for _ in self._outputs]
        for one, taken in zip(axes, slices, strict=True):
            for side, own in ((inputs, one.inputs), (outputs, one.outputs)):
                for position, axis in own.items():
                    side[position][axis] = taken
        return Sample(inputs, outputs)


def _among(value: float, x: Array, taken: Taken) -> Array:
    """With this value in place of all but some slices."""
    if not (taken and is_float(x.dtype)):
        return x
    other = np.full(x.shape, value).astype(x.dtype)
    other[index_of(taken, x.shape)] = sliced(x, taken)
    return other


def _is_near(a: Array, b: Array) -> bool:
    """To half the digits, since PyTorch may add up a smaller tensor in another order."""
    if a.shape != b.shape or not is_float(a.dtype):
        return np.array_equal(a, b)
    error, a, b = 2.0 ** (-limits(a.dtype).digits / 2), a.astype(float), b.astype(float)
    # A result that is NaN on these values could hide any dependence.
    return bool(np.isfinite(b).any()) and np.allclose(
        a, b, 0, error * np.abs(b).max(where=np.isfinite(b), initial=0), equal_nan=True
    )
