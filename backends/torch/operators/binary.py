"""Operators of two or more operands that broadcast."""

from typing import Any

import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.torch.operators.operator import Operator


def promoting(function: Any) -> Operator:
    """For operators with entries of mixed dtypes.

    PyTorch leaves a rank-0 operand out of type promotion, where CANN's output dtype is the same at
    every rank. So the operands are given a rank, and nothing is cast.
    """

    def ranked(x1: Tensor, x2: Tensor) -> Any:
        if x1.dtype == x2.dtype or (x1.dim() == 0) == (x2.dim() == 0):
            return function(x1, x2)
        return function(*(x if x.dim() else x.unsqueeze(0) for x in (x1, x2)))

    return Operator(ranked)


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


def scaled(function: Any) -> Operator:
    def with_value(term: Tensor, x1: Tensor, x2: Tensor, value: Any) -> Any:
        return function(term, x1, x2, value=value[0] if isinstance(value, list) else value)

    return Operator(with_value, on_host=(3,))


OPERATORS = {
    "Add": promoting(torch.add),
    "AddV2": Operator(torch.add),
    "Mul": promoting(torch.mul),
    "Ger": Operator(torch.outer),
    "SquaredDifference": Operator(squared_difference),
    "Maximum": Operator(torch.maximum),
    "Minimum": Operator(torch.minimum),
    # Where the limits cross, PyTorch's upper one wins.
    "ClipByValue": Operator(lambda x, low, high: torch.clamp(x, low, torch.maximum(low, high))),
    "ClipByValueV2": Operator(torch.clamp),
    "Div": Operator(div),
    "RealDiv": Operator(real_div, typed=True),
    "DivNoNan": Operator(div_no_nan),
    "Xdivy": Operator(lambda x1, x2: torch.where(x1 == 0, 0, x1 / x2)),
    "FloorDiv": Operator(floor_div),
    "TruncateDiv": promoting(lambda x1, x2: torch.div(x1, x2, rounding_mode="trunc")),
    "FloorMod": Operator(torch.remainder),
    "Mod": Operator(torch.fmod),
    "TruncateMod": Operator(torch.fmod),
    "Pow": Operator(torch.pow),
    "Atan2": Operator(torch.atan2),
    "Xlogy": Operator(torch.xlogy),
    "Equal": Operator(torch.eq),
    "NotEqual": Operator(torch.ne),
    "Less": Operator(torch.lt),
    "LessEqual": Operator(torch.le),
    "Greater": Operator(torch.gt),
    "GreaterEqual": Operator(torch.ge),
    "LogicalAnd": Operator(torch.logical_and),
    "LogicalOr": Operator(torch.logical_or),
    "BitwiseAnd": Operator(torch.bitwise_and),
    "BitwiseOr": Operator(torch.bitwise_or),
    "BitwiseXor": Operator(torch.bitwise_xor),
    "RightShift": Operator(torch.bitwise_right_shift),
    "Gcd": Operator(torch.gcd),
    "Axpy": Operator(axpy),
    "Addcmul": scaled(torch.addcmul),
    "Addcdiv": scaled(torch.addcdiv),
    "Lerp": Operator(lerp),
}
