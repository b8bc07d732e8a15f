"""The circular functions and their inverses.

Each declaration has *landmarks*, which are inputs that cases test at and around, such as multiples
of π/4. The budgets in ULP are in primitives/elementary.py.
"""

import math
from functools import partial

import numpy as np

from opcert.reference import Real, where
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.values import SMALL, both_signs, uniform
from opcert.reference.primitives import elementary
from opcert.specs.dtypes import Array


def quarter_turns(rng: np.random.Generator, x: Array) -> dict[str, Array]:
    """Multiples of π/2, where range reduction cancels and needs the most digits of π."""
    turns = np.floor(2 ** rng.uniform(0, 26, x.shape)) * rng.choice([-1, 1], x.shape)
    return {"x": turns * (math.pi / 2)}


# `@pointwise` with shared landmarks and aims: for Sin, Cos and Tan, and then for Asin and Acos.
periodic = partial(
    pointwise,
    landmarks=both_signs(*(k * math.pi / 4 for k in range(9)), 2**24, 2**31, *SMALL),
    aims={"quarter turns": quarter_turns},
)
on_unit_interval = partial(
    pointwise, landmarks=both_signs(0, 0.5, 0.5**0.5, 1, *SMALL), aims={"inside": uniform(-1, 1)}
)


@periodic("Sin")
def sin(x: Real) -> Real:
    """The sine, within 4 ULP (OpenCL) for every finite x, however large. NaN at infinity."""
    return elementary.sin(x)


@periodic("Cos")
def cos(x: Real) -> Real:
    """The cosine, within 4 ULP (OpenCL) for every finite x, however large. NaN at infinity."""
    return elementary.cos(x)


@periodic("Tan")
def tan(x: Real) -> Real:
    """The tangent, within 5 ULP (OpenCL) for every finite x, however large. NaN at infinity."""
    return elementary.tan(x)


@on_unit_interval("Asin", monotonic=True)
def asin(x: Real) -> Real:
    """The inverse sine, within 4 ULP (OpenCL). NaN outside [-1, 1]."""
    return elementary.asin(x)


@on_unit_interval("Acos")
def acos(x: Real) -> Real:
    """The inverse cosine, within 4 ULP (OpenCL). NaN outside [-1, 1]."""
    return elementary.acos(x)


@pointwise(
    "Atan",
    # Kernels change formula at tan(π/8), 1 and tan(3π/8). x·x overflows from 2^8 and from 2^64.
    landmarks=both_signs(0, 2**0.5 - 1, 1, 2**0.5 + 1, 2**8, 2**24, 2**64, *SMALL),
    monotonic=True,
)
def atan(x: Real) -> Real:
    """The inverse tangent, within 5 ULP (OpenCL)."""
    return elementary.atan(x)


def zero_crossings(rng: np.random.Generator, x: Array) -> dict[str, Array]:
    """An aim: whole numbers up to 2^24, at which sin(πx) is 0."""
    return {"x": np.floor(2 ** rng.uniform(0, 24, x.shape)) * rng.choice([-1, 1], x.shape)}


@pointwise(
    "Sinc",
    landmarks=both_signs(0, 0.5, 1, 2, 3, 2**23, *SMALL),
    aims={"zero crossings": zero_crossings, "main lobe": uniform(-1, 1)},
)
def sinc(x: Real) -> Real:
    """sin(πx)/(πx), and 1 at 0.

    πx may be off by two roundings, as in CANN's kernel, and then the sine and the division have
    OpenCL's 4 and 2.5 ULP. Open: πx overflows.
    """
    precision = x.precision
    pi = 4 * np.arctan(precision.exact.type(1))  # math.pi has too few digits to judge double
    # sin(πx) = ±sin(π·(x - n)) for the nearest whole n, which keeps its digits for a large x.
    angle, nearest = pi * x.value, np.rint(x.value)
    reduced = pi * (x.value - nearest)  # the difference is exact
    # The sign is + for an even n, and - for an odd one.
    sign = np.where(nearest == 2 * np.rint(nearest / 2), 1, -1)
    y = x.exactly(sign * np.sin(reduced) / angle)

    def error(y: Array, angle: Array, reduced: Array) -> Array:
        """The absolute error in y that a kernel may have before its division."""
        # Rounding π and the product moves the angle by up to d = 2u·|angle|. That moves the sine
        # by at most d·(|cos| + d), and never by more than its distance from -1 or 1.
        d = 2 * precision.u * abs(angle)
        moved = np.minimum(d * (np.cos(reduced) + d), 1 + abs(np.sin(reduced))) / abs(angle)
        # One ULP is at most 2u, so the sine's budget is 8u. The divisor carries the angle's 2u.
        return np.asarray(moved + 10 * precision.u * (abs(y) + moved))

    y = y.within(error, y, angle, reduced).within_ulps(2.5)
    return where(x.value == 0, 1, y).open_where(precision.overflows(angle))
