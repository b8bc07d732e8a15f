"""CANN's attributes of a convolution, in the terms that frameworks use."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opcert.specs.entry import Entry


class Geometry(NamedTuple):
    #: The permutations that put the channels of x and of the filter first, and those of y back.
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
    """`x` and `filter` are shapes."""
    plain, mode = "NCHW" if len(x) == 4 else "NCDHW", attrs["pad_mode"]
    x_order, filter_order = ([t.format.index(axis) for axis in plain] for t in entry.tensors[:2])
    strides, dilations = (
        [attrs[name][a] for a in x_order[2:]] for name in ("strides", "dilations")
    )
    pads = list(zip(attrs["pads"][::2], attrs["pads"][1::2], strict=True))
    for i, (stride, dilation) in enumerate(zip(strides, dilations, strict=True)):
        size, taps = x[x_order[2 + i]], filter[filter_order[2 + i]]
        last_start = (size - 1) // stride * stride
        total = 0 if mode == "VALID" else max(last_start + (taps - 1) * dilation + 1 - size, 0)
        if mode != "SPECIFIC":
            less, more = total // 2, total - total // 2
            pads[i] = (more, less) if mode == "SAME_LOWER" else (less, more)
    y_order = [plain.index(axis) for axis in entry.tensors[-1].format]
    return Geometry(x_order, filter_order, y_order, strides, dilations, pads)
