"""Bugs that kernel libraries had in pooling."""

import numpy as np

from reported.bug import reported
from reported.models.helpers import GITHUB, TORCH, changed, ones, wide
from reported.runtimes.helpers import ceil_div

WINDOWS = {
    "ksize": [1, 1, 1, 1],
    "strides": [1, 1, 2, 2],
    "padding_mode": "CALCULATED",
    "pads": [0, 0, 0, 0],
    "data_format": "NCHW",
    "global_pooling": False,
    "ceil_mode": False,
}


def image_axes(attrs):
    """The axes of height and width, each with its two pads."""
    axes = (attrs["data_format"].index(letter) for letter in "HW")
    return zip(axes, (attrs["pads"][:2], attrs["pads"][2:]), strict=True)


@reported(
    "MaxPoolV3",
    "float32",
    TORCH + "issues/45357",
    lambda: ([ones(1, 1, 2, 1)], WINDOWS | {"ceil_mode": True}),
)
def last_window_starts_past_the_image(inputs, attrs, right):
    """With ceil_mode, a last window that starts past the image is kept, and gives minus infinity.
    The report's axis has no padding, and the trigger is inferred to need that."""
    if not attrs["ceil_mode"] or attrs["padding_mode"] != "CALCULATED" or attrs["global_pooling"]:
        return None
    extra = [(0, 0)] * 4
    for axis, pads in image_axes(attrs):
        size, stride = inputs[0].shape[axis], attrs["strides"][axis]
        if not any(pads) and ceil_div(size - attrs["ksize"][axis], stride) * stride >= size:
            extra[axis] = (0, 1)
    if (0, 1) not in extra or not right[0].size:
        return None
    return [np.pad(right[0], extra, constant_values=-np.inf)]


@reported(
    "AvgPoolV2",
    "float32",
    GITHUB + "pytorch/executorch/pull/18616",
    lambda: ([ones(1, 1, 1, 1)], WINDOWS | {"exclusive": True, "divisor_override": 2}),
)
def exclusive_mean_ignores_the_given_divisor(inputs, attrs, right):
    """When padding is left out of the count, that count divides the sum even if a divisor is
    given."""
    if not attrs["exclusive"] or not attrs["divisor_override"]:
        return None
    count = 1
    for axis, (before, _) in image_axes(attrs):
        size, window, stride = inputs[0].shape[axis], attrs["ksize"][axis], attrs["strides"][axis]
        starts = np.arange(right[0].shape[axis]) * stride
        if attrs["global_pooling"]:
            window = size
        elif attrs["padding_mode"] == "CALCULATED":
            starts -= before
        elif attrs["padding_mode"] == "SAME":
            starts -= max(starts[-1] + window - size, 0) // 2
        inside = np.minimum(starts + window, size) - np.maximum(starts, 0)
        count = count * inside.reshape(-1, *[1] * (3 - axis))
    divisor = attrs["divisor_override"]
    return changed(right, count != divisor, wide(right[0]) * divisor / count)
