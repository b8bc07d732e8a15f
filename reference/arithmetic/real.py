"""Arrays of real numbers that know how far a right kernel's results may be from them.

A `Real` holds the exact result, computed at once, and a way to compute the accepted intervals,
which runs only for the elements where a kernel's output is not the correctly rounded result.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from opcert.reference.arithmetic.precision import Precision
from opcert.specs.dtypes import Array, Shape

#: Both ends are NaN where the result must be NaN.
Interval = tuple[Array, Array]


class Subset:
    """Some elements of a result, by flat index. Calling it gathers them from an operand."""

    def __init__(self, shape: Shape, flat: Array) -> None:
        self.shape, self.flat = shape, flat
        #: Elements that turn out to be open while their intervals are computed.
        self.open = np.zeros(flat.size, bool)
        self._index: tuple[Array, ...] | None = None

    def __call__(self, operand: Any) -> Array:
        array = np.asarray(operand)
        if array.size == 1:
            return array.reshape(1)
        if array.shape == self.shape and array.flags.c_contiguous:
            return np.asarray(array.reshape(-1)[self.flat])
        if self._index is None:
            self._index = np.unravel_index(self.flat, self.shape)
        return np.asarray(np.broadcast_to(array, self.shape)[self._index])


#: Gives, for the selected elements, intervals of which a right result lies in at least one.
Bounds = Callable[[Subset], Sequence[Interval]]


class Real:
    """An array of exact values with bounds. Each of + - * / is one step that may round."""

    __array_ufunc__ = None  # so that `array * real` comes here, and `np.exp(real)` is refused

    def __init__(
        self,
        value: Any,
        precision: Precision,
        bounds: Bounds | None = None,
        open: Array | None = None,
    ) -> None:
        #: The exact result, as a plain array of float64 (longdouble for double entries).
        self.value: Array = np.asarray(value, precision.exact)
        self.precision = precision
        self.open = open
        self._bounds = bounds

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def intervals(self, select: Subset) -> Sequence[Interval]:
        if self._bounds is None:
            value = select(self.value)
            return [(value, value)]
        return self._bounds(select)

    def hull(self, select: Subset) -> Interval:
        los, his = zip(*self.intervals(select), strict=True)
        return reduce(np.minimum, los), reduce(np.maximum, his)

    def exactly(self, value: Any) -> "Real":
        """Other values at this precision, free of error, and open where these are."""
        return Real(value, self.precision, None, self.open)

    def within(self, error: Callable[..., Any], *operands: Any) -> "Real":
        """Allow an absolute error of `error(*operands)` more, wherever the value is finite."""

        def bounds(select: Subset) -> list[Interval]:
            margin = error(*(select(_value(operand)) for operand in operands))
            margin = np.where(np.isfinite(select(self.value)), margin, 0)
            return [(lo - margin, hi + margin) for lo, hi in self.intervals(select)]

        return Real(self.value, self.precision, bounds, self.open)

    def within_ulps(self, ulps: float | Callable[..., Any], *operands: Any) -> "Real":
        """Allow `ulps`, or `ulps(*operands)`, more ULP of the working precision at each end."""
        precision = self.precision

        def bounds(select: Subset) -> list[Interval]:
            count = ulps(*(select(_value(o)) for o in operands)) if callable(ulps) else ulps
            count = np.minimum(count, precision.budget)
            return [
                (lo - count * precision.ulp(lo), hi + count * precision.ulp(hi))
                for lo, hi in self.intervals(select)
            ]

        return Real(self.value, precision, bounds, self.open)

    def apply(self, function: Callable[[Array], Array], ulps: float = 0) -> "Real":
        """`function` of each element, with a budget in ULP.

        If this value carries error itself, `function` must be monotonic across that error.
        """

        def bounds(select: Subset) -> list[Interval]:
            if self._bounds is None:
                value = select(result)
                return [(value, value)]
            return [_span(select, [function(end) for end in self._operand(select)])]

        result = function(self.value)
        applied = Real(result, self.precision, bounds, self.open)
        return applied.within_ulps(ulps) if ulps else applied

    def clamp(self, low: float = -np.inf, high: float = np.inf) -> "Real":
        """Limit the bounds to a range that no right result leaves. The value is not changed."""

        def bounds(select: Subset) -> list[Interval]:
            return [(lo.clip(low, high), hi.clip(low, high)) for lo, hi in self.intervals(select)]

        return Real(self.value, self.precision, bounds, self.open)

    def open_where(self, mask: Any) -> "Real":
        """Leave these elements unjudged, because right kernels may differ there without bound."""
        if not np.any(mask):
            return self
        return Real(self.value, self.precision, self._bounds, _union(self.open, np.asarray(mask)))

    def settled(self) -> tuple[Array, Array, Array]:
        """The low end, the high end and the open mask of every element, as an operand."""
        select = Subset(self.shape, np.arange(self.value.size))
        lo, hi = (np.broadcast_to(end, select.flat.shape) for end in self._operand(select))
        open = select.open if self.open is None else select.open | select(self.open)
        return lo.reshape(self.shape), hi.reshape(self.shape), open.reshape(self.shape)

    def __getitem__(self, key: Any) -> "Real":
        open = None if self.open is None else np.broadcast_to(self.open, self.shape)[key]
        if self._bounds is None:
            return Real(self.value[key], self.precision, None, open)
        settled = cache(self.settled)

        def bounds(select: Subset) -> list[Interval]:
            lo, hi, late = (select(part[key]) for part in settled())
            select.open |= late
            return [(lo, hi)]

        return Real(self.value[key], self.precision, bounds, open)

    def _operand(self, select: Subset) -> Interval:
        """The interval of this value as the next step may see it: rounded, or flushed."""
        lo, hi = self.hull(select)
        if self._bounds is None:
            return lo, hi
        lo, hi = self.precision.outward(lo, hi)
        if self.precision.flushes:
            tiny = self.precision.tiny
            lo = np.where(abs(lo) < tiny, np.minimum(lo, 0), lo)
            hi = np.where(abs(hi) < tiny, np.maximum(hi, 0), hi)
        return lo, hi

    def _step(self, ufunc: np.ufunc, left: Any, right: Any) -> "Real":
        a, b = self._lift(left), self._lift(right)

        def bounds(select: Subset) -> list[Interval]:
            first, second = a._operand(select), b._operand(select)
            if ufunc is np.divide:
                select.open |= (second[0] <= 0) & (second[1] >= 0) & (second[0] < second[1])
            corners = [ufunc(x, y) for x in first for y in second]
            if ufunc is np.add:
                corners += map(past_the_sum, first, second)
            elif ufunc is np.subtract:
                corners += map(past_the_sum, first, (-second[1], -second[0]))
            return [_span(select, corners)]

        return Real(ufunc(a.value, b.value), self.precision, bounds, _union(a.open, b.open))

    def _lift(self, other: Any) -> "Real":
        return other if isinstance(other, Real) else Real(other, self.precision)

    def __add__(self, other: Any) -> "Real":
        return self._step(np.add, self, other)

    def __sub__(self, other: Any) -> "Real":
        return self._step(np.subtract, self, other)

    def __rsub__(self, other: Any) -> "Real":
        return self._step(np.subtract, other, self)

    def __mul__(self, other: Any) -> "Real":
        return self._step(np.multiply, self, other)

    def __truediv__(self, other: Any) -> "Real":
        return self._step(np.divide, self, other)

    def __rtruediv__(self, other: Any) -> "Real":
        return self._step(np.divide, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Real":
        if self._bounds is None:
            return self.exactly(-self.value)

        def bounds(select: Subset) -> list[Interval]:
            return [(-hi, -lo) for lo, hi in self.intervals(select)]

        return Real(-self.value, self.precision, bounds, self.open)

    def __abs__(self) -> "Real":
        if self._bounds is None:
            return self.exactly(np.abs(self.value))

        def bounds(select: Subset) -> list[Interval]:
            return [
                (np.maximum(np.maximum(lo, -hi), 0), np.maximum(-lo, hi))
                for lo, hi in self.intervals(select)
            ]

        return Real(np.abs(self.value), self.precision, bounds, self.open)


def where(mask: Any, chosen: Any, other: Any) -> Real:
    """`chosen` where the mask is set, and `other` elsewhere. One of the two must be a Real."""
    real = chosen if isinstance(chosen, Real) else other
    a, b = real._lift(chosen), real._lift(other)
    if not np.any(mask) and b.shape == np.broadcast_shapes(np.shape(mask), a.shape, b.shape):
        return b

    def bounds(select: Subset) -> list[Interval]:
        picked = select(mask)
        left, right = Subset(select.shape, select.flat), Subset(select.shape, select.flat)
        pairs = [(x, y) for x in a.intervals(left) for y in b.intervals(right)]
        select.open |= np.where(picked, left.open, right.open)
        return [(np.where(picked, x[0], y[0]), np.where(picked, x[1], y[1])) for x, y in pairs]

    open = None
    if a.open is not None or b.open is not None:
        open = np.where(mask, *(False if r.open is None else r.open for r in (a, b)))
    exact = a._bounds is None and b._bounds is None
    return Real(np.where(mask, a.value, b.value), a.precision, None if exact else bounds, open)


def either(first: Real, *others: Any) -> Real:
    """Accept whatever any of these accepts, but nothing between. The first is the exact result."""
    forms = [first, *map(first._lift, others)]

    def bounds(select: Subset) -> list[Interval]:
        return [interval for form in forms for interval in form.intervals(select)]

    return Real(first.value, first.precision, bounds, reduce(_union, (f.open for f in forms)))


def past_the_sum(a: Array, b: Array) -> Array:
    """a + b, or if that lost any bits, its neighbour on the far side of the true sum.

    A tiny term vanishes here, yet in a fused multiply-add it decides which way a tie goes.
    """
    total = a + b
    part = total - a
    lost = (a - (total - part)) + (b - part)  # Knuth's TwoSum
    return np.where(abs(lost) > 0, np.nextafter(total, lost * np.inf), total)


def _span(select: Subset, corners: list[Array]) -> Interval:
    """The least interval that holds the corners. If only some are NaN, the element is open."""
    lo, hi = reduce(np.fmin, corners), reduce(np.fmax, corners)
    select.open |= np.isnan(reduce(np.minimum, corners)) & ~np.isnan(lo)
    return lo, hi


def _union(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a | b


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Real) else operand
