"""Constants in the shape and dtype of a tensor."""

import numpy as np

from opcert.reference import operator
from opcert.specs.dtypes import Array


@operator("OnesLike", moves=True)
def ones_like(x: Array) -> Array:
    """Ones, whatever x holds."""
    return np.ones_like(x)


@operator("ZerosLike", moves=True)
def zeros_like(x: Array) -> Array:
    """Zeros with every bit clear, whatever x holds."""
    return np.zeros_like(x)
