"""LayerNormV3, LayerNormV4 and AddLayerNorm.

Each normalises the *rows* of x, which are its last axes, and also gives each row's mean and rstd,
the reciprocal of its standard deviation. gamma and beta are the weight and the bias. `hard_rows`
makes the aims, from the axes of a row and the positions of gamma and beta. `layer_normalised`, from
primitives/norms.py, gives y, mean and rstd with their bounds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Data, Draw, Form, Index, Real, either, operator
from opcert.reference.arithmetic.combining import undefined
from opcert.reference.domain.rows import Aim, Axes
from opcert.reference.operators.norms.aims import FILLER, axes_of_gamma, hard_rows
from opcert.reference.operators.norms.shapes import epsilons, over_rows, x_and_row
from opcert.reference.operators.shared.cann import is_for_310p
from opcert.reference.operators.shared.operands import maybe_narrowed
from opcert.reference.primitives.norms import last_axes, layer_normalised
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

_YMeanRstd = tuple[Real, Real, Real]

# The positions of inputs in LayerNormV3, LayerNormV4 and AddLayerNorm.
_V3_GAMMA, _V3_BETA = 1, 2
_V4_GAMMA, _V4_BETA = 2, 3
_ADD_GAMMA, _ADD_BETA, _ADD_BIAS = 2, 3, 4
#: The position of AddLayerNorm's optional output, the sum.
_ADD_SUM = 3


def _v3_form(shape: Shape, draw: Draw) -> Form:
    """x, gamma and beta. The weights' shape is x's from begin_params_axis on.

    That is often the first normalised axis, and otherwise an axis earlier or later.
    """
    rank = len(shape)
    first = draw.axis("begin_norm_axis", rank)
    x = (*shape[:first], *(size or 1 for size in shape[first:]))  # no row is empty
    later = draw.pick("weights begin later by", [0, 0, 0, 1, -1, rank, -rank])
    start = min(max(first % rank + later, 0), rank - 1)
    attrs = {"begin_norm_axis": first, "begin_params_axis": start - rank if first < 0 else start}
    return Form([Data(x), Data(x[start:]), Data(x[start:])], attrs=attrs)


def _from_norm_axis(x: Any, *weights: Any, begin_norm_axis: int, **attrs: Any) -> Axes:
    """The axes of a row in LayerNormV3: those from begin_norm_axis on."""
    return range(begin_norm_axis % x.ndim, x.ndim)


@operator(
    "LayerNormV3",
    shapes=over_rows(_v3_form),
    attrs={"begin_norm_axis": Attr(0), "begin_params_axis": Attr(0), "epsilon": epsilons(1e-5)},
    outputs=3,
    aims=hard_rows(_from_norm_axis, weights=(_V3_GAMMA, _V3_BETA)),
    filler=FILLER,
)
def layer_norm_v3(
    x: Real,
    gamma: Real,
    beta: Real,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
    in_dtype: DType,
) -> _YMeanRstd:
    """As LayerNormV4, over the axes from begin_norm_axis on. gamma and beta have x's axes from
    begin_params_axis on, which may be earlier or later.
    """
    axes = _from_norm_axis(x, begin_norm_axis=begin_norm_axis)
    return layer_normalised(x, axes, gamma, beta, epsilon, in_dtype)


def _v4_form(shape: Shape, draw: Draw) -> Form:
    """x, the shape of a row as an input, and perhaps gamma and beta."""
    x, row = x_and_row(shape, draw)
    gamma, beta = (Data(row) if draw.given(i) else None for i in (_V4_GAMMA, _V4_BETA))
    return Form([Data(x), Index(list(row)), gamma, beta])


@operator(
    "LayerNormV4",
    shapes=over_rows(_v4_form),
    attrs={"epsilon": epsilons(1e-5)},
    outputs=3,
    aims=hard_rows(
        lambda x, row, *weights, **attrs: last_axes(row.size), weights=(_V4_GAMMA, _V4_BETA)
    ),
    filler=FILLER,
)
def layer_norm_v4(
    x: Real,
    normalized_shape: Array,
    gamma: Real | None,
    beta: Real | None,
    epsilon: float,
    in_dtype: DType,
) -> _YMeanRstd:
    """(x - mean)·rstd·gamma + beta, mean, and rstd = 1/√(variance + epsilon), over the last axes.
    The variance may be found in two passes, by Welford's method or from merged blocks; E[x²] -
    E[x]² needs an allowance. The product may be rounded to x's dtype before and after gamma. Open:
    rows whose sums may overflow float32, and the mean of a row with an infinity.
    """
    return layer_normalised(x, last_axes(normalized_shape.size), gamma, beta, epsilon, in_dtype)


def _add_form(shape: Shape, draw: Draw) -> Form:
    """x1, x2, gamma, beta and perhaps a bias, which has the shape of a row or of x1."""
    x, row = x_and_row(shape, draw)
    bias = Data(draw.pick("bias", [row, x]))
    gives_x = draw.pick("additional_output", [False, True])
    inputs = [Data(x), Data(x), Data(row), Data(row), bias if draw.given(_ADD_BIAS) else None]
    return Form(
        inputs, attrs={"additional_output": gives_x}, absent_outputs=() if gives_x else (_ADD_SUM,)
    )


def _without_bias(aim: Aim) -> Aim:
    """The aim, with AddLayerNorm's bias set to 0, so that x1 + x2 + bias is exactly the pattern."""

    def unbiased(rng: Generator, *inputs: Any, dtypes: Sequence[DType], **attrs: Any) -> Any:
        values = aim(rng, *inputs, dtypes=dtypes, **attrs)
        if _ADD_BIAS in values:
            values[_ADD_BIAS] = np.zeros_like(values[_ADD_BIAS])
        return values

    return unbiased


_ADD_AIMS = hard_rows(
    axes_of_gamma(_ADD_GAMMA), addends=2, weights=(_ADD_GAMMA, _ADD_BETA, _ADD_BIAS)
)


@operator(
    "AddLayerNorm",
    shapes=over_rows(_add_form),
    attrs={"epsilon": epsilons(1e-5), "additional_output": Attr(False)},
    outputs=4,
    aims={name: aim if name == FILLER else _without_bias(aim) for name, aim in _ADD_AIMS.items()},
    filler=FILLER,
)
def add_layer_norm(
    x1: Real,
    x2: Real,
    gamma: Real,
    beta: Real,
    bias: Real | None,
    epsilon: float,
    additional_output: bool,
    out_dtype: DType,
    *,
    entry: Entry,
) -> tuple[Real, Real, Real, Real]:
    """LayerNormV4 of x1 + x2 + bias, and with additional_output that sum. The additions may be in
    any order, and each may round to y's dtype. The bias has the shape of gamma or of x1.
    """

    def added(a: Real, b: Real) -> Real:
        return maybe_narrowed(a + b, out_dtype)

    x = added(x1, x2)
    if bias is not None:
        x = either(added(x, bias), added(added(x1, bias), x2), added(added(x2, bias), x1))
    y, mean, rstd = layer_normalised(x, last_axes(gamma.ndim), gamma, beta, epsilon, out_dtype)
    if is_for_310p(entry):  # CANN gives no valid mean or rstd there, so they are not judged
        mean = rstd = undefined(x, mean.shape)
    return y, mean, rstd, x
