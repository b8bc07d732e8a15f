"""Finding and replacing NaN and the infinities."""

import math
from functools import partial

import numpy as np

from opcert.reference import Attr, Real
from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.declaration import pointwise
from opcert.reference.operators.shared.values import both_signs
from opcert.specs.dtypes import DTYPES, Array, DType, limits
from opcert.specs.entry import Entry


def range_edges(dtype: DType, **attrs: float) -> list[float]:
    """The ends of this dtype's range, and of the ranges that a kernel may mistake for it."""
    largest = [limits(d).max for d in (dtype, DTYPES["float16"], DTYPES["bfloat16"], FLOAT32)]
    return [math.nan, *both_signs(math.inf, *largest)]


def mixed_classes(rng: np.random.Generator, x: Array, **attrs: float) -> dict[str, Array]:
    """Finite, NaN, +inf and -inf in equal shares, so that a misplaced answer shows."""
    return {"x": np.choose(rng.integers(0, 4, x.shape), [x, math.nan, math.inf, -math.inf])}


#: `@pointwise`, with the landmarks and the aim that all operators in this file share.
classifying = partial(pointwise, landmarks=range_edges, aims={"strewn": mixed_classes})


@classifying("IsFinite")
def is_finite(x: Real) -> Array:
    """Whether x is neither NaN nor infinite."""
    return np.asarray(np.isfinite(x.value))


@classifying("IsInf")
def is_inf(x: Real) -> Array:
    """Whether x is an infinity of either sign."""
    return np.asarray(np.isinf(x.value))


@classifying("IsNan")
def is_nan(x: Real) -> Array:
    """Whether x is a NaN, of any sign and payload."""
    return np.asarray(np.isnan(x.value))


@classifying("IsNegInf")
def is_neg_inf(x: Real) -> Array:
    """Whether x is minus infinity."""
    return np.asarray(x.value == -np.inf)


@classifying("IsPosInf")
def is_pos_inf(x: Real) -> Array:
    """Whether x is plus infinity."""
    return np.asarray(x.value == np.inf)


def largest(entry: Entry) -> float:
    """The default of `posinf`: the dtype's largest finite value, but no more than float32's.

    CANN gives no default, so this is PyTorch's. The attribute itself is a float32.
    """
    return min(limits(DTYPES[entry.dtypes[0]]).max, limits(FLOAT32).max)


@classifying(
    "NanToNum",
    attrs={
        "nan": Attr(0.0, 1.0, -0.1, math.inf, magnitudes=(1e-30, 1e30)),
        "posinf": Attr(largest, 0.0, 100.1, -math.inf, magnitudes=(1e-30, 1e30)),
        "neginf": Attr(lambda entry: -largest(entry), 0.0, -7.3, 1e5, magnitudes=(1e-30, 1e30)),
    },
    monotonic=True,
)
def nan_to_num(x: Real, nan: float, posinf: float, neginf: float) -> Real:
    """x with NaN and each infinity replaced by its attribute, rounded once into the dtype.

    A replacement is never replaced in turn, even if it is infinite.
    """
    classes = [np.isnan(x.value), x.value == np.inf, x.value == -np.inf]
    return x.exactly(np.select(classes, [nan, posinf, neginf], x.value))
