"""Sums of products, such as matmul and convolution, and their bounds.

The operation is given as a *bilinear* function, such as np.matmul. The same function also computes
the bounds. On the operands' magnitudes it gives Σ|term|, and on masks of 0 and 1 it counts terms.
u is the largest relative error of one rounding. docs/families/contractions.md derives the bounds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.arithmetic.combining import either
from opcert.reference.arithmetic.precision import FLOAT32, Precision
from opcert.reference.arithmetic.real import Real, Settled, lifted, settled_later
from opcert.reference.primitives.reductions import within_range
from opcert.reference.primitives.sums import common_quantum
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import Array, limits, spacing

#: A function of which each result is a sum of products of one element of each argument.
Bilinear = Callable[[Array, Array], Array]

#: The significant bits of TF32, and of the sums that an H100's tensor cores keep for float8.
_TF32_DIGITS = 11
_FP8_SUM_DIGITS = 14


def matmul(a: Any, b: Any, plus: Any = None) -> Any:
    """a @ b + plus, for `Real`s or for integer arrays. Integers are added in int64."""
    if isinstance(a, Real) or isinstance(b, Real):
        return contract(np.matmul, a, b, plus)
    # BLAS is far quicker than NumPy's integer loop, and is exact on narrow integers.
    wide = np.float64 if max(a.itemsize, b.itemsize) <= 2 else np.int64
    y = np.matmul(a.astype(wide), b.astype(wide)).astype(np.int64)
    return y if plus is None else y + plus


def scaled_matmul(a: Real, b: Real, alpha: Real, plus: Real) -> Real:
    """alpha·(a @ b) + plus.

    A kernel may apply alpha to the sum or to either operand. If alpha is 0, it may skip the
    product.
    """
    scaled_last = matmul(a, b) * alpha + plus
    if alpha.value == 0:
        return either(scaled_last, plus)
    return either(scaled_last, matmul(a * alpha, b, plus), matmul(a, b * alpha, plus))


def contract(bilinear: Bilinear, first: Any, second: Any, plus: Any = None) -> Real:
    """`bilinear(first, second) + plus`, where all terms and `plus` may be added in any order.

    A sum of m non-zero terms errs by at most (2m + 1)·u·Σ|term|. The factor 2 is there because
    tensor cores truncate where other adders round. There is no error if every partial sum is
    representable. Open: terms of both signs may overflow, or an infinity is multiplied by a factor
    that may or may not be 0.
    """
    a, b, c = lifted(first, second, 0 if plus is None else plus)
    precision = a.precision
    value = np.asarray(bilinear(a.value, b.value) + c.value)

    def settle() -> Settled:
        x = _Operand.of(a, factor_in=precision)
        y = _Operand.of(b, factor_in=precision)
        addend = _Operand.of(c)
        size = bilinear(x.size, y.size)  # Σ|term|

        # The error that the operands bring: (|x| + dx)·(|y| + dy) - |x|·|y|, summed over the terms.
        error: Any = addend.radius
        if x.is_inexact:
            error = error + bilinear(x.radius, y.size)
        if y.is_inexact:
            error = error + bilinear(x.size - x.radius, y.radius)
        adder = _adder(precision)
        error = error + _rounding_error(bilinear, x, y, addend, size, precision, adder)
        error = np.where(np.isfinite(value), error, 0)

        # Open: any result with an unsure term, or with ∞ times a factor that may or may not be 0.
        open = addend.unsure | _reached(bilinear, x.unsure, y.unsure)
        if x.infinite.any():
            open = open | (_count(bilinear, x.infinite, y.may_vanish(precision)) > 0)
        if y.infinite.any():
            open = open | (_count(bilinear, x.may_vanish(precision), y.infinite) > 0)
        open = np.broadcast_to(open, value.shape)
        return within_range(value, value, size + addend.size, error, open, adder.range)

    y = settled_later(value, precision, settle)
    if any(real.open is not None for real in (a, b, c)):
        return y.open_where(c.open_mask | _reached(bilinear, a.open_mask, b.open_mask))
    return y


class _Operand(NamedTuple):
    """An operand's bounds. Where an element is not finite, its value, radius and size are 0."""

    value: Array
    #: The largest error that the operand may have in a kernel.
    radius: Array
    #: The largest magnitude that a kernel may see.
    size: Array
    #: Whether any element has a radius above 0.
    is_inexact: bool
    infinite: Array
    #: Marks the elements that are open, or that may or may not be finite.
    unsure: Array

    @classmethod
    def of(cls, real: Real, factor_in: Precision | None = None) -> "_Operand":
        """The bounds of a `Real`.

        `factor_in` is the precision, for an operand that is multiplied, and None for the addend. If
        it allows TF32, the bounds are widened to the neighbouring TF32 values.
        """
        lo, hi, unsure = real.settled()
        if factor_in and Allowance.TF32 in factor_in.allowances and factor_in.working == FLOAT32:
            lo, hi = _rounded_to_tf32(lo, np.floor), _rounded_to_tf32(hi, np.ceil)
            unsure = unsure | _may_truncate_to_infinity(real.value)
        value = real.value
        is_exact = lo is value and hi is value
        finite = np.isfinite(value)
        if not is_exact:
            finite = finite & np.isfinite(lo) & np.isfinite(hi)
        infinite = np.zeros(value.shape, bool)
        if not finite.all():
            certain = ((lo == hi) & (lo == value)) | (np.isnan(lo) & np.isnan(value))
            unsure = unsure | ~(finite | certain)
            infinite = np.isinf(value)
            value, lo, hi = (np.where(finite, part, 0) for part in (value, lo, hi))
        if is_exact:
            return cls(value, np.zeros(()), np.abs(value), False, infinite, unsure)
        radius = np.maximum(hi - value, value - lo)
        return cls(value, radius, np.abs(value) + radius, bool(radius.any()), infinite, unsure)

    def may_vanish(self, precision: Precision) -> Array:
        """Marks the elements that may be 0 in one right kernel, and not 0 in another."""
        least = self.size - 2 * self.radius
        vanishes = least < precision.tiny if precision.flushes else least <= 0
        return np.asarray((self.size > 0) & vanishes)


def _rounded_to_tf32(values: Array, direction: np.ufunc) -> Array:
    """The values rounded to TF32 in one `direction`, which is np.floor or np.ceil.

    Both directions are allowed, since some hardware truncates and some rounds to nearest.
    """
    step = spacing(values, FLOAT32) * 2.0 ** (limits(FLOAT32).digits - _TF32_DIGITS)
    cut = direction(values / step) * step
    return np.asarray(np.where(np.abs(cut) > limits(FLOAT32).max, cut * np.inf, cut))


def _may_truncate_to_infinity(values: Array) -> Array:
    """Marks the NaNs that truncation to TF32 turns into ∞, since it drops their whole payload.

    The conversion to float64 has set each NaN's quiet bit, so only the 22 bits below it are read.
    """
    payload = values.astype(np.float32).view(np.uint32) & 0x3FFFFF
    dropped = limits(FLOAT32).digits - _TF32_DIGITS
    return np.asarray(np.isnan(values) & (payload > 0) & (payload < 1 << dropped))


class _Adder(NamedTuple):
    """The accumulator in which a kernel may add its products. `u` is its unit roundoff."""

    u: float
    #: The precision whose overflow and underflow the sums have.
    range: Precision


def _adder(precision: Precision) -> _Adder:
    """The accumulator: the working precision, or a narrower one that an allowance permits."""
    width, allowed = precision.storage.itemsize, precision.allowances
    if width == 1 and Allowance.FP8_SUMS in allowed:
        return _Adder(max(precision.u, 2.0**-_FP8_SUM_DIGITS), precision)
    if width == 2 and Allowance.HALF_SUMS in allowed:
        precision = replace(precision, working=precision.storage)
    return _Adder(precision.u, precision)


def _rounding_error(
    bilinear: Bilinear,
    x: _Operand,
    y: _Operand,
    addend: _Operand,
    size: Array,
    precision: Precision,
    adder: _Adder,
) -> Array:
    """The error of the products and sums themselves. `size` is Σ|x·y|."""
    # A tensor core aligns a subnormal operand as if it were the least normal one.
    tiny = limits(precision.storage).tiny
    if any(((side.size > 0) & (side.size < tiny)).any() for side in (x, y)):
        x_size, y_size = (
            np.where(side.size > 0, np.maximum(side.size, tiny), 0) for side in (x, y)
        )
        size = bilinear(x_size, y_size)
    size = size + addend.size
    terms = _count(bilinear, x.size > 0, y.size > 0) + np.where(addend.size > 0, 1, 0)
    error: Array = (2 * terms + 1) * adder.u * size + terms * adder.range.underflow
    if x.is_inexact or y.is_inexact or addend.is_inexact:
        return error
    # Every partial sum is a multiple of this power of two, and so is exact while it is small.
    quantum = min(common_quantum(x.value) * common_quantum(y.value), common_quantum(addend.value))
    is_exact = (size * adder.u < quantum) & (quantum >= adder.range.underflow)
    return np.where(is_exact, 0, error)


def _count(bilinear: Bilinear, first: Array, second: Array) -> Array:
    """For each result, how many of its terms have a marked element of both operands.

    The counts broadcast to the shape of the results.
    """
    if bilinear is np.matmul and first.all() and second.all():
        return np.array(float(first.shape[-1]))
    return bilinear(first.astype(float), second.astype(float))


def _reached(bilinear: Bilinear, first: Array, second: Array) -> Any:
    """The results that have a marked element of either operand among their terms."""
    reached: Any = False
    if first.any():
        reached = _count(bilinear, first, np.ones(second.shape, bool)) > 0
    if second.any():
        reached = reached | (_count(bilinear, np.ones(first.shape, bool), second) > 0)
    return reached
