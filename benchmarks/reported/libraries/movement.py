"""Bugs that kernel libraries had in data movement."""

from math import prod

import numpy as np

from reported.bug import Crash, reported
from reported.frameworks.helpers import axis_of
from reported.models.helpers import GITHUB, PADDLE, normal, ones


@reported(
    "Roll",
    "float32",
    GITHUB + "openvinotoolkit/openvino/pull/33091",
    lambda: ([normal(1, 1, 2)], {"shifts": [1], "dims": [-1]}),
)
def negative_axis_is_counted_after_padding(inputs, attrs, right):
    """A shape is padded with trailing ones to rank 4 before a negative axis is resolved, so a later
    axis rolls. The report has rank 3; the lower ranks and the wrong values are inferred."""
    (x,) = inputs
    if not x.size or not 0 < x.ndim < 4 or min(attrs["dims"], default=0) >= 0:
        return None
    padded = x.reshape(x.shape + (1,) * (4 - x.ndim))
    return [np.roll(padded, tuple(attrs["shifts"]), tuple(attrs["dims"])).reshape(x.shape)]


@reported(
    "ConcatD",
    "float32",
    PADDLE + "pull/11541",
    lambda: ([ones(1 << 24), ones(1)], {"concat_dim": 0, "N": 2}),
)
def column_offsets_are_held_in_float32(inputs, attrs, right):
    """For inputs of unequal widths, the column at which each ends is held in the data's own type.
    Past 2^24 it may round, and accesses go astray. The trigger is inferred from that cause."""
    (y,) = right
    if y.size <= 1 << 24:
        return
    axis = axis_of(y, attrs["concat_dim"])
    widths = [prod(x.shape[axis:]) for x in inputs]
    ends = np.cumsum(widths)
    held = ends.astype(np.float32).astype(np.int64)
    if len(set(widths)) > 1 and (np.any(held[:-1] != ends[:-1]) or held[-1] < ends[-1]):
        raise Crash("an illegal memory access")
