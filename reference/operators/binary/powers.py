"""Pow, Atan2 and Xlogy. Budgets are from OpenCL's table of ULP values for the full profile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference import Real, where
from opcert.reference.arithmetic.budgets import sign_preserving_error
from opcert.reference.operators.binary.aims import neighbours, opposites, results_at_limits
from opcert.reference.operators.binary.division import contributes_to
from opcert.reference.operators.shared.operands import NUMBERS, unmixed
from opcert.reference.operators.shared.values import signs
from opcert.reference.primitives.elementary import power
from opcert.specs.dtypes import Array, DType, is_float, limits

#: CANN's README says that larger int32 exponents time out on large tensors.
MOST_EXPONENT = 20_000


def computable(base: Array, exponent: Array) -> dict[str, Array]:
    """For `valid=`: replace the operands on which Pow is not defined.

    For floats, every NaN becomes a quiet NaN. For integers, exponents are brought within CANN's
    limit, and a base of 0 becomes 1 where its exponent is negative, since that divides by 0.
    """
    if is_float(base.dtype):
        # C leaves signalling NaNs undefined: 1 to such a power is NaN in glibc, and 1 elsewhere.
        inputs = {"base": base, "exponent": exponent}
        return {name: np.where(np.isnan(x), x.dtype.type(np.nan), x) for name, x in inputs.items()}
    if exponent.dtype.itemsize >= 4:
        exponent = np.fmod(exponent, MOST_EXPONENT + 1)
    return {
        "base": np.where(contributes_to((base == 0) & (exponent < 0), base), 1, base),
        "exponent": exponent,
    }


def whole_exponents(
    rng: Generator, base: Array, exponent: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Whole exponents, odd and even, up to where a float dtype has only even numbers.

    Their parity decides the sign of a power of a negative base.
    """
    base_dtype, exponent_dtype = dtypes[:2]
    # Half of the exponents have up to 3 bits, and half up to `most_bits`.
    most_bits = limits(exponent_dtype).digits + 1 if is_float(exponent_dtype) else 6
    magnitude = np.floor(2 ** (rng.random(base.shape) * rng.choice([3, most_bits], base.shape)))
    if not is_float(base_dtype):
        return {"exponent": magnitude}
    # |base| is e^(t / magnitude) with |t| < 8, so the power is about e^±t and stays finite.
    return {
        "base": np.exp(np.fmod(base, 8) / magnitude) * signs(rng, base),
        "exponent": magnitude * signs(rng, base),
    }


def finite_powers(
    rng: Generator, base: Array, exponent: Array, dtypes: Sequence[DType]
) -> dict[str, Array]:
    """Exponents that put the result at an end of the dtype's range, or between 1 and that end."""
    log_of_limit = np.log(abs(results_at_limits(rng, base, dtypes[0])))
    log_of_result = log_of_limit * np.minimum(2 * rng.random(base.shape), 1)  # half are at a limit
    return {"base": abs(base), "exponent": log_of_result / np.log(abs(base))}


@unmixed(
    "Pow",
    dtypes=NUMBERS,
    landmarks=[0, 1, -1, 2, -2, 3, 0.5, -0.5],  # kernels have fast paths for these exponents
    aims={"whole exponents": whole_exponents, "finite powers": finite_powers},
    valid=computable,
)
def pow_(base: Any, exponent: Any) -> Any:
    """base^exponent, with C's special cases exact. Within 16 ULP (OpenCL), or 3 + 7·|ln y| if that
    is more, which admits exp(exponent·ln base). Integers wrap and a negative power is truncated;
    their exponents stay within ±20,000, and 0 has no negative power."""
    if not isinstance(base, Real):
        # A negative power truncates to 0, except of 1 and -1, for which only its parity matters.
        y = base ** np.where(exponent < 0, exponent % 2, exponent)
        return np.where((exponent < 0) & (base != 1) & (base != -1), 0, y)
    return power(base, exponent)


def any_angle(rng: Generator, y: Array, x: Array) -> dict[str, Array]:
    """Points all round the circle, at every distance."""
    angle = rng.uniform(-np.pi, np.pi, y.shape)
    return {"y": y * np.sin(angle), "x": y * np.cos(angle)}


@unmixed("Atan2", aims={"diagonal": neighbours, "antidiagonal": opposites, "any angle": any_angle})
def atan2(y: Real, x: Real) -> Real:
    """The angle of the point (x2, x1), within 6 ULP (OpenCL). Zeros and infinities have their
    signs, as in C: atan2(-0, -1) is -π."""
    return sign_preserving_error(y.exactly(np.arctan2(y.value, x.value)), 6)


def logarithms(rng: Generator, x1: Array, x2: Array) -> dict[str, Array]:
    """Positive values for x2. Half of them are near 1, where the logarithm is tiny."""
    near_one = 1 + signs(rng, x2) * 2 ** rng.uniform(-24, 0, x2.shape)
    return {"x2": np.where(rng.random(x2.shape) < 0.5, abs(x2), near_one)}


@unmixed("Xlogy", landmarks=[0, 1], aims={"logarithms": logarithms})
def xlogy(x1: Real, x2: Real) -> Real:
    """x1·ln(x2), with the logarithm within 3 ULP (OpenCL). 0 where x1 is 0, unless x2 is NaN."""
    logarithm = sign_preserving_error(x2.apply(np.log), 3)
    return where((x1.value == 0) & ~np.isnan(x2.value), 0, x1 * logarithm)
