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

#: The extra error, in u·Σ|term|, of a sum whose accumulator starts from a bias and not from 0.
_BIAS_ROUNDINGS = 4


def is_scaled(node: Node) -> bool:
    """Whether a later step scales this sum, so that a kernel may scale its terms instead.

    The scale must be a Python number other than a power of two, or a tensor that is broadcast.
    """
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
    """A sum of products of x and y, widened for a kernel that fuses it with neighbouring steps.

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
    if x.comes_from(SOFTMAXES):  # attention's product of the weights with v
        result = result.open_where(
            _open_in_flash_attention(bilinear, a.value, b.value, step.precision)
        )
    return result


def _from_a_bias(result: Real, bilinear: Bilinear, a: Real, b: Real) -> Real:
    """Widens a sum to which a later step adds a bias, since a kernel may add the bias first."""

    def settle() -> Any:
        lo, hi, open = result.settled()
        sizes = (np.nan_to_num(np.abs(side.value), posinf=0) for side in (a, b))
        error = _BIAS_ROUNDINGS * result.precision.u * bilinear(*sizes)
        return lo - error, hi + error, open

    return settled_later(result.value, result.precision, settle, result.open)


def _open_in_flash_attention(
    bilinear: Bilinear, weights: Array, v: Array, precision: Precision
) -> Any:
    """Marks the results of weights @ v on which flash attention may differ without bound.

    It may skip a NaN or ∞ in v whose weight is 0. And it sums v before it normalises the weights,
    so each weight may be 1 or a little more, and that sum may overflow.
    """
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
    """beta·bias + alpha·(x @ y). With a beta of 0, the bias is ignored even if it is NaN."""
    x, y = factors.values()
    plus = None if beta == 0 else step.real(bias)
    if plus and beta != 1:
        plus = plus * step.factor(beta)
    if alpha == 1:
        return contracted(step, np.matmul, x, y, plus)
    a, b = as_multiplied(step, x, y)
    return scaled_matmul(a, b, step.factor(alpha), plus or a.lift(0))


def run_in_double(step: Step, names: tuple[str, ...], *arrays: Array, **changes: Any) -> Array:
    """Runs the step's operator in PyTorch in float64, with `arrays` for the arguments `names`.

    The other tensors get their exact values. `changes` replace further arguments, by name.
    """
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
    """Open: a NaN or ∞ weight, which a kernel may multiply by the padding's zeros, or skip."""
    bilinear = partial(run_in_double, step, ("input", "weight"), bias=None)
    plus = step.real(bias).reshape(-1, *[1] * (len(x.shape) - 2)) if bias else None
    y = contracted(step, bilinear, x, weight, plus)
    if geometry["transposed"] or any(geometry["padding"]):
        return _open_in_channels(y, step.real(weight), geometry["transposed"], geometry["groups"])
    return y


def _open_in_channels(y: Real, weight: Real, transposed: bool, groups: int) -> Real:
    """Leave open each output channel that has a weight which is not finite."""
    marks = ~np.isfinite(weight.value).reshape(*weight.shape[:2], -1).all(-1)
    # A transposed weight is (input channel, output channel of the group, ...).
    if transposed:
        marks = marks.reshape(groups, -1, marks.shape[1]).swapaxes(1, 2)
    return y.open_where(marks.any(-1).reshape(-1, *[1] * (y.ndim - 2)))


def added_up(step: Step, *names: str, **changes: Any) -> Real:
    """Bounds an operator whose results are sums of elements of the arguments `names`.

    Examples are scatter_add and cumsum. Only PyTorch knows which elements go into each sum. So the
    operator, times the number 1, is treated as a bilinear function, and gets a contraction's
    bounds.

    `changes` replace other arguments. A caller uses them to get plain sums, which it then divides.
    """
    # The allowances for contractions, such as TF32, do not apply to plain sums.
    precision = replace(step.precision, allowances=frozenset())
    parts = [step.real(step.node.args[name]) for name in names]
    flat: Real = concatenate([part.reshape(-1) for part in parts], 0)
    if is_scaled(step.node) or changes:  # a kernel may then scale each term instead
        flat = flat.within_roundings(2)
    ends = np.cumsum([part.size for part in parts])[:-1]

    def linear(terms: Array, factor: Array) -> Array:
        arrays = (x.reshape(p.shape) for x, p in zip(np.split(terms, ends), parts, strict=True))
        return np.asarray(run_in_double(step, names, *arrays, **changes) * factor)

    y = contract(linear, _at_precision(precision, flat), Real(1, precision))
    return _at_precision(step.precision, y)


def _at_precision(precision: Precision, x: Real) -> Real:
    """The same values and bounds, in a `Real` whose later steps use another precision."""
    if x.is_exact:
        return Real(x.value, precision, None, x.open)
    return settled_later(x.value, precision, x.settled, x.open)
