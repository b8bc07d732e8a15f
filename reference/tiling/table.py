"""The limits of each built-in operator that has any.

A *limit* is a function of a call's inputs and attributes. It says why CANN's tiling, the host code
that plans a kernel's launch, would refuse that call, or gives None.
"""

from opcert.reference.tiling import contractions, others, rows
from opcert.reference.tiling.contractions import empty_operand
from opcert.reference.tiling.others import Limit, empty_x, longer_list_than

#: Each key names one operator or several. The first limit that refuses a call gives the reason.
_TABLE: dict[str, list[Limit]] = {
    # Activations
    "HardSigmoidGrad": [others.zero_alpha],
    "SwiGlu": [rows.unaligned_halves, rows.empty_x_on_310p],
    "SwiGluGrad": [rows.unaligned_halves, empty_x],
    "GeGluV2 GeGluGradV2": [rows.erf_form, empty_x],
    # Contractions
    "MatMulV3 BatchMatMulV3": [contractions.mat_mul],
    "GemmV3": [contractions.gemm, empty_operand],
    "QuantBatchMatmulV3": [contractions.long_last_axis, empty_operand],
    "TransposeBatchMatMul": [contractions.transpose_batch_mat_mul],
    "Conv2DV2 Conv3DV2": [contractions.convolution],
    # Foreach. CANN's documents, or its tiling for some chip, allow these only shorter lists.
    "ForeachAddList ForeachAddScalar ForeachAddcmulScalar ForeachDivScalarList ForeachLerpScalar "
    "ForeachMulScalar ForeachMulScalarInplace ForeachMulScalarList ForeachSqrt "
    "ForeachSubScalarInplace": [longer_list_than(50)],
    "ForeachAddcmulScalarList ForeachLog1p": [longer_list_than(128)],
    # Indexing
    "ScatterElementsV2": [others.scatter_elements],
    "ScatterNdUpdate": [others.scatter_nd],
    # Norms
    "GemmaRmsNorm AddRmsNorm LayerNormV3 LayerNormV4 GroupNormV2": [empty_x],
    "RmsNorm AddLayerNorm": [rows.last_axis_under_a_block, empty_x],
    "BatchNormV3": [rows.inference, empty_x],
    "RmsNormGrad": [rows.rms_norm_grad],
    "LayerNormGradV3": [rows.omitted_gradient, empty_x],
    # Pooling
    "AvgPoolV2": [others.average_pool],
    # Quantisation
    "AscendQuantV2": [others.ascend_quant],
    "DynamicQuant": [others.smoothing],
    "RmsNormQuantV2 RmsNormQuantV3": [empty_x],
    "AddRmsNormQuant AddRmsNormQuantV2": [rows.add_rms_norm_quant],
    # Softmax
    "SoftmaxV2 LogSoftmaxV2 SoftmaxGrad LogSoftmaxGrad": [rows.softmax],
    "ScaledMaskedSoftmaxV2": [rows.masked_softmax],
    # Sorts
    "Sort TopKV2": [rows.long_inner_axis],
}

#: The table with one key for each operator.
LIMITS = {name: limits for names, limits in _TABLE.items() for name in names.split()}
