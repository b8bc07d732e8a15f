"""Which of CANN's golden files cann_golden.py runs, and how each must be called."""

from types import ModuleType

import numpy as np

#: The operators whose golden file has been read. It is code of CANN's, so no other is run.
OPERATORS = """
    Sigmoid SigmoidGrad Elu EluGrad EluGradV2 Swish SwishGrad SiluGrad Softplus SoftplusGrad Mish
    MishGrad GLU SwiGlu SwiGluGrad GeGluV2 GeGluGradV2 GeluV2 Gelu FastGelu GeluGradV2 GeluGrad
    FastGeluGrad Relu ReluGrad LeakyRelu LeakyReluGrad HardSigmoid HardSwishGradV2
    Conv2DV2 Conv3DV2 MatMulV3 BatchMatMulV3 GemmV3 TransposeBatchMatMul QuantBatchMatmulV3
    ForeachNorm ForeachNonFiniteCheckAndUnscale ForeachACosInplace ForeachLogInplace ForeachSqrt
    ForeachAddScalar ForeachSubScalarInplace ForeachMulScalar ForeachMulScalarInplace
    ForeachDivScalar ForeachAddScalarList ForeachMulScalarList ForeachDivScalarList
    ForeachMulListInplace ForeachDivListInplace ForeachBinaryOp ForeachAddListInplace
    ForeachSubListInplace ForeachLerpScalar ForeachAddcmulScalar ForeachAddcmulList
    ForeachAddcmulScalarList ForeachAddcdivList
    GatherV2 GatherElements GatherNd Embedding IndexFill ScatterElementsV2 ScatterNdUpdate
    ScatterAdd InplaceIndexAdd
    RmsNorm RmsNormGrad AddRmsNorm AddLayerNorm MaxPoolV3 AvgPoolV2
    DynamicQuant Quantize AscendQuantV2 SoftmaxV2 LogSoftmaxV2 SoftmaxGrad LogSoftmaxGrad NLLLoss
    Sub Sign Concat StridedSlice
"""

#: These return the elements of an output in another shape, so its shape is not checked.
RESHAPED = {
    *("Swish", "SwishGrad", "Relu", "FastGelu", "ForeachNorm"),
    *("RmsNormGrad", "AddLayerNorm", "DynamicQuant", "NLLLoss"),
}
#: These return a wider dtype than the output's, which is then rounded.
ROUNDED = {"GeluGradV2", "RmsNormGrad", "NLLLoss"}
#: Where float32 will not do. This file hands any other NumPy dtype to PyTorch, which raises.
MAIN_DTYPES = {"RmsNormGrad": "bfloat16"}


def _with_an_axis(golden, x, **keywords):
    return golden(np.atleast_1d(x), **keywords)


def _conv3d(golden, *inputs, pad_mode="SPECIFIC", **keywords):
    return golden(*inputs, pad_mod=pad_mode, **keywords)


def _lerp(golden, x1, x2, weight, **keywords):
    """The spec files list the one weight as a dynamic input."""
    return golden(x1, x2, weight[0], **keywords)


def _gather(golden, x, indices, axis, **keywords):
    return golden(x, indices, axis.item(), **keywords)


def _concat(golden, axis, tensors, **keywords):
    return golden(axis.item(), tensors, **keywords)


def _nll_loss(golden, x, target, weight, **keywords):
    """It needs weights, and with no reduction it leaves out total_weight, which is open."""
    weight = np.ones(x.shape[min(x.ndim - 1, 1)], x.dtype) if weight is None else weight
    results = golden(x, target, weight, **keywords)
    return results if isinstance(results, tuple) else (results, 0)


#: Each calls a golden function that does not take a call as it stands.
ADAPTERS = {
    "Relu": _with_an_axis,
    "FastGelu": _with_an_axis,
    "Conv3DV2": _conv3d,
    "ForeachLerpScalar": _lerp,
    "GatherV2": _gather,
    "Concat": _concat,
    "NLLLoss": _nll_loss,
}


def dtype_names():
    """Stands in for `en_dtypes`, from which the matrix products take dtypes that no case has."""
    module = ModuleType("en_dtypes")
    for name in ("float4_e2m1", "float4_e1m2", "hifloat8", "float8_e8m0"):
        setattr(module, name, np.dtype([(name, np.uint8)]))
    return module
