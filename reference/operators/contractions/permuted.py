"""TransposeBatchMatMul."""

from dataclasses import replace
from math import isqrt
from typing import Any

from opcert.reference import Attr, Data, Draw, Form, Real, dimensions, matmul, operator
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.contractions import scales
from opcert.reference.operators.contractions.aims import FILLER, contraction_aims
from opcert.reference.operators.contractions.matrices import (
    ENABLE_HF32,
    maybe_hf32,
    permuted,
    unused,
)
from opcert.reference.operators.shared.cann import is_for_950
from opcert.specs.dtypes import Array, Shape
from opcert.specs.entry import Entry

_PLAIN, _BATCH_SECOND, _SWAPPED = [0, 1, 2], [1, 0, 2], [0, 2, 1]  # each is its own inverse
_BATCHES = dimensions("b m k, b k n -> m b n", empty=False)


def _is_quantised(entry: Entry) -> bool:
    return any(y and y.dtype == "int8" for y in entry.outputs)


def _form(shape: Shape, draw: Draw) -> Form:
    b, _, _, n = shape
    x1, x2 = _BATCHES.form(shape, draw).inputs
    attrs: dict[str, Any] = {
        "perm_x1": draw.pick("order of x1", [_PLAIN, _BATCH_SECOND]),
        "perm_x2": draw.pick("order of x2", [_PLAIN, _SWAPPED]),
        "batch_split_factor": 1,
    }
    scale = Data((b * n,), (OFF_AXIS,)) if _is_quantised(draw.entry) else None
    if scale is None:
        factor = next((d for d in range(2, isqrt(b) + 1) if b % d == 0), b)
        attrs["batch_split_factor"] = draw.pick("batch_split_factor", [1, factor, b // factor, b])
    bias = Data((n,)) if not is_for_950(draw.entry) and draw.given(2) else None
    return Form(
        [permuted(x1, attrs["perm_x1"]), permuted(x2, attrs["perm_x2"]), bias, scale], attrs
    )


def _as_rows(x1: Array, x2: Array, perm_x1: Shape, perm_x2: Shape, **attrs: Any) -> Any:
    return x1.transpose(perm_x1), x2.transpose(perm_x2).swapaxes(1, 2)


def _valid(x1: Array, x2: Array, bias: Any, scale: Array | None, **attrs: Any) -> dict[str, Any]:
    return {} if scale is None else {"scale": scales.well_formed(scale, with_offset=False)}


def _refuses(entry: Entry) -> str | None:
    if not _is_quantised(entry):
        return unused(3)(entry)
    scale = entry.inputs[3]
    return None if scale and scale.dtype.endswith("int64") else "int8 output needs a packed scale"


@operator(
    "TransposeBatchMatMul",
    shapes=replace(_BATCHES, form=_form),
    attrs={
        "perm_x1": Attr(_PLAIN),
        "perm_x2": Attr(_PLAIN),
        "perm_y": Attr(_BATCH_SECOND),
        "enable_hf32": ENABLE_HF32,
        "batch_split_factor": Attr(1),
    },
    aims=contraction_aims(_as_rows, scale=[3]),
    valid=_valid,
    filler=FILLER,
    refuses=_refuses,
)
def transpose_batch_mat_mul(
    x1: Real,
    x2: Real,
    bias: Real | None,
    scale: Array | None,
    perm_x1: Shape,
    perm_x2: Shape,
    perm_y: Shape,
    enable_hf32: bool,
    batch_split_factor: int,
) -> Any:
    """(b, m, k) @ (b, k, n) + bias, after perm_x1 and perm_x2, as (m, b, n) and bounded as MatMulV3
    is. A batch_split_factor f gives (f, m, b·n/f). A packed scale gives (m, 1, b·n) in int8,
    rounded to nearest even and saturated. Open in int8: NaN.
    """
    y = matmul(maybe_hf32(x1, enable_hf32).transpose(perm_x1), x2.transpose(perm_x2), bias)
    b, m, n = y.shape
    parts = batch_split_factor
    if parts > 1:
        return y.reshape(parts, b // parts, m, n).swapaxes(1, 2).reshape(parts, m, -1)
    y = y.transpose(perm_y)
    return y if scale is None else scales.to_int8(y.reshape(m, 1, b * n) * scales.scale_in(scale))
