"""The steps of a graph as they would go if no exponential could overflow or underflow.

A result is held as a `Shifted`, which is mantissa·e^shift, until a logarithm takes it, or a step
that has no rule in `_SHIFTED_RULES`. In those rules, `walk.first(step)` and `walk.named(step, ...)`
give the operands as `Shifted`, and `by_rule(step)` gives the usual result.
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

#: As in `walk`, a long chain of mantissas is settled after this many steps.
_DEEPEST = 8
#: These only move their float operands, and may add zeros.
_MOVES = {VIEW, WRITE, "clone", "cat", "stack", "flip", "roll", "repeat", "tril", "triu"}
_MOVES |= {"gather", "index", "index_select"}
#: The steps through which a very small number may still reach a logarithm.
KEEPS_SMALL = COPIES | _MOVES | {"add", "sum", "mean", "mul", "where", "masked_fill"}


class Unlimited:
    """Computes each step of one walk, and keeps the `Shifted` results for the steps that follow."""

    def __init__(self, out_of_range: list[Node], exponent_of: Callable[[Node, Real], Real]) -> None:
        """The walk starts at the steps `out_of_range`. `exponent_of` may change the t of e^t."""
        self._out_of_range = out_of_range
        self._exponent_of = exponent_of
        self._results: dict[Node, Shifted] = {}
        self._depths: dict[Node, int] = {}

    def __call__(self, step: Step) -> Value:
        node = step.node
        applies = node in self._out_of_range or any(o in self._results for o in node.operands)
        shifted_rule = _SHIFTED_RULES.get(node.op)
        result = shifted_rule(self, step) if shifted_rule and applies and step.is_float else None
        if result is None:
            return by_rule(step)
        step.rounds = not RULES[node.op].exact or node.dtype.itemsize < _widest(node)
        if isinstance(result, Real):
            return result
        result = Shifted(
            *(shaped(x, node) for x in (result.mantissa, result.shift, result.shift_error))
        )
        stored = _as_stored(result, step)
        self._depths[node] = 1 + max(self._depths.get(operand, 0) for operand in node.operands)
        if self._depths[node] > _DEEPEST:
            stored = stored.with_mantissa(settled)
            self._depths[node] = 0
        self._results[node] = stored
        return result.at()

    def operand(self, step: Step, operand: Any) -> Shifted:
        if isinstance(operand, Node) and operand in self._results:
            return self._results[operand]
        return Shifted.of(step.factor(operand))

    def first(self, step: Step) -> Shifted:
        return self.operand(step, step.node.first)

    def named(self, step: Step, name: str) -> Shifted:
        return self.operand(step, step.node.args[name])

    def exp(self, step: Step, t: Real) -> Shifted:
        return shifted.exp(self._exponent_of(step.node, t))


def _widest(node: Node) -> int:
    """The bytes in an element of the widest float operand."""
    return max((o.dtype.itemsize for o in node.operands if is_float(o.dtype)), default=0)


def _as_stored(x: Shifted, step: Step) -> Shifted:
    """With the error of `stored`: a rounding into a narrow dtype, or two in the working one."""
    if not step.rounds:
        return x
    is_narrow = step.node.dtype.itemsize < step.precision.working.itemsize
    if is_narrow:
        return x.with_mantissa(lambda mantissa: mantissa.within_roundings(1, step.node.dtype))
    return x.with_mantissa(lambda mantissa: mantissa.within_roundings(WIDE_ROUNDINGS))


def _number(step: Step, value: float) -> Shifted:
    return Shifted.of(Real(value, step.precision))


def _exp(walk: Unlimited, step: Step) -> Shifted:
    t = step.real(step.node.first)
    return walk.exp(step, (t * ln(2)).within_roundings(1) if step.node.op == "exp2" else t)


def _like_exp(walk: Unlimited, step: Step) -> Shifted:
    """expm1, sinh, cosh and sigmoid. Far from 0, each is a multiple of an exponential."""
    op = step.node.op
    t = step.real(step.node.first)
    usual = by_rule(step)
    assert isinstance(usual, Real)
    far = -ln(step.precision.u) + ln(16)  # the other term is then under a sixteenth of a rounding
    if op == "sigmoid":
        is_far = t.value < -far
        y = walk.exp(step, t)
    elif op == "expm1":
        is_far = t.value > far
        y = walk.exp(step, t)
    else:
        half = np.where((t.value < 0) & (op == "sinh"), -0.5, 0.5)
        is_far = abs(t.value) > far
        y = walk.exp(step, abs(t)).with_mantissa(lambda mantissa: mantissa * half)
    return shifted.picked(is_far, y, Shifted.of(usual))


def _total(x: Shifted, step: Step) -> Shifted:
    axes = axes_of(step.node.args["dim"], step.node)
    top = x.heaviest(axes)
    return Shifted.of(total(x.at(*top), axes), *top)


def _softmax(walk: Unlimited, step: Step) -> Shifted:
    terms = walk.exp(step, step.real(step.node.first))
    return shifted.divide(terms, _total(terms, step))


def _softmax_backward(walk: Unlimited, step: Step) -> Shifted:
    """y·dy - y·Σ y·dy."""
    y = walk.named(step, "output")
    terms = shifted.multiply(y, walk.first(step))
    return shifted.add(terms, shifted.negative(shifted.multiply(y, _total(terms, step))))


def _power(walk: Unlimited, step: Step) -> Shifted:
    """e^(p·ln|x|) where the power is far from 1, with the sign that its rule gives."""
    x = walk.first(step)
    p = step.real(step.node.args["exponent"])
    usual = by_rule(step)
    assert isinstance(usual, Real)
    sign = np.power(np.sign(x.mantissa.value), p.value)
    t = shifted.log(x.with_mantissa(abs)) * p
    y = walk.exp(step, t).with_mantissa(lambda mantissa: mantissa * sign)
    is_far = np.isfinite(t.value) & ((x.shift != 0) | (abs(t.value) > ln(step.precision.max)))
    return shifted.picked(is_far, y, Shifted.of(usual))


def _logarithm(walk: Unlimited, step: Step) -> Real:
    op, x = step.node.op, walk.first(step)
    if op == "log1p":
        usual = by_rule(step)
        return where(x.weight > 0, shifted.log(shifted.add(x, _number(step, 1))), usual)
    y = shifted.log(x)
    return y if op == "log" else (y / ln(int(op.removeprefix("log")))).within_roundings(2)


def _add(walk: Unlimited, step: Step) -> Shifted:
    a, b = walk.first(step), walk.named(step, "other")
    if step.node.op == "rsub":
        a, b = b, a
    if step.node.args.get("alpha", 1) != 1:
        b = shifted.multiply(b, walk.named(step, "alpha"))
    return shifted.add(a, b if step.node.op == "add" else shifted.negative(b))


def _divide(walk: Unlimited, step: Step) -> Shifted | None:
    node = step.node
    if node.args.get("rounding_mode"):
        return None
    y = shifted.divide(walk.first(step), walk.named(step, "other"))
    if node.is_backward or node.goes_into(LOGARITHMS, KEEPS_SMALL):
        return y
    return shifted.picked(y.shift < 0, Shifted.of(_may_vanish(y.at())), y)


def _may_vanish(ratio: Real) -> Real:
    """Widen a small ratio, which a stable kernel holds as a plain float.

    It may be 1 / (1 + e^t), which is 0 once e^t overflows, or e^-t, with 3 ULP and a division.
    """
    y = quotient(ratio.within_ulps(3), 1)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi = y.hull(select)
        least = 1 / y.precision.max
        return [(np.where(lo < least, lo.clip(max=0), lo), np.where(hi > -least, hi.clip(0), hi))]

    return y.with_bounds(bounds)


def _root(walk: Unlimited, step: Step) -> Shifted:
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
    if step.node.op == "where":
        condition, chosen, other = "condition", "self", "other"
    else:
        condition, chosen, other = "mask", "value", "self"
    mask = step.value(step.node.args[condition])
    if isinstance(mask, Real):  # right kernels may differ on it
        return None
    return shifted.picked(mask, walk.named(step, chosen), walk.named(step, other))


def _by_rule_on(step: Step, mantissas: dict[Node, Real]) -> Real:
    """The result of the step's usual rule, with mantissas in place of its operands."""
    held = step.held | {node: NodeValue(real, rounds=False) for node, real in mantissas.items()}
    result = by_rule(Step(step.node, step.precision, held))
    assert isinstance(result, Real)
    return result


def _move(walk: Unlimited, step: Step) -> Shifted:
    parts = {o: walk.operand(step, o) for o in step.node.operands if is_float(o.dtype)}

    def moved(part: Callable[[Shifted], Array]) -> Array:
        return _by_rule_on(step, {o: Real(part(x), step.precision) for o, x in parts.items()}).value

    mantissa = _by_rule_on(step, {operand: x.mantissa for operand, x in parts.items()})
    return Shifted(mantissa, moved(lambda x: x.shift), moved(lambda x: x.shift_error))


def _reduce(walk: Unlimited, step: Step) -> Shifted:
    """A sum, a mean or a maximum, with the shift of each row's largest term taken out of it."""
    node, x = step.node, walk.first(step)
    top = x.heaviest(axes_of(node.args.get("dim"), node.first))
    return Shifted.of(
        _by_rule_on(step, {node.first: x.at(*top)}), *(shaped(part, node) for part in top)
    )


def _matmul(walk: Unlimited, step: Step) -> Shifted | None:
    left, right = step.node.operands
    if left is right:
        return None
    a, b = walk.operand(step, left), walk.operand(step, right)
    rows, columns = a.heaviest((-1,)), b.heaviest((-2,))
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
    **dict.fromkeys(("sum", "mean", "amax", "cumsum"), _reduce),
    **dict.fromkeys(("mm", "bmm"), _matmul),
}
