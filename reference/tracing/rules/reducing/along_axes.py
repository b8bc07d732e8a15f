"""Sums, extrema, products and norms along axes."""

from math import inf
from typing import Any

import numpy as np

from opcert.reference.arithmetic.real import Real, Settled, settled_later
from opcert.reference.domain.rows import rows_of
from opcert.reference.primitives.elementary import constant_power, sqrt
from opcert.reference.primitives.reductions import any_in_rows, largest, mean, product_by, total
from opcert.reference.primitives.sums import multiplied, summed
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.integers import between
from opcert.reference.tracing.rules.reducing.contractions import is_scaled
from opcert.reference.tracing.rules.step import Step, Value, axes_of, rule, stored
from opcert.specs.dtypes import Array


def _with_sign_kept(y: Real, x: Real, axes: tuple[int, ...]) -> Real:
    """The sum y, with its lower bound raised to 0 in rows where no term of x can be negative.

    Otherwise a later square root of y could be NaN.
    """

    def settle() -> Settled:
        lo, hi, open = y.settled()
        positive = ~any_in_rows(x.settled().lo < 0, axes)
        return Settled(np.where(positive, np.maximum(lo, 0), lo), hi, open)

    return y if x.is_exact else settled_later(y.value, y.precision, settle, y.open)


def sum_of(x: Real, axes: tuple[int, ...]) -> Real:
    """The sum along the axes, in any order. It cannot be negative unless a term can."""
    return _with_sign_kept(total(x, axes), x, axes)


@rule("sum")
def sum_(step: Step, x: Node, dim: Any = None) -> Real:
    terms = step.real(x)
    # If a later step scales the sum, a kernel may scale each term instead.
    if is_scaled(step.node):
        terms = terms.within_roundings(2)  # a rounded scale, and the product with it
    return sum_of(terms, axes_of(dim, x))


@rule("mean")
def mean_(step: Step, x: Node, dim: Any = None) -> Real:
    terms, axes = step.real(x), axes_of(dim, x)
    if step.is_alone:
        return summed([rows_of(terms, axes)], step.precision, mean=True)
    # Inside a norm, a kernel may compute the mean together with the variance, by Welford's method.
    return _with_sign_kept(mean(terms, axes), terms, axes)


@rule("linalg_vector_norm")
def vector_norm(step: Step, x: Node, ord: float, dim: Any) -> Real:
    """(Σ|x|^ord)^(1/ord). An `ord` of ±∞ gives the extreme |x|, and 0 counts the non-zeros."""
    abs_x, axes = abs(step.real(x)), axes_of(dim, x)
    if abs(ord) == inf:
        y: Real = largest(abs_x, axes) if ord > 0 else -largest(-abs_x, axes)
        return y
    if ord == 0:
        return sum_of(abs_x.apply(np.sign), axes).open_where(np.isnan(abs_x.value).any())
    if ord == 2:
        # In a fused kernel, the squares get the error of a separate step, as in (x * x).sum().
        squares = abs_x * abs_x if step.is_alone else stored(abs_x * abs_x, step.precision.working)
        return sqrt(sum_of(squares, axes))
    total = sum_of(constant_power(abs_x, abs_x.lift(ord)), axes)
    if ord == 1:
        return total
    return constant_power(total, step.number(1 / ord, step.precision.working))


@rule("norm")
def norm(step: Step, x: Node, p: float | None, dim: Any = None) -> Real:
    return vector_norm(step, x, 2 if p is None else p, dim)


@rule("amax", "amin", "max", "min", "argmax", "argmin", exact=True)
def extreme(step: Step, x: Node, dim: Any = None) -> Any:
    """The greatest or least value along some axes, its position, or both."""
    is_greatest, axes = "max" in step.node.op, axes_of(dim, x)

    def values() -> Any:
        real = step.unrounded(x)
        return largest(real, axes) if is_greatest else -largest(-real, axes)

    def positions() -> Value:
        real = step.real(x) if is_greatest else -step.real(x)
        # A position is either along one axis, or in the whole flattened tensor.
        if len(axes) == 1:
            rows = real.moved(lambda a: np.moveaxis(a, axes[0], -1))
        else:
            rows = real.reshape(-1)
        return between(step, *greatest_at(rows))

    return positions if step.node.op.startswith("arg") else (values, positions)


def greatest_at(rows: Real) -> tuple[Array, Array, Array]:
    """The argmax of each row along the last axis, as (exact, first possible, last possible).

    The three differ where the elements' bounds overlap, so that a kernel may pick another one.
    """
    lo, hi, open = rows.settled()
    lo, hi = np.where(open, -inf, lo), np.where(open, inf, hi)
    # The element with the greatest lower bound. Every kernel's maximum is at least that bound.
    leader = lo.argmax(-1, keepdims=True)
    to_beat = np.take_along_axis(lo, leader, -1)
    place = np.arange(rows.shape[-1])
    # Another element may win if it may exceed that bound, or may tie with it and comes earlier.
    may_win = (place == leader) | (hi > to_beat) | ((hi == to_beat) & (place < leader))
    may_win |= open & np.isnan(to_beat)
    first = may_win.argmax(-1)
    last = place[-1] - may_win[..., ::-1].argmax(-1)
    return rows.value.argmax(-1), first, last


@rule("prod", "cumprod")
def products(step: Step, x: Node, dim: int | None = None) -> Real:
    axes = axes_of(dim, x)

    def fold(ufunc: np.ufunc, array: Array) -> Array:
        if step.node.op == "cumprod" and axes:
            return np.asarray(ufunc.accumulate(array, axes[0]))
        return np.asarray(ufunc.reduce(array, axes, keepdims=True))

    if step.node.op == "prod" and step.is_alone:
        return multiplied(rows_of(step.real(x), axes), step.precision)
    return product_by(step.real(x), fold)
