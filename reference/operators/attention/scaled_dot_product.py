"""Attention."""

from math import prod, sqrt

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, operator
from opcert.reference.domain.families import squeezed
from opcert.reference.domain.forms import OFF_AXIS, ModelShape
from opcert.reference.operators.attention.aims import AIMS
from opcert.reference.operators.shared.shapes import with_four_axes, with_units
from opcert.reference.primitives.attention import attention
from opcert.specs.dtypes import Array, Shape

#: How many heads of Q share one head of K and V.
_GROUPS = [1, 2, 3, 4, 8]
_HEAD_SIZES = [4, 1, 2, 3, 8, 16, 17, 32, 40, 64, 80, 96, 128, 192, 256]
#: Larger groups and heads are chosen only while Q and K, and the scores, stay within this size.
_ROOM = 1 << 15
#: The heads of models are chosen past that too, for whole tiles of keys with at most a short tail.
_HEADS_IN_MODELS, _KEYS_IN_A_TILE, _SHORT_TAIL = (64, 128), 128, 3
#: Even they are only for so many rows of Q and K.
_MOST_ROWS = 1 << 14


def _in_models(batch: int, heads: int, queries: int, keys: int, size: int) -> ModelShape:
    return ModelShape((batch, heads, queries, keys), {"head size": _HEAD_SIZES.index(size)})


_IN_MODELS = (
    _in_models(batch=1, heads=2, queries=1, keys=2048, size=128),
    _in_models(batch=2, heads=2, queries=1, keys=2304, size=64),
    _in_models(batch=1, heads=2, queries=4, keys=4099, size=64),
    _in_models(batch=1, heads=2, queries=128, keys=2048, size=64),
    _in_models(batch=1, heads=2, queries=256, keys=256, size=128),
    _in_models(batch=2, heads=2, queries=129, keys=129, size=64),
)


def _cost(shape: Shape) -> int:
    """The scores and their weights, and Q, K, V and the result at the first head size."""
    *heads, queries, keys = shape
    return 2 * prod(heads) * (queries * keys + _HEAD_SIZES[0] * (queries + keys))


def _head_size(position: int, rows: int, keys: int) -> int:
    """That of `_HEAD_SIZES` at this position, or a smaller one if there is no room for it."""
    is_like_a_model = keys % _KEYS_IN_A_TILE <= _SHORT_TAIL < keys and rows <= _MOST_ROWS
    if is_like_a_model and _HEAD_SIZES[position] in _HEADS_IN_MODELS:
        return _HEAD_SIZES[position]
    sizes = [n for n in _HEAD_SIZES if n <= _HEAD_SIZES[0] or n * rows <= _ROOM]
    return sizes[position % len(sizes)]


def _form(shape: Shape, draw: Draw) -> Form:
    """The main shape is (batch, heads of K and V, queries, keys), or its last axes."""
    (batch, heads, queries, keys), (b, h, i, j) = with_four_axes(shape)
    # The mask always has every key.
    shared = draw.per_axis("mask broadcast", [(0, 1)] * (len(shape) - 1) + [(0, 0)])
    group = draw.pick("group", [n if n * prod(shape) <= _ROOM else 1 for n in _GROUPS])
    rows = batch * heads * group * (queries + keys)
    size = _head_size(draw.integer("head size", 0, len(_HEAD_SIZES) - 1), rows, keys)
    value_size = draw.pick("head size of V", [size, size, (size + 1) // 2, size + 3])
    query_head = h if group == 1 else OFF_AXIS
    q = Data((batch, heads * group, queries, size), (b, query_head, i, OFF_AXIS))
    k = Data((batch, heads, keys, size), (b, h, j, OFF_AXIS))
    v = Data((batch, heads, keys, value_size), (b, h, j, OFF_AXIS))
    mask_shape = with_units((batch, heads * group, queries, keys), (0,) * (4 - len(shape)) + shared)
    rank = 4
    if draw.pick("mask of lower rank", [False, True]):
        rank = max(len(squeezed(mask_shape)), 2)
    mask = Data(mask_shape[-rank:], (b, query_head, i, j)[-rank:])
    return Form([q, k, v, mask if draw.given(3) else None])


@operator(
    "Attention",
    shapes=Shapes(
        _form,
        ranks=(2, 4),
        empty=False,
        names=("queries", "keys"),
        cost=_cost,
        in_models=_IN_MODELS,
    ),
    attrs={
        "is_causal": Attr(0, 1),
        "scale": Attr(0.0, 1.0, 0.3, magnitudes=(1e-2, 4), signed=False),
        "softcap": Attr(0.0, 5.0),
    },
    aims=AIMS,
    filler="matched keys",
    masks=["attn_mask"],
)
def scaled_dot_product(
    Q: Real,
    K: Real,
    V: Real,
    attn_mask: Real | Array | None,
    is_causal: int,
    scale: float,
    softcap: float,
) -> Real:
    """softmax(Q·Kᵀ·scale + mask)·V on (batch, heads, sequence, head size). Neighbouring heads of Q
    share a head of K and V. A scale of 0 means 1/√(head size). A bool mask is true where a key is
    seen, and if is_causal, query i sees no key past i. A query that sees none gives 0. The weights
    may be rounded to the inputs' dtype, as in flash attention. Open: what a hidden NaN or infinity
    reaches, and scores so large that their rounding passes 1.
    """
    group = Q.shape[1] // K.shape[1]
    k, v = (x.moved(lambda x: x.repeat(group, 1)) for x in (K, V))
    allowed = np.tri(Q.shape[2], K.shape[2], dtype=bool) if is_causal else np.True_
    bias = attn_mask if isinstance(attn_mask, Real) else None
    if isinstance(attn_mask, np.ndarray):
        allowed = allowed & attn_mask
    return attention(Q, k, v, scale or 1 / sqrt(Q.shape[3]), allowed, bias, softcap)
