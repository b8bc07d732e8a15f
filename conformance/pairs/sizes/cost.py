"""Estimating the *cost* of a case: the work of computing its bounds, counted in elements.

The reference's steps are recorded at its *start*, which is a small set of sizes, and at two sizes
of each dimension. If doubling n makes a step's work 4 times larger, that work grows like n². So
each step gives a monomial, such as 2·m·n², and their sum estimates the cost at any sizes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import log, prod
from typing import NamedTuple

from opcert.conformance.pairs.reference import Reference
from opcert.reference.domain.axes import Point
from opcert.reference.tracing.graph import CONTRACTIONS, COPIES, Graph
from opcert.specs.dtypes import Shape

#: Work is counted in plain steps on one element. This many of them make one unit of cost.
_STEPS_IN_AN_ELEMENT = 2
#: Bounding these takes about as long as this many plain steps, for each element.
_HEAVY = {
    **dict.fromkeys(CONTRACTIONS, 2),
    **dict.fromkeys(["_softmax", "_safe_softmax", "_log_softmax", "logsumexp", "gelu", "mish"], 4),
    **dict.fromkeys(["native_layer_norm", "native_group_norm", "native_batch_norm"], 4),
}
#: One plain step takes as long as 32 products of a contraction, or as gathering 4 elements of a
#: convolution's windows.
_PRODUCTS_IN_A_STEP = 32
_WINDOW_ELEMENTS_IN_A_STEP = 4

#: Gives some amounts for a graph, such as the work of each of its steps.
_Measure = Callable[[Graph], Iterator[float]]


class _Traced(NamedTuple):
    """The steps at one size of a dimension. The graph is None if the reference raises."""

    size: int
    graph: Graph | None


class _Probe(NamedTuple):
    """The measurements for one dimension: its size at the start, and the steps at two sizes.

    `far` is usually twice `near`. All other dimensions keep their sizes at the start.
    """

    start_size: int
    near: _Traced
    far: _Traced


class _Monomial(NamedTuple):
    """factor · Π size^power."""

    factor: float
    #: For the product of the batch axes, and then for each dimension.
    powers: tuple[int, ...]

    def at(self, sizes: Sequence[int]) -> float:
        product: int = prod(map(pow, sizes, self.powers))
        return self.factor * product


class Cost:
    """Called with a `Point`, it gives the estimated cost of a case of those sizes."""

    def __init__(self, reference: Reference, graph: Graph | None, reach: int = 1) -> None:
        """`graph` has the steps at the reference's start. Without one, only the inputs count.

        Each dimension is measured at `reach` times its size at the start, and at twice that. A
        larger `reach` is more accurate. A convolution has n - 2 results, say, and from n = 4 to 8
        those go from 2 to 6, which looks like n².
        """
        self._signature = reference.signature
        self._dimensions = reference.signature.dimensions
        self._work: list[_Monomial] = []
        self._step_sizes: list[_Monomial] = []
        if graph is not None:
            probes = list(_probes(reference, graph, reach))
            self._work = _collected(_monomials(_work, graph, probes))
            self._step_sizes = list(_monomials(_step_sizes, graph, probes))

    def __call__(self, point: Point) -> int:
        """The cost. It is never less than the number of elements in the largest input."""
        sizes = self._sizes(point)
        work = sum(term.at(sizes) for term in self._work) / _STEPS_IN_AN_ELEMENT
        return max(int(work), *map(prod, self._signature.shapes(point)))

    def of_shapes(self, shapes: Sequence[Shape]) -> int:
        """The cost of a case whose inputs have these shapes."""
        sizes = self._signature.small_sizes() | self._signature.sizes_in(shapes)
        return self(Point(self._signature.batch_in(shapes), sizes))

    def largest_step(self, point: Point) -> int:
        """The elements of the largest tensor that the reference makes."""
        sizes = self._sizes(point)
        return int(max((term.at(sizes) for term in self._step_sizes), default=0))

    def _sizes(self, point: Point) -> list[int]:
        return [prod(point.batch), *(point.sizes[name] for name in self._dimensions)]


def cost_of(graph: Graph) -> int:
    """The cost of a recorded graph at its own sizes, which needs no estimate."""
    return int(sum(_work(graph)) / _STEPS_IN_AN_ELEMENT)


def _probes(reference: Reference, first_graph: Graph, reach: int) -> Iterator[_Probe]:
    """Records the steps at other sizes: a probe for the batch, then one for each dimension."""
    batch, sizes = reference.start

    def traced(size: int, point: Point) -> _Traced:
        if point == reference.start:
            return _Traced(size, first_graph)
        try:
            return _Traced(size, reference.graph_at(point))
        except Exception:
            return _Traced(size, None)

    doubled = (2 * batch[0], *batch[1:]) if batch else ()
    at_start = _Traced(prod(batch), first_graph)
    yield _Probe(prod(batch), at_start, traced(prod(doubled), Point(doubled, sizes)))
    for name in reference.signature.dimensions:
        allowed = reference.signature.allowed[name]
        near = allowed.at_least(reach * sizes[name])
        far = allowed.at_least(2 * near)
        if far == near:  # it is at its upper limit
            far = allowed.at_least(near // 2)
        yield _Probe(
            sizes[name],
            traced(near, Point(batch, {**sizes, name: near})),
            traced(far, Point(batch, {**sizes, name: far})),
        )


def _monomials(measure: _Measure, graph: Graph, probes: Sequence[_Probe]) -> Iterator[_Monomial]:
    """Each amount that `measure` gives, as a function of the sizes."""
    amounts = list(measure(graph))
    by_dimension = [_growths(measure, amounts, probe) for probe in probes]
    for k, amount in enumerate(amounts):
        growths = [of_dimension[k] for of_dimension in by_dimension]
        factor = amount * prod(growth.factor for growth in growths)
        yield _Monomial(factor, tuple(growth.power for growth in growths))


def _collected(terms: Iterable[_Monomial]) -> list[_Monomial]:
    """The same sum with one term for each tuple of powers, which is quicker to evaluate."""
    factors = defaultdict[tuple[int, ...], float](float)
    for term in terms:
        factors[term.powers] += term.factor
    return [_Monomial(factor, powers) for powers, factor in factors.items()]


class _Growth(NamedTuple):
    """How an amount grows with one dimension: it is its start value · factor · size^power."""

    factor: float
    power: int


def _growths(measure: _Measure, amounts: Sequence[float], probe: _Probe) -> list[_Growth]:
    """How each of the amounts at the start grows with one dimension."""
    start_size, near, far = probe
    near_amounts = list(measure(near.graph)) if near.graph else []
    far_amounts = list(measure(far.graph)) if far.graph else []
    if near.size == far.size or not len(amounts) == len(near_amounts) == len(far_amounts):
        # The size is fixed, or the steps differ with it. Take every amount to be in proportion.
        return [_Growth(1 / max(start_size, 1), 1)] * len(amounts)
    growths = []
    for amount, at_near, at_far in zip(amounts, near_amounts, far_amounts, strict=True):
        # The power is the slope between the two sizes on a log-log plot. The factor is chosen so
        # that the formula is exact at the near size.
        power = 0
        if at_near and at_far:
            power = max(round(log(at_far / at_near) / log(far.size / near.size)), 0)
        growths.append(_Growth(at_near / (amount or 1) / near.size**power, power))
    return growths


def _step_sizes(graph: Graph) -> Iterator[float]:
    """The number of elements in each step's result, except for views and copies."""
    return (prod(node.shape) for node in graph.nodes if node.op not in COPIES)


def _work(graph: Graph) -> Iterator[float]:
    """The work of each node, in plain steps on one element.

    A contraction gives several amounts, since each must be one monomial. A matrix product has m·k·n
    for its products, and k·n and m·k for reading its operands, besides the amount that every node
    has.
    """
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
            window_elements = products / (weight.shape[0] or 1)
            yield window_elements / _WINDOW_ELEMENTS_IN_A_STEP
        elif node.op in CONTRACTIONS:
            left, right = node.operands[-2:]
            yield size * left.shape[-1] / _PRODUCTS_IN_A_STEP
            yield prod(right.shape)
            yield prod(left.shape)
