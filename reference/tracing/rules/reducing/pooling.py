"""Max pooling, average pooling, and the gradient of average pooling.

A *plane* is all the spatial positions of one channel. An array `windows` has an axis for each
spatial axis of the output, and a last axis with the flat positions in the plane of one window's
elements. -1 there stands for padding. `geometry` is ATen's other arguments, by name.
"""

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

    In PyTorch, a list of one number applies to all axes, and the default stride is the window size.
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
    """The `windows` of an adaptive pool. They differ in size, so short ones are filled with -1.

    Along an axis of n inputs and m outputs, output i covers ⌊i·n/m⌋ up to ⌈(i + 1)·n/m⌉.
    """
    rank = len(plane)
    windows = np.zeros((), int)
    inside = np.ones((), bool)
    for axis, (n, m) in enumerate(zip(plane, outputs, strict=True)):
        i = np.arange(m)[:, None]
        starts = i * n // m
        ends = ((i + 1) * n + m - 1) // m
        taken = starts + np.arange((ends - starts).max(initial=1))
        # Until the last line, there are `rank` axes for the outputs and then `rank` for a window.
        # This spatial axis fills one of each, and broadcasts along the others.
        others = tuple(k for k in range(2 * rank) if k % rank != axis)
        windows = windows * n + np.expand_dims(taken, others)
        inside = inside & np.expand_dims(taken < ends, others)
    return np.where(inside, windows, -1).reshape(*outputs, prod(windows.shape[rank:]))


def _rank(step: Step) -> int:
    """The number of spatial axes."""
    return 2 if "2d" in step.node.op else 3


def _rows(x: Real, windows: Array, padding: float) -> Real:
    """The elements of each window, along a new last axis, with the value `padding` at -1."""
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
        # The exact winner, and the first and last that a kernel may pick, as positions in the
        # plane.
        place, first, last = (
            np.take_along_axis(every, k[..., None], -1)[..., 0] for k in greatest_at(taken)
        )
        found = between(step, place, first, last)
        # Kernels differ on the index for a window that has a NaN, or nothing but -∞.
        is_ambiguous = ~(taken.value.max(-1) > -np.inf)
        return taken.lift(found).open_where(is_ambiguous) if is_ambiguous.any() else found

    return lambda: largest(_rows(step.unrounded(x), windows, -np.inf), -1), indices


@rule("avg_pool2d", "avg_pool3d")
def average_pool_(step: Step, x: Node, **geometry: Any) -> Real:
    grid = _grid(step, x, geometry)
    divisor = _divisors(grid, x, geometry)
    if step.is_alone:
        return average_pool(step.real(x), grid, divisor)
    # With a divisor of 1, PyTorch's operator gives the plain sums.
    return quotient(added_up(step, "self", divisor_override=1), divisor)


@rule("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(step: Step, x: Node, output_size: list[int]) -> Real:
    """The mean of each window.

    A kernel may scale each term, and may divide by each side of the window in turn. So each term is
    allowed two roundings for each axis, and one underflow.
    """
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
    """The gradient of an average pool: grad / divisor is added to every element of its window.

    Open: a kernel may add first and then divide, and that sum may overflow.
    """
    rank, dy = _rank(step), step.real(grad)
    terms = quotient(dy, divisor).within_roundings(rank)
    terms = terms.open_where(step.precision.overflows(dy.value * windows.shape[-1]))
    flat = terms.reshape(*grad.shape[:-rank], prod(grad.shape[-rank:]))
    repeated = flat.moved(lambda a: np.repeat(a, windows.shape[-1], -1))
    return total_into(repeated, windows.ravel(), prod(step.node.shape[-rank:]))
