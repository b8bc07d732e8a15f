"""The shape family of a pair: how a main shape gives the shape of each input.

The engine picks a *main shape* for each case. Here that is the batch axes, and then one size for
each dimension that is not fixed. For "... m k, k n", (2, 5, 7, 3) gives the inputs (2, 5, 7) and
(7, 3). A `Point` has the same sizes by name. The engine does not know the user's limits, so this
file moves its shapes within them. The *cost* of a case is the work of bounding it (cost.py).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.signature import Argument, Signature, TensorInput
from opcert.conformance.pairs.reference import Reference
from opcert.conformance.pairs.sizes.cost import Cost
from opcert.reference.domain.axes import BATCH, NamedSizes, Point, along, shape_at
from opcert.reference.domain.forms import OFF_AXIS, Data, Draw, Form, Indices, Shapes
from opcert.specs.dtypes import Shape

#: The default upper limit of a dimension. It is above 2^16, where a CUDA grid's y and z axes end.
_LONGEST = 1 << 17
#: The default limit if it is some tensor's last axis, since many kernels keep a row in registers.
_LONGEST_ROW = (1 << 14) + 16
#: A case that cannot have the sizes that it was to test is cut to this cost, to save time.
_MODEST_COST = 1 << 16
#: A case may cost this much even if `most_cost` is lower. A large case may repeat a small one, and
#: then only the small one is bounded.
_MOST_GATHERED = 1 << 26
#: An axis of up to this size is short.
_SHORT = 4
#: A case counts as inflated if the lower limits give it this many times the elements it asked for.
_INFLATED = 4


class PairFamily:
    """The shapes that a pair's cases may have. `shapes` gives them in the engine's form."""

    def __init__(
        self, reference: Reference, signature: Signature, cost: Cost, most_cost: int
    ) -> None:
        """A case at the user's limits is run only if it costs no more than `most_cost`."""
        self.signature = signature
        self._reference = reference
        self._cost = cost
        self._most_cost = most_cost
        self.allowed = with_default_limits(signature)
        free = [name for name in signature.dimensions if not self.allowed[name].is_fixed]
        #: The dimensions of the main shape. If all are fixed, the last one stands there anyway.
        self._names = free or signature.dimensions[-1:]
        self._least_sizes = signature.least_sizes()
        self._allowed_batch = signature.allowed.get(BATCH, AllowedSizes())
        self._shaping_scalars = _scalars_that_shape_gradients(reference)
        #: The main shapes of the sizes that the user stated.
        self.stated = tuple(dict.fromkeys(map(self._shape_of, self._stated_points())))

    @property
    def least_cost(self) -> int:
        return self._cost(Point((), self._least_sizes))

    @property
    def least_shape(self) -> Shape:
        return self._shape_of(Point((1,) * self._reference.batch_ranks[0], self._least_sizes))

    @property
    def shapes(self) -> Shapes:
        batch_ranks = self._reference.batch_ranks
        return Shapes(
            self._form,
            ranks=(len(self._names) + batch_ranks[0], len(self._names) + batch_ranks[-1]),
            empty=any(allowed.low == 0 for allowed in self.signature.allowed.values()),
            names=tuple(self._names),
            cost=lru_cache(maxsize=1 << 14)(self._cost_of),
            nearest=lru_cache(maxsize=1 << 12)(self._nearest),
            cut_to=_MODEST_COST,
            stated=self.stated,
            at_limits=tuple(dict.fromkeys(self._at_limits())),
        )

    def point_of(
        self, shape: Shape, fit: Callable[[AllowedSizes, int], int] = AllowedSizes.at_least
    ) -> Point:
        """The sizes for a main shape. `fit` brings each dimension within its limits."""
        batch, sizes = Point.of(shape, self._names)
        fitted = {name: fit(self.allowed[name], size) for name, size in sizes.items()}
        return Point(self._fitted_batch(batch), self._least_sizes | fitted)

    def _fitted_batch(self, batch: Shape) -> Shape:
        """The batch axes, with the longest ones cut until their product is within its limit."""
        low, high = self._allowed_batch.low, self._allowed_batch.high
        sizes = [max(size, low) for size in batch]
        while high is not None and prod(sizes) > max(high, 1):
            longest = sizes.index(max(sizes))
            others = prod(sizes) // sizes[longest]
            sizes[longest] = max(high // others, 1)
        return tuple(sizes)

    def _shape_of(self, point: Point) -> Shape:
        return point.main_shape(self._names)

    def _cost_of(self, shape: Shape) -> int:
        return self._cost(self.point_of(shape))

    def _point_with(self, sizes: NamedSizes) -> Point:
        """The reference's start with these sizes, brought within the limits."""
        start = self._reference.start
        return self.point_of(self._shape_of(Point(start.batch, {**start.sizes, **sizes})))

    def _stated_points(self) -> Iterator[Point]:
        """The sizes of the examples or the problem, and each size that --inputs lists."""
        signature = self.signature
        if signature.stated or all(allowed.is_fixed for allowed in signature.allowed.values()):
            yield self._point_with(signature.stated)
        for name in signature.dimensions:
            allowed = signature.allowed[name]
            # `n=2^k` alone has choices too, but no upper end, and states no size.
            if allowed.choices and allowed.high and not allowed.is_fixed:
                yield from (self._point_with({name: size}) for size in allowed.options)

    def _at_limits(self) -> Iterator[Shape]:
        """Main shapes with each dimension alone at its upper limit, and then with all."""
        allowed = self.signature.allowed
        ends = {name: allowed[name].options[-1] for name in self._names if allowed[name].high}
        if not ends:
            return
        each_alone = [{name: size} for name, size in ends.items()]
        for sizes in [*each_alone, ends]:
            point = self._point_with(sizes)
            if self._cost(point) <= self._most_cost:
                yield self._shape_of(point)

    def _nearest(self, shape: Shape) -> Shape:
        """A main shape like this one, that is within the limits and does not cost too much."""
        if shape in self.stated:
            return shape
        point = self.point_of(shape, AllowedSizes.nearest)
        is_inflated = prod(self._shape_of(point)) >= _INFLATED * prod(shape)
        if is_inflated and self._cost(point) > _MODEST_COST:
            point = self.point_of(self._without_short_axes(shape))
        while self._cost(point) > max(self._most_cost, _MOST_GATHERED):
            smaller = self._halved(point)
            if smaller is None:
                break
            point = smaller
        return self._shape_of(point)

    def _without_short_axes(self, shape: Shape) -> Shape:
        """The shape with short axes set to 1, one at a time, until the cost is modest.

        The long axes are what the case tests, so they stay. One short axis always stays too. Which
        one that is varies with the shape.
        """
        sizes = list(self._shape_of(self.point_of(shape)))
        short = [k for k, size in enumerate(sizes) if 1 < size <= _SHORT]
        kept = hash(shape) % (len(short) or 1)
        for k in short[kept + 1 :] + short[:kept]:
            if self._cost_of(tuple(sizes)) > _MODEST_COST:
                sizes[k] = 1
        return tuple(sizes)

    def _halved(self, point: Point) -> Point | None:
        """The point with its longest axis halved, among those that can shrink. None if none can."""
        shape = self._shape_of(point)
        for k in sorted(range(len(shape)), key=lambda k: -shape[k]):
            smaller = self.point_of((*shape[:k], (shape[k] + 1) // 2, *shape[k + 1 :]))
            if smaller != point:
                return smaller
        return None

    def _form(self, shape: Shape, draw: Draw) -> Form:
        """The shape of each input for a main shape, incoming gradients included."""
        point = self.point_of(shape)
        inputs = [self._data(tensor, point) for tensor in self.signature.tensors]
        scalars = {arg.name: draw.pick(arg.name, arg.values) for arg in self._shaping_scalars}
        for gradient in self._reference.gradient_shapes([x.shape for x in inputs], scalars):
            # An incoming gradient is taken to run along the same axes as an input of its shape.
            alike = (x.along for x in inputs if x.shape == gradient)
            inputs.append(Data(gradient, next(alike, (OFF_AXIS,) * len(gradient))))
        return Form(inputs, scalars)

    def _data(self, tensor: TensorInput, point: Point) -> Data:
        """One input of a form: its shape, and the main shape's axis that each axis follows."""
        shape = shape_at(tensor.axes, point)
        rank = len(point.batch)
        positions = {name: rank + k for k, name in enumerate(self._names)}
        main_axes = along(tensor.axes, range(rank), positions)
        if tensor.index and tensor.ignore_index is None:
            return Indices(shape, main_axes, size=max(tensor.index.size(point.sizes), 1))
        return Data(shape, main_axes)


def _scalars_that_shape_gradients(reference: Reference) -> list[Argument]:
    """The scalars, such as `reduction` or `dim`, that change an incoming gradient's shape.

    They must be chosen together with the shapes, and not later with the other scalars.
    """
    signature = reference.signature
    points = reference.start, Point(reference.start.batch, signature.small_sizes())

    def shapes_with(name: str, value: Any) -> list[list[Shape]]:
        return [reference.input_shapes(point, {name: value}) for point in points]

    def shapes_gradients(scalar: Argument) -> bool:
        first, *others = (shapes_with(scalar.name, value) for value in scalar.values)
        return any(shapes != first for shapes in others)

    return [scalar for scalar in signature.varied_scalars if shapes_gradients(scalar)]


def with_default_limits(signature: Signature) -> dict[str, AllowedSizes]:
    """The allowed sizes, with a default upper limit for each dimension that has none.

    If only one dimension can vary, it gets no limit, since nothing else can make a tensor large.
    """
    result = dict(signature.allowed)
    free = [name for name, allowed in result.items() if not allowed.is_fixed]
    if len(free) < 2:
        return result
    last_axes = [tensor.axes[-1] for tensor in signature.tensors if tensor.axes]
    for name, allowed in signature.allowed.items():
        if allowed.high is None:
            is_row = any(name in axis.names for axis in last_axes)
            longest = _LONGEST_ROW if is_row else _LONGEST
            # A dimension with a high lower limit still gets some sizes to vary over.
            result[name] = replace(allowed, high=max(longest, 4 * allowed.least))
    return result
