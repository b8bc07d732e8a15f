"""Cumsum, Dot and AddN.

A kernel may add in any order, so the bound on a long sum is wide enough to hide a lost term. The
aim "visible terms" therefore gives whole numbers whose sum is exact in every order, and which any
one term changes. domain/patterns.py makes those. u is the largest relative error of one rounding.

`summed` bounds a sum in any order. Its *fold*, called as `(ufunc, terms, start)`, says which terms
go into which result.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Index, Real, Shapes, dimensions, operator
from opcert.reference.definition import NewValues
from opcert.reference.domain import patterns, products
from opcert.reference.domain.rows import Axes, Pattern, in_rows
from opcert.reference.operators.shared.operands import NUMBERS
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.reference.primitives.contractions import matmul
from opcert.reference.primitives.sums import running, summed
from opcert.specs.dtypes import Array, DType, Shape, is_float

#: The most elements in all the inputs of an AddN, if there are more than two.
_MOST_ADDED = 1 << 22


def _x_and_axis(shape: Shape, draw: Draw) -> Form:
    return Form([Data(shape), Index([draw.axis("axis", len(shape))])])


def _axis(x: Array, axis: Array, **attrs: Any) -> Axes:
    return [axis.item()]


@operator(
    "Cumsum",
    shapes=Shapes(_x_and_axis, ranks=ANY_RANK),
    attrs={"exclusive": Attr(False, True), "reverse": Attr(False, True)},
    dtypes=NUMBERS,
    aims={
        "visible terms": in_rows(patterns.visible_in_prefixes, _axis),
        "large running sums": in_rows(patterns.visible_terms, _axis),
    },
    filler="visible terms",
)
def cumsum(x: Any, axis: Array, exclusive: bool, reverse: bool) -> Any:
    """Running sums along an axis, from its end if reverse, and without each element's own term if
    exclusive. Each is bounded as ReduceSum is, by its own terms alone.
    """
    fold = running(axis.item(), exclusive, reverse)
    return summed([x.value], x.precision, fold) if isinstance(x, Real) else fold(np.add, x, 0)


def _as_products(pattern: Pattern, of_floats: products.Operands | None = None) -> NewValues:
    """An aim for Dot: x and y whose products x[i]·y[i] are the pattern's terms.

    The factors in y vary, so a kernel that pairs the wrong elements gets another sum. For integers,
    x is the pattern and y has odd factors. If `of_floats` is given, it makes both vectors of a
    float dtype instead.
    """

    def aim(rng: Generator, x: Array, y: Array, dtypes: Sequence[DType]) -> dict[str, Any]:
        if not x.size:
            return {}
        if of_floats and is_float(dtypes[0]):
            one_row_and_column = products.Sizes(1, 1, x.size)
            xs, ys = of_floats(rng, one_row_and_column, dtypes[0])
            return {"x": xs[0].astype(dtypes[0]), "y": ys[0].astype(dtypes[1])}
        terms = pattern(rng, 1, x.size, dtypes[0])[0]
        if not is_float(dtypes[0]):  # an odd factor cannot wrap a term to 0
            return {"x": terms, "y": patterns.visible_factors(rng, 1, x.size, dtypes[1])[0]}
        scales = rng.choice(np.array([1, -1, 2, -2, 0.5, -0.5], np.float32), x.size)
        x = (terms.astype(np.float32) / scales).astype(dtypes[0])
        return {"x": x, "y": scales.astype(dtypes[1])}

    return aim


@operator(
    "Dot",
    shapes=dimensions("n, n"),
    dtypes=NUMBERS,
    aims={
        "visible terms": _as_products(patterns.visible_terms, products.visible_terms),
        "sparse rows": _as_products(patterns.visible_terms, products.sparse_rows),
        "cancellation": _as_products(patterns.cancelling),
    },
    filler="visible terms",
)
def dot(x: Any, y: Any) -> Any:
    """The inner product of two vectors, in any order, rounded or truncated: m non-zero products
    are within (2m + 1)·u·Σ|x·y|, and exact if every partial sum is representable. Open: products of
    both signs may overflow.
    """
    return matmul(x, y) if isinstance(x, Real) else (x * y).sum()


def _addends(shape: Shape, draw: Draw) -> Form:
    """N tensors of the main shape."""
    counts = [2, 1, 3, 4, 5, 7, 8, 9, 16, 17, 33]
    count = draw.pick("N", [n for n in counts if n <= 2 or n * prod(shape) <= _MOST_ADDED])
    return Form([[Data(shape)] * count], attrs={"N": count})


def _across_tensors(pattern: Pattern) -> NewValues:
    """An aim for AddN: the N terms of each output element are one row of the pattern."""

    def aim(rng: Generator, x: list[Array], in_dtype: DType, N: int) -> dict[str, Any]:
        rows = pattern(rng, x[0].size or 1, len(x), in_dtype)[: x[0].size]
        return {"x": [terms.reshape(x[0].shape) for terms in rows.T]}

    return aim


@operator(
    "AddN",
    shapes=Shapes(_addends),
    attrs={"N": Attr(2)},
    dtypes=NUMBERS,
    aims={
        "visible terms": _across_tensors(patterns.visible_terms),
        "cancellation": _across_tensors(patterns.cancelling),
    },
    filler="visible terms",
)
def add_n(x: list[Any], N: int) -> Any:
    """The elementwise sum of N tensors of one shape, in any order, bounded as ReduceSum is."""

    def across(ufunc: np.ufunc, terms: Array, start: float) -> Array:
        return np.asarray(ufunc.reduce(terms, axis=0))

    if isinstance(x[0], Real):
        return summed([np.stack([addend.value for addend in x])], x[0].precision, across)
    return np.sum(x, axis=0)
