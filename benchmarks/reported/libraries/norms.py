"""Bugs that kernel libraries had in normalisations."""

from math import gcd

import numpy as np

from reported.bug import Crash, reported
from reported.frameworks.helpers import floats
from reported.models.helpers import GEMS, GITHUB, TT_METAL, normal, ones, wide
from reported.runtimes.helpers import LLAMA, ceil_div

EPSILON = {"epsilon": 1e-5}
TRAINING = EPSILON | {"momentum": 0.1, "is_training": True}


@reported(
    "AddRmsNorm",
    "float16",
    GITHUB + "flashinfer-ai/flashinfer/pull/636",
    lambda: ([ones(*shape, dtype=np.float16) for shape in ((1, 8), (1, 8), (8,))], EPSILON),
)
def row_buffer_follows_the_warp_sums(inputs, attrs, right):
    """Up to 1,024 threads each take a vector of up to 8 elements that divides the row. In shared
    memory the row comes after one float for each warp, so some counts of warps misalign it. The
    trigger is inferred from that cause; the report's row has 3,584 elements."""
    n = inputs[2].size
    if not inputs[0].size:
        return
    vector = gcd(n, 8)
    if ceil_div(min(n // vector, 1024), 32) % min(vector, 4):
        raise Crash("an address is misaligned")


@reported("RmsNorm", "float32", LLAMA + "pull/26708", lambda: ([ones(1, 33), ones(33)], EPSILON))
def short_last_group_drops_partial_sums(inputs, attrs, right):
    """Up to 1,024 threads, in groups of 32, each take an element, or four if that divides the row.
    Each lane of the last group fetches one group's sum, so if it has fewer lanes than there are
    groups, the later sums are lost. The trigger is inferred from that cause."""
    x, gamma = inputs
    vector = 1 if gamma.size % 4 else 4
    threads = min(gamma.size // vector, 1024)
    lanes = threads % 32
    if not x.size or not 0 < lanes < ceil_div(threads, 32):
        return None
    counted = wide(x.reshape(-1, gamma.size)[:, : lanes * 32 * vector])
    rstd = (((counted**2).sum(1) / gamma.size + attrs["epsilon"]) ** -0.5).reshape(right[1].shape)
    return [(wide(x) * rstd * wide(gamma)).astype(x.dtype), rstd.astype(right[1].dtype)]


@reported(
    "BatchNormV3",
    "float32",
    TT_METAL + "issues/55438",
    lambda: ([floats([1], [3]), ones(1), ones(1), ones(1), ones(1)], TRAINING),
)
def running_variance_is_biased(inputs, attrs, right):
    """In training, the running variance moves toward the batch's without the factor n/(n - 1)."""
    x, old = inputs[0], inputs[4]
    if not attrs["is_training"] or not attrs["momentum"] or x.size <= old.size:
        return None
    step = wide(right[2]) - (1 - attrs["momentum"]) * wide(old)
    right[2] = (right[2] - step * old.size / x.size).astype(right[2].dtype)
    return right


def rows_on_two_axes():
    x = normal(1, 2, 2)
    rstd = 1 / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    inputs = [ones(*x.shape), x, rstd, x.mean(2, keepdims=True), ones(2)]
    return inputs, {"output_mask": [True, True, True]}


@reported("LayerNormGradV3", "float32", GEMS + "issues/5392", rows_on_two_axes)
def rows_are_counted_on_first_axis_only(inputs, attrs, right):
    """All that follows the first axis is taken for one row. Where that is more than gamma has,
    gamma and its gradient are overrun. The crash also stands for the report's wrong gradients."""
    x, gamma = inputs[1], inputs[4]
    if x.ndim > 2 and x.size and x.size // len(x) > gamma.size and any(attrs["output_mask"]):
        raise Crash("an access is out of bounds")
