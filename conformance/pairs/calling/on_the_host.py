"""Keeping a reference on the CPU, where its steps are recorded, though its code names a GPU."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opcert.backends.torch.internals import tree_map_only


class OnTheHost(TorchFunctionMode):
    """Inside, a request for a GPU is ignored, and a tensor that is on one is read from a copy."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return _fetched(args[0])
        if func is torch.Tensor.to and len(args) > 1 and is_accelerator(args[1]):
            args = args[0], None, *args[2:]
        if is_accelerator(kwargs.get("device")):
            kwargs["device"] = None
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            args, kwargs = tree_map_only(torch.Tensor, _fetched, (args, kwargs))
        return func(*args, **kwargs)


def is_accelerator(device: Any) -> bool:
    """Whether a `device` argument names a GPU or the like. A number does, as in `to(0)`."""
    if isinstance(device, str | torch.device):
        return str(device).partition(":")[0] not in ("cpu", "meta")
    return type(device) is int


def _fetched(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cpu() if tensor.is_cuda else tensor
