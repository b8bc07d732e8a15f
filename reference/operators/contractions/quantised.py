"""QuantBatchMatmulV3, on int8."""

from dataclasses import replace
from typing import Any

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, either, matmul, operator, product
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.operators.contractions import scales
from opcert.reference.operators.contractions.aims import FILLER, contraction_aims
from opcert.reference.operators.contractions.matrices import (
    TRANSPOSE,
    batched_bias,
    matrices,
    transposable,
    transposed,
    transposed_by,
)
from opcert.reference.operators.shared.cann import CODES
from opcert.specs.dtypes import Array, DType, Shape
from opcert.specs.entry import Entry

#: The positions of the inputs after x1 and x2.
_SCALE, _OFFSET, _BIAS, _PER_TOKEN = 2, 3, 4, 5
_OUTPUT_DTYPES = ("float16", "bfloat16", "int8", "int32")
_BATCHES = matrices(most_batch_axes=4)


def _dtypes(entry: Entry) -> tuple[str, str]:
    """The dtypes of the scale and of the output. A scale in 64-bit words is "packed"."""
    scale, y = (tensor.dtype if tensor else "" for tensor in (entry.inputs[_SCALE], *entry.outputs))
    return "packed" if scale.endswith("int64") else scale, y


def _form(shape: Shape, draw: Draw) -> Form:
    x1, x2 = _BATCHES.form(shape, draw).inputs
    scale_dtype, y_dtype = _dtypes(draw.entry)
    row = Data(shape[-1:])
    scale = draw.pick("scale shape", [row, Data((1,))])
    offset = scale if y_dtype == "int8" and draw.given(_OFFSET) else None
    has_bias = draw.given(_BIAS)
    batched = draw.pick("bias shape", [False, True]) and len(shape) == 4
    bias = batched_bias(shape) if batched else row
    scaled_in_floats = scale_dtype != "packed" and y_dtype != "int32"
    by_token = scaled_in_floats and (y_dtype == "float16" or draw.given(_PER_TOKEN))
    per_token = Data(shape[-3:-2], (len(shape) - 3,)) if by_token else None
    return Form([x1, x2, scale, offset, bias if has_bias else None, per_token])


def _valid(x1: Array, x2: Array, scale: Array, offset: Any, *rest: Any, **attrs: Any) -> Any:
    if scale.dtype.kind not in "iu":
        return {}
    words = scales.well_formed(scale, with_offset=offset is not None)
    if offset is None:
        return {"scale": words}
    return {"scale": words, "offset": scales.offset_in(words)}


def _refuses(entry: Entry) -> str | None:
    scale, y = _dtypes(entry)
    if any(not x or x.dtype != "int8" for x in entry.inputs[:2]) or y not in _OUTPUT_DTYPES:
        return "the reference takes int8 operands only, and gives no float32"
    if y == "int8" and scale != "packed":
        return "int8 output needs a packed scale"
    if y == "float16" and scale != "packed" and not entry.inputs[_PER_TOKEN]:
        return "float16 output needs a packed scale or a pertoken_scale"
    bias = entry.inputs[_BIAS]
    if bias and bias.dtype != "int32" and (scale == "packed" or y == "int32"):
        return "a float bias needs a float scale and a float output"
    return None


@operator(
    "QuantBatchMatmulV3",
    shapes=transposable(replace(_BATCHES, form=_form), "transpose_x1", "transpose_x2"),
    attrs={
        "dtype": Attr(lambda entry: CODES.get(_dtypes(entry)[1], 0)),
        "transpose_x1": TRANSPOSE,
        "transpose_x2": TRANSPOSE,
        "group_size": Attr(0),
    },
    dtypes=["integer"],
    aims=contraction_aims(
        transposed_by("transpose_x1", "transpose_x2"), _BIAS, scale=[_SCALE, _PER_TOKEN]
    ),
    valid=_valid,
    filler=FILLER,
    refuses=_refuses,
)
def quant_batch_matmul(
    x1: Array,
    x2: Array,
    scale: Any,
    offset: Real | None,
    bias: Any,
    pertoken_scale: Real | None,
    dtype: int,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
    out_dtype: DType,
    precision: Precision,
) -> Any:
    """(x1 @ x2 + an int32 bias)·scale·pertoken_scale + a float bias, for int8 operands. The sum is
    exact, and the rest is float32 in any order. int32 output is the sum alone. int8 output adds the
    offset, rounds to nearest even and saturates. Open: the sum does not fit in int32.
    """
    whole_bias, float_bias = (None, bias) if isinstance(bias, Real) else (bias, None)
    sums = matmul(transposed(x1, transpose_x1), transposed(x2, transpose_x2), whole_bias)
    if out_dtype == np.int32:
        return Real(sums, precision)
    y = scales.from_int32(sums, precision)
    if not isinstance(scale, Real):
        y = y * scales.scale_in(scale)
        return scales.to_int8(y, 0 if offset is None else offset) if out_dtype == np.int8 else y
    if pertoken_scale is not None:
        y = product(y, scale, pertoken_scale[:, None])
    elif scale.size == 1 and float_bias is None:  # CANN's kernel then packs the scale itself
        y = either(y * scale, y * scales.scale_in(scale.value.astype(np.float32).view(np.uint32)))
    else:
        y = y * scale
    return y if float_bias is None else y + float_bias
