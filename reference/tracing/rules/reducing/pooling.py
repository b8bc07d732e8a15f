"""The greatest and the mean of windows, and the gradient of the mean."""

from math import prod
from typing import Any

import numpy as np

from opcert.reference.arithmetic.combining import where
from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.reductions import largest, total, total_into
from opcert.reference.primitives.windows import Grid, Windows, average_pool, divisors, positions
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.integers import between
from opcert.reference.tracing.rules.reducing.along_axes import greatest_at
from opcert.reference.tracing.rules.reducing.contractions import added_up
from opcert.reference.tracing.rules.step import Step, Value, rule
from opcert.specs.dtypes import Array, Shape


def _grid(step: Step, x: Node, geometry: dict[str, Any]) -> Grid:
    """The windows along each spatial axis.

    In PyTorch, a list of one number holds for all axes, and no stride means the window's size.
    """
    rank = _rank(step)
    taps = np.broadcast_to(geometry["kernel_size"], rank)
    strides = np.broadcast_to(geometry["stride"] or taps, rank)
    dilations = np.broadcast_to(geometry.get("dilation", 1), rank)
    pads = np.broadcast_to(geometry["padding"], rank)
    axes = range(len(x.shape) - rank, len(x.shape))
    return {
        axis: Windows(x.shape[axis], n, stride, dilation, pad, pad, geometry["ceil_mode"])
        for axis, n, stride, dilation, pad in zip(axes, taps, strides, dilations, pads, strict=True)
    }


def _divisors(grid: Grid, x: Node, geometry: dict[str, Any]) -> int | Array:
    """What an average pool divides each window's sum by."""
    override: int | None = geometry["divisor_override"]
    return override or divisors(grid, len(x.shape), geometry["count_include_pad"])


def _adaptive_windows(plane: Shape, outputs: Shape) -> Array:
    """The flat positions in each window of an adaptive pool, with -1 for none, as in `positions`.

    Output i of m has the elements from ⌊i·n/m⌋ up to ⌈(i + 1)·n/m⌉.
    """
    rank = len(plane)
    windows = np.zeros((), int)
    inside = np.ones((), bool)
    for axis, (n, m) in enumerate(zip(plane, outputs, strict=True)):
        i = np.arange(m)[:, None]
        starts = i * n // m
        ends = ((i + 1) * n + m - 1) // m
        taken = starts + np.arange((ends - starts).max(initial=1))
        # The result has an axis for each of the outputs' and then for each of the window's.
        others = tuple(k for k in range(2 * rank) if k % rank != axis)
        windows = windows * n + np.expand_dims(taken, others)
        inside = inside & np.expand_dims(taken < ends, others)
    return np.where(inside, windows, -1).reshape(*outputs, prod(windows.shape[rank:]))


def _rank(step: Step) -> int:
    """The number of spatial axes."""
    return 2 if "2d" in step.node.op else 3


def _rows(x: Real, windows: Array, padding: float) -> Real:
    """The elements of each window, along a new last axis."""
    batch = x.shape[: 1 - windows.ndim]
    planes = (*batch, prod(x.shape[len(batch) :]))
    return where(windows < 0, padding, x.moved(lambda a: a.reshape(planes)[..., windows]))


@rule("max_pool2d_with_indices", "max_pool3d_with_indices", exact=True)
def max_pool(step: Step, x: Node, **geometry: Any) -> Any:
    return _greatest(step, x, positions(list(_grid(step, x, geometry).values())))


@rule("adaptive_max_pool2d", "adaptive_max_pool3d", exact=True)
def adaptive_max_pool(step: Step, x: Node, output_size: list[int]) -> Any:
    rank = _rank(step)
    return _greatest(step, x, _adaptive_windows(x.shape[-rank:], step.node.shape[-rank:]))


def _greatest(step: Step, x: Node, windows: Array) -> Any:
    """The greatest element of each window, and its flat position in its plane."""

    def indices() -> Value:
        taken = _rows(step.real(x), windows, -np.inf)
        every = np.broadcast_to(windows, taken.shape)
        place, first, last = (
            np.take_along_axis(every, k[..., None], -1)[..., 0] for k in greatest_at(taken)
        )
        found = between(step, place, first, last)
        # Kernels differ on which NaN they name, and on a window that has nothing but -∞.
        is_ambiguous = ~(taken.value.max(-1) > -np.inf)
        return taken.lift(found).open_where(is_ambiguous) if is_ambiguous.any() else found

    return lambda: largest(_rows(step.unrounded(x), windows, -np.inf), -1), indices


@rule("avg_pool2d", "avg_pool3d")
def average_pool_(step: Step, x: Node, **geometry: Any) -> Real:
    grid = _grid(step, x, geometry)
    divisor = _divisors(grid, x, geometry)
    if step.is_alone:
        return average_pool(step.real(x), grid, divisor)
    return quotient(added_up(step, "self", divisor_override=1), divisor)


@rule("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(step: Step, x: Node, output_size: list[int]) -> Real:
    """A kernel may scale each term, and may divide by each side of the window in turn."""
    rank = _rank(step)
    windows = _adaptive_windows(x.shape[-rank:], step.node.shape[-rank:])
    sums = total(_rows(step.real(x), windows, 0).within_roundings(2 * rank), -1)
    counts = (windows >= 0).sum(-1, keepdims=True)
    return quotient(sums, counts).within(np.multiply, counts, step.precision.underflow)


@rule("avg_pool2d_backward", "avg_pool3d_backward")
def average_pool_backward(step: Step, grad: Node, self: Node, **geometry: Any) -> Real:
    grid = _grid(step, self, geometry)
    return _spread_over_windows(
        step, grad, positions(list(grid.values())), _divisors(grid, self, geometry)
    )


@rule("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def adaptive_average_pool_backward(step: Step, grad: Node, self: Node) -> Real:
    rank = _rank(step)
    windows = _adaptive_windows(self.shape[-rank:], grad.shape[-rank:])
    return _spread_over_windows(step, grad, windows, (windows >= 0).sum(-1))


def _spread_over_windows(step: Step, grad: Node, windows: Array, divisor: int | Array) -> Real:
    """Each gradient is divided, and goes to every element of its window.

    Open: a kernel may add first and then divide, and that sum may overflow.
    """
    rank, dy = _rank(step), step.real(grad)
    terms = quotient(dy, divisor).within_roundings(rank)
    terms = terms.open_where(step.precision.overflows(dy.value * windows.shape[-1]))
    flat = terms.reshape(*grad.shape[:-rank], prod(grad.shape[-rank:]))
    repeated = flat.moved(lambda a: np.repeat(a, windows.shape[-1], -1))
    return total_into(repeated, windows.ravel(), prod(step.node.shape[-rank:]))
