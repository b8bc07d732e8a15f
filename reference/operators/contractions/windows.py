"""The shapes of a convolution, and the attributes that place its windows.

A *window* is the part of x from which one result is summed, and the filter has one *tap* for each
place in it. A *format* names a tensor's axes in order: N for the batch, C for the channels, and D,
H and W for depth, height and width. In a filter, N is the output channels.

A `Windows` record describes one spatial axis: x's size, the taps, the stride, the dilation, and the
padding `before` and `after`. Its `reach` is how far a dilated window extends, and its `count` is
the output's size. In names, `layout` is a format, and `ins` and `outs` are numbers of channels.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from opcert.reference import Data, Draw, Form, Shapes
from opcert.reference.domain.forms import OFF_AXIS, ModelShape
from opcert.reference.operators.contractions.matrices import permuted
from opcert.reference.operators.shared.cann import is_for_910
from opcert.reference.operators.shared.shapes import rounded_up
from opcert.reference.primitives.windows import Windows
from opcert.specs.dtypes import Shape
from opcert.specs.entry import Entry

#: The positions of the inputs after x and the filter. Only Conv3DV2 has a scale.
BIAS, SCALE = 2, 3
#: For each format of x, that of the filter.
FILTER_FORMATS = {"NCHW": "NCHW", "NHWC": "HWCN", "NCDHW": "NCDHW", "NDHWC": "DHWCN"}


def relaid(x: Any, source: str, target: str) -> Any:
    """x, transposed from the format `source` into `target`, such as from NHWC into NCHW."""
    return x.transpose([source.index(axis) for axis in target])


def layout_of(entry: Entry) -> str:
    """The format of x."""
    return entry.tensors[0].format


def spatial_axes(layout: str) -> str:
    return "HW" if len(layout) == 4 else "DHW"


def channels_first(layout: str) -> str:
    return "NC" + spatial_axes(layout)


def windows_of(x: Shape, filter: Shape, data_format: str, **attrs: Any) -> list[Windows]:
    """The windows along each spatial axis, from the shapes and attributes of a call."""
    pads = attrs["pads"]
    axes = []
    for name, before, after in zip(spatial_axes(data_format), pads[::2], pads[1::2], strict=True):
        at = data_format.index(name)
        taps = filter[FILTER_FORMATS[data_format].index(name)]
        axis = Windows(x[at], taps, attrs["strides"][at], attrs["dilations"][at], before, after)
        axes.append(_padded(axis, attrs["pad_mode"]))
    return axes


def _padded(axis: Windows, pad_mode: str) -> Windows:
    """The axis with the padding that `pad_mode` gives. SPECIFIC keeps the padding that it has."""
    return axis if pad_mode == "SPECIFIC" else axis.padded_as(pad_mode)


def _fitted(axis: Windows) -> Windows:
    """The axis, with its taps reduced if needed so that one window fits in the padded input."""
    return replace(axis, taps=min(axis.taps, (axis.padded_size - 1) // axis.dilation + 1))


# Each triple is for depth, height and width. A 2D convolution takes the last two.
_TAPS = [(1, 1, 1), (3, 3, 3), (2, 3, 1), (3, 1, 2), (1, 2, 5), (1, 7, 7), (2, 4, 33)]
_TAPS += [(1, 300, 1), (2, 2, 300)]  # as for audio, and as state-space models use
_STRIDES = [(1, 1, 1), (2, 2, 2), (3, 1, 2), (1, 4, 3)]
_DILATIONS = [(1, 1, 1), (2, 2, 2), (2, 1, 3)]
_PADDINGS = ["none", "half", "uneven", "past the filter"]
#: For "uneven": the padding before and after each spatial axis.
_UNEVEN_PADS = [(1, 2), (2, 0), (0, 1)]
#: The most padding that CANN takes on one side.
_MOST_PADDING = 255
#: Limits on the work of the reference, which computes a convolution as a matrix product (im2col):
#: the elements in each of the three matrices, and the multiplications.
_MOST_UNFOLDED, _MOST_PRODUCTS = 1 << 21, 1 << 26
#: In the cost of a shape, an element counts this many times, since several windows read it.
_READS = 4
#: This many products cost as much as one element.
_PRODUCTS_IN_AN_ELEMENT = 64
#: Main shapes from real models: (batch, input channels, output channels, depth, height, width). The
#: last is a network's first layer.
_IN_MODELS = [
    (1, 64, 64, 2, 16, 16),
    (2, 128, 128, 2, 7, 7),
    (1, 256, 64, 1, 8, 8),
    (8, 32, 128, 2, 8, 9),
    (1, 3, 64, 2, 32, 32),
]


def convolutions(names: Sequence[str], pad_modes: Sequence[str]) -> Shapes:
    """The shape family of a convolution whose spatial axes have these names.

    The main shape is (batch, input channels, output channels, the spatial sizes of x...).
    """

    def form(shape: Shape, draw: Draw) -> Form:
        batch, ins, outs, *sizes = shape
        batch_axis, in_axis, out_axis, *size_axes = range(len(shape))
        if is_for_910(draw.entry):  # on that chip, these formats take only a filter of one tap
            axes = [Windows(size) for size in sizes]
            groups, pad_mode = 1, "SPECIFIC"
        else:
            axes, pad_mode = _draw_windows(sizes, pad_modes, draw)
            # Each option is (groups, output channels). The last two are depthwise convolutions.
            groups, outs = draw.pick(
                "grouping", [(1, outs), (2, outs), (3, outs), (ins, ins), (ins, 2 * ins)]
            )
            ins, outs = rounded_up(ins, groups), rounded_up(outs, groups)
            axes = _affordable(axes, pad_mode, batch, ins, outs // groups)

        # Everything is made with the channels first, and then put in the entry's formats.
        taps = [axis.taps for axis in axes]
        x = Data((batch, ins, *sizes), along=(batch_axis, in_axis, *size_axes))
        filter = Data(
            (outs, ins // groups, *taps), along=(out_axis, in_axis, *[OFF_AXIS] * len(taps))
        )
        strides = [1, 1, *(axis.stride for axis in axes)]
        dilations = [1, 1, *(axis.dilation for axis in axes)]
        layout = layout_of(draw.entry)
        x_order = [channels_first(layout).index(name) for name in layout]
        filter_order = [channels_first(layout).index(name) for name in FILTER_FORMATS[layout]]
        attrs = {
            "strides": [strides[i] for i in x_order],
            "pads": [pad for axis in axes for pad in (axis.before, axis.after)],
            "dilations": [dilations[i] for i in x_order],
            "groups": groups,
            "pad_mode": pad_mode,
        }

        per_channel = Data((outs,), along=(out_axis,))
        bias = per_channel if draw.given(BIAS) else None
        scale = per_channel if draw.dtype == np.int8 else None
        inputs = [permuted(x, x_order), permuted(filter, filter_order), bias, scale]
        offsets = [None] * (len(draw.entry.inputs) - len(inputs))  # no case has them
        return Form([*inputs, *offsets], attrs)

    rank = 3 + len(names)
    return Shapes(
        form,
        ranks=(rank, rank),
        empty=False,
        names=("batch", "in", "out", *names),
        cost=_cost,
        in_models=tuple(ModelShape(shape[:3] + shape[-len(names) :]) for shape in _IN_MODELS),
    )


def _draw_windows(
    sizes: Sequence[int], pad_modes: Sequence[str], draw: Draw
) -> tuple[list[Windows], str]:
    """Pick the filter size, stride, dilation and padding. Returns the windows, and the pad_mode."""
    rank = len(sizes)
    taps = draw.pick("filter size", _TAPS)[-rank:]
    strides = draw.pick("stride", _STRIDES)[-rank:]
    dilations = draw.pick("dilation", _DILATIONS)[-rank:]
    padding = draw.pick("padding", _PADDINGS)
    pad_mode = draw.pick("pad_mode", pad_modes)
    axes = []
    for i, size in enumerate(sizes):
        axis = Windows(size, taps[i], strides[i], dilations[i])
        if axis.reach > 2 * _MOST_PADDING:  # it would need more padding than CANN takes
            axis = replace(axis, dilation=1)
        if pad_mode == "SPECIFIC":
            before, after = {
                "none": (0, 0),
                "half": (axis.reach // 2, axis.reach // 2),
                "uneven": _UNEVEN_PADS[i],
                "past the filter": (axis.reach + i, axis.reach + i),
            }[padding]
            axis = replace(axis, before=min(before, _MOST_PADDING), after=min(after, _MOST_PADDING))
        axes.append(axis)
    return axes, pad_mode


def _affordable(
    axes: list[Windows], pad_mode: str, batch: int, ins: int, outs: int
) -> list[Windows]:
    """The windows, reduced until the reference's work is within its limits.

    Each round halves the taps and the padding of the axis that has most of them. `outs` is the
    output channels of one group.
    """
    while True:
        if not pad_mode.startswith("SAME"):  # those modes pad until any filter fits
            axes = [_fitted(axis) for axis in axes]
        # The reference multiplies a (windows, terms) matrix by a (terms, outs) one.
        windows = batch * prod(_padded(axis, pad_mode).count for axis in axes)
        terms = ins * prod(axis.taps for axis in axes)
        largest_matrix = max(windows * terms, windows * outs, terms * outs)
        if largest_matrix <= _MOST_UNFOLDED and windows * terms * outs <= _MOST_PRODUCTS:
            return axes
        widest = max(axes, key=lambda axis: axis.taps + axis.before + axis.after)
        halved = replace(
            widest, taps=(widest.taps + 1) // 2, before=widest.before // 2, after=widest.after // 2
        )
        if halved == widest:
            return axes
        axes[axes.index(widest)] = halved


def _cost(shape: Shape) -> int:
    """How many elements a main shape counts as, for a filter of one tap.

    It follows the largest of four things: x, the output, the filter, and the multiplications.
    """
    batch, ins, outs, *sizes = shape
    places = batch * prod(sizes)
    arithmetic = places * ins * outs // _PRODUCTS_IN_AN_ELEMENT
    return _READS * max(places * ins, places * outs, ins * outs, arithmetic)
