"""Layer normalisation."""

import numpy as np

from opcert.backends.onnxruntime.graph import Expression, op
from opcert.specs.dtypes import Array


def layer_norm(
    x: Array, row: Array, gamma: Array | None, beta: Array | None, epsilon: float
) -> Expression:
    gamma = np.ones(row, x.dtype) if gamma is None else gamma
    # ONNX Runtime crashes if the input B is left out by an empty name.
    weights = [gamma] if beta is None else [gamma, beta]
    return op.LayerNormalization(x, *weights, axis=-row.size, epsilon=epsilon)


OPERATORS = {"LayerNormV4": layer_norm}
