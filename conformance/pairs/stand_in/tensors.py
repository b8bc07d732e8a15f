"""Tensors on the stand-in GPU: what they say of their device, and where new ones go."""

from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from opcert.backends.torch import h100
from opcert.backends.torch.internals import (
    EagerDispatchMode,
    OpOverload,
    call_device_kernel,
    has_cuda_kernel,
    is_custom_operator,
    tree_leaves,
)
from opcert.backends.torch.tensors import HOST
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.stand_in.frames import caller, is_told_the_truth

#: What a tensor on the stand-in says, by the function through which PyTorch asks a mode.
_TENSOR_ANSWERS: dict[Any, Any] = {
    torch.Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    torch.Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    torch.Tensor.device.__get__: h100.DEVICE,
    torch.Tensor.get_device: h100.DEVICE.index,
}


class OnTheStandIn(OnTheHost):
    """Sees each call of a torch function, and each question to a tensor."""

    def __init__(
        self, is_seen_from: Callable[[FrameType], bool], is_in_use: Callable[[FrameType], bool]
    ) -> None:
        """The two functions are the methods of `StandIn` that have these names."""
        super().__init__()
        self._is_seen_from, self._is_in_use = is_seen_from, is_in_use
        #: The tensors that the user's code has put on the host. Any other counts as on the GPU.
        self._on_the_host = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return func(*args, **kwargs)
        if func in _TENSOR_ANSWERS:
            may_be_on_gpu = args[0].is_cpu and args[0] not in self._on_the_host
            if may_be_on_gpu and self._is_seen_from(caller()):
                return _TENSOR_ANSWERS[func]
            return func(*args, **kwargs)
        if not self._is_in_use(caller()):
            return func(*args, **kwargs)
        if is_custom_operator(func):
            with _CudaKernels(self):
                return func(*args, **kwargs)
        if func is torch.Tensor.pin_memory:
            return args[0]
        kwargs = {name: value for name, value in kwargs.items() if name != "pin_memory"}
        result = super().__torch_function__(func, types, args, kwargs)
        if not isinstance(result, torch.Tensor) or is_told_the_truth(caller()):
            return result
        return self._placed(result, _destination(func, args, kwargs), tree_leaves((args, kwargs)))

    def _placed(self, result: torch.Tensor, to_gpu: bool | None, operands: list[Any]) -> Any:
        """Notes whether a result is on the host. A move gives a copy, as between real devices."""
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        is_on_the_host = (
            all(x in self._on_the_host for x in tensors) if to_gpu is None else not to_gpu
        )
        if any(result is x for x in tensors):
            if to_gpu is None or is_on_the_host == (result in self._on_the_host):
                return result
            result = result.clone()
        if is_on_the_host:
            self._on_the_host[result] = True
        return result


class _CudaKernels(EagerDispatchMode):  # type: ignore[no-untyped-call]
    """Runs a custom operator's CUDA kernel, if it has one, on the stand-in.

    PyTorch would run its CPU kernel, and with the mode off.
    """

    def __init__(self, mode: OnTheStandIn) -> None:
        super().__init__()
        self._mode = mode

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not (isinstance(func, OpOverload) and is_custom_operator(func)):
            return func(*args, **kwargs)
        device = h100.DEVICE if has_cuda_kernel(func) else HOST
        with self._mode:
            return call_device_kernel(func, device, args, kwargs)


def _destination(func: Any, args: Any, kwargs: Any) -> bool | None:
    """True if a call asks for the GPU, False if it copies to the host, and else None.

    A tensor that is made with `device="cpu"` counts as on the GPU. Code that was imported before
    the check may have chosen that device for all its tensors.
    """
    moves_to = args[1:2] if func is torch.Tensor.to else ()
    if func is torch.Tensor.cpu:
        return False
    devices = (kwargs.get("device"), *moves_to)
    if func is torch.Tensor.cuda or any(isinstance(x, str | torch.device | int) for x in devices):
        return True
    return None
