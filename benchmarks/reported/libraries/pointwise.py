"""Bugs that kernel libraries had in pointwise arithmetic and activations."""

import numpy as np

from reported.bug import Crash, reported
from reported.frameworks.helpers import axis_of, floats, if_different, spoil
from reported.models.helpers import GITHUB, TORCH, TT_METAL, ones


@reported("Atan2", "float32", TT_METAL + "issues/54241", lambda: ([floats(np.inf), floats(0)], {}))
def infinity_over_zero_is_taken_for_two_zeros(inputs, attrs, right):
    """The case for two zeros also catches an infinite y with a zero x, which then gives 0 or pi."""
    y, x = inputs
    caught = np.isinf(y) & (x == 0)
    if not caught.any():
        return None
    return spoil(right[0], caught, np.copysign(np.where(np.signbit(x), np.pi, 0), y))


@reported(
    "FloorMod", "float32", TORCH + "issues/24861", lambda: ([floats(2749682432), floats(36)], {})
)
def remainder_comes_from_rounded_quotient(inputs, attrs, right):
    """The remainder is a - b * floor(a / b) with each step rounded, which fails as the quotient
    grows. The formula is the one that the fix removed."""
    a, b = inputs
    return if_different(right[0], a - b * np.floor(a / b))


@reported(
    "SwiGlu",
    "float16",
    GITHUB + "flashinfer-ai/flashinfer/pull/5013",
    lambda: ([ones(1, 24, dtype=np.float16)], {"dim": -1}),
)
def second_half_is_misaligned(inputs, attrs, right):
    """Both halves of the last axis are read 8 elements at a time, but only the whole row is checked
    for that. A half of 4 more than a multiple of 8 passes, and its loads fault."""
    (x,) = inputs
    half = x.shape[-1] // 2
    if x.size and axis_of(x, attrs["dim"]) == x.ndim - 1 and half > 8 and half % 8 == 4:
        raise Crash("an address is misaligned")
