"""Operators on lists of tensors, and optimisers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped, only
from opcert.backends.torch.operators.binary import div_no_nan

Tensors = list[Tensor]


def call(name: str, first: Any, *others: Any, **keywords: Any) -> Any:
    """`torch._foreach_NAME`. A name that ends in _ works in place, on its first list."""
    results = getattr(torch, f"_foreach_{name}")(first, *others, **keywords)
    return first if name.endswith("_") else results


def on_lists(name: str, scalars_at: int | None = None) -> Mapped:
    on_host = () if scalars_at is None else (scalars_at,)
    return Mapped(lambda *inputs: call(name, *inputs), on_host, lists=True)


def with_scalar(name: str, at: int) -> Mapped:
    def function(*inputs: Any) -> Any:
        # An entry may mark the scalar as dynamic, and it then comes once for each tensor.
        return call(name, *(only(only(x)) if i == at else x for i, x in enumerate(inputs)))

    return Mapped(function, (at,), lists=True)


def with_alpha(name: str) -> Mapped:
    return Mapped(lambda x1, x2, alpha: call(name, x1, x2, alpha=only(alpha)), (2,), lists=True)


def powers(x: Tensors, exponents: Any) -> Any:
    if not x[0].is_floating_point() and np.min(exponents) < 0:
        raise Unsupported("PyTorch takes no integer to a negative scalar power")
    return call("pow", x, exponents)


def copy(x: Tensors, out_dtype: torch.dtype) -> Any:
    return call("copy_", [one.new_empty(one.shape, dtype=out_dtype) for one in x], x)


def binary_op(x1: Tensors, x2: Tensors, op_code: int) -> Any:
    name = ("add", "sub", "mul", "div")[op_code]
    if name == "div" and not x1[0].is_floating_point():
        return list(map(div_no_nan, x1, x2))  # _foreach_div would give floats
    return call(name, x1, x2)


def round_off_number(x: Tensors, mode: Any) -> Any:
    if name := {1: "round", 2: "floor", 3: "ceil", 5: "trunc"}.get(only(mode)):
        return call(name, x)
    # PyTorch rounds no ties away from zero, so that is composed, of steps that are exact.
    if not x[0].is_floating_point():
        return call("trunc", x)
    steps = [(2 * part).trunc().nan_to_num(0) for part in call("frac", x)]
    return call("add", call("trunc", x), steps)


def norm(x: Tensors, order: Any) -> Tensors:
    return [y.reshape(1) for y in call("norm", x, only(order))]


def unscale(grads: Tensors, found_inf: Tensor, inv_scale: Tensor) -> Tensors:
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found_inf, inv_scale)
    return [*grads, found_inf]


def adam_w(
    var: Tensor, m: Tensor, v: Tensor, grad: Tensor, step: Tensor, most: Tensor | None, **attrs: Any
) -> list[Any]:
    # PyTorch's kernel takes one dtype. With gradients of 16 bits, CANN's computes in float32 too.
    wide = most if most is None else most.to(var.dtype)
    maxima = [wide] if attrs["amsgrad"] and wide is not None else []
    torch._fused_adamw_([var], [grad.to(var.dtype)], [m], [v], maxima, [step.float() + 1], **attrs)
    return [var, m, v, wide if wide is None else wide.to(grad.dtype)]


_UNARY = (
    "Abs Acos Asin Atan Cos Cosh Erf Erfc Exp Expm1 Log Log10 Log1p Log2 Neg Reciprocal Sigmoid "
    "Sign Sin Sinh Sqrt Tan Tanh"
)
_BINARY = "Add Sub Mul Div Maximum Minimum"


def _each(names: str, suffix: str, mapped: Callable[[str], Mapped]) -> dict[str, Mapped]:
    mark = "_" * suffix.endswith("Inplace")
    return {f"Foreach{name}{suffix}": mapped(name.lower() + mark) for name in names.split()}


OPERATORS = {
    **_each(_UNARY, "", on_lists),
    **_each("ACos Log Zero", "Inplace", on_lists),
    **_each(_BINARY, "Scalar", lambda name: with_scalar(name, 1)),
    **_each("Sub Mul", "ScalarInplace", lambda name: with_scalar(name, 1)),
    **_each(_BINARY, "ScalarList", lambda name: on_lists(name, 1)),
    **_each("Mul Div Maximum Minimum Pow Lerp", "List", on_lists),
    **_each("Mul Div", "ListInplace", on_lists),
    **_each("Add Sub", "List", with_alpha),
    **_each("Add Sub", "ListInplace", with_alpha),
    **_each("Addcmul Addcdiv", "Scalar", lambda name: with_scalar(name, 3)),
    **_each("Addcmul Addcdiv", "List", lambda name: on_lists(name, 3)),
    **_each("Addcmul Addcdiv", "ScalarList", lambda name: on_lists(name, 3)),
    "ForeachLerpScalar": with_scalar("lerp", 2),
    "ForeachPowScalar": Mapped(lambda x, power: powers(x, only(power)), (1,), lists=True),
    "ForeachPowScalarList": Mapped(powers, (1,), lists=True),
    "ForeachPowScalarAndTensor": with_scalar("pow", 0),
    "ForeachCopy": Mapped(copy, typed=True, lists=True),
    "ForeachBinaryOp": Mapped(binary_op, lists=True),
    "ForeachRoundOffNumber": Mapped(round_off_number, (1,), lists=True),
    "ForeachNorm": Mapped(norm, (1,), lists=True),
    "ForeachNonFiniteCheckAndUnscale": Mapped(unscale, lists=True),
    "ApplyAdamWV2": Mapped(adam_w),
}
