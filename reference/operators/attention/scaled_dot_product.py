"""Attention: its shapes and its declaration. primitives/attention.py has the bounds.

The main shape is (batch, heads of K and V, queries, keys), or its last axes. The head size and the
number of Q's heads are not in it. The shape family picks them, as large as the case has room for.
"""

from math import prod, sqrt

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, operator
from opcert.reference.domain.families import squeezed
from opcert.reference.domain.forms import OFF_AXIS, ModelShape
from opcert.reference.operators.attention.aims import AIMS
from opcert.reference.operators.shared.shapes import with_four_axes, with_units
from opcert.reference.primitives.attention import attention
from opcert.specs.dtypes import Array, Shape

#: The position of the optional input.
_ATTN_MASK = 3
#: How many heads of Q share one head of K and V.
_GROUPS = [1, 2, 3, 4, 8]
#: The head sizes to pick from. The first is the simplest, and every case has room for it.
_HEAD_SIZES = [4, 1, 2, 3, 8, 16, 17, 32, 40, 64, 80, 96, 128, 192, 256]
#: A limit in elements, which keeps cases quick. A group is picked only if the scores stay within
#: it, and a head size above 4 only if Q and K do.
_ROOM = 1 << 15

# The exception to `_ROOM`: a case that looks like a real model's may have a model's head size. It
# does if its keys fill whole tiles with at most `_SHORT_TAIL` left over, and Q and K together have
# at most `_MOST_ROWS` rows.
_HEAD_SIZES_IN_MODELS = (64, 128)
_KEYS_IN_A_TILE = 128
_SHORT_TAIL = 3
_MOST_ROWS = 1 << 14


def _in_models(batch: int, heads: int, queries: int, keys: int, head_size: int) -> ModelShape:
    """A main shape from a real model, with the answer to `_form`'s question "head size"."""
    return ModelShape((batch, heads, queries, keys), {"head size": _HEAD_SIZES.index(head_size)})


_IN_MODELS = (
    _in_models(batch=1, heads=2, queries=1, keys=2048, head_size=128),
    _in_models(batch=2, heads=2, queries=1, keys=2304, head_size=64),
    _in_models(batch=1, heads=2, queries=4, keys=4099, head_size=64),
    _in_models(batch=1, heads=2, queries=128, keys=2048, head_size=64),
    _in_models(batch=1, heads=2, queries=256, keys=256, head_size=128),
    _in_models(batch=2, heads=2, queries=129, keys=129, head_size=64),
)


def _cost(shape: Shape) -> int:
    """How many elements a main shape counts as: the scores, the weights, Q, K, V and the result.

    It assumes the first head size.
    """
    *heads, queries, keys = shape
    return 2 * prod(heads) * (queries * keys + _HEAD_SIZES[0] * (queries + keys))


def _head_size(position: int, rows: int, keys: int) -> int:
    """`_HEAD_SIZES[position]`, or a smaller size if Q and K would exceed `_ROOM`.

    `rows` is how many vectors of that size Q and K have together.
    """
    fills_tiles = keys > _SHORT_TAIL and keys % _KEYS_IN_A_TILE <= _SHORT_TAIL
    is_like_a_model = fills_tiles and rows <= _MOST_ROWS
    if is_like_a_model and _HEAD_SIZES[position] in _HEAD_SIZES_IN_MODELS:
        return _HEAD_SIZES[position]
    fitting = [n for n in _HEAD_SIZES if n <= _HEAD_SIZES[0] or n * rows <= _ROOM]
    return fitting[position % len(fitting)]


def _form(shape: Shape, draw: Draw) -> Form:
    """Q, K, V and perhaps a mask, which broadcasts to the scores."""
    (batch, heads, queries, keys), main_axes = with_four_axes(shape)
    batch_axis, head_axis, query_axis, key_axis = main_axes
    # For each main axis, 1 if the mask is broadcast along it. It never is along the keys.
    mask_units = draw.per_axis("mask broadcast", [(0, 1)] * (len(shape) - 1) + [(0, 0)])
    group = draw.pick("group", [n if n * prod(shape) <= _ROOM else 1 for n in _GROUPS])
    q_heads = heads * group
    q_head_axis = head_axis if group == 1 else OFF_AXIS

    rows = batch * q_heads * (queries + keys)
    size = _head_size(draw.integer("head size", 0, len(_HEAD_SIZES) - 1), rows, keys)
    v_size = draw.pick("head size of V", [size, size, (size + 1) // 2, size + 3])
    q = Data((batch, q_heads, queries, size), along=(batch_axis, q_head_axis, query_axis, OFF_AXIS))
    k = Data((batch, heads, keys, size), along=(batch_axis, head_axis, key_axis, OFF_AXIS))
    v = Data((batch, heads, keys, v_size), along=(batch_axis, head_axis, key_axis, OFF_AXIS))

    added_axes = (0,) * (4 - len(shape))
    mask_shape = with_units((batch, q_heads, queries, keys), added_axes + mask_units)
    mask_axes = (batch_axis, q_head_axis, query_axis, key_axis)
    mask_rank = 4
    if draw.pick("mask of lower rank", [False, True]):
        # Drop leading axes of size 1, but keep at least two axes.
        mask_rank = max(len(squeezed(mask_shape)), 2)
    mask = Data(mask_shape[-mask_rank:], along=mask_axes[-mask_rank:])
    return Form([q, k, v, mask if draw.given(_ATTN_MASK) else None])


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
    _, q_heads, queries, head_size = Q.shape
    _, k_heads, keys, _ = K.shape

    def for_each_head_of_q(x: Array) -> Array:
        return x.repeat(q_heads // k_heads, axis=1)

    allowed = np.tri(queries, keys, dtype=bool) if is_causal else np.True_
    bias = None
    if isinstance(attn_mask, Real):  # a float mask is added to the scores
        bias = attn_mask
    elif attn_mask is not None:
        allowed = allowed & attn_mask
    k, v = K.moved(for_each_head_of_q), V.moved(for_each_head_of_q)
    return attention(Q, k, v, scale or 1 / sqrt(head_size), allowed, bias, softcap)
