"""RotaryEmbedding, which takes each head's elements in pairs and rotates each pair by an angle.

The inputs cos_cache and sin_cache are *tables*, with a column for each pair. They have a row for
each token, unless position_ids says which of their rows each token takes.
"""

from math import prod

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Indices, Real, Shapes, operator, where
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.shared.shapes import with_four_axes
from opcert.specs.dtypes import Array, Shape

#: The position of the optional input.
_POSITION_IDS = 3
#: The most elements in a table whose number of rows is not the length of the sequence.
_LARGEST_TABLE = 1 << 18


def _form(shape: Shape, draw: Draw) -> Form:
    """X, the two tables, and perhaps position_ids.

    The main shape is (batch, heads, sequence, pairs in a head), or its last axes. X has four axes,
    or three if its heads are *joined*: (batch, sequence, heads · head size).
    """
    (batch, heads, length, pairs), (batch_axis, head_axis, token_axis, _) = with_four_axes(shape)
    heads_joined = draw.pick("heads joined", [False, True])
    if heads_joined:
        x = Data((batch, length, heads * 2 * pairs), along=(batch_axis, token_axis, OFF_AXIS))
    else:
        x = Data(
            (batch, heads, length, 2 * pairs), along=(batch_axis, head_axis, token_axis, OFF_AXIS)
        )
    # A rotary_embedding_dim of 0 means that all pairs are turned.
    turned = draw.pick("pairs turned", [0, 0, pairs, (pairs + 1) // 2, max(pairs - 1, 1), 1])
    attrs = {"rotary_embedding_dim": 2 * turned, "num_heads": heads if heads_joined else 0}

    columns = turned or pairs
    # The tables' rows, if position_ids picks from them. The larger need indices of 9, 13 and 17
    # bits.
    row_counts = [length, length, 1, length + 3, 300, 4100, 70000]
    rows = draw.pick(
        "positions", [n if n * columns <= _LARGEST_TABLE else length for n in row_counts]
    )
    if draw.given(_POSITION_IDS):
        table = Data((rows, columns), along=(OFF_AXIS, OFF_AXIS))
        position_ids = Indices((batch, length), along=(batch_axis, token_axis), size=rows)
    else:
        table = Data((batch, length, columns), along=(batch_axis, token_axis, OFF_AXIS))
        position_ids = None
    return Form([x, table, table, position_ids], attrs)


@operator(
    "RotaryEmbedding",
    shapes=Shapes(
        _form,
        ranks=(2, 4),
        empty=False,
        names=("sequence", "pairs"),
        cost=lambda shape: 2 * prod(shape),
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
    heads_joined = X.ndim == 3
    x = X.reshape(*X.shape[:2], num_heads, -1) if heads_joined else X
    head_axis = 2 if heads_joined else 1

    # For each position in a head: its pair's column in the tables, the position of the pair's other
    # element (`partner`), and whether it is the b of (a, b).
    head_size = x.shape[-1]
    place = np.arange(head_size)
    pairs = (rotary_embedding_dim or head_size) // 2
    if interleaved:
        is_second = place % 2 == 1
        pair = place // 2 % pairs
        partner = np.where(is_second, place - 1, place + 1)
    else:
        is_second = place >= pairs
        pair = place % pairs
        partner = (place + pairs) % (2 * pairs)

    def lined_up_with_x(table: Array) -> Array:
        """The table's value for each element of x, with an axis of size 1 for the heads."""
        rows = table if position_ids is None else table[position_ids]
        return np.expand_dims(rows[..., pair], head_axis)

    cos, sin = cos_cache.moved(lined_up_with_x), sin_cache.moved(lined_up_with_x)
    turned = x * cos + x[..., partner] * where(is_second, sin, -sin)
    y = where(place < 2 * pairs, turned, x)
    return y.reshape(X.shape) if heads_joined else y
