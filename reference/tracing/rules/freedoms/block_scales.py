"""A quantised kernel may apply a scale after summing the block of terms that share it.

A reference dequantises first, as in x @ (w * scale). A *block* is a run of neighbours along the
contracted axis k that share one scale. So the reference computes Σ x·(w·scale), and a quantised
kernel computes scale·Σ x·w. The bounds of any contraction cover the roundings of both orders. But
the kernel's order overflows and underflows at other values, and this file allows for that.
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

#: A factor that comes from one of these operators is assumed to be a scale, repeated over its
#: blocks.
_GATHERS = ("index", "index_select", "gather", "repeat")


class _Parts(NamedTuple):
    """An operand's magnitude as unscaled·scale. An infinity or NaN in `unscaled` counts as 0."""

    unscaled: Array
    scale: Array


def with_scales_applied_later(step: Step, result: Real, x: Node, y: Node) -> Real:
    """Widen the bounds of x @ y, if an operand has a scale that may be applied after the sum.

    The underflow error of an unscaled term is then multiplied by the scale. Where an unscaled sum
    may overflow, or a scale is infinite, NaN and both infinities are accepted too.
    """
    x_product, y_product = _product_in(x), _product_in(y)
    if not (x_product or y_product):
        return result
    precision = step.precision
    k = x.shape[-1]

    @cache
    def effects() -> tuple[Array, Array] | None:
        """Each result's underflow error, and whether it may overflow. None if neither occurs."""
        a = _parts(step, x, x_product, k_axis=-1)
        b = _parts(step, y, y_product, k_axis=max(len(y.shape) - 2, 0))
        # Most cases are far from both ends of the range, which their extremes show at little cost.
        least_term = prod(p.unscaled.min(initial=1, where=p.unscaled > 0) for p in (a, b))
        greatest_sum = a.unscaled.max(initial=0) * b.unscaled.max(initial=0) * k
        has_infinite_scale = np.isinf(a.scale).any() or np.isinf(b.scale).any()
        is_in_range = least_term >= precision.tiny and greatest_sum < precision.max / 2
        if is_in_range and not has_infinite_scale:
            return None
        # Each term that is not 0 may underflow once, and that loss is then scaled.
        scales_of_terms = np.matmul(a.scale * np.sign(a.unscaled), b.scale * np.sign(b.unscaled))
        lost = precision.underflow * scales_of_terms
        # Σ|term| before scaling, with the error that any contraction of k terms may have.
        sums = np.matmul(a.unscaled, b.unscaled) * (1 + (2 * k + 1) * precision.u)
        may_overflow = (sums >= precision.max) | ~np.isfinite(lost)
        return np.nan_to_num(lost, posinf=0), may_overflow

    def bounds(select: Subset) -> list[Interval]:
        intervals = list(result.intervals(select))
        found = effects()
        if found is None:
            return intervals
        lost, overflows = map(select, found)
        return with_nonfinite([(lo - lost, hi + lost) for lo, hi in intervals], overflows)

    return result.with_bounds(bounds)


def _product_in(operand: Node) -> Ancestor | None:
    """The mul or div from which an operand comes by views and casts alone, or else None."""
    node = operand.comes_from(("mul", "div"))
    if node is None or node.args.get("rounding_mode"):
        return None
    return next(ancestor for ancestor in ancestors(operand) if ancestor.node is node)


def _parts(step: Step, operand: Node, product: Ancestor | None, k_axis: int) -> _Parts:
    """Splits an operand into its unscaled values and its scale, both in the operand's shape.

    The scale is the factor of `product` that is constant over blocks along k, or 1 if neither is.
    """
    unscaled, scale = np.abs(step.real(operand).value), np.ones(operand.shape)
    if product:

        def magnitudes_of(factor: object) -> Array:
            return _laid_out(np.abs(step.real(factor).value), product)

        left, right = product.node.first, product.node.args["other"]
        divides = product.node.op == "div"
        if _has_blocks(right, product, k_axis):
            unscaled = magnitudes_of(left)
            scale = 1 / magnitudes_of(right) if divides else magnitudes_of(right)
        elif not divides and _has_blocks(left, product, k_axis):
            unscaled, scale = magnitudes_of(right), magnitudes_of(left)
    return _Parts(np.nan_to_num(unscaled, posinf=0), scale)


def _laid_out(factor: Array, product: Ancestor) -> Array:
    """A factor's values, arranged so that each lines up with its element of the operand."""
    return np.asarray(np.broadcast_to(factor, product.node.shape).ravel()[product.places()])


def _has_blocks(factor: object, product: Ancestor, k_axis: int) -> bool:
    """Whether a factor may be a block scale: neighbours along k share one of its elements."""
    if not isinstance(factor, Node) or factor.comes_from(_GATHERS):
        return True
    # The tensor from which the factor comes by views and casts, before any broadcast.
    *_, original = (ancestor for ancestor in ancestors(factor) if ancestor.is_copy)
    # For each element of the operand, which element of the original factor it is scaled by.
    places = _laid_out(original.places(), product)
    return places.shape[k_axis] == 1 or bool((np.diff(places, axis=k_axis) == 0).any())
