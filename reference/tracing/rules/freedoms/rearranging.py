"""What a kernel may lose by collecting like terms, taking out a factor or moving constants.

A constant is a Python number, or a tensor of rank 0. docs/families/traced.md derives the bounds.
"""

from collections.abc import Iterator
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.tracing.graph import SUMS, Node
from opcert.reference.tracing.rules.step import Step
from opcert.specs.dtypes import Array

#: A sum is multiplied out into at most this many terms.
_MOST_TERMS = 6
#: In a·(1 ± y), the bracket rounds, and so may a where it is itself a product.
_FACTORING_ROUNDINGS = 2


class _Term(NamedTuple):
    """An operand times a constant."""

    operand: Any
    #: The size of the constant.
    factor: float


def _is_tensor(operand: Any) -> bool:
    return isinstance(operand, Node) and operand.shape != ()


def _size_of(step: Step, constant: Any) -> float | None:
    """A constant's magnitude. None for a tensor, a constant not yet computed, 0, ∞ and NaN."""
    if _is_tensor(constant) or (isinstance(constant, Node) and constant not in step.held):
        return None
    size = abs(float(step.real(constant).value if isinstance(constant, Node) else constant))
    return size if 0 < size < np.inf else None


def scaling(step: Step, node: Any) -> _Term | None:
    """If a node is a tensor times or over a constant: that tensor, and the size of its factor."""
    if not _is_tensor(node) or node.op not in ("mul", "div") or node.args.get("rounding_mode"):
        return None
    x, other = node.first, node.args["other"]
    if size := _size_of(step, other):
        return _Term(x, size if node.op == "mul" else 1 / size)
    size = _size_of(step, x) if node.op == "mul" else None
    return _Term(other, size) if size else None


def with_factor_taken_out(step: Step, y: Real) -> Real:
    """a ± a·b may be computed as a·(1 ± b).

    So may a ± Σa·b where only one of the a is not 0, as in the gradient of cross entropy.
    """
    operands = step.node.first, step.node.args["other"]
    for a, product in (operands, operands[::-1]):
        if isinstance(product, Node) and product.op == "mul" and isinstance(a, Node):
            factors = (_summed(factor) for factor in product.operands)
            if any(factor is a for factor in factors):
                return y.within_roundings(_FACTORING_ROUNDINGS)
    return y


def _summed(node: Node) -> Node:
    """What a node is the sum of, or else the node."""
    return node.first if node.op == "sum" else node


def _terms(step: Step) -> list[_Term]:
    """The terms of the sum that ends in this step, with its constants multiplied out."""
    waiting = [_Term(step.node, 1.0)]
    terms: list[_Term] = []
    while waiting:
        node, factor = waiting.pop()
        has_room = len(waiting) + len(terms) + 2 <= _MOST_TERMS
        if scaled := scaling(step, node):
            waiting.append(_Term(scaled.operand, factor * scaled.factor))
        elif _is_tensor(node) and node.op in SUMS and has_room:
            first, second = node.first, node.args["other"]
            if node.op == "rsub":
                first, second = second, first
            alpha = abs(node.args.get("alpha", 1))
            waiting += [_Term(first, factor), _Term(second, factor * alpha)]
        else:
            terms.append(_Term(node, factor))
    return terms


def _has_like_terms(terms: list[_Term]) -> bool:
    """Whether one term is a tensor that is also another term, or a factor of another."""
    tensors = [term.operand for term in terms if _is_tensor(term.operand)]
    factors = {factor for x in tensors if x.op == "mul" for factor in x.operands}
    return len(set(tensors)) < len(tensors) or not factors.isdisjoint(tensors)


def with_like_terms_collected(step: Step, y: Real) -> Real:
    """p - a·(x + b·p) may be taken as (1 - a·b)·p - a·x, or as p - a·b·p - a·x.

    Of the n - 1 additions, each is either still there or has become a sum of coefficients. The
    last rounding is allowed by all bounds, and in its place comes the product with that sum.
    """
    terms = _terms(step) if step.is_float else []
    if not _has_like_terms(terms):
        return y
    error = (len(terms) - 1) * step.precision.u

    def margin(*values: Array) -> Array:
        sizes = (term.factor * np.abs(x) for term, x in zip(terms, values, strict=True))
        return np.asarray(error * np.nan_to_num(reduce(np.add, sizes), posinf=0))

    return y.within(margin, *(step.real(term.operand) for term in terms))


def _constants_before(step: Step, node: Node) -> float:
    """The factor that can be taken out of a node, through roots and sums with a constant."""
    if scaled := scaling(step, node):
        return scaled.factor * _constants_before(step, scaled.operand)
    if node.op in ("sqrt", "rsqrt"):
        return float(_constants_before(step, node.first) ** (0.5 if node.op == "sqrt" else -0.5))
    tensors = list(filter(_is_tensor, node.operands))
    return _constants_before(step, tensors[0]) if node.op in SUMS and len(tensors) == 1 else 1.0


def constants_after(step: Step, node: Node, through: frozenset[str]) -> Iterator[float]:
    """The factors that the following steps give a node, as long as each has a single user."""
    while len(node.users) == 1:
        (user,) = node.users
        if scaled := scaling(step, user):
            yield scaled.factor
        elif user.op not in through:
            return
        elif user.op in SUMS and node is user.args["other"]:
            yield abs(user.args.get("alpha", 1)) or 1.0
        node = user


def with_constants_moved(step: Step, y: Real) -> Real:
    """In a product or a quotient of two tensors, either may first take the constants around it.

    If they make it g times smaller, it underflows g times sooner, and loses g times as much.
    """
    x, other = step.node.first, step.node.args["other"]
    if not (step.is_float and _is_tensor(x) and _is_tensor(other)):
        return y
    later = prod(min(constant, 1) for constant in constants_after(step, step.node, SUMS))
    divides = step.node.op == "div"
    # The operand that takes the constants, and the other one. A divisor takes none.
    choices = [(x, other)] if divides else [(x, other), (other, x)]
    for operand, factor in choices:
        taken_off = _constants_before(step, operand)
        taken_over = _constants_before(step, factor)
        gain = max(taken_off, 1) * max(taken_over if divides else 1 / taken_over, 1) / later
        if gain > 1:
            y = _with_underflow(y, step.real(operand), step.real(factor), gain, divides)
    return y


def _with_underflow(y: Real, operand: Real, factor: Real, gain: float, divides: bool) -> Real:
    """Widens y by what `operand` loses if it underflows once it is `gain` times smaller."""
    precision = y.precision

    def lost(operand: Array, factor: Array) -> Array:
        size, factor = np.abs(operand), np.abs(1 / factor if divides else factor)
        underflows = (size > 0) & (size < gain * precision.tiny)
        # Rounding to nearest errs by no more than the value itself.
        return np.where(underflows, np.minimum(gain * precision.underflow, size) * factor, 0)

    return y.within(lost, operand, factor)
