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

#: The roundings of one rescaling: 6 for an exp of 3 ULP, and 1 for the product.
_ROUNDINGS_TO_RESCALE = 7
#: A kernel may compute e^t / s as exp(t - log s). That costs this many roundings times log s: 6 for
#: the log's 3 ULP, 1 for the difference, and 4 for the exp's 2 ULP for each unit of its argument.
_ROUNDINGS_THROUGH_LOG = 11
#: A term is *near* if its x is within this distance of the row's maximum. Only near terms can
#: rescale a near term, which tightens its bounds. Any distance is correct, and at e^-24 the other
#: terms are too small for their looser bounds to matter.
_FAR = 24
#: A row is open if a kernel's maximum may be further than this from the true one.
MOST_ERROR_OF_MAXIMUM = 1.0


class Exponentials(NamedTuple):
    """The intermediate values of a softmax."""

    #: The greatest of each row.
    top: Real
    #: x - top.
    shifted: Real
    #: exp(shifted), as a kernel may store it.
    terms: Real
    #: The same values, with the wider bounds that they have in a running sum, after rescalings.
    summands: Real
    #: The sum of each row's summands.
    total: Real


class _Survey(NamedTuple):
    """Facts about each whole row, which the bounds of its elements need."""

    #: How many terms may be within `_FAR` of the maximum.
    near_terms: Array
    #: Whether a kernel's maximum may be off by more than MOST_ERROR_OF_MAXIMUM.
    is_open: Array


def exponentials(x: Real, axis: Axes) -> Exponentials:
    """exp(x - max) and its sum. A row with NaN or +∞, or with nothing but -∞, is all NaN.

    Open: x carries so much error that the row's maximum may be off by more than 1.
    """
    # Softmax is the same for any shift, so the maximum's own error cancels, and is dropped here.
    top = largest(x.exactly(x.value), axis)
    # With a running maximum, x - max is subtracted in several parts, each of which rounds.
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
                # The survey comes first, since it computes and keeps all of x's bounds.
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
    # The sum is at least its greatest term, which is e^0 apart from the maximum's error.
    summed = summed.clamp(low=1 if x.is_exact else np.exp(-MOST_ERROR_OF_MAXIMUM))
    return Exponentials(top, shifted, bounded(in_running_sum=False), summands, summed)


def _exp_between(lo: Array, hi: Array, rescalings: Any, x: Real) -> Interval:
    """The bounds of exp(t) for t from lo to hi, after this number of `rescalings`."""
    precision = x.precision
    # |t|, capped at twice the distance at which exp underflows. Beyond it, only `lost` matters.
    distance = np.minimum(np.abs(lo), -2 * np.log(precision.underflow))
    # exp has 3 + 2|t| ULP, of two roundings each, and t has two roundings of its own.
    ulps = np.minimum(3 + 2 * distance, precision.budget)
    steps = _ROUNDINGS_TO_RESCALE * rescalings
    error = precision.u * (2 * (ulps + distance) + steps)
    # The absolute error of underflow: exp's 3 ULP, and one for each rounding of the rescalings.
    lost = np.where(hi > -np.inf, (3 + steps) * precision.underflow, 0)
    if x.is_exact:
        error = np.where(lo == 0, 0, error)  # exp(0) is 1, as C and OpenCL require
    return np.maximum(np.exp(lo - error) - lost, 0), np.exp(hi + error) + lost


def _exact_for_ties(summed: Real, shifted: Array, axis: Axes, length: int) -> Real:
    """Tightens the sum in rows where each term is either exactly 1 or negligible.

    For x = (5, 5, -100), the terms are 1, 1 and e^-105. Every right kernel gets the sum 2.
    """
    u = summed.precision.u
    # Terms below e^negligible total less than u/4, even after `length` rescalings and additions.
    negligible = np.log(u / 4 / max(length, 1)) - (_ROUNDINGS_TO_RESCALE + 1) * length * u
    has_other_terms = total(~((shifted == 0) | (shifted < negligible)), axis)
    is_a_count = ~has_other_terms & (summed.value * u <= 1)  # a sum of ones, exact up to 1/u
    return where(is_a_count, summed.exactly(summed.value).within(lambda: u / 4), summed)


def normalised(terms: Real, summed: Real) -> Real:
    """terms / summed, with the extra error of computing that as exp(t - log(summed))."""
    return quotient(terms, summed.within_roundings(_ROUNDINGS_THROUGH_LOG * np.log(summed.value)))


def softmax(x: Real, axis: Axes) -> Real:
    parts = exponentials(x, axis)
    return normalised(parts.terms, parts.total)


def log_softmax(x: Real, axis: Axes) -> Real:
    """(x - max) - log Σ. The maximum is subtracted first, so the error does not grow with x."""
    parts = exponentials(x, axis)
    return parts.shifted - log(parts.total)


def fused_log_softmax(x: Real, axis: Axes) -> Real:
    """As `log_softmax`, but also admits x - (max + log Σ), which fused losses compute.

    That form rounds the bracket, so its error grows with the maximum.
    """
    parts = exponentials(x, axis)
    logs = log(parts.total)
    u = x.precision.u
    return (parts.shifted - logs).within(lambda top, logs: u * (abs(top) + logs), parts.top, logs)


def softmax_gradient(y: Real, dy: Real, weighted_sum: Real) -> Real:
    """y·(dy - s) or y·dy - y·s, where y is a softmax and s is Σ y·dy."""
    return either(y * (dy - weighted_sum), y * dy - y * weighted_sum)
