"""Sums of products, and operators that add up parts of their input."""

from dataclasses import replace
from functools import partial
from math import frexp, prod
from typing import Any

import numpy as np
import torch

from opcert.reference.arithmetic.combining import concatenate
from opcert.reference.arithmetic.precision import FLOAT64, Precision
from opcert.reference.arithmetic.real import Real, settled_later
from opcert.reference.primitives.contractions import Bilinear, contract, scaled_matmul
from opcert.reference.primitives.softmax import MOST_ERROR_OF_MAXIMUM
from opcert.reference.tracing.graph import COPIES, SCORING, SOFTMAXES, CannotFollow, Node
from opcert.reference.tracing.rules.freedoms.block_scales import with_scales_applied_later
from opcert.reference.tracing.rules.freedoms.operands import as_multiplied
from opcert.reference.tracing.rules.integers import exact_tensor, run_in_pytorch
from opcert.reference.tracing.rules.step import Step, rule
from opcert.specs.dtypes import Array

#: A sum that starts from a bias loses the bias's last bits as it grows, by up to this many u.
_BIAS_ROUNDINGS = 4


def is_scaled(node: Node) -> bool:
    """Whether a sum is then scaled, so that a kernel may scale its terms instead and round them."""
    scaling = node.goes_into(("mul", "div"), COPIES | {"add", "sub"})
    if scaling is None:
        return False
    for factor in (scaling.first, scaling.args["other"]):
        if not isinstance(factor, Node):
            is_power_of_two = abs(frexp(factor)[0]) == 0.5
            return not is_power_of_two
        if prod(factor.shape) < prod(scaling.shape):
            return True
    return False


def contracted(step: Step, bilinear: Bilinear, x: Node, y: Node, plus: Real | None = None) -> Real:
    """A sum of products, with what the steps before and after it let a kernel do.

    `bilinear` computes the sums from two plain arrays, as `np.matmul` does. `plus` is a bias.
    """
    node = step.node
    a, b = as_multiplied(step, x, y)
    if is_scaled(node) or node.goes_into(SOFTMAXES, SCORING):
        a = a.within_roundings(2)  # a rounded scale, and the product with it
    result = contract(bilinear, a, b, plus)
    if node.goes_into(("add", "sub")):
        result = _from_a_bias(result, bilinear, a, b)
    if bilinear is np.matmul:
        result = with_scales_applied_later(step, result, x, y)
    if x.comes_from(SOFTMAXES):
        result = result.open_where(
            _open_in_flash_attention(bilinear, a.value, b.value, step.precision)
        )
    return result


def _from_a_bias(result: Real, bilinear: Bilinear, a: Real, b: Real) -> Real:
    """Widen a sum that a kernel may start from the bias which a later step adds."""

    def settle() -> Any:
        lo, hi, open = result.settled()
        sizes = (np.nan_to_num(np.abs(side.value), posinf=0) for side in (a, b))
        error = _BIAS_ROUNDINGS * result.precision.u * bilinear(*sizes)
        return lo - error, hi + error, open

    return settled_later(result.value, result.precision, settle, result.open)


def _open_in_flash_attention(
    bilinear: Bilinear, weights: Array, v: Array, precision: Precision
) -> Any:
    """Where flash attention may skip a NaN or ∞ of weight 0, or overflow with weights of 1."""
    finite = np.isfinite(v)
    open = np.zeros((), bool)
    if not finite.all():
        open = bilinear((weights < precision.tiny).astype(float), (~finite).astype(float)) > 0
    sizes = np.where(finite, np.abs(v), 0) * np.exp(MOST_ERROR_OF_MAXIMUM)
    if sizes.sum() >= precision.max:
        open = open | (bilinear(np.ones(weights.shape), sizes) >= precision.max)
    return open


@rule("mm", "bmm", "mv", "dot")
def matmul(step: Step, x: Node, mat2: Any = None, vec: Any = None, tensor: Any = None) -> Real:
    """The schemas have three names for the second operand."""
    return contracted(step, np.matmul, x, mat2 or vec or tensor)


@rule("addmm", "baddbmm", "addmv")
def matmul_plus(step: Step, bias: Node, beta: float, alpha: float, **factors: Node) -> Real:
    x, y = factors.values()
    plus = None if beta == 0 else step.real(bias)
    if plus and beta != 1:
        plus = plus * step.factor(beta)
    if alpha == 1:
        return contracted(step, np.matmul, x, y, plus)
    a, b = as_multiplied(step, x, y)
    return scaled_matmul(a, b, step.factor(alpha), plus or a.lift(0))


def run_in_double(step: Step, names: tuple[str, ...], *arrays: Array, **changes: Any) -> Array:
    """What PyTorch gives for the step, with these arrays for the arguments of these names."""
    if step.precision.exact != FLOAT64:
        raise CannotFollow(f"aten.{step.node.op} in double")
    given = {
        name: torch.from_numpy(np.array(x, float)) for name, x in zip(names, arrays, strict=True)
    }

    def other(node: Node) -> torch.Tensor:
        tensor = exact_tensor(step, node)
        return tensor.double() if tensor.is_floating_point() else tensor

    if "dtype" in step.node.args:  # or else PyTorch would round the results into it
        changes["dtype"] = torch.float64
    return run_in_pytorch(step.node, other, **given, **changes)


@rule("convolution")
def convolution(step: Step, x: Node, weight: Node, bias: Node | None, **geometry: Any) -> Real:
    """Open: a weight that is not finite may meet padding, or be skipped there."""
    bilinear = partial(run_in_double, step, ("input", "weight"), bias=None)
    plus = step.real(bias).reshape(-1, *[1] * (len(x.shape) - 2)) if bias else None
    y = contracted(step, bilinear, x, weight, plus)
    if geometry["transposed"] or any(geometry["padding"]):
        return _open_in_channels(y, step.real(weight), geometry["transposed"], geometry["groups"])
    return y


def _open_in_channels(y: Real, weight: Real, transposed: bool, groups: int) -> Real:
    """Leave open each output channel that has a weight which is not finite."""
    marks = ~np.isfinite(weight.value).reshape(*weight.shape[:2], -1).all(-1)
    if transposed:
        marks = marks.reshape(groups, -1, marks.shape[1]).swapaxes(1, 2)
    return y.open_where(marks.any(-1).reshape(-1, *[1] * (y.ndim - 2)))


def added_up(step: Step, *names: str, **changes: Any) -> Real:
    """The bounds of an operator each of whose results is a sum of elements of these arguments.

    PyTorch says which elements, so the sums are bounded as a contraction with the number 1.
    """
    # The allowances for contractions do not hold for plain sums.
    precision = replace(step.precision, allowances=frozenset())
    parts = [step.real(step.node.args[name]) for name in names]
    flat: Real = concatenate([part.reshape(-1) for part in parts], 0)
    if is_scaled(step.node) or changes:  # the caller of a changed operator divides its sums
        flat = flat.within_roundings(2)
    ends = np.cumsum([part.size for part in parts])[:-1]

    def linear(terms: Array, factor: Array) -> Array:
        arrays = (x.reshape(p.shape) for x, p in zip(np.split(terms, ends), parts, strict=True))
        return np.asarray(run_in_double(step, names, *arrays, **changes) * factor)

    y = contract(linear, _at_precision(precision, flat), Real(1, precision))
    return _at_precision(step.precision, y)


def _at_precision(precision: Precision, x: Real) -> Real:
    if x.is_exact:
        return Real(x.value, precision, None, x.open)
    return settled_later(x.value, precision, x.settled, x.open)
