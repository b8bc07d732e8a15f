"""Operators of two or more operands that broadcast.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped, only


def promoting(function: Any) -> Mapped:
    """Map a binary function whose two operands may have different dtypes.

    PyTorch gives a rank-0 operand less say in type promotion, whereas CANN's output dtype is the
    same at every rank. So if only one operand has rank 0, it is given rank 1. Nothing is cast.
    """

    def ranked(x1: Tensor, x2: Tensor) -> Any:
        if x1.dtype == x2.dtype or (x1.dim() == 0) == (x2.dim() == 0):
            return function(x1, x2)
        return function(torch.atleast_1d(x1), torch.atleast_1d(x2))  # type: ignore[no-untyped-call]

    return Mapped(ranked)


def sub(x1: Tensor, x2: Tensor) -> Tensor:
    return torch.logical_xor(x1, x2) if x1.dtype == torch.bool else torch.sub(x1, x2)


def div(x1: Tensor, x2: Tensor) -> Tensor:
    return torch.div(x1, x2, rounding_mode=None if x1.is_floating_point() else "floor")


def real_div(x1: Tensor, x2: Tensor, out_dtype: torch.dtype) -> Tensor:
    return torch.div(x1, x2, rounding_mode=None if out_dtype.is_floating_point else "trunc")


def div_no_nan(x1: Tensor, x2: Tensor) -> Tensor:
    # PyTorch has no such operator, nor Xdivy. Its division does the arithmetic.
    zero = x2 == 0
    return torch.where(zero, 0, real_div(x1, torch.where(zero, 1, x2), x1.dtype))


def floor_div(x1: Tensor, x2: Tensor) -> Tensor:
    y = torch.floor_divide(x1, x2)
    # PyTorch follows Python, where inf // 2 is NaN. CANN takes the floor of the quotient.
    return torch.where(x1.isinf(), x1 / x2, y) if y.is_floating_point() else y


def squared_difference(x1: Tensor, x2: Tensor) -> Any:
    if x1.is_floating_point():
        return torch.ops.aten.mse_loss(x1, x2, 0)  # with no reduction
    return torch.square(x1 - x2)


def axpy(x1: Tensor, x2: Tensor, alpha: float) -> Tensor:
    if x1.is_floating_point():
        return torch.add(x1, x2, alpha=alpha)
    if alpha == int(alpha) and abs(alpha) <= torch.iinfo(x1.dtype).max:
        return torch.add(x1, x2, alpha=int(alpha))
    # PyTorch cannot scale integers by a float and keep them integers, so that is composed.
    return torch.add(x1.float(), x2.float(), alpha=alpha).to(x1.dtype)


def lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    if weight.dtype != start.dtype:
        raise Unsupported("PyTorch has no lerp whose weights have a dtype of their own")
    return torch.lerp(start, end, weight)


def addr(x1: Tensor, x2: Tensor, x3: Tensor, beta: Any, alpha: Any) -> Tensor:
    return torch.addr(x1, x2, x3, beta=only(beta), alpha=only(alpha))


def scaled(function: Any) -> Mapped:
    """Map Addcmul or Addcdiv, whose last input PyTorch takes as a number."""

    def with_value(term: Tensor, x1: Tensor, x2: Tensor, value: Any) -> Any:
        return function(term, x1, x2, value=only(value))

    return Mapped(with_value, on_host=(3,))


OPERATORS = {
    "Add": promoting(torch.add),
    "AddV2": Mapped(torch.add),
    "Sub": Mapped(sub),
    "Mul": promoting(torch.mul),
    "Ger": Mapped(torch.outer),
    "SquaredDifference": Mapped(squared_difference),
    "Maximum": Mapped(torch.maximum),
    "Minimum": Mapped(torch.minimum),
    # If low > high, ClipByValue gives low, but PyTorch's clamp gives high.
    "ClipByValue": Mapped(lambda x, low, high: torch.clamp(x, low, torch.maximum(low, high))),
    "ClipByValueV2": Mapped(torch.clamp),
    "Div": Mapped(div),
    "RealDiv": Mapped(real_div, typed=True),
    "DivNoNan": Mapped(div_no_nan),
    "Xdivy": Mapped(lambda x1, x2: torch.where(x1 == 0, 0, x1 / x2)),
    "FloorDiv": Mapped(floor_div),
    "TruncateDiv": promoting(lambda x1, x2: torch.div(x1, x2, rounding_mode="trunc")),
    "FloorMod": Mapped(torch.remainder),
    "Mod": Mapped(torch.fmod),
    "TruncateMod": Mapped(torch.fmod),
    "Pow": Mapped(torch.pow),
    "Atan2": Mapped(torch.atan2),
    "Xlogy": Mapped(torch.xlogy),
    "Equal": Mapped(torch.eq),
    "NotEqual": Mapped(torch.ne),
    "Less": Mapped(torch.lt),
    "LessEqual": Mapped(torch.le),
    "Greater": Mapped(torch.gt),
    "GreaterEqual": Mapped(torch.ge),
    "LogicalAnd": Mapped(torch.logical_and),
    "LogicalOr": Mapped(torch.logical_or),
    "BitwiseAnd": Mapped(torch.bitwise_and),
    "BitwiseOr": Mapped(torch.bitwise_or),
    "BitwiseXor": Mapped(torch.bitwise_xor),
    "RightShift": Mapped(torch.bitwise_right_shift),
    "Gcd": Mapped(torch.gcd),
    "Axpy": Mapped(axpy),
    "Addcmul": scaled(torch.addcmul),
    "Addcdiv": scaled(torch.addcdiv),
    "Addr": Mapped(addr, on_host=(3, 4)),
    "Lerp": Mapped(lerp),
}
