"""Elementwise operators, reductions and data movement.

`OPERATORS` maps each of CANN's operators to a function of its inputs, as NumPy arrays, and its
attributes. The function computes nothing. It builds an ONNX expression (../graph.py).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcert.backends.base import Unsupported
from opcert.backends.onnxruntime.graph import Expression, element_type, op
from opcert.backends.spellings import log_of_base
from opcert.specs.dtypes import Array, DType, is_float


def cast(x: Any, dtype: DType) -> Expression:
    return op.Cast(x, to=element_type(dtype))


def working_dtype(dtype: DType) -> DType:
    """The dtype in which an operator that ONNX lacks is composed."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize < 4 else dtype


def composed(formula: Callable[..., Expression], *inputs: Array, **numbers: float) -> Expression:
    """A formula in float32 or better. Its named numbers reach it as tensors."""
    dtype = inputs[0].dtype
    wide = working_dtype(dtype)
    constants = {name: np.array(number, wide) for name, number in numbers.items()}
    return cast(formula(*(cast(x, wide) for x in inputs), **constants), dtype)


def exp(x: Array, base: float, scale: float, shift: float) -> Expression:
    if (base, scale, shift) == (-1, 1, 0):
        return op.Exp(x)

    def formula(x: Expression, log: Array, scale: Array, shift: Array) -> Expression:
        return op.Exp(op.Mul(op.Add(op.Mul(x, scale), shift), log))

    return composed(formula, x, log=log_of_base(base), scale=scale, shift=shift)


def round_(x: Array, decimals: int) -> Expression:
    if decimals == 0 or not is_float(x.dtype):  # ONNX Runtime declines the integers
        return op.Round(x)
    scale, unscale = (op.Mul, op.Div) if decimals > 0 else (op.Div, op.Mul)

    def formula(x: Expression, power: Array) -> Expression:
        return unscale(op.Round(scale(x, power)), power)

    return composed(formula, x, power=10 ** abs(decimals))


def addr(x1: Array, x2: Array, x3: Array, beta: Array, alpha: Array) -> Expression:
    add, mul = (op.Or, op.And) if x1.dtype == bool else (op.Add, op.Mul)
    ignores_x1 = not beta.item()

    def formula(
        x1: Expression, x2: Expression, x3: Expression, beta: Expression, alpha: Expression
    ) -> Expression:
        outer = mul(op.Unsqueeze(mul(alpha, x2), np.array([1])), x3)
        return outer if ignores_x1 else add(mul(beta, x1), outer)

    return composed(formula, x1, x2, x3, beta, alpha)


def transpose(x: Array, perm: Array) -> Expression:
    axes = [axis % x.ndim for axis in perm.tolist()]
    return op.Transpose(x, perm=axes) if axes else op.Transpose(x)


def expand(x: Array, shape: Array) -> Expression:
    return op.Expand(x, _indices(abs(shape)))  # -1 keeps a size, which in ONNX 1 does


def log(x: Array, base: float, scale: float, shift: float) -> Expression:
    if (base, scale, shift) == (-1, 1, 0):
        return op.Log(x)

    def formula(x: Expression, log: Array, scale: Array, shift: Array) -> Expression:
        return op.Div(op.Log(op.Add(op.Mul(x, scale), shift)), log)

    return composed(formula, x, log=log_of_base(base), scale=scale, shift=shift)


def over_axes(reduce: Callable[..., Expression]) -> Callable[..., Expression]:
    """Map a reduction whose second input lists the axes."""

    def node(
        x: Array, axes: Array, keep_dims: bool, noop_with_empty_axes: bool = False
    ) -> Expression:
        flags = {"keepdims": int(keep_dims), "noop_with_empty_axes": int(noop_with_empty_axes)}
        return reduce(x, _indices(axes), **flags)

    return node


def mean(x: Array, axes: Array, **flags: int) -> Expression:
    is_over_all = not axes.size and not flags["noop_with_empty_axes"]
    reduced_sizes = x.shape if is_over_all else [x.shape[axis] for axis in axes.flat]
    if 0 in reduced_sizes:
        raise Unsupported("ONNX leaves the mean of no elements undefined")
    return op.ReduceMean(x, axes, **flags)


def pow_(base: Array, exponent: Array) -> Expression:
    if not is_float(base.dtype):
        raise Unsupported("ONNX does not say that an integer power wraps, and it does not")
    return op.Pow(base, exponent)


def cumsum(x: Array, axis: Array, exclusive: bool, reverse: bool) -> Expression:
    return op.CumSum(x, axis.reshape(()), exclusive=int(exclusive), reverse=int(reverse))


def tile(x: Array, times: Array) -> Any:
    # ONNX wants one count for each axis, so the shorter of the two gets leading ones.
    times = np.pad(times, (max(x.ndim - times.size, 0), 0), constant_values=1)
    return op.Tile(np.array(x, ndmin=times.size), _indices(times))


def slice_(x: Array, offsets: Array, size: Array) -> Expression:
    if not x.ndim:
        raise Unsupported("ONNX Runtime does not slice a tensor of rank 0")
    return op.Slice(x, _indices(offsets), _indices(np.where(size == -1, x.shape, offsets + size)))


def _indices(values: Any) -> Array:
    """ONNX takes sizes and axes only as a vector of int64."""
    return np.array(values, np.int64).reshape(-1)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Exp": exp,
    "Round": round_,
    "Addr": addr,
    "Expand": expand,
    "Transpose": transpose,
    "Abs": op.Abs,
    "Neg": op.Neg,
    "Sign": op.Sign,
    "Ceil": op.Ceil,
    "Floor": op.Floor,
    "Rint": op.Round,
    "Sqrt": op.Sqrt,
    "Reciprocal": op.Reciprocal,
    "Square": lambda x: op.Mul(x, x),
    "Log": log,
    "Sin": op.Sin,
    "Cos": op.Cos,
    "Tan": op.Tan,
    "Tanh": op.Tanh,
    "Erf": op.Erf,
    "Asin": op.Asin,
    "Acos": op.Acos,
    "Atan": op.Atan,
    "IsInf": op.IsInf,
    "IsNan": op.IsNaN,
    "IsNegInf": lambda x: op.IsInf(x, detect_positive=0),
    "IsPosInf": lambda x: op.IsInf(x, detect_negative=0),
    "IsFinite": lambda x: op.Not(op.Or(op.IsNaN(x), op.IsInf(x))),
    "LogicalNot": op.Not,
    "Invert": op.BitwiseNot,
    "Add": op.Add,
    "AddV2": op.Add,
    "Sub": lambda x1, x2: (op.Xor if x1.dtype == bool else op.Sub)(x1, x2),
    "Mul": op.Mul,
    "RealDiv": op.Div,
    "Mod": lambda x1, x2: op.Mod(x1, x2, fmod=1),
    "TruncateMod": lambda x1, x2: op.Mod(x1, x2, fmod=1),
    "Maximum": op.Max,
    "Minimum": op.Min,
    "Pow": pow_,
    "Equal": op.Equal,
    "NotEqual": lambda x1, x2: op.Not(op.Equal(x1, x2)),
    "Less": op.Less,
    "LessEqual": op.LessOrEqual,
    "Greater": op.Greater,
    "GreaterEqual": op.GreaterOrEqual,
    "LogicalAnd": op.And,
    "LogicalOr": op.Or,
    "BitwiseAnd": op.BitwiseAnd,
    "BitwiseOr": op.BitwiseOr,
    "BitwiseXor": op.BitwiseXor,
    "SelectV2": op.Where,
    "MaskedFill": lambda x, mask, value: op.Where(mask, value.reshape(()), x),
    "ClipByValue": lambda x, low, high: op.Max(op.Min(x, high), low),
    "ClipByValueV2": lambda x, low, high: op.Min(op.Max(x, low), high),
    "Ger": lambda x1, x2: op.Mul(x1[:, None], x2),
    "Dot": op.MatMul,
    "AddN": lambda *x, N: op.Sum(*x),
    "ReduceSum": over_axes(op.ReduceSum),
    "ReduceMean": over_axes(mean),
    "ReduceProd": over_axes(op.ReduceProd),
    "ReduceMax": over_axes(op.ReduceMax),
    "ReduceMin": over_axes(op.ReduceMin),
    "Cumsum": cumsum,
    "BroadcastTo": expand,
    "TransposeV2": transpose,
    "Tile": tile,
    "Slice": slice_,
    "Pad": lambda x, paddings: op.Pad(x, _indices(paddings.T)),
    "PadV2": lambda x, paddings, value: op.Pad(x, _indices(paddings.T), value.reshape(())),
    "ConcatD": lambda *x, concat_dim, N: op.Concat(*x, axis=concat_dim),
    "Pack": lambda *x, axis, N: op.Concat(*(np.expand_dims(t, axis) for t in x), axis=axis),
    "Split": lambda at, x, num_split: op.Split(x, axis=at.item(), num_outputs=num_split),
    "Tril": lambda x, diagonal: op.Trilu(x, np.array(diagonal), upper=0),
    "Triu": lambda x, diagonal: op.Trilu(x, np.array(diagonal), upper=1),
    "Fill": lambda dims, value: op.Expand(value.reshape(()), _indices(dims)),
}
