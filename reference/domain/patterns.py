"""Rows of values that keep every element visible in a sum, a product or an extreme.

If a kernel drops one of a million random terms, the sum changes by less than the allowed rounding
error, so the fault passes. The `visible_` patterns make the arithmetic exact. They have only one
right result, and losing any one element changes it. The others are hard values of other kinds.

A pattern is called as `(rng, count, length, dtype)`, and gives `count` rows of that length. A *key*
is an integer that numbers the values of a dtype in order, so neighbouring keys are 1 ULP apart.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.acceptance.ordering import finite_keys, from_keys
from opcert.reference.domain.rows import Pattern
from opcert.specs.dtypes import Array, DType, Kind, kind_of, limits

#: Called as `(rng, count, length)`. Picks one position in each of `count` rows of that length.
Places = Callable[[Generator, int, int], Array]

_EXACT = 1 << 24  # float32 holds every integer up to this
#: In rows up to this long, random choice tries every position often enough.
_SHORT = 16
#: A case has only a few rows if they are longer than this, so random choice may miss what matters.
#: The patterns then put it in on purpose.
_LONG = 1 << 12
#: The largest magnitude of a term. Terms are made as int8, and one may be twice as large as this.
_LARGEST_TERM = 60
#: How many factors of a product may be -2, in a long row and in any other. 2^100 fits in float32.
_DOUBLINGS_IF_LONG, _DOUBLINGS = 100, 8


def visible_terms(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Non-zero integers whose total is so small that the dtype holds it exactly.

    An example is 7, 31, 12, -31, -12, -9, whose total is -2. The second half of a row nearly
    cancels the first. So a lost tile or tail shows too, and the partial sums are too large for 16
    bits, yet exact in float32. Integer and boolean sums are always exact, so those rows are random.
    """
    if kind_of(dtype) is Kind.BOOL:
        rows = rng.random((count, length)) < rng.random((count, 1))
        if length > _LONG:
            rows[0] = True  # the largest count that there can be
        return rows
    if kind_of(dtype) is Kind.INTEGER:
        rows = _random_bits(rng, count, length, dtype)
        return np.where(rows == 0, 1, rows)
    return _rising_then_falling(rng, count, length, _largest_term(length, dtype)).astype(dtype)


def visible_in_means(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Like `visible_terms`, but with smaller terms, for a mean.

    A kernel may multiply each term by 1/n, which rounds. The error that is allowed for this grows
    with the terms' magnitudes, and should stay below the effect of one term.
    """
    most = min(_largest_term(length, dtype), max(_EXACT // (4 * length**2), 1))
    return _rising_then_falling(rng, count, length, most).astype(dtype)


def visible_in_prefixes(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Terms of alternating sign, so that every running sum is small and exact."""
    if kind_of(dtype) is not Kind.FLOAT:
        return visible_terms(rng, count, length, dtype)
    most = max(_largest_term(length, dtype) // 2, 1)
    sums = rng.integers(1, most + 1, (count, length), np.int8).astype(np.float32)
    sums[:, 1::2] *= -1
    return np.asarray(np.diff(sums, prepend=np.float32(0)) * _row_signs(rng, count)).astype(dtype)


def _largest_term(length: int, dtype: DType) -> int:
    """The largest magnitude for the terms of a row of this length, so that all sums are exact."""
    # The total is at most twice the result, and must fit the dtype's digits with one bit to spare.
    # Every partial sum must fit float32's.
    return max(min(_LARGEST_TERM, 2 ** (limits(dtype).digits - 2), _EXACT // (length + 4)), 1)


def _rising_then_falling(rng: Generator, count: int, length: int, most: int) -> Array:
    """Rows of integers whose running sum moves away from 0, and then nearly returns.

    The first half has magnitudes from 1 to `most`. The second half is the first, rotated and
    negated. The last term is then changed by up to `most`, so that the totals differ.
    """
    rows = rng.integers(1, most + 1, (count, length), np.int8)
    half = length // 2
    if half:
        rows[:, -half:] = -np.roll(rows[:, :half], rng.integers(half), axis=1)
        rows[:, -1] -= rng.integers(0, most + 1, count, np.int8)
    return np.asarray(rows * _row_signs(rng, count))


def visible_factors(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Factors of a product, such that losing any one changes the result.

    Floats are mostly -1, so each one shows in the sign. Some in the first half are -2, and as many
    in the second half are -1/2, so that losing an even number of neighbours shows too. These are
    too few to leave float32's range in any order. Integers are odd, so that their product never
    wraps round to 0.
    """
    if kind_of(dtype) is Kind.BOOL:
        return odd_one_out(False)(rng, count, length, dtype)
    if kind_of(dtype) is Kind.INTEGER:
        rows = _random_bits(rng, count, length, dtype) | 1
        return np.where(rows == 1, 3, rows)
    rows = np.full((count, length), -1, np.float32)
    half = length // 2
    doublings = min(half, _DOUBLINGS_IF_LONG if length > _LONG else _DOUBLINGS)
    positions = np.arange(doublings) * half // max(doublings, 1)
    rows[:, positions] = -2
    rows[:, length - 1 - positions] = -0.5
    # One more factor in each row, so that the rows have different products.
    rows[np.arange(count), rng.integers(0, length, count)] *= rng.integers(1, 16, count)
    return rows.astype(dtype)


def near_one(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Factors with every digit in use, whose partial products all stay in range."""
    if kind_of(dtype) is not Kind.FLOAT:
        return visible_factors(rng, count, length, dtype)
    largest_exponent = min(1, 32 / length)  # so every product is from 2^-32 to 2^32
    return np.exp2(rng.uniform(-1, 1, (count, length)) * largest_exponent).astype(dtype)


def cancelling(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Terms with every digit in use. The last is minus the sum of the others."""
    if kind_of(dtype) is not Kind.FLOAT:
        return visible_terms(rng, count, length, dtype)
    rows = rng.uniform(-5, 5, (count, length)).astype(np.float32).astype(dtype)
    rows[:, -1] = -rows[:, :-1].astype(float).sum(-1)
    return rows


def one_infinity(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """One infinity among small terms. A compensated sum turns it into NaN."""
    rows = visible_terms(rng, count, length, dtype)
    if kind_of(dtype) is Kind.FLOAT:
        infinities = np.inf * _row_signs(rng, count)[:, 0]
        rows[np.arange(count), anywhere(rng, count, length)] = infinities
    return rows


def anywhere(rng: Generator, count: int, length: int) -> Array:
    """A position in each row: 50% at random, and the others at an end or at a tile's edge.

    A row tests one position only. So given enough rows, every position gets a row of its own.
    """
    tile = 1 << rng.integers(0, length.bit_length(), count)  # a tile size: any power of two
    start_of_tail = length // tile * tile
    beside_tail = start_of_tail - rng.integers(0, 2, count)
    edges: list[Any] = [length - 1, 0, beside_tail, tile]
    edge = np.choose(rng.integers(0, len(edges), count), edges).clip(0, length - 1)
    places = np.where(rng.random(count) < 0.5, edge, rng.integers(0, length, count))
    if count >= length:
        places[:length] = rng.permutation(length)
    elif length > _LONG and (count > 1 or rng.random() < 0.5):
        places[-1] = length - 1  # long rows are too few to leave this to chance
    return places


def early(rng: Generator, count: int, length: int) -> Array:
    """A position in the first half of each row."""
    return anywhere(rng, count, max(length // 2, 1))


def at_the_start(rng: Generator, count: int, length: int) -> Array:
    return np.zeros(count, np.intp)


def at_the_end(rng: Generator, count: int, length: int) -> Array:
    return np.full(count, length - 1)


def odd_one_out(truth: bool, places: Places = anywhere) -> Pattern:
    """A pattern of rows in which just one element is `truth`, for operators such as Any and All.

    `places` picks its position. With `anywhere`, about a third of the rows have no such element.
    """

    def pattern(rng: Generator, count: int, length: int, dtype: DType) -> Array:
        rows = np.full((count, length), not truth)
        has_one = rng.random(count) < 2 / 3
        if places is not anywhere:
            has_one[:] = True
        if length > _LONG:
            has_one[-1] = True  # `anywhere` gives the last row the last position
        if count >= length > _SHORT:
            has_one[:length] = True  # and it gives these rows each position once
        rows[np.arange(count), places(rng, count, length)] ^= has_one
        if kind_of(dtype) is Kind.BOOL:
            return rows
        # Anything but a zero is true, however small, and so is NaN.
        info = limits(dtype)
        true = np.array([1, -1, 0.25, -3, info.least, -info.tiny, info.max, np.inf, np.nan], dtype)
        picks = rng.integers(0, true.size, rows.shape, np.uint8)
        false = np.array([0.0, -0.0], dtype)
        return np.asarray(np.where(rows, true[picks], false[picks % 2]))

    return pattern


def power_of_two(truth: bool) -> Pattern:
    """Rows with exactly 2^k true, or false, elements, which wraps a k-bit counter back to 0."""

    def pattern(rng: Generator, count: int, length: int, dtype: DType) -> Array:
        largest_power = 1 << (length.bit_length() - 1)
        row = np.where(np.arange(length) < largest_power, truth, not truth)
        return np.tile(np.roll(row, rng.integers(length)), (count, 1)).astype(dtype)

    return pattern


def extremes(largest: bool) -> dict[str, Pattern]:
    """Patterns for a maximum, or for a minimum if not `largest`, by name.

    In each row, one element wins by the least step of the dtype, or several tie, or one is NaN.
    """
    narrowly = partial(_narrow_win, largest)
    return {
        "lone winner": partial(narrowly, [anywhere]),
        "first wins": partial(narrowly, [at_the_start]),
        "last wins": partial(narrowly, [at_the_end]),
        "ties": partial(narrowly, [early, anywhere, anywhere, at_the_end]),
        "lone NaN": partial(_one_nan, partial(narrowly, [anywhere])),
    }


def _narrow_win(
    largest: bool, winners: list[Places], rng: Generator, count: int, length: int, dtype: DType
) -> Array:
    """Rows in which the extreme value is only 1 ULP from the runner-up.

    Each function in `winners` picks one position for the extreme in every row, so several give
    ties.
    """
    low, high = finite_keys(dtype)
    # The rows are made for the greatest to win. The losers lie within `spread` keys below it.
    spread = 1 << int(rng.integers(0, 8 * dtype.itemsize - 3))
    # The winner may be any value. So about half the rows are all negative, which shows a running
    # maximum that starts at 0.
    top = rng.integers(low + spread, high, (count, 1), endpoint=True)
    top[1::3] = 0  # where -0 and 0 tie
    keys = top - 1 - rng.integers(0, spread, (count, length))
    keys[np.arange(count), anywhere(rng, count, length)] = top[:, 0] - 1
    for places in winners:
        keys[np.arange(count), places(rng, count, length)] = top[:, 0]
    # For a minimum, reverse the order of the keys.
    mirrored = low + high - keys
    rows = from_keys(keys if largest else mirrored, dtype)
    if kind_of(dtype) is Kind.FLOAT:
        zeros = np.flatnonzero(keys == 0)
        rows.flat[zeros] = rng.choice(np.array([0.0, -0.0], dtype), zeros.size)
    return rows


def _one_nan(others: Pattern, rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """The rows of the pattern `others`, with one NaN in each if the dtype is a float."""
    rows = others(rng, count, length, dtype)
    if kind_of(dtype) is Kind.FLOAT:
        rows[np.arange(count), anywhere(rng, count, length)] = rng.choice([np.nan, -np.nan], count)
    return rows


def shuffled(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """For a sort: close values in random order, with few or many ties.

    In half of the calls, 50% of the elements are replaced by random bits.
    """
    low, high = finite_keys(dtype)
    # From 64 keys for each element, which gives few ties, to 8 elements for each key.
    spread = min(64 * length // 2 ** int(rng.integers(0, 10)), high) + 1
    start = rng.integers(low, high - spread, (count, 1), endpoint=True)
    rows = from_keys(start + rng.integers(0, spread, (count, length), endpoint=True), dtype)
    is_replaced = rng.random(rows.shape) < rng.choice([0, 0.5])
    return np.where(is_replaced, _random_bits(rng, count, length, dtype), rows)


def in_order(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rising or falling, so that all the greatest lie in one tile, and all the least in another."""
    low, high = finite_keys(dtype)
    order = np.sort(rng.integers(low, high, (count, length), endpoint=True))
    return from_keys(np.where(_row_signs(rng, count) > 0, order, order[:, ::-1]), dtype)


def outliers(side: int, rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Keys near 0 and a few far off, with the sign `side`, for a sort that looks at one end."""
    far = rng.integers(0, finite_keys(dtype)[1], (count, length)) * side
    near = rng.integers(-100, 101, far.shape)
    return from_keys(np.where(rng.random(far.shape) < 1 / 8, far, near), dtype)


def _random_bits(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    size = count * length
    words = rng.bit_generator.random_raw((size * dtype.itemsize + 7) // 8)  # of 8 bytes each
    return words.view(dtype)[:size].reshape(count, length)


def _row_signs(rng: Generator, count: int) -> Array:
    """A random -1 or 1 for each row, in the shape (count, 1)."""
    return rng.choice(np.array([-1, 1], np.float32), (count, 1))
