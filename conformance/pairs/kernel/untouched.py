"""Tensors of billions of elements, which take no memory since hardly any element is touched.

Each lies in pages that the system gives only when they are first used. They read as zeros.
PyTorch's operators are not run on them: a result has the right shape and strides, and holds zeros.
"""

import mmap
from collections.abc import Sequence
from typing import Any

import torch

from opcert.backends.torch.internals import EagerDispatchMode, tree_leaves, tree_map_only

#: An operator is run only if each of its tensors has at most this many elements.
LARGEST_COMPUTED = 1 << 22
#: Linux's flag for pages that need not fit in memory. Python's `mmap` names it only from 3.13 on.
_MAP_NORESERVE = 0x4000


def untouched(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    if not all(shape):
        return torch.empty_strided(shape, strides, dtype=dtype)
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    pages = mmap.mmap(-1, span * dtype.itemsize, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    memory = torch.frombuffer(pages, dtype=dtype)
    return memory.new_empty(0).set_(memory.untyped_storage(), 0, shape, strides)


class LeavingUntouched(EagerDispatchMode):  # type: ignore[no-untyped-call]
    """Inside, an operator that has a large operand or result is not run."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        has_large_operand = _has_large_tensor((args, kwargs))
        meta_args, meta_kwargs = tree_map_only(torch.Tensor, _as_meta, (args, kwargs))
        if "device" in kwargs:
            meta_kwargs["device"] = torch.device("meta")
        try:
            result = func(*meta_args, **meta_kwargs)
        except Exception:  # its result depends on values, as for `item` or `nonzero`
            if has_large_operand:
                raise
            return func(*args, **kwargs)
        # An empty tensor is made of zeros too, since most programs that would fill it do not run.
        if not (has_large_operand or _has_large_tensor(result) or "empty" in func.name()):
            return func(*args, **kwargs)
        # An operator that works in place returns one of its operands.
        pairs = zip(tree_leaves((meta_args, meta_kwargs)), tree_leaves((args, kwargs)), strict=True)
        operands = {id(meta): real for meta, real in pairs}

        def real(meta: torch.Tensor) -> Any:
            if id(meta) in operands:
                return operands[id(meta)]
            return untouched(meta.shape, meta.stride(), meta.dtype)

        return tree_map_only(torch.Tensor, real, result)


def _as_meta(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")


def _has_large_tensor(values: Any) -> bool:
    tensors = (x for x in tree_leaves(values) if isinstance(x, torch.Tensor))
    return any(x.numel() > LARGEST_COMPUTED for x in tensors)
