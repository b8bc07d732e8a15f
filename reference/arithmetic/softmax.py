"""The exponentials of a softmax, whether a kernel finds each row's maximum first or as it goes."""

from math import prod
from typing import NamedTuple

import numpy as np

from opcert.reference.arithmetic.functions import exp, log, quotient
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.reductions import Axes, largest, total

#: Each time that a running maximum moves, the sum is scaled: an exp of 3 ULP, and a product.
_ROUNDINGS_TO_RESCALE = 7


class Exponentials(NamedTuple):
    #: x less the greatest of its row.
    shifted: Real
    #: exp(shifted), as a kernel may store it.
    terms: Real
    #: The same as they may stand in a running sum, after every move of the maximum.
    summands: Real
    total: Real


def exponentials(x: Real, axis: Axes) -> Exponentials:
    """A row with NaN or +∞, or with nothing but -∞, is NaN throughout."""
    # Softmax is the same for any shift, so an error in the maximum is no error of the result.
    top = largest(x.exactly(x.value), axis)
    # From a running maximum, the same distance is taken in several steps, which each round.
    shifted = (x - top).within_roundings(1)
    terms = exp(shifted).within_roundings(_ROUNDINGS_TO_RESCALE)
    # A term is rescaled only for greater ones. With error in x, any term may be the greater.
    length = prod(x.shape) // max(top.size, 1)
    moves = (length - 1) * ((x.value < top.value) if x.is_exact else np.ones((), bool))
    summands = terms.within_roundings(_ROUNDINGS_TO_RESCALE * moves)
    return Exponentials(shifted, terms, summands, total(summands, axis))


def softmax(x: Real, axis: Axes) -> Real:
    parts = exponentials(x, axis)
    return quotient(parts.terms, parts.total)


def log_softmax(x: Real, axis: Axes) -> Real:
    """The maximum is taken off first, so the error does not grow with x."""
    parts = exponentials(x, axis)
    return parts.shifted - log(parts.total)
