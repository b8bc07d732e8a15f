"""Attention."""

from math import prod, sqrt

import numpy as np

from opcert.reference import Attr, Data, Draw, Form, Real, Shapes, operator
from opcert.reference.domain.forms import OFF_AXIS
from opcert.reference.operators.attention.aims import AIMS
from opcert.reference.primitives.attention import attention
from opcert.specs.dtypes import Array, Shape

_GROUPS = [1, 2, 3, 4, 8]
_HEAD_SIZES = [4, 1, 2, 3, 8, 16, 17, 32, 40, 64, 80, 96, 128, 192, 256]
#: Larger groups and heads are chosen only while Q and K, and the scores, stay within this size.
_ROOM = 1 << 16


def _cost(shape: Shape) -> int:
    """The scores and their weights, and Q, K, V and the result at the first head size."""
    *heads, queries, keys = shape
    return 2 * prod(heads) * (queries * keys + _HEAD_SIZES[0] * (queries + keys))


def _form(shape: Shape, draw: Draw) -> Form:
    """The main shape is (batch, heads of K and V, queries, keys), or its last axes."""
    batch, heads, queries, keys = (1,) * (4 - len(shape)) + shape
    b, h, i, j = (OFF_AXIS,) * (4 - len(shape)) + tuple(range(len(shape)))
    # The mask always has every key.
    shared = draw.per_axis("mask broadcast", [(0, 1)] * (len(shape) - 1) + [(0, 0)])
    group = draw.pick("group", [n if n * prod(shape) <= _ROOM else 1 for n in _GROUPS])
    rows = batch * heads * group * (queries + keys)
    sizes = [n for n in _HEAD_SIZES if n <= _HEAD_SIZES[0] or n * rows <= 2 * _ROOM]
    size = sizes[draw.integer("head size", 0, len(_HEAD_SIZES) - 1) % len(sizes)]
    value_size = draw.pick("head size of V", [size, size, (size + 1) // 2, size + 3])
    inputs: list[Data | None] = [
        Data(
            (batch, heads * group, queries, size), (b, h if group == 1 else OFF_AXIS, i, OFF_AXIS)
        ),
        Data((batch, heads, keys, size), (b, h, j, OFF_AXIS)),
        Data((batch, heads, keys, value_size), (b, h, j, OFF_AXIS)),
    ]
    units = (0,) * (4 - len(shape)) + shared
    full = batch, heads * group, queries, keys
    mask = tuple(1 if unit else n for n, unit in zip(full, units, strict=True))
    along = b, h if group == 1 else OFF_AXIS, i, j
    lacking = 0 if mask[0] > 1 else 1 if mask[1] > 1 else 2
    lacking *= draw.pick("mask of lower rank", [False, True])
    return Form([*inputs, Data(mask[lacking:], along[lacking:]) if draw.given(3) else None])


@operator(
    "Attention",
    shapes=Shapes(_form, ranks=(2, 4), empty=False, names=("queries", "keys"), cost=_cost),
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
