"""Variances, and the norms that are built on them. Their bounds are the built-in operators'."""

from math import prod
from typing import Any

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementary import quotient, sqrt
from opcert.reference.primitives.norms import inverse_root, normalised
from opcert.reference.primitives.reductions import moments
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step, axes_of, rule


@rule("var", "std", "var_mean", "std_mean")
def variance(step: Step, x: Node, dim: Any, correction: float | None) -> tuple[Real, Real]:
    """Open: there are no more elements than the correction."""
    axes = axes_of(dim, x)
    n = prod(x.shape[axis] for axis in axes)
    centre, y = moments(step.real(x), axes)
    if (freedom := n - (1 if correction is None else correction)) != n:
        y = quotient(y * n, max(freedom, 0)).open_where(freedom <= 0)
    return sqrt(y) if step.node.op.startswith("std") else y, centre


def _normalised(
    step: Step, x: Real, statistics: tuple[Real, Real], eps: float, *affine: Real | None
) -> tuple[Any, ...]:
    """The result, the mean and the inverse of the standard deviation."""
    centre, rstd = statistics[0], inverse_root(statistics[1], eps)
    gamma, beta = affine
    return lambda: normalised(x, centre, rstd, gamma, beta, step.node.dtype), centre, rstd


def _shaped(step: Step, node: Node | None, *shape: int) -> Real | None:
    return step.real(node).reshape(shape) if node else None


@rule("native_layer_norm")
def layer_norm(
    step: Step, x: Node, normalized_shape: list[int], weight: Any, bias: Any, eps: float
) -> tuple[Any, ...]:
    real, axes = step.real(x), range(-len(normalized_shape), 0)
    affine = (step.real(node) if node else None for node in (weight, bias))
    return _normalised(step, real, moments(real, axes), eps, *affine)


@rule("native_group_norm")
def group_norm(
    step: Step, x: Node, weight: Any, bias: Any, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Any, ...]:
    real = step.real(x).reshape(N, group, C // group, HxW)
    affine = (_shaped(step, node, group, C // group, 1) for node in (weight, bias))
    return _normalised(step, real, moments(real, (2, 3)), eps, *affine)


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
    affine = (_shaped(step, node, *shape) for node in (weight, bias))
    return _normalised(step, real, statistics, eps, *affine)
