"""TransposeBatchMatMul: a batch of matrix products, whose tensors have their axes in other orders.

Its main shape is (b, m, k, n). An int8 output needs a *packed* scale: a float scale stored in the
bits of a 64-bit integer, as scales.py describes.
"""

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

#: The positions of the inputs after x1 and x2.
_BIAS, _SCALE = 2, 3
# Values of perm_x1, perm_x2 and perm_y. Each is its own inverse, so it also says how to store an
# operand in order that the attribute gives (b, m, k) or (b, k, n).
_PLAIN = [0, 1, 2]
_BATCH_SECOND = [1, 0, 2]
_SWAPPED = [0, 2, 1]
_BATCHES = dimensions("b m k, b k n -> m b n", empty=False)


def _is_quantised(entry: Entry) -> bool:
    """Whether the entry's output is int8."""
    return any(y and y.dtype == "int8" for y in entry.outputs)


def _form(shape: Shape, draw: Draw) -> Form:
    """x1, x2, perhaps a bias, and a scale if the output is int8.

    batch_split_factor cuts the batch into equal parts, so it must divide b. For int8 it is 1.
    """
    b, _, _, n = shape
    x1, x2 = _BATCHES.form(shape, draw).inputs
    perm_x1 = draw.pick("order of x1", [_PLAIN, _BATCH_SECOND])
    perm_x2 = draw.pick("order of x2", [_PLAIN, _SWAPPED])
    if _is_quantised(draw.entry):
        scale = Data((b * n,), along=(OFF_AXIS,))
        parts = 1
    else:
        scale = None
        factor = _least_prime_factor(b)
        parts = draw.pick("batch_split_factor", [1, factor, b // factor, b])
    has_bias = not is_for_950(draw.entry) and draw.given(_BIAS)
    inputs = [permuted(x1, perm_x1), permuted(x2, perm_x2), Data((n,)) if has_bias else None, scale]
    return Form(inputs, {"perm_x1": perm_x1, "perm_x2": perm_x2, "batch_split_factor": parts})


def _least_prime_factor(number: int) -> int:
    return next((d for d in range(2, isqrt(number) + 1) if number % d == 0), number)


def _as_rows(x1: Array, x2: Array, perm_x1: Shape, perm_x2: Shape, **attrs: Any) -> Any:
    """Views of the operands as (b, m, k) and (b, n, k)."""
    return x1.transpose(perm_x1), x2.transpose(perm_x2).swapaxes(1, 2)


def _valid(x1: Array, x2: Array, bias: Any, scale: Array | None, **attrs: Any) -> dict[str, Any]:
    """Replace each word of the scale that is not a valid packed scale."""
    return {} if scale is None else {"scale": scales.well_formed(scale, with_offset=False)}


def _refuses(entry: Entry) -> str | None:
    if not _is_quantised(entry):
        return unused(_SCALE)(entry)
    scale = entry.inputs[_SCALE]
    if not (scale and scale.dtype.endswith("int64")):
        return "int8 output needs a packed scale"
    return None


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
    aims=contraction_aims(_as_rows, bias=_BIAS, scales=[_SCALE]),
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
    x1 = maybe_hf32(x1, enable_hf32)
    y = matmul(x1.transpose(perm_x1), x2.transpose(perm_x2), bias)
    b, m, n = y.shape
    parts = batch_split_factor
    if parts > 1:
        # (b, m, n) -> (parts, b/parts, m, n) -> (parts, m, b/parts, n) -> (parts, m, b·n/parts)
        return y.reshape(parts, b // parts, m, n).swapaxes(1, 2).reshape(parts, m, -1)
    y = y.transpose(perm_y)
    if scale is None:
        return y
    return scales.to_int8(y.reshape(m, 1, b * n) * scales.scale_in(scale))
