"""The shapes and values of a pair's cases, as an operator's domain."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

from opcert.conformance.pairs.inputs.signature import (
    BATCH,
    Argument,
    Signature,
    Size,
    Sizes,
    Tensor,
)
from opcert.conformance.pairs.inputs.values import valid_values
from opcert.conformance.pairs.reference import Point, Reference
from opcert.conformance.pairs.sizes.cost import Cost
from opcert.reference.domain.forms import OFF_AXIS, Data, Draw, Form, Indices, Shapes
from opcert.specs.dtypes import Array, Shape

#: With no limit from the user, a dimension goes this far: past 2^16, where a grid of blocks ends,
#: or past 2^14 if it is some tensor's last axis. Many kernels hold a whole row in registers.
_LONGEST, _LONGEST_ROW = 1 << 17, (1 << 14) + 16
#: A case that costs more than this because a dimension cannot be short has its short axes cut to 1.
_ROOMY, _SHORT = 1 << 16, 4


class Domain:
    """The main shape has the batch axes, and then each dimension that is not fixed."""

    def __init__(
        self, reference: Reference, signature: Signature, cost: Cost, largest: int
    ) -> None:
        """No case costs more than `largest`, unless the least does, or it is a stated one."""
        self._reference, self._signature = reference, signature
        self._cost, self._largest = cost, largest
        self.sizes = _with_default_limits(signature)
        free = [name for name in signature.dimensions if len(self.sizes[name].options) > 1]
        self._names = free or signature.dimensions[-1:]
        self._least = {name: self.sizes[name].options[0] for name in signature.dimensions}
        self._batch = signature.sizes.get(BATCH, Size())
        self._stated = tuple(dict.fromkeys(map(self._shape, self._stated_points())))
        self._shaping = _scalars_that_shape_gradients(reference)

    @property
    def least_cost(self) -> int:
        return self._cost(Point((), self._least))

    @property
    def least_shape(self) -> Shape:
        return self._shape(Point((1,) * self._reference.batch_ranks[0], self._least))

    @property
    def shapes(self) -> Shapes:
        ranks, named = self._reference.batch_ranks, len(self._names)
        return Shapes(
            self._form,
            (named + ranks[0], named + ranks[-1]),
            any(size.low == 0 for size in self._signature.sizes.values()),
            tuple(self._names),
            lru_cache(maxsize=1 << 14)(self._cost_of),
            lru_cache(maxsize=1 << 12)(self._nearest),
            cut_to=_ROOMY,
            stated=self._stated,
            at_limits=tuple(dict.fromkeys(self._at_limits())),
        )

    def _near(self, sizes: Sizes) -> Point:
        """Within the limits. Any other size is one that the reference is known to take."""
        batch, start = self._reference.start
        return self.point_of(self._shape(Point(batch, {**start, **sizes})))

    def _stated_points(self) -> Iterator[Point]:
        """The sizes of the examples or the problem, and each size that --inputs lists."""
        signature = self._signature
        if signature.stated or all(len(size.options) == 1 for size in signature.sizes.values()):
            yield self._near(signature.stated)
        for name in signature.dimensions:
            size = signature.sizes[name]
            if size.choices and size.high and len(size.options) > 1:  # and so not n=2^k alone
                yield from (self._near({name: option}) for option in size.options)

    def _at_limits(self) -> Iterator[Shape]:
        """With each dimension at the upper limit that it was given, and then with all."""
        sizes = self._signature.sizes
        ends = {name: sizes[name].options[-1] for name in self._names if sizes[name].high}
        for some in [*({name: size} for name, size in ends.items()), ends] if ends else []:
            if self._cost(point := self._near(some)) <= self._largest:
                yield self._shape(point)

    def point_of(self, shape: Shape) -> Point:
        return self._point(shape, Size.at_least)

    def _point(self, shape: Shape, fit: Callable[[Size, int], int]) -> Point:
        cut = len(shape) - len(self._names)
        batch = [max(size, self._batch.low) for size in shape[:cut]]
        while self._batch.high is not None and prod(batch) > max(self._batch.high, 1):
            k = batch.index(max(batch))
            batch[k] = max(self._batch.high // (prod(batch) // batch[k]), 1)
        own = zip(self._names, shape[cut:], strict=True)
        return Point(
            tuple(batch), self._least | {name: fit(self.sizes[name], n) for name, n in own}
        )

    def _shape(self, point: Point) -> Shape:
        return (*point.batch, *(point.sizes[name] for name in self._names))

    def _thinned(self, shape: Shape) -> Shape:
        """The long axes are what such a case is about. Each short one takes a turn to stay."""
        sizes = list(self._shape(self.point_of(shape)))
        short = [k for k, size in enumerate(sizes) if 1 < size <= _SHORT]
        kept = hash(shape) % (len(short) or 1)
        for k in short[kept + 1 :] + short[:kept]:
            if self._cost_of(tuple(sizes)) > _ROOMY:
                sizes[k] = 1
        return tuple(sizes)

    def _cost_of(self, shape: Shape) -> int:
        return self._cost(self.point_of(shape))

    def _nearest(self, shape: Shape) -> Shape:
        if shape in self._stated:
            return shape
        point = self._point(shape, Size.nearest)
        if self._cost(point) > _ROOMY and prod(self._shape(point)) >= _SHORT * prod(shape):
            point = self._point(self._thinned(shape), Size.at_least)
        while True:
            shape = self._shape(point)
            if self._cost(point) <= self._largest:
                return shape
            halved = (
                self._point((*shape[:k], (shape[k] + 1) // 2, *shape[k + 1 :]), Size.at_least)
                for k in sorted(range(len(shape)), key=lambda k: -shape[k])
            )
            if (smaller := next((other for other in halved if other != point), None)) is None:
                return shape
            point = smaller

    def _form(self, shape: Shape, draw: Draw) -> Form:
        point = self.point_of(shape)
        inputs = [self._data(tensor, point) for tensor in self._signature.tensors]
        scalars = {one.name: draw.pick(one.name, one.values) for one in self._shaping}
        shapes, places = tuple(data.shape for data in inputs), self._signature.places_of(scalars)
        for own in self._reference.gradient_shapes(shapes, places):
            alike = (data.along for data in inputs if data.shape == own)
            inputs.append(Data(own, next(alike, (OFF_AXIS,) * len(own))))
        return Form(inputs, scalars)

    def _data(self, tensor: Tensor, point: Point) -> Data:
        rank, along = len(point.batch), list[int]()
        for axis in tensor.axes:
            if axis.names == (BATCH,):
                along += range(rank)
            else:
                free = [name for name in axis.names if name in self._names]
                along.append(rank + self._names.index(free[-1]) if free else OFF_AXIS)
        shape = tensor.shape(*point)
        if tensor.index and tensor.also is None:
            return Indices(shape, tuple(along), size=max(tensor.index.size(point.sizes), 1))
        return Data(shape, tuple(along))

    def valid(self, *inputs: Array, **scalars: Any) -> dict[int, Array]:
        sizes = self._signature.sizes_in([array.shape for array in inputs])
        tensors = enumerate(zip(self._signature.tensors, inputs, strict=False))
        return {i: new for i, (t, x) in tensors if (new := valid_values(t, x, sizes)) is not x}


def _scalars_that_shape_gradients(reference: Reference) -> list[Argument]:
    """Such as `reduction` or `dim`. They must be chosen before the incoming gradient's shape."""
    signature, batch = reference.signature, reference.start.batch
    tried = [
        signature.shapes(batch, own) for own in (reference.start.sizes, signature.small_sizes())
    ]

    def shapes_with(name: str, value: Any) -> str:
        places = signature.places_of({name: value})
        return repr([reference.gradient_shapes(tuple(shapes), places) for shapes in tried])

    return [
        one
        for one in signature.arguments
        if len(one.values) > 1 and len({shapes_with(one.name, v) for v in one.values}) > 1
    ]


def _with_default_limits(signature: Signature) -> dict[str, Size]:
    """A lone dimension has none, since it alone can make a tensor large."""
    rows = {
        name for tensor in signature.tensors for axis in tensor.axes[-1:] for name in axis.names
    }
    is_lone = sum(len(size.options) > 1 for size in signature.sizes.values()) < 2
    sizes = dict(signature.sizes)
    for name, size in signature.sizes.items():
        if size.high is None and not is_lone:
            longest = _LONGEST_ROW if name in rows else _LONGEST
            sizes[name] = replace(size, high=max(longest, 4 * size.options[0]))
    return sizes
