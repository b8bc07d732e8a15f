"""What is accepted for one output, and the comparison of a kernel's output with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from opcert.reference.acceptance.rules import Rule, Totals
from opcert.reference.arithmetic.pieces import Piece, Pieces, is_large
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.specs.dtypes import Array, DType, Kind, Shape, bits, kind_of, limits, rounded, spacing

_CHUNK = 1 << 14  # elements whose bounds are computed together; the temporaries stay in cache
_EXACT_SCALE = 4  # comparing bits has no wide temporaries, so its pieces can be larger
_nothing = partial(np.zeros, 0, np.intp)


@dataclass(frozen=True, eq=False)
class Comparison:
    #: Flat indices of the elements that are not accepted, ascending.
    wrong: Array = field(default_factory=_nothing)
    open: int = 0
    #: Flat indices of the judged floats that are not correctly rounded, with the error of each
    #: in ULP of the output dtype and as a share of what is allowed.
    inexact: Array = field(default_factory=_nothing)
    ulps: Array = field(default_factory=_nothing)
    shares: Array = field(default_factory=_nothing)
    #: Elements that break a published rule only through rounding that float32 cannot avoid.
    excused: int = 0
    #: Elements that were not looked at, because only a sample of the output has bounds.
    unsampled: int = 0


#: Judges one piece of an output. Flat indices count from the start of the piece.
Comparer = Callable[[Piece], Comparison]


class Expected(ABC):
    shape: Shape
    dtype: DType
    #: Marks the elements that are not judged; broadcasts to `shape`.
    open: Array | None
    #: Whether it is a float result with bounds, whose errors are measured.
    has_bounds = False
    #: Set if the output is large, and `comparer` can judge it in these pieces.
    pieces: Pieces | None = None

    @property
    @abstractmethod
    def values(self) -> Array:
        """One right output."""

    @abstractmethod
    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        """Judge `got`, which is one of `outputs` and has the right shape and dtype."""

    def comparer(self, got: Array, outputs: Sequence[Array]) -> Comparer:
        """As `compare`, for each of `pieces`."""
        raise NotImplementedError

    def whole(self) -> "Expected":
        """The same, computed for all elements at once."""
        return self

    def values_at(self, flat: Array) -> Array:
        """`values` at some ascending flat indices."""
        return np.broadcast_to(Subset(self.shape, flat)(self.values), flat.shape)

    def exact_at(self, flat: Array) -> Array:
        """The same, before they are rounded into the dtype."""
        return self.values_at(flat)

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        """The closed intervals that are accepted at one element, as values of the dtype."""
        value = self.values.flat[flat]
        return [(value, value)]

    def _judged(self, differs: Array) -> tuple[Array, int]:
        """The flat indices at which a mask is set and not open, and the number of open elements."""
        if self.open is None:
            return np.flatnonzero(differs), 0
        open = np.broadcast_to(self.open, self.shape)
        return np.flatnonzero(differs.reshape(self.shape) & ~open), int(np.count_nonzero(open))


class Exact(Expected):
    """Exactly these bits, except that any NaN matches any other, and any non-zero byte is true."""

    def __init__(self, values: Any, open: Any = None) -> None:
        self._values = np.asarray(values)
        self.shape, self.dtype = self._values.shape, self._values.dtype
        self.open = None if open is None else np.asarray(open)
        if is_large(self._values.size):
            self.pieces = Pieces(self.shape, _EXACT_SCALE)

    @property
    def values(self) -> Array:
        return self._values

    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        kind = kind_of(self.dtype)
        if kind is Kind.BOOL:
            return Comparison(*self._judged((bits(got) != 0) != self.values))
        wrong, open = self._judged(bits(got) != bits(self.values))
        if wrong.size and kind is not Kind.INTEGER:
            select = Subset(self.shape, wrong)
            a, b = select(got), select(self.values)
            parts = [(a.real, b.real), (a.imag, b.imag)] if kind is Kind.COMPLEX else [(a, b)]
            with np.errstate(all="ignore"):
                same = [(bits(x) == bits(y)) | (np.isnan(x) & np.isnan(y)) for x, y in parts]
            wrong = wrong[~np.logical_and.reduce(same)]
        return Comparison(wrong, open)

    def comparer(self, got: Array, outputs: Sequence[Array]) -> Comparer:
        def compare(piece: Piece) -> Comparison:
            at = piece.block
            open = None if self.open is None else np.broadcast_to(self.open, self.shape)[at]
            return Exact(self.values[at], open).compare(got[at], ())

        return compare


class NoResult(Exact):
    """In place of an output that the reference cannot give. No kernel is given such a case."""

    def __init__(self, reason: str, dtype: DType, is_invalid: bool = False) -> None:
        """An invalid case is outside the operator's domain. Any other is left untested."""
        super().__init__(np.zeros(0, dtype))
        self.reason, self.is_invalid = reason, is_invalid


class AnyOf(Exact):
    """Any output that passes a check, as when ties may fall either way. `values` is one of them.

    `rejects` gets all the kernel's outputs, and marks the wrong elements of this one.
    """

    def __init__(self, values: Any, rejects: Callable[..., Array], open: Any = None) -> None:
        super().__init__(values, open)
        self._rejects, self.pieces = rejects, None

    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        with np.errstate(all="ignore"):
            return Comparison(*self._judged(np.asarray(self._rejects(*outputs))))


class Stepped(Exact):
    """An integer that was rounded from a real number, and may fall either way near a step.

    Open: the real number is NaN, or the result may not fit the dtype.
    """

    def __init__(self, real: Real, dtype: DType) -> None:
        self._range = (0, 1) if kind_of(dtype) is Kind.BOOL else _float_range(dtype)
        fits = (real.value >= self._range[0]) & (real.value <= self._range[1])
        self._real = real.open_where(~fits)
        super().__init__(np.where(fits, np.rint(real.value), 0).astype(dtype), self._real.open)
        self.pieces = None

    def intervals(self, select: Subset) -> list[Interval]:
        """The accepted intervals. Their ends are whole numbers, held as wide floats."""
        low, high = self._range
        golden = select(self.values).astype(float)
        intervals = []
        for lo, hi in self._real.intervals(select):
            select.leave_open(~((lo >= low) & (hi <= high)))
            lo, hi = np.ceil(lo), np.floor(hi)
            intervals.append((np.where(lo <= hi, lo, golden), np.where(lo <= hi, hi, golden)))
        return [(lo.clip(low, high), hi.clip(low, high)) for lo, hi in intervals]

    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        differing, open = self._judged(got != self.values)
        if not differing.size:
            return Comparison(open=open)
        select = Subset(self.shape, differing)
        seen = select(got).astype(self._real.precision.exact)
        inside = np.zeros(differing.size, bool)
        with np.errstate(all="ignore"):
            for lo, hi in self.intervals(select):
                inside |= (lo <= seen) & (seen <= hi)
        late = select.open
        return Comparison(differing[~(inside | late)], open + int(np.count_nonzero(late)))

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        with np.errstate(all="ignore"):
            intervals = self.intervals(Subset(self.shape, np.array([flat])))
            return list(
                dict.fromkeys(tuple(np.append(*pair).astype(self.dtype)) for pair in intervals)
            )


def _float_range(dtype: DType) -> tuple[float, float]:
    """The least and the greatest float64 that an integer dtype holds."""
    info = np.iinfo(dtype)
    return info.min, info.max if dtype.itemsize < 8 else np.nextafter(float(info.max), 0)


class Bounded(Expected):
    """A float result that lies within its bounds, once those are rounded into the dtype."""

    has_bounds = True

    def __init__(self, real: Real, dtype: DType, flushes: bool = False) -> None:
        self.real, self.flushes = real, flushes
        self.shape, self.dtype, self.open = real.shape, dtype, real.open

    @cached_property
    def values(self) -> Array:
        return rounded(self.real.value, self.dtype)

    def exact_at(self, flat: Array) -> Array:
        return np.broadcast_to(Subset(self.shape, flat)(self.real.value), flat.shape)

    def intervals(self, select: Subset) -> list[Interval]:
        """The accepted intervals. Their ends are values of the dtype, held as wide floats."""
        ends = [self.real.precision.outward(*pair) for pair in self.real.intervals(select)]
        intervals = [(self._stored(lo), self._stored(hi)) for lo, hi in ends]
        return intervals + (self._flushed(ends, intervals) if self.flushes else [])

    def _flushed(self, ends: list[Interval], intervals: list[Interval]) -> list[Interval]:
        tiny = limits(self.dtype).tiny
        small = [(lo < tiny) & (hi > -tiny) for lo, hi in ends]
        return [
            (np.where(zero, 0, lo), np.where(zero, 0, hi))
            for zero, (lo, hi) in zip(small, intervals, strict=True)
        ]

    def _stored(self, values: Array) -> Array:
        return rounded(np.asarray(values), self.dtype).astype(self.real.precision.exact)

    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        differing, open = self._judged(bits(got) != bits(self.values))
        if not differing.size:
            return Comparison(open=open)
        with np.errstate(all="ignore"):
            chunks = np.split(differing, range(_CHUNK, differing.size, _CHUNK))
            parts = [self._measure(got, chunk) for chunk in chunks]
        inexact, wrong, ulps, shares, late = map(np.concatenate, zip(*parts, strict=True))
        return Comparison(inexact[wrong], open + late.size, inexact, ulps, shares)

    def _measure(self, got: Array, flat: Array) -> tuple[Array, ...]:
        wide = self.real.precision.exact
        seen = got.reshape(-1)[flat].astype(wide)
        golden = self.values.reshape(-1)[flat].astype(wide)
        off = (seen != golden) & ~(np.isnan(seen) & np.isnan(golden))
        flat, seen = flat[off], seen[off]
        select = Subset(self.shape, flat)
        exact = select(self.real.value)
        inside, reach = np.zeros(flat.size, bool), np.zeros(flat.size, wide)
        for lo, hi in self.intervals(select):
            inside |= ((lo <= seen) & (seen <= hi)) | (np.isnan(lo) & np.isnan(seen))
            reach = np.fmax(reach, np.where(seen > exact, hi - exact, exact - lo))
        error = np.abs(seen - exact)
        ulps = np.nan_to_num(error / spacing(exact, self.dtype), nan=np.inf, posinf=np.inf)
        shares = np.nan_to_num(error / reach, nan=np.inf, posinf=np.inf)
        shares = np.where(inside, np.minimum(shares, 1), shares)
        judged = ~select.open
        measures = flat, ~inside, ulps.astype(float), shares.astype(float)
        return *(measure[judged] for measure in measures), flat[select.open]

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        with np.errstate(all="ignore"):
            intervals = self.intervals(Subset(self.shape, np.array([flat])))
            ends = [np.append(lo, hi).astype(self.dtype) for lo, hi in intervals]
        return [(lo, hi) for lo, hi in {pair.tobytes(): pair for pair in ends}.values()]


class Tolerated(Bounded):
    """A float result that meets a rule. With `excuses`, the derived bounds are accepted too."""

    def __init__(self, real: Real, dtype: DType, flushes: bool, rule: Rule, excuses: bool) -> None:
        super().__init__(real, dtype, flushes)
        self.rule, self.excuses = rule, excuses
        self._derived = Bounded(real, dtype, flushes)

    def intervals(self, select: Subset) -> list[Interval]:
        golden = select(self.values).astype(self.real.precision.exact)
        limit = np.where(np.isfinite(golden), self.rule.limit(golden, self.dtype), 0)
        lo, hi = self._inward(golden - limit, golden), self._inward(golden + limit, golden)
        exact = select(self.real.value)
        flushed = self._flushed([(exact, exact)], [(lo, hi)]) if self.flushes else []
        return [(lo, hi), *flushed, *(self._derived.intervals(select) if self.excuses else [])]

    def _inward(self, end: Array, golden: Array) -> Array:
        """The last value of the dtype on the way from `golden` to `end`."""
        largest = limits(self.dtype).max
        end = np.where(np.isfinite(golden), end.clip(-largest, largest), end)
        step = spacing(end, self.dtype)
        return np.where(end > golden, np.floor(end / step), np.ceil(end / step)) * step

    def compare(self, got: Array, outputs: Sequence[Array]) -> Comparison:
        return self.compare_within(got, None)

    def compare_within(self, got: Array, totals: Callable[[], Totals] | None) -> Comparison:
        """If this is one piece of an output, `totals` gives those of the whole output."""
        each = super().compare(got, ())
        if not each.inexact.size:
            return each
        with np.errstate(all="ignore"):
            error, golden, counted, own = self._errors(got, each)
            total = totals() if totals else own
            rejects = partial(self.rule.too_many, judged=total.judged)
            too_many = rejects(error[counted], golden[counted], total.counted)
            breaks = ~(error <= self.rule.limit(golden, self.dtype))
            breaks |= rejects(error, golden, total.every)
        rejected = np.isin(each.inexact, each.wrong)
        rejected[counted] |= too_many
        wrong = each.inexact[rejected]
        excused = int(np.count_nonzero(breaks & ~counted))
        return Comparison(wrong, each.open, each.inexact, each.ulps, each.shares, excused)

    def totals(self, got: Array) -> Totals:
        each = super().compare(got, ())
        if not each.inexact.size:
            return Totals(0, 0, got.size - each.open)
        with np.errstate(all="ignore"):
            return self._errors(got, each)[-1]

    def _errors(self, got: Array, each: Comparison) -> tuple[Array, Array, Array, Totals]:
        """At the inexact elements: the error, the golden value, and whether the rule counts it."""
        select = Subset(self.shape, each.inexact)
        counted = np.ones(each.inexact.size, bool)
        if self.excuses:
            counted = np.isin(each.inexact, self._derived.compare(got, ()).wrong)
        golden = select(self.values).astype(float)
        error = np.nan_to_num(np.abs(select(got).astype(float) - golden), nan=np.inf)
        loads = self.rule.load(error[counted], golden[counted]), self.rule.load(error, golden)
        return error, golden, counted, Totals(*loads, got.size - each.open)
