"""How much work a case is, from how each step of the reference grows with each dimension."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import log, prod
from typing import NamedTuple

from opcert.conformance.pairs.inputs.signature import BATCH, Sizes
from opcert.conformance.pairs.reference import Point, Reference
from opcert.reference.tracing.graph import CONTRACTIONS, COPIES, Graph
from opcert.specs.dtypes import Shape

#: So many steps on an element count as one element.
_STEPS_IN_AN_ELEMENT = 2
#: Bounding these takes about as long as this many plain steps, for each element.
_HEAVY = {
    **dict.fromkeys(CONTRACTIONS, 2),
    **dict.fromkeys(["_softmax", "_safe_softmax", "_log_softmax", "logsumexp", "gelu", "mish"], 4),
    **dict.fromkeys(["native_layer_norm", "native_group_norm", "native_batch_norm"], 4),
}
_PRODUCTS_IN_A_STEP = 32

_Measure = Callable[[Graph], Iterator[float]]


class _Measured(NamedTuple):
    """The steps at one size of a dimension. None if the reference does not take it."""

    size: int
    graph: Graph | None


class Cost:
    """A sum of terms, each a number times powers of the dimensions and of the batch."""

    def __init__(self, reference: Reference, graph: Graph | None, reach: int = 1) -> None:
        """With no graph, only the inputs count.

        Each dimension is measured at `reach` times its first size, and at twice that. Close to the
        first size, the n - 2 results of a convolution seem to grow like n².
        """
        signature, (batch, start) = reference.signature, reference.start
        self._signature, self._names = signature, [BATCH, *signature.dimensions]
        self._work = defaultdict[tuple[int, ...], float](float)
        self._steps: list[tuple[tuple[int, ...], float]] = []
        if graph is None:
            return
        pairs = [(Point(batch, start), Point((2 * batch[0], *batch[1:]) if batch else (), start))]
        for name in signature.dimensions:
            size = signature.sizes[name]
            near = size.at_least(reach * start[name])
            far = size.at_least(2 * near)
            far = size.at_least(near // 2) if far == near else far
            pairs.append((Point(batch, {**start, name: near}), Point(batch, {**start, name: far})))

        def measured(k: int, point: Point) -> _Measured:
            is_start = point == reference.start
            return _Measured(
                self._sizes(*point)[k], graph if is_start else _graph_at(reference, point)
            )

        growths = [(measured(k, near), measured(k, far)) for k, (near, far) in enumerate(pairs)]
        first = [_Measured(size, graph) for size in self._sizes(batch, start)]
        for powers, factor in _terms(_work, first, growths):
            self._work[powers] += factor / _STEPS_IN_AN_ELEMENT
        self._steps = list(_terms(_step_sizes, first, growths))

    def _sizes(self, batch: Sequence[int], sizes: Sizes) -> list[int]:
        return [prod(batch), *(sizes[name] for name in self._names[1:])]

    def __call__(self, point: Point) -> int:
        """In elements, and never less than those of the largest input."""
        sizes = self._sizes(*point)
        work = sum(factor * prod(map(pow, sizes, own)) for own, factor in self._work.items())
        return max(int(work), *map(prod, self._signature.shapes(*point)))

    def of_shapes(self, shapes: Sequence[Shape]) -> int:
        """Those of the inputs."""
        sizes = self._signature.small_sizes() | self._signature.sizes_in(shapes)
        return self(Point(self._signature.batch_in(shapes), sizes))

    def largest_step(self, point: Point) -> int:
        """The elements of the largest tensor that the reference makes."""
        sizes = self._sizes(*point)
        steps = (factor * prod(map(pow, sizes, own)) for own, factor in self._steps)
        return int(max(steps, default=0))


def cost_of(graph: Graph) -> int:
    return int(sum(_work(graph)) / _STEPS_IN_AN_ELEMENT)


def _graph_at(reference: Reference, point: Point) -> Graph | None:
    try:
        return reference.graph_at(point, reference.dtype)
    except Exception:
        return None


def _terms(
    measure: _Measure, first: Sequence[_Measured], growths: Sequence[tuple[_Measured, _Measured]]
) -> Iterator[tuple[tuple[int, ...], float]]:
    """The powers and the factor of each amount. The other arguments have an item for each size."""
    assert first[0].graph
    base = list(measure(first[0].graph))
    by_size = [
        _growth(measure, base, one.size, *two) for one, two in zip(first, growths, strict=True)
    ]
    for amount, own in zip(base, zip(*by_size, strict=True), strict=True):
        yield tuple(power for power, _ in own), amount * prod(factor for _, factor in own)


def _growth(
    measure: _Measure, base: Sequence[float], first: int, near: _Measured, far: _Measured
) -> list[tuple[int, float]]:
    """For each amount, a power and a factor: it is its base times factor · size^power."""
    at_near, at_far = (list(measure(one.graph)) if one.graph else [] for one in (near, far))
    if near.size == far.size or not len(base) == len(at_near) == len(at_far):
        # The size is fixed, or the steps differ with it. Take every amount to be in proportion.
        return [(1, 1 / max(first, 1))] * len(base)
    growth = []
    for amount, a, b in zip(base, at_near, at_far, strict=True):
        power = max(round(log(b / a) / log(far.size / near.size)), 0) if a and b else 0
        growth.append((power, a / (amount or 1) / near.size**power))
    return growth


def _step_sizes(graph: Graph) -> Iterator[float]:
    return (prod(node.shape) for node in graph.nodes if node.op not in COPIES)


def _work(graph: Graph) -> Iterator[float]:
    for node in graph.nodes:
        if node.op in COPIES or not node.operands:
            continue
        size = prod(node.shape)
        yield _HEAVY.get(node.op, 1) * max(size, prod(node.operands[0].shape))
        if node.op == "convolution":
            x, weight = node.args["input"], node.args["weight"]
            places = prod(x.shape) if node.args["transposed"] else size
            products = places * prod(weight.shape[1:])
            yield products / _PRODUCTS_IN_A_STEP
            yield products / (weight.shape[0] or 1) / 4  # the unfolded windows
        elif node.op in CONTRACTIONS:
            yield size * node.operands[-2].shape[-1] / _PRODUCTS_IN_A_STEP
            yield sum(prod(operand.shape) for operand in node.operands[-1:])
            yield prod(node.operands[-2].shape)
