"""Matrix products."""

from typing import Any

from opcert.backends.base import Unsupported
from opcert.backends.onnxruntime.graph import Expression, op
from opcert.specs.dtypes import Array


def mat_mul(x1: Array, x2: Array, bias: Array | None, offset_w: None, **attrs: Any) -> Expression:
    return op.Gemm(x1, x2, bias, transA=attrs["transpose_x1"], transB=attrs["transpose_x2"])


def batch_mat_mul(
    x1: Array, x2: Array, bias: Array | None, offset_w: None, **attrs: Any
) -> Expression:
    if bias is not None or attrs["adj_x1"] or attrs["adj_x2"]:
        raise Unsupported("ONNX's MatMul has no bias, and transposes neither operand")
    return op.MatMul(x1, x2)


OPERATORS = {"MatMulV3": mat_mul, "BatchMatMulV3": batch_mat_mul}
