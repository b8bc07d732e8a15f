"""Rows of scores and of masks that show a mistake in a softmax.

A *score* is an input of the softmax, and its *weight* is exp(score - the row's maximum). If a
kernel drops one of thousands of similar weights, their sum changes by less than the allowed
rounding error. So most patterns here give a few scores nearly all of the weight, or make the sum
exact. Each is called as `(rng, count, length, dtype)`, and gives `count` rows of that length.
`anywhere` picks a position in each row, and favours the ends and the edges of tiles.
"""

from math import prod

import numpy as np
from numpy.random import Generator

from opcert.reference.domain.patterns import anywhere
from opcert.reference.domain.rows import Pattern
from opcert.specs.dtypes import Array, DType, limits

#: A row of `contenders` has up to 4 high scores. It has one more at each position that is a power
#: of two, from 2^10 up.
_CONTENDERS, _LEAST_TILE_BITS = 4, 10
#: In float32, exp of this overflows, and exp of its negative is 0.
_OUT_OF_RANGE = 120


def contenders(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """A few high scores, one of them last. The rest together weigh about as much as one, or 0."""
    return _contenders(rng, count, length).astype(dtype)


def _contenders(rng: Generator, count: int, length: int) -> Array:
    """`contenders`, in float32."""
    # How far the rest lie below the high scores. At log(length), their weights add up to about that
    # of one high score. At 30, they are negligible.
    depth = rng.choice([np.log(length), np.log(length), 30], (count, 1)).astype(np.float32)
    rows = rng.random((count, length), np.float32) * 4 - 2 - depth
    places = [anywhere(rng, count, length) for _ in range(min(_CONTENDERS - 1, length // 4))]
    # Long rows are too few to leave the first element of a tile to chance.
    places += [np.full(count, 1 << k) for k in range(_LEAST_TILE_BITS, (length - 1).bit_length())]
    for place in (*places, np.full(count, length - 1)):
        rows[np.arange(count), place] = rng.uniform(-1, 1, count)
    return np.asarray(rows + rng.uniform(-4, 4, (count, 1)).astype(np.float32))


def ties(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Equal top scores: a whole row, or 50% of it among scores of weight 0.

    Each top score has the weight 1, so the sum is exactly their count.
    """
    tied = rng.random((count, length), np.float32) < rng.choice([0.5, 1], (count, 1))
    tied[:, -1] = True
    top = rng.uniform(-4, 4, (count, 1))
    return np.where(tied, top.astype(dtype), (top - _OUT_OF_RANGE).astype(dtype))


def rising(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Scores that rise steadily, so that a running maximum changes in every block.

    Some rows rise by more than exp's range, and some fall.
    """
    span = rng.choice([2, 10, 30, _OUT_OF_RANGE, _OUT_OF_RANGE, -_OUT_OF_RANGE], (count, 1))
    return np.asarray((np.linspace(0, 1, length) - rng.random((count, 1))) * span).astype(dtype)


def far_from_zero(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows with a large offset, on which exp overflows or underflows without the maximum.

    Some lie below -10,000, which a kernel may wrongly use in place of -∞.
    """
    offsets = [15, 90, 1000, -20, -_OUT_OF_RANGE, -1000, -20000, -min(limits(dtype).max, 1e31)]
    rows = _contenders(rng, count, length) + rng.choice(offsets, (count, 1))
    return np.asarray(rows.clip(min=-limits(dtype).max)).astype(dtype)


def lone_winner(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """One score is so far above the rest that exp overflows if the maximum misses it."""
    rows = rng.random((count, length), np.float32) * 4 - 2
    rows[np.arange(count), anywhere(rng, count, length)] += _OUT_OF_RANGE
    return rows.astype(dtype)


def masked_start(rng: Generator, count: int, length: int, dtype: DType) -> Array:
    """Rows that start with -∞. A running maximum then computes -∞ - (-∞), which is NaN."""
    hidden = np.arange(length) < anywhere(rng, count, length)[:, None]
    return np.where(hidden, -np.inf, _contenders(rng, count, length)).astype(dtype)


PATTERNS: dict[str, Pattern] = {
    "contenders": contenders,
    "ties": ties,
    "rising": rising,
    "far from zero": far_from_zero,
    "lone winner": lone_winner,
    "masked start": masked_start,
}


def hidden_places(rng: Generator, shape: tuple[int, ...]) -> Array:
    """A boolean mask of this shape, true where an element is hidden.

    Each row hides one of these: random elements, its start, its end, all but one, none, or all.
    """
    count, length = prod(shape[:-1]), shape[-1]
    if count * length == 0:
        return np.zeros(shape, bool)
    place = np.arange(length)
    edge = anywhere(rng, count, length)[:, None]
    scattered = rng.random((count, length), np.float32) < 1 / 3
    start, end, all_but_one = place < edge, place > edge, place != edge
    # The usual kinds stand twice, to be chosen twice as often.
    kinds = [scattered, scattered, start, start, end, all_but_one, np.zeros(length, bool)]
    # One or two rows are likely to be broadcast to many, so neither is wholly hidden.
    if count >= 3:
        kinds.append(np.ones(length, bool))
    kind = rng.integers(0, len(kinds), (count, 1))
    return np.asarray(np.choose(kind, kinds)).reshape(shape)
