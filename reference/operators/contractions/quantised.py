"""QuantBatchMatmulV3: a product of int8 matrices, whose int32 sums are then scaled.

`scale` has one value for each column, or one for all. `pertoken_scale` has one for each row. A
scale with a 64-bit integer dtype is *packed*: each word contains the top bits of a float32 scale,
and an offset (scales.py). The main shape is (batch axes..., m, k, n). The output's dtype decides
which inputs are used:

    int32     the sums alone
    int8      needs a packed scale, and may have an offset
    float16   needs a packed scale, or a float scale together with a pertoken_scale
    bfloat16  takes either kind of scale, and with a float scale may have a pertoken_scale
"""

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


def _has_packed_scale(entry: Entry) -> bool:
    scale = entry.inputs[_SCALE]
    return scale is not None and scale.dtype.endswith("int64")


def _output_dtype(entry: Entry) -> str:
    (y,) = entry.outputs
    return y.dtype if y else ""


def _form(shape: Shape, draw: Draw) -> Form:
    """x1, x2, scale, and those of offset, bias and pertoken_scale that the output's dtype takes."""
    x1, x2 = _BATCHES.form(shape, draw).inputs
    *batch, m, _, n = shape
    y_dtype = _output_dtype(draw.entry)
    scale = draw.pick("scale shape", [Data((n,)), Data((1,))])
    offset = scale if y_dtype == "int8" and draw.given(_OFFSET) else None

    has_bias = draw.given(_BIAS)
    for_each_matrix = draw.pick("bias shape", [False, True])
    bias = batched_bias(shape) if for_each_matrix and len(batch) == 1 else Data((n,))

    per_token = None
    uses_float_scale = not _has_packed_scale(draw.entry) and y_dtype != "int32"
    if uses_float_scale and (y_dtype == "float16" or draw.given(_PER_TOKEN)):
        m_axis = len(batch)
        per_token = Data((m,), along=(m_axis,))
    return Form([x1, x2, scale, offset, bias if has_bias else None, per_token])


def _valid(x1: Array, x2: Array, scale: Array, offset: Any, *rest: Any, **attrs: Any) -> Any:
    """Make each word of a packed scale valid, and set `offset` to the offset in that word."""
    is_packed = scale.dtype.kind in "iu"
    if not is_packed:
        return {}
    words = scales.well_formed(scale, with_offset=offset is not None)
    if offset is None:
        return {"scale": words}
    return {"scale": words, "offset": scales.offset_in(words)}


def _refuses(entry: Entry) -> str | None:
    x1, x2, _, _, bias, per_token = entry.inputs
    is_packed, y_dtype = _has_packed_scale(entry), _output_dtype(entry)
    takes_int8 = all(x and x.dtype == "int8" for x in (x1, x2))
    if not takes_int8 or y_dtype not in _OUTPUT_DTYPES:
        return "the reference takes int8 operands only, and gives no float32"
    if y_dtype == "int8" and not is_packed:
        return "int8 output needs a packed scale"
    if y_dtype == "float16" and not is_packed and not per_token:
        return "float16 output needs a packed scale or a pertoken_scale"
    if bias and bias.dtype != "int32" and (is_packed or y_dtype == "int32"):
        return "a float bias needs a float scale and a float output"
    return None


@operator(
    "QuantBatchMatmulV3",
    shapes=transposable(replace(_BATCHES, form=_form), "transpose_x1", "transpose_x2"),
    attrs={
        "dtype": Attr(lambda entry: CODES.get(_output_dtype(entry), 0)),
        "transpose_x1": TRANSPOSE,
        "transpose_x2": TRANSPOSE,
        "group_size": Attr(0),
    },
    dtypes=["integer"],
    aims=contraction_aims(
        transposed_by("transpose_x1", "transpose_x2"), bias=_BIAS, scales=[_SCALE, _PER_TOKEN]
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
    has_float_bias = isinstance(bias, Real)
    x1, x2 = transposed(x1, transpose_x1), transposed(x2, transpose_x2)
    sums = matmul(x1, x2, plus=None if has_float_bias else bias)
    if out_dtype == np.int32:
        # As a `Real` with no error, this accepts only the exact sum.
        return Real(sums, precision)
    y = scales.from_int32(sums, precision)

    is_packed = not isinstance(scale, Real)
    if is_packed:
        y = y * scales.scale_in(scale)
        if out_dtype == np.int8:
            return scales.to_int8(y, 0 if offset is None else offset)
        return y

    if pertoken_scale is not None:
        y = product(y, scale, pertoken_scale[:, None])
    elif scale.size == 1 and not has_float_bias:
        # CANN's kernel then packs the scale itself, which drops its low bits.
        as_packed = scales.scale_in(scale.value.astype(np.float32).view(np.uint32))
        y = either(y * scale, y * as_packed)
    else:
        y = y * scale
    return y + bias if has_float_bias else y
