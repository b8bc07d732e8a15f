"""Elementwise operators of one input.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped
from opcert.backends.spellings import log_of_base
from opcert.backends.torch.composing import widened


def exp(x: Tensor, base: float, scale: float, shift: float) -> Tensor:
    if (base, scale, shift) == (-1, 1, 0):
        return torch.exp(x)
    # PyTorch has no exp with these attributes, so one is composed, in float32 or better.
    return torch.exp((widened(x) * scale + shift) * log_of_base(base)).to(x.dtype)


def round_(x: Tensor, decimals: int) -> Tensor:
    if decimals == 0:
        return torch.round(x)
    if not x.is_floating_point():
        raise Unsupported("PyTorch has no integer round with decimals")
    return torch.round(x, decimals=decimals)


def log(x: Tensor, base: float, scale: float, shift: float) -> Tensor:
    by_base = {-1.0: torch.log, 2.0: torch.log2, 10.0: torch.log10}
    if (scale, shift) == (1, 0) and base in by_base:
        return by_base[base](x)
    # PyTorch has no log with these attributes, so one is composed, in float32 or better.
    return (torch.log(widened(x) * scale + shift) / log_of_base(base)).to(x.dtype)


def cast(x: Tensor, dst_type: int, out_dtype: torch.dtype) -> Tensor:
    y = x.to(out_dtype, copy=True)
    if not x.is_floating_point() or out_dtype.is_floating_point or out_dtype == torch.bool:
        return y
    # PyTorch, like C, leaves non-finite values undefined as integers. CANN defines these.
    if (x.dtype, out_dtype) == (torch.float16, torch.int16):
        y = torch.where(x.isposinf(), 2**15 - 1, torch.where(x.isneginf(), -(2**15), y))
    return torch.where(x.isnan(), torch.zeros_like(y), y)


_PLAIN: dict[str, Callable[..., Tensor]] = {
    "Abs": torch.abs,
    "Acos": torch.acos,
    "Asin": torch.asin,
    "Atan": torch.atan,
    "Ceil": torch.ceil,
    "Cos": torch.cos,
    "Erf": torch.erf,
    "Expm1": torch.expm1,
    "Floor": torch.floor,
    "Invert": torch.bitwise_not,
    "IsFinite": torch.isfinite,
    "IsInf": torch.isinf,
    "IsNan": torch.isnan,
    "IsNegInf": torch.isneginf,
    "IsPosInf": torch.isposinf,
    "Log1p": torch.log1p,
    "LogicalNot": torch.logical_not,
    "NanToNum": torch.nan_to_num,
    "Neg": torch.neg,
    "OnesLike": torch.ones_like,
    "Reciprocal": torch.reciprocal,
    "Rint": torch.round,
    "Rsqrt": torch.rsqrt,
    "Sign": torch.sign,
    "Signbit": torch.signbit,
    "Sin": torch.sin,
    "Sinc": torch.sinc,
    "Sqrt": torch.sqrt,
    "Square": torch.square,
    "Tan": torch.tan,
    "Tanh": torch.tanh,
    "Trunc": torch.trunc,
    "ZerosLike": torch.zeros_like,
}

OPERATORS = {
    **{name: Mapped(function) for name, function in _PLAIN.items()},
    "Exp": Mapped(exp),
    "Round": Mapped(round_),
    "Log": Mapped(log),
    # With a float scalar PyTorch turns integers into float32, and CANN turns them back.
    "Adds": Mapped(lambda x, value: torch.add(x, value).to(x.dtype)),
    "Muls": Mapped(lambda x, value: torch.mul(x, value).to(x.dtype)),
    "Cast": Mapped(cast, typed=True),
}
