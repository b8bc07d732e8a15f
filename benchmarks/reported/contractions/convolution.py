"""Bugs in convolutions."""

from typing import NamedTuple

import numpy as np

from reported.bug import Crash, reported
from reported.contractions.helpers import scrambled_where
from reported.models.helpers import GITHUB, MLX, TORCH, normal


class Axis(NamedTuple):
    """One spatial axis of a convolution."""

    size: int
    taps: int
    stride: int
    dilation: int
    #: The padding at each end.
    before: int
    after: int
    outputs: int

    def starts(self):
        """Where each window starts in the input without its padding."""
        return np.arange(self.outputs) * self.stride - self.before

    def ends(self):
        return self.starts() + (self.taps - 1) * self.dilation + 1


def convolution_of(x, filter, dtype=np.float32, **attrs):
    rank = len(x)
    plain = {
        "strides": [1] * rank,
        "pads": [0] * 2 * (rank - 2),
        "dilations": [1] * rank,
        "groups": 1,
        "data_format": "NCHW" if rank == 4 else "NCDHW",
        "offset_x": 0,
        "pad_mode": "SPECIFIC",
        "enable_hf32": False,
    }
    absent = [None] * (2 if rank == 4 else 4)
    return [normal(*x, dtype=dtype), normal(*filter, dtype=dtype, seed=1), *absent], plain | attrs


def axes_of(inputs, attrs, right):
    """The spatial axes by their letters, with the padding that the mode stands for."""
    layout, mode = attrs["data_format"], attrs["pad_mode"]
    window = inputs[1].shape[:-2] if layout.endswith("C") else inputs[1].shape[2:]
    axes = {}
    for i, letter in enumerate(letter for letter in layout if letter not in "NC"):
        at = layout.index(letter)
        size, outputs = inputs[0].shape[at], right[0].shape[at]
        stride, dilation = attrs["strides"][at], attrs["dilations"][at]
        total = max((outputs - 1) * stride + (window[i] - 1) * dilation + 1 - size, 0)
        before = (total + (mode == "SAME_LOWER")) // 2
        pads = attrs["pads"][2 * i : 2 * i + 2] if mode == "SPECIFIC" else (before, total - before)
        axes[letter] = Axis(size, window[i], stride, dilation, *pads, outputs)
    return axes


def along(letter, attrs, values):
    """`values`, laid along one axis of the output."""
    return values.reshape([-1 if name == letter else 1 for name in attrs["data_format"]])


@reported(
    "Conv2DV2",
    "float32",
    TORCH + "pull/18463",
    lambda: convolution_of((1, 4, 1, 1), (16, 2, 1, 1), groups=2),
)
def narrow_groups_after_the_first_are_wrong(inputs, attrs, right):
    """With fewer than 16 input channels to a group, and a multiple of 16 output channels, only the
    first group is right. That depthwise convolutions have a kernel of their own is inferred."""
    groups, at = attrs["groups"], attrs["data_format"].index("C")
    channels, outputs = inputs[0].shape[at], right[0].shape[at]
    if groups == 1 or channels // groups >= 16 or outputs % 16 or groups == channels == outputs:
        return None
    return scrambled_where(right, along("C", attrs, np.arange(outputs) >= outputs // groups))


@reported(
    "Conv2DV2",
    "float32",
    GITHUB + "modular/modular/issues/6712",
    lambda: convolution_of((1, 1, 1, 8), (1, 1, 1, 8), pads=[0, 0, 7, 7]),
)
def only_six_columns_allow_for_padding(inputs, attrs, right):
    """For an input with channels first, only the six output columns at each end check for padding.
    A window between them that reaches the padding reads other memory."""
    if attrs["data_format"] != "NCHW":
        return None
    width = axes_of(inputs, attrs, right)["W"]
    unchecked = (width.starts() < 0) | (width.ends() > width.size)
    unchecked[:6] = unchecked[-6:] = False
    return scrambled_where(right, unchecked)


@reported(
    "Conv2DV2",
    "float32",
    TORCH + "issues/90142",
    lambda: convolution_of((16, 1, 1, 1), (1, 1, 1, 1), pads=[0, 0, 1, 1]),
)
def large_batch_refuses_padding_as_long_as_filter(inputs, attrs, right):
    """A batch of 16 or more, with channels first and a filter of at most 16 by 16, goes to a kernel
    that refuses padding as long as the filter's side. That it takes no dilation is inferred."""
    if len(inputs[0]) < 16 or attrs["data_format"] != "NCHW" or not right[0].size:
        return
    axes = axes_of(inputs, attrs, right).values()
    if any(axis.taps > 16 or axis.dilation > 1 for axis in axes):
        return
    if any(max(axis.before, axis.after) >= axis.taps for axis in axes):
        raise Crash("the padding is refused")


@reported(
    "Conv3DV2",
    "float32",
    MLX + "issues/2038",
    lambda: convolution_of((1, 1, 2, 2, 2), (1, 1, 2, 2, 2), pads=[0, 1] * 3),
)
def padding_before_serves_for_both_ends(inputs, attrs, right):
    """Each axis gets as much padding after it as before it. That the wrong outputs are those whose
    windows reach beyond this is inferred."""
    beyond = False
    for letter, axis in axes_of(inputs, attrs, right).items():
        if axis.after > axis.before:
            beyond = beyond | along(letter, attrs, axis.ends() > axis.size + axis.before)
    return scrambled_where(right, beyond)


@reported(
    "Conv3DV2",
    "float16",
    GITHUB + "NVIDIA/cutlass/issues/3502",
    lambda: convolution_of((1, 1, 4, 1, 1), (1, 1, 2, 1, 1), np.float16, dilations=[1, 1, 2, 1, 1]),
)
def dilated_filter_has_gap_after_last_tap(inputs, attrs, right):
    """The filter's extent is taken as its taps times the dilation. The call fails if that makes the
    output shorter along some axis. The report holds for any dtype."""
    for axis in axes_of(inputs, attrs, right).values():
        room = axis.size + axis.before + axis.after - axis.taps * axis.dilation
        if axis.dilation > 1 and int(room / axis.stride) + 1 < axis.outputs:
            raise Crash("the output is too short")
