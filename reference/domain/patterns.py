"""Rows of values that keep every element visible in a sum, a product or an extreme.

Among a million random terms, one that is lost changes a sum by less than rounding may. Each
pattern here has only one right result, which any single element changes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.acceptance.ordering import finite_keys, from_keys
from opcert.reference.domain.rows import Pattern
from opcert.specs.dtypes import Array, DType, Kind, kind_of, limits

#: Picks one position in each of some rows of a length.
Places = Callable[[Generator, int, int], Array]

_EXACT = 1 << 24  # float32 holds every integer up to this
_SHORT, _LONG = 16, 1 << 12


def visible_terms(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Whole numbers, none of them 0, with a total so small that the dtype tells it from the next.

    One half of a row is positive and the other takes nearly all of that away. So a lost tile or
    tail shows too, and the partial sums are too large for 16 bits, yet exact in float32.
    """
    if kind_of(dtype) is Kind.BOOL:
        rows = rng.random((count, length)) < rng.random((count, 1))
        rows[0] |= length > _LONG
        return rows
    if kind_of(dtype) is Kind.INTEGER:
        rows = _words(rng, count, length, dtype)
        return np.where(rows == 0, 1, rows)
    return _hill(rng, count, length, _largest_term(length, dtype)).astype(dtype)


def visible_in_means(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """The same, but smaller, since a kernel that scales each term by 1/n first is not exact."""
    most = min(_largest_term(length, dtype), max(_EXACT // (4 * length**2), 1))
    return _hill(rng, count, length, most).astype(dtype)


def visible_in_prefixes(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Terms of alternating sign, so that every running sum is small and exact."""
    if kind_of(dtype) is not Kind.FLOAT:
        return visible_terms(rng, count, length, dtype)
    most = max(_largest_term(length, dtype) // 2, 1)
    sums = rng.integers(1, most + 1, (count, length), np.int8).astype(np.float32)
    sums[:, 1::2] *= -1
    return np.asarray(np.diff(sums, prepend=np.float32(0)) * _signs(rng, count)).astype(dtype)


def _largest_term(length: int, dtype: DType) -> int:
    # A total is at most twice this, which leaves the dtype one bit to spare.
    return max(min(60, 2 ** (limits(dtype).digits - 2), _EXACT // (length + 4)), 1)


def _hill(rng: Generator, count: int, length: int, most: int) -> Array:
    rows = rng.integers(1, most + 1, (count, length), np.int8)
    if half := length // 2:
        rows[:, -half:] = -np.roll(rows[:, :half], rng.integers(half), axis=1)
        rows[:, -1] -= rng.integers(0, most + 1, count, np.int8)
    return np.asarray(rows * _signs(rng, count))


def visible_factors(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Negative factors, so that each one shows in the sign. Integers are odd, and never reach 0.

    Most are -1. Some of the first half are -2, and as many of the second -1/2, so that a lost
    stretch of even length shows too. They are too few for any order to leave float32's range.
    """
    if kind_of(dtype) is Kind.BOOL:
        return odd_one_out(False)(rng, count, length, dtype)
    if kind_of(dtype) is Kind.INTEGER:
        rows = _words(rng, count, length, dtype) | 1
        return np.where(rows == 1, 3, rows)
    rows, half = np.full((count, length), -1, np.float32), length // 2
    marks = min(half, 100 if length > _LONG else 8)
    at = np.arange(marks) * half // max(marks, 1)
    rows[:, at], rows[:, length - 1 - at] = -2, -0.5
    rows[np.arange(count), rng.integers(0, length, count)] *= rng.integers(1, 16, count)
    return rows.astype(dtype)


def near_one(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Factors with every digit in use, whose partial products all stay in range."""
    if kind_of(dtype) is not Kind.FLOAT:
        return visible_factors(rng, count, length, dtype)
    return np.exp2(rng.uniform(-1, 1, (count, length)) * min(1, 32 / length)).astype(dtype)


def cancelling(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Terms with every digit in use, of which the last undoes the others."""
    if kind_of(dtype) is not Kind.FLOAT:
        return visible_terms(rng, count, length, dtype)
    rows = rng.uniform(-5, 5, (count, length)).astype(np.float32).astype(dtype)
    rows[:, -1] = -rows[:, :-1].astype(float).sum(-1)
    return rows


def one_infinity(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """One infinity among small terms. A compensated sum turns it into NaN."""
    rows = visible_terms(rng, count, length, dtype)
    if kind_of(dtype) is Kind.FLOAT:
        rows[np.arange(count), anywhere(rng, count, length)] = np.inf * _signs(rng, count)[:, 0]
    return rows


def anywhere(rng: Generator, count: int, length: int) -> Array:
    """A position in each row: at random for half of them, else at an end or beside a tile's edge.

    A row tests one position only. So given enough rows, every position gets a row of its own.
    """
    tile = 1 << rng.integers(0, length.bit_length(), count)
    edges: list[Any] = [length - 1, 0, length // tile * tile - rng.integers(0, 2, count), tile]
    edge = np.choose(rng.integers(0, len(edges), count), edges).clip(0, length - 1)
    places = np.where(rng.random(count) < 0.5, edge, rng.integers(0, length, count))
    if count >= length:
        places[:length] = rng.permutation(length)
    elif length > _LONG and count > 1:
        places[-1] = length - 1  # long rows are too few to leave this to chance
    return places


def early(rng: Generator, count: int, length: int) -> Array:
    return anywhere(rng, count, max(length // 2, 1))


def at_the_start(rng: Generator, count: int, length: int) -> Array:
    return np.zeros(count, np.intp)


def at_the_end(rng: Generator, count: int, length: int) -> Array:
    return np.full(count, length - 1)


def odd_one_out(truth: bool, places: Places = anywhere) -> Pattern:
    """Rows in which just one element is true, or just one is false. About a third have none."""

    def pattern(rng: Generator, count: int, length: int, dtype: DType) -> Array:
        rows = np.full((count, length), not truth)
        present = (rng.random(count) < 2 / 3) | (places is not anywhere)
        present[-1] |= length > _LONG
        present[:length] |= count >= length > _SHORT
        rows[np.arange(count), places(rng, count, length)] ^= present
        if kind_of(dtype) is Kind.BOOL:
            return rows
        # Anything but a zero is true, however small, and so is NaN.
        info = limits(dtype)
        true = np.array([1, -1, 0.25, -3, info.least, -info.tiny, info.max, np.inf, np.nan], dtype)
        picks = rng.integers(0, true.size, rows.shape, np.uint8)
        return np.asarray(np.where(rows, true[picks], np.array([0.0, -0.0], dtype)[picks & 1]))

    return pattern


def power_of_two(truth: bool) -> Pattern:
    """Rows with exactly 2^k true, or false, elements, which wraps a k-bit counter back to 0."""

    def pattern(rng: Generator, count: int, length: int, dtype: DType) -> Array:
        alike = np.arange(length) < 1 << (length.bit_length() - 1)
        return np.tile(np.roll(alike == truth, rng.integers(length)), (count, 1)).astype(dtype)

    return pattern


def extremes(largest: bool) -> dict[str, Pattern]:
    """Rows in which one element wins by the least step of the dtype, or several tie."""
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
    low, high = finite_keys(dtype)
    spread = 1 << int(rng.integers(0, 8 * dtype.itemsize - 3))
    # The winner is any value, so that half the rows lie wholly on the losing side of 0.
    top = rng.integers(low + spread, high, (count, 1), endpoint=True)
    top[1::3] = 0  # where -0 and 0 tie
    order = top - 1 - rng.integers(0, spread, (count, length))
    order[np.arange(count), anywhere(rng, count, length)] = top[:, 0] - 1
    for places in winners:
        order[np.arange(count), places(rng, count, length)] = top[:, 0]
    rows = from_keys(order if largest else low + high - order, dtype)
    if kind_of(dtype) is Kind.FLOAT:
        zeros = np.flatnonzero(order == 0)
        rows.flat[zeros] = rng.choice(np.array([0.0, -0.0], dtype), zeros.size)
    return rows


def _one_nan(others: Pattern, rng: Generator, count: int, length: int, dtype: DType) -> Array:
    rows = others(rng, count, length, dtype)
    if kind_of(dtype) is Kind.FLOAT:
        rows[np.arange(count), anywhere(rng, count, length)] = rng.choice([np.nan, -np.nan], count)
    return rows


def shuffled(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Neighbouring values in a random order, with few ties or many, and some of any size."""
    low, high = finite_keys(dtype)
    spread = min(length << 6 >> int(rng.integers(0, 10)), high) + 1
    start = rng.integers(low, high - spread, (count, 1), endpoint=True)
    rows = from_keys(start + rng.integers(0, spread, (count, length), endpoint=True), dtype)
    return np.where(
        rng.random(rows.shape) < rng.choice([0, 0.5]), _words(rng, count, length, dtype), rows
    )


def in_order(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rising or falling, so that all the greatest lie in one tile, and all the least in another."""
    low, high = finite_keys(dtype)
    order = np.sort(rng.integers(low, high, (count, length), endpoint=True))
    return from_keys(np.where(_signs(rng, count) > 0, order, order[:, ::-1]), dtype)


def outliers(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Keys near 0 and a few far off, all to one side, for a sort that looks at one end only."""
    far = rng.integers(0, finite_keys(dtype)[1], (count, length)) * rng.choice([-1, 1])
    near = rng.integers(-100, 101, far.shape)
    return from_keys(np.where(rng.random(far.shape) < 1 / 8, far, near), dtype)


def _words(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    size = count * length
    words = rng.bit_generator.random_raw(-(-size * dtype.itemsize // 8))
    return words.view(dtype)[:size].reshape(count, length)


def _signs(rng: Generator, count: int) -> Array:
    return rng.choice(np.array([-1, 1], np.float32), (count, 1))
