"""RotaryEmbedding."""

from math import prod

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Indices, Real, Shapes, operator, where
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.shared.shapes import with_four_axes
from opcert.specs.dtypes import Array, Shape

#: The most elements in a table of angles that is longer than the sequence.
_ROOM = 1 << 18


def _form(shape: Shape, draw: Draw) -> Form:
    """The main shape is (batch, heads, sequence, pairs in a head), or its last axes."""
    (batch, heads, length, pairs), (b, h, s, _) = with_four_axes(shape)
    joined = draw.pick("heads joined", [False, True])
    x = Data((batch, heads, length, 2 * pairs), (b, h, s, OFF_AXIS))
    if joined:
        x = Data((batch, length, heads * 2 * pairs), (b, s, OFF_AXIS))
    turned = draw.pick("pairs turned", [0, 0, pairs, (pairs + 1) // 2, max(pairs - 1, 1), 1])
    attrs = {"rotary_embedding_dim": 2 * turned, "num_heads": heads if joined else 0}
    width = turned or pairs
    # How many rows the tables have. The last count gives positions past 2^16.
    counts = [length, length, 1, length + 3, 300, 4100, 70000]
    count = draw.pick("positions", [n if n * width <= _ROOM else length for n in counts])
    if not draw.given(3):
        table = Data((batch, length, width), (b, s, OFF_AXIS))
        return Form([x, table, table, None], attrs)
    table = Data((count, width), (OFF_AXIS, OFF_AXIS))
    return Form([x, table, table, Indices((batch, length), (b, s), size=count)], attrs)


@operator(
    "RotaryEmbedding",
    shapes=Shapes(
        _form, ranks=(2, 4), empty=False, names=("sequence", "pairs"), cost=lambda s: 2 * prod(s)
    ),
    attrs={"interleaved": Attr(0, 1), "rotary_embedding_dim": Attr(0), "num_heads": Attr(0)},
)
def rotary_embedding(
    X: Real,
    cos_cache: Real,
    sin_cache: Real,
    position_ids: Array | None,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int,
) -> Real:
    """Turns each pair (a, b) of a head into (a·cos - b·sin, b·cos + a·sin), with or without FMA.
    The pairs are neighbours if interleaved, and else the two halves of the first
    rotary_embedding_dim elements. The rest are copied. position_ids picks rows of the tables.
    """
    x = X.reshape(*X.shape[:2], num_heads, -1) if X.ndim == 3 else X
    place = np.arange(x.shape[-1])
    half = (rotary_embedding_dim or place.size) // 2
    turned = place < 2 * half
    if interleaved:
        pair, partner = place // 2 % half, place ^ 1
        is_second = place % 2 == 1
    else:
        pair, partner = place % half, (place + half) % (2 * half)
        is_second = place >= half

    def spread(table: Array) -> Array:
        rows = table if position_ids is None else table[position_ids]
        return np.expand_dims(rows[..., pair], 2 if X.ndim == 3 else 1)

    cos, sin = cos_cache.moved(spread), sin_cache.moved(spread)
    y = where(turned, x * cos + x[..., partner] * where(is_second, sin, -sin), x)
    return y.reshape(X.shape) if X.ndim == 3 else y
