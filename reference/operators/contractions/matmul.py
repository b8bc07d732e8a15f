"""Products of matrices of floats."""

from dataclasses import replace
from typing import Any

from opcert.reference import Attr, Data, Draw, Form, Real, dimensions, matmul, operator
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.contractions.matrices import (
    ENABLE_HF32,
    TRANSPOSE,
    in_float32,
    matrix_aims,
    maybe_hf32,
    no_empty_tensor,
    transposable,
    transposed,
    transposed_by,
    without_offset_w,
)
from opcert.specs.dtypes import Shape

_DEFAULT, _HIGH_PRECISION, _HF32 = 0x1, 0x4, 0x40  # values of opImplMode
_MATRICES = dimensions("m k, k n -> m n")


def _with_bias(shape: Shape, draw: Draw) -> Form:
    n, given = shape[-1], draw.given(2)
    bias = draw.pick("bias shape", [Data((n,)), Data((1, n), (OFF_AXIS, 2))])
    return Form([*_MATRICES.form(shape, draw).inputs, bias if given else None, None])


@operator(
    "MatMulV3",
    shapes=transposable(replace(_MATRICES, form=_with_bias), "transpose_x1", "transpose_x2"),
    attrs={
        "transpose_x1": TRANSPOSE,
        "transpose_x2": TRANSPOSE,
        "offset_x": Attr(0),
        "opImplMode": Attr(
            _DEFAULT, in_float32(_HIGH_PRECISION, _DEFAULT), in_float32(_HF32, _DEFAULT)
        ),
        "enable_hf32": ENABLE_HF32,
    },
    aims=matrix_aims(transposed_by("transpose_x1", "transpose_x2")),
    filler="visible terms",
    refuses=without_offset_w,
    tiling=no_empty_tensor,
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
