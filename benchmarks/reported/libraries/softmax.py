"""Bugs that kernel libraries had in softmaxes and losses."""

import numpy as np

from reported.bug import Crash, reported
from reported.frameworks.helpers import floats, ints, memory_at
from reported.models.helpers import GITHUB, TORCH, changed, normal, wide


@reported(
    "SoftmaxV2",
    "float32",
    GITHUB + "m0at/rvllm/pull/1",
    lambda: ([floats(-200, -201)], {"axes": [-1], "half_to_float": False, "dim": -1}),
)
def idle_lanes_raise_the_maximum_to_zero(inputs, attrs, right):
    """A row of fewer than 32 leaves lanes of its warp idle, and they put 0 into the maximum. The
    values that show it are inferred: in a row far below zero the exponentials vanish."""
    (x,) = inputs
    if not x.ndim or not x.size or x.shape[-1] >= 32:
        return None
    if {axis % x.ndim for axis in attrs.get("axes", [attrs.get("dim", -1)])} != {x.ndim - 1}:
        return None
    negative = x.max(-1, keepdims=True) < 0
    if not negative.any():
        return None
    terms = np.exp(x)
    return changed(right, negative, terms * (1 / terms.sum(-1, keepdims=True)))


def softmax_with_gaps():
    y = floats([0.25, 0.5, 0.5], [0.75, 0.125, 0.125], [0.75, 0.5, 0.5])[::2]
    return [y, normal(2, 3)], {"axes": [0]}


@reported("SoftmaxGrad", "float32", TORCH + "pull/139740", softmax_with_gaps, strided=True)
def saved_softmax_is_read_as_contiguous(inputs, attrs, right):
    """The gradient is made contiguous first, but the softmax is read as if it already were."""
    y, dy = inputs
    if not y.size or y.flags.c_contiguous or len(attrs["axes"]) != 1:
        return None
    misread, dy = wide(memory_at(y, np.arange(y.size).reshape(y.shape))), wide(dy)
    total = (misread * dy).sum(attrs["axes"][0], keepdims=True)
    return changed(right, True, misread * (dy - total))


@reported(
    "NLLLoss",
    "float32",
    TORCH + "issues/15508",
    lambda: ([floats([-1, -2]), ints([255]), None], {"reduction": "none", "ignore_index": 255}),
)
def unreduced_loss_refuses_ignored_target(inputs, attrs, right):
    """Without a reduction, a matrix's target past the last class is refused even though it is the
    one to ignore. The trigger is inferred from one case, which has 255 and three classes."""
    x, target, _ = inputs
    if attrs["reduction"] == "none" and x.ndim == 2 and np.any(target >= x.shape[1]):
        raise Crash("a target is out of bounds")
