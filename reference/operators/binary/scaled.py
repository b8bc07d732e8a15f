"""A term plus a scaled term: Axpy, Addcmul, Addcdiv and Lerp.

Each valid order of the steps is written out. Any step may round or not, which admits FMA.

The aim "cancellation" makes the two terms nearly cancel. That is where a step computed in too low
a precision shows most.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Attr, Draw, Form, Real, Shapes, broadcast, either
from opcert.reference.acceptance.expected import AnyOf
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.operators.shared.operands import NUMBERS, converted, plain, unmixed
from opcert.reference.operators.shared.shapes import one_element
from opcert.reference.primitives import elementwise
from opcert.reference.primitives.elementwise import quotient
from opcert.specs.dtypes import Array, Shape, is_float


def cancelled_sum(rng: Generator, x1: Array, x2: Array, alpha: float) -> dict[str, Array]:
    """x1 such that the two terms nearly cancel."""
    return {"x1": -alpha * x2}


def product_fits(x1: Array, x2: Array, alpha: float) -> dict[str, Array]:
    """For `valid=`: reduce an integer x2 so that alpha·x2 fits its dtype.

    Otherwise most results would overflow, and so would not be judged.
    """
    if is_float(x2.dtype) or abs(alpha) <= 1:
        return {}
    return {"x2": np.fmod(x2, int(np.iinfo(x2.dtype).max // Fraction(abs(alpha))) + 1)}


@unmixed(
    "Axpy",
    attrs={"alpha": Attr(1.0, -1.0, 2.0, 0.3, -2.5, 0.0, 1e-6, 1e5, magnitudes=(1e-30, 1e30))},
    dtypes=NUMBERS,
    aims={"cancellation": cancelled_sum},
    valid=product_fits,
)
def axpy(x1: Any, x2: Any, alpha: float, precision: Precision) -> Any:
    """x1 + alpha·x2, where the product and the sum may each round. Integers may go through
    float32, as in CANN's kernel, and the result is truncated. Open: an integer result that may
    not fit."""
    y = converted(x1, precision) + converted(alpha, precision) * converted(x2, precision)
    if isinstance(x1, Real):
        return y
    # For integers, accept any integer between the truncated bounds, if both fit the dtype. `AnyOf`
    # takes one right result, and a function that marks the wrong elements of a kernel's output.
    info = np.iinfo(x1.dtype)
    lo, hi, _ = map(np.asarray, y.settled())
    lo, hi = np.trunc(lo), np.trunc(hi)
    fits = (lo >= info.min) & (hi < info.max + 1)
    exact = np.where(fits, y.value, 0).astype(x1.dtype)
    return AnyOf(exact, lambda got: (got < lo) | (got > hi), open=~fits)


def three_and_a_scalar(shape: Shape, draw: Draw) -> Form:
    """Three tensors that broadcast against each other, and the scalar `value`."""
    return Form([*broadcast(3).form(shape, draw).inputs, one_element(draw)])


def scalar(value: Real | Array) -> Any:
    """The input `value` as an operand, which a kernel may first round to its working precision.

    One element becomes an array with no axes. A Foreach operator may pass one value for each
    element instead, and then the shape is kept.
    """
    values = plain(value).reshape(()) if value.size == 1 else plain(value)
    return converted(values, value.precision) if isinstance(value, Real) else values


def cancelled_product(rng: Generator, term: Array, x1: Array, x2: Array, value: Array) -> Any:
    """Make the first input nearly cancel value·x1·x2."""
    return {"term": -scalar(value) * x1 * x2}


@unmixed(
    "Addcmul",
    shapes=Shapes(three_and_a_scalar),
    dtypes=NUMBERS,
    aims={"cancellation": cancelled_product},
)
def addcmul(term: Any, x1: Any, x2: Any, value: Any) -> Any:
    """input + value·x1·x2, with the products in any order, and each step free to round or
    overflow. Integers wrap. Open: a step that may overflow or vanish, and so make NaN."""
    value = scalar(value)
    if not isinstance(term, Real):
        return term + value * x1 * x2
    return either(term + x1 * x2 * value, term + value * x1 * x2, term + value * x2 * x1)


def cancelled_quotient(rng: Generator, term: Array, x1: Array, x2: Array, value: Array) -> Any:
    """Make the first input nearly cancel value·x1 / x2."""
    return {"term": -scalar(value) * x1 / x2}


@unmixed("Addcdiv", shapes=Shapes(three_and_a_scalar), aims={"cancellation": cancelled_quotient})
def addcdiv(term: Real, x1: Real, x2: Real, value: Real) -> Real:
    """input + value·x1 / x2, scaled before or after a division within 2.5 ULP (OpenCL), with each
    step free to round or overflow. Open: a step that may overflow or vanish, and so make NaN."""
    value = scalar(value)
    return either(term + value * quotient(x1, x2), term + quotient(value * x1, x2))


def between(rng: Generator, start: Array, end: Array, weight: Array) -> dict[str, Array]:
    """Weights from 0 to 1, some very near either end."""
    w = rng.random(weight.shape) ** rng.choice([1, 8], weight.shape)
    return {"weight": np.where(rng.random(weight.shape) < 0.5, w, 1 - w)}


def close_ends(rng: Generator, start: Array, *others: Array) -> dict[str, Array]:
    """Ends that are equal or 1 ULP apart. opcert moves half of an aim's values by 1 ULP."""
    return {"start": start, "end": start}


def zero_crossing(rng: Generator, start: Array, end: Array, weight: Array) -> dict[str, Array]:
    """The weight at which the line passes through zero."""
    return {"weight": start / (start - end)}


@unmixed(
    "Lerp",
    landmarks=[0, 0.5, -0.5, 1],
    aims={"between": between, "close ends": close_ends, "cancellation": zero_crossing},
)
def lerp(start: Real, end: Real, weight: Real) -> Real:
    """start + weight·(end - start), with each step free to round or overflow. From |weight| = 1/2
    up it may be measured back from `end`, as CANN and PyTorch do. It may be the weighted sum of
    the ends if the weight is from 0 to 1, or if the ends lie either side of 0, as in C++. Open: a
    step that may overflow, and so make NaN."""
    return elementwise.lerp(start, end, weight)
