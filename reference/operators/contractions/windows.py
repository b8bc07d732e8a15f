"""The shapes and attributes that place the windows of a convolution."""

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

#: For each format of x, that of the filter.
FILTER_FORMATS = {"NCHW": "NCHW", "NHWC": "HWCN", "NCDHW": "NCDHW", "NDHWC": "DHWCN"}


def relaid(x: Any, source: str, target: str) -> Any:
    """x from one format into another, such as from NHWC into NCHW."""
    return x.transpose([source.index(axis) for axis in target])


def channels_first(layout: str) -> str:
    return "NC" + "DHW"[5 - len(layout) :]


def windows_of(x: Shape, filter: Shape, data_format: str, **attrs: Any) -> list[Windows]:
    """The windows along each spatial axis, from the shapes and attributes of a call."""
    names, pads = channels_first(data_format)[2:], attrs["pads"]
    axes = []
    for name, before, after in zip(names, pads[::2], pads[1::2], strict=True):
        at = data_format.index(name)
        taps = filter[FILTER_FORMATS[data_format].index(name)]
        axis = Windows(x[at], taps, attrs["strides"][at], attrs["dilations"][at], before, after)
        axes.append(_padded(axis, attrs["pad_mode"]))
    return axes


def _padded(axis: Windows, pad_mode: str) -> Windows:
    return axis if pad_mode == "SPECIFIC" else axis.padded_as(pad_mode)


def _fitted(axis: Windows) -> Windows:
    """With no more taps than fit in the padded input."""
    return replace(axis, taps=min(axis.taps, (axis.padded_size - 1) // axis.dilation + 1))


# Each triple is for depth, height and width. A 2D convolution takes the last two.
_TAPS = [(1, 1, 1), (3, 3, 3), (2, 3, 1), (3, 1, 2), (1, 2, 5), (1, 7, 7), (2, 4, 33)]
_TAPS += [(1, 300, 1), (2, 2, 300)]  # as for audio, and as state-space models use
_STRIDES = [(1, 1, 1), (2, 2, 2), (3, 1, 2), (1, 4, 3)]
_DILATIONS = [(1, 1, 1), (2, 2, 2), (2, 1, 3)]
_PADDINGS = ["none", "half", "uneven", "past the filter"]
_UNEVEN_PADS = [(1, 2), (2, 0), (0, 1)]
_MOST_PADDING = 255
#: A filter is made smaller until no case unfolds into more elements, or takes more products.
_MOST_UNFOLDED, _MOST_PRODUCTS = 1 << 21, 1 << 26
#: An element counts as this many, since a filter reads it several times.
_READS = 4
#: The batch, the channels in and out, and the depth, height and width. The last is a first layer.
_IN_MODELS = [
    (1, 64, 64, 2, 16, 16),
    (2, 128, 128, 2, 7, 7),
    (1, 256, 64, 1, 8, 8),
    (8, 32, 128, 2, 8, 9),
    (1, 3, 64, 2, 32, 32),
]


def convolutions(names: Sequence[str], pad_modes: Sequence[str]) -> Shapes:
    """x, a filter and a bias. The main shape is the batch, the channels, and x's sizes."""

    def form(shape: Shape, draw: Draw) -> Form:
        batch, ins, outs, *sizes = shape
        layout = layout_of(draw.entry)
        axes = [Windows(size) for size in sizes]
        groups, pad_mode = 1, "SPECIFIC"
        if not is_for_910(draw.entry):  # on that chip, a plain format means a pointwise filter
            axes, pad_mode = _axes(sizes, pad_modes, draw)
            groups, outs = draw.pick(
                "grouping", [(1, outs), (2, outs), (3, outs), (ins, ins), (ins, 2 * ins)]
            )
            ins, outs = rounded_up(ins, groups), rounded_up(outs, groups)
            axes = _affordable(axes, pad_mode, batch, ins, outs // groups)
        plain = channels_first(layout)
        x = Data((batch, ins, *sizes), (0, 1, *range(3, len(shape))))
        taps = [axis.taps for axis in axes]
        filter = Data((outs, ins // groups, *taps), (2, 1, *[OFF_AXIS] * len(taps)))
        order = [plain.index(axis) for axis in layout]
        filter_order = [plain.index(axis) for axis in FILTER_FORMATS[layout]]
        attrs = {
            "strides": [[1, 1, *(a.stride for a in axes)][i] for i in order],
            "pads": [pad for a in axes for pad in (a.before, a.after)],
            "dilations": [[1, 1, *(a.dilation for a in axes)][i] for i in order],
            "groups": groups,
            "pad_mode": pad_mode,
        }
        channels = Data((outs,), (2,))
        bias = channels if draw.given(2) else None
        scale = channels if draw.dtype == np.int8 else None
        inputs = [permuted(x, order), permuted(filter, filter_order), bias, scale]
        return Form(inputs + [None] * (len(draw.entry.inputs) - len(inputs)), attrs)

    rank = 3 + len(names)
    return Shapes(
        form,
        ranks=(rank, rank),
        empty=False,
        names=("batch", "in", "out", *names),
        cost=_cost,
        in_models=tuple(ModelShape(shape[:3] + shape[-len(names) :]) for shape in _IN_MODELS),
    )


def layout_of(entry: Entry) -> str:
    return entry.tensors[0].format


def _axes(sizes: Sequence[int], pad_modes: Sequence[str], draw: Draw) -> tuple[list[Windows], str]:
    asked = {"filter size": _TAPS, "stride": _STRIDES, "dilation": _DILATIONS}
    picks = (draw.pick(name, options)[-len(sizes) :] for name, options in asked.items())
    axes = [Windows(*numbers) for numbers in zip(sizes, *picks, strict=True)]
    # Dilated, a long filter would need more padding than CANN takes.
    axes = [replace(a, dilation=1) if a.reach > 2 * _MOST_PADDING else a for a in axes]
    padding, pad_mode = draw.pick("padding", _PADDINGS), draw.pick("pad_mode", pad_modes)
    if pad_mode == "SPECIFIC":
        for i, axis in enumerate(axes):
            amounts = {
                "none": (0, 0),
                "half": (axis.reach // 2,) * 2,
                "uneven": _UNEVEN_PADS[i],
                "past the filter": (axis.reach + i,) * 2,
            }
            before, after = (min(n, _MOST_PADDING) for n in amounts[padding])
            axes[i] = replace(axis, before=before, after=after)
    return axes, pad_mode


def _affordable(
    axes: list[Windows], pad_mode: str, batch: int, ins: int, outs: int
) -> list[Windows]:
    """With the widest filter and its padding halved, until the case costs little enough."""
    while True:
        axes = axes if pad_mode.startswith("SAME") else [_fitted(a) for a in axes]
        places = batch * prod(_padded(a, pad_mode).count for a in axes)
        terms = ins * prod(a.taps for a in axes)
        largest = max(places * terms, places * outs, terms * outs)
        cheap = largest <= _MOST_UNFOLDED and places * terms * outs <= _MOST_PRODUCTS
        a = max(axes, key=lambda axis: axis.taps + axis.before + axis.after)
        smaller = replace(a, taps=(a.taps + 1) // 2, before=a.before // 2, after=a.after // 2)
        if cheap or smaller == a:
            return axes
        axes[axes.index(a)] = smaller


def _cost(shape: Shape) -> int:
    batch, ins, outs, *sizes = shape
    places = batch * prod(sizes)
    return _READS * max(places * ins, places * outs, ins * outs, places * ins * outs // 64)
