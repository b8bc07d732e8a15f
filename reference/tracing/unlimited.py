"""Computes the steps of a graph as if no exponential could overflow or underflow.

overflow.py uses this to find the true result of a reference such as log(1 + exp(x)) at x = 1000:

    exp(x)   1·e^1000              a `Shifted`, which is mantissa·e^shift (see shifted.py)
    1 + ...  (e^-1000 + 1)·e^1000  still a `Shifted`
    log      log(1) + 1000         an ordinary `Real` again

The mantissa is a `Real` near 1, so it carries the usual rounding errors and stays in range.

`_SHIFTED_RULES`, at the end, has a function for each operator that can compute on a `Shifted`. Any
other operator gets the number as an ordinary `Real`, which may overflow. These functions use:

    walk.first(step)        the step's first argument, as a `Shifted`
    walk.named(step, name)  another argument, by its name in ATen's schema
    by_rule(step)           the *usual* result, from the operator's ordinary rule in rules/
    Shifted.of(real, ...)   a `Real`, optionally times e^shift, as a `Shifted`
    x.at(shift, error)      x / e^shift as a `Real`. So `x.at()` is the number itself
    x.heaviest(axes)        the largest shift in each row, and the error of that shift
    shifted.picked(m, a, b) as np.where(m, a, b)
"""

from collections.abc import Callable
from math import log as ln
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.elementary import sqrt
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.reductions import total
from opcert.reference.tracing import shifted
from opcert.reference.tracing.graph import COPIES, LOGARITHMS, SUMS, VIEW, WRITE, Node
from opcert.reference.tracing.rules import RULES
from opcert.reference.tracing.rules.step import WIDE_ROUNDINGS, NodeValue, Step, Value, axes_of
from opcert.reference.tracing.shifted import Shifted
from opcert.reference.tracing.walk import by_rule, settled, shaped
from opcert.specs.dtypes import Array, is_float

#: Bounds are computed by recursion through the earlier steps. To limit its depth, a mantissa's
#: bounds are computed at once after a chain of this many steps.
_DEEPEST = 8
#: One pass of a running sum settles the prefixes within e^20 of the largest, which is far from
#: underflow in float32. A row of n random terms needs about ln(n) passes.
_BAND, _MOST_BANDS = 20, 16
#: These only move their float operands, and may add zeros.
_MOVES = {VIEW, WRITE, "clone", "cat", "stack", "flip", "roll", "repeat", "tril", "triu"}
_MOVES |= {"gather", "index", "index_select"}
#: The steps through which a very small number may still reach a logarithm.
KEEPS_SMALL = COPIES | _MOVES | {"add", "sum", "mean", "mul", "where", "masked_fill"}


class Unlimited:
    """The `compute` function of one walk, which is one pass over the steps (see walk.py).

    It keeps each step's `Shifted` result for the steps that follow.
    """

    def __init__(self, out_of_range: list[Node], exponent_of: Callable[[Node, Real], Real]) -> None:
        """`out_of_range` are the steps that overflow or underflow, where `Shifted` results begin.

        `exponent_of(node, t)` gives the exponent to use in place of t, in every e^t.
        """
        self._out_of_range = out_of_range
        self._exponent_of = exponent_of
        self._results: dict[Node, Shifted] = {}
        #: For each node, the length of the longest chain of unsettled mantissas that ends in it.
        self._depths: dict[Node, int] = {}

    def __call__(self, step: Step) -> Value:
        """The step's result as an ordinary value. A `Shifted` result is also kept in `_results`."""
        node = step.node
        # A shifted rule is needed only where the range is left, or where an operand is `Shifted`.
        applies = node in self._out_of_range or any(o in self._results for o in node.operands)
        shifted_rule = _SHIFTED_RULES.get(node.op)
        result = shifted_rule(self, step) if shifted_rule and applies and step.is_float else None
        if result is None:
            return by_rule(step)
        # The result needs rounding if the operator is inexact, or is a cast to a narrower dtype.
        step.rounds = not RULES[node.op].exact or node.dtype.itemsize < _widest(node)
        if isinstance(result, Real):  # a logarithm has brought the number back into range
            return result
        # A rule may keep reduced axes or skip a broadcast, so give all parts the node's shape.
        result = Shifted(
            *(shaped(x, node) for x in (result.mantissa, result.shift, result.shift_error))
        )
        # Later shifted rules read `_results`, so the kept copy includes the step's rounding. The
        # returned value does not, since `step.rounds` tells ordinary rules to add it.
        stored = _as_stored(result, step)
        self._depths[node] = 1 + max(self._depths.get(operand, 0) for operand in node.operands)
        if self._depths[node] > _DEEPEST:
            stored = stored.with_mantissa(settled)
            self._depths[node] = 0
        self._results[node] = stored
        return result.at()

    def operand(self, step: Step, operand: Any) -> Shifted:
        """A node or a Python number as a `Shifted`: the kept result, or else its usual value."""
        if isinstance(operand, Node) and operand in self._results:
            return self._results[operand]
        return Shifted.of(step.factor(operand))

    def first(self, step: Step) -> Shifted:
        return self.operand(step, step.node.first)

    def named(self, step: Step, name: str) -> Shifted:
        return self.operand(step, step.node.args[name])

    def exp(self, step: Step, t: Real) -> Shifted:
        """e^t, after `exponent_of` has adjusted t."""
        return shifted.exp(self._exponent_of(step.node, t))


def _widest(node: Node) -> int:
    """The bytes in an element of the widest float operand."""
    return max((o.dtype.itemsize for o in node.operands if is_float(o.dtype)), default=0)


def _as_stored(x: Shifted, step: Step) -> Shifted:
    """x with the error of storing the step's result, as `stored` in rules/step.py allows it.

    That is one rounding into a narrow dtype, or `WIDE_ROUNDINGS` in the working precision.
    """
    if not step.rounds:
        return x
    is_narrow = step.node.dtype.itemsize < step.precision.working.itemsize
    if is_narrow:
        return x.with_mantissa(lambda mantissa: mantissa.within_roundings(1, step.node.dtype))
    return x.with_mantissa(lambda mantissa: mantissa.within_roundings(WIDE_ROUNDINGS))


def _number(step: Step, value: float) -> Shifted:
    return Shifted.of(Real(value, step.precision))


def _exp(walk: Unlimited, step: Step) -> Shifted:
    """exp, or exp2 as e^(t·ln 2)."""
    t = step.real(step.node.first)
    return walk.exp(step, (t * ln(2)).within_roundings(1) if step.node.op == "exp2" else t)


def _like_exp(walk: Unlimited, step: Step) -> Shifted:
    """expm1, sinh, cosh and sigmoid: an exponential where t is far from 0, else the usual result.

    sigmoid(t) ≈ e^t for very negative t, and expm1(t) ≈ e^t for very positive t. On both sides,
    sinh(t) ≈ ±e^|t| / 2 and cosh(t) ≈ e^|t| / 2.
    """
    op = step.node.op
    t = step.real(step.node.first)
    usual = by_rule(step)
    assert isinstance(usual, Real)
    # e^-far is u/16. Beyond that, the approximations err by less than a sixteenth of a rounding.
    far = -ln(step.precision.u) + ln(16)
    if op == "sigmoid":
        is_far = t.value < -far
        y = walk.exp(step, t)
    elif op == "expm1":
        is_far = t.value > far
        y = walk.exp(step, t)
    else:
        coefficient = np.where((t.value < 0) & (op == "sinh"), -0.5, 0.5)
        is_far = abs(t.value) > far
        y = walk.exp(step, abs(t)).with_mantissa(lambda mantissa: mantissa * coefficient)
    return shifted.picked(is_far, y, Shifted.of(usual))


def _total(x: Shifted, step: Step) -> Shifted:
    """The sum along the step's `dim`, with each row's largest shift factored out of it."""
    axes = axes_of(step.node.args["dim"], step.node)
    top = x.heaviest(axes)
    return Shifted.of(total(x.at(*top), axes), *top)


def _softmax(walk: Unlimited, step: Step) -> Shifted:
    """e^x / Σe^x. Nothing can overflow here, so the maximum need not be subtracted."""
    terms = walk.exp(step, step.real(step.node.first))
    return shifted.divide(terms, _total(terms, step))


def _softmax_backward(walk: Unlimited, step: Step) -> Shifted:
    """y·dy - y·Σ y·dy, where y is the softmax and dy is the incoming gradient."""
    y = walk.named(step, "output")
    terms = shifted.multiply(y, walk.first(step))
    return shifted.add(terms, shifted.negative(shifted.multiply(y, _total(terms, step))))


def _power(walk: Unlimited, step: Step) -> Shifted:
    """x^p as ±e^(p·ln|x|) where it may be out of range, and the usual result elsewhere."""
    x = walk.first(step)
    p = step.real(step.node.args["exponent"])
    usual = by_rule(step)
    assert isinstance(usual, Real)
    sign = np.power(np.sign(x.mantissa.value), p.value)
    t = shifted.log(x.with_mantissa(abs)) * p
    y = walk.exp(step, t).with_mantissa(lambda mantissa: mantissa * sign)
    # Either x already has a shift, or the power is outside the working precision's range.
    is_far = np.isfinite(t.value) & ((x.shift != 0) | (abs(t.value) > ln(step.precision.max)))
    return shifted.picked(is_far, y, Shifted.of(usual))


def _logarithm(walk: Unlimited, step: Step) -> Real:
    """log, log1p, log2 and log10. The result is an ordinary `Real`, since it is within range."""
    op, x = step.node.op, walk.first(step)
    if op == "log1p":
        usual = by_rule(step)
        # `weight` is the shift, so this takes log(1 + x) for a large x. A small x needs log1p.
        return where(x.weight > 0, shifted.log(shifted.add(x, _number(step, 1))), usual)
    y = shifted.log(x)
    # log2 and log10 divide by ln(base). The constant and the division each round once.
    return y if op == "log" else (y / ln(int(op.removeprefix("log")))).within_roundings(2)


def _add(walk: Unlimited, step: Step) -> Shifted:
    """a + alpha·b for add, a - alpha·b for sub, and the same with a and b swapped for rsub."""
    a, b = walk.first(step), walk.named(step, "other")
    if step.node.op == "rsub":
        a, b = b, a
    if step.node.args.get("alpha", 1) != 1:
        b = shifted.multiply(b, walk.named(step, "alpha"))
    return shifted.add(a, b if step.node.op == "add" else shifted.negative(b))


def _divide(walk: Unlimited, step: Step) -> Shifted | None:
    """a / b. None for a division that rounds to a whole number."""
    node = step.node
    if node.args.get("rounding_mode"):
        return None
    y = shifted.divide(walk.first(step), walk.named(step, "other"))
    # A gradient or a logarithm needs the true value of a tiny quotient. For any other use, a kernel
    # may let it underflow. A negative shift marks the small quotients.
    if node.is_backward or node.goes_into(LOGARITHMS, KEEPS_SMALL):
        return y
    return shifted.picked(y.shift < 0, Shifted.of(_may_vanish(y.at())), y)


def _may_vanish(ratio: Real) -> Real:
    """A small ratio, with bounds that include 0 wherever it is below 1 / (the greatest float).

    A stable kernel computes the ratio as a plain float. It may compute 1 / (1 + e^t), which is 0
    once e^t overflows. Or it may compute e^-t, with the 3 ULP of exp and then a division.
    """
    y = quotient(ratio.within_ulps(3), 1)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        least = 1 / y.precision.max
        return [(np.where(lo < least, lo.clip(max=0), lo), np.where(hi > -least, hi.clip(0), hi))]

    return y.with_bounds(bounds)


def _root(walk: Unlimited, step: Step) -> Shifted:
    """sqrt and rsqrt, by √(m·e^s) = √m·e^(s/2)."""
    x = walk.first(step)
    y = Shifted.of(sqrt(x.mantissa), x.shift / 2, x.shift_error / 2)
    return y if step.node.op == "sqrt" else shifted.divide(_number(step, 1), y)


def _clamp(walk: Unlimited, step: Step) -> Shifted:
    y, args = walk.first(step), step.node.args
    for name, extreme in ("min", shifted.maximum), ("max", shifted.minimum):
        if args.get(name) is not None:
            y = extreme(y, walk.named(step, name))
    return y


def _pick(walk: Unlimited, step: Step) -> Shifted | None:
    """where and masked_fill. None if the mask is uncertain, which `Shifted` cannot express."""
    if step.node.op == "where":
        condition, chosen, other = "condition", "self", "other"
    else:
        condition, chosen, other = "mask", "value", "self"
    mask = step.value(step.node.args[condition])
    if isinstance(mask, Real):  # a certain mask is a plain array
        return None
    return shifted.picked(mask, walk.named(step, chosen), walk.named(step, other))


def _by_rule_on(step: Step, mantissas: dict[Node, Real]) -> Real:
    """The result of the step's usual rule, with mantissas in place of its operands."""
    held = step.held | {node: NodeValue(real, rounds=False) for node, real in mantissas.items()}
    result = by_rule(Step(step.node, step.precision, held))
    assert isinstance(result, Real)
    return result


def _move(walk: Unlimited, step: Step) -> Shifted:
    """Data movement: the usual rule moves the mantissas, the shifts and their errors alike."""
    parts = {o: walk.operand(step, o) for o in step.node.operands if is_float(o.dtype)}

    def moved(part: Callable[[Shifted], Array]) -> Array:
        return _by_rule_on(step, {o: Real(part(x), step.precision) for o, x in parts.items()}).value

    mantissa = _by_rule_on(step, {operand: x.mantissa for operand, x in parts.items()})
    return Shifted(mantissa, moved(lambda x: x.shift), moved(lambda x: x.shift_error))


def _reduce(walk: Unlimited, step: Step) -> Shifted:
    """sum, mean and amax, with each row's largest shift s factored out.

    For example, Σx = (Σ x/e^s)·e^s. The usual rule computes the bracket, which is within range.
    """
    node, x = step.node, walk.first(step)
    top = x.heaviest(axes_of(node.args.get("dim"), node.first))
    return Shifted.of(
        _by_rule_on(step, {node.first: x.at(*top)}), *(shaped(part, node) for part in top)
    )


def _running_sum(walk: Unlimited, step: Step) -> Shifted:
    """cumsum, in bands. One shift cannot serve a whole row: e^0 vanishes beside a later e^1000.

    Each pass factors out the largest shift of the prefixes that are still pending. It settles those
    whose own largest term is near that. Any that are left after the last pass are open.
    """
    node, x = step.node, walk.first(step)
    axes = axes_of(node.args.get("dim"), node.first)
    if not axes:
        return x
    largest_so_far = np.maximum.accumulate(x.weight, axes[0])
    nothing = Shifted.of(x.mantissa.lift(np.zeros(x.shift.shape)))
    # The value of an open prefix is roughly right, so that it shows if the usual walk has lost it.
    unknown = x.mantissa.lift(np.ones(x.shift.shape)).open_where(np.ones((), bool))
    sums = Shifted.of(unknown, np.where(np.isfinite(largest_so_far), largest_so_far, 0))
    is_pending = np.ones(x.shift.shape, bool)
    for _ in range(_MOST_BANDS):
        terms = shifted.picked(is_pending, x, nothing)
        top, error = terms.heaviest(axes)
        band = Shifted.of(_by_rule_on(step, {node.first: terms.at(top, error)}), top, error)
        is_settled = is_pending & (
            (largest_so_far >= top - _BAND) | np.isneginf(largest_so_far)  # or it has only zeros
        )
        sums = shifted.picked(is_settled, band, sums)
        is_pending &= ~is_settled
        if not is_pending.any():
            break
    return sums


def _matmul(walk: Unlimited, step: Step) -> Shifted | None:
    """a @ b, with the largest shift of each row of a and each column of b factored out.

    None for a @ a, since `_by_rule_on` cannot give one node two different scalings.
    """
    left, right = step.node.operands
    if left is right:
        return None
    a, b = walk.operand(step, left), walk.operand(step, right)
    rows, columns = a.heaviest((-1,)), b.heaviest((-2,))
    # The usual rule multiplies the scaled matrices. Then the rows' shifts are put back, and then
    # the columns' shifts, by a product with 1·e^shift.
    y = Shifted.of(_by_rule_on(step, {left: a.at(*rows), right: b.at(*columns)}), *rows)
    return shifted.multiply(y, Shifted.of(y.mantissa.lift(np.ones(columns[0].shape)), *columns))


#: Computes a step from `Shifted` operands. It gives None to leave the step to its usual rule.
_ShiftedRule = Callable[[Unlimited, Step], Shifted | Real | None]

_SHIFTED_RULES: dict[str, _ShiftedRule] = {
    **dict.fromkeys(("exp", "exp2"), _exp),
    **dict.fromkeys(("expm1", "sinh", "cosh", "sigmoid"), _like_exp),
    "_softmax": _softmax,
    "_softmax_backward_data": _softmax_backward,
    "pow": _power,
    **dict.fromkeys(LOGARITHMS, _logarithm),
    **dict.fromkeys(SUMS, _add),
    "mul": lambda walk, step: shifted.multiply(walk.first(step), walk.named(step, "other")),
    "div": _divide,
    "reciprocal": lambda walk, step: shifted.divide(_number(step, 1), walk.first(step)),
    **dict.fromkeys(("sqrt", "rsqrt"), _root),
    "neg": lambda walk, step: shifted.negative(walk.first(step)),
    "abs": lambda walk, step: walk.first(step).with_mantissa(abs),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), _clamp),
    "maximum": lambda walk, step: shifted.maximum(walk.first(step), walk.named(step, "other")),
    "minimum": lambda walk, step: shifted.minimum(walk.first(step), walk.named(step, "other")),
    **dict.fromkeys(("where", "masked_fill"), _pick),
    "_to_copy": Unlimited.first,
    **dict.fromkeys(_MOVES, _move),
    **dict.fromkeys(("sum", "mean", "amax"), _reduce),
    "cumsum": _running_sum,
    **dict.fromkeys(("mm", "bmm"), _matmul),
}
