"""Filling an array with values of one class."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import DTYPES, Array, DType, Kind, bits, kind_of, limits, rounded

#: How many special values each dtype has, so that they can be crossed on a known shape.
SPECIALS = 16

_HARD = (Values.SPECIAL, Values.BITS, Values.WIDE, Values.SUBNORMAL, Values.WHOLE)
_POOL = 1 << 10  # values of each hard class that mixed arrays draw on
_MOST_MIXED_IN = 1 << 13
_MOST_MARKS = 8
#: Values are made this many at a time, because the temporaries are up to eight times as wide.
_PIECE = 1 << 16
#: Classes in which a value does not depend on its place, so that any piece is like another.
_PLACELESS = (
    Values.WHOLE, Values.WIDE, Values.HUGE, Values.TINY, Values.SUBNORMAL, Values.LANDMARKS,
    Values.SPECIAL,
)  # fmt: skip
#: Where float16, float32, int32, uint32 and double stop holding every integer.
_INTEGER_EDGES = [7, 8, 11, 15, 16, 24, 31, 32, 53]


def converted(values: Array, dtype: DType) -> Array:
    """Real numbers as the nearest values of any dtype."""
    match kind_of(dtype):
        case Kind.FLOAT:
            return rounded(np.asarray(values, np.float64), dtype)
        case Kind.INTEGER:
            info = np.iinfo(dtype)
            high = float(info.max) if dtype.itemsize < 8 else np.nextafter(float(info.max), 0)
            return np.asarray(np.rint(np.nan_to_num(values)).clip(info.min, high).astype(dtype))
    return np.asarray(values).astype(dtype)


def nudged(array: Array, steps: Array) -> Array:
    """Each element moved by some ULP, or units. Floats keep their sign, and NaN stays away."""
    if kind_of(array.dtype) is Kind.INTEGER:
        return np.asarray(array + steps.astype(array.dtype))
    if kind_of(array.dtype) is not Kind.FLOAT:
        return array
    moved = np.asarray(bits(array) + steps.astype(bits(array).dtype)).view(array.dtype)
    return np.where(np.isnan(moved), array, moved)


@cache
def specials(dtype: DType) -> Array:
    if kind_of(dtype) is Kind.FLOAT:
        info = limits(dtype)
        both = [0.0, 1.0, np.inf, info.max, info.least, info.tiny, 2.0]
        return converted(np.array([*both, *(-v for v in both), np.nan, 0.5]), dtype)
    if kind_of(dtype) is Kind.BOOL:
        return np.resize([False, True], SPECIALS)
    ends = np.iinfo(dtype)
    half = 1 << (4 * dtype.itemsize)  # its square just overflows
    values = [0, 1, -1, 2, -2, 3, -3, 7, half, half - 1, ends.max, ends.max - 1, ends.max // 2]
    values += [ends.max // 2 + 1, ends.min, ends.min + 1]
    return np.array([value % (1 << 64) for value in values], np.uint64).astype(dtype)


def notable(dtype: DType, landmarks: Array) -> Array:
    """The distinct special values, the first few landmarks, and the NaNs with extreme payloads."""
    values = np.concatenate([specials(dtype), converted(landmarks[:_MOST_MARKS], dtype)])
    if kind_of(dtype) is Kind.FLOAT and dtype.itemsize > 1:
        infinity = bits(np.array([np.inf], dtype))
        values = np.concatenate([values, (infinity + 1).view(dtype), (~(infinity & 0)).view(dtype)])
    return values[np.sort(np.unique(bits(values), return_index=True)[1])]


@cache
def _hard_pool(dtype: DType) -> Array:
    filler = Filler(np.random.default_rng(0), dtype, lambda: np.zeros(0))
    return np.concatenate([filler.fill(values, _POOL) for values in _HARD])


class Filler:
    """Makes flat arrays of one dtype."""

    def __init__(
        self, rng: np.random.Generator, dtype: DType, landmarks: Callable[[], Array], turn: int = 0
    ) -> None:
        self.rng, self.dtype, self.kind = rng, dtype, kind_of(dtype)
        self._landmarks, self._turn = landmarks, turn

    def fill(self, values: Values, size: int, repeat: int = 1) -> Array:
        """`repeat` is how long enumerated values stay the same, so that other inputs cross them."""
        if self.kind is Kind.COMPLEX:
            parts = Filler(self.rng, DTYPES["float32"], self._landmarks, self._turn)
            return parts.fill(values, 2 * size, repeat).view(self.dtype)
        if size > _PIECE and values in _PLACELESS:
            return self._in_pieces(size, lambda start, count: self.fill(values, count))
        match values:
            case Values.ZERO | Values.ONE | Values.MINUS_ONE | Values.NAN | Values.INFINITY:
                return np.full(size, self._constant(values), self.dtype)
            case Values.MINUS_ZERO:
                return np.full(size, converted(np.array(-0.0), self.dtype), self.dtype)
            case Values.CROSSED:
                return self._in_pieces(size, partial(self._crossed, repeat))
            case Values.EACH:
                chosen = notable(self.dtype, self._landmarks()).take([self._turn], mode="wrap")
                return chosen.repeat(size)
            case Values.EVERY:
                return self._in_pieces(size, partial(self._every, repeat))
            case Values.NEAR_ONE:
                # 2^-20 above it in float32: under a tolerance of 1e-6, and past any rounding.
                step = np.array(8 if self.dtype.itemsize >= 4 else 1)
                return np.full(size, nudged(self._constant(Values.ONE), step), self.dtype)
        if self.kind is Kind.BOOL:
            return self.rng.integers(0, 2, size, np.uint8).view(self.dtype)
        match values:
            case Values.ORDINARY:
                return self._ordinary(size)
            case Values.WHOLE:
                return converted(self.rng.integers(1, 9, size) * self._signs(size), self.dtype)
            case Values.BITS:
                words = self.rng.bit_generator.random_raw(-(-size * self.dtype.itemsize // 8))
                return words.view(self.dtype)[:size]
            case Values.SPECIAL:
                return self._from(specials(self.dtype), size)
            case Values.LANDMARKS:
                return self._near_landmarks(size)
            case Values.MIXED:
                return self._mixed(size)
        return self._spread(values, size)

    def _in_pieces(self, size: int, make: Callable[[int, int], Array]) -> Array:
        """`make` gets where a piece starts, and its size."""
        if size <= _PIECE:
            return make(0, size)
        array = np.empty(size, self.dtype)
        for start in range(0, size, _PIECE):
            array[start : start + _PIECE] = make(start, min(_PIECE, size - start))
        return array

    def _crossed(self, repeat: int, start: int, size: int) -> Array:
        return specials(self.dtype)[np.arange(start, start + size) // repeat % SPECIALS]

    def _from(self, pool: Array, size: int) -> Array:
        return pool[self._below(pool.size, size)]

    def _below(self, limit: int, size: int) -> Array:
        return (self.rng.random(size) * limit).astype(np.intp)  # `integers` is slow to start

    def _signs(self, size: int) -> Array:
        return np.ones(size) if self.dtype.kind == "u" else self._below(2, size) * 2.0 - 1

    def _constant(self, values: Values) -> Array:
        if self.kind is Kind.BOOL:
            return np.array(values is not Values.ZERO)
        number = {Values.ZERO: 0, Values.ONE: 1, Values.MINUS_ONE: -1}.get(values)
        if number is not None:
            return np.array(number).astype(self.dtype)
        if self.kind is Kind.FLOAT:
            return converted(np.array(np.nan if values is Values.NAN else np.inf), self.dtype)
        info = np.iinfo(self.dtype)
        return np.array(info.min if values is Values.NAN else info.max, self.dtype)

    def _ordinary(self, size: int) -> Array:
        if self.kind is Kind.INTEGER:
            return self.rng.integers(0 if self.dtype.kind == "u" else -100, 101, size, self.dtype)
        return self._in_pieces(size, lambda _, count: self._uniform(count))

    def _uniform(self, size: int) -> Array:
        """On [-5, 5], the range that CANN's accuracy rules assume."""
        if self.dtype.itemsize >= 4:
            return self.rng.uniform(-5, 5, size).astype(self.dtype)
        return (self.rng.random(size, np.float32) * 10 - 5).astype(self.dtype)

    def _spread(self, values: Values, size: int) -> Array:
        if self.kind is Kind.INTEGER:
            top = np.iinfo(self.dtype).max.bit_length()
            # Integers have no subnormals. That class is those that fit in half the bits.
            widths = {
                Values.HUGE: (top - 2, top),
                Values.TINY: (0, 3),
                Values.SUBNORMAL: (0, top // 2),
            }
            low, high = widths.get(values, (0, top))
            shifts = top - self.rng.integers(low + 1, high + 1, size)
            magnitude = self.fill(Values.BITS, size) & self.dtype.type((1 << top) - 1)
            signs = self._signs(size).astype(self.dtype)
            return np.asarray((magnitude >> shifts.astype(self.dtype)) * signs)
        info = limits(self.dtype)
        least, tiny, largest = np.log2([info.least, info.tiny, info.max])
        low, high = {
            Values.HUGE: (largest / 2, largest),
            Values.TINY: (tiny, tiny / 2),
            Values.SUBNORMAL: (least, tiny),
            # A product of three stays in float32's range.
            Values.WIDE: (max(tiny, -40), min(largest, 40)),
        }[values]
        magnitude = np.exp2(self.rng.uniform(low, high, size))
        return converted(magnitude * self._signs(size), self.dtype)

    def _every(self, repeat: int, start: int, size: int) -> Array:
        index = np.arange(start, start + size, dtype=np.uint64) // np.uint64(repeat)
        width = 8 * self.dtype.itemsize
        if self.kind is Kind.BOOL:
            return np.asarray(index % 2 == 1)
        patterns = index.astype(f"u{self.dtype.itemsize}")
        if width > 16:  # every value of the top 16 bits, with random ones below
            low = bits(self.fill(Values.BITS, size)) >> 16
            patterns = patterns << (width - 16) | low
        return patterns.view(self.dtype)

    def _near_landmarks(self, size: int) -> Array:
        marks = self._landmarks()
        if self.kind is Kind.INTEGER:
            edges = np.exp2(_INTEGER_EDGES)
            marks = np.concatenate([marks, edges, -edges])
        elif not marks.size:
            marks = np.array([0.0, 1.0, -1.0])
        # A third lie on a landmark or next to it, and the rest up to 2^k ULP away, for every k.
        digits = limits(self.dtype).digits if self.kind is Kind.FLOAT else 6
        far = np.exp2(self.rng.random(size) * (digits - 1)) * self.rng.uniform(-1, 1, size)
        index = np.arange(size) + int(self.rng.integers(9 * marks.size))
        turn = index // marks.size
        steps = np.where(turn % 3 == 0, turn // 3 % 3 - 1, np.rint(far)).astype(np.int64)
        return self.rng.permutation(nudged(converted(marks, self.dtype)[index % marks.size], steps))

    def _mixed(self, size: int) -> Array:
        array = self._ordinary(size)
        count = min((size + int(self.rng.random() * 4)) // 4, _MOST_MIXED_IN)
        if count:
            hard = self._from(_hard_pool(self.dtype), count)
            if (marks := self._landmarks()).size:
                hard[::4] = self._from(converted(marks, self.dtype), len(hard[::4]))
            array[self._below(size, count)] = hard
        if (step := size // SPECIALS) >= SPECIALS:  # there is room for every special value
            array[self._below(step, 1)[0] :: step][:SPECIALS] = specials(self.dtype)
        return array
