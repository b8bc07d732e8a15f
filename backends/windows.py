"""Converting the attributes of CANN's convolutions into the forms that frameworks take.

CANN is Huawei's toolkit for its NPUs. opcert's operators have CANN's names and attributes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opcert.specs.entry import Entry


class Geometry(NamedTuple):
    #: The permutations that take x and the filter to NCHW or NCDHW order, and y back to its format.
    x_order: list[int]
    filter_order: list[int]
    y_order: list[int]
    #: These three have an item for each spatial axis.
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[int, int]]


def geometry(
    entry: Entry, x: Sequence[int], filter: Sequence[int], attrs: Mapping[str, Any]
) -> Geometry:
    """A convolution's axis orders, strides, dilations and padding.

    `x` and `filter` are shapes. The entry gives each tensor's format, such as NHWC, which names its
    axes in order.
    """
    x_spec, filter_spec, *_, y_spec = entry.tensors
    channels_first = "NCHW" if len(x) == 4 else "NCDHW"
    x_order = [x_spec.format.index(axis) for axis in channels_first]
    filter_order = [filter_spec.format.index(axis) for axis in channels_first]
    y_order = [channels_first.index(axis) for axis in y_spec.format]

    strides, dilations, pads = [], [], []
    spatial_axes = zip(x_order[2:], filter_order[2:], strict=True)
    for i, (x_axis, filter_axis) in enumerate(spatial_axes):
        stride, dilation = attrs["strides"][x_axis], attrs["dilations"][x_axis]
        strides.append(stride)
        dilations.append(dilation)
        if attrs["pad_mode"] == "SPECIFIC":
            pads.append((attrs["pads"][2 * i], attrs["pads"][2 * i + 1]))
        else:
            window = (filter[filter_axis] - 1) * dilation + 1
            pads.append(_automatic_padding(attrs["pad_mode"], x[x_axis], window, stride))
    return Geometry(x_order, filter_order, y_order, strides, dilations, pads)


def _automatic_padding(mode: str, size: int, window: int, stride: int) -> tuple[int, int]:
    """The padding before and after an axis. The SAME modes give ceil(size / stride) windows."""
    if mode == "VALID":
        return 0, 0
    last_start = (size - 1) // stride * stride
    total = max(last_start + window - size, 0)
    less, more = total // 2, total - total // 2
    return (more, less) if mode == "SAME_LOWER" else (less, more)
