"""What is accepted where an exponential of the reference overflows or underflows.

Take the reference log(1 + exp(x)) at x = 100, in float32. A kernel that follows its steps gives ∞,
and a stable kernel gives 100. Both are right. The usual bounds contain each value both before and
after rounding, so they span 100 to ∞ and accept every wrong result between. At x = 1000 even
float64 overflows, and the bounds no longer contain the true value at all: it is *lost*.

For those elements the steps are computed again, and either of two results is accepted:

    true     computed with an unlimited range, by unlimited.py: here 100
    literal  computed with each certain overflow as ∞, and each certain underflow as 0: here ∞

An element can have a list of intervals, and a right result lies in any one of them. So the example
gets a narrow interval around 100 and separate ones for the non-finite results, with nothing
between.

A *walk* is one pass over the steps. The *usual* walk is the one by the rules in rules/.

The graph may also contain the reference's backward pass, whose nodes have `is_backward` set. Their
results are gradients, for which `_true_intervals` has one more condition.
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
#: These are at most 1, so they cannot overflow. Their underflow matters only if a logarithm
#: follows: log(0) is -∞, but the true result is finite.
_RATIOS = ("sigmoid", "_softmax")
#: An exponent that is out of range is multiplied by this, to find the asymptote of a result. The
#: exact number does not matter, as long as it is large.
_FURTHER = 2.0**20


def with_true_values(
    graph: Graph, held: dict[Node, NodeValue], precision: Precision
) -> list[Value]:
    """The graph's outputs, with corrected bounds where an exponential overflowed or underflowed.

    `held` has the value of each node from the usual walk.
    """
    candidates = graph.of(*_EXPONENTIALS, *_RATIOS, "pow")
    out_of_range = [node for node in candidates if _leaves_range(node, held)]
    if not out_of_range:
        return [held[node].value for node in graph.outputs]
    recomputation = _Recomputation(graph.after(out_of_range), out_of_range, held, precision)
    return [recomputation.output(node) for node in graph.outputs]


def _leaves_range(node: Node, held: dict[Node, NodeValue]) -> bool:
    """Whether any element of a step overflows or underflows, in a way that matters to later steps.

    A result that is 0 or ∞ in exact arithmetic too does not count.
    """
    y = held[node].value
    if not (node.users and isinstance(y, Real)):
        return False
    if node.op in _RATIOS and not node.goes_into(LOGARITHMS, KEEPS_SMALL):
        return False
    operands = [_values_of(held[operand].value) for operand in node.operands]
    magnitude = np.abs(y.value)
    # A power is compared with float64's range (longdouble's for double), and not with its dtype's.
    # It seldom leaves that range, and until it does the usual bounds contain its true value.
    dtype_range = np.finfo(magnitude.dtype) if node.op == "pow" else limits(node.dtype)
    outside = (magnitude > dtype_range.max) | (magnitude < dtype_range.tiny)
    if not outside.any():
        return False
    if node.op in ("pow", "expm1", "sinh"):  # at 0 they are truly 0
        outside &= operands[0] != 0
    # e^-∞ is truly 0, and a power with an infinite operand is truly 0 or ∞.
    for x in operands:
        outside = outside & ~(np.isinf(x) if node.op == "pow" else np.isneginf(x))
    return bool(np.any(outside))


def _values_of(value: Value) -> Array:
    """The values as a plain array, without bounds."""
    return value.value if isinstance(value, Real) else value


class _Recomputation:
    """Computes the steps after an overflow or underflow again, to correct the outputs' bounds.

    It prepares the walks `_true`, `_asymptote` and `_literal`. Each is a function from a node to
    its value, and computes the steps only when it is first called, since most cases never need it.
    `output` then combines those walks with the usual one.
    """

    def __init__(
        self,
        nodes: list[Node],
        out_of_range: list[Node],
        held: dict[Node, NodeValue],
        precision: Precision,
    ) -> None:
        """`nodes` are the steps `out_of_range` and all that depend on them, in order.

        `held` has the value of each node from the usual walk.
        """
        self._nodes = nodes
        self._usual = held
        self._precision = precision
        has_gradients = any(node.is_backward for node in nodes)
        exponent_of = _rounded_once if has_gradients else _as_it_is
        #: The walk with an unlimited range.
        self._true = self._lazy_walk(Unlimited(out_of_range, exponent_of))
        #: As `_true`, but with each out-of-range exponent moved much further out. It gives the
        #: value that a result approaches as the exponents grow.
        self._asymptote = self._lazy_walk(Unlimited(out_of_range, _further_out))
        # A kernel may compute in the reference's dtype, or in a wider one that overflows later.
        narrow = {node.dtype for node in out_of_range if node.dtype.itemsize < 4}
        #: One literal walk for each dtype in which a kernel may overflow.
        self._literal = [
            self._lazy_walk(partial(_literal_step, out_of_range, dtype))
            for dtype in sorted({precision.working, *narrow}, key=str)
        ]
        #: Whether the usual walk has overflowed even in float64, and so may have lost a true value.
        self._may_have_lost = not all(np.isfinite(_values_of(held[n].value)).all() for n in nodes)

    def _lazy_walk(self, compute: Callable[[Step], Value]) -> Callable[[Node], Real]:
        """A function that gives a node's value, from a walk that calls `compute` for each step."""
        values = cache(lambda: walk(self._nodes, self._precision, self._usual, compute))
        return lambda node: self._real(values()[node].value)

    def _real(self, value: Value) -> Real:
        return value if isinstance(value, Real) else Real(value, self._precision)

    def output(self, node: Node) -> Value:
        """One output of the graph, with its exact value and its bounds corrected where needed."""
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
        """The intervals of the selected elements: the usual ones, corrected where needed.

        `usual` is the output from the usual walk, and `lost` marks where that lost the true value.
        """
        intervals, is_open = _bounds_of(usual, select)

        # An open element or an infinitely wide interval accepts almost anything. It gets the true
        # and the literal intervals instead, provided that all of those are known.
        is_infinitely_wide = reduce(np.logical_or, (np.isinf(hi - lo) for lo, hi in intervals))
        is_vague = is_open | is_infinitely_wide
        if np.any(is_vague):
            narrower, is_unknown = self._all_intervals(node, select)
            intervals = _intervals_where(is_vague & ~is_unknown, narrower, intervals)
            is_open = is_open & is_unknown

        # Where the true value was lost, its intervals are added. All elements must have the same
        # number of intervals, so the other elements get a copy of their first one.
        is_lost = select(lost)
        if is_lost.any():
            true_intervals, is_unknown = self._true_intervals(node, select)
            intervals = [*intervals, *_intervals_where(is_lost, true_intervals, intervals[:1])]
            is_open = is_open | (is_lost & is_unknown)

        select.leave_open(is_open)
        return intervals

    def _true_intervals(self, node: Node, select: Subset) -> tuple[list[Interval], Array]:
        """The intervals of the true result, and a mask of the elements where it is not known.

        It is not known where it is open or NaN. A gradient has one more condition. Where one
        formula overflows and gives NaN, another right formula may give the gradient's asymptote:
        for log(1 + e^x), that is 1. So the true gradient counts as known only where it equals the
        asymptote, to within one rounding.
        """
        true = self._true(node)
        intervals, is_unknown = _bounds_of(true, select)
        is_unknown = is_unknown | np.isnan(select(true.value))
        if node.is_backward:
            asymptote = select(self._asymptote(node).value)
            info = limits(node.dtype)
            is_near = np.isclose(
                select(true.value), asymptote, rtol=2.0**-info.digits, atol=info.least / 2
            )
            is_unknown = is_unknown | ~is_near
        return intervals, is_unknown

    def _all_intervals(self, node: Node, select: Subset) -> tuple[list[Interval], Array]:
        """The true and the literal results' intervals, and a mask of where any is unknown."""
        intervals, is_unknown = self._true_intervals(node, select)
        # The usual walk's own values are the literal result of a kernel that computes in float64.
        in_float64 = Real(_values_of(self._usual[node].value), self._precision)
        for result in [in_float64, *(literal(node) for literal in self._literal)]:
            # Whether an overflow ends as ∞ or as NaN depends on the order of the steps. So where a
            # literal result is not finite, NaN and both infinities are accepted.
            more, is_open = _bounds_of(or_nonfinite(result, ~np.isfinite(result.value)), select)
            intervals = [*intervals, *more]
            is_unknown = is_unknown | is_open
        return intervals, is_unknown


def _bounds_of(real: Real, select: Subset) -> tuple[list[Interval], Array]:
    """The intervals of the selected elements, and a mask of the open ones."""
    # `apart` returns the open elements without marking them in `select`, so that the caller can
    # decide which of them stay open.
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
    """The exponent unchanged, for a graph with no gradients."""
    return t


def _rounded_once(node: Node, t: Real) -> Real:
    """The exponent with the error of one more rounding, for a graph with gradients.

    A gradient may compute e^t / Σe^t as e^(t - log Σe^t), where the logarithm has been rounded.
    """
    return t.within_roundings(1)


def _further_out(node: Node, t: Real) -> Real:
    """The exponent, multiplied by `_FURTHER` where e^-|t| is below the dtype's normal range."""
    is_outside = abs(t.value) > -np.log(limits(node.dtype).tiny)
    return where(is_outside, t.exactly(t.value * _FURTHER), t)


def _literal_step(out_of_range: list[Node], dtype: DType, step: Step) -> Value:
    """One step of a literal walk, for a kernel that overflows and underflows in `dtype`.

    It is the usual result. But in the steps `out_of_range`, an element that overflows for every
    right kernel becomes exactly ∞, and one that underflows for every right kernel exactly 0.
    """
    y = by_rule(step)
    # A power is in the list only for leaving float64. There its usual value is already ∞ or 0.
    if step.node not in out_of_range or step.node.op == "pow" or not isinstance(y, Real):
        return y
    # A narrow `dtype` applies only to the steps that the reference computes in it.
    if step.node.dtype != dtype:
        dtype = step.precision.working
    least, greatest, _ = abs(y).settled()
    overflows = np.isinf(rounded(least, dtype))
    # An underflow is certain if the exact value is far below the least subnormal, and the upper
    # bound either rounds to 0 or is no more than exp's own error. That error keeps the bound above
    # 0, although a real exp gives 0 there. It is exp's largest budget in ULP, which is the one at
    # |t| = SATURATED, and 1 more. Near 0, each ULP is `precision.underflow`.
    subnormal = limits(dtype).least
    error_of_exp = (exp_budget(np.array(SATURATED)) + 1) * step.precision.underflow
    underflows = (abs(y.value) < subnormal / 4) & (greatest <= max(error_of_exp, subnormal / 2))
    return where(overflows, y.value * np.inf, where(underflows, 0, y))
