"""Variances, and the norms that are built on them. Their bounds are the built-in operators'."""

from math import prod
from typing import Any

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementary import sqrt
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.norms import inverse_root, normalised
from opcert.reference.primitives.reductions import moments
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step, axes_of, rule
from opcert.specs.dtypes import DType


@rule("var", "std", "var_mean", "std_mean")
def variance(step: Step, x: Node, dim: Any, correction: float | None) -> tuple[Real, Real]:
    """(variance or standard deviation, mean). The sum of squares is divided by n - correction.

    Open: n - correction is not positive.
    """
    axes = axes_of(dim, x)
    n = prod(x.shape[axis] for axis in axes)
    centre, y = moments(step.real(x), axes)
    divisor = n - (1 if correction is None else correction)
    if divisor != n:
        y = quotient(y * n, max(divisor, 0)).open_where(divisor <= 0)
    if step.node.op.startswith("std"):
        y = sqrt(y)
    return y, centre


def _normalised(
    x: Real,
    statistics: tuple[Real, Real],
    eps: float,
    gamma: Real | None,
    beta: Real | None,
    stored: DType,
) -> tuple[Any, ...]:
    """The three results of a norm: y, the mean, and rstd = 1 / √(variance + eps).

    `statistics` is (mean, variance). A kernel may round intermediates into the dtype `stored`.
    """
    centre, variance = statistics
    rstd = inverse_root(variance, eps)
    return lambda: normalised(x, centre, rstd, gamma, beta, stored), centre, rstd


def _shaped(step: Step, node: Node | None, *shape: int) -> Real | None:
    return step.real(node).reshape(shape) if node else None


@rule("native_layer_norm")
def layer_norm(
    step: Step, x: Node, normalized_shape: list[int], weight: Any, bias: Any, eps: float
) -> tuple[Any, ...]:
    real, axes = step.real(x), range(-len(normalized_shape), 0)
    gamma, beta = (step.real(node) if node else None for node in (weight, bias))
    return _normalised(real, moments(real, axes), eps, gamma, beta, step.node.dtype)


@rule("native_group_norm")
def group_norm(
    step: Step, x: Node, weight: Any, bias: Any, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Any, ...]:
    real = step.real(x).reshape(N, group, C // group, HxW)
    gamma, beta = (_shaped(step, node, group, C // group, 1) for node in (weight, bias))
    return _normalised(real, moments(real, (2, 3)), eps, gamma, beta, step.node.dtype)


@rule("native_batch_norm")
def batch_norm(
    step: Step,
    x: Node,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Any, ...]:
    real, rank = step.real(x), len(x.shape)
    shape = -1, *[1] * (rank - 2)
    if training:
        statistics = moments(real, (0, *range(2, rank)))
    else:
        statistics = step.real(running_mean).reshape(shape), step.real(running_var).reshape(shape)
    gamma, beta = (_shaped(step, node, *shape) for node in (weight, bias))
    return _normalised(real, statistics, eps, gamma, beta, step.node.dtype)
