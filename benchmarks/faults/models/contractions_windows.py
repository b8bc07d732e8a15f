"""2D convolutions that add one tap of the filter at a time, in NCHW."""

import numpy as np

from faults.hardware import F32
from faults.kernel import Fault, faulty, sound
from faults.models.contractions import tf32
from opcert.reports.records import Severity


def padding(x, filter, strides, pads, dilations, pad_mode, **attrs):
    """Before and after, for the height and the width."""
    if pad_mode in ("SPECIFIC", "VALID"):
        return np.reshape(pads, (2, 2)) * (pad_mode == "SPECIFIC")
    size, stride = np.array(x.shape[2:]), strides[2:]
    reach = (np.array(filter.shape[2:]) - 1) * dilations[2:] + 1
    total = np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
    return np.stack([total // 2, total - total // 2], 1)[
        :, :: -1 if pad_mode == "SAME_LOWER" else 1
    ]


def by_taps(x, filter, bias, attrs, mode="constant", sums=F32, skips=False):
    """If it `skips`, a tap that falls on padding adds nothing, whatever its weight."""
    pads, groups, dtype = padding(x, filter, **attrs), attrs["groups"], x.dtype
    inside = np.pad(np.ones(x.shape[2:], bool), pads)
    x = np.pad(x.astype(F32), [(0, 0), (0, 0), *pads], mode)
    weights = filter.astype(F32).reshape(groups, -1, *filter.shape[1:])
    y = None if bias is None else bias.astype(F32)[:, None, None]
    for tap in np.ndindex(filter.shape[2:]):
        axes = x.shape[2:], filter.shape[2:], tap, attrs["strides"][2:], attrs["dilations"][2:]
        at = [slice(t * d, n - (k - 1 - t) * d, s) for n, k, t, s, d in zip(*axes, strict=True)]
        seen = x[(..., *at)]
        term = weights[(..., *tap)] @ seen.reshape(len(x), groups, filter.shape[1], -1)
        term = term.reshape(len(x), -1, *seen.shape[2:])
        term = np.where(inside[tuple(at)], term, 0) if skips else term
        y = (term if y is None else y + term).astype(sums, copy=False)
    return y.astype(dtype)


@sound("Conv2DV2", "float16 float32")
def multiplies_its_padding(x, filter, bias, offset_w, **attrs):
    return by_taps(x, filter, bias, attrs)


@sound("Conv2DV2", "float32")
def skips_its_padding(x, filter, bias, offset_w, **attrs):
    return by_taps(x, filter, bias, attrs, skips=True)


@faulty("Conv2DV2", "float32", Fault.NARROW)
def tf32_with_many_channels(x, filter, bias, offset_w, **attrs):
    if filter.shape[1] >= 256 and filter[0, 0].size > 1:
        x, filter = tf32(x, nearest=True), tf32(filter, nearest=True)
    return by_taps(x, filter, bias, attrs)


@faulty("Conv2DV2", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def stores_its_sum_after_each_tap(x, filter, bias, offset_w, **attrs):
    return by_taps(x, filter, bias, attrs, sums=x.dtype)


@faulty("Conv2DV2", "float32", Fault.ATTRIBUTE)
def same_ignores_the_dilation_when_it_splits_the_padding(x, filter, bias, offset_w, **attrs):
    if attrs["pad_mode"] == "SAME_LOWER":
        total = padding(x, filter, **attrs).sum(1)
        before = padding(x, filter, **attrs | {"dilations": [1] * 4})[:, 0]
        attrs |= {"pad_mode": "SPECIFIC", "pads": np.stack([before, total - before], 1)}
    return by_taps(x, filter, bias, attrs)


@faulty("Conv2DV2", "float16", Fault.TAIL)
def wide_rows_repeat_the_edge_for_padding(x, filter, bias, offset_w, **attrs):
    return by_taps(x, filter, bias, attrs, "edge" if x.shape[3] > 4096 else "constant")


@faulty("Conv2DV2", "float32", Fault.RANK)
def depthwise_interleaves_its_multiplier(x, filter, bias, offset_w, **attrs):
    if filter.shape[1] == 1 and len(filter) == 2 * x.shape[1]:
        x, attrs["groups"] = np.tile(x, (1, 2, 1, 1)), len(filter)
    return by_taps(x, filter, bias, attrs)


@faulty("Conv2DV2", "float16", Fault.TAIL)
def groups_lose_a_tail_of_channels_in_the_last_tap(x, filter, bias, offset_w, **attrs):
    filter, whole = filter.copy(), filter.shape[1] // 16 * 16
    if attrs["groups"] > 1 and whole and filter[0, 0].size > 1:
        filter[:, whole:, -1, -1] = 0
    return by_taps(x, filter, bias, attrs)
