"""Round, and rounding to a whole number in each of the four directions.

A *tie* is a value exactly halfway between two results, such as 2.5. `Exact(y, open)` is a result
that must match y exactly, except at the elements that `open` marks.
"""

from functools import partial

import numpy as np

from opcert.reference import Attr, Real
from opcert.reference.acceptance.expected import Exact
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.operands import NUMBERS
from opcert.reference.operators.shared.values import both_signs
from opcert.reference.primitives.scaling import of_nearest_whole
from opcert.specs.dtypes import Array, DType, rounded

#: 10^10 is the last power of ten that is exact in float32.
DECIMALS = [sign * k for k in range(1, 11) for sign in (1, -1)]


def scaled(x: Array, decimals: int) -> Array:
    """x·10^decimals. It divides if decimals is negative, since 0.1 and the like are not exact."""
    return np.asarray(x * 10.0**decimals if decimals >= 0 else x / 10.0**-decimals)


def first_ties(dtype: DType, decimals: int) -> Array:
    """Round's landmarks: the ties nearest 0, and some powers of two, all times 10^-decimals.

    From those powers on, float16 and float32 have no fraction, or int32 and int64 overflow.
    """
    halves = np.array([0.5, 1.5, 2.5, 3.5, 6.5, 2**10, 2**22, 2**23, 2**24, 2**31, 2**63])
    return scaled(np.concatenate([halves, -halves]), -decimals)


def ties(rng: np.random.Generator, x: Array, decimals: int) -> dict[str, Array]:
    """An aim: x at or near the ties (k + 0.5)·10^-decimals, for k of any magnitude and sign."""
    # The most bits in k: those of float32, or as many as keep x within int32.
    reach = 24 if decimals >= 0 else max(31 + decimals * np.log2(10), 4)
    k = np.floor(2 ** rng.uniform(-1, reach, x.shape)) * rng.choice([-1, 1], x.shape)
    near = scaled(k + 0.5, -decimals)
    if decimals <= 0:
        return {"x": near}
    # Most decimal ties, such as 0.15, are not binary floats. The exact ones are the odd multiples
    # of 2^-(decimals + 1), such as 0.25 for one decimal. Make half of the values those.
    exact = (2 * np.fmod(k, 2 ** rng.integers(1, 12, x.shape)) + 1) / 2 ** (decimals + 1)
    return {"x": np.where(rng.random(x.shape) < 0.5, exact, near)}


@pointwise(
    "Round",
    attrs={"decimals": Attr(0, *DECIMALS)},
    dtypes=NUMBERS,
    landmarks=first_ties,
    aims={"ties": ties},
    monotonic=True,
)
def round_(x: Real | Array, decimals: int) -> Real | Exact:
    """The nearest multiple of 10^-decimals, ties to even."""
    if not isinstance(x, Real):
        return round_integers(x, decimals)
    if decimals == 0:
        return x.exactly(np.rint(x.value))
    precision = x.precision
    shifted = x.exactly(scaled(x.value, decimals))
    power = np.array(10.0 ** abs(decimals))
    held = rounded(power, precision.working)  # the power of ten as a kernel has it
    # y = back(rint(shifted)). A kernel's `shifted` may be off by four roundings: the power of ten,
    # its reciprocal, the product, and one to spare. So near a tie, either neighbour is accepted.
    # Scaling back takes a division, or a reciprocal and a product, which gives 2 ULP.
    back = partial(scaled, decimals=-decimals)
    y = of_nearest_whole(back, shifted, roundings=4, exact_ties=bool(held == power)).within_ulps(2)
    # From the working precision's greatest power of two up, either scaling may overflow, so those
    # elements are not judged. Nor is any finite one if the power of ten itself overflows.
    magnitude = abs((shifted if decimals > 0 else x).value)
    last_binade = np.ldexp(0.5, np.frexp(precision.max)[1])  # the greatest power of two
    return y.open_where(((magnitude >= last_binade) | np.isinf(held)) & (magnitude < np.inf))


def round_integers(x: Array, decimals: int) -> Exact:
    """Integers to a multiple of 10^-decimals, ties to even. Open: the result does not fit."""
    if decimals >= 0:
        return Exact(x)
    step, info = 10**-decimals, np.iinfo(x.dtype)
    wide = x.astype(np.int64 if x.dtype.itemsize < 8 else object)
    quotient, twice_rest = wide // step, 2 * (wide % step)
    up = (twice_rest > step) | ((twice_rest == step) & (quotient % 2 == 1))
    y = np.asarray((quotient + up) * step)
    overflows = np.asarray((y < info.min) | (y > info.max), bool)
    return Exact(np.where(overflows, 0, y).astype(x.dtype), open=overflows)


#: The magnitudes of the landmarks below. The powers of two are where bfloat16, float16, float32 and
#: double run out of fraction bits, and where a conversion by way of an integer overflows.
_SIZES = [0, 0.5, 1, 1.5, 2, 2.5, *(2.0**k for k in (7, 10, 15, 22, 23, 24, 31, 32, 52, 63))]


def halves(rng: np.random.Generator, x: Array) -> dict[str, Array]:
    """An aim: whole numbers and ties up to 2^24, odd and even, of either sign."""
    return {"x": np.floor(2 ** rng.uniform(0, 25, x.shape)) * rng.choice([-0.5, 0.5], x.shape)}


#: `@pointwise`, with the landmarks and the aim that the four directions share.
rounding = partial(
    pointwise, landmarks=both_signs(*_SIZES), aims={"halves": halves}, monotonic=True
)


@rounding("Ceil")
def ceil(x: Real) -> Real:
    """The least whole number that is not below x, exactly."""
    return x.apply(np.ceil)


@rounding("Floor")
def floor(x: Real) -> Real:
    """The greatest whole number that is not above x, exactly."""
    return x.apply(np.floor)


@rounding("Rint")
def rint(x: Real) -> Real:
    """The nearest whole number, ties to even, exactly."""
    return x.apply(np.rint)


@rounding("Trunc", dtypes=NUMBERS)
def trunc(x: Real | Array) -> Real | Array:
    """x without its fraction, exactly. Integers stay as they are."""
    return x.apply(np.trunc) if isinstance(x, Real) else x
