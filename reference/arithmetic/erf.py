"""The error function, which NumPy lacks.

The *nodes* are the points 0, 1/256, 2/256, ... up to 7. A table has the Taylor series of erf at
each node, and erf(x) is the series of the node nearest to |x|. For a large x, 1 - erf(x) would lose
its digits, so a continued fraction gives that.
"""

from functools import cache

import numpy as np

from opcert.specs.dtypes import Array, DType

#: So x is at most 2^-9 from a node, and the terms after the fifth power are under 2^-55 of erf(x).
_NODES_PER_UNIT = 256
_DEGREE = 5
#: From here on, erf is taken to be constant: 1 - erf(7) is 4e-23.
_SATURATED = 7
#: The length of the series that gives erf at the nodes. It converges slowest at 7, where its 130th
#: term is below 2^-64 of its sum.
_TERMS = 140
#: The x above which the continued fraction gives 1 - erf(x), and its number of terms. At 3.5 in
#: float64, the subtraction still has 32 correct bits, and 24 terms are accurate to 2^-50.
_TAIL = 3.5, 24
#: The same for longdouble, which judges double. At 1.75, the subtraction has 57 correct bits.
_LONG_TAIL = 1.75, 100


@cache
def _taylor_coefficients(dtype: DType) -> Array:
    """Row n holds, for every node, the nth derivative of erf over n!."""
    a = np.arange(_SATURATED * _NODES_PER_UNIT + 1, dtype=np.longdouble) / _NODES_PER_UNIT
    slope = np.exp(-a * a) / np.sqrt(np.arctan(np.longdouble(1)))  # 2/sqrt(π)·e^(-a²)
    # erf(a) = slope·Σ a·(2a²)^n / (2n + 1)!!, in which no terms cancel.
    odd = np.arange(3, 2 * _TERMS, 2)[:, None]
    rows = [slope * a * (1 + np.cumprod(2 * a * a / odd, axis=0).sum(axis=0)), slope]
    for n in range(2, _DEGREE + 1):  # from erf'' = -2a·erf'
        rows.append(-2 * (a * rows[-1] + (n - 2) / np.longdouble(n - 1) * rows[-2]) / n)
    return np.array(rows, dtype)


def error_function(x: Array) -> Array:
    """erf of each element, in the dtype of x."""
    magnitude = np.minimum(abs(x), _SATURATED)
    # `fmin` gives NaN a valid node. Its step is NaN, and so is its result.
    node = np.rint(np.fmin(magnitude, _SATURATED) * _NODES_PER_UNIT)
    step = magnitude - node / _NODES_PER_UNIT
    index = node.astype(np.intp)
    highest, *rows = _taylor_coefficients(x.dtype)[::-1]
    total = highest.take(index)
    for row in rows:  # Horner's rule
        total *= step
        total += row.take(index)
    return np.asarray(np.copysign(total, x))


def complementary_error_function(x: Array) -> Array:
    """1 - erf(x), with a small relative error even where the result is tiny."""
    start, depth = _LONG_TAIL if x.dtype == np.longdouble else _TAIL
    result = np.asarray(1 - error_function(x))
    in_tail = x > start
    if in_tail.any():
        fraction = tail = x[in_tail]
        for n in range(depth, 0, -1):  # Laplace's continued fraction
            fraction = tail + n / 2 / fraction
        root_of_pi = np.sqrt(4 * np.arctan(x.dtype.type(1)))
        result[in_tail] = np.exp(-tail * tail) / (fraction * root_of_pi)
    return result
