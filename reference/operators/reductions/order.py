"""Operators that rank the elements along one axis. NaN ranks highest in a sort, and -0 equals 0.

Where elements tie, several outputs are right. Two functions of acceptance/ordering.py accept each
of them. `winner` accepts the index of a row's extreme: with `first`, only the first of equal ones.
`leading` accepts the first k elements of each sorted row, and their indices.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Index, Shapes, operator
from opcert.reference.acceptance.ordering import leading, winner
from opcert.reference.declaration import F
from opcert.reference.domain import patterns
from opcert.reference.domain.rows import Aim, Axes, Pattern, filled, in_rows, rows_of
from opcert.reference.operators.shared.cann import CODES, DTYPE_OF_CODE, fixed_attrs
from opcert.reference.operators.shared.operands import NUMBERS, selected
from opcert.reference.operators.shared.shapes import ANY_RANK
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

_INDEX_DTYPES = ("int32", "int64")
_SORT_PATTERNS: dict[str, Pattern] = {
    "shuffled": patterns.shuffled,
    "in order": patterns.in_order,
    "outliers above": partial(patterns.outliers, 1),
    "outliers below": partial(patterns.outliers, -1),
}


def code_of_output(position: int) -> Callable[[Entry], int | None]:
    """For `Attr`: a function that gives CANN's number for the dtype of the output at `position`.

    It gives None if that output is missing, or is neither int32 nor int64.
    """

    def code(entry: Entry) -> int | None:
        tensor = entry.outputs[position]
        return CODES[tensor.dtype] if tensor and tensor.dtype in _INDEX_DTYPES else None

    return code


def unsupported_indices(entry: Entry) -> str | None:
    """Why an entry whose outputs are values and indices cannot be tested, or None."""
    x, values, indices = entry.inputs[0], *entry.outputs
    if not (x and values and indices):
        return "the entry lacks its input, its values or its indices"
    if values.dtype != x.dtype or indices.dtype not in _INDEX_DTYPES:
        return "the values must have the input's dtype, and the indices int32 or int64"
    for name, value in fixed_attrs(entry).items():
        if name.endswith("_dtype") and value != CODES[indices.dtype]:
            return f"{name} = {value} does not mean {indices.dtype}"
    return None


def _arg_extreme(name: str, axis_forms: list[str], largest: bool) -> Callable[[F], F]:
    """`@operator` for an operator that gives only the index, and takes its axis as an input.

    `axis_forms` says how that input may come: as a "scalar", or as a "list" of one.
    """

    def form(shape: Shape, draw: Draw) -> Form:
        axis = draw.axis("axis", len(shape))
        as_list = draw.pick("spelling", axis_forms) == "list"
        return Form([Data(filled(shape, [axis])), Index([axis] if as_list else axis)])

    return operator(
        name,
        shapes=Shapes(form, ranks=ANY_RANK),
        attrs={"dtype": Attr(code_of_output(position=0))},
        dtypes=NUMBERS,
        aims=_extreme_aims(largest),
        filler="lone winner",
    )


def _dimension_as_attribute(shape: Shape, draw: Draw) -> Form:
    """x has the main shape, with at least one element along `dimension`."""
    axis = draw.axis("dimension", len(shape))
    return Form([Data(filled(shape, [axis]))], attrs={"dimension": axis})


def _extreme_aims(largest: bool) -> dict[str, Aim]:
    """Aims in which the extreme of each row wins narrowly, or ties, or is NaN."""

    def axes(x: Array, dimension: Any, **attrs: Any) -> Axes:
        """`dimension` is an attribute in some operators, and an input in the others."""
        return [dimension if isinstance(dimension, int) else dimension.item()]

    return {aim: in_rows(pattern, axes) for aim, pattern in patterns.extremes(largest).items()}


@_arg_extreme("ArgMaxV2", axis_forms=["scalar"], largest=True)
def arg_max(x: Any, dimension: Array, dtype: int, out_dtype: DType) -> Any:
    """The index of the first greatest element along a non-empty axis, or of any NaN."""
    return winner(rows_of(x, [dimension.item()]), out_dtype, largest=True, first=True)


@_arg_extreme("ArgMin", axis_forms=["scalar", "list"], largest=False)
def arg_min(x: Any, dimension: Array, dtype: int, out_dtype: DType) -> Any:
    """The index of a least element along a non-empty axis, or of any NaN. CANN does not say which
    of several equal ones, so any is accepted.
    """
    return winner(rows_of(x, [dimension.item()]), out_dtype, largest=False, first=False)


def _arg_extreme_with_value(name: str, largest: bool) -> Callable[[F], F]:
    """`@operator` for an operator that gives the index and the value. Its axis is an attribute."""
    return operator(
        name,
        shapes=Shapes(_dimension_as_attribute, ranks=ANY_RANK),
        attrs={
            "dimension": Attr(0),
            "keep_dims": Attr(False, True),
            "indice_dtype": Attr(code_of_output(position=0)),
        },
        dtypes=NUMBERS,
        outputs=2,
        aims=_extreme_aims(largest),
        filler="lone winner",
    )


@_arg_extreme_with_value("ArgMaxWithValue", largest=True)
def arg_max_with_value(
    x: Any, dimension: int, keep_dims: bool, indice_dtype: int, out_dtype: DType
) -> Any:
    """The index and value of the first greatest element along a non-empty axis, or of any NaN."""
    rows = rows_of(x, [dimension], keep_dims)
    return winner(rows, out_dtype, largest=True, first=True), selected(rows.max(-1), x)


@_arg_extreme_with_value("ArgMinWithValue", largest=False)
def arg_min_with_value(
    x: Any, dimension: int, keep_dims: bool, indice_dtype: int, out_dtype: DType
) -> Any:
    """The index and value of the first least element along a non-empty axis, or of any NaN."""
    rows = rows_of(x, [dimension], keep_dims)
    return winner(rows, out_dtype, largest=False, first=True), selected(rows.min(-1), x)


def _sorted_along(shape: Shape, draw: Draw) -> Form:
    return Form([Data(shape)], attrs={"axis": draw.axis("axis", len(shape))})


@operator(
    "Sort",
    shapes=Shapes(_sorted_along, ranks=ANY_RANK),
    attrs={
        "axis": Attr(-1),
        "descending": Attr(False, True),
        "stable": Attr(False, True),
        "y2_dtype": Attr(code_of_output(position=1)),
    },
    dtypes=NUMBERS,
    outputs=2,
    refuses=unsupported_indices,
    aims={
        aim: in_rows(rows, lambda x, axis, **attrs: [axis]) for aim, rows in _SORT_PATTERNS.items()
    },
    filler="shuffled",
)
def sort(x: Any, axis: int, descending: bool, stable: bool, y2_dtype: int, out_dtype: DType) -> Any:
    """The elements in order along an axis, bit for bit, and the index of each. NaN is greatest
    and -0 equals 0. Equal elements keep their order if stable, and otherwise may take any.
    """
    dtypes = out_dtype, DTYPE_OF_CODE[y2_dtype]
    return leading(x, dtypes, axis, x.shape[axis], descending, stable=stable)


def _top_k_form(shape: Shape, draw: Draw) -> Form:
    """x has the main shape. k is an input, and is at most the length of `dim`."""
    dim = draw.axis("dim", len(shape))
    n = shape[dim]
    counts = [(n + 1) // 2, 1, 2, 3, n, n - 1, 8, 17, 32, 65, 1025]
    if draw.degenerate and prod(shape) < 1 << 16:  # large cases are too few to spend on k = 0
        counts.append(0)
    k = min(max(draw.pick("k", counts), 0 if draw.degenerate else 1), n)
    return Form([Data(shape), Index(k)], attrs={"dim": dim})


def _along_dim(x: Array, k: Array, dim: int, **attrs: Any) -> Axes:
    return [dim]


def _last_wins(rng: Generator, *inputs: Array, dtypes: Any, largest: bool, **attrs: Any) -> Any:
    """The extreme of each row is its last element. Which extreme depends on `largest`."""
    pattern = patterns.extremes(largest)["last wins"]
    return in_rows(pattern, _along_dim)(rng, *inputs, dtypes=dtypes, **attrs)


@operator(
    "TopKV2",
    shapes=Shapes(_top_k_form, ranks=ANY_RANK),
    attrs={
        "sorted": Attr(True, False),
        "dim": Attr(-1),
        "largest": Attr(True, False),
        "indices_dtype": Attr(code_of_output(position=1)),
    },
    dtypes=NUMBERS,
    outputs=2,
    refuses=unsupported_indices,
    aims={
        **{aim: in_rows(rows, _along_dim) for aim, rows in _SORT_PATTERNS.items()},
        "last wins": _last_wins,
    },
    filler="shuffled",
)
def top_k(
    x: Any, k: Array, sorted: bool, dim: int, largest: bool, indices_dtype: int, out_dtype: DType
) -> Any:
    """The k greatest or least elements along an axis, bit for bit, and the index of each: in
    order if sorted, and otherwise in any. NaN is greatest, and any of equal elements may be taken.
    """
    dtypes = out_dtype, DTYPE_OF_CODE[indices_dtype]
    return leading(x, dtypes, dim, k.item(), largest, ordered=sorted)
