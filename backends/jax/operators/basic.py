"""Elementwise operators, reductions and data movement.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped, only
from opcert.backends.spellings import log_of_base


def composed(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a formula that widens 16-bit floats to float32, and rounds once at the end.

    It is for an operator that JAX lacks.
    """

    def widened(*inputs: Any, **attrs: Any) -> Any:
        dtype = inputs[0].dtype
        wide = jnp.float32 if jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4 else dtype
        return formula(*(x.astype(wide) for x in inputs), **attrs).astype(dtype)

    compiled: Callable[..., Any] = jax.jit(widened)
    return compiled


_scaled_exp = composed(lambda x, log, scale, shift: jnp.exp((x * scale + shift) * log))
_scaled_log = composed(lambda x, log, scale, shift: jnp.log(x * scale + shift) / log)
_add_n = composed(lambda *x: sum(x[1:], x[0]))


def exp(x: Any, base: float, scale: float, shift: float) -> Any:
    if (base, scale, shift) == (-1, 1, 0):
        return jnp.exp(x)
    return _scaled_exp(x, log=log_of_base(base), scale=scale, shift=shift)


def round_(x: Any, decimals: int) -> Any:
    if decimals < 0 and jnp.issubdtype(x.dtype, jnp.integer):
        raise Unsupported("JAX has no integer round with negative decimals")
    return jnp.round(x, decimals)


def addr(x1: Any, x2: Any, x3: Any, beta: Any, alpha: Any) -> Any:
    return beta * jnp.where(beta == 0, jnp.zeros_like(x1), x1) + alpha * jnp.outer(x2, x3)


def expand(x: Any, shape: list[int]) -> Any:
    target = tuple(1 if size == -1 else size for size in shape)  # either keeps x's size
    return jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, target))


def log(x: Any, base: float, scale: float, shift: float) -> Any:
    if (base, scale, shift) == (-1, 1, 0):
        return jnp.log(x)
    return _scaled_log(x, log=log_of_base(base), scale=scale, shift=shift)


def over_axes(function: Callable[..., Any], typed: bool = False) -> Mapped:
    """Map a reduction whose second input lists the axes.

    With `typed`, small integers keep their dtype, which JAX would widen to int64.
    """

    def reduce(
        x: Any, axes: Any, keep_dims: bool, out_dtype: Any, noop_with_empty_axes: bool = False
    ) -> Any:
        axes = axes if isinstance(axes, list) else [axes]
        over = tuple(axes) if axes or noop_with_empty_axes else None
        dtype = {"dtype": out_dtype} if typed and jnp.issubdtype(out_dtype, jnp.integer) else {}
        return function(x, axis=over, keepdims=keep_dims, **dtype)

    return Mapped(reduce, on_host=(1,), typed=True)


def index_of(function: Callable[..., Any]) -> Mapped:
    """Map ArgMax or ArgMin."""

    def index(x: Any, dimension: Any, dtype: int, out_dtype: Any) -> Any:
        return function(x, only(dimension)).astype(out_dtype)

    return Mapped(index, on_host=(1,), typed=True)


def pad(x: Any, paddings: list[list[int]], constant: Any = None) -> Any:
    value = jnp.zeros((), x.dtype) if constant is None else constant.reshape(())
    return lax.pad(x, value, [(before, after, 0) for before, after in paddings])


def slice_(x: Any, offsets: list[int], size: list[int]) -> Any:
    ends = [
        length if count == -1 else start + count
        for length, start, count in zip(x.shape, offsets, size, strict=True)
    ]
    return lax.slice(x, offsets, ends)


def div(x1: Any, x2: Any) -> Any:
    return jnp.divide(x1, x2) if jnp.issubdtype(x1.dtype, jnp.inexact) else jnp.floor_divide(x1, x2)


#: The operators whose inputs and attributes go to a function as they are.
_PLAIN: dict[str, Callable[..., Any]] = {
    "Exp": exp,
    "Round": round_,
    "Addr": composed(addr),
    "Abs": jnp.abs,
    "Neg": jnp.negative,
    "Sign": jnp.sign,
    "Ceil": jnp.ceil,
    "Floor": jnp.floor,
    "Rint": jnp.rint,
    "Trunc": jnp.trunc,
    "Sqrt": jnp.sqrt,
    "Rsqrt": lax.rsqrt,
    "Reciprocal": jnp.reciprocal,
    "Square": jnp.square,
    "Log": log,
    "Log1p": jnp.log1p,
    "Expm1": jnp.expm1,
    "Sin": jnp.sin,
    "Cos": jnp.cos,
    "Tan": jnp.tan,
    "Tanh": jnp.tanh,
    "Erf": special.erf,
    "Asin": jnp.arcsin,
    "Acos": jnp.arccos,
    "Atan": jnp.arctan,
    "Sinc": jnp.sinc,
    "IsFinite": jnp.isfinite,
    "IsInf": jnp.isinf,
    "IsNan": jnp.isnan,
    "IsNegInf": jnp.isneginf,
    "IsPosInf": jnp.isposinf,
    "Signbit": jnp.signbit,
    "LogicalNot": jnp.logical_not,
    "Invert": jnp.invert,
    "NanToNum": jnp.nan_to_num,
    "OnesLike": jnp.ones_like,
    "ZerosLike": jnp.zeros_like,
    "Add": jnp.add,
    "AddV2": jnp.add,
    "Sub": lambda x1, x2: x1 ^ x2 if x1.dtype == bool else x1 - x2,
    "Mul": jnp.multiply,
    "FloorMod": jnp.remainder,
    "Mod": jnp.fmod,
    "TruncateMod": jnp.fmod,
    "Maximum": jnp.maximum,
    "Minimum": jnp.minimum,
    "Atan2": jnp.arctan2,
    "Xlogy": special.xlogy,
    "SquaredDifference": composed(lambda x1, x2: jnp.square(x1 - x2)),
    "Equal": jnp.equal,
    "NotEqual": jnp.not_equal,
    "Less": jnp.less,
    "LessEqual": jnp.less_equal,
    "Greater": jnp.greater,
    "GreaterEqual": jnp.greater_equal,
    "LogicalAnd": jnp.logical_and,
    "LogicalOr": jnp.logical_or,
    "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or,
    "BitwiseXor": jnp.bitwise_xor,
    "RightShift": jnp.right_shift,
    "SelectV2": jnp.where,
    "MaskedFill": lambda x, mask, value: jnp.where(mask, value.reshape(()), x),
    "ClipByValue": lambda x, low, high: jnp.maximum(jnp.minimum(x, high), low),
    "ClipByValueV2": jnp.clip,
    "Ger": jnp.outer,
    "Dot": jnp.dot,
    "AddN": lambda *x, N: _add_n(*x),
    "TensorMove": jnp.copy,
    "ConcatD": lambda *x, concat_dim, N: jnp.concatenate(x, concat_dim),
    "Pack": lambda *x, axis, N: jnp.stack(x, axis),
    "Unpack": lambda x, num, axis: jnp.unstack(x, axis=axis),
    "Roll": lambda x, shifts, dims: jnp.roll(x, tuple(shifts), tuple(dims) or None),
    "Tril": lambda x, diagonal: jnp.tril(x, diagonal),
    "Triu": lambda x, diagonal: jnp.triu(x, diagonal),
}

OPERATORS = {
    **{name: Mapped(function) for name, function in _PLAIN.items()},
    "Expand": Mapped(expand, on_host=(1,)),
    "Transpose": Mapped(jnp.transpose, on_host=(1,)),
    "Cast": Mapped(lambda x, dst_type, out_dtype: x.astype(out_dtype), typed=True),
    "Div": Mapped(div),
    "ReduceSum": over_axes(jnp.sum, typed=True),
    "ReduceMean": over_axes(jnp.mean),
    "ReduceProd": over_axes(jnp.prod, typed=True),
    "ReduceMax": over_axes(jnp.max),
    "ReduceMin": over_axes(jnp.min),
    "ReduceAll": over_axes(jnp.all),
    "ReduceAny": over_axes(jnp.any),
    "ArgMaxV2": index_of(jnp.argmax),
    "ArgMin": index_of(jnp.argmin),
    "BroadcastTo": Mapped(expand, on_host=(1,)),
    "TransposeV2": Mapped(jnp.transpose, on_host=(1,)),
    "Tile": Mapped(jnp.tile, on_host=(1,)),
    "Slice": Mapped(slice_, on_host=(1, 2)),
    "Pad": Mapped(pad, on_host=(1,)),
    "PadV2": Mapped(pad, on_host=(1,)),
    "Split": Mapped(lambda at, x, num_split: jnp.split(x, num_split, only(at)), on_host=(0,)),
    "Fill": Mapped(lambda dims, value: jnp.full(dims, value.reshape(())), on_host=(0,)),
}
