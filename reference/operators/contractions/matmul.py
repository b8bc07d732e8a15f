"""MatMulV3, BatchMatMulV3 and GemmV3. Their main shape is (batch axes..., m, k, n).

Each shape family is built in three steps. A base family, such as `_MATRICES`, gives the two
operands. `replace(..., form=...)` adds the other inputs, and `transposable` adds the attributes
that transpose the operands. CANN's `offset_x` is always 0 here, and `offset_w` is never given.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, dimensions, matmul, operator
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.contractions.aims import FILLER, contraction_aims
from opcert.reference.operators.contractions.matrices import (
    ENABLE_HF32,
    TRANSPOSE,
    batched_bias,
    in_float32,
    matrices,
    maybe_hf32,
    transposable,
    transposed,
    transposed_by,
    unused,
)
from opcert.reference.operators.shared.cann import is_for_950
from opcert.reference.primitives.contractions import scaled_matmul
from opcert.specs.dtypes import Shape

#: The positions of the inputs after the two operands. GemmV3 has only `c` there.
_BIAS, _OFFSET_W = 2, 3
_C = 2
#: Values of opImplMode, CANN's choice of arithmetic. HF32 is its counterpart of TF32.
_DEFAULT, _HIGH_PRECISION, _HF32 = 0x1, 0x4, 0x40
# The base families: no batch axis, up to four that broadcast, and at most one.
_MATRICES = dimensions("m k, k n -> m n")
_BATCHES = matrices(most_batch_axes=4)
_ONE_BATCH = replace(dimensions("... m k, ... k n -> ... m n"), ranks=(3, 4))


def _with_bias(shape: Shape, draw: Draw) -> Form:
    """x1, x2, perhaps a bias of shape (n,) or (1, n), and never an offset_w."""
    n, n_axis = shape[-1], len(shape) - 1
    has_bias = draw.given(_BIAS)
    bias = draw.pick("bias shape", [Data((n,)), Data((1, n), along=(OFF_AXIS, n_axis))])
    x1, x2 = _MATRICES.form(shape, draw).inputs
    return Form([x1, x2, bias if has_bias else None, None])


@operator(
    "MatMulV3",
    shapes=transposable(replace(_MATRICES, form=_with_bias), "transpose_x1", "transpose_x2"),
    attrs={
        "transpose_x1": TRANSPOSE,
        "transpose_x2": TRANSPOSE,
        "offset_x": Attr(0),
        "opImplMode": Attr(
            _DEFAULT,
            in_float32(_HIGH_PRECISION, otherwise=_DEFAULT),
            in_float32(_HF32, otherwise=_DEFAULT),
        ),
        "enable_hf32": ENABLE_HF32,
    },
    aims=contraction_aims(transposed_by("transpose_x1", "transpose_x2"), bias=_BIAS),
    filler=FILLER,
    refuses=unused(_OFFSET_W),
)
def mat_mul(
    x1: Real,
    x2: Real,
    bias: Real | None,
    offset_w: None,
    transpose_x1: bool,
    transpose_x2: bool,
    offset_x: int,
    opImplMode: int,
    enable_hf32: bool,
) -> Any:
    """x1 @ x2 + bias, summed in float32 in any order. m non-zero terms are within
    (2m + 1)·u·Σ|term|, and exact if every partial sum is representable. opImplMode = 0x40 and
    enable_hf32 allow TF32 operands. offset_w is absent. Open: terms of both signs may overflow.
    """
    x1 = maybe_hf32(x1, enable_hf32 or opImplMode == _HF32)
    return matmul(transposed(x1, transpose_x1), transposed(x2, transpose_x2), bias)


def _with_batched_bias(shape: Shape, draw: Draw) -> Form:
    """x1, x2, perhaps a bias for all matrices or for each, and never an offset_w."""
    x1, x2 = _BATCHES.form(shape, draw).inputs
    *batch, _, _, n = shape
    has_bias = draw.given(_BIAS)
    for_each_matrix = draw.pick("bias shape", [False, True])
    bias = batched_bias(shape) if for_each_matrix and batch else Data((n,))
    return Form([x1, x2, bias if has_bias else None, None])


@operator(
    "BatchMatMulV3",
    shapes=transposable(replace(_BATCHES, form=_with_batched_bias), "adj_x1", "adj_x2"),
    attrs={
        "adj_x1": TRANSPOSE,
        "adj_x2": TRANSPOSE,
        "offset_x": Attr(0),
        "enable_hf32": ENABLE_HF32,
    },
    aims=contraction_aims(transposed_by("adj_x1", "adj_x2"), bias=_BIAS),
    filler=FILLER,
    refuses=unused(_OFFSET_W),
)
def batch_mat_mul(
    x1: Real,
    x2: Real,
    bias: Real | None,
    offset_w: None,
    adj_x1: bool,
    adj_x2: bool,
    offset_x: int,
    enable_hf32: bool,
) -> Any:
    """As MatMulV3, with up to four batch axes, which broadcast. The bias is one row, or one row for
    each matrix of the output.
    """
    x1 = maybe_hf32(x1, enable_hf32)
    return matmul(transposed(x1, adj_x1), transposed(x2, adj_x2), bias)


def _with_addend(shape: Shape, draw: Draw) -> Form:
    """a, b and perhaps c. a and b have the same rank, and c broadcasts to the output."""
    a, b = _ONE_BATCH.form(shape, draw).inputs
    has_batch = len(shape) > 3
    # A shared operand has a batch of 1, and so is used for every matrix of the other.
    shared = draw.pick("shared operand", [None, "b", "a"]) if has_batch else None
    if shared == "a":
        a = _with_batch_of_one(a)
    elif shared == "b":
        b = _with_batch_of_one(b)

    has_c = draw.given(_C)
    if is_for_950(draw.entry):  # there alpha and beta are 1, and c is not broadcast
        return Form([a, b, _addend(shape, "bmn") if has_c else None], {"alpha": 1.0, "beta": 1.0})
    spelling = draw.pick("axes of c", ["bmn", "n", "m1", "1", "mn", "1n", "b1n", "bm1", "1mn"])
    return Form([a, b, _addend(shape, spelling) if has_c else None])


def _with_batch_of_one(operand: Any) -> Any:
    return replace(operand, shape=(1, *operand.shape[1:]))


def _addend(shape: Shape, spelling: str) -> Data:
    """The input c, from a `spelling` with a character for each axis: "m1" gives the shape (m, 1).

    b, m and n are the output's axes, and 1 is an axis that is broadcast. If the output has no batch
    axis, c has none either.
    """
    k_axis = len(shape) - 2
    output_axes = [axis for axis in range(len(shape)) if axis != k_axis]
    rank = min(len(spelling), len(output_axes))
    letters, along = spelling[-rank:], output_axes[-rank:]
    sizes = [
        1 if letter == "1" else shape[axis] for letter, axis in zip(letters, along, strict=True)
    ]
    return Data(tuple(sizes), along=tuple(along))


@operator(
    "GemmV3",
    shapes=transposable(replace(_ONE_BATCH, form=_with_addend), "transpose_a", "transpose_b"),
    attrs={
        # Most of the listed values are powers of two, so that sums of whole numbers stay exact.
        "alpha": Attr(1.0, 0.5, -1.0, -0.25, 0.0, 0.3, magnitudes=(1e-4, 1e4)),
        "beta": Attr(1.0, -2.0, 0.0, 0.5, -0.7, magnitudes=(1e-4, 1e4)),
        "transpose_a": TRANSPOSE,
        "transpose_b": TRANSPOSE,
        "enable_hf32": ENABLE_HF32,
    },
    aims=contraction_aims(transposed_by("transpose_a", "transpose_b"), bias=_C),
    filler=FILLER,
)
def gemm(
    a: Real,
    b: Real,
    c: Real | None,
    alpha: float,
    beta: float,
    transpose_a: bool,
    transpose_b: bool,
    enable_hf32: bool,
) -> Any:
    """alpha·(a @ b) + beta·c, bounded as MatMulV3 is. alpha may scale the sum or either operand.
    There may be one batch axis, which broadcasts, as c does. Where alpha or beta is 0, what it
    multiplies may or may not be read, so its NaN may be lost.
    """
    a = maybe_hf32(a, enable_hf32)
    a, b = transposed(a, transpose_a), transposed(b, transpose_b)
    addend = a.lift(0) if c is None else c * beta
    if c is not None and beta == 0:
        addend = addend.open_where(~np.isfinite(c.value))
    if alpha == 1:
        return matmul(a, b, addend)
    return scaled_matmul(a, b, a.lift(alpha), addend)
