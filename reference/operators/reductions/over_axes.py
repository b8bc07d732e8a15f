"""Reductions over a list of axes.

An empty list means every axis, or none under `noop_with_empty_axes`. No axis is listed twice,
and a single one may be a scalar.

A *row* is the elements that are reduced to one result. Each operator lists *patterns* from
domain/patterns.py, which make rows of hard values, and which become its aims.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opcert.reference import Attr, Real, Shapes, operator
from opcert.reference.declaration import F
from opcert.reference.domain import patterns
from opcert.reference.domain.rows import Pattern, in_rows, over_axes, reduced, rows_of
from opcert.reference.operators.shared.operands import ANY_REAL, NUMBERS, selected
from opcert.reference.primitives.sums import multiplied, summed
from opcert.specs.dtypes import Array, DType

_KEEP = {"keep_dims": Attr(False, True)}
_KEEP_AND_NOOP = _KEEP | {"noop_with_empty_axes": Attr(True, False)}
_HARD_SUMS = {"cancellation": patterns.cancelling, "lone infinity": patterns.one_infinity}


def _reduction(
    name: str,
    dtypes: Sequence[str],
    rows: Mapping[str, Pattern],
    shapes: Shapes | None = None,
    attrs: Mapping[str, Attr] = _KEEP_AND_NOOP,
) -> Callable[[F], F]:
    """`@operator` for a reduction. Each pattern in `rows` is an aim. The first is the filler."""
    return operator(
        name,
        shapes=shapes or over_axes(),
        attrs=attrs,
        dtypes=dtypes,
        aims={aim: in_rows(pattern, reduced) for aim, pattern in rows.items()},
        filler=next(iter(rows)),
    )


def _rows(x: Any, axes: Array, keep_dims: bool, noop_with_empty_axes: bool = False) -> Array:
    """x in the output's shape, with one more axis that holds the elements to be reduced."""
    return rows_of(x, reduced(x, axes, noop_with_empty_axes), keep_dims)


def _odd_ones_out(truth: bool) -> dict[str, Pattern]:
    """Patterns for ReduceAll and ReduceAny, in which few elements decide the result.

    One element of a row has the value `truth`, or exactly 2^k do, which wraps a k-bit count to 0.
    """
    return {
        "lone": patterns.odd_one_out(truth),
        "first alone": patterns.odd_one_out(truth, patterns.at_the_start),
        "last alone": patterns.odd_one_out(truth, patterns.at_the_end),
        "a power of two": patterns.power_of_two(truth),
    }


@_reduction("ReduceSum", ANY_REAL, {"visible terms": patterns.visible_terms, **_HARD_SUMS})
def reduce_sum(
    x: Any, axes: Array, keep_dims: bool, noop_with_empty_axes: bool, out_dtype: DType
) -> Any:
    """The sum over axes, in any order: m non-zero terms are within (m - 1)·u·Σ|x|,
    and exact if every partial sum is representable. Where some order overflows, its
    infinity or NaN is accepted too. Bools are counted.
    """
    rows = _rows(x, axes, keep_dims, noop_with_empty_axes)
    return summed([rows], x.precision) if isinstance(x, Real) else rows.sum(-1, out_dtype)


@_reduction(
    "ReduceMean",
    ["float"],
    {"visible terms": patterns.visible_in_means, **_HARD_SUMS},
    over_axes(least_rank=1),
)
def reduce_mean(x: Real, axes: Array, keep_dims: bool, noop_with_empty_axes: bool) -> Real:
    """The sum over axes divided by its length n, or NaN if n is 0: within (m + 2)·u·Σ|x|/n for m
    non-zero terms, which admits scaling them first. If every partial sum is representable, no
    more is allowed than max(q/2, 4u·Σ|x|)/n, with q the largest power of two in every term.
    """
    return summed([_rows(x, axes, keep_dims, noop_with_empty_axes)], x.precision, mean=True)


@_reduction(
    "ReduceProd",
    ANY_REAL,
    {"visible factors": patterns.visible_factors, "near one": patterns.near_one},
)
def reduce_prod(
    x: Any, axes: Array, keep_dims: bool, noop_with_empty_axes: bool, out_dtype: DType
) -> Any:
    """The product over axes, in any order: one rounding for each factor that is not a power of
    two, and none if every partial product is representable. What an order that overflows, or
    underflows, would give is accepted too. Open: one order overflows and another underflows.
    """
    rows = _rows(x, axes, keep_dims, noop_with_empty_axes)
    return multiplied(rows, x.precision) if isinstance(x, Real) else rows.prod(-1, out_dtype)


@_reduction("ReduceMax", NUMBERS, patterns.extremes(largest=True), over_axes(empty_rows=False))
def reduce_max(x: Any, axes: Array, keep_dims: bool, noop_with_empty_axes: bool) -> Any:
    """The greatest element over axes, exactly; NaN if any is. No reduced axis is empty."""
    return selected(_rows(x, axes, keep_dims, noop_with_empty_axes).max(-1), x)


@_reduction("ReduceMin", NUMBERS, patterns.extremes(largest=False), over_axes(empty_rows=False))
def reduce_min(x: Any, axes: Array, keep_dims: bool, noop_with_empty_axes: bool) -> Any:
    """The least element over axes, exactly; NaN if any is. No reduced axis is empty."""
    return selected(_rows(x, axes, keep_dims, noop_with_empty_axes).min(-1), x)


@_reduction("ReduceAll", ("float", "bool"), _odd_ones_out(truth=False), attrs=_KEEP)
def reduce_all(x: Any, axes: Array, keep_dims: bool) -> Any:
    """Whether no element over axes is zero. An empty list of axes means all of them."""
    return np.all(_rows(x, axes, keep_dims) != 0, axis=-1)


@_reduction("ReduceAny", ("float", "bool"), _odd_ones_out(truth=True), attrs=_KEEP)
def reduce_any(x: Any, axes: Array, keep_dims: bool) -> Any:
    """Whether some element over axes is not zero. An empty list of axes means all of them."""
    return np.any(_rows(x, axes, keep_dims) != 0, axis=-1)
