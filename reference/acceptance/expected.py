"""What is accepted for one output, and the comparison of a kernel's output with it.

An element is *open* if right kernels may differ there without bound, so that it is not judged.

Exact     the same bits, as for data movement and integers
AnyOf     any output that passes a check, as for a sort with ties
Stepped   an integer that was rounded from a real number
Bounded   a float within its bounds
NoResult  no output, because the reference cannot give one

`got` is the kernel's output. `flat` is an array of indices into the flattened output. `golden` is
the correctly rounded result. A `Subset`, named `select`, stands for some of the elements:
`select(array)` gathers them, and `select.open` marks those found open while bounding them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from opcert.reference.arithmetic.pieces import Piece, Pieces, is_large
from opcert.reference.arithmetic.real import Real
from opcert.reference.arithmetic.subsets import Interval, Subset
from opcert.specs.dtypes import Array, DType, Kind, Shape, bits, kind_of, limits, rounded, spacing

#: The bounds of this many elements are computed together, so that the temporaries stay in cache.
_CHUNK = 1 << 14
#: Comparing bits needs no wide temporaries, so its pieces are this many times the usual size.
_EXACT_SCALE = 4
#: Up to this size, copying two arrays' bytes takes less time than starting a comparison in NumPy.
_MOST_BYTES_COPIED = 1 << 11

_empty = partial(np.zeros, 0, np.intp)


@dataclass(frozen=True, eq=False)
class Differences:
    """Where a kernel's output, or one piece of it, differs from the reference's result."""

    #: The flat indices of the elements that are not accepted, ascending.
    wrong: Array = field(default_factory=_empty)
    #: The number of open elements.
    open: int = 0
    #: The flat indices of the judged floats that are not correctly rounded, accepted or not.
    inexact: Array = field(default_factory=_empty)
    #: The error of each inexact element, in ULP of the output dtype.
    ulps: Array = field(default_factory=_empty)
    #: The error of each inexact element, divided by the error that is allowed there.
    shares: Array = field(default_factory=_empty)
    #: How many elements exceed a published tolerance, but only by rounding that float32 cannot
    #: avoid.
    excused: int = 0
    #: How many elements only repeat another, so that their errors were not measured again.
    repeated: int = 0

    @classmethod
    def joined(cls, pieces: Iterable["Differences"]) -> "Differences":
        """The differences of several pieces, combined. There must be at least one."""
        first, *others = every = list(pieces)
        if not others:
            return first
        return cls(
            wrong=np.concatenate([piece.wrong for piece in every]),
            open=sum(piece.open for piece in every),
            inexact=np.concatenate([piece.inexact for piece in every]),
            ulps=np.concatenate([piece.ulps for piece in every]),
            shares=np.concatenate([piece.shares for piece in every]),
            excused=sum(piece.excused for piece in every),
            repeated=sum(piece.repeated for piece in every),
        )

    def shifted(self, start: int) -> "Differences":
        """With the flat indices of a whole output, in which this piece begins at `start`."""
        return replace(self, wrong=self.wrong + start, inexact=self.inexact + start)

    def accepting(self, marks: Array) -> "Differences":
        """A copy in which some wrong elements count as right, and as having no error.

        `marks` has a boolean for each element of `wrong`, which is true to accept it.
        """
        kept = ~np.isin(self.inexact, self.wrong[marks], assume_unique=True)
        return replace(
            self,
            wrong=self.wrong[~marks],
            inexact=self.inexact[kept],
            ulps=self.ulps[kept],
            shares=self.shares[kept],
        )


class Expected(ABC):
    """What is accepted for one output. A new kind must define `values` and `differences`.

    A kind that never holds its whole output in memory also overrides the methods that take flat
    indices, as `Pieced` does.
    """

    shape: Shape
    dtype: DType
    #: Marks the open elements, and broadcasts to `shape`. Computing bounds may reveal more of them.
    open: Array | None
    #: Whether the output is a float result with bounds, whose errors are measured.
    has_bounds = False
    #: How the output is cut for comparing, or None if it is one piece.
    pieces: Pieces | None = None
    #: The number of elements that are not looked at, because only a sample has bounds.
    unsampled = 0
    #: Whether an element's verdict needs no other element. If so, the class defines `picked`.
    judges_each_element_alone = False

    @property
    @abstractmethod
    def values(self) -> Array:
        """One right output."""

    @abstractmethod
    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        """Compares `got` one piece at a time, in order. A small output is a single piece.

        `got` is one of the kernel's `outputs`, and has the right shape and dtype. The flat indices
        in each result are those of the whole output. If `among` gives some ascending flat indices,
        the pieces that hold none of them may be skipped.
        """

    def compare(self, got: Array, outputs: Sequence[Array]) -> Differences:
        """The differences of all pieces at once. For a large output, they take much memory."""
        return Differences.joined(self.differences(got, outputs))

    def whole(self) -> "Expected":
        """An equivalent that is computed for all elements at once."""
        return self

    def picked(self, flat: Array) -> "Expected":
        """What is accepted for the elements at these flat indices, in the shape of the indices."""
        raise NotImplementedError

    def values_at(self, flat: Array) -> Array:
        """`values` at some ascending flat indices."""
        return np.broadcast_to(Subset(self.shape, flat)(self.values), flat.shape)

    def exact_at(self, flat: Array) -> Array:
        """The results at some ascending flat indices, before they are rounded into the dtype."""
        return self.values_at(flat)

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        """The closed intervals that are accepted at one element, as values of the dtype."""
        value = self.values.flat[flat]
        return [(value, value)]

    def open_among(self, select: Subset) -> Array:
        """Marks the selected elements that are open, with any that computing bounds revealed."""
        return select.open if self.open is None else select.open | select(self.open)

    def _is_surely(self, got: Array) -> bool:
        """A quick test for the commonest case: a small output with just the bytes of `values`."""
        is_quick = self.open is None and got.nbytes <= _MOST_BYTES_COPIED
        return is_quick and got.tobytes() == self.values.tobytes()

    def _judged(self, differs: Array) -> tuple[Array, int]:
        """Takes a mask of differing elements. Gives the flat indices of those that are not open.

        The second result is the number of open elements in the whole output.
        """
        if self.open is None:
            return differs.ravel().nonzero()[0], 0  # `flatnonzero` adds much to a small case
        open = np.broadcast_to(self.open, self.shape)
        return np.flatnonzero(differs.reshape(self.shape) & ~open), int(np.count_nonzero(open))


NO_DIFFERENCES = Differences()


def pieces_with(pieces: Pieces, among: Array | None) -> Iterable[Piece]:
    """The pieces that hold any of some ascending flat indices, or all pieces for None."""
    if among is None:
        return pieces
    return (piece for piece, _ in pieces.holding(among))


class Exact(Expected):
    """Exactly these bits, except that any NaN matches any other, and any non-zero byte is true."""

    judges_each_element_alone = True

    def __init__(self, values: Any, open: Any = None) -> None:
        self._values = np.asarray(values)
        self.shape, self.dtype = self._values.shape, self._values.dtype
        self.open = None if open is None else np.asarray(open)
        if is_large(self._values.size):
            self.pieces = Pieces(self.shape, _EXACT_SCALE)

    @property
    def values(self) -> Array:
        return self._values

    def picked(self, flat: Array) -> Expected:
        open = None if self.open is None else np.broadcast_to(self.open, self.shape).take(flat)
        return Exact(self.values.take(flat), open)

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        if self.pieces is None:
            yield self._compare_bits(got)
            return
        for piece in pieces_with(self.pieces, among):
            block = piece.block
            open = None if self.open is None else np.broadcast_to(self.open, self.shape)[block]
            yield Exact(self.values[block], open)._compare_bits(got[block]).shifted(piece.start)

    def _compare_bits(self, got: Array) -> Differences:
        if self._is_surely(got):
            return NO_DIFFERENCES
        kind = kind_of(self.dtype)
        if kind is Kind.BOOL:
            return Differences(*self._judged((bits(got) != 0) != self.values))
        wrong, open = self._judged(bits(got) != bits(self.values))
        if wrong.size and kind is not Kind.INTEGER:
            select = Subset(self.shape, wrong)
            wrong = wrong[~is_same_number(select(got), select(self.values))]
        return Differences(wrong, open)


def is_same_number(a: Array, b: Array) -> Array:
    """Marks where two arrays have the same bits, or both have NaN."""
    if kind_of(a.dtype) is Kind.COMPLEX:
        return np.asarray(is_same_number(a.real, b.real) & is_same_number(a.imag, b.imag))
    with np.errstate(all="ignore"):
        return np.asarray((bits(a) == bits(b)) | (np.isnan(a) & np.isnan(b)))


class NoResult(Exact):
    """In place of an output that the reference cannot give. No kernel is given such a case."""

    judges_each_element_alone = False

    def __init__(self, reason: str, dtype: DType, is_invalid: bool = False) -> None:
        """`is_invalid` says that the case is outside the operator's domain.

        If it is false, the case is valid, but opcert cannot judge it, and it is left untested.
        """
        super().__init__(np.zeros(0, dtype))
        self.reason = reason
        self.is_invalid = is_invalid


class AnyOf(Exact):
    """Any output that passes a check, as when ties may fall either way. `values` is one of them.

    `rejects` gets all the kernel's outputs, and marks the wrong elements of this output.
    """

    judges_each_element_alone = False

    def __init__(self, values: Any, rejects: Callable[..., Array], open: Any = None) -> None:
        super().__init__(values, open)
        self.rejects = rejects
        self.pieces = None

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        with np.errstate(all="ignore"):
            wrong, open = self._judged(np.asarray(self.rejects(*outputs)))
        yield Differences(wrong, open)


class Stepped(Exact):
    """An integer that was rounded from a real number, such as a quantised value.

    Near a point where the rounding jumps, the bounds include two integers, and both are accepted.

    An element is open if the real number is NaN, or if the result may not fit the dtype.
    """

    def __init__(self, real: Real, dtype: DType) -> None:
        self._range = low, high = _float_range(dtype)
        fits = (real.value >= low) & (real.value <= high)
        self._real = real.open_where(~fits)
        super().__init__(np.where(fits, np.rint(real.value), 0).astype(dtype), self._real.open)
        self.pieces = None

    def picked(self, flat: Array) -> Expected:
        return Stepped(self._real.picked(flat), self.dtype)

    def intervals(self, select: Subset) -> list[Interval]:
        """The accepted intervals. Their ends are whole numbers, held as wide floats."""
        low, high = self._range
        golden = select(self.values).astype(float)
        intervals = []
        for lo, hi in self._real.intervals(select):
            select.leave_open(~((lo >= low) & (hi <= high)))
            lo, hi = np.ceil(lo), np.floor(hi)
            # An interval with no integer in it is replaced by the correctly rounded result.
            holds_an_integer = lo <= hi
            lo, hi = np.where(holds_an_integer, lo, golden), np.where(holds_an_integer, hi, golden)
            intervals.append((lo.clip(low, high), hi.clip(low, high)))
        return intervals

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        differing, open = self._judged(got != self.values)
        if not differing.size:
            yield Differences(open=open)
            return
        select = Subset(self.shape, differing)
        seen = select(got).astype(self._real.precision.exact)
        inside = np.zeros(differing.size, bool)
        with np.errstate(all="ignore"):
            for lo, hi in self.intervals(select):
                inside |= (lo <= seen) & (seen <= hi)
        newly_open = select.open
        wrong = differing[~(inside | newly_open)]
        yield Differences(wrong, open + int(np.count_nonzero(newly_open)))

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        return _distinct_intervals_at(self, flat)


def _float_range(dtype: DType) -> tuple[float, float]:
    """The least and the greatest float64 that an integer or boolean dtype holds."""
    if kind_of(dtype) is Kind.BOOL:
        return 0, 1
    info = np.iinfo(dtype)
    if dtype.itemsize < 8:
        return info.min, info.max
    # float64 rounds the largest 64-bit integer up, to a power of two that does not fit.
    return info.min, np.nextafter(float(info.max), 0)


class Bounded(Expected):
    """A float result that lies within its bounds, once those are rounded into the dtype.

    If the kernel `flushes` subnormals, 0 is accepted wherever the result may be one.
    """

    has_bounds = judges_each_element_alone = True

    def __init__(self, real: Real, dtype: DType, flushes: bool = False) -> None:
        self.real = real
        self.flushes = flushes
        self.shape, self.dtype, self.open = real.shape, dtype, real.open

    @cached_property
    def values(self) -> Array:
        return rounded(self.real.value, self.dtype)

    def picked(self, flat: Array) -> Expected:
        return Bounded(self.real.picked(flat), self.dtype, self.flushes)

    def exact_at(self, flat: Array) -> Array:
        return np.broadcast_to(Subset(self.shape, flat)(self.real.value), flat.shape)

    def intervals(self, select: Subset) -> list[Interval]:
        """The accepted intervals. Their ends are values of the dtype, held as wide floats."""
        bounds = [self.real.precision.outward(*pair) for pair in self.real.intervals(select)]
        intervals = [(self._stored(lo), self._stored(hi)) for lo, hi in bounds]
        if self.flushes:
            return [*intervals, *map(self._flushed, intervals, bounds)]
        return intervals

    def _flushed(self, interval: Interval, unrounded: Interval) -> Interval:
        """The interval, replaced by [0, 0] wherever `unrounded` includes a subnormal or 0."""
        tiny = limits(self.dtype).tiny
        may_flush = (unrounded[0] < tiny) & (unrounded[1] > -tiny)
        return np.where(may_flush, 0, interval[0]), np.where(may_flush, 0, interval[1])

    def _stored(self, values: Array) -> Array:
        """The values rounded into the output's dtype, and then widened again."""
        return rounded(np.asarray(values), self.dtype).astype(self.real.precision.exact)

    def differences(
        self, got: Array, outputs: Sequence[Array], among: Array | None = None
    ) -> Iterator[Differences]:
        yield self._compare_with_bounds(got)

    def _compare_with_bounds(self, got: Array) -> Differences:
        """Bounds are computed only for the elements that are not correctly rounded."""
        if self._is_surely(got):
            return NO_DIFFERENCES
        differing, open = self._judged(bits(got) != bits(self.values))
        if not differing.size:
            return Differences(open=open)
        with np.errstate(all="ignore"):
            starts = range(0, differing.size, _CHUNK)
            found = Differences.joined(
                self._measure(got, differing[i : i + _CHUNK]) for i in starts
            )
        return replace(found, open=found.open + open) if open else found

    def _measure(self, got: Array, flat: Array) -> Differences:
        """Judges some elements whose bits are not those of the correctly rounded result."""
        wide = self.real.precision.exact
        seen = got.reshape(-1)[flat].astype(wide)
        golden = self.values.reshape(-1)[flat].astype(wide)
        # -0 for 0, or a NaN with other bits, is no error.
        is_off = (seen != golden) & ~(np.isnan(seen) & np.isnan(golden))
        flat, seen = flat[is_off], seen[is_off]
        if not flat.size:
            return NO_DIFFERENCES

        select = Subset(self.shape, flat)
        exact = select(self.real.value)
        inside = np.zeros(flat.size, bool)
        allowed = np.zeros(flat.size, wide)  # the error that is allowed on the kernel's side
        for lo, hi in self.intervals(select):
            # An interval whose ends are NaN accepts any NaN.
            inside |= ((lo <= seen) & (seen <= hi)) | (np.isnan(lo) & np.isnan(seen))
            allowed = np.fmax(allowed, np.where(seen > exact, hi - exact, exact - lo))

        error = np.abs(seen - exact)
        # `fmin` turns NaN into infinity.
        ulps = np.fmin(error / spacing(exact, self.dtype), np.inf)
        shares = np.fmin(error / np.abs(allowed), np.inf)  # `allowed` may be -0
        shares = np.where(inside, np.minimum(shares, 1), shares)
        judged = ~select.open
        return Differences(
            wrong=flat[judged & ~inside],
            open=flat.size - int(np.count_nonzero(judged)),
            inexact=flat[judged],
            ulps=ulps[judged].astype(float),
            shares=shares[judged].astype(float),
        )

    def accepted(self, flat: int) -> list[tuple[Any, Any]]:
        return _distinct_intervals_at(self, flat)


def _distinct_intervals_at(expected: Stepped | Bounded, flat: int) -> list[tuple[Any, Any]]:
    """The accepted intervals of one element, as values of the dtype, without duplicates."""
    with np.errstate(all="ignore"):
        intervals = expected.intervals(Subset(expected.shape, np.array([flat])))
        ends = [np.append(lo, hi) for lo, hi in intervals]
        # Any NaN will do, so all are given the same bits.
        pairs = [np.where(np.isnan(two), np.nan, two).astype(expected.dtype) for two in ends]
    by_bits = {pair.tobytes(): pair for pair in pairs}
    return [(lo, hi) for lo, hi in by_bits.values()]
