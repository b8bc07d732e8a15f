"""What is accepted where an exponential of the reference overflows or underflows.

Take the reference log(1 + exp(x)) at x = 100, in float32. A kernel that follows its steps gives ∞,
and a stable kernel gives 100. Both are right. The usual bounds hold each value both as it is and as
it is rounded, so they reach from 100 to ∞ and accept every wrong result between. At x = 1000 even
float64 overflows, and they no longer hold the true value at all.

For such elements the steps are taken again, and either of two results is accepted:

    true     with no limit on the range, as unlimited.py computes it: 100
    literal  with each sure overflow taken as ∞, and each sure underflow as 0: here ∞

A *walk* is one pass over the steps. The *usual* walk is the one by the rules in rules/.
"""

from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from opcert.reference.arithmetic.combining import or_nonfinite, where
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.elementary import SATURATED, exp_budget
from opcert.reference.tracing.graph import LOGARITHMS, Graph, Node
from opcert.reference.tracing.rules.step import NodeValue, Step, Value
from opcert.reference.tracing.unlimited import KEEPS_SMALL, Unlimited
from opcert.reference.tracing.walk import by_rule, walk
from opcert.specs.dtypes import Array, DType, limits, rounded

_EXPONENTIALS = ("exp", "exp2", "expm1", "sinh", "cosh")
#: These are at most 1, and only a logarithm shows what they lose when they underflow.
_RATIOS = ("sigmoid", "_softmax")
#: An exponent that is out of range is multiplied by this, to see what a result tends to.
_FURTHER = 2.0**20


def with_true_values(
    graph: Graph, held: dict[Node, NodeValue], precision: Precision
) -> list[Value]:
    """The graph's outputs, with other bounds where an exponential left the range.

    `held` has the value of each node by the usual rules.
    """
    candidates = graph.of(*_EXPONENTIALS, *_RATIOS, "pow")
    out_of_range = [node for node in candidates if _leaves_range(node, held)]
    if not out_of_range:
        return [held[node].value for node in graph.outputs]
    recomputation = _Recomputation(graph.after(out_of_range), out_of_range, held, precision)
    return [recomputation.output(node) for node in graph.outputs]


def _leaves_range(node: Node, held: dict[Node, NodeValue]) -> bool:
    """Whether a step that later ones use overflows or underflows, and is not truly 0 or ∞."""
    y = held[node].value
    if not (node.users and isinstance(y, Real)):
        return False
    if node.op in _RATIOS and not node.goes_into(LOGARITHMS, KEEPS_SMALL):
        return False
    operands = [_values_of(held[operand].value) for operand in node.operands]
    size = np.abs(y.value)
    # A power seldom leaves float64, and until it does the usual bounds hold its true value.
    dtype_range = np.finfo(size.dtype) if node.op == "pow" else limits(node.dtype)
    outside = (size > dtype_range.max) | (size < dtype_range.tiny)
    if not outside.any():
        return False
    if node.op in ("pow", "expm1", "sinh"):  # at 0 they are truly 0
        outside &= operands[0] != 0
    # e^-∞ is truly 0, and a power with an infinite operand is truly 0 or ∞.
    for x in operands:
        outside = outside & ~(np.isinf(x) if node.op == "pow" else np.isneginf(x))
    return bool(np.any(outside))


def _values_of(value: Value) -> Array:
    return value.value if isinstance(value, Real) else value


class _Recomputation:
    """The steps that depend on those `out_of_range`, taken again.

    `_true`, `_limit` and each of `_literal` are walks. Called with a node, a walk gives its value.
    It takes the steps only when it is first called, since most cases never need it.
    """

    def __init__(
        self,
        nodes: list[Node],
        out_of_range: list[Node],
        held: dict[Node, NodeValue],
        precision: Precision,
    ) -> None:
        self._nodes = nodes
        self._usual = held
        self._precision = precision
        has_gradients = any(node.is_backward for node in nodes)
        exponent_of = _rounded_once if has_gradients else _as_it_is
        self._true = self._lazy_walk(Unlimited(out_of_range, exponent_of))
        #: As `_true`, with each large exponent moved much further out: what a result tends to.
        self._limit = self._lazy_walk(Unlimited(out_of_range, _further_out))
        # A kernel may compute in the reference's dtype, or in a wider one that overflows later.
        narrow = {node.dtype for node in out_of_range if node.dtype.itemsize < 4}
        self._literal = [
            self._lazy_walk(partial(_literally, out_of_range, dtype))
            for dtype in sorted({precision.working, *narrow}, key=str)
        ]
        #: Whether the usual walk has overflowed even in float64, and so may have lost a true value.
        self._may_have_lost = not all(np.isfinite(_values_of(held[n].value)).all() for n in nodes)

    def _lazy_walk(self, compute: Callable[[Step], Value]) -> Callable[[Node], Real]:
        """A walk that takes each step by `compute`."""
        values = cache(lambda: walk(self._nodes, self._precision, self._usual, compute))
        return lambda node: self._real(values()[node].value)

    def _real(self, value: Value) -> Real:
        return value if isinstance(value, Real) else Real(value, self._precision)

    def output(self, node: Node) -> Value:
        """What is accepted for one output of the graph."""
        as_usual = self._usual[node].value
        if node not in self._nodes:
            return as_usual
        usual = self._real(as_usual)
        value, open = usual.value, usual.open
        # Where the usual walk has lost the true value, the true value takes its place.
        lost = np.zeros((), bool)
        if self._may_have_lost:
            true = self._true(node).value
            agree = np.isclose(value, true, rtol=self._precision.u, atol=self._precision.underflow)
            lost = ~agree & ~np.isnan(true)
            value = np.where(lost, true, value)
            open = None if open is None else open & ~lost
        if not isinstance(as_usual, Real) and not lost.any():  # integers or a mask
            return as_usual
        return Real(value, self._precision, partial(self._bounds, node, usual, lost), open)

    def _bounds(self, node: Node, usual: Real, lost: Array, select: Subset) -> list[Interval]:
        """The usual intervals of some elements, mended where they are vague or wrong."""
        intervals, is_open = _bounds_of(usual, select)

        # Intervals that are open or infinitely wide say nothing, so they are replaced.
        is_infinitely_wide = reduce(np.logical_or, (np.isinf(hi - lo) for lo, hi in intervals))
        is_vague = is_open | is_infinitely_wide
        if np.any(is_vague):
            narrower, is_unknown = self._true_or_literal(node, select)
            intervals = _intervals_where(is_vague & ~is_unknown, narrower, intervals)
            is_open = is_open & is_unknown

        # A lost true value is added. The other elements get a copy of an interval that they have.
        is_lost = select(lost)
        if is_lost.any():
            true_intervals, is_unknown = self._true_result(node, select)
            intervals = [*intervals, *_intervals_where(is_lost, true_intervals, intervals[:1])]
            is_open = is_open | (is_lost & is_unknown)

        select.leave_open(is_open)
        return intervals

    def _true_result(self, node: Node, select: Subset) -> tuple[list[Interval], Array]:
        """The intervals of the true result, and where they are not known.

        Where one formula for a gradient gives NaN, another may give the limit that the gradient has
        as its exponents grow. So a gradient counts as known only where it has reached that limit.
        """
        true = self._true(node)
        intervals, is_unknown = _bounds_of(true, select)
        is_unknown = is_unknown | np.isnan(select(true.value))
        if node.is_backward:
            limit = select(self._limit(node).value)
            info = limits(node.dtype)
            is_near = np.isclose(
                select(true.value), limit, rtol=2.0**-info.digits, atol=info.least / 2
            )
            is_unknown = is_unknown | ~is_near
        return intervals, is_unknown

    def _true_or_literal(self, node: Node, select: Subset) -> tuple[list[Interval], Array]:
        """The intervals of the true result and the literal ones, and where any is not known."""
        intervals, is_unknown = self._true_result(node, select)
        # The usual walk's own values are the literal result of a kernel that computes in float64.
        in_float64 = Real(_values_of(self._usual[node].value), self._precision)
        for result in [in_float64, *(literal(node) for literal in self._literal)]:
            # Whether ∞ or NaN comes of an overflow depends on the order of the steps.
            more, is_open = _bounds_of(or_nonfinite(result, ~np.isfinite(result.value)), select)
            intervals = [*intervals, *more]
            is_unknown = is_unknown | is_open
        return intervals, is_unknown


def _bounds_of(real: Real, select: Subset) -> tuple[list[Interval], Array]:
    """The intervals of some elements, and which of those are open."""
    intervals, is_open = select.apart(real.intervals)
    return list(intervals), is_open | select(False if real.open is None else real.open)


def _intervals_where(mask: Array, chosen: list[Interval], others: list[Interval]) -> list[Interval]:
    """The `chosen` intervals where the mask is set, and the `others` elsewhere.

    Every element must have the same number of intervals, so the shorter list is repeated.
    """
    intervals = []
    for k in range(max(len(chosen), len(others))):
        lo, hi = chosen[k % len(chosen)]
        other_lo, other_hi = others[k % len(others)]
        intervals.append((np.where(mask, lo, other_lo), np.where(mask, hi, other_hi)))
    return intervals


# The next three are for `Unlimited`. Each gives the exponent to use in place of the t of e^t.


def _as_it_is(node: Node, t: Real) -> Real:
    return t


def _rounded_once(node: Node, t: Real) -> Real:
    """A gradient may take e^t / Σe^t as e^(t - log Σe^t), where the logarithm has been rounded."""
    return t.within_roundings(1)


def _further_out(node: Node, t: Real) -> Real:
    """An exponent that is out of range, moved far enough to show what a result tends to."""
    is_outside = abs(t.value) > -np.log(limits(node.dtype).tiny)
    return where(is_outside, t.exactly(t.value * _FURTHER), t)


def _literally(out_of_range: list[Node], dtype: DType, step: Step) -> Value:
    """By the rules, but a step that surely leaves the range of `dtype` is just ∞ or 0."""
    y = by_rule(step)
    if step.node not in out_of_range or step.node.op == "pow" or not isinstance(y, Real):
        return y
    if step.node.dtype != dtype:
        dtype = step.precision.working
    least_size, greatest_size, _ = abs(y).settled()
    overflows = np.isinf(rounded(least_size, dtype))
    # Far below the least subnormal, exp gives 0, though its budget keeps the upper bound above 0.
    subnormal = limits(dtype).least
    budget = (exp_budget(np.array(SATURATED)) + 1) * step.precision.underflow
    underflows = (abs(y.value) < subnormal / 4) & (greatest_size <= max(budget, subnormal / 2))
    return where(overflows, y.value * np.inf, where(underflows, 0, y))
