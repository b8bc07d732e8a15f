"""Quantisation."""

import numpy as np

from opcert.backends.base import Unsupported
from opcert.backends.onnxruntime.graph import Expression, op
from opcert.specs.dtypes import DTYPES, Array


def quantize(
    x: Array, scales: Array, zero_points: Array | None, dtype: str, axis: int
) -> Expression:
    if zero_points is not None:
        raise Unsupported("ONNX's zero point has the output's dtype, and is added after rounding")
    scales = scales.reshape(() if scales.size == 1 else -1)
    target = DTYPES[dtype.removeprefix("torch.").removeprefix("q")]
    return op.QuantizeLinear(x, scales, np.zeros(scales.shape, target), axis=axis)


OPERATORS = {"Quantize": quantize}
