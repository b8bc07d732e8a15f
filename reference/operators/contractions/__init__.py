"""Sums of products: matrix products and convolutions.

matmul.py       MatMulV3, BatchMatMulV3 and GemmV3
permuted.py     TransposeBatchMatMul
quantised.py    QuantBatchMatmulV3
convolution.py  Conv2DV2 and Conv3DV2

What they share:
matrices.py     the shapes of matrices, and HF32, which is CANN's counterpart of TF32
windows.py      the shapes and attributes of a convolution
scales.py       scaling a quantised sum, and CANN's 64-bit words that pack a scale and an offset
aims.py         operands on which a lost or misplaced product shows
"""
