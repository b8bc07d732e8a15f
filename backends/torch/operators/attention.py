"""Attention and rotary embeddings."""

import torch
from torch import Tensor
from torch.nn import functional

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped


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
        mask = torch.where(seen, mask, False if mask.dtype == torch.bool else -torch.inf)
    return functional.scaled_dot_product_attention(
        q,
        k,
        v,
        mask,
        is_causal=bool(is_causal) and mask is None,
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
    wide = torch.promote_types(x.dtype, torch.float32)
    heads = (x.reshape(*x.shape[:2], num_heads, -1) if x.dim() == 3 else x).to(wide)
    cos, sin = (table.unsqueeze(2 if x.dim() == 3 else 1).to(wide) for table in (cos, sin))
    end = rotary_embedding_dim or heads.shape[-1]
    axis, split = (-1, (-1, 2)) if interleaved else (-2, (2, -1))
    a, b = torch.unflatten(heads[..., :end], -1, split).unbind(axis)
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)
    return torch.cat([turned, heads[..., end:]], -1).reshape(x.shape).to(x.dtype)


OPERATORS = {"Attention": Mapped(attention), "RotaryEmbedding": Mapped(rotary_embedding)}
