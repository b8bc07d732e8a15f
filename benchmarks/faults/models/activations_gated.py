"""Gated linear units, which walk over two halves of a tensor together."""

import numpy as np

from faults.hardware import F32, as_if_contiguous
from faults.kernel import Fault, faulty, sound
from faults.models.activations import gelu, gelu_slope, logistic, silu_slope, widened
from opcert.reports.records import Severity

FORMS = ("none", "tanh")


def as_rows(x, dim):
    """Each row holds a first half and then a second."""
    return x.reshape(int(np.prod(x.shape[: dim % x.ndim])), int(np.prod(x.shape[dim:])))


def half_shape(x, dim):
    return np.split(x, 2, dim)[0].shape


def silu(x):
    return x / (1 + np.exp(-x))


@faulty("SwiGlu", "float16", Fault.TAIL)
@widened
def second_half_starts_on_a_block_in_long_rows(x, dim):
    rows = as_rows(x, dim)
    n = rows.shape[1] // 2
    start = n - n % 16 if n > 4096 else n
    return (silu(rows[:, :n]) * rows[:, start : start + n]).reshape(half_shape(x, dim))


@faulty("SwiGlu", "float16", Fault.OVERFLOW)
def exponential_in_half(x, dim):
    a, b = np.split(x, 2, dim)
    e = np.exp(-a.astype(F32))
    return (a / (1 + np.where(e > 65504, np.inf, e)) * b).astype(x.dtype)


@faulty("GLU", "bfloat16", Fault.LAYOUT, strided=True)
def halves_of_a_view_are_read_as_dense(x, dim):
    dense = as_if_contiguous(x) if x.size and x.strides[-1] == x.itemsize and min(x.strides) else x
    a, b = np.split(dense.astype(F32), 2, dim)
    return (a * logistic(b)).astype(x.dtype)


@faulty("GeGluV2", "float16", Fault.ATTRIBUTE)
@widened
def left_is_ignored_in_the_erf_form_off_the_last_axis(x, dim, approximate, activate_left):
    left = activate_left and (approximate or dim % x.ndim == x.ndim - 1)
    a, b = np.split(x, 2, dim)[:: -1 if left else 1]
    activated = gelu(b, FORMS[approximate])
    return [a * activated, activated]


@faulty("SwiGluGrad", "bfloat16", Fault.SIZE)
@widened
def rows_past_a_16_bit_count_are_lost(dy, x, dim):
    a, b = np.split(x, 2, dim)
    dx = as_rows(np.concatenate([dy * (b * silu_slope(a)), dy * silu(a)], dim), dim)
    dx[65535:] = 0
    return dx.reshape(x.shape)


@faulty("GLUGrad", "float16", Fault.NARROW, severity=Severity.SPECIAL_VALUES)
def gradient_from_a_rounded_sigmoid(dy, x, dim):
    a, b = np.split(x.astype(F32), 2, dim)
    s = logistic(b)
    rest = 1 - s.astype(x.dtype).astype(F32)
    return np.concatenate([dy * s, dy * s * a * rest], dim).astype(x.dtype)


@sound("SwiGlu", "float16")
def activation_is_stored_first(x, dim):
    a, b = np.split(x, 2, dim)
    return silu(a.astype(F32)).astype(x.dtype) * b


@sound("SwiGluGrad", "bfloat16")
@widened
def gradient_meets_the_sigmoid_first(dy, x, dim):
    a, b = np.split(x, 2, dim)
    s = logistic(a)
    return np.concatenate([dy * s * (1 + a * (1 - s)) * b, dy * s * a], dim)


@sound("GeGluGradV2", "float16")
def steps_of_automatic_differentiation(dy, x, activated, dim, approximate, activate_left):
    order = -1 if activate_left else 1
    a, b = np.split(x, 2, dim)[::order]
    second = (dy * a).astype(F32) * gelu_slope(b.astype(F32), FORMS[approximate])
    return np.concatenate([dy * activated, second.astype(x.dtype)][::order], dim)
