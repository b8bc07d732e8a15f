"""The exponentials of a softmax, whether a kernel finds each row's maximum first or as it goes.

An *online* softmax keeps a running maximum. Each time that maximum moves up, it *rescales* its sum
so far by exp(old maximum - new maximum). So a term in the sum may have been through many more
roundings than a term that is stored. docs/families/softmax.md derives the bounds.
"""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.arithmetic.combining import either, where
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.reference.primitives.elementary import log
from opcert.reference.primitives.elementwise import quotient
from opcert.reference.primitives.reductions import Axes, axes_in, folded, largest, total
from opcert.specs.dtypes import Array

#: Each time that a running maximum moves, the sum is scaled: an exp of 3 ULP, and a product.
_ROUNDINGS_TO_RESCALE = 7
#: To divide by s as exp(t - log s) costs this many for each unit of log s: 3 ULP for the log,
#: one rounding for the difference, and 2 ULP for the exp.
_ROUNDINGS_THROUGH_LOG = 11
#: Terms this far below the maximum are counted apart. Any distance is sound, and e^-24 is unseen.
_FAR = 24
#: A row is open if a kernel's maximum may be further than this from the true one.
MOST_ERROR_OF_MAXIMUM = 1.0


class Exponentials(NamedTuple):
    #: The greatest of each row.
    top: Real
    #: x less the greatest of its row.
    shifted: Real
    #: exp(shifted), as a kernel may store it.
    terms: Real
    #: The same as they may stand in a running sum, after every move of the maximum.
    summands: Real
    total: Real


class _Survey(NamedTuple):
    """What the bounds need to know of each whole row."""

    #: How many terms may be within `_FAR` of the maximum.
    near_terms: Array
    is_open: Array


def exponentials(x: Real, axis: Axes) -> Exponentials:
    """exp(x - max) and its sum. A row with NaN or +∞, or with nothing but -∞, is all NaN.

    Open: x has so much error that the greatest term of the row is in doubt by a factor of e.
    """
    # Softmax is the same for any shift, so an error in the maximum is no error of the result.
    top = largest(x.exactly(x.value), axis)
    # From a running maximum, the same distance is taken in several steps, which each round.
    shifted = (x - top).within_roundings(1)
    value = np.exp(shifted.value)
    length = prod(x.shape) // max(top.size, 1)

    @cache
    def survey() -> _Survey:
        lo, hi, _ = x.settled()
        # How far below and above the true maximum a kernel's may be.
        below, above = (largest(x.lift(end), axis).value - top.value for end in (lo, hi))
        is_near = hi - top.value >= -_FAR
        return _Survey(
            near_terms=folded(np.add, is_near.astype(np.int32), axes_in(axis), 0),
            is_open=(above > MOST_ERROR_OF_MAXIMUM) | (below < -MOST_ERROR_OF_MAXIMUM),
        )

    def bounded(in_running_sum: bool) -> Real:
        """The exponentials, as they are stored or as they stand in a running sum."""

        def bounds(select: Subset) -> list[Interval]:
            if x.is_exact:
                lo = hi = select(shifted.value)
            else:
                # The survey settles x, so after it x is not bounded a second time.
                select.leave_open(select(survey().is_open))
                lo, hi = (end - select(top.value) for end in x.as_operand(select))
            rescalings: Any = 1
            if in_running_sum:  # a term is rescaled at most once for each term that is greater
                rescalings = np.where(lo >= -_FAR, select(survey().near_terms), length)
            return [_exp_between(lo, hi, rescalings, x)]

        return Real(value, x.precision, bounds, shifted.open)

    summands = bounded(in_running_sum=True)
    summed = total(summands, axis)
    if x.is_exact:
        summed = _exact_for_ties(summed, shifted.value, axis, length)
    # The greatest term is among the summands, and none is negative.
    summed = summed.clamp(low=1 if x.is_exact else np.exp(-MOST_ERROR_OF_MAXIMUM))
    return Exponentials(top, shifted, bounded(in_running_sum=False), summands, summed)


def _exp_between(lo: Array, hi: Array, rescalings: Any, x: Real) -> Interval:
    """The bounds of exp(t) for t from lo to hi, once it has been rescaled so many times."""
    precision = x.precision
    # Twice the distance at which exp underflows. Past it, no relative error is seen.
    distance = np.minimum(np.abs(lo), -2 * np.log(precision.underflow))
    # exp has 3 + 2|t| ULP, of two roundings each, and t has two roundings of its own.
    ulps = np.minimum(3 + 2 * distance, precision.budget)
    steps = _ROUNDINGS_TO_RESCALE * rescalings
    error = precision.u * (2 * (ulps + distance) + steps)
    lost = np.where(hi > -np.inf, (3 + steps) * precision.underflow, 0)
    if x.is_exact:
        error = np.where(lo == 0, 0, error)  # exp(0) is 1, as C and OpenCL require
    return np.maximum(np.exp(lo - error) - lost, 0), np.exp(hi + error) + lost


def _exact_for_ties(summed: Real, shifted: Array, axis: Axes, length: int) -> Real:
    """Ties for the maximum add up exactly, if the other terms together cannot change a sum of 1."""
    u = summed.precision.u
    # The others are rescaled and added at most `length` times, and still total less than u/4.
    unseen = np.log(u / 4 / max(length, 1)) - (_ROUNDINGS_TO_RESCALE + 1) * length * u
    has_other_terms = total(~((shifted == 0) | (shifted < unseen)), axis)
    is_a_count = ~has_other_terms & (summed.value * u <= 1)  # a sum of ones, exact up to 1/u
    return where(is_a_count, summed.exactly(summed.value).within(lambda: u / 4), summed)


def normalised(terms: Real, summed: Real) -> Real:
    """terms / summed, where a kernel may also take log(summed) off the exponents."""
    return quotient(terms, summed.within_roundings(_ROUNDINGS_THROUGH_LOG * np.log(summed.value)))


def softmax(x: Real, axis: Axes) -> Real:
    parts = exponentials(x, axis)
    return normalised(parts.terms, parts.total)


def log_softmax(x: Real, axis: Axes) -> Real:
    """(x - max) - log Σ. The maximum is taken off first, so the error does not grow with x."""
    parts = exponentials(x, axis)
    return parts.shifted - log(parts.total)


def fused_log_softmax(x: Real, axis: Axes) -> Real:
    """As `log_softmax`, or as x - (max + log Σ), which fused losses take and which rounds more."""
    parts = exponentials(x, axis)
    logs = log(parts.total)
    u = x.precision.u
    return (parts.shifted - logs).within(lambda top, logs: u * (abs(top) + logs), parts.top, logs)


def softmax_gradient(y: Real, dy: Real, weighted_sum: Real) -> Real:
    """y·(dy - s) or y·dy - y·s, where y is a softmax and s is Σ y·dy."""
    return either(y * (dy - weighted_sum), y * dy - y * weighted_sum)
