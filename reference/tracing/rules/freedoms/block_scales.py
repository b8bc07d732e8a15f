"""A scale that is constant over a block of the contracted axis may follow that block's sum.

The reference computes Σ (a·scale)·b, and a quantised kernel scale·Σ a·b. The bounds of any
contraction cover the roundings of that order, but it overflows and underflows at other values.
"""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from opcert.reference.arithmetic.combining import with_nonfinite
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step
from opcert.reference.tracing.sources import Ancestor, ancestors
from opcert.specs.dtypes import Array

_GATHERS = ("index", "index_select", "gather", "repeat")


class _Parts(NamedTuple):
    """An operand as the sizes of two factors. An infinity or NaN in `unscaled` counts as 0."""

    unscaled: Array
    scale: Array


def with_scales_applied_later(step: Step, result: Real, x: Node, y: Node) -> Real:
    """Widen the bounds of x @ y, if an operand has a scale that may be applied after the sum.

    What an unscaled term loses to underflow is then scaled. Where an unscaled sum may overflow, or
    a scale is infinite, the result may be NaN or an infinity.
    """
    products = _product_in(x), _product_in(y)
    if not any(products):
        return result
    precision = step.precision

    @cache
    def effects() -> tuple[Array, Array] | None:
        """What each result may lose to underflow, and whether it may overflow. None if neither."""
        a = _parts(step, x, products[0], axis=-1)
        b = _parts(step, y, products[1], axis=max(len(y.shape) - 2, 0))
        least = prod(p.unscaled.min(initial=1, where=p.unscaled > 0) for p in (a, b))
        most = prod(p.unscaled.max(initial=0) for p in (a, b)) * x.shape[-1]
        is_infinite = any(np.isinf(p.scale).any() for p in (a, b))
        if least >= precision.tiny and most < precision.max / 2 and not is_infinite:
            return None
        lost = precision.underflow * np.matmul(*(p.scale * np.sign(p.unscaled) for p in (a, b)))
        sizes = np.matmul(a.unscaled, b.unscaled) * (1 + (2 * x.shape[-1] + 1) * precision.u)
        return np.nan_to_num(lost, posinf=0), (sizes >= precision.max) | ~np.isfinite(lost)

    def bounds(select: Subset) -> list[Interval]:
        intervals = list(result.intervals(select))
        found = effects()
        if found is None:
            return intervals
        lost, overflows = map(select, found)
        return with_nonfinite([(lo - lost, hi + lost) for lo, hi in intervals], overflows)

    return result.with_bounds(bounds)


def _product_in(operand: Node) -> Ancestor | None:
    """The product or quotient of which an operand is a copy."""
    node = operand.comes_from(("mul", "div"))
    if node is None or node.args.get("rounding_mode"):
        return None
    return next(ancestor for ancestor in ancestors(operand) if ancestor.node is node)


def _parts(step: Step, operand: Node, product: Ancestor | None, axis: int) -> _Parts:
    """The scale is 1, unless a factor of the product is constant over blocks along the axis."""

    def laid_out(factor: object) -> Array:
        assert product
        sizes = np.broadcast_to(np.abs(step.real(factor).value), product.node.shape)
        return np.asarray(sizes.ravel()[product.places()])

    unscaled, scale = np.abs(step.real(operand).value), np.ones(operand.shape)
    if product:
        first, other = product.node.first, product.node.args["other"]
        divides = product.node.op == "div"
        if _has_blocks(other, product, axis):
            unscaled = laid_out(first)
            scale = 1 / laid_out(other) if divides else laid_out(other)
        elif not divides and _has_blocks(first, product, axis):
            unscaled, scale = laid_out(other), laid_out(first)
    return _Parts(np.nan_to_num(unscaled, posinf=0), scale)


def _has_blocks(factor: object, product: Ancestor, axis: int) -> bool:
    """Whether one element of a factor serves neighbours along this axis of the operand."""
    if not isinstance(factor, Node) or factor.comes_from(_GATHERS):
        return True
    *_, source = (ancestor for ancestor in ancestors(factor) if ancestor.is_copy)
    places = np.broadcast_to(source.places(), product.node.shape).ravel()[product.places()]
    return places.shape[axis] == 1 or bool((np.diff(places, axis=axis) == 0).any())
