"""Gathers and scatters.

`OPERATORS` maps each of CANN's operators to a function of its inputs, as NumPy arrays, and its
attributes. The function computes nothing. It builds an ONNX expression (../graph.py).
"""

from typing import Any

import numpy as np

from opcert.backends.base import Unsupported
from opcert.backends.onnxruntime.graph import Expression, op
from opcert.specs.dtypes import Array


def gather_v2(x: Array, indices: Array, axis: Array, batch_dims: int, **attrs: Any) -> Expression:
    if batch_dims % indices.ndim:
        raise Unsupported("ONNX's Gather has no batch axes")
    return op.Gather(x, indices, axis=axis.item())


def scatter_elements(
    var: Array, indices: Array, updates: Array, axis: int, reduction: str, include_self: bool
) -> Expression:
    used = updates[tuple(map(slice, indices.shape))]
    return op.ScatterElements(var, indices, used, axis=axis, reduction=reduction)


OPERATORS = {
    "GatherV2": gather_v2,
    "GatherElements": lambda x, index, dim: op.GatherElements(x, index, axis=dim),
    "GatherNd": lambda x, indices, **attrs: op.GatherND(x, indices.astype(np.int64)),
    "Embedding": op.Gather,
    "ScatterElementsV2": scatter_elements,
    "ScatterNdUpdate": lambda var, at, new, **attrs: op.ScatterND(var, at.astype(np.int64), new),
    "Concat": lambda at, *x, N: op.Concat(*x, axis=at.item()),
}
