"""Kernels as a vendor writes them: flat loops, float32 arithmetic, 16-bit floats as integers.

They share no code with the reference. Numba has no 16-bit float arrays, so those are converted
here, bit by bit:

    float32    1 bit of sign, 8 of exponent with a bias of 127, and 23 of fraction
    bfloat16   the top half of a float32
    float16    1 bit of sign, 5 of exponent with a bias of 15, and 10 of fraction

The conversions take and give bit patterns, as arrays of unsigned integers. Every kernel writes its
result into `out`.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    compiled: Callable[..., None] = numba.njit(cache=True, error_model="numpy")(function)
    return compiled


@kernel
def gather(source: Any, shape: Any, strides: Any, out: Any) -> None:
    """Copy a strided view of `source` into `out`, in row-major order. The rank is at least 1."""
    last = shape.size - 1
    index = np.zeros(shape.size, np.int64)
    start = 0
    for row in range(out.size // max(shape[last], 1)):
        for column in range(shape[last]):
            out[row * shape[last] + column] = source[start + column * strides[last]]
        for axis in range(last - 1, -1, -1):  # on to the next row, as an odometer counts
            index[axis] += 1
            start += strides[axis]
            if index[axis] < shape[axis]:
                break
            start -= strides[axis] * shape[axis]
            index[axis] = 0


@kernel
def from_bfloat16(source: Any, out: Any) -> None:
    for i in range(source.size):
        out[i] = np.int64(source[i]) << 16


@kernel
def to_bfloat16(source: Any, out: Any) -> None:
    for i in range(source.size):
        word = np.int64(source[i])
        if (word & 0x7FFFFFFF) > 0x7F800000:  # NaN
            out[i] = 0x7FC0
        else:  # round to nearest, with ties to even, and drop the low 16 bits
            out[i] = (word + 0x7FFF + ((word >> 16) & 1)) >> 16


@kernel
def from_float16(source: Any, out: Any) -> None:
    for i in range(source.size):
        half: Any = np.int64(source[i])
        sign, exponent, fraction = half >> 15, (half >> 10) & 0x1F, half & 0x3FF
        if exponent == 0x1F:  # an infinity or NaN
            exponent = 0xFF
        elif exponent:
            exponent += 127 - 15
        elif fraction:  # a subnormal: shift its leading one into the hidden place
            exponent = 127 - 14
            while fraction < 0x400:
                fraction <<= 1
                exponent -= 1
        out[i] = (sign << 31) | (exponent << 23) | ((fraction & 0x3FF) << 13)


@kernel
def to_float16(source: Any, out: Any) -> None:
    for i in range(source.size):
        word: Any = np.int64(source[i])
        sign, size = word >> 31, word & 0x7FFFFFFF
        exponent = ((word >> 23) & 0xFF) - (127 - 15)
        if size > 0x7F800000:  # NaN
            half = 0x7E00
        elif exponent < -10:  # below half of the least subnormal
            half = 0
        else:
            dropped = 23 - 10 + max(1 - exponent, 0)  # a subnormal loses more bits
            digits = (size & 0x7FFFFF) | 0x800000  # with the hidden one
            half_way = 1 << (dropped - 1)
            kept = (digits + half_way - 1 + ((digits >> dropped) & 1)) >> dropped  # ties to even
            # The hidden one, and any carry out of the fraction, add to the exponent.
            half = min((max(exponent - 1, 0) << 10) + kept, 0x7C00)  # at most infinity
        out[i] = (sign << 15) | half


@kernel
def exp(x: Any, log_base: Any, scale: Any, shift: Any, out: Any) -> None:
    for i in range(x.size):
        out[i] = np.exp((scale * x[i] + shift) * log_base)


@kernel
def round_floats(x: Any, power: Any, finer: Any, out: Any) -> None:
    """Round to a multiple of 1/power if `finer`, or else of power."""
    for i in range(x.size):
        out[i] = np.rint(x[i] * power) / power if finer else np.rint(x[i] / power) * power


@kernel
def round_integers(x: Any, step: Any, out: Any) -> None:
    """To the nearest multiple of `step`, with ties to an even multiple."""
    for i in range(x.size):
        size = abs(np.int64(x[i]))
        multiple = (size + step // 2) // step
        if 2 * (size % step) == step:
            multiple -= multiple & 1
        out[i] = multiple * step if x[i] >= 0 else -multiple * step


@kernel
def addr(x1: Any, x2: Any, x3: Any, beta: Any, alpha: Any, out: Any) -> None:
    """out = beta·x1 + alpha·outer(x2, x3), ignoring x1 if beta is 0. Integers wrap around."""
    for i in range(x2.size):
        row = alpha * x2[i]
        for j in range(x3.size):
            k = i * x3.size + j
            out[k] = beta * x1[k] + row * x3[j] if beta != 0 else row * x3[j]
