"""Queries, keys, values and masks on which a mistake in attention shows."""

from collections.abc import Callable, Sequence
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.random import Generator

from opcert.reference.arithmetic.precision import FLOAT32
from opcert.reference.definition import NewValues
from opcert.reference.domain import scores
from opcert.reference.domain.patterns import anywhere
from opcert.reference.domain.rows import Pattern
from opcert.reference.operators.shared.values import noise
from opcert.specs.dtypes import Array, DType, Shape, is_float, limits

#: Makes queries and keys, for scores with a scale of 1. Both shapes are (batch, heads, sequence,
#: head size).
Pair = Callable[[Generator, Shape, Shape], tuple[Array, Array]]

#: No score is further from 0 than this, at which float32 still resolves a weight.
_FARTHEST = 12000


def _matched(rng: Generator, q: Shape, k: Shape) -> tuple[Array, Array]:
    """Each query points at one key: any, or one just inside or outside the causal limit."""
    keys, count = noise(rng, k), prod(q[:-1])
    keys /= np.maximum(np.linalg.norm(keys, axis=-1, keepdims=True), 0.5)
    diagonal = (np.arange(count) % q[2] + rng.integers(0, 2, count)) % k[2]
    chosen = np.where(rng.random(count) < 0.25, diagonal, anywhere(rng, count, k[2]))
    matches = np.take_along_axis(keys, chosen.reshape(*k[:2], -1, 1), 2).reshape(q)
    # So that the match weighs about as much as all other keys together.
    return matches * np.float32(np.log(k[2]) + 1) + noise(rng, q) / 4, keys


def _following(pattern: Pattern) -> Pair:
    """One element of each key has the pattern's score, and the others add a little to it."""

    def pair(rng: Generator, q: Shape, k: Shape) -> tuple[Array, Array]:
        queries, keys = noise(rng, q) / sqrt(q[3]), noise(rng, k)
        at = rng.integers(q[3])
        rows = pattern(rng, k[0] * k[1], k[2], FLOAT32).clip(-_FARTHEST, _FARTHEST)
        queries[..., at], keys[..., at] = 1, rows.reshape(k[:3])
        return queries, keys

    return pair


def _large_products(rng: Generator, q: Shape, k: Shape) -> tuple[Array, Array]:
    """Scores past float16's range, which differ by a few units."""
    queries, keys = _following(scores.contenders)(rng, q, k)
    at = np.argmin(queries[0, 0, 0])
    queries[..., at], keys[..., at] = 256, 288
    return queries, keys


def _values(rng: Generator, shape: Shape) -> Array:
    """Some columns have just two values that are not 0, so that one weight shows in each."""
    batch, heads, keys, size = shape
    count = batch * heads * size
    columns = noise(rng, (count, keys)) * 4
    kept = np.arange(keys) == anywhere(rng, count, keys)[:, None]
    kept[:, -1] |= rng.random(count) < 0.5
    columns *= kept | (rng.random((count, 1)) < 0.6)
    return columns.reshape(batch, heads, size, keys).swapaxes(2, 3)


def _even(rng: Generator, q: Shape, k: Shape) -> tuple[Array, Array]:
    return noise(rng, q) / (4 * q[3]), noise(rng, k)


def _large_values(rng: Generator, shape: Shape) -> Array:
    """Values that float16 holds, as it does any mean of them, but not the sum of four."""
    return np.asarray((3 + noise(rng, shape)) * np.float32(2**13))


def _mask(rng: Generator, shape: Shape, dtype: DType) -> Array:
    hidden = scores.hidden_places(rng, shape)
    if not is_float(dtype):
        return ~hidden
    # Models also hide a key with the least finite number. That hides no whole row.
    finite = (rng.random((*shape[:-1], 1)) < 0.25) & ~hidden.all(-1, keepdims=True)
    far = np.where(finite, -limits(dtype).max, -np.inf)
    return np.where(hidden, far, 2 * noise(rng, shape)).astype(dtype)


def _aim(pair: Pair, values: Callable[[Generator, Shape], Array] = _values) -> NewValues:
    def aim(
        rng: Generator,
        q: Array,
        k: Array,
        v: Array,
        mask: Array | None,
        scale: float,
        dtypes: Sequence[DType],
        **attrs: Any,
    ) -> dict[str, Any]:
        queries, keys = pair(rng, q.shape, k.shape)
        changes = {
            "Q": (queries / (scale or 1 / sqrt(q.shape[3]))).astype(dtypes[0]),
            "K": keys.astype(dtypes[1]),
            "V": values(rng, v.shape).astype(dtypes[2]),
        }
        if mask is not None:
            changes["attn_mask"] = _mask(rng, mask.shape, dtypes[3])
        return changes

    return aim


AIMS = {
    "matched keys": _aim(_matched),
    **{
        name: _aim(_following(scores.PATTERNS[name]))
        for name in ("contenders", "rising", "far from zero", "lone winner")
    },
    "large products": _aim(_large_products),
    "large values": _aim(_even, _large_values),
}
