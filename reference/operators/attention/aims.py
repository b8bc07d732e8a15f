"""Queries, keys, values and masks on which a mistake in attention shows.

With random inputs all keys weigh about the same, so a kernel that loses one key of thousands stays
within the bounds. Most of these aims give a few keys nearly all of the weight. A *score* is q·k
times the scale. Q, K and V have the shape (batch, heads, sequence, head size).

An aim is made of two parts, by `_aim`: a function for Q and K, which decides the scores, and one
for V. domain/scores.py has the patterns of scores, such as `rising`.
"""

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

#: Makes queries and keys of these two shapes, for a scale of 1.
QueriesAndKeys = Callable[[Generator, Shape, Shape], tuple[Array, Array]]

#: Scores are clipped to this magnitude. There float32's ULP is 2^-10, so a rounding of a score
#: still changes its weight by less than 0.1%.
_FARTHEST = 12000
#: An element of Q and one of K whose product, 73,728, just exceeds float16's maximum of 65,504.
_LARGE_QUERY, _LARGE_KEY = 256, 288


def _matched(rng: Generator, q_shape: Shape, k_shape: Shape) -> tuple[Array, Array]:
    """Each query is nearly a multiple of one key, its *match*, and so gives that key a high score.

    For a quarter of the queries, the match is the last key that a causal mask shows, or the first
    that it hides. For the others it is any key.
    """
    _, _, query_count, _ = q_shape
    batch, key_heads, key_count, _ = k_shape
    keys = noise(rng, k_shape)
    # Scale the keys to length 1. The floor of 0.5 avoids dividing by nearly 0.
    keys /= np.maximum(np.linalg.norm(keys, axis=-1, keepdims=True), 0.5)

    # Under a causal mask, query i sees key i and does not see key i + 1.
    count = prod(q_shape[:-1])
    own_position = np.arange(count) % query_count
    at_limit = (own_position + rng.integers(0, 2, count)) % key_count
    chosen = np.where(rng.random(count) < 0.25, at_limit, anywhere(rng, count, key_count))
    matches = np.take_along_axis(keys, chosen.reshape(batch, key_heads, -1, 1), axis=2)

    # e^score is e times the number of keys, so the match weighs about as much as all the others.
    score = np.float32(np.log(key_count) + 1)
    return matches.reshape(q_shape) * score + noise(rng, q_shape) / 4, keys


def _scores_like(pattern: Pattern) -> QueriesAndKeys:
    """Make a `QueriesAndKeys` whose scores follow a pattern from domain/scores.py.

    In one column, every query has 1 and each key has its wanted score. The other columns add a
    little noise to the scores.
    """

    def make(rng: Generator, q_shape: Shape, k_shape: Shape) -> tuple[Array, Array]:
        batch, key_heads, key_count, head_size = k_shape
        queries = noise(rng, q_shape) / sqrt(head_size)
        keys = noise(rng, k_shape)
        column = rng.integers(head_size)
        wanted = pattern(rng, batch * key_heads, key_count, FLOAT32).clip(-_FARTHEST, _FARTHEST)
        queries[..., column] = 1
        keys[..., column] = wanted.reshape(batch, key_heads, key_count)
        return queries, keys

    return make


def _large_products(rng: Generator, q_shape: Shape, k_shape: Shape) -> tuple[Array, Array]:
    """Scores that exceed float16's range, but differ from each other by only a few units."""
    queries, keys = _scores_like(scores.contenders)(rng, q_shape, k_shape)
    column = np.argmin(queries[0, 0, 0])  # so not the column of ones, which carries the pattern
    queries[..., column] = _LARGE_QUERY
    keys[..., column] = _LARGE_KEY
    return queries, keys


def _even_weights(rng: Generator, q_shape: Shape, k_shape: Shape) -> tuple[Array, Array]:
    """Scores near 0, so that all keys weigh about the same."""
    head_size = q_shape[-1]
    return noise(rng, q_shape) / (4 * head_size), noise(rng, k_shape)


def _sparse_values(rng: Generator, shape: Shape) -> Array:
    """Values for V. About 40% of the columns are 0 at all keys but one or two.

    The result in such a column depends on those keys' weights alone, so an error in one shows.
    """
    batch, heads, key_count, head_size = shape
    count = batch * heads * head_size
    columns = noise(rng, (count, key_count)) * 4
    # A sparse column keeps the value of one key. Half of them also keep that of the last key.
    is_kept = np.arange(key_count) == anywhere(rng, count, key_count)[:, None]
    is_kept[:, -1] |= rng.random(count) < 0.5
    is_dense = rng.random((count, 1)) < 0.6
    columns *= is_kept | is_dense
    return columns.reshape(batch, heads, head_size, key_count).swapaxes(2, 3)


def _large_values(rng: Generator, shape: Shape) -> Array:
    """Values for V from 2^14 to 2^15. Their mean fits float16, but a sum of four overflows."""
    return np.asarray((3 + noise(rng, shape)) * np.float32(2**13))


def _mask(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A bool mask, which is true where a key is seen, or a float mask that is added to scores."""
    hidden = scores.hidden_places(rng, shape)
    if not is_float(dtype):
        return ~hidden
    # Models also hide keys with the most negative finite number, so a quarter of the rows do. A
    # fully hidden row keeps -∞, since equal finite numbers would not hide any of its keys.
    uses_finite = (rng.random((*shape[:-1], 1)) < 0.25) & ~hidden.all(-1, keepdims=True)
    hiding_value = np.where(uses_finite, -limits(dtype).max, -np.inf)
    return np.where(hidden, hiding_value, 2 * noise(rng, shape)).astype(dtype)


def _aim(
    queries_and_keys: QueriesAndKeys, values: Callable[[Generator, Shape], Array] = _sparse_values
) -> NewValues:
    """An aim that fills Q, K and V from these two functions, and the mask if there is one."""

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
        q_dtype, k_dtype, v_dtype = dtypes[:3]
        queries, keys = queries_and_keys(rng, q.shape, k.shape)
        scale = scale or 1 / sqrt(q.shape[-1])  # the attribute is 0 for the default
        changes = {
            "Q": (queries / scale).astype(q_dtype),
            "K": keys.astype(k_dtype),
            "V": values(rng, v.shape).astype(v_dtype),
        }
        if mask is not None:
            mask_dtype = dtypes[-1]
            changes["attn_mask"] = _mask(rng, mask.shape, mask_dtype)
        return changes

    return aim


AIMS = {
    "matched keys": _aim(_matched),
    "contenders": _aim(_scores_like(scores.contenders)),
    "rising": _aim(_scores_like(scores.rising)),
    "far from zero": _aim(_scores_like(scores.far_from_zero)),
    "lone winner": _aim(_scores_like(scores.lone_winner)),
    "large products": _aim(_large_products),
    "large values": _aim(_even_weights, _large_values),
}
