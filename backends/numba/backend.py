"""JIT kernels for the five bundled operators, compiled by Numba.

The kernels work on flat, contiguous arrays. `_load` makes such a copy of an input, a kernel
overwrites that copy with its result, and `_store` rounds it to the output's dtype.
"""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from opcert.backends.base import Backend
from opcert.backends.memory import flattened
from opcert.backends.numba import kernels
from opcert.backends.spellings import log_of_base
from opcert.specs.call import Call
from opcert.specs.dtypes import DTYPES, Array, DType, bits
from opcert.specs.entry import Entry

_TO_FLOAT32 = {DTYPES["float16"]: kernels.from_float16, DTYPES["bfloat16"]: kernels.from_bfloat16}
_FROM_FLOAT32 = {DTYPES["float16"]: kernels.to_float16, DTYPES["bfloat16"]: kernels.to_bfloat16}


def _gathered(x: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """x read with this shape and these strides, flat and contiguous."""
    memory, _ = flattened(x)
    out = np.empty(math.prod(shape), x.dtype)
    sizes = np.array(shape or [1], np.int64)
    steps = np.array(strides or [0], np.int64)
    kernels.gather(bits(memory), sizes, steps, bits(out))
    return out


def _broadcast(x: Array, shape: Sequence[int]) -> Array:
    """x spread over `shape`, flat and contiguous."""
    _, strides = flattened(x)
    steps = [stride if size > 1 else 0 for size, stride in zip(x.shape, strides, strict=True)]
    return _gathered(x, shape, [0] * (len(shape) - x.ndim) + steps)


def _load(x: Array, shape: Sequence[int] | None = None) -> Array:
    """An input as kernels compute on it: flat, with 16-bit floats widened to float32."""
    flat = _broadcast(x, x.shape if shape is None else shape)
    if x.dtype not in _TO_FLOAT32:
        return flat
    wide = np.empty(flat.size, np.float32)
    _TO_FLOAT32[x.dtype](bits(flat), bits(wide))
    return wide


def _store(result: Array, dtype: DType) -> Array:
    """A result in the output's dtype: float32 is rounded if that dtype has 16 bits."""
    if dtype not in _FROM_FLOAT32:
        return result
    narrow = np.empty(result.size, dtype)
    _FROM_FLOAT32[dtype](bits(result), bits(narrow))
    return narrow


def _exp(x: Array, base: float, scale: float, shift: float) -> Array:
    values = _load(x)
    factors = np.array([log_of_base(base), scale, shift], values.dtype)
    kernels.exp(values, *factors, values)
    return _store(values, x.dtype)


def _round(x: Array, decimals: int) -> Array:
    values = _load(x)
    if values.dtype.kind == "f":
        kernels.round_floats(values, values.dtype.type(10.0 ** abs(decimals)), decimals > 0, values)
    elif decimals < 0:
        kernels.round_integers(values, 10**-decimals, values)
    return _store(values, x.dtype)


def _addr(x1: Array, x2: Array, x3: Array, beta: Array, alpha: Array) -> Array:
    values = _load(x1, (x2.size, x3.size))
    kernels.addr(values, _load(x2), _load(x3), _load(beta)[0], _load(alpha)[0], values)
    return _store(values, x1.dtype)


def _expand(x: Array, shape: Array) -> Array:
    x_sizes = [1] * (shape.size - x.ndim) + list(x.shape)
    sizes = [max(pair) for pair in zip(x_sizes, shape.tolist(), strict=True)]
    return _broadcast(x, sizes)


def _transpose(x: Array, perm: Array) -> Array:
    _, strides = flattened(x)
    return _gathered(x, [x.shape[axis] for axis in perm], [strides[axis] for axis in perm])


_OPERATORS: dict[str, Any] = {
    "Exp": _exp,
    "Round": _round,
    "Addr": _addr,
    "Expand": _expand,
    "Transpose": _transpose,
}
_ARITHMETIC = {"float16", "bfloat16", "float32", "bool", "int8", "uint8", "int16", "int32"}


class NumbaBackend(Backend):
    name = "numba"
    strided = True

    def describe(self) -> dict[str, str]:
        return {"device": "cpu", "numba": numba.__version__}

    def supports(self, entry: Entry) -> bool:
        if entry.op in ("Expand", "Transpose"):
            return True
        return entry.op in _OPERATORS and len(entry.dtypes) == 1 and entry.dtypes[0] in _ARITHMETIC

    def run(self, call: Call) -> Any:
        return _OPERATORS[call.op](*call.inputs, **call.attrs).reshape(call.outputs[0].shape)
