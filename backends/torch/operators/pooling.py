"""Pooling. An NHWC image reaches PyTorch as a channels-last view.

A `Pooling` has the window's size and stride, and the padding `before` and `after` each axis. Its
*overhang* is the further padding that the last window of ceil_mode needs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped
from opcert.backends.spellings import Pooling
from opcert.backends.torch.composing import widened


def in_either_format(pool: Callable[..., Tensor]) -> Mapped:
    """Map an operator that takes NCHW or NHWC images onto `pool`, which takes only NCHW."""

    def function(x: Tensor, **attrs: Any) -> Tensor:
        channels = attrs["data_format"].index("C")
        x = x.movedim(channels, 1)
        return pool(x, Pooling.of(x.shape[2:], **attrs), **attrs).movedim(1, channels)

    return Mapped(function)


def takes_padding(pooling: Pooling) -> bool:
    """Whether PyTorch's pooling can add this padding: equal at both ends, at most half a window."""
    halves = zip(pooling.before, pooling.kernel, strict=True)
    return pooling.before == pooling.after and all(2 * pad <= size for pad, size in halves)


def padded(x: Tensor, pooling: Pooling, value: float) -> Tensor:
    (top, left), (bottom, right) = pooling.before, pooling.after
    return torch.constant_pad_nd(x, [left, right, top, bottom], value)


def with_overhang(x: Tensor, pooling: Pooling, value: float) -> Tensor:
    bottom, right = pooling.overhang
    return torch.constant_pad_nd(x, [0, right, 0, bottom], value)


def max_pool(x: Tensor, pooling: Pooling, ceil_mode: bool, **attrs: Any) -> Tensor:
    try:
        return _max_pool(x, pooling, ceil_mode)
    except RuntimeError as error:
        if "numeric_limits<integer_t>" not in str(error):
            raise
        limit = "a channels-last image with more pixels than its integer dtype can count"
        raise Unsupported(f"PyTorch's max_pool2d does not take {limit}") from None


def _max_pool(x: Tensor, pooling: Pooling, ceil_mode: bool) -> Tensor:
    kernel, stride = pooling.kernel, pooling.stride
    if takes_padding(pooling):
        return functional.max_pool2d(x, kernel, stride, pooling.before, ceil_mode=ceil_mode)
    least = -torch.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    return functional.max_pool2d(
        with_overhang(padded(x, pooling, least), pooling, least), kernel, stride
    )


def avg_pool(
    x: Tensor, pooling: Pooling, ceil_mode: bool, exclusive: bool, divisor_override: int, **_: Any
) -> Tensor:
    kernel, stride = pooling.kernel, pooling.stride
    if takes_padding(pooling):
        divisor = divisor_override or None
        return functional.avg_pool2d(
            x, kernel, stride, pooling.before, ceil_mode, not exclusive, divisor
        )

    # PyTorch has no average with such padding, so it is composed, in float32 as CANN's kernels are.
    def sums(image: Tensor, padding: float) -> Tensor:
        """The sum of each window, with the padding filled with the value `padding`."""
        image = with_overhang(padded(image, pooling, padding), pooling, 0)
        return functional.avg_pool2d(image, kernel, stride, divisor_override=1)

    wide = widened(x)
    ones = wide.new_ones(1, *x.shape[2:])
    # Each window's divisor is its number of elements. With `exclusive`, padding does not count.
    counts = divisor_override or sums(ones, padding=0 if exclusive else 1)
    return (sums(wide, 0) / counts).to(x.dtype)


OPERATORS = {"MaxPoolV3": in_either_format(max_pool), "AvgPoolV2": in_either_format(avg_pool)}
