"""Pooling, which works on planes of shape (n, c, h, w) and takes one axis at a time."""

import numpy as np

from faults.hardware import F32
from faults.kernel import Fault, faulty, sound
from opcert.backends.spellings import Pooling
from opcert.reports.records import Severity


def planes(x, attrs):
    x = np.moveaxis(x, attrs["data_format"].index("C"), 1)
    return x, Pooling.of(x.shape[2:], **attrs)


def stored(y, x, attrs):
    return np.moveaxis(y, 1, attrs["data_format"].index("C")).astype(x.dtype)


def windows(x, pooling, k, padding, overhang):
    """With a last axis for the windows along spatial axis k."""
    for ends, value in (
        ((pooling.before[k], pooling.after[k]), padding),
        ((0, pooling.overhang[k]), overhang),
    ):
        if any(ends):
            before, after = (
                np.full((*x.shape[: 2 + k], n, *x.shape[3 + k :]), value, x.dtype) for n in ends
            )
            x = np.concatenate([before, x, after], 2 + k)
    every = np.lib.stride_tricks.sliding_window_view(x, pooling.kernel[k], 2 + k)
    return every[(*[slice(None)] * (2 + k), slice(None, None, pooling.stride[k]))]


def reduced(combine, x, pooling, padding=0, overhang=None):
    for k in (1, 0):
        x = combine(windows(x, pooling, k, padding, padding if overhang is None else overhang), -1)
    return x


def greatest(x, attrs, combine=np.max, padding=None, placed=lambda pooling: pooling):
    image, pooling = planes(x if x.dtype.kind in "iu" else x.astype(F32), attrs)
    if padding is None:
        padding = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    return stored(reduced(combine, image, placed(pooling), padding), x, attrs)


@sound("MaxPoolV3", "float16 int64")
def max_of_rows_then_columns(x, **attrs):
    return greatest(x, attrs)


@faulty("MaxPoolV3", "float16", Fault.NONFINITE)
def max_pads_with_the_least_finite_number(x, **attrs):
    return greatest(x, attrs, padding=np.finfo(x.dtype).min)


@faulty("MaxPoolV3", "float16", Fault.NONFINITE)
def max_drops_nan_in_a_long_window(x, **attrs):
    return greatest(
        x, attrs, lambda w, axis: (np.fmax if w.shape[-1] > 64 else np.maximum).reduce(w, axis)
    )


@faulty("MaxPoolV3", "float16", Fault.ATTRIBUTE)
def max_puts_the_odd_pad_of_same_first(x, **attrs):
    def placed(pooling):
        swapped = pooling._replace(before=pooling.after, after=pooling.before)
        return swapped if attrs["padding_mode"] == "SAME" else pooling

    return greatest(x, attrs, placed=placed)


@faulty("MaxPoolV3", "float16", Fault.TAIL)
def max_drops_the_last_of_a_window_longer_than_a_tile(x, **attrs):
    def combine(w, axis):
        return w[..., : w.shape[-1] - (w.shape[-1] > 256 and w.shape[-1] % 2)].max(axis)

    return greatest(x, attrs, combine)


@faulty("MaxPoolV3", "int64", Fault.NARROW, severity=Severity.GROSS)
def max_compares_in_double(x, **attrs):
    def combine(w, axis):
        return np.take_along_axis(w, w.astype(float).argmax(axis)[..., None], axis)[..., 0]

    return greatest(x, attrs, combine)


def divisors(image, pooling, attrs, overhang=0):
    ones, counted = np.ones((1, 1, *image.shape[2:]), F32), not attrs["exclusive"]
    down = windows(ones[..., :1], pooling, 0, counted, overhang).sum(-1)
    across = windows(ones[..., :1, :], pooling, 1, counted, overhang).sum(-1)
    return F32(attrs["divisor_override"]) or down * across


def average(x, attrs, total=np.sum, divide=np.divide, overhang=0):
    image, pooling = planes(x.astype(F32), attrs)
    sums = reduced(total, image, pooling)
    return stored(divide(sums, divisors(image, pooling, attrs, overhang)), x, attrs)


@sound("AvgPoolV2", "float16 float32")
def average_times_a_reciprocal(x, **attrs):
    return average(x, attrs, divide=lambda sums, n: sums * (1 / n))


@sound("AvgPoolV2", "float16 float32")
def average_adds_in_turn_from_the_end(x, **attrs):
    return average(x, attrs, lambda w, axis: w[..., ::-1].cumsum(axis)[..., -1])


@sound("AvgPoolV2", "float16 float32")
def average_scales_each_term_first(x, **attrs):
    image, pooling = planes(x.astype(F32), attrs)
    both = windows(windows(image, pooling, 0, 0, 0), pooling, 1, 0, 0)
    scales = np.asarray(1 / divisors(image, pooling, attrs))[..., None, None]
    return stored((both * scales).sum((-2, -1)), x, attrs)


@faulty("AvgPoolV2", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def average_stores_the_sum_of_each_row(x, **attrs):
    def total(w, axis):
        return w.sum(axis).astype(x.dtype).astype(F32) if w.shape[-1] > 8 else w.sum(axis)

    return average(x, attrs, total)


@faulty("AvgPoolV2", "float16", Fault.NARROW)
def average_keeps_its_reciprocal_in_16_bits(x, **attrs):
    return average(x, attrs, divide=lambda sums, n: sums * (1 / n).astype(x.dtype))


@faulty("AvgPoolV2", "float32", Fault.ATTRIBUTE)
def average_counts_what_ceil_mode_adds(x, **attrs):
    return average(x, attrs, overhang=not attrs["exclusive"])


@faulty("AvgPoolV2", "float32", Fault.ATTRIBUTE)
def global_average_ignores_the_divisor(x, **attrs):
    return average(x, attrs | ({"divisor_override": 0} if attrs["global_pooling"] else {}))


@faulty("AvgPoolV2", "float32", Fault.NARROW)
def average_subtracts_running_sums(x, **attrs):
    def total(w, axis):
        sums = w.sum(axis)
        if w.shape[-1] < 8 or not np.isfinite(sums).all():
            return sums
        before = (sums.cumsum(-1) - sums).astype(F32)
        return (before + sums) - before

    return average(x, attrs, total)
