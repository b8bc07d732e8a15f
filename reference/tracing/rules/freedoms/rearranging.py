"""The error that a kernel may add by rearranging its reference's formula algebraically.

    with_factor_taken_out       a + a·b          may be computed as  a·(1 + b)
    with_like_terms_collected   p - 0.1·(x + p)  may be computed as  0.9·p - 0.1·x
    with_constants_moved        (x·y)·0.001      may be computed as  (x·0.001)·y

Each is given a step and its result y. It gives y with wider bounds if the steps around it have that
pattern, and otherwise y itself. Here a *constant* is a Python number or a tensor of rank 0, and a
*tensor* is any other. Only a constant's magnitude matters to a bound, so its sign is dropped.
docs/families/traced.md derives the bounds.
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
#: In a·(1 ± b), the bracket rounds, and so may a if it is itself a product.
_FACTORING_ROUNDINGS = 2


class Multiple(NamedTuple):
    """An operand times a constant. For -x/4, the operand is x and the factor is 0.25."""

    operand: Any
    factor: float


def _is_tensor(operand: Any) -> bool:
    return isinstance(operand, Node) and operand.shape != ()


def _magnitude_of(step: Step, constant: Any) -> float | None:
    """A constant's magnitude. None for a tensor, a constant not yet computed, 0, ∞ and NaN."""
    if isinstance(constant, Node):
        if _is_tensor(constant) or constant not in step.held:
            return None
        constant = step.real(constant).value
    magnitude = abs(float(constant))
    return magnitude if 0 < magnitude < np.inf else None


def as_multiple(step: Step, node: Any) -> Multiple | None:
    """Reads a node as x·c, c·x or x/c, for a constant c. None if it is none of those."""
    if not _is_tensor(node) or node.op not in ("mul", "div") or node.args.get("rounding_mode"):
        return None
    left, right = node.first, node.args["other"]
    if magnitude := _magnitude_of(step, right):
        return Multiple(left, magnitude if node.op == "mul" else 1 / magnitude)
    if node.op == "mul" and (magnitude := _magnitude_of(step, left)):
        return Multiple(right, magnitude)
    return None


def with_factor_taken_out(step: Step, y: Real) -> Real:
    """For a sum or a difference: a ± a·b may be computed as a·(1 ± b).

    The same is true of a ± (Σa)·b if only one element of a is not 0, since Σa is then that element.
    The gradient of cross entropy has that form.
    """
    left, right = step.node.first, step.node.args["other"]
    if _is_factor_of(left, right) or _is_factor_of(right, left):
        return y.within_roundings(_FACTORING_ROUNDINGS)
    return y


def _is_factor_of(a: Any, product: Any) -> bool:
    """Whether `product` is a·b or (Σa)·b."""
    if not (isinstance(a, Node) and isinstance(product, Node) and product.op == "mul"):
        return False
    return any((factor.first if factor.op == "sum" else factor) is a for factor in product.operands)


def with_like_terms_collected(step: Step, y: Real) -> Real:
    """For a sum or a difference: p - a·(x + b·p) may be (1 - a·b)·p - a·x, or p - a·b·p - a·x.

    If the sum multiplies out into n terms, any such form errs by at most (n - 1)·u·Σ|term|. It has
    n - 1 additions, whether of terms or of their coefficients. The product with a sum of
    coefficients is one more rounding, but every result is allowed one last rounding anyway.
    """
    if not step.is_float:
        return y
    terms = _multiplied_out(step)
    if not _has_like_terms(terms):
        return y
    relative_error = (len(terms) - 1) * step.precision.u

    def margin(*values: Array) -> Array:
        magnitudes = (term.factor * np.abs(x) for term, x in zip(terms, values, strict=True))
        return np.asarray(relative_error * np.nan_to_num(reduce(np.add, magnitudes), posinf=0))

    return y.within(margin, *(step.real(term.operand) for term in terms))


def _multiplied_out(step: Step) -> list[Multiple]:
    """The terms of the sum that ends in this step. Those of p - 2·(x + 3·p) are 6·p, 2·x and p."""
    waiting = [Multiple(step.node, 1.0)]
    terms: list[Multiple] = []
    while waiting:
        node, factor = waiting.pop()
        has_room_for_two = len(waiting) + len(terms) + 2 <= _MOST_TERMS
        if inner := as_multiple(step, node):
            waiting.append(Multiple(inner.operand, factor * inner.factor))
        elif _is_tensor(node) and node.op in SUMS and has_room_for_two:
            # ATen's add and sub give first ± alpha·second, and rsub swaps the two operands.
            first, second = node.first, node.args["other"]
            if node.op == "rsub":
                first, second = second, first
            alpha = abs(node.args.get("alpha", 1))
            waiting += [Multiple(first, factor), Multiple(second, factor * alpha)]
        else:
            terms.append(Multiple(node, factor))
    return terms


def _has_like_terms(terms: list[Multiple]) -> bool:
    """Whether a tensor is in two terms: alone in both, as in p + 2·p, or as in p + p·x."""
    tensors = [term.operand for term in terms if _is_tensor(term.operand)]
    is_repeated = len(set(tensors)) < len(tensors)
    factors_of_products = {factor for x in tensors if x.op == "mul" for factor in x.operands}
    return is_repeated or any(x in factors_of_products for x in tensors)


def with_constants_moved(step: Step, y: Real) -> Real:
    """For a product or a quotient of two tensors: a kernel may apply the constants earlier.

    It may multiply one operand by the constants from before and after the step, as in (x·0.001)·y
    for (x·y)·0.001. That operand is then smaller by a factor `shrinkage`, here 1000. So it
    underflows 1000 times sooner, with an error that is 1000 times larger.
    """
    left, right = step.node.first, step.node.args["other"]
    if not (step.is_float and _is_tensor(left) and _is_tensor(right)):
        return y
    divides = step.node.op == "div"
    # A kernel may move any of the constants, so only those that shrink the operand are counted.
    from_later_steps = prod(min(c, 1) for c in constants_after(step, step.node, through=SUMS))
    # Either factor of a product may be the one that is scaled. In a quotient, only the dividend.
    choices = [(left, right)] if divides else [(left, right), (right, left)]
    for operand, other in choices:
        # The operand shrinks if it gives up a large constant of its own, as 8·x becomes x. It also
        # shrinks if it takes over a small one from the other factor, or a large one of a divisor.
        by_its_own = max(_constant_in(step, operand), 1)
        of_other = _constant_in(step, other)
        by_the_other = max(of_other if divides else 1 / of_other, 1)
        shrinkage = by_its_own * by_the_other / from_later_steps
        if shrinkage > 1:
            y = _with_underflow(y, step.real(operand), step.real(other), shrinkage, divides)
    return y


def _constant_in(step: Step, node: Node) -> float:
    """The factor that can be taken out of a node. For √(4·x + ε) it is 2, and for x itself 1."""
    if inner := as_multiple(step, node):
        return inner.factor * _constant_in(step, inner.operand)
    if node.op in ("sqrt", "rsqrt"):
        power = 0.5 if node.op == "sqrt" else -0.5
        return float(_constant_in(step, node.first) ** power)
    tensors = [operand for operand in node.operands if _is_tensor(operand)]
    if node.op in SUMS and len(tensors) == 1:  # a tensor plus a constant
        return _constant_in(step, tensors[0])
    return 1.0


def constants_after(step: Step, node: Node, through: frozenset[str]) -> Iterator[float]:
    """The magnitudes of the constants by which later steps multiply a node.

    The search continues through the operators in `through`. It ends at any other operator, and at a
    result that more than one step uses.
    """
    while len(node.users) == 1:
        (user,) = node.users
        if multiple := as_multiple(step, user):
            yield multiple.factor
        elif user.op not in through:
            return
        elif user.op in SUMS and node is user.args["other"]:  # which `alpha` multiplies
            yield abs(user.args.get("alpha", 1)) or 1.0
        node = user


def _with_underflow(y: Real, operand: Real, other: Real, shrinkage: float, divides: bool) -> Real:
    """Widens y = operand·other, or operand/other, where the shrunken operand may underflow."""
    precision = y.precision

    def error(operand: Array, other: Array) -> Array:
        magnitude = np.abs(operand)
        underflows = (magnitude > 0) & (magnitude < shrinkage * precision.tiny)
        # Rounding to nearest errs by no more than the value itself.
        lost = np.minimum(shrinkage * precision.underflow, magnitude)
        return np.where(underflows, lost * np.abs(1 / other if divides else other), 0)

    return y.within(error, operand, other)
