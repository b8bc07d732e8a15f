"""Attention and rotary embeddings.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name.
"""

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped
from opcert.backends.torch.composing import widened


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    is_causal: int,
    scale: float,
    softcap: float,
) -> Tensor:
    if softcap:
        raise Unsupported("PyTorch's scaled_dot_product_attention has no soft cap")
    if is_causal and mask is not None:  # PyTorch takes one or the other
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril()
        hidden = False if mask.dtype == torch.bool else -torch.inf
        mask = torch.where(seen, mask, hidden)
    return functional.scaled_dot_product_attention(
        q,
        k,
        v,
        mask,
        is_causal=bool(is_causal) and mask is None,
        # A scale of 0 asks for the default, 1/sqrt(head size).
        scale=scale or None,
        enable_gqa=q.shape[1] != k.shape[1],
    )


def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int,
) -> Tensor:
    # PyTorch has no fused kernel, so the rotation is composed in float32.
    if position_ids is not None:
        cos, sin = cos[position_ids], sin[position_ids]
    if x.dim() == 3:  # batch, sequence, hidden
        heads = widened(x.reshape(*x.shape[:2], num_heads, -1))
        head_axis = 2
    else:  # batch, heads, sequence, head size
        heads = widened(x)
        head_axis = 1
    cos = cos.unsqueeze(head_axis).to(heads.dtype)
    sin = sin.unsqueeze(head_axis).to(heads.dtype)
    # Only the first `end` elements of each head are rotated. 0 means all of them.
    end = rotary_embedding_dim or heads.shape[-1]
    # The two parts of a pair are neighbours, or else lie in the two halves.
    pair_axis = -1 if interleaved else -2
    pairs = torch.unflatten(heads[..., :end], -1, (-1, 2) if interleaved else (2, -1))
    a, b = pairs.unbind(pair_axis)
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], pair_axis).flatten(-2)
    return torch.cat([turned, heads[..., end:]], -1).reshape(x.shape).to(x.dtype)


OPERATORS = {"Attention": Mapped(attention), "RotaryEmbedding": Mapped(rotary_embedding)}
