"""Filling an array with values of one class.

`Values`, in reference/domain/forms.py, lists the classes, such as ORDINARY, HUGE and BITS. A
*landmark* is an input at which the operator changes its behaviour, such as 0 for Relu, and `marks`
in the code is short for landmarks.
"""

from collections.abc import Callable
from functools import cache, partial
from math import ceil

import numpy as np

from opcert.reference.domain.forms import Values
from opcert.specs.dtypes import DTYPES, Array, DType, Kind, bits, kind_of, limits, rounded

#: How many special values each dtype has. It is fixed, so every pair of them fits in 16 × 16.
SPECIAL_COUNT = 16
#: How many of an operator's landmarks get cases of their own, as each special value does.
_MOST_NOTABLE_LANDMARKS = 8
#: A landmark times this is tested too. Exactly at a threshold, rounding may allow the behaviour of
#: either side. This far from it, only one is right.
_JUST_SHORT = 1 - 2.0**-10

#: Ordinary floats are within this of zero, which is the range that CANN's accuracy rules assume.
_ORDINARY_FLOAT = 5
_ORDINARY_INTEGER = 100
#: Wide values are from 2^-40 to 2^40, so that a product of three stays in float32's range.
_WIDE_EXPONENT = 40
#: The exponents k at which an integer type ends, or a float stops having every integer: 2^k.
_INTEGER_EDGES = [7, 8, 11, 15, 16, 24, 31, 32, 53]
#: The number of bits in which an integer near a landmark may differ from it.
_INTEGER_DIGITS = 6

#: A quarter of a mixed array, but at most `_MOST_MIXED_IN` values, are from these classes.
_MIXED_IN = (Values.SPECIAL, Values.BITS, Values.WIDE, Values.SUBNORMAL, Values.WHOLE)
_MOST_MIXED_IN = 1 << 13
#: Those are picked from a pool that is made once, with this many values of each class.
_POOL_PER_CLASS = 1 << 10

#: Generating random bits takes several times as long as copying them. So a large array of them is a
#: slice of one stock of 64-bit words, from a random start, with one random word XORed into each.
#: The stock holds 2^20 elements of 8 bytes, with a quarter more so that starts differ.
_WORDS_IN_STOCK = 5 << 18
_WORDS_TAKEN_FROM_STOCK = range(1 << 12, 9 << 17)

#: Values are made this many at a time, because the temporaries are up to eight times as wide.
_PIECE = 1 << 16
#: Classes in which a value does not depend on its index, so that each piece can be made alone.
_SAME_IN_EVERY_PIECE = (
    Values.WHOLE,
    Values.WIDE,
    Values.HUGE,
    Values.TINY,
    Values.SUBNORMAL,
    Values.LANDMARKS,
    Values.SPECIAL,
)


def converted(values: Array, dtype: DType) -> Array:
    """Real numbers as the nearest values of any dtype."""
    match kind_of(dtype):
        case Kind.FLOAT:
            return rounded(np.asarray(values, np.float64), dtype)
        case Kind.INTEGER:
            info = np.iinfo(dtype)
            # As a float, the largest 64-bit integer rounds up and out of range.
            high = float(info.max) if dtype.itemsize < 8 else np.nextafter(float(info.max), 0)
            return np.asarray(np.rint(np.nan_to_num(values)).clip(info.min, high).astype(dtype))
    return np.asarray(values).astype(dtype)


def nudged(array: Array, steps: Array) -> Array:
    """Each element moved by its number of `steps`: ULP for a float, and units for an integer.

    A positive step moves a float away from zero. A float that would become NaN stays as it is.
    """
    if kind_of(array.dtype) is Kind.INTEGER:
        return np.asarray(array + steps.astype(array.dtype))
    if kind_of(array.dtype) is not Kind.FLOAT:
        return array
    moved = np.asarray(bits(array) + steps.astype(bits(array).dtype)).view(array.dtype)
    return np.where(np.isnan(moved), array, moved)


@cache
def specials(dtype: DType) -> Array:
    """The SPECIAL_COUNT special values of a dtype."""
    if kind_of(dtype) is Kind.FLOAT:
        info = limits(dtype)
        positive = [0.0, 1.0, np.inf, info.max, info.least, info.tiny, 2.0]
        negative = [-value for value in positive]
        return converted(np.array([*positive, *negative, np.nan, 0.5]), dtype)
    if kind_of(dtype) is Kind.BOOL:
        return np.resize([False, True], SPECIAL_COUNT)
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    root = 1 << (4 * dtype.itemsize)  # it has half the bits, so its square just overflows
    values = [0, 1, -1, 2, -2, 3, -3, 7, root, root - 1]
    values += [highest, highest - 1, highest // 2, highest // 2 + 1, lowest, lowest + 1]
    return np.array([value % (1 << 64) for value in values], np.uint64).astype(dtype)


def notable_values(dtype: DType, landmarks: Array) -> Array:
    """The values that each get a case of their own, in the class EACH. There are no duplicates.

    They are the special values and the first few landmarks. A float of 16 bits or more also has a
    value just short of each landmark, and the NaNs with the lowest and the highest bit pattern.
    """
    marks = landmarks[:_MOST_NOTABLE_LANDMARKS]
    parts = [specials(dtype), converted(marks, dtype)]
    if kind_of(dtype) is Kind.FLOAT and dtype.itemsize > 1:
        parts.append(converted(marks * _JUST_SHORT, dtype))
        infinity = bits(np.array([np.inf], dtype))
        lowest_nan = infinity + 1
        highest_nan = ~np.zeros_like(infinity)
        parts += [lowest_nan.view(dtype), highest_nan.view(dtype)]
    values = np.concatenate(parts)
    _, first_occurrences = np.unique(bits(values), return_index=True)
    return values[np.sort(first_occurrences)]


@cache
def _pool_to_mix_in(dtype: DType) -> Array:
    """The hard values from which a MIXED array picks some."""
    maker = ValueMaker(np.random.default_rng(0), dtype)
    return np.concatenate([maker.make(values, _POOL_PER_CLASS) for values in _MIXED_IN])


@cache
def _stock_of_bits() -> Array:
    return np.asarray(np.random.default_rng(0).bit_generator.random_raw(_WORDS_IN_STOCK))


class ValueMaker:
    """Makes flat arrays of one dtype."""

    def __init__(
        self,
        rng: np.random.Generator,
        dtype: DType,
        landmarks: Callable[[], Array] = lambda: np.zeros(0),
        special_index: int = 0,
    ) -> None:
        """`special_index` says which of `notable_values` fills an array of the class EACH."""
        self._rng = rng
        self._dtype = dtype
        self._kind = kind_of(dtype)
        self._is_unsigned = dtype.kind == "u"
        self._landmarks = landmarks
        self._special_index = special_index

    def make(self, values: Values, size: int, repeat: int = 1) -> Array:
        """A flat array of `size` values of a class.

        CROSSED and EVERY list their values in order, each `repeat` times. That gives every pair
        with another input: x = 0 0 1 1 has `repeat` 2, and y = 0 1 0 1 has `repeat` 1.
        """
        dtype = self._dtype
        if self._kind is Kind.COMPLEX:
            parts = ValueMaker(self._rng, DTYPES["float32"], self._landmarks, self._special_index)
            return parts.make(values, 2 * size, repeat).view(dtype)
        if size > _PIECE and values in _SAME_IN_EVERY_PIECE:
            return self._in_pieces(size, lambda start, count: self.make(values, count))
        match values:
            case Values.ZERO | Values.ONE | Values.MINUS_ONE | Values.NAN | Values.INFINITY:
                return np.full(size, self._constant(values), dtype)
            case Values.MINUS_ZERO:
                return np.full(size, converted(np.array(-0.0), dtype), dtype)
            case Values.NEAR_ONE:
                # 8 ULP is 2^-20 in float32: below a tolerance of 1e-6, but more than rounding.
                ulps = np.array(8 if dtype.itemsize >= 4 else 1)
                return np.full(size, nudged(self._constant(Values.ONE), ulps), dtype)
            case Values.EACH:
                notable = notable_values(dtype, self._landmarks())
                return notable.take([self._special_index], mode="wrap").repeat(size)
            case Values.CROSSED:
                return self._in_pieces(size, partial(self._specials_in_order, repeat))
            case Values.EVERY:
                return self._in_pieces(size, partial(self._patterns_in_order, repeat))
        return self._random(values, size)

    def _random(self, values: Values, size: int) -> Array:
        if self._kind is Kind.BOOL:
            words = self._rng.bit_generator.random_raw(ceil(size / 64))
            return np.unpackbits(words.view(np.uint8), count=size).view(self._dtype)
        match values:
            case Values.ORDINARY:
                return self._ordinary(size)
            case Values.WHOLE:
                return converted(self._rng.integers(1, 9, size) * self._signs(size), self._dtype)
            case Values.BITS:
                return self._random_bits(size)
            case Values.SPECIAL:
                return self._picked_from(specials(self._dtype), size)
            case Values.LANDMARKS:
                return self._near_landmarks(size)
            case Values.MIXED:
                return self._mixed(size)
        if self._kind is Kind.INTEGER:
            return self._integers_of_magnitude(values, size)
        return self._floats_of_magnitude(values, size)

    def _in_pieces(self, size: int, make_piece: Callable[[int, int], Array]) -> Array:
        """An array of the pieces that a function makes, given where each starts and its size."""
        if size <= _PIECE:
            return make_piece(0, size)
        array = np.empty(size, self._dtype)
        for start in range(0, size, _PIECE):
            array[start : start + _PIECE] = make_piece(start, min(_PIECE, size - start))
        return array

    def _constant(self, values: Values) -> Array:
        """The value of a constant class. For integers, NAN is the min and INFINITY the max."""
        if self._kind is Kind.BOOL:
            return np.array(values is not Values.ZERO)
        number = {Values.ZERO: 0, Values.ONE: 1, Values.MINUS_ONE: -1}.get(values)
        if number is not None:
            return np.array(number).astype(self._dtype)
        if self._kind is Kind.FLOAT:
            return converted(np.array(np.nan if values is Values.NAN else np.inf), self._dtype)
        info = np.iinfo(self._dtype)
        return np.array(info.min if values is Values.NAN else info.max, self._dtype)

    def _specials_in_order(self, repeat: int, start: int, size: int) -> Array:
        """One piece of a CROSSED array: the special values in turn, each `repeat` times."""
        return specials(self._dtype)[np.arange(start, start + size) // repeat % SPECIAL_COUNT]

    def _patterns_in_order(self, repeat: int, start: int, size: int) -> Array:
        """One piece of an EVERY array: the bit patterns in turn, each `repeat` times.

        A dtype of more than 16 bits has too many. Only its top 16 bits count up, and the rest are
        random.
        """
        numbers = np.arange(start, start + size, dtype=np.uint64) // np.uint64(repeat)
        if self._kind is Kind.BOOL:
            return np.asarray(numbers % 2 == 1)
        patterns = numbers.astype(f"u{self._dtype.itemsize}")
        width = 8 * self._dtype.itemsize
        if width > 16:
            low_bits = bits(self._random_bits(size)) >> 16
            patterns = (patterns << (width - 16)) | low_bits
        return patterns.view(self._dtype)

    def _random_bits(self, size: int) -> Array:
        count = ceil(size * self._dtype.itemsize / 8)
        if count in _WORDS_TAKEN_FROM_STOCK:
            start = int(self._rng.integers(_WORDS_IN_STOCK - count))
            words = _stock_of_bits()[start : start + count] ^ self._rng.bit_generator.random_raw(1)
        else:
            words = self._rng.bit_generator.random_raw(count)
        return words.view(self._dtype)[:size]

    def _picked_from(self, pool: Array, size: int) -> Array:
        return pool[self._indices_below(pool.size, size)]

    def _indices_below(self, limit: int, size: int) -> Array:
        return (self._rng.random(size) * limit).astype(np.intp)  # `integers` is slow to start

    def _signs(self, size: int) -> Array:
        return np.ones(size) if self._is_unsigned else self._indices_below(2, size) * 2.0 - 1

    def _ordinary(self, size: int) -> Array:
        if self._kind is Kind.INTEGER:
            low = 0 if self._is_unsigned else -_ORDINARY_INTEGER
            return self._rng.integers(low, _ORDINARY_INTEGER + 1, size, self._dtype)
        return self._in_pieces(size, lambda start, count: self._ordinary_floats(count))

    def _ordinary_floats(self, size: int) -> Array:
        if self._dtype.itemsize >= 4:
            return self._rng.uniform(-_ORDINARY_FLOAT, _ORDINARY_FLOAT, size).astype(self._dtype)
        fractions = self._rng.random(size, np.float32)  # a narrow float needs no more digits
        return (fractions * (2 * _ORDINARY_FLOAT) - _ORDINARY_FLOAT).astype(self._dtype)

    def _integers_of_magnitude(self, values: Values, size: int) -> Array:
        """Random integers, cut to a random number of bits from the range that the class has."""
        all_bits = np.iinfo(self._dtype).max.bit_length()
        fewest, most = {
            Values.HUGE: (all_bits - 1, all_bits),
            Values.TINY: (1, 3),
            # Integers have no subnormals, so this class has those that fit in half the bits.
            Values.SUBNORMAL: (1, all_bits // 2),
            Values.WIDE: (1, all_bits),
        }[values]
        shifts = all_bits - self._rng.integers(fewest, most + 1, size)
        magnitudes = self._random_bits(size) & self._dtype.type((1 << all_bits) - 1)
        signs = self._signs(size).astype(self._dtype)
        return np.asarray((magnitudes >> shifts.astype(self._dtype)) * signs)

    def _floats_of_magnitude(self, values: Values, size: int) -> Array:
        """Random floats, whose exponents are uniform over the range that the class has."""
        info = limits(self._dtype)
        least_subnormal, least_normal, largest = np.log2([info.least, info.tiny, info.max])
        low, high = {
            Values.HUGE: (largest / 2, largest),  # their squares overflow
            Values.TINY: (least_normal, least_normal / 2),  # their squares underflow
            Values.SUBNORMAL: (least_subnormal, least_normal),
            Values.WIDE: (max(least_normal, -_WIDE_EXPONENT), min(largest, _WIDE_EXPONENT)),
        }[values]
        magnitudes = np.exp2(self._rng.uniform(low, high, size))
        return converted(magnitudes * self._signs(size), self._dtype)

    def _near_landmarks(self, size: int) -> Array:
        """Random values around the landmarks.

        A third are within 1 ULP of one. The rest are up to 2^k ULP away, where k is uniform up to
        the number of digits, so that every scale of distance occurs.
        """
        marks = self._landmarks()
        if self._kind is Kind.INTEGER:
            edges = np.exp2(_INTEGER_EDGES)
            marks = np.concatenate([marks, edges, -edges])
        elif not marks.size:
            marks = np.array([0.0, 1.0, -1.0])
        digits = limits(self._dtype).digits if self._kind is Kind.FLOAT else _INTEGER_DIGITS
        reaches = np.exp2(self._rng.random(size) * (digits - 1))
        far_steps = np.rint(reaches * self._rng.uniform(-1, 1, size))

        # Element i takes landmark i % marks.size, and each pass over the landmarks is a lap. Every
        # third lap is near, with the step -1, 0 or 1 in turn. So the pattern repeats after nine
        # laps. It starts at a random point, so that small arrays get every part of it too.
        start = int(self._rng.integers(9 * marks.size))
        lap, which_mark = np.divmod(np.arange(size) + start, marks.size)
        near_steps = lap // 3 % 3 - 1
        steps = np.where(lap % 3 == 0, near_steps, far_steps).astype(np.int64)
        return self._rng.permutation(nudged(converted(marks, self._dtype)[which_mark], steps))

    def _mixed(self, size: int) -> Array:
        """Ordinary values, with hard ones and landmarks at random indices."""
        array = self._ordinary(size)
        quarter = (size + int(self._rng.random() * 4)) // 4  # rounded at random, for tiny arrays
        count = min(quarter, _MOST_MIXED_IN)
        if count:
            hard = self._picked_from(_pool_to_mix_in(self._dtype), count)
            marks = self._landmarks()
            if marks.size:
                hard[::4] = self._picked_from(converted(marks, self._dtype), len(hard[::4]))
            array[self._indices_below(size, count)] = hard
        spacing = size // SPECIAL_COUNT
        if spacing >= SPECIAL_COUNT:  # there is room for every special value, evenly spaced
            (first,) = self._indices_below(spacing, 1)
            array[first::spacing][:SPECIAL_COUNT] = specials(self._dtype)
        return array
