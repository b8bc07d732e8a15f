"""The error function, which NumPy lacks: a short Taylor series about the nearest of many nodes."""

from functools import cache

import numpy as np

from opcert.specs.dtypes import Array, DType

#: A step of at most 2^-9 from a node leaves under 2^-55 of the result past the fifth power.
_NODES_PER_UNIT = 256
_DEGREE = 5
#: 1 - erf(7) is 4e-23.
_SATURATED = 7
#: At 7, the series for the nodes has shrunk below 2^-64 of its sum by its 130th term.
_TERMS = 140
#: Where a continued fraction takes over from 1 - erf, and how many terms it has. At 3.5 in float64,
#: 1 - erf has 32 digits left, and 24 terms are good to 2^-50.
_TAIL = 3.5, 24
#: The same for longdouble, which judges double. At 1.75, 57 digits are left.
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
    size = np.minimum(abs(x), _SATURATED)
    node = np.rint(np.fmin(size, _SATURATED) * _NODES_PER_UNIT)  # NaN gets a node, and stays NaN
    step = size - node / _NODES_PER_UNIT
    index = node.astype(np.intp)
    highest, *rows = _taylor_coefficients(x.dtype)[::-1]
    total = highest.take(index)
    for row in rows:  # Horner's rule
        total *= step
        total += row.take(index)
    return np.asarray(np.copysign(total, x))


def complementary_error_function(x: Array) -> Array:
    """1 - erf(x), with digits to spare for the dtype that is judged, however small it is."""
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
