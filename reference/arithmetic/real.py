"""Arrays of real numbers that know how far a right kernel's results may be from them.

A `Real` holds the exact result, computed at once, and a way to compute the accepted intervals,
which runs only for the elements where a kernel's output is not the correctly rounded result.

For y = a * b + c, `y.value` is computed in float64. The bounds of y contain both the sum with the
exact product, as a fused multiply-add gives it, and the sum with the product rounded to float32.

Each method wraps the bounds of its operands in a new function `bounds(select)`, where `select`
picks the elements that are wanted (subsets.py). An *open* element is one that is not judged.

An element may have several intervals, and a right result lies in any one of them. Its *hull* is the
one interval that contains them all. To *settle* a `Real` is to compute the bounds of all its
elements at once, and keep them.

select(array)            the array's values at the wanted elements
select.span(corners)     the least interval that contains all these values
select.leave_open(mask)  marks some of the wanted elements as open
select.once(key, f)      f(select), computed only once for each key
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np

from opcert.reference.arithmetic.pieces import Pieces, is_large
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.subsets import Block, Interval, Subset, ends_of, with_signs_kept
from opcert.specs.dtypes import Array, DType, Shape, limits, rounded

#: Gives, for the selected elements, intervals of which a right result lies in at least one.
Bounds = Callable[[Subset], Sequence[Interval]]


class Settled(NamedTuple):
    """What `Real.as_operand` gives, for every element. Each array has the shape of the value."""

    lo: Array
    hi: Array
    open: Array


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
        #: Marks elements that are known to be open. More may turn out so as bounds are computed.
        self.open = open
        self._bounds = bounds
        self._settled: Settled | None = None

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("NumPy would drop the bounds of a 'Real'")

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def is_exact(self) -> bool:
        """Whether every kernel holds these very values, as it does those of an input."""
        return self._bounds is None

    @property
    def open_mask(self) -> Array:
        """`open`, with the shape of the value, and all false if nothing is open."""
        return np.broadcast_to(False if self.open is None else self.open, self.shape)

    def intervals(self, select: Subset) -> Sequence[Interval]:
        """The accepted intervals of some elements. A right result lies in at least one."""
        if self._bounds is None:
            value = select(self.value)
            return [(value, value)]
        return select.once(self._bounds, self._bounds)

    def hull(self, select: Subset) -> Interval:
        """One interval that contains all the accepted ones."""
        intervals = self.intervals(select)
        if len(intervals) == 1:
            return intervals[0]
        return select.span([end for interval in intervals for end in interval])

    def exactly(self, value: Any) -> "Real":
        """Other values at this precision, free of error, and open where these are."""
        return Real(value, self.precision, None, self.open)

    def with_bounds(self, bounds: Bounds) -> "Real":
        """The same values, open at the same elements, with other bounds."""
        return Real(self.value, self.precision, bounds, self.open)

    def within(self, error: Callable[..., Any], *operands: Any) -> "Real":
        """Allow an absolute error of `error(*operands)` more, wherever the value is finite."""

        def bounds(select: Subset) -> list[Interval]:
            margin = error(*(select(_value(operand)) for operand in operands))
            margin = np.where(np.isfinite(select(self.value)), margin, 0)
            return [(lo - margin, hi + margin) for lo, hi in self.intervals(select)]

        return self.with_bounds(bounds)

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

        return self.with_bounds(bounds)

    def within_roundings(self, count: Any, dtype: DType | None = None) -> "Real":
        """Allow the error of `count` more roundings, each a relative error of up to u.

        So they may be roundings of this value, or of any multiple of it that is no smaller.

        They round to `dtype`, or by default the working precision. `count` may be an array.
        """
        precision = self.precision
        u = 2.0 ** -limits(dtype).digits if dtype else precision.u
        underflow = max(limits(dtype).least if dtype else 0, precision.underflow)

        def bounds(select: Subset) -> list[Interval]:
            steps = select(count)
            growth = np.expm1(steps * u)  # at least (1 + u)^steps - 1

            def margin(end: Array) -> Array:
                magnitude = np.abs(end)
                return np.where(
                    (magnitude > 0) & (magnitude < np.inf),
                    magnitude * growth + steps * underflow,
                    0,
                )

            return [
                with_signs_kept((lo, hi), lo - margin(lo), hi + margin(hi))
                for lo, hi in self.intervals(select)
            ]

        return self.with_bounds(bounds)

    def maybe_stored(self, dtype: DType) -> "Real":
        """Allow a rounding to `dtype` here, since a kernel may or may not store this value."""

        def bounds(select: Subset) -> list[Interval]:
            lo, hi = self.as_operand(select)
            stored = [rounded(end, dtype).astype(self.precision.exact) for end in (lo, hi)]
            return [select.span([lo, hi, *stored])]

        return self.with_bounds(bounds)

    def apply(
        self,
        function: Callable[[Array], Array],
        ulps: float = 0,
        turns: Sequence[float] = (),
        period: float | None = None,
    ) -> "Real":
        """`function` of each element, with a budget in ULP.

        If this value carries error itself, `turns` must list each point at which `function` changes
        between rising and falling. With a `period`, they repeat.
        """

        def bounds(select: Subset) -> list[Interval]:
            if self._bounds is None:
                value = select(result)
                return [(value, value)]
            lo, hi = self.as_operand(select)
            # The extremes over an interval are at its ends, or at a turning point inside it.
            corners = [function(lo), function(hi)]
            for turn in turns:
                passed = _holds_turn(lo, hi, turn, period)
                peak = function(np.full(1, turn, self.precision.exact))
                corners.append(np.where(passed, peak, corners[0]))
            return [select.span(corners)]

        result = function(self.value)
        applied = Real(result, self.precision, bounds, self.open)
        return applied.within_ulps(ulps) if ulps else applied

    def clamp(self, low: float = -np.inf, high: float = np.inf) -> "Real":
        """Limit the bounds to a range that no right result leaves. The value is not changed."""

        def bounds(select: Subset) -> list[Interval]:
            return [(lo.clip(low, high), hi.clip(low, high)) for lo, hi in self.intervals(select)]

        return self.with_bounds(bounds)

    def open_where(self, mask: Any) -> "Real":
        """Leave these elements unjudged, because right kernels may differ there without bound."""
        if not np.count_nonzero(mask):
            return self
        return Real(self.value, self.precision, self._bounds, _union(self.open, np.asarray(mask)))

    def settled(self) -> Settled:
        """The bounds of all elements, for a step that mixes them, such as a sum. They are kept."""
        if self._settled is None:
            self._settled = self._settle()
        return self._settled

    def _settle(self) -> Settled:
        open = np.zeros(self.shape, bool)
        if self.open is not None:
            open |= self.open
        if self._bounds is None or not self.size:
            return Settled(self.value, self.value, open)
        lo, hi = np.empty_like(self.value), np.empty_like(self.value)
        blocks = [piece.block for piece in Pieces(self.shape)] if is_large(self.size) else [None]
        for block in blocks:
            select = Block(self.shape, block)
            at = block or (np.newaxis, ...)  # the new axis lets a value of rank 0 take its bounds
            lo[at], hi[at] = self._as_operand(select)
            if select.has_open:
                open[at] |= select.open
        return Settled(lo, hi, open)

    def moved(self, function: Callable[[Array], Array]) -> "Real":
        """`function` may pick, repeat and rearrange elements, and add zeros. It adds no error."""
        return rearranged(function, self)

    def picked(self, flat: Array) -> "Real":
        """The elements at these flat indices. Each keeps its intervals, which `moved` merges."""

        def bounds(select: Subset) -> list[Interval]:
            source = Subset(self.shape, np.broadcast_to(select(flat), select.gathered).ravel())

            def in_place(array: Array) -> Array:
                return np.broadcast_to(array, source.gathered).reshape(select.gathered)

            intervals = [(in_place(lo), in_place(hi)) for lo, hi in self.intervals(source)]
            select.leave_open(in_place(source.open))
            return intervals

        open = None if self.open is None else self.open_mask.take(flat)
        return Real(self.value.take(flat), self.precision, None if self.is_exact else bounds, open)

    def __getitem__(self, key: Any) -> "Real":
        return self.moved(lambda x: x[key])

    def reshape(self, *shape: Any) -> "Real":
        return self.moved(lambda x: x.reshape(*shape))

    def transpose(self, *axes: Any) -> "Real":
        return self.moved(lambda x: x.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> "Real":
        return self.moved(lambda x: x.swapaxes(first, second))

    def squeeze(self, axis: int | tuple[int, ...]) -> "Real":
        return self.moved(lambda x: x.squeeze(axis))

    def as_operand(self, select: Subset) -> Interval:
        """The interval of this value as the next step may see it: rounded, or flushed."""
        if self._bounds is None:
            return self.hull(select)
        # Bound only the selected elements, unless this value is settled already, or has at most
        # half as many elements as are selected. A row's mean, say, is then bounded once, and not
        # again for each element that it is broadcast to.
        if self._settled is None and 2 * self.size > prod(select.gathered):
            return select.once(self, self._as_operand)
        lo, hi, open = self.settled()
        select.leave_open(select(open))
        return select(lo), select(hi)

    def _as_operand(self, select: Subset) -> Interval:
        """The hull, widened for one rounding, and to 0 where a subnormal may be flushed."""
        lo, hi = self.hull(select)
        lo, hi = self.precision.outward(lo, hi)
        if self.precision.flushes:
            tiny = self.precision.tiny
            lo = np.where(abs(lo) < tiny, np.minimum(lo, 0), lo)
            hi = np.where(abs(hi) < tiny, np.maximum(hi, 0), hi)
        return lo, hi

    def _step(self, ufunc: np.ufunc, left: Any, right: Any) -> "Real":
        """One of + - * /. Its own rounding is allowed where the result is next used or stored."""
        a, b = self.lift(left), self.lift(right)

        def bounds(select: Subset) -> list[Interval]:
            first, second = as_operands(select, a, b)
            # A divisor that may or may not be 0 leaves the quotient without any bound.
            if ufunc is np.divide:
                select.leave_open((second[0] <= 0) & (second[1] >= 0) & (second[0] < second[1]))
            if ufunc is np.subtract:  # a - b is a + (-b)
                ends = [-end for end in ends_of(second)]
                second = ends[-1], ends[0]
            if ufunc in (np.add, np.subtract):
                return [_sum(select, first, second)]
            lo, hi = select.span([ufunc(x, y) for x in ends_of(first) for y in ends_of(second)])
            select.leave_open((lo == -np.inf) & (hi == np.inf))  # ∞ times a factor that may be 0
            if ufunc is np.multiply and a is b:  # a square is never negative
                lo = np.where((first[0] < 0) & (first[1] > 0), 0, lo)
            return [(lo, hi)]

        return Real(ufunc(a.value, b.value), self.precision, bounds, _union(a.open, b.open))

    def lift(self, other: Any) -> "Real":
        """A number or an array as an exact operand of this precision."""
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


def settled_later(
    value: Array, precision: Precision, settle: Callable[[], Settled], open: Array | None = None
) -> Real:
    """A `Real` whose bounds come from `settle`, which bounds all elements at once.

    `settle` is called only once, when the bounds of any element are first needed.
    """
    settled = cache(settle)

    def bounds(select: Subset) -> list[Interval]:
        lo, hi, found_open = settled()
        select.leave_open(select(found_open))
        return [(select(lo), select(hi))]

    return Real(value, precision, bounds, open)


def rearranged(function: Callable[..., Array], *reals: Real) -> Real:
    """As `Real.moved`, for a function of several arrays."""
    value, precision = function(*(real.value for real in reals)), reals[0].precision
    open = None
    if any(real.open is not None for real in reals):
        open = function(*(real.open_mask for real in reals))
    if all(real.is_exact for real in reals):
        return Real(value, precision, None, open)

    def settle() -> Settled:
        lows, highs, opens = zip(*(real.settled() for real in reals), strict=True)
        return Settled(function(*lows), function(*highs), function(*opens))

    return settled_later(value, precision, settle, open)


def lifted(*operands: Any) -> list[Real]:
    """Numbers, arrays and `Real`s, all as `Real`s. At least one must be a `Real` already."""
    first = next(operand for operand in operands if isinstance(operand, Real))
    return [first.lift(operand) for operand in operands]


def as_operands(select: Subset, *operands: Real) -> list[Interval]:
    """`as_operand` of each operand, in their order.

    The small operands are computed first. In x / Σx, bounding Σx settles all of x, so the bounds of
    x are then ready, and are not computed twice.
    """
    intervals = {x: x.as_operand(select) for x in sorted(operands, key=lambda x: x.size)}
    return [intervals[x] for x in operands]


def open_in(*operands: Real) -> Array | None:
    """The elements that are open in any operand."""
    return reduce(_union, (operand.open for operand in operands))


def _holds_turn(lo: Array, hi: Array, turn: float, period: float | None) -> Array:
    """Where an interval with lo < hi may contain `turn`, plus any multiple of `period`."""
    if not period:
        return np.asarray((lo <= turn) & (turn <= hi) & (lo < hi))
    first = turn + period * np.ceil((lo - turn) / period)
    # Far from 0, the multiple of a period is itself uncertain, by the four roundings above.
    slack = 4 * np.finfo(float).eps * np.abs(first)
    holds_first = (lo - slack <= first) & (first <= hi + slack)
    holds_previous = first - period >= lo - slack
    return np.asarray((holds_first | holds_previous) & (lo < hi))


def _sum(select: Subset, first: Interval, second: Interval) -> Interval:
    """The interval of the sum of two intervals. An exact operand has only one end to add."""
    pairs = [(first[0], second[0])]
    if len(ends_of(first)) > 1 or len(ends_of(second)) > 1:
        pairs.append((first[1], second[1]))
    lo, hi = select.span([step(x, y) for x, y in pairs for step in (np.add, past_the_sum)])
    select.leave_open((lo == -np.inf) & (hi == np.inf))  # the two infinities may meet
    return lo, hi


def past_the_sum(a: Array, b: Array) -> Array:
    """a + b if that is exact. Otherwise the next float after a + b, beyond the true sum.

    So the true sum always lies between a + b and this result.

    A tiny term vanishes in a + b, yet in a fused multiply-add it decides which way a tie goes.
    """
    total = a + b
    part = total - a
    lost = (a - (total - part)) + (b - part)  # Knuth's TwoSum
    # 0.51·eps·|total| is between 0.51 and 1.02 ULP, so adding it moves `total` by one ULP.
    # np.nextafter is far slower.
    step = np.copysign(total * (0.51 * np.finfo(total.dtype).eps), lost)
    return np.where(abs(lost) > 0, total + step, total)


def _union(a: Array | None, b: Array | None) -> Array | None:
    """The union of two masks. None stands for a mask with nothing set."""
    if a is None:
        return b
    return a if b is None else a | b


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, Real) else operand
