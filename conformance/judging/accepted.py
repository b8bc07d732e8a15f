"""The reference's judgement as plain arrays, for a harness that cannot call the reference."""

import numpy as np

from opcert.reference.acceptance.expected import AnyOf, Bounded, Expected, Stepped
from opcert.reference.acceptance.sampled import Sampled
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.examples.raw_export import Accepted


def accepted_by(expected: Expected) -> Accepted:
    if isinstance(expected, Sampled):
        part, spread = accepted_by(expected.part), expected.spread
        shape = expected.part.shape
        whole = [
            (spread(low.reshape(shape)).ravel(), spread(high.reshape(shape)).ravel())
            for low, high in part.intervals
        ]
        return Accepted(expected.values, part.compare, spread(part.open, others=True), whole)
    expected = expected.whole()
    open = np.broadcast_to(False if expected.open is None else expected.open, expected.shape)
    if not isinstance(expected, Bounded | Stepped):
        return Accepted(expected.values, "example" if isinstance(expected, AnyOf) else "bits", open)
    select = Subset(expected.shape, np.arange(open.size))
    with np.errstate(all="ignore"):
        intervals = [
            tuple(np.broadcast_to(end, open.size).astype(expected.dtype) for end in interval)
            for interval in expected.intervals(select)
        ]
    open = open | select.open.reshape(expected.shape)
    return Accepted(expected.values, "intervals", open, [(low, high) for low, high in intervals])
