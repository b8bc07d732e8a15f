"""What the reference accepts, as plain arrays, for a harness that cannot call the reference."""

import numpy as np

from opcert.reference.acceptance.expected import AnyOf, Bounded, Expected, Stepped
from opcert.reference.acceptance.sampled import Sampled
from opcert.reference.arithmetic.subsets import Subset
from opcert.reports.examples.raw_export import Accepted
from opcert.specs.dtypes import Array


def accepted_by(expected: Expected) -> Accepted:
    """What `opcert export` writes for one output: its values, and how to compare with them.

    A computed result has "intervals" for each element. An exact result is compared by its "bits".
    If several outputs are right (`AnyOf`), as for ties in a sort, the values are only an "example".
    """
    if isinstance(expected, Sampled):
        return _accepted_by_sample(expected)
    expected = expected.whole()
    open = np.broadcast_to(False if expected.open is None else expected.open, expected.shape)
    if isinstance(expected, Bounded | Stepped):
        return _accepted_intervals(expected, open)
    return Accepted(expected.values, "example" if isinstance(expected, AnyOf) else "bits", open)


def _accepted_intervals(expected: Bounded | Stepped, open: Array) -> Accepted:
    """The accepted intervals of every element, as flat arrays of their low and high ends.

    An element may have several intervals, and is right if it lies in any of them.
    """

    def for_each_element(end: Array) -> Array:
        return np.broadcast_to(end, open.size).astype(expected.dtype)

    select = Subset(expected.shape, np.arange(open.size))
    with np.errstate(all="ignore"):
        intervals = [
            (for_each_element(low), for_each_element(high))
            for low, high in expected.intervals(select)
        ]
    # Computing the bounds may have shown further elements to be open.
    all_open = open | select.open.reshape(expected.shape)
    return Accepted(expected.values, "intervals", all_open, intervals)


def _accepted_by_sample(expected: Sampled) -> Accepted:
    """For an output that is judged only on some slices. The other elements are exported as open."""

    def spread(end: Array) -> Array:
        return expected.spread(end.reshape(expected.part.shape)).ravel()

    part = accepted_by(expected.part)
    intervals = [(spread(low), spread(high)) for low, high in part.intervals]
    open = expected.spread(part.open, others=True)
    return Accepted(expected.values, part.compare, open, intervals)
