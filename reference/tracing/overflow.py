"""What is accepted where an exponential of the reference overflows or underflows.

The usual bounds hold each value both as it is and as it is rounded. That fails here in two ways.
Past the range of float64 they lose the true value, and before that they reach from it to ∞, and
so accept nearly anything. For such elements the steps are taken again: once with no limit on the
range, and once with each sure overflow taken as it comes. Either result is accepted.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import cycle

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
    if node.op == "pow":
        info = np.finfo(size.dtype)
        most, least = info.max, info.tiny
    else:
        most, least = limits(node.dtype).max, limits(node.dtype).tiny
    outside = (size > most) | (size < least)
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
    """The steps that depend on those `out_of_range`, taken again in three ways.

    `_true` has no limit on the range. `_limit` also moves each large exponent much further out, to
    show what a result tends to. `_literal` lets each sure overflow be ∞, and each sure underflow 0.
    Each walk is taken only if an element needs it.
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
        self._true = self._walk(
            Unlimited(out_of_range, _recomputed if has_gradients else _as_it_is)
        )
        self._limit = self._walk(Unlimited(out_of_range, _further_out))
        # A kernel may compute in the reference's dtype, or in a wider one that overflows later.
        narrow = {node.dtype for node in out_of_range if node.dtype.itemsize < 4}
        self._literal = [
            self._walk(partial(_literally, out_of_range, dtype))
            for dtype in sorted({precision.working, *narrow}, key=str)
        ]
        #: The reference's own numbers may have overflowed, or taken 0 for what is not.
        self._may_have_lost = not all(np.isfinite(_values_of(held[n].value)).all() for n in nodes)

    def _walk(self, compute: Callable[[Step], Value]) -> Callable[[Node], Real]:
        """A function that gives any node's value. On its first call it takes the steps by
        `compute`.
        """
        held = cache(lambda: walk(self._nodes, self._precision, self._usual, compute))
        return lambda node: self._real(held()[node].value)

    def _real(self, value: Value) -> Real:
        return value if isinstance(value, Real) else Real(value, self._precision)

    def output(self, node: Node) -> Value:
        """What is accepted for one output of the graph."""
        if node not in self._nodes:
            return self._usual[node].value
        usual = self._real(self._usual[node].value)
        value, open = usual.value, usual.open
        # Where the usual walk, in float64, has lost the true value.
        lost = np.zeros((), bool)
        if self._may_have_lost:
            true = self._true(node)
            rtol, atol = self._precision.u, self._precision.underflow
            agree = np.isclose(value, true.value, rtol=rtol, atol=atol)
            lost = ~agree & ~np.isnan(true.value)
            value = np.where(lost, true.value, value)
            open = None if open is None else open & ~lost
        if not isinstance(self._usual[node].value, Real) and not lost.any():
            return self._usual[node].value

        def bounds(select: Subset) -> list[Interval]:
            intervals, is_open = _bounds_of(usual, select)
            # The usual bounds say nothing where they are open or infinitely wide.
            is_vague = is_open | reduce(np.logical_or, (np.isinf(b - a) for a, b in intervals))
            if np.any(is_vague):
                exact, is_unsure = self._either_result(node, select)
                intervals = _mixed(is_vague & ~is_unsure, exact, intervals)
                is_open = is_open & is_unsure
            is_lost = select(lost)
            if is_lost.any():
                true_intervals, is_unknown = self._true_result(node, select)
                intervals = [*intervals, *_mixed(is_lost, true_intervals, intervals[:1])]
                is_open = is_open | (is_lost & is_unknown)
            select.leave_open(is_open)
            return intervals

        return Real(value, self._precision, bounds, open)

    def _true_result(self, node: Node, select: Subset) -> tuple[list[Interval], Array]:
        """The intervals of the true result, and where they are not known.

        Where one formula for a gradient gives NaN, another may give the limit that the gradient has
        as its exponents grow. So a gradient counts as known only where it has reached that limit.
        """
        true = self._true(node)
        intervals, is_unsure = _bounds_of(true, select)
        is_unsure = is_unsure | np.isnan(select(true.value))
        if node.is_backward:
            limit, info = select(self._limit(node).value), limits(node.dtype)
            is_near = np.isclose(
                select(true.value), limit, rtol=2.0**-info.digits, atol=info.least / 2
            )
            is_unsure = is_unsure | ~is_near
        return intervals, is_unsure

    def _either_result(self, node: Node, select: Subset) -> tuple[list[Interval], Array]:
        """The true result and what the steps give, and where those are not known."""
        intervals, is_unsure = self._true_result(node, select)
        in_double = Real(_values_of(self._usual[node].value), self._precision)
        for result in in_double, *(literal(node) for literal in self._literal):
            # Whether ∞ or NaN comes of an overflow depends on the order of the steps.
            more, is_open = _bounds_of(or_nonfinite(result, ~np.isfinite(result.value)), select)
            intervals = [*intervals, *more]
            is_unsure = is_unsure | is_open
        return intervals, is_unsure


def _bounds_of(real: Real, select: Subset) -> tuple[list[Interval], Array]:
    """The intervals of some elements, and which of those are open."""
    intervals, is_open = select.apart(real.intervals)
    return list(intervals), is_open | select(False if real.open is None else real.open)


def _mixed(mask: Array, chosen: list[Interval], others: list[Interval]) -> list[Interval]:
    """The `chosen` intervals where the mask is set, and the `others` elsewhere."""
    pairs = zip(range(max(len(chosen), len(others))), cycle(chosen), cycle(others))
    return [(np.where(mask, a[0], b[0]), np.where(mask, a[1], b[1])) for _, a, b in pairs]


def _as_it_is(node: Node, t: Real) -> Real:
    return t


def _recomputed(node: Node, t: Real) -> Real:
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
    dtype = dtype if step.node.dtype == dtype else step.precision.working
    lo, hi, _ = abs(y).settled()
    least = limits(dtype).least
    # The budget of exp keeps its upper bound above 0, though under a quarter of a step it gives 0.
    slack = (exp_budget(np.array(SATURATED)) + 1) * step.precision.underflow
    is_zero = (abs(y.value) < least / 4) & (hi <= max(slack, least / 2))
    return where(np.isinf(rounded(lo, dtype)), y.value * np.inf, where(is_zero, 0, y))
