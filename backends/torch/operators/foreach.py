"""Operators on lists of tensors, and optimisers.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped, only
from opcert.backends.torch.operators.binary import div_no_nan

Tensors = list[Tensor]

#: By CANN's numbers for the modes. Its mode 4 rounds ties away from zero, which PyTorch cannot.
_ROUNDINGS = {1: "round", 2: "floor", 3: "ceil", 5: "trunc"}
_OP_CODES = {0: "add", 1: "sub", 2: "mul", 3: "div"}


def foreach(name: str, first: Any, *others: Any, **keywords: Any) -> Any:
    """`torch._foreach_NAME`. A name that ends in _ works in place, on its first list."""
    results = getattr(torch, f"_foreach_{name}")(first, *others, **keywords)
    return first if name.endswith("_") else results


def on_lists(name: str, scalars_at: int | None = None) -> Mapped:
    """Map `torch._foreach_NAME` for inputs that are all lists.

    The input at position `scalars_at`, if one is given, has a number for each tensor.
    """
    on_host = () if scalars_at is None else (scalars_at,)
    return Mapped(lambda *inputs: foreach(name, *inputs), on_host, lists=True)


def with_scalar(name: str, scalar_at: int) -> Mapped:
    """Map `torch._foreach_NAME` for lists of tensors, and one number at position `scalar_at`."""

    def function(*inputs: Any) -> Any:
        arguments = list(inputs)
        # An entry may mark the scalar as dynamic, and it then comes once for each tensor.
        first = only(inputs[scalar_at])
        arguments[scalar_at] = only(first)
        return foreach(name, *arguments)

    return Mapped(function, on_host=(scalar_at,), lists=True)


def with_alpha(name: str) -> Mapped:
    """Map `torch._foreach_NAME` for two lists of tensors, and a number that scales the second."""
    return Mapped(
        lambda x1, x2, alpha: foreach(name, x1, x2, alpha=only(alpha)), on_host=(2,), lists=True
    )


def powers(x: Tensors, exponents: Any) -> Any:
    if not x[0].is_floating_point() and np.min(exponents) < 0:
        raise Unsupported("PyTorch takes no integer to a negative scalar power")
    return foreach("pow", x, exponents)


def copy(x: Tensors, out_dtype: torch.dtype) -> Any:
    return foreach("copy_", [item.new_empty(item.shape, dtype=out_dtype) for item in x], x)


def binary_op(x1: Tensors, x2: Tensors, op_code: int) -> Any:
    name = _OP_CODES[op_code]
    if name == "div" and not x1[0].is_floating_point():
        return list(map(div_no_nan, x1, x2))  # _foreach_div would give floats
    return foreach(name, x1, x2)


def round_off_number(x: Tensors, mode: Any) -> Any:
    if only(mode) in _ROUNDINGS:
        return foreach(_ROUNDINGS[only(mode)], x)
    # Rounding ties away from zero is composed, of steps that are exact.
    if not x[0].is_floating_point():
        return foreach("trunc", x)
    # trunc(2·fraction) is ±1 if the fraction is at least 0.5 in magnitude, and otherwise 0.
    steps = [(2 * part).trunc().nan_to_num(0) for part in foreach("frac", x)]
    return foreach("add", foreach("trunc", x), steps)


def norm(x: Tensors, order: Any) -> Tensors:
    return [y.reshape(1) for y in foreach("norm", x, only(order))]


def unscale(grads: Tensors, found_inf: Tensor, inv_scale: Tensor) -> Tensors:
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found_inf, inv_scale)
    return [*grads, found_inf]


def adam_w(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    grad: Tensor,
    step: Tensor,
    max_v: Tensor | None,
    **attrs: Any,
) -> list[Any]:
    # PyTorch's kernel takes one dtype. With gradients of 16 bits, CANN's computes in float32 too.
    if max_v is not None:
        max_v = max_v.to(var.dtype)
    maxima = [max_v] if attrs["amsgrad"] and max_v is not None else []
    torch._fused_adamw_([var], [grad.to(var.dtype)], [m], [v], maxima, [step.float() + 1], **attrs)
    return [var, m, v, None if max_v is None else max_v.to(grad.dtype)]


_UNARY = (
    "Abs Acos Asin Atan Cos Cosh Erf Erfc Exp Expm1 Log Log10 Log1p Log2 Neg Reciprocal Sigmoid "
    "Sign Sin Sinh Sqrt Tan Tanh"
)
_BINARY = "Add Sub Mul Div Maximum Minimum"


def _each(names: str, suffix: str, mapped: Callable[[str], Mapped]) -> dict[str, Mapped]:
    """An operator `Foreach<name><suffix>` for each name. `mapped` gets PyTorch's name for it.

    So "Sub" with the suffix "ScalarInplace" is ForeachSubScalarInplace, for which it gets "sub_".
    """
    mark = "_" if suffix.endswith("Inplace") else ""
    return {f"Foreach{name}{suffix}": mapped(name.lower() + mark) for name in names.split()}


OPERATORS = {
    **_each(_UNARY, "", on_lists),
    **_each("ACos Log Zero", "Inplace", on_lists),
    **_each(_BINARY, "Scalar", partial(with_scalar, scalar_at=1)),
    **_each("Sub Mul", "ScalarInplace", partial(with_scalar, scalar_at=1)),
    **_each(_BINARY, "ScalarList", partial(on_lists, scalars_at=1)),
    **_each("Mul Div Maximum Minimum Pow Lerp", "List", on_lists),
    **_each("Mul Div", "ListInplace", on_lists),
    **_each("Add Sub", "List", with_alpha),
    **_each("Add Sub", "ListInplace", with_alpha),
    **_each("Addcmul Addcdiv", "Scalar", partial(with_scalar, scalar_at=3)),
    **_each("Addcmul Addcdiv", "List", partial(on_lists, scalars_at=3)),
    **_each("Addcmul Addcdiv", "ScalarList", partial(on_lists, scalars_at=3)),
    "ForeachLerpScalar": with_scalar("lerp", scalar_at=2),
    "ForeachPowScalar": Mapped(lambda x, power: powers(x, only(power)), on_host=(1,), lists=True),
    "ForeachPowScalarList": Mapped(powers, on_host=(1,), lists=True),
    "ForeachPowScalarAndTensor": with_scalar("pow", scalar_at=0),
    "ForeachCopy": Mapped(copy, typed=True, lists=True),
    "ForeachBinaryOp": Mapped(binary_op, lists=True),
    "ForeachRoundOffNumber": Mapped(round_off_number, on_host=(1,), lists=True),
    "ForeachNorm": Mapped(norm, on_host=(1,), lists=True),
    "ForeachNonFiniteCheckAndUnscale": Mapped(unscale, lists=True),
    "ApplyAdamWV2": Mapped(adam_w),
}
